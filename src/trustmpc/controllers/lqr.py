"""The linear-quadratic regulator: the default baseline."""

from trustmpc.controllers.controller import Controller
from trustmpc.controllers.horizon import check_horizon
from trustmpc.stepping import Regulator
from trustmpc.system import LinearSystem


class LQR(Controller):
    """Ignores the forecast: u = -K x, clipped to the limits.

    `horizon` is how far it looks along a reference trajectory.

    Examples
    --------
    >>> LQR(LinearSystem(A=1, B=1, Q=1, R=1)).step([1.0]).round(3)
    array([-0.618])
    """

    def __init__(self, system: LinearSystem, horizon: int = 24) -> None:
        horizon = check_horizon(system, horizon)
        super().__init__(system, Regulator(system, horizon), horizon=horizon)
