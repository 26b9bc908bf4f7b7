"""The hindsight optimum under limits, as a sparse quadratic programme.

The unknown is the departure z from the optimum without limits. It starts at rest, feels no
disturbance, and adds exactly its own quadratic cost, so the data enter only through its bounds.
Step t holds (u[t], x[t+1]).
"""

from dataclasses import dataclass

import clarabel
import numpy as np
from scipy import sparse

from trustmpc.arrays import Matrix, Vector
from trustmpc.evaluation.free_optimum import reach
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import cost_scale, limited_states, state_bounds

# A bound this many times further off than the departure is large only upsets the solver.
_FAR = 1e5
# The departure is first taken to be as large as the worst excess, then this many times larger.
_GROWTH = (1.0, 1e3, 1e6)
# Prices for violating a state limit, tried in turn until the violation is the least possible.
_PRICES = (1e4, 1e6, 1e8, 1e10)
# A violation this near to the least counts as the least. Chasing the last digits would heat a
# building for days to gain a millionth of a degree, and make the optimum needlessly dear.
_LEEWAY = 1e-5
_TOLERANCE = 1e-10
_STALLED_TOLERANCE = 1e-7


@dataclass(frozen=True)
class _Programme:
    """Minimise z' cost z subject to dynamics z = 0. Passing a bound by 1 violates by `penalty`."""

    cost: sparse.csc_array
    dynamics: sparse.csc_array
    penalty: Vector  # Zero for inputs and moves, whose bounds are hard.


def limited_optimum(
    system: LinearSystem, states: Matrix, inputs: Matrix
) -> tuple[Matrix, Matrix] | None:
    """Return the best states (T+1, n) and inputs (T, m) within limits, given the best without.

    Returns None if the solver finds no solution that it can vouch for.
    """
    T, m = inputs.shape
    row = np.arange(1, T + 1) % len(system.x_min)
    x_min, x_max = state_bounds(system)
    with np.errstate(invalid="ignore"):
        low = np.hstack([system.u_min - inputs, x_min[row] - states[1:]])
        high = np.hstack([system.u_max - inputs, x_max[row] - states[1:]])
    if (low <= 0).all() and (high >= 0).all():
        return states, inputs
    if not (np.isfinite(states).all() and np.isfinite(inputs).all()):
        return None

    size, movable = _sizes(system, T)
    low, high = np.where(movable, low / size, -np.inf), np.where(movable, high / size, np.inf)
    excess = max(low.max(), -high.min())
    if excess <= 0:
        return states, inputs
    programme = _programme(system, size, T)
    for growth in _GROWTH:
        scale = excess * growth
        z = _departure(programme, low.ravel() / scale, high.ravel() / scale)
        # At too large a scale the answer would be lost within the solver's tolerance.
        if z is not None and (growth == 1 or np.abs(z).max() > 0.01):
            departure = z.reshape(T, -1) * size * scale
            states = np.vstack([states[0], states[1:] + departure[:, m:]])
            return states, np.clip(inputs + departure[:, :m], system.u_min, system.u_max)
    return None


def _sizes(system: LinearSystem, T: int) -> tuple[Vector, np.ndarray]:
    """Return how far one unit of cost can move each input and state, and which move at all."""
    W = reach(system, T)
    spread = np.linalg.inv(system.M) + system.K @ W @ system.K.T
    size = np.sqrt(np.abs(np.concatenate([spread.diagonal(), W.diagonal()])))
    return np.where(size > 0, size, 1 / np.append(np.ones(system.m), cost_scale(system))), size > 0


def _programme(system: LinearSystem, size: Vector, T: int) -> _Programme:
    u, x = np.split(size, [system.m])
    A, B = system.A / x[:, None] * x, system.B / x[:, None] * u
    Q, Qf, R = (W * np.outer(s, s) for W, s in [(system.Q, x), (system.Qf, x), (system.R, u)])

    def repeated(block: Matrix, count: int, diagonal: int = 0) -> sparse.csc_array:
        pattern = sparse.eye_array(count, k=diagonal)
        return sparse.kron(pattern, sparse.csc_array(block), format="csc")

    stage = sparse.block_diag([R, Q]).toarray()
    cost = sparse.block_diag([repeated(stage, T - 1), R, Qf], format="csc")
    cost.eliminate_zeros()
    now, before = np.hstack([B, -np.eye(system.n)]), np.hstack([np.zeros_like(B), A])
    # Violations of different states are added up on the scale of their cost, so units cancel.
    penalty = cost_scale(system) * x * limited_states(system)
    penalty = np.concatenate([np.zeros(system.m), penalty / (penalty.max() or 1.0)])
    return _Programme(cost, repeated(now, T) + repeated(before, T, -1), np.tile(penalty, T))


def _departure(programme: _Programme, low: Vector, high: Vector) -> Vector | None:
    """Return the best z for these bounds, or None if it cannot be found at this scale."""
    identity = sparse.eye_array(len(low), format="csr")
    bounds, penalty = np.concatenate([high, -low]), np.tile(programme.penalty, 2)
    sides = sparse.vstack([identity, -identity], format="csr")
    near = bounds < _FAR
    z = _solve(programme.cost, np.zeros(len(low)), programme.dynamics, sides[near], bounds[near])
    if z is None and penalty[near].any():
        z = _least_violating(programme, sides[near], bounds[near], penalty[near])
    return None if z is None or (sides @ z > bounds)[~near].any() else z


def _least_violating(
    programme: _Programme, sides: sparse.csr_array, bounds: Vector, penalty: Vector
) -> Vector | None:
    """Find the least total violation, then the cheapest z that violates no more than that."""
    count, soft = sides.shape[1], np.flatnonzero(penalty)
    slack = sparse.eye_array(len(bounds), format="csc")[:, soft]
    sides = sparse.block_array([[sides, -slack], [None, -sparse.eye_array(len(soft))]])
    bounds = np.concatenate([bounds, np.zeros(len(soft))])
    violation = np.concatenate([np.zeros(count), penalty[soft]])
    dynamics, cost = programme.dynamics.copy(), programme.cost.copy()
    dynamics.resize(dynamics.shape[0], len(violation))
    cost.resize(len(violation), len(violation))

    z = _solve(sparse.csc_array(cost.shape), violation, dynamics, sides, bounds)
    if z is None:
        return None
    enough = violation @ z * (1 + _LEEWAY) + _STALLED_TOLERANCE
    # A price, not a cap on the violation, which would leave the solver no interior to work in.
    for price in _PRICES:
        z = _solve(cost / price**0.5, violation * price**0.5, dynamics, sides, bounds)
        if z is not None and violation @ z <= enough:
            return z[:count]
    return None


def _solve(
    cost: sparse.sparray,
    slope: Vector,
    dynamics: sparse.sparray,
    sides: sparse.sparray,
    bounds: Vector,
) -> Vector | None:
    """Minimise z' cost z / 2 + slope' z subject to dynamics z = 0 and sides z <= bounds."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    settings.tol_feas = settings.tol_gap_abs = settings.tol_gap_rel = _TOLERANCE
    settings.reduced_tol_feas = _STALLED_TOLERANCE
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = _STALLED_TOLERANCE
    equations = dynamics.shape[0]
    solution = clarabel.DefaultSolver(
        sparse.triu(cost, format="csc"),
        slope,
        sparse.vstack([dynamics, sides], format="csc"),
        np.concatenate([np.zeros(equations), bounds]),
        [clarabel.ZeroConeT(equations), clarabel.NonnegativeConeT(len(bounds))],
        settings,
    ).solve()
    solved = solution.status in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved)
    return np.array(solution.x) if solved else None
