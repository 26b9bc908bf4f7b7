"""The controller to use unless there is a reason not to."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from trustmpc.checks import whole_number
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.guard import guarded
from trustmpc.controllers.horizon import check_horizon
from trustmpc.controllers.nesting import AnyController, baseline_law, own_copy
from trustmpc.controllers.planned import Planned
from trustmpc.correction.learner import MAX_PHASES
from trustmpc.errors import TrustMPCError
from trustmpc.planning import planner_for
from trustmpc.planning.denoising import Denoising
from trustmpc.stepping import Law
from trustmpc.system import LinearSystem
from trustmpc.trust import LearnedTrust


class Adaptive(Controller):
    """Learns how to correct the forecast and how far to believe it, inside a `Guard`.

    It corrects each channel for scale, bias, persistent errors and a repeating pattern, and
    predicts from the past alone where the forecast is missing or useless. Nothing needs tuning.

    Parameters
    ----------
    system, horizon, error_bound
        As for `MPC`.
    period
        The number of steps in which the actuals tend to repeat, such as 24 for hourly load.
    slack, allowance, baseline, strict
        As for `Guard`. With `slack=None` there is no guard.
    sources
        The names of several forecasts, which it learns to weigh. A forecast is then {source: ...}.
        The baseline and `error_bound` refer to their plain mean.

    Examples
    --------
    >>> import numpy as np
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    >>> actual = np.random.default_rng(0).normal(size=5000)
    >>> forecast = 2 * actual + 1
    >>> round(tm.backtest(tm.MPC(system), actual, forecast).ratio)
    9
    >>> round(tm.backtest(tm.Adaptive(system), actual, forecast).ratio, 1)
    1.0
    """

    def __init__(
        self,
        system: LinearSystem,
        horizon: int = 24,
        period: int | None = None,
        slack: float | None = 0.1,
        *,
        allowance: float = 0.0,
        baseline: AnyController | None = None,
        strict: bool = False,
        error_bound: ArrayLike | None = None,
        sources: Iterable[str] | None = None,
    ) -> None:
        horizon = check_horizon(system, horizon)
        if period is not None:
            period = whole_number("period", period, 1, MAX_PHASES // system.k)
        baseline = None if baseline is None else own_copy(baseline)
        rule = LearnedTrust(system, horizon, period, sources)
        planner = planner_for(system, rule.forecast, error_bound)
        if system.steady_input:
            planner = Denoising(system, horizon, planner)
        law: Law = Planned(system, rule, planner, wary=True)
        if slack is not None:
            usual = baseline_law(baseline, system, horizon)
            law = guarded(system, law, usual, slack, allowance, strict)
        elif allowance or baseline or strict:
            raise TrustMPCError(
                "allowance, baseline and strict belong to the guard, which slack=None removes; "
                "leave them out or give a slack"
            )
        guarding = {"slack": slack, "allowance": allowance, "baseline": baseline, "strict": strict}
        advice = {"error_bound": error_bound, "sources": rule.layout.names or None}
        super().__init__(system, law, horizon=horizon, period=period, **guarding, **advice)
