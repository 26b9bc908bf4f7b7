"""Which planner a plant needs."""

from numpy.typing import ArrayLike

from trustmpc.planning.closed_form import Planner
from trustmpc.stepping import Forecast
from trustmpc.system import LinearSystem


def planner_for(system: LinearSystem, forecast: Forecast, error_bound: ArrayLike | None) -> Planner:
    """Return the simplest planner that respects the plant's limits."""
    return Planner(system, len(forecast.path))
