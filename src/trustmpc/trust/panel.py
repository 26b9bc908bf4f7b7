"""Several sources of one step's forecast, on their way to the rules that weigh them."""

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import copy, is_finite
from trustmpc.correction import Sources


class SourcePanel(Part):
    """Holds the sources side by side. Every law is given their plain mean as its forecast."""

    stacked: Matrix
    mean: Matrix
    rows: int
    """How many rows of those two hold the present step's forecast."""

    def __init__(self, layout: Sources, horizon: int) -> None:
        self.layout, self.rows = layout, 0
        self.stacked = np.zeros((horizon, layout.width))
        self.mean = np.zeros((horizon, layout.channels))

    @kernel
    def take(self, stacked: Matrix) -> int:
        """Hold the next step's sources, and return how many rows of `mean` are valid."""
        rows, channels = min(len(stacked), len(self.mean)), self.mean.shape[1]
        copy(flat(stacked[:rows]), flat(self.stacked))
        for lead in range(rows):
            for c in range(channels):
                total, count = 0.0, 0.0
                for s in range(stacked.shape[1] // channels):
                    value = stacked[lead, s * channels + c]
                    total += value if is_finite(value) else 0.0
                    count += is_finite(value)
                self.mean[lead, c] = total / count
        self.rows = rows
        return rows

    def by_name(self) -> dict[str, Matrix]:
        """Return the present step's forecast as a user would give it."""
        blocks = self.stacked[: self.rows].reshape(self.rows, self.layout.count, -1)
        return self.layout.named(blocks.swapaxes(0, 1).copy())
