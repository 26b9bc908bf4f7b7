"""A bound on what any controller may cost."""

from functools import partial

from trustmpc.checks import at_least_zero, positive
from trustmpc.controllers.nesting import AnyController, Wrapper
from trustmpc.controllers.policy_adapter import PolicyAdapter
from trustmpc.guarding import Guarded
from trustmpc.stepping import Law
from trustmpc.system import LinearSystem


class Guard(Wrapper):
    """Follows a controller only so far that, at every step and for any disturbances and advice,

        cost so far <= (1 + slack) x the baseline's cost so far + allowance.

    The bound is proved for the linear plant while `guarantee` is "guaranteed". Limits and
    overrides can turn that to "monitored". It also keeps false advice away from the limits, and
    withdraws advice that shakes a plant which is not as modelled.

    Parameters
    ----------
    controller
        The one whose inputs are advice. The guard takes a copy, with what it has learned.
    slack
        The share by which the cost may exceed the baseline's. Above 0.
    allowance
        A cost, in the plant's units of cost, that may be risked before any credit is earned.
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
        law = partial(guarded, slack=slack, allowance=allowance, strict=strict)
        settings = {"slack": slack, "allowance": allowance, "baseline": baseline, "strict": strict}
        super().__init__(law, controller=controller, **settings)


def guarded(
    system: LinearSystem, advice: Law, baseline: Law, slack: float, allowance: float, strict: bool
) -> Guarded:
    """Check a guard's settings and put it around a law."""
    slack, allowance = positive("slack", slack), at_least_zero("allowance", allowance)
    for part in baseline.walk():
        if isinstance(part, PolicyAdapter):
            part.on_shadow = True  # It must ignore observations, which are of the real plant.
    return Guarded(system, advice, baseline, slack, allowance, strict)
