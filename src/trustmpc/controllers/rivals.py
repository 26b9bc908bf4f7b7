"""Other published ways to use a doubtful forecast."""

from numpy.typing import ArrayLike

from trustmpc.checks import fraction, positive
from trustmpc.controllers.horizon import check_horizon
from trustmpc.controllers.planned import PlannedController
from trustmpc.system import LinearSystem
from trustmpc.trust import GradientTrust, OffsetTrust, ThresholdTrust


class OffsetFree(PlannedController):
    """MPC on the forecast plus its error, averaged exponentially with `gain`.

    It corrects a bias well, and is ruinous on a noisy forecast. `horizon` and `error_bound` are as
    for `MPC`.
    """

    def __init__(
        self,
        system: LinearSystem,
        horizon: int = 24,
        gain: float = 0.3,
        *,
        error_bound: ArrayLike | None = None,
    ) -> None:
        gain = fraction("gain", gain)
        rule = OffsetTrust(system, check_horizon(system, horizon), gain)
        super().__init__(system, rule, error_bound, gain=gain)


class GAPS(PlannedController):
    """Tunes one trust by gradient steps on the stage cost (Lin et al., NeurIPS 2023).

    The step size is `rate` over the mean so far of v'Mv, where v is MPC's answer to the forecast,
    so it does not depend on the units. `step_size` sets it directly instead. `horizon` and
    `error_bound` are as for `MPC`.
    """

    def __init__(
        self,
        system: LinearSystem,
        horizon: int = 24,
        rate: float = 0.01,
        initial_trust: float = 0.3,
        *,
        step_size: float | None = None,
        error_bound: ArrayLike | None = None,
    ) -> None:
        horizon = check_horizon(system, horizon)
        rate, initial_trust = positive("rate", rate), fraction("initial_trust", initial_trust)
        size = rate if step_size is None else positive("step_size", step_size)
        rule = GradientTrust(system, horizon, initial_trust, size, relative=step_size is None)
        super().__init__(
            system, rule, error_bound, rate=rate, initial_trust=initial_trust, step_size=step_size
        )


class Threshold(PlannedController):
    """MPC until the errors |w - forecast w| add up to `threshold`, then no trust for good.

    The threshold is in the units of the state. `horizon` and `error_bound` are as for `MPC`.
    """

    def __init__(
        self,
        system: LinearSystem,
        horizon: int = 24,
        threshold: float = 1.0,
        *,
        error_bound: ArrayLike | None = None,
    ) -> None:
        threshold = positive("threshold", threshold)
        rule = ThresholdTrust(system, check_horizon(system, horizon), threshold)
        super().__init__(system, rule, error_bound, threshold=threshold)
