"""Units in which a plant is well scaled, so that no tolerance depends on the user's own."""

from dataclasses import dataclass

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.system.doubling import cost_to_go

# An eigenvalue of a weight with unit diagonal that is below this is zero but for rounding.
_NEGLIGIBLE_WEIGHT = 1e-13
# Sizes shrink along a chain of weak links, and stop here so that their squares stay in range.
_SMALLEST = 1e-100


@dataclass(frozen=True)
class Scaled:
    """A plant whose state is `state * x` and whose input is `input * u`, at the same cost."""

    A: Matrix
    B: Matrix
    Q: Matrix
    R: Matrix
    state: Vector
    input: Vector


def in_natural_units(A: Matrix, B: Matrix, Q: Matrix, R: Matrix) -> Scaled:
    """Rescale a plant so that one unit of each state and input costs about 1.

    The factors are powers of two, which round nothing.
    """
    n = len(A)
    moves = np.zeros((n + len(R),) * 2)  # moves[i, j] is how far a unit of j moves state i.
    moves[:n] = np.abs(np.hstack([A, B]))
    np.fill_diagonal(moves, 0.0)
    x, u = _sizes(moves, Q.diagonal(), R.diagonal())
    # One step's weights understate a state whose effect builds up slowly, as along a chain of lags.
    with np.errstate(all="ignore"):
        P = cost_to_go(A, B, Q, R + np.diag(1e-6 * u**2))
    if P is not None:
        x, u = _sizes(moves, np.maximum(Q.diagonal(), P.diagonal()), R.diagonal())
    rows = x[:, None]
    return Scaled(rows * A / x, rows * B / u, Q / rows / x, R / u[:, None] / u, x, u)


def _sizes(moves: Matrix, state_costs: Vector, input_costs: Vector) -> tuple[Vector, Vector]:
    """Size a variable by its cost or by what it moves, and failing those by what moves it."""
    n = len(state_costs)
    size = np.sqrt(np.concatenate([state_costs, input_costs]))
    size[:n] = np.maximum(size, (size[:, None] * moves).max(axis=0))[:n]
    while not size.all():
        known, unknown = np.flatnonzero(size), np.flatnonzero(size == 0)
        effect = (size[known, None] * moves[np.ix_(known, unknown)]).max(axis=0, initial=0.0)
        cause = (moves[np.ix_(unknown, known)] / size[known]).max(axis=1, initial=0.0)
        if effect.any():
            size[unknown[effect > 0]] = effect[effect > 0].clip(_SMALLEST)
        elif cause.any():
            size[unknown[cause > 0]] = 1 / cause[cause > 0].clip(_SMALLEST)
        else:
            size[unknown[0]] = 1.0
    size[n:] = np.maximum(size, (size[:, None] * moves).max(axis=0))[n:]
    size = np.exp2(np.round(np.log2(size)))
    return size[:n], size[n:]


def with_unit_diagonal(weight: Matrix) -> tuple[Matrix, Vector]:
    """Return W and s with weight = diag(s) W diag(s), where W's diagonal holds only 1 and 0."""
    size = np.sqrt(np.abs(weight.diagonal()))
    size[size == 0] = 1.0
    return weight / size[:, None] / size, size


def square_root(weight: Matrix) -> Matrix:
    """Return C, of shape (rank, n), with C'C equal to a positive semidefinite weight."""
    unit, size = with_unit_diagonal(weight)
    values, vectors = np.linalg.eigh(unit)
    kept = values > _NEGLIGIBLE_WEIGHT * values[-1]
    root = np.sqrt(values[kept, None]) * vectors.T[kept] * size
    return np.ascontiguousarray(root * (weight.diagonal() > 0))
