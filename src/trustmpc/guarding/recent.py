"""What disturbances have been like of late, and so what to expect if the advice proves false."""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, is_finite

# Extremes fade by this share for each step: the long run is about a thousand steps. They do so only
# once in FADE_EVERY steps, so that what depends on them is seldom worked out again.
FADE, FADE_EVERY = 0.001, 32
# They are widened by this factor, since a record is broken now and then.
SAFETY_FACTOR = 1.25
# The gain of the guard's means over the short run, which is about 50 steps.
GAIN = 0.02
# What is wild for this many steps in a row is no accident, such as a spike that ends by itself.
STREAK = 3


class RecentRange(Part):
    """The range of a series of vectors, and its largest change in one step."""

    saved = Saved("range")

    low: Kept[Vector]
    high: Kept[Vector]
    change: Kept[Vector]
    latest: Kept[Vector]
    """NaN if the last step was not seen."""
    samples: Kept[int]
    extent: Kept[float]
    """The sum of all ranges and changes. A caller compares it to tell that any has moved."""

    def __init__(self, size: int) -> None:
        self.low, self.high, self.change = (np.zeros(size) for _ in range(3))
        self.latest, self.samples, self.extent = np.full(size, np.nan), 0, 0.0

    @kernel
    def add(self, values: Vector, seen: bool) -> None:
        low, high, change, latest = self.low, self.high, self.change, self.latest
        fade, extent = FADE * FADE_EVERY * (self.samples % FADE_EVERY == 0), 0.0
        for i in range(len(values)):
            if seen:
                inwards = 0.5 * fade * (high[i] - low[i])
                low[i] = min(low[i] + inwards, values[i]) if self.samples else values[i]
                high[i] = max(high[i] - inwards, values[i]) if self.samples else values[i]
                if is_finite(latest[i]):
                    change[i] = max((1.0 - fade) * change[i], abs(values[i] - latest[i]))
            latest[i] = values[i] if seen else np.nan
            extent += high[i] - low[i] + change[i]
        self.samples, self.extent = self.samples + seen, extent

    @kernel
    def radius(self, steps: int, out: Vector) -> None:
        """Write how far the series may be from its `centre`, so many steps on."""
        for i in range(len(out)):
            out[i] = SAFETY_FACTOR * min(0.5 * (self.high[i] - self.low[i]), steps * self.change[i])

    @kernel
    def centre(self, radius: Vector, out: Vector) -> None:
        """Write the centre of the interval in which the series is expected.

        It is the latest value, moved inwards until centre +- radius fits in the widened range.
        """
        for i in range(len(out)):
            middle = 0.5 * (self.low[i] + self.high[i])
            leeway = 0.5 * SAFETY_FACTOR * (self.high[i] - self.low[i]) - radius[i]
            known = is_finite(self.latest[i])
            out[i] = clamp(self.latest[i], middle - leeway, middle + leeway) if known else middle
