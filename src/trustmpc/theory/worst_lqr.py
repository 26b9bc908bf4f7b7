"""LQR's competitive ratio, and actuals that approach it.

Both LQR's cost and its excess over OPT are sums over frequencies, so the worst disturbance is a
wave: the one for which the excess is the largest share of the cost. The ratio is 1 / (1 - share).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigvals

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import whole_number
from trustmpc.evaluation.history import MAX_STEPS
from trustmpc.system import LinearSystem
from trustmpc.system.units import square_root, with_unit_diagonal
from trustmpc.theory.costate import require_plain, root_of_H

# A cost this small beside another is rounding error.
NEGLIGIBLE = 1e-12
# The search converges quadratically, so it ends long before this.
MAX_ROUNDS = 60


def lqr_worst_ratio(system: LinearSystem) -> float:
    """Return the least upper bound of LQR's cost / OPT over all actuals of any length.

    If the channels can move the state in every direction and Q, R > 0, this is one plus the
    largest eigenvalue of H D^-1. It is infinite if some disturbance costs LQR something and the
    optimum nothing, which takes a singular Q or R; ratios above 1e12 cannot be told from that. It
    assumes a plain plant, as `confident_bound` does, that starts at its set-point.

    Examples
    --------
    >>> round(lqr_worst_ratio(LinearSystem(A=1, B=1, Q=0.1, R=1)), 4)
    2.3702
    """
    share = _Waves(system).worst().share
    return 1 / (1 - share) if share < 1 - NEGLIGIBLE else math.inf


def lqr_worst_actual(system: LinearSystem, steps: int) -> Matrix:
    """Return actuals, shape (steps, k), whose ratio nears `lqr_worst_ratio` as the steps grow.

    They are a wave about `nominal` that swells to 1 and fades. The assumptions are as there.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system = LinearSystem(A=1, B=1, Q=0.1, R=1)
    >>> round(tm.backtest(tm.LQR(system), lqr_worst_actual(system, 500)).ratio, 4)
    2.3702
    """
    wave, t = _Waves(system).worst(), np.arange(whole_number("steps", steps, 1, MAX_STEPS))
    largest = wave.amplitudes[np.abs(wave.amplitudes).argmax()] or 1.0
    swell = np.sin(np.pi * (t + 1) / (steps + 1)) ** 2 * np.exp(1j * wave.frequency * t)
    return system.nominal + np.outer(swell, wave.amplitudes / largest).real


@dataclass(frozen=True)
class _Wave:
    share: float
    frequency: float
    amplitudes: NDArray[np.complex128]


class _Waves:
    """A plant's answer to waves, in units where P has a unit diagonal."""

    def __init__(self, system: LinearSystem) -> None:
        require_plain(system)
        P, size = with_unit_diagonal(system.P)
        # Mixtures of channels, each of which costs LQR 1 as an impulse. Free ones are dropped.
        cost, scale = with_unit_diagonal(system.E.T @ system.P @ system.E)
        values, vectors = np.linalg.eigh(cost)
        kept = values > NEGLIGIBLE
        self.mixtures = vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]
        self.F, self.E = size[:, None] * system.F / size, size[:, None] * system.E @ self.mixtures
        self.PE, self.root_H = P @ self.E, root_of_H(system) * size
        self.root_cost = np.vstack([square_root(system.Q), square_root(system.R) @ system.K]) / size

    def worst(self) -> _Wave:
        """Climb by level sets: between two frequencies that match the best lies a better one."""
        best = max(map(self.at, np.linspace(0, np.pi, 8)), key=lambda wave: wave.share)
        for _ in range(MAX_ROUNDS):
            ends = np.unique([0.0, best.frequency, *self.crossings(best.share), np.pi])
            rival = max(map(self.at, (ends[:-1] + ends[1:]) / 2), key=lambda wave: wave.share)
            if rival.share <= best.share + 1e-15:
                break
            best = rival
        return best

    def at(self, frequency: float) -> _Wave:
        """Return the worst wave of this frequency."""
        z, identity = np.exp(1j * frequency), np.eye(len(self.F))
        cost = self.root_cost @ np.linalg.solve(z * identity - self.F, self.E)
        excess = self.root_H @ np.linalg.solve(identity - z * self.F.T, self.PE)
        _, strengths, right = np.linalg.svd(cost, full_matrices=False)
        kept = strengths**2 > NEGLIGIBLE**1.5
        if not kept.any():
            return _Wave(0.0, frequency, np.zeros(len(self.mixtures), complex))
        unit_cost = right[kept].conj().T / strengths[kept]
        _, gains, right = np.linalg.svd(excess @ unit_cost)
        return _Wave(float(gains[0] ** 2), frequency, self.mixtures @ unit_cost @ right[0].conj())

    def crossings(self, share: float) -> Vector:
        """Return frequencies, among them all those at which some wave has this share.

        With s = eta[t+1] and amplitudes a, eta[t] = F's + PE a, the excess is |root_H eta[t]|^2
        and LQR's cost is a'a + 2 a'E'F's. Where excess - share x cost is stationary for a wave,
        the pencil below has an eigenvalue on the unit circle.
        """
        n, k = self.E.shape
        step, cross = np.hstack([self.F.T, self.PE]), self.F @ self.E
        excess = self.root_H @ step
        form = excess.T @ excess - share * np.block(
            [[np.zeros((n, n)), cross], [cross.T, np.eye(k)]]
        )
        pick, none = np.eye(n, n + k), np.zeros((n, n))
        now = np.block([[step, none], [form, -pick.T]])
        later = np.block([[pick, none], [np.zeros_like(form), -step.T]])
        top, bottom = eigvals(now, later, homogeneous_eigvals=True)
        # Rounding moves eigenvalues off the circle, and a frequency too many does no harm.
        near = np.abs(np.abs(top) - np.abs(bottom)) < 0.01 * np.abs(bottom)
        return np.abs(np.angle(top[near] / bottom[near]))
