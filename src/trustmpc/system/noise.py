"""The noise that an `OutputSystem` is assumed to feel, and its steady-state Kalman gain.

The filter's state is (x, d), where the loads d are random walks with unit steps:

    x[t+1] = A x + B u + E (actual - nominal) + loads d + white noise

With as many independent loads as independent outputs, any steady error is put down to them, which
is what leaves no offset (Pannocchia and Rawlings, AIChE Journal 2003).
"""

from dataclasses import dataclass

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.errors import PlantError
from trustmpc.system.riccati import solve_riccati

# White noise is this many times a load's step. Even exact sensors then take about as many steps to
# settle on a load, which leaves a margin for errors in the model.
WHITE = 15.0
# No sensor counts as better than this share of what the noise does to its output.
LEAST_NOISE = 1e-6
# Responses are compared over this many steps more than the plant has states.
WINDOW = 20


@dataclass(frozen=True)
class NoiseModel:
    """s[t+1] = A s + (what is known) + noise of covariance W, y = C s + noise of variances V."""

    A: Matrix
    C: Matrix
    W: Matrix
    V: Vector
    P: Matrix
    """The steady covariance of s before a reading."""
    L: Matrix
    """The steady gain: a reading moves s by L (y - C s)."""
    output_size: Vector
    """How far each output moves under a usual load."""


def noise_model(
    A: Matrix,
    B: Matrix,
    C: Matrix,
    E: Matrix,
    noise: Vector,
    W: Matrix | None,
    wander: Vector | None,
    usual: Vector,
) -> NoiseModel:
    """Return the model for a plant's arguments. `usual` is the default of `wander`."""
    wander = usual if wander is None else wander
    at_inputs = B * np.where(wander > 0, wander, usual)
    size = np.maximum(np.abs(step_response(A, at_inputs, C)).max(axis=(0, 2)), noise)
    size[size == 0] = 1.0

    # Outputs that the inputs cannot explain get loads at the channels, and then at any state.
    elsewhere = np.hstack([E, np.eye(len(A))])
    effect = np.abs(step_response(A, elsewhere, C / size[:, None])).max(axis=(0, 1))
    elsewhere = elsewhere[:, effect > 0] / effect[effect > 0]
    candidates = np.hstack([at_inputs[:, wander > 0], elsewhere])
    chosen = _distinguishable(A, C, candidates) if wander.any() else []
    if W is None:
        spare = [i for i in chosen if i >= np.count_nonzero(wander)]
        white = WHITE * np.hstack([at_inputs, candidates[:, spare]])
        W = white @ white.T

    order, count = len(A), len(chosen)
    walks = np.diag(np.arange(order + count) >= order)
    A, W = np.pad(A, (0, count)) + walks, np.pad(W, (0, count)) + walks
    A[:order, order:], C = candidates[:, chosen], np.pad(C, ((0, 0), (0, count)))
    V = np.maximum(noise, LEAST_NOISE * size) ** 2
    try:
        P = solve_riccati(A.T, C.T, W, np.diag(V)).P
    except PlantError:
        raise PlantError(
            "the state cannot be estimated: a mode of A that does not decay is seen by no output, "
            "or is not moved by process_noise; add a row to C, or remove the mode from the model"
        ) from None
    L = np.linalg.solve(C @ P @ C.T + np.diag(V), C @ P).T
    return NoiseModel(*map(read_only, (A, C, W, V, P, L, size)))


def slowed(A: Matrix) -> Matrix:
    """Return A, scaled to the edge of stability if it is unstable."""
    return A / max(1.0, np.abs(np.linalg.eigvals(A)).max())


def step_response(A: Matrix, B: Matrix, C: Matrix) -> np.ndarray:
    """Return the start of the outputs' response to a step in each column of B, (steps, p, m)."""
    A, rows = slowed(A), [C]  # An unstable mode would drown the rest.
    for _ in range(len(A) + WINDOW):
        rows.append(rows[-1] @ A)
    return np.cumsum(rows, axis=0) @ B


def _distinguishable(A: Matrix, C: Matrix, candidates: Matrix) -> list[int]:
    """Return the first columns whose steady effects on the outputs can be told apart."""
    chosen: list[int] = []
    pencil = np.vstack([A - np.eye(len(A)), C])
    rank = _rank(pencil)
    for i, column in enumerate(np.pad(candidates, ((0, len(C)), (0, 0))).T):
        if rank < len(pencil) and _rank(wider := np.column_stack([pencil, column])) > rank:
            pencil, rank = wider, rank + 1
            chosen.append(i)
    return chosen


def _rank(matrix: Matrix) -> int:
    """Return the rank once rows and columns are balanced, so that units do not matter."""
    for axis in (0, 1) * 4:
        length = np.linalg.norm(matrix, axis=axis, keepdims=True)
        matrix = matrix / np.where(length > 0, length, 1.0)
    return int(np.linalg.matrix_rank(matrix, tol=1e-9))
