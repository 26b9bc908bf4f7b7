"""A bound on what any controller may cost."""

import numpy as np

from trustmpc.controllers.controller import Controller
from trustmpc.controllers.custom import AnyController, as_controller
from trustmpc.controllers.policy import on_shadow
from trustmpc.controllers.settings import positive
from trustmpc.errors import TrustMPCError
from trustmpc.guarding import Guarded
from trustmpc.stepping import Law, Regulator
from trustmpc.system import LinearSystem


class Guard(Controller):
    """Follows a controller only so far that, at every step and for any pushes and advice,

        cost so far <= (1 + slack) x the baseline's cost so far + allowance.

    The bound is proved for the linear plant while `guarantee` is "guaranteed". Limits, overrides
    and missing measurements can turn that to "monitored".

    Parameters
    ----------
    controller
        The one whose inputs are advice. The guard takes a copy, with what it has learned.
    slack
        The share by which the cost may exceed the baseline's. Above 0.
    allowance
        A cost that may be risked from the first step, before any credit is earned.
    baseline
        The controller that you trust, copied likewise. The default is `LQR`.
    strict
        Keep the bound proved under input limits, at some cost. The plant must be stable.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    >>> actual, forecast = [1.0] * 100, [-50.0] * 100
    >>> guarded = tm.backtest(tm.Guard(tm.MPC(system)), actual, forecast)
    >>> guarded.cost <= 1.1 * tm.backtest(tm.LQR(system), actual).cost
    True
    """

    def __init__(
        self,
        controller: AnyController,
        slack: float = 0.1,
        allowance: float = 0.0,
        baseline: AnyController | None = None,
        *,
        strict: bool = False,
    ) -> None:
        controller = as_controller(controller).copy()
        baseline = None if baseline is None else as_controller(baseline).copy()
        advice = law_of(controller, controller.system)
        law = guard(controller.system, advice, slack, allowance, baseline, strict)
        settings = {"slack": slack, "allowance": allowance, "baseline": baseline, "strict": strict}
        super().__init__(controller.system, law, controller=controller, **settings)
        self.loop.now.step = controller.loop.now.step


def guard(
    system: LinearSystem,
    advice: Law,
    slack: float,
    allowance: float,
    baseline: Controller | None,
    strict: bool,
) -> Guarded:
    """Check a guard's settings and put it around a law."""
    slack, allowance = positive("slack", slack), positive("allowance", allowance, or_zero=True)
    trusted = Regulator(system, advice.horizon) if baseline is None else law_of(baseline, system)
    return Guarded(system, advice, on_shadow(trusted), slack, allowance, strict)


def law_of(controller: Controller, system: LinearSystem) -> Law:
    """Return a copy of a controller's law, ready to start an episode inside another controller."""
    for name in ("A", "B", "E", "nominal", "drift"):
        if not np.array_equal(getattr(system, name), getattr(controller.system, name)):
            raise TrustMPCError(
                f"the two controllers are for plants with different {name}; build both for one"
            )
    twin = controller.copy()
    twin.resume()
    return twin.loop.law
