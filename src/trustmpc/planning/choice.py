"""Which planner a plant needs."""

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Vector
from trustmpc.planning.limited import LimitedPlanner, RobustPlanner
from trustmpc.planning.offset_free import OffsetFreePlanner
from trustmpc.planning.planner import ClosedForm, Planner
from trustmpc.planning.stages import check_plan_size
from trustmpc.planning.terminal import safe_tail
from trustmpc.planning.tightening import Tightening
from trustmpc.stepping import Forecast
from trustmpc.system import LinearSystem, OutputSystem
from trustmpc.system.arguments import sizes


def planner_for(
    system: LinearSystem,
    forecast: Forecast,
    error_bound: ArrayLike | None,
    trust: Vector | None = None,
) -> Planner:
    """Return the simplest planner that respects the plant's limits.

    With `error_bound`, the state limits are kept for every actual that close to `forecast`.
    `trust` is that of a rule which only scales the forecast, and predicts nothing itself.
    """
    horizon = len(forecast.path)
    bound = None if error_bound is None else sizes("error_bound", error_bound, system.k)
    if not system.has_limits:
        return _for_estimates(system, ClosedForm(system, horizon), forecast, trust)
    check_plan_size(system, horizon)
    if bound is None or not system.has_state_limits:
        return _for_estimates(system, LimitedPlanner(system, horizon), forecast, trust)
    margin = Tightening(system, "error_bound", bound, horizon, for_ever=False).margins(horizon)
    return _for_estimates(system, RobustPlanner(system, forecast, margin), forecast, trust)


def tube_planner(system: LinearSystem, bound: Vector, horizon: int) -> tuple[Planner, Vector]:
    """Return a planner that keeps the limits for ever, and the widest margins of (u, x).

    Its promise holds while |actual - nominal| <= bound.
    """
    if system.has_limits:
        check_plan_size(system, horizon)
    none, trust = Forecast(system, horizon), np.zeros(system.k)
    tightening = Tightening(system, "disturbance_bound", bound, horizon, for_ever=True)
    if not system.has_limits:
        return _for_estimates(system, ClosedForm(system, horizon), none, trust), tightening.widest
    tail = safe_tail(tightening)
    margin = tightening.margins(horizon + tail.stages)
    planner = RobustPlanner(system, none, margin, tail)
    return _for_estimates(system, planner, none, trust), tightening.widest


def _for_estimates(
    system: LinearSystem,
    planner: ClosedForm | LimitedPlanner,
    forecast: Forecast,
    trust: Vector | None,
) -> Planner:
    if isinstance(system, OutputSystem):
        return OffsetFreePlanner(system, planner, forecast.known, trust)
    return planner
