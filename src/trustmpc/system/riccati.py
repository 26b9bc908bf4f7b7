"""The discrete algebraic Riccati equation, solved, refined and checked.

Doubling gives a gain that stabilises the plant, and Newton's method takes it from there to the
stabilising solution. Both need only products and linear solves, and R may be singular.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.errors import PlantError
from trustmpc.system.doubling import cost_to_go, lyapunov
from trustmpc.system.modes import (
    STABILITY_MARGIN,
    require_detectable,
    require_paid_for,
    require_stabilisable,
)
from trustmpc.system.units import Scaled, in_natural_units, square_root

_NEWTON_STEPS = 80
_CONVERGED = 1e-14  # A relative correction this small is rounding.
_ACCURATE = 1e-6  # The largest relative error of P that is accepted.
_SINGULAR = 1e-14  # The smallest eigenvalue of M, in natural units, that rounding cannot explain.


class Riccati(NamedTuple):
    """The stabilising solution P, with M = R + B'PB, K = M^-1 B'PA and H = B M^-1 B'."""

    P: Matrix
    M: Matrix
    K: Matrix
    H: Matrix


def solve_riccati(A: Matrix, B: Matrix, Q: Matrix, R: Matrix) -> Riccati:
    """Solve P = Q + A'PA - A'PB (R + B'PB)^-1 B'PA, or raise a PlantError that says why not.

    Q and R must be symmetric and positive semidefinite.

    Examples
    --------
    >>> solve_riccati(*np.ones((4, 1, 1))).P.round(6)
    array([[1.618034]])
    """
    with np.errstate(all="ignore"):  # A failed attempt overflows, and is then discarded.
        plant = in_natural_units(A, B, Q, R)
        if not all(np.isfinite(matrix).all() for matrix in (plant.A, plant.B, plant.Q, plant.R)):
            raise PlantError("the entries of A, B, Q and R overflow; choose units nearer to 1")
        require_detectable(plant)
        for gain in _first_gains(plant):
            P = _newton(plant, gain)
            if P is not None:
                return _in_users_units(plant, P)
        require_stabilisable(plant)
    raise PlantError(
        "the Riccati equation is too ill-conditioned to solve: the plant is barely stabilisable, "
        "or the cost barely sees a mode on the unit circle; add an input that reaches the "
        "unstable modes, or give every state and input a positive weight"
    )


def _first_gains(plant: Scaled) -> Iterator[Matrix]:
    """Yield gains that may stabilise the plant, nearest to the optimal one first."""
    A, B = plant.A, plant.B
    # Extra weight makes R invertible and lets the cost see every unstable mode.
    for extra in (0.0, 1e-6, 1.0):
        Q, R = plant.Q + extra * np.eye(len(A)), plant.R + extra * np.eye(B.shape[1])
        if (P := cost_to_go(A, B, Q, R)) is not None:
            with suppress(np.linalg.LinAlgError):
                yield _gain(plant, P, R + B.T @ P @ B)


def _newton(plant: Scaled, K: Matrix) -> Matrix | None:
    """Return the stabilising solution, or None if K does not stabilise or accuracy is lost."""
    A, B, Q, R = plant.A, plant.B, plant.Q, plant.R
    A_less_I = A - np.eye(len(A))
    P, previous = np.zeros_like(A), np.inf
    for step in range(_NEWTON_STEPS):
        # F'PF - P, written with D = F - I so that a finely sampled plant keeps its digits.
        D = A_less_I - B @ K
        PD = P @ D
        correction = lyapunov(A - B @ K, Q + K.T @ R @ K + PD + PD.T + D.T @ PD)
        if correction is None:
            return None
        P = P + correction
        K = _gain(plant, P, _input_curvature(plant, P))
        error = np.abs(_relative(correction, P)).max()
        if step > 0 and (error < _CONVERGED or previous <= error < _ACCURATE):
            radius = np.abs(np.linalg.eigvals(A - B @ K)).max()
            if len(square_root(R)) < len(R):
                require_paid_for(plant, K)
            return P if radius < 1 - STABILITY_MARGIN else None
        previous = error
    return None


def _relative(matrix: Matrix, weight: Matrix) -> Matrix:
    """Measure each entry against a weight's diagonal, or against one natural unit if larger."""
    size = np.sqrt(np.maximum(weight.diagonal(), 1.0))
    return matrix / size[:, None] / size


def _input_curvature(plant: Scaled, P: Matrix) -> Matrix:
    """Return M = R + B'PB, which must be invertible for the best input to be unique."""
    M = plant.R + plant.B.T @ P @ plant.B
    M = (M + M.T) / 2
    if np.linalg.eigvalsh(_relative(M, M))[0] < _SINGULAR:
        raise PlantError(
            "R + B'PB is singular, so the best input is not unique: some combination of inputs "
            "costs nothing and changes no cost; give every input a positive (or larger) weight "
            "in R, or remove the redundant input"
        )
    return M


def _gain(plant: Scaled, P: Matrix, M: Matrix) -> Matrix:
    return np.asarray(np.linalg.solve(M, plant.B.T @ P @ plant.A), dtype=np.float64)


def _in_users_units(plant: Scaled, P: Matrix) -> Riccati:
    x, u = plant.state, plant.input
    seen = P.diagonal() > _CONVERGED**2
    P = P * np.outer(seen, seen)  # Rounding must not leave P indefinite where it is zero.
    M = _input_curvature(plant, P)
    K = _gain(plant, P, M)
    H = plant.B @ np.linalg.solve(M, plant.B.T)
    return Riccati(
        P=x[:, None] * P * x,
        M=u[:, None] * M * u,
        K=K / u[:, None] * x,
        H=(H + H.T) / 2 / x[:, None] / x,
    )
