"""Guards: each takes any proposed input, and knows nothing of where it came from."""

from trustmpc.guarding.guard import Guarded

__all__ = ["Guarded"]
