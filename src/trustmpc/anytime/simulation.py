"""Run a policy on many episodes of a problem at once, inside the safe set or without it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.anytime.constraint import Constraint
from trustmpc.anytime.safe_set import SafeSet
from trustmpc.arrays import Array, Cube, Matrix, Vector
from trustmpc.checks import as_finite, as_floats
from trustmpc.errors import TrustMPCError

Proposer: TypeAlias = Callable[[Matrix, Matrix, Matrix, Vector], ArrayLike]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A plant with its prior. Both functions take and return one row for each episode.

    Parameters
    ----------
    step
        ``step(state, action, seen, hidden)`` returns the next state (episodes, n), the cost
        (episodes,) and the reward (episodes,).
    prior
        ``prior(state, seen)`` returns the trusted action (episodes, m).
    initial_state
        Where each episode starts, (n,).
    action_min, action_max
        The range in which a trained policy proposes, (m,). Its width sets the scale of the search.
    """

    step: Callable[[Matrix, Matrix, Matrix, Matrix], tuple[Matrix, Vector, Vector]]
    prior: Callable[[Matrix, Matrix], Matrix]
    initial_state: ArrayLike
    action_min: ArrayLike
    action_max: ArrayLike


class Episodes:
    """The outside inputs to a problem, each (rounds, episodes, channels) or (rounds, episodes).

    Policies are shown a round's row of `seen` before they act. Only the plant gets `hidden`.
    Either may be left out.

    Examples
    --------
    >>> Episodes(hidden=np.zeros((24, 100))).seen.shape
    (24, 100, 0)
    """

    def __init__(self, *, seen: ArrayLike | None = None, hidden: ArrayLike | None = None) -> None:
        given = {
            name: as_finite(name, value)
            for name, value in (("seen", seen), ("hidden", hidden))
            if value is not None
        }
        shapes = {name: array.shape for name, array in given.items()}
        sizes = {shape[:2] for shape in shapes.values()}
        if len(sizes) != 1 or any(len(s) not in (2, 3) or 0 in s[:2] for s in shapes.values()):
            raise TrustMPCError(
                f"the shapes given are {shapes}; pass seen, hidden or both as "
                "(rounds, episodes, channels), with the same rounds and episodes"
            )
        self.rounds, self.count = sizes.pop()
        absent = np.empty((self.rounds, self.count, 0))
        self.seen: Cube = np.atleast_3d(given.get("seen", absent))
        self.hidden: Cube = np.atleast_3d(given.get("hidden", absent))


@dataclass(frozen=True)
class Rollout:
    """What happened in each round of each episode."""

    states: Cube  # (rounds, episodes, n), before the action
    actions: Cube  # (rounds, episodes, m)
    costs: Matrix  # (rounds, episodes)
    rewards: Matrix  # (rounds, episodes)

    @property
    def mean_reward(self) -> float:
        """An episode's total reward, on average."""
        return float(self.rewards.sum(axis=0).mean())


def _shaped(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape != shape:
        raise TrustMPCError(f"{name} has shape {array.shape}; return {shape}, a row per episode")
    return array


def simulate(
    problem: Problem,
    episodes: Episodes,
    policy: Proposer | None = None,
    *,
    constraint: Constraint | None = None,
) -> Rollout:
    """Run `policy`, or else the prior, projecting its actions if there is a `constraint`.

    ``policy(state, seen, prior_action, radius)`` returns proposals (episodes, m). Without a
    constraint the radius is infinite.

    Examples
    --------
    >>> from trustmpc.anytime import carbon
    >>> simulate(carbon.PROBLEM, carbon.generate(days=5)).costs.shape
    (24, 5)
    """
    count = episodes.count
    safe = SafeSet(constraint, rounds=episodes.rounds, batch=count) if constraint else None
    state = np.tile(as_finite("initial_state", problem.initial_state), (count, 1))
    action_shape = (count, np.size(problem.action_min))
    record = []
    for seen, hidden in zip(episodes.seen, episodes.hidden, strict=True):
        action = prior_action = as_finite("the prior's action", problem.prior(state, seen))
        _shaped("the prior's action", prior_action, action_shape)
        if policy is not None:
            radius = safe.radius if safe else np.full(count, np.inf)
            # Copies, so that a policy that works in place cannot move the plant or the safe set.
            proposal = policy(state.copy(), seen.copy(), prior_action.copy(), radius)
            action = _shaped("the proposal", as_floats("the proposal", proposal), action_shape)
        if safe:
            action = safe.project(action, prior_action)
        following, cost, reward = problem.step(state.copy(), action.copy(), seen, hidden)
        cost = _shaped("the cost", as_finite("the cost", cost), (count,))
        reward = _shaped("the reward", as_finite("the reward", reward), (count,))
        if safe:
            safe.observe(cost)
        record.append((state, action, cost, reward))
        state = _shaped("the next state", as_finite("the next state", following), state.shape)
    return Rollout(*map(np.array, zip(*record, strict=True)))
