"""The robust baseline: limits that hold for every disturbance within a bound."""

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import kernel
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.horizon import check_horizon
from trustmpc.planning import Planner, RobustPlanner, tube_planner
from trustmpc.stepping import Law, StepContext
from trustmpc.system import LinearSystem
from trustmpc.system.arguments import sizes


class Unadvised(Law):
    """A planner that is told of no forecast."""

    planner: Planner

    def __init__(self, system: LinearSystem, horizon: int, planner: Planner) -> None:
        super().__init__(system, horizon, learns=False)
        self.planner = planner

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        return self.planner.plan(now, x, self.corrected, u)

    @kernel
    def restart(self) -> None:
        self.planner.restart()


class TubeMPC(Controller):
    """Ignores the forecast, and keeps the limits for every disturbance within a bound.

    Once a step is `feasible`, so is every later one, and no state or input passes a limit, for as
    long as |actual - nominal| <= `disturbance_bound`. The margins are those of Mayne, Seron and
    Raković (Automatica 2005). The tube starts at the measured state and widens towards them.

    Parameters
    ----------
    system
        The plant.
    disturbance_bound
        The most by which each channel may differ from `nominal`, shape (k,).
    horizon
        The number of steps in which a plan must reach states from which LQR keeps the limits.

    Attributes
    ----------
    state_margin, input_margin
        The half-widths that the tube tends to, shapes (n,) and (m,).

    Examples
    --------
    >>> system = LinearSystem(A=1, B=1, Q=1, R=1, x_min=0, u_min=-2, u_max=2)
    >>> tube = TubeMPC(system, disturbance_bound=0.5)
    >>> tube.step([0.0]).round(3), tube.feasible
    (array([0.5]), True)
    """

    def __init__(
        self, system: LinearSystem, disturbance_bound: ArrayLike, horizon: int = 24
    ) -> None:
        horizon = check_horizon(system, horizon)
        bound = sizes("disturbance_bound", disturbance_bound, system.k)
        planner, widest = tube_planner(system, bound, horizon)
        law = Unadvised(system, horizon, planner)
        super().__init__(system, law, disturbance_bound=bound, horizon=horizon)
        self.input_margin, self.state_margin = np.split(widest, [system.m])

    @property
    def feasible(self) -> bool:
        """Whether the last step found a plan that keeps the limits for every disturbance."""
        planner = self.loop.law.planner  # type: ignore[attr-defined]
        planner = getattr(planner, "inner", planner)
        return planner.met if isinstance(planner, RobustPlanner) else True
