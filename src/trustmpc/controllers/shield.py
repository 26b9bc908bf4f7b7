"""Limits that hold whatever a controller does, which is otherwise left alone."""

from functools import partial
from typing import Literal, cast

from numpy.typing import ArrayLike

from trustmpc.controllers.nesting import AnyController, Wrapper, as_controller
from trustmpc.shielding import Shielded
from trustmpc.system.arguments import sizes


class Shield(Wrapper):
    """Plays a controller's input unchanged, unless the plant's limits could not be kept after it.

    An input is admitted if a backup, rolled out on the model from the next state, stays within
    tightened limits for ever. The backups are the baseline's linear gain and two gentler LQR
    gains. Any other input is moved towards a backup's until it is admitted. Cost plays no part:
    for a bound on that, use `Guard`.

    Parameters
    ----------
    controller
        The one whose inputs are advice, such as a `Policy`. Its plant states the limits. The
        shield takes a copy, with what it has learned.
    baseline
        The controller that you trust, copied likewise. The default is `LQR`. It is played when the
        advice fails, and from states in which no backup can keep the limits.
    disturbance_bound
        The most by which each channel may differ from `nominal`, shape (k,). With it, the limits
        are proved to hold on the linear plant. Without it, the margins are learned.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1, x_min=-2, x_max=2)
    >>> shield = Shield(tm.Policy(system, lambda x: 1.0), disturbance_bound=0.1)
    >>> shield.step([0.0]), shield.step([1.0]).round(3)
    (array([1.]), array([0.9]))
    >>> shield.interventions, shield.guarantee
    (1, 'guaranteed')
    """

    def __init__(
        self,
        controller: AnyController,
        baseline: AnyController | None = None,
        *,
        disturbance_bound: ArrayLike | None = None,
    ) -> None:
        controller, bound = as_controller(controller), None
        if disturbance_bound is not None:
            bound = sizes("disturbance_bound", disturbance_bound, controller.system.k)
        law = partial(Shielded, bound=bound)
        super().__init__(law, controller=controller, baseline=baseline, disturbance_bound=bound)
        # Disturbances within the bound can hold a state still, and the proof needs that reading.
        self.loop.estimator.sensors.trusted = self._shielded.proved

    @property
    def interventions(self) -> int:
        """The number of steps in which it changed the input. Their status has `GUARD_ACTIVE`."""
        return self._shielded.interventions

    @property
    def intervention_rate(self) -> float:
        """The same as a share of all its steps."""
        return self.interventions / max(self._shielded.decisions, 1)

    @property
    def guarantee(self) -> Literal["guaranteed", "monitored"]:
        """Whether the limits are proved for all steps so far, which needs `disturbance_bound`."""
        return "guaranteed" if self._shielded.proved else "monitored"

    @property
    def _shielded(self) -> Shielded:
        return cast(Shielded, self.loop.law)
