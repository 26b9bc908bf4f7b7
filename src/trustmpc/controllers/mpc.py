"""MPC, and the published ways to plan on a forecast that is believed only in part.

`Confident`, `SelfTuning` and `Threshold` are from Li et al. (SIGMETRICS 2022).
"""

from numpy.typing import ArrayLike

from trustmpc.checks import fraction, positive, whole_number
from trustmpc.controllers.horizon import check_horizon
from trustmpc.controllers.planned import PlannedController
from trustmpc.system import LinearSystem
from trustmpc.trust import (
    DisentangledTrust,
    FixedTrust,
    FullTrust,
    GradientTrust,
    OffsetTrust,
    SelfTuningTrust,
    ThresholdTrust,
)
from trustmpc.trust.disentangled import MEMORY


class MPC(PlannedController):
    """Believes the forecast: the best plan over `horizon` steps, with terminal weight P.

    With `error_bound`, shape (k,), the plan keeps the state limits for every actual that is
    within that distance of the forecast.

    Examples
    --------
    >>> MPC(LinearSystem(A=1, B=1, Q=1, R=1)).step([0.0], forecast=[1.0, 1.0]).round(3)
    array([-0.854])
    """

    def __init__(
        self, system: LinearSystem, horizon: int = 24, *, error_bound: ArrayLike | None = None
    ) -> None:
        super().__init__(system, FullTrust(system, check_horizon(system, horizon)), error_bound)


class Confident(PlannedController):
    """Plans on a fixed share of the forecast: `trust` 0 is LQR and 1 is MPC.

    `horizon` and `error_bound` are as for `MPC`.
    """

    def __init__(
        self,
        system: LinearSystem,
        trust: float = 0.5,
        horizon: int = 24,
        *,
        error_bound: ArrayLike | None = None,
    ) -> None:
        trust = fraction("trust", trust)
        rule = FixedTrust(system, check_horizon(system, horizon), trust)
        super().__init__(system, rule, error_bound, trust=trust)


class SelfTuning(PlannedController):
    """Plans with the one trust in [0, 1] that would have been best so far.

    It starts at `initial_trust`. `horizon` and `error_bound` are as for `MPC`.

    Examples
    --------
    >>> controller = SelfTuning(LinearSystem(A=1, B=1, Q=1, R=1))
    >>> u = controller.step([0.0], forecast=[2.0])
    >>> u = controller.step(u + 1.0)  # The disturbance was half the forecast.
    >>> controller.trust.round(3)
    array([0.5])
    """

    def __init__(
        self,
        system: LinearSystem,
        horizon: int = 24,
        initial_trust: float = 0.3,
        *,
        error_bound: ArrayLike | None = None,
    ) -> None:
        initial_trust = fraction("initial_trust", initial_trust)
        rule = SelfTuningTrust(system, check_horizon(system, horizon), initial_trust)
        super().__init__(system, rule, error_bound, initial_trust=initial_trust)


class Disentangled(PlannedController):
    """Plans with the trusts in [0, 1], one for each channel, that would have been best so far.

    The idea is from DISC (Li, Liu and Yue, NeurIPS 2024), with E as the mixing matrix. The trusts
    are a least-squares fit and not gradient steps, so there is no step size.

    Parameters
    ----------
    horizon, initial_trust, error_bound
        As for `SelfTuning`.
    memory
        Evidence fades over about this many steps, and is dropped sooner when a channel's quality
        clearly changes. With None nothing is ever forgotten, as in `SelfTuning`.

    Examples
    --------
    >>> import numpy as np
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1, E=[[1.0, 0.5]])
    >>> exact, unknown, garbage = np.random.default_rng(0).normal(size=(3, 2000))
    >>> run = tm.backtest(tm.Disentangled(system), np.c_[exact, unknown], np.c_[exact, garbage])
    >>> run.trust[-1].round(1)
    array([1., 0.])
    """

    def __init__(
        self,
        system: LinearSystem,
        horizon: int = 24,
        initial_trust: float = 0.3,
        *,
        memory: int | None = MEMORY,
        error_bound: ArrayLike | None = None,
    ) -> None:
        initial_trust = fraction("initial_trust", initial_trust)
        memory = None if memory is None else whole_number("memory", memory, 1, 2**53)
        rule = DisentangledTrust(system, check_horizon(system, horizon), initial_trust, memory)
        super().__init__(system, rule, error_bound, initial_trust=initial_trust, memory=memory)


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
