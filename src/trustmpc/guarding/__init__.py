"""Guards: each takes any proposed input, and knows nothing of where it came from."""

from trustmpc.guarding.budget import Balance
from trustmpc.guarding.guard import Guarded, guard_of

__all__ = ["Balance", "Guarded", "guard_of"]
