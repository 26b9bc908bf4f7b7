"""What disturbances have been like of late, and so what to expect if the advice proves false."""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import is_finite

# Extremes fade by this share at each step: a memory of about a thousand steps.
FADE = 0.001
# They are widened by this factor, since a record is broken now and then.
WIDENING = 1.25


class RecentRange(Part):
    """The range of a series of vectors, and its largest change in one step."""

    saved = Saved("range")

    low: Kept[Vector]
    high: Kept[Vector]
    change: Kept[Vector]
    latest: Kept[Vector]
    """NaN if the last step was not seen."""
    samples: Kept[int]
    centre: Vector
    radius: Vector

    def __init__(self, size: int) -> None:
        self.low, self.high, self.change = (np.zeros(size) for _ in range(3))
        self.latest, self.samples = np.full(size, np.nan), 0
        self.centre, self.radius = np.zeros(size), np.zeros(size)

    @kernel
    def add(self, values: Vector, seen: bool) -> None:
        low, high, latest = self.low, self.high, self.latest
        for i in range(len(values)):
            if seen:
                fade = 0.5 * FADE * (high[i] - low[i])
                low[i] = min(low[i] + fade, values[i]) if self.samples else values[i]
                high[i] = max(high[i] - fade, values[i]) if self.samples else values[i]
                if is_finite(latest[i]):
                    self.change[i] = max((1.0 - FADE) * self.change[i], abs(values[i] - latest[i]))
            latest[i] = values[i] if seen else np.nan
        self.samples += seen

    @kernel
    def expect(self, steps: float) -> None:
        """Write the `centre` and `radius` of where the series may be, so many steps on."""
        for i in range(len(self.low)):
            pad = 0.5 * (WIDENING - 1.0) * (self.high[i] - self.low[i])
            low, high = self.low[i] - pad, self.high[i] + pad
            drift = WIDENING * steps * self.change[i]
            if is_finite(self.latest[i] + drift):
                low, high = max(low, self.latest[i] - drift), min(high, self.latest[i] + drift)
            self.centre[i], self.radius[i] = 0.5 * (low + high), 0.5 * (high - low)
