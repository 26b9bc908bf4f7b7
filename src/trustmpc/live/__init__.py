"""Run a saved controller by the clock: stamped messages in, inputs out, and one file of state."""

from trustmpc.live.live import Live, save

__all__ = ["Live", "save"]
