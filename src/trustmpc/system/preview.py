"""How the best input answers the disturbances that lie ahead."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustmpc.arrays import Cube, Matrix
from trustmpc.checks import read_only
from trustmpc.system.linear_system import LinearSystem


@dataclass(frozen=True)
class Preview:
    """The gains of v[t] = sum_j G[j] w[t+j], in the form G[j] = readout decay^j entry.

    Ordinarily that is M^-1 B' (F')^j P. When the input is weighed around its steady value -S w,
    that value answers the present disturbance, and the rest of the input only (I - BS) w.
    """

    readout: Matrix
    decay: Matrix
    entry: Matrix

    @classmethod
    def of(cls, system: LinearSystem) -> Self:
        readout = read_only(np.linalg.solve(system.M, system.B.T))
        decay, entry = system.F.T, system.P
        if not system.steady_input:
            return cls(readout, decay, entry)
        return cls(
            np.hstack([readout, np.eye(system.m)]),
            np.pad(decay, (0, system.m)),
            np.vstack([entry - entry @ system.B @ system.S, system.S]),
        )

    @property
    def held_entry(self) -> Matrix:
        """The entry of a disturbance that lasts for ever: the sum of decay^j entry."""
        return read_only(np.linalg.solve(np.eye(len(self.decay)) - self.decay, self.entry))


def forecast_gains(system: LinearSystem, horizon: int) -> Cube:
    """Return G[j] E for each lead j, shape (horizon, m, k).

    The forecast ends at the horizon. With a steady input its last row is held instead, since a
    disturbance that seemed to stop would leave an offset.
    """
    preview = Preview.of(system)
    gains = np.empty((horizon, system.m, system.k))
    readout, entry = preview.readout, preview.entry @ system.E
    for lead in range(horizon):
        if system.steady_input and lead == horizon - 1:
            entry = preview.held_entry @ system.E
        gains[lead] = readout @ entry
        readout = readout @ preview.decay
        # Arithmetic on subnormal numbers is slow, and they change no sum.
        readout[np.abs(readout) < 1e-150] = 0.0
    return gains
