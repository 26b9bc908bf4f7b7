"""The states from which limited inputs can still hold an unstable plant."""

from dataclasses import dataclass

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.system import LinearSystem

# Modes that grow more slowly than this count as integrators, whose region has no edge.
SLOWEST_GROWTH = 1e-4
# The sums below stop once their terms have shrunk by exp(-DECAYS).
DECAYS = 15.0


@dataclass(frozen=True)
class HoldableRegion:
    """The plant can be held only if low < modes y + forecast_gains f < high.

    Here y is the next state without its push, and f the flattened forecast of actual - nominal.
    """

    modes: Matrix
    forecast_gains: Matrix
    low: Vector
    high: Vector


def holdable_region(system: LinearSystem, horizon: int) -> HoldableRegion:
    """Bound each unstable mode. A complex one is bounded by its real and imaginary parts.

    A mode z = l'x with eigenvalue g stays bounded only if z = -sum_j g^-(j+1) l'(B u[j] + w[j]).
    """
    modes, gains, low, high = [], [], [], []
    if system.has_input_limits:
        eigenvalues, vectors = np.linalg.eig(system.A.T)
        for growth, vector in zip(eigenvalues, vectors.T, strict=True):
            if abs(growth) < 1.0 + SLOWEST_GROWTH:
                continue
            terms = max(horizon, int(DECAYS / np.log(abs(growth)))) + 1
            # Of a conjugate pair, one gives the real part and the other the imaginary part.
            turn = 1j if growth.imag < 0 else 1.0
            rows = np.outer((1.0 / growth) ** np.arange(terms), turn * vector).real
            pull, drifted = -rows[1:] @ system.B, -np.sum(rows[1:] @ system.drift)
            modes.append(rows[0])
            gains.append((rows[:horizon] @ system.E).ravel())
            low.append(drifted - _reach(-pull, system))
            high.append(drifted + _reach(pull, system))
    return HoldableRegion(
        np.reshape(modes, (-1, system.n)),
        np.reshape(gains, (-1, horizon * system.k)),
        np.array(low),
        np.array(high),
    )


def _reach(pull: Matrix, system: LinearSystem) -> float:
    """Return the largest sum of pull[j] u[j] over inputs within their limits."""
    best = np.where(pull > 0, system.u_max, np.where(pull < 0, system.u_min, 0.0))
    return float(np.sum(pull * best))
