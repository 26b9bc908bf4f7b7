"""MPC, and the two ways to plan on a share of its forecast from Li et al. (SIGMETRICS 2022)."""

from numpy.typing import ArrayLike

from trustmpc.checks import fraction
from trustmpc.controllers.horizon import check_horizon
from trustmpc.controllers.planned import PlannedController
from trustmpc.system import LinearSystem
from trustmpc.trust import FixedTrust, FullTrust, SelfTuningTrust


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
