"""Save a controller with all that it has learned, and load it again. Nothing is unpickled."""

from trustmpc.saving.files import load, save

__all__ = ["load", "save"]
