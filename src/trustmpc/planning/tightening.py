"""How far inside its limits a plan must stay, for disturbances known only within a bound.

If feedback -L e answers the gap e between the plant and its plan, then e[j+1] = (A - BL) e[j] +
E error[j]. So after j steps a'x is off by at most the sum over i < j of |a' (A - BL)^i E| bound.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.errors import PlantError, TrustMPCError
from trustmpc.planning.stages import (
    free_response,
    impulse_response,
    stage_columns,
    stage_limits,
    stage_names,
)
from trustmpc.system import LinearSystem
from trustmpc.system.riccati import solve_riccati

# Bounds are widened by this share, so that rounding cannot carry the worst case past a limit.
LEEWAY = 1e-8
# L is the LQR gain unless its margins then take more than this share of the room between limits.
AMPLE = 0.5
# The endless sum stops once its terms have shrunk by exp(-DECAYS), and is taken in blocks.
DECAYS, BLOCK, MOST_TERMS = 30.0, 128, 3_000_000


class Tightening:
    """The margins for a bound, over the horizon or for ever.

    The gain L answers each error for `horizon` steps, and LQR's does after that. No step plays L:
    it only shows that the next plan can absorb the error. `name` is the bound's, for messages.

    Attributes
    ----------
    widest
        The margins of (u, x) at the end, shape (m + n,).
    """

    def __init__(
        self, system: LinearSystem, name: str, bound: Vector, horizon: int, *, for_ever: bool
    ) -> None:
        self.system, self.horizon, self._for_ever = system, horizon, for_ever
        self._errors = system.E * bound * (1 + LEEWAY)
        low, high = stage_limits(system)
        self._spans = (high - low).min(axis=0)
        self._gain, self.widest = system.K, self._widest(system.K)
        if self._shares(self.widest).max() > AMPLE:
            for gain in _other_gains(system):
                widest = self._widest(gain)
                if self._shares(widest).max() < self._shares(self.widest).max():
                    self._gain, self.widest = gain, widest

        shares = self._shares(self.widest)
        if shares.max() > 1:
            i = shares.argmax()
            raise TrustMPCError(
                f"{name} leaves no room: {stage_names(system)[i]} must stay "
                f"{self.widest[stage_columns(system)[i]]:.4g} inside each of its limits, which are "
                f"{self._spans[i]:.4g} apart; widen them, or take less than "
                f"{np.floor(100 / shares[i]):.0f}% of the bound"
            )

    def margins(self, stages: int) -> Matrix:
        """Return the most by which errors can move each stage, shape (stages, width)."""
        system, response = self.system, self._response(self._gain)
        later = free_response(system, response[-1, system.m :], stages - self.horizon, system.K)
        spread = np.abs(np.concatenate([response, later])).sum(axis=2).cumsum(axis=0)
        return spread[:, stage_columns(system)]

    def _response(self, gain: Matrix) -> Cube:
        no_input = np.zeros((self.system.m, self.system.k))
        return impulse_response(self.system, no_input, self._errors, self.horizon, gain)

    def _widest(self, gain: Matrix) -> Vector:
        response = self._response(gain)
        total = np.abs(response).sum(axis=(0, 2))
        if self._for_ever:
            total += _endless_sum(self.system, response[-1, self.system.m :])
        return total

    def _shares(self, widest: Vector) -> Vector:
        """Return the share of the room between each pair of limits that the margins take."""
        needed = 2 * widest[stage_columns(self.system)]
        with np.errstate(all="ignore"):
            return np.where(needed == 0, 0.0, np.nan_to_num(needed / self._spans, nan=np.inf))


def _other_gains(system: LinearSystem) -> Iterator[Matrix]:
    """Yield stabilising gains, from gentle to nearly deadbeat."""
    for price in np.logspace(2, -8, 21):
        with suppress(PlantError):
            yield solve_riccati(system.A, system.B, system.P, price * system.M).K


def _endless_sum(system: LinearSystem, start: Matrix) -> Vector:
    """Return the sum of |(u, x)| under LQR, over all time and over the columns of `start`."""
    radius = max(np.abs(np.linalg.eigvals(system.F)).max(), 0.1)
    terms = 2 * system.n + int(DECAYS / -np.log(radius))
    if terms > MOST_TERMS:
        raise TrustMPCError(
            f"under LQR the plant takes {terms / DECAYS:,.0f} steps to settle, and a tube can "
            f"follow at most {MOST_TERMS / DECAYS:,.0f}; use longer steps or a larger Q"
        )
    response = free_response(system, np.eye(system.n), min(terms, BLOCK), system.K)
    total = np.zeros(system.m + system.n)
    for _ in range(0, terms, BLOCK):
        block = response @ start
        total, start = total + np.abs(block).sum(axis=(0, 2)), block[-1, system.m :]
    return total
