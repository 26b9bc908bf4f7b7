"""Sets aside a forecast that lies far outside anything that has happened."""

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.correction.units import LARGEST

# In multiples of the largest actual so far: beyond WILD an entry is wild, and beyond ABSURD it is
# never believed. Beside rejected entries, only those within TAME are.
TAME, WILD, ABSURD = 1.5, 5.0, 300.0
# WILD is wider by this over the number of samples, as a short record has seen little.
EARLY_ROOM = 100.0
# The peak shrinks by this factor at each step, so that one glitch does not last for ever.
PEAK_DECAY = 0.9999


class Screen(Part):
    """Tells a unit error or a sentinel from a rare event, before the actuals can.

    An event is brief. So wild entries are believed if they fill at most a quarter of the horizon
    and end within it, unless the last wild entry proved false. They are never learned from.
    """

    saved = Saved("screen")

    peak: Kept[Vector]
    samples: Kept[Integers]
    cried_wolf: Kept[Vector]
    usable: Kept[Matrix]
    """1 for each entry that is known and believed, shape (channels, horizon)."""
    teachable: Kept[Matrix]
    """The same, but all 0 for a channel that has a wild entry."""

    def __init__(self, channels: int, horizon: int) -> None:
        self.peak, self.cried_wolf = np.zeros(channels), np.zeros(channels)
        self.samples = np.zeros(channels, np.int64)
        self.usable, self.teachable = np.zeros((channels, horizon)), np.zeros((channels, horizon))

    @kernel
    def check(self, c: int, path: Matrix, known: Matrix) -> bool:
        """Mark the entries of one channel, and tell whether any was rejected."""
        horizon, limit = len(path), self.wild_beyond(c)
        wild, reaches_end = 0, False
        for lead in range(horizon):
            if known[lead, c]:
                reaches_end = abs(path[lead, c]) > limit
                wild += reaches_end
        if wild:
            brief = wild <= max(1, horizon // 4) and (horizon == 1 or not reaches_end)
            if brief and not self.cried_wolf[c]:
                limit = ABSURD * self.peak[c] if self.peak[c] else LARGEST
            else:
                limit = TAME * self.peak[c]

        rejected = False
        for lead in range(horizon):
            believed = abs(path[lead, c]) <= limit
            self.usable[c, lead] = known[lead, c] * believed
            self.teachable[c, lead] = 0.0 if wild else known[lead, c]
            rejected |= self.usable[c, lead] < known[lead, c]
        return rejected and self.samples[c] > 0

    @kernel
    def judge(self, c: int, forecast: float, actual: float) -> bool:
        """Compare a forecast with what came, and tell whether it is fit to be remembered."""
        if abs(forecast) <= self.wild_beyond(c):
            return True
        miss = forecast - actual
        came_true = abs(miss) < abs(actual)
        if self.samples[c]:
            self.cried_wolf[c] = not came_true
        return came_true or (not self.samples[c] and abs(miss) < EARLY_ROOM * abs(actual))

    @kernel
    def add(self, c: int, actual: float) -> None:
        self.samples[c] += 1
        self.peak[c] = max(PEAK_DECAY * self.peak[c], abs(actual))

    @kernel
    def wild_beyond(self, c: int) -> float:
        return (WILD + EARLY_ROOM / max(self.samples[c], 1)) * self.peak[c]
