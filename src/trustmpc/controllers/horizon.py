"""How far ahead a controller may look."""

from trustmpc.checks import whole_number
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import require_plant

# For a controller that states none.
USUAL_HORIZON = 24
MAX_HORIZON = 10_000
# The gains hold horizon x inputs x channels numbers.
MAX_GAINS = 100_000_000


def check_horizon(system: LinearSystem, horizon: int) -> int:
    """Check the two arguments that nearly every controller starts with, and return the horizon."""
    require_plant(system)
    most = min(MAX_HORIZON, MAX_GAINS // (system.m * system.k))
    return whole_number("horizon", horizon, 1, most)
