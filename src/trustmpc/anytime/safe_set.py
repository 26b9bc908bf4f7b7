"""The safe set of anytime-competitive decision-making (ACD; Yang et al., NeurIPS 2023)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.anytime.constraint import Constraint
from trustmpc.arrays import Array
from trustmpc.checks import as_finite, as_floats, whole_number
from trustmpc.errors import TrustMPCError


def _length(vectors: Array) -> Array:
    return np.hypot.reduce(vectors, axis=-1, initial=0.0)  # Squares would overflow at 1e154.


def _nearest_in_ball(point: Array, centre: Array, radius: Array) -> Array:
    """Project points (..., m) onto balls. One at no finite distance goes to the centre."""
    with np.errstate(all="ignore"):
        offset = point - centre
        distance, radius = _length(offset)[..., None], radius[..., None]
        nearest = np.where(distance <= radius, point, centre + offset / distance * radius)
    return np.where(np.isfinite(distance), nearest, centre)


class SafeSet:
    """Keep any policy's actions close enough to the prior's that `constraint` always holds.

    In each round call `project`, play the action that it returns, then call `observe`.

    Parameters
    ----------
    constraint
        The bound to keep.
    rounds
        The length of an episode. None is a run without end, which needs a decay below 1.
    batch
        The number of episodes run side by side. Actions, costs and `radius` then have a first
        axis of this length.

    Attributes
    ----------
    played : int
        The rounds completed in this episode.

    Examples
    --------
    >>> from trustmpc.anytime import Sensitivity
    >>> safe = SafeSet(Constraint(Sensitivity(2, 3, 0.5), slack=1, cost_floor=4))
    >>> print(safe.project(proposal=100.0, prior_action=1.0))
    1.5
    >>> safe.observe(cost=9.0)
    >>> print(safe.radius)
    1.0
    """

    def __init__(
        self, constraint: Constraint, *, rounds: int | None = None, batch: int | None = None
    ) -> None:
        self.constraint = constraint
        self.rounds = math.inf if rounds is None else whole_number("rounds", rounds)
        self._batch_shape = () if batch is None else (whole_number("batch", batch),)
        if not math.isfinite(constraint.sensitivity.total(self.rounds - 1)):
            raise TrustMPCError(
                f"with decay {constraint.sensitivity.decay} and rounds={rounds}, one deviation "
                "can cost without bound; set fewer rounds, or give a contraction below 1"
            )
        self._income = constraint.slack * constraint.cost_floor + constraint.allowance_per_round
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        self.played = 0
        self._budget = np.full(self._batch_shape, self._income, dtype=np.float64)
        self._drift = np.zeros(self._batch_shape)  # How far past deviations can move this cost.
        self._deviation: Array | None = None  # Set between `project` and `observe`.
        self._open_round()

    @property
    def radius(self) -> Any:
        """How far this round's action may lie from the prior's: a float, or (batch,)."""
        # Rounding can leave a spent budget just below zero.
        return np.maximum(self._budget, 0.0) / self._price

    def project(self, proposal: ArrayLike, prior_action: ArrayLike) -> Any:
        """Return the safe action nearest to `proposal`, in the shape of `prior_action`.

        `prior_action`, a float or (m,), is what the prior would do in the present, real state.
        It is returned in place of a proposal that is not finite.
        """
        if self._deviation is not None:
            raise TrustMPCError("project was called twice in a round; call observe(cost) between")
        if self.played == self.rounds:
            raise TrustMPCError(f"all {self.rounds} rounds are played; call reset() to start anew")
        point, centre = as_floats("proposal", proposal), as_finite("prior_action", prior_action)
        shape = centre.shape
        if shape[: len(self._batch_shape)] != self._batch_shape:
            raise TrustMPCError(f"prior_action has shape {shape}; pass one row for each episode")
        if point.squeeze().shape != centre.squeeze().shape:
            found = f"proposal has shape {point.shape} and prior_action {shape}"
            raise TrustMPCError(f"{found}; pass both in the same shape")
        centre = centre.reshape(*self._batch_shape, -1)
        action = _nearest_in_ball(point.reshape(centre.shape), centre, self.radius)
        self._deviation = _length(action - centre)
        return action.reshape(shape)[()]

    def observe(self, cost: ArrayLike) -> None:
        """End the round with the cost that it incurred: a float, or (batch,)."""
        if self._deviation is None:
            raise TrustMPCError("observe was called with no action to score; call project first")
        costs = self._checked(cost)
        constraint, sensitivity = self.constraint, self.constraint.sensitivity
        reserved = self._drift + sensitivity.immediate * self._deviation
        # The prior paid at least cost - reserved. Above the floor, that earns further slack;
        # below it, the shortfall is the part of the reserve that cannot have been needed.
        above_floor = costs - reserved - constraint.cost_floor
        refund = np.maximum(constraint.slack * above_floor, -above_floor)
        self._budget = self._budget - self._price * self._deviation + self._income + refund
        self._drift = sensitivity.decay * self._drift + sensitivity.delayed * self._deviation
        self._deviation = None
        self.played += 1
        self._open_round()

    def _open_round(self) -> None:
        self._price = self.constraint.sensitivity.total(max(self.rounds - self.played - 1, 0))

    def _checked(self, cost: ArrayLike) -> Array:
        costs, floor = as_finite("cost", cost), self.constraint.cost_floor
        if costs.size != self._budget.size:
            raise TrustMPCError(f"cost has shape {costs.shape}; pass one number for each episode")
        if (costs < floor).any():
            raise TrustMPCError(
                f"cost {costs.min()} is below cost_floor={floor}, on which the guarantee rests; "
                "lower cost_floor, or add a constant to costs that can be negative"
            )
        return costs.reshape(self._batch_shape)
