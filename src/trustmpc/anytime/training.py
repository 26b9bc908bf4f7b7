"""Train a small policy with the projection in the loop (ACRL), by evolution strategies."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.anytime.constraint import Constraint
from trustmpc.anytime.simulation import Episodes, Problem, simulate
from trustmpc.arrays import Array, Matrix, Vector
from trustmpc.checks import as_finite, at_least_zero, whole_number
from trustmpc.errors import TrustMPCError

HIDDEN_UNITS = 12
REACH = 0.25  # An output of 1 moves the action by this share of its range.
PAIRS = 24  # Opposite perturbations of the weights that are tried in each iteration,
BATCH = 16  # all on the same episodes, so that luck cancels.
PERTURBATION = 0.03
MOMENTUM = 0.8


def _inputs(
    state: ArrayLike, seen: ArrayLike, prior_action: ArrayLike, radius: ArrayLike, width: Vector
) -> Array:
    # The root spreads out the small radii, at which the projection matters most.
    room = np.sqrt(np.minimum(radius, np.linalg.norm(width)))[..., None]
    return np.concatenate([*np.atleast_1d(state, seen, prior_action), room], axis=-1)


@dataclass(frozen=True, eq=False)
class Network:
    """A learned correction to the prior: a linear term plus one layer of ReLU units.

    `train` makes one, and it can be pickled. It only proposes: the safe set keeps the bound.
    """

    weights: Matrix  # One row; in training, one for each equal share of the episodes.
    input_mean: Vector
    input_gain: Vector
    action_min: Vector
    action_max: Vector

    def __call__(
        self, state: ArrayLike, seen: ArrayLike, prior_action: ArrayLike, radius: ArrayLike
    ) -> Array:
        """Propose an action in the shape of `prior_action`, for one episode or a row for each."""
        width = self.action_max - self.action_min
        # From a prior far out of range, every correction would clip alike and teach nothing.
        start = np.clip(prior_action, self.action_min, self.action_max)
        inputs = _inputs(state, seen, start, radius, width)
        members, size, m = len(self.weights), len(self.input_mean), len(width)
        if inputs.shape[-1] != size:
            found = f"state, seen and prior_action hold {inputs.shape[-1] - 1} numbers"
            raise TrustMPCError(f"{found}; pass the {size - 1} that the network was trained on")
        inputs = ((inputs - self.input_mean) * self.input_gain).reshape(members, -1, size)
        first, second = np.split(self.weights, [(size + 1) * (m + HIDDEN_UNITS)], axis=1)
        first = first.reshape(members, size + 1, -1)
        linear, hidden = np.split(inputs @ first[:, :-1] + first[:, -1:], [m], axis=-1)
        output = linear + np.maximum(hidden, 0.0) @ second.reshape(members, -1, m)
        proposal = start.reshape(output.shape) + REACH * width * output
        return proposal.clip(self.action_min, self.action_max).reshape(np.shape(prior_action))


def _untrained(
    problem: Problem, episodes: Episodes, constraint: Constraint | None, rng: np.random.Generator
) -> Network:
    """Return a network that copies the prior, its inputs scaled to what a learner will meet."""
    low = as_finite("action_min", problem.action_min).ravel()
    high = as_finite("action_max", problem.action_max).ravel()
    if low.shape != high.shape or (low >= high).any():
        found = f"action_min is {low} and action_max {high}"
        raise TrustMPCError(f"{found}; give each action a minimum below its maximum")
    # Lasting disturbances across the whole range reach states that the prior alone never visits.
    offsets = (high - low) * rng.uniform(-1, 1, (episodes.count, len(low)))
    met = []

    def explore(state: Matrix, seen: Matrix, prior_action: Matrix, radius: Vector) -> Matrix:
        start = prior_action.clip(low, high)
        met.append(_inputs(state, seen, start, radius, high - low))
        return (start + offsets).clip(low, high)

    simulate(problem, episodes, explore, constraint=constraint)
    inputs = np.concatenate(met)
    # An input that never varies, as the radius without a constraint, is ignored for good.
    gain = 1 / np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), np.inf)
    first = rng.normal(0, len(gain) ** -0.5, (len(gain) + 1, len(low) + HIDDEN_UNITS))
    first[:, : len(low)] = 0.0
    weights = np.append(first, np.zeros(HIDDEN_UNITS * len(low)))
    return Network(weights[None], inputs.mean(axis=0), gain, low, high)


def train(
    problem: Problem,
    episodes: Episodes,
    *,
    constraint: Constraint | None,
    iterations: int = 300,
    learning_rate: float = 0.03,
    seed: int = 0,
) -> Network:
    """Return a policy that seeks the most reward once its actions are projected.

    Every training episode runs inside the safe set, so it keeps `constraint` too. With None, the
    learner is unconstrained. The problem's functions need no derivatives.

    Examples
    --------
    >>> from trustmpc.anytime import carbon
    >>> days = carbon.generate(50)
    >>> constraint = Constraint(carbon.SENSITIVITY, slack=2, cost_floor=carbon.COST_FLOOR)
    >>> policy = train(carbon.PROBLEM, days, constraint=constraint, iterations=10)
    >>> run = simulate(carbon.PROBLEM, days, policy, constraint=constraint)
    >>> run.mean_reward > simulate(carbon.PROBLEM, days).mean_reward
    True
    """
    whole_number("iterations", iterations)
    at_least_zero("learning_rate", learning_rate)
    rng = np.random.default_rng(seed)
    network = _untrained(problem, episodes, constraint, rng)
    velocity = np.zeros(network.weights.size)
    for rate in np.linspace(learning_rate, 0.0, iterations, endpoint=False):
        chosen = np.tile(rng.integers(episodes.count, size=BATCH), 2 * PAIRS)
        batch = Episodes(seen=episodes.seen[:, chosen], hidden=episodes.hidden[:, chosen])
        noise = PERTURBATION * rng.standard_normal((PAIRS, velocity.size))
        population = replace(network, weights=network.weights + np.vstack([noise, -noise]))
        rewards = simulate(problem, batch, population, constraint=constraint).rewards
        plus, minus = rewards.sum(axis=0).reshape(2, PAIRS, BATCH).mean(axis=2)
        ascent = (plus - minus) @ noise
        if ascent.any():
            ascent /= np.sqrt(np.mean(ascent**2))  # The reward's unit then does not matter.
        velocity = MOMENTUM * velocity + (1 - MOMENTUM) * ascent
        network = replace(network, weights=network.weights + rate * velocity)
    return network
