"""Find the modes of a plant that its inputs cannot reach or its cost cannot see."""

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.errors import PlantError
from trustmpc.system.units import Scaled, square_root

# A pole nearer than this to the unit circle cannot be told from one on it.
STABILITY_MARGIN = 1e-13
# A coupling this much weaker than the others, in natural units, is rounding.
_NO_COUPLING = 1e-12
# Rounding moves a repeated eigenvalue by a root of the precision, so look this far for one.
_NEAR_CIRCLE = 1e-3
# Rounding stops a pole that is heading for the unit circle within this distance of it.
_STALLED = 1e-6


def require_stabilisable(plant: Scaled) -> None:
    """Raise a PlantError if no input reaches some mode that does not decay by itself."""
    hidden = _unreached_part(plant.A, plant.B)
    for pole in np.linalg.eigvals(hidden):
        if abs(pole) > 1 - 10 * STABILITY_MARGIN:
            raise PlantError(
                f"the plant is not stabilisable: A has a mode at {_spelt(pole)} that does not "
                "decay and that no input reaches; check B, add an input that moves this mode, "
                "or let it decay in A"
            )


def require_detectable(plant: Scaled) -> None:
    """Raise a PlantError if the cost does not see some mode on the unit circle."""
    hidden = _unreached_part(plant.A.T, square_root(plant.Q).T)
    poles = np.linalg.eigvals(hidden)
    near = poles[np.abs(np.abs(poles) - 1) < _NEAR_CIRCLE]
    for point in np.unique(near / np.abs(near)):
        gaps = np.linalg.svd(hidden - point * np.eye(len(hidden)), compute_uv=False)
        if gaps[-1] < STABILITY_MARGIN * max(gaps[0], 1.0):
            require_stabilisable(plant)  # A weight would not fix that, so it is named first.
            raise PlantError(
                f"the plant is not detectable: A has a mode at {_spelt(point)}, on the unit "
                "circle, that Q does not see, so nothing holds it in place; give the states of "
                "this mode a positive weight in Q, however small"
            )


def require_paid_for(plant: Scaled, K: Matrix) -> None:
    """Raise a PlantError if the gain has moved a pole to the unit circle, where it costs nothing.

    That takes an input with no weight, and then no stabilising gain is optimal.
    """
    poles, modes = np.linalg.eig(plant.A - plant.B @ K)
    for pole, mode in zip(poles, modes.T, strict=True):
        if abs(pole) > 1 - _STALLED and np.linalg.norm(plant.B @ K @ mode) > _STALLED:
            cost = np.vdot(mode, plant.Q @ mode) + np.vdot(K @ mode, plant.R @ K @ mode)
            if abs(cost) < _STALLED**2:
                raise PlantError(
                    f"an input that costs nothing can keep up a motion at {_spelt(pole)}, on the "
                    "unit circle, that Q does not see; give every input a positive weight in R"
                )


def _unreached_part(A: Matrix, B: Matrix) -> Matrix:
    rest = unreached(A, B)
    return rest.T @ A @ rest


def unreached(A: Matrix, B: Matrix) -> Matrix:
    """Return an orthonormal basis of what lies outside the span of B, AB, A^2 B and so on."""
    lengths = np.linalg.norm(B, axis=0)
    frontier, floor = B[:, lengths > 0] / lengths[lengths > 0], _NO_COUPLING
    weakest = _NO_COUPLING * np.abs(A).max()
    rest = np.eye(len(A))
    while frontier.size and rest.size:
        directions, strengths, _ = np.linalg.svd(rest.T @ frontier)
        reached, rest = np.hsplit(rest @ directions, [np.count_nonzero(strengths > floor)])
        frontier, floor = A @ reached, weakest
    return rest


def _spelt(pole: complex) -> str:
    if abs(pole.imag) < _NEAR_CIRCLE:
        return f"{pole.real:.6g}"
    return f"{pole.real:.6g} ± {abs(pole.imag):.6g}i"
