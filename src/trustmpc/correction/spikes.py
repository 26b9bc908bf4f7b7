"""Keeps a spike in the actuals from being extrapolated."""

import math

import numpy as np

from trustmpc.arrays import Integers, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp

# A miss of more than this many usual misses is a spike, until it lasts.
SPIKE = 5.0
# The share of a spike that is believed at each further step that it lasts.
LASTING = 0.25
# The gain of the usual squared miss, and the samples that it needs.
GAIN, WARM_UP = 0.005, 20


class SpikeFilter(Part):
    """Clips an actual that neither its own past nor the forecast foresaw."""

    saved = Saved("spikes")

    usual: Kept[Vector]
    samples: Kept[Integers]
    side: Kept[Vector]
    """The sign of the spike that is under way, or zero."""
    before: Kept[Vector]
    """What was expected when that spike began."""
    jump: float
    """The part of the last result that was believed although it lay beyond the limit."""

    def __init__(self, channels: int) -> None:
        self.usual, self.side, self.before = (np.zeros(channels) for _ in range(3))
        self.samples, self.jump = np.zeros(channels, np.int64), 0.0

    @kernel
    def clean(
        self, c: int, actual: float, from_past: float, from_forecast: float, resolution: float
    ) -> float:
        """Return the value to remember. `from_forecast` is NaN if there was no forecast."""
        nearer = abs(actual - from_forecast) < abs(actual - from_past)
        expected = from_forecast if nearer else from_past
        limit = SPIKE * math.sqrt(self.usual[c]) + resolution
        surplus = actual - clamp(actual, expected - limit, expected + limit)
        if self.samples[c] < WARM_UP or limit == 0.0:
            surplus = 0.0

        side, believed = np.sign(surplus), 0.0
        if not self.side[c]:
            self.before[c] = expected
        elif side == self.side[c]:
            believed = LASTING
        elif abs(actual - self.before[c]) < 0.5 * abs(actual - expected):
            side, believed = 0.0, 1.0  # The spike is over.
        self.side[c], self.jump = side, believed * surplus

        self.samples[c] += 1
        miss = actual - from_past if not surplus else limit
        self.usual[c] += max(GAIN, 1.0 / self.samples[c]) * (miss**2 - self.usual[c])
        return actual - surplus + self.jump
