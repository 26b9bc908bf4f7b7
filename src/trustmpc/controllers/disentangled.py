"""One trust for each channel."""

from numpy.typing import ArrayLike

from trustmpc.checks import fraction, whole_number
from trustmpc.controllers.horizon import check_horizon
from trustmpc.controllers.planned import PlannedController
from trustmpc.system import LinearSystem
from trustmpc.trust import DisentangledTrust
from trustmpc.trust.disentangled import MEMORY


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
