"""Sets aside forecasts, and clips actuals, that lie far outside anything that has happened."""

import math

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp

# In multiples of the largest actual so far: beyond WILD an entry is wild, and beyond ABSURD it is
# never believed. Beside rejected entries, only those within TAME are.
TAME, WILD, ABSURD = 1.5, 5.0, 300.0
# WILD is wider by this over the number of samples, as a short record has seen little.
EARLY_ROOM = 100.0
# The peak shrinks by this factor at each step, so that one glitch does not last for ever.
PEAK_DECAY = 0.9999
# Squares of larger numbers would overflow.
LARGEST = 1e100

# A miss of more than this many usual misses is a spike, until it lasts.
SPIKE = 5.0
# The share of a spike that is believed at each further step that it lasts.
LASTING = 0.25
# The gain of the usual squared miss, and the samples that it needs.
GAIN, WARM_UP = 0.005, 20
# Until then, an actual this many times further out than all the others is a glitch.
GLITCH = 30.0


class Screen(Part):
    """Tells a unit error or a sentinel from a rare event, before the actuals can.

    An event is brief. So wild entries are believed if they fill at most a quarter of the horizon
    and end within it, unless the last wild entry proved false. They are never learned from.
    """

    saved = Saved("screen")

    peak: Kept[Vector]
    samples: Kept[Integers]
    cried_wolf: Kept[Vector]
    wild: Kept[Vector]
    """1 for each feed whose last forecast had a wild entry."""

    def __init__(self, channels: int, feeds: int) -> None:
        self.peak, self.samples = np.zeros(channels), np.zeros(channels, np.int64)
        self.cried_wolf, self.wild = np.zeros(feeds), np.zeros(feeds)

    @kernel
    def check(self, c: int, feed: int, path: Vector) -> bool:
        """Write NaN over the entries that are not believed, and tell whether there were any."""
        horizon, limit, wild = len(path), self.wild_beyond(c), 0
        for lead in range(horizon):
            wild += abs(path[lead]) > limit
        self.wild[feed] = wild > 0
        if not wild:
            return False

        last = horizon - 1
        while path[last] != path[last]:
            last -= 1
        brief = wild <= max(1, horizon // 4) and (horizon == 1 or abs(path[last]) <= limit)
        if brief and not self.cried_wolf[feed]:
            limit = ABSURD * self.peak[c] if self.peak[c] else LARGEST
        else:
            limit = TAME * self.peak[c]
        rejected = False
        for lead in range(horizon):
            if abs(path[lead]) > limit:
                path[lead], rejected = np.nan, True
        return rejected and self.samples[c] > 0

    @kernel
    def judge(self, c: int, feed: int, forecast: float, actual: float) -> bool:
        """Compare a forecast with what came, and tell whether it is fit to be remembered."""
        if abs(forecast) <= self.wild_beyond(c):
            return True
        miss = forecast - actual
        came_true = abs(miss) < abs(actual)
        if self.samples[c]:
            self.cried_wolf[feed] = not came_true
        return came_true or (not self.samples[c] and abs(miss) < EARLY_ROOM * abs(actual))

    @kernel
    def add(self, c: int, actual: float) -> None:
        self.samples[c] += 1
        self.peak[c] = max(PEAK_DECAY * self.peak[c], abs(actual))

    @kernel
    def wild_beyond(self, c: int) -> float:
        return (WILD + EARLY_ROOM / max(self.samples[c], 1)) * self.peak[c]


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


class Origin(Part):
    """The level that each channel is learned relative to: the median of its first three actuals.

    It also keeps out glitches while the spike filter has too few samples to know one.
    """

    saved = Saved("origin")

    level: Kept[Vector]
    samples: Kept[Integers]
    firsts: Kept[Matrix]
    reach: Kept[Vector]
    """The largest departure that has been believed."""
    doubted: Kept[Vector]

    def __init__(self, channels: int) -> None:
        self.level, self.reach, self.doubted = (np.zeros(channels) for _ in range(3))
        self.samples = np.zeros(channels, np.int64)
        self.firsts = np.zeros((channels, 2))

    @kernel
    def admit(self, c: int, actual: float) -> bool:
        """Tell whether an actual is to be learned. Of two glitches in a row, the second is."""
        samples = self.samples[c] = self.samples[c] + 1
        if samples <= 2:
            self.firsts[c, samples - 1] = self.level[c] = actual
            return False
        if samples > 2 * WARM_UP:
            return True
        if samples == 3:
            low = min(self.firsts[c, 0], self.firsts[c, 1])
            high = max(self.firsts[c, 0], self.firsts[c, 1])
            level = self.level[c] = clamp(actual, low, high)
            self.reach[c] = min(level - min(low, actual), max(high, actual) - level)
        departure = abs(actual - self.level[c])
        glitch = departure > GLITCH * (self.reach[c] or abs(self.level[c])) > 0.0
        self.doubted[c] = glitch and not self.doubted[c]
        if not self.doubted[c]:
            self.reach[c] = max(self.reach[c], departure)
        return not self.doubted[c]
