"""What disturbances have been like of late, and so what to expect if the advice proves false."""

import math

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, is_finite

# Extremes fade by this share for each step: a memory of about a thousand steps. They do so only
# once in FADE_EVERY steps, so that what depends on them is seldom worked out again.
FADE, FADE_EVERY = 0.001, 32
# They are widened by this factor, since a record is broken now and then.
WIDENING = 1.25
# White noise's range is about this many times its largest change.
LEAP = 1.3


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
    """A sum of the ranges and changes, which tells when they have moved."""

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
            out[i] = WIDENING * min(0.5 * (self.high[i] - self.low[i]), steps * self.change[i])

    @kernel
    def centre(self, radius: Vector, out: Vector) -> None:
        """Write the value nearest to the latest from which `radius` stays within the range."""
        for i in range(len(out)):
            middle = 0.5 * (self.low[i] + self.high[i])
            play = 0.5 * WIDENING * (self.high[i] - self.low[i]) - radius[i]
            known = is_finite(self.latest[i])
            out[i] = clamp(self.latest[i], middle - play, middle + play) if known else middle

    @kernel
    def smoothness(self, weights: Vector) -> float:
        """Return a number from 0, for a series that leaps across its range, to 1."""
        change = span = 0.0
        for i in range(len(weights)):
            change += weights[i] * self.change[i] ** 2
            span += weights[i] * (self.high[i] - self.low[i]) ** 2
        return max(1.0 - LEAP * math.sqrt(change / span), 0.0) if span > 0.0 else 0.0
