"""What is remembered of past actuals and errors, and the candidate paths made from it."""

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, kernel

# The gains of the exponential averages.
SLOW, FAST, DAILY, WEEKLY = 0.001, 0.1, 0.2, 0.3


class Past(Part):
    """A summary of one series for each channel: its level, its slope and its periodic shape.

    The paths are differences wherever they can be, which keeps them far from collinear.
    """

    period: int
    """Zero if there is none."""
    samples: Kept[Integers]
    last: Kept[Vector]
    slope: Kept[Vector]
    mean: Kept[Vector]
    recent: Kept[Vector]
    profile: Kept[Cube]
    """For each channel and phase: the average value there, and its number of samples."""
    weekly: Kept[Cube]
    """The same over seven periods, for what the profile leaves unexplained."""
    expected: Kept[Matrix]
    """What the profile, before its update, said of the last two steps, and `weekly` of the last."""

    def __init__(self, channels: int, period: int) -> None:
        self.period, self.samples = period, np.zeros(channels, np.int64)
        self.last, self.slope, self.mean, self.recent = (np.zeros(channels) for _ in range(4))
        self.profile = np.zeros((channels, period, 2))
        self.weekly = np.zeros((channels, 7 * period, 2))
        self.expected = np.zeros((channels, 3))

    @kernel
    def write_level_paths(self, c: int, paths: Matrix, column: int) -> None:
        """Write four columns, each the same at every lead."""
        last, mean, slope, recent = self.last[c], self.mean[c], self.slope[c], self.recent[c]
        for lead in range(len(paths)):
            z = paths[lead, column:]
            z[0], z[1], z[2], z[3] = last, mean, slope, recent - last

    @kernel
    def write_periodic_paths(self, c: int, step: int, paths: Matrix, column: int) -> None:
        """Write five columns, which are zero until a whole period has been seen."""
        profile, weekly = self.profile[c], self.weekly[c]
        at_last, before_last, weekly_at_last = (
            self.expected[c, 0],
            self.expected[c, 1],
            self.expected[c, 2],
        )
        on = 1.0 if self.samples[c] > self.period + 1 else 0.0
        surprise, slope = on * (self.last[c] - at_last), on * (at_last - before_last)
        phase, week_phase = step % len(profile), step % len(weekly)
        for lead in range(len(paths)):
            z = paths[lead, column:]
            z[0], z[1], z[2] = on * (profile[phase, 0] - at_last), surprise, slope
            z[3], z[4] = weekly[week_phase, 0] - weekly_at_last, weekly_at_last
            phase = phase + 1 if phase + 1 < len(profile) else 0
            week_phase = week_phase + 1 if week_phase + 1 < len(weekly) else 0

    @kernel
    def add(self, c: int, step: int, value: float, jump: float) -> None:
        """Remember a value. The part `jump` of its change is a shift of level, not a slope."""
        self.assume(c, step, value)
        self.samples[c] += 1
        self.slope[c] = self.slope[c] - jump if self.samples[c] > 1 else 0.0
        self.mean[c] += max(SLOW, 1.0 / self.samples[c]) * (value - self.mean[c])
        self.recent[c] += max(FAST, 1.0 / self.samples[c]) * (value - self.recent[c])
        if self.period:
            daily, weekly = (
                self.profile[c, step % self.period],
                self.weekly[c, step % (7 * self.period)],
            )
            if daily[1]:
                weekly[1] += 1.0
                weekly[0] += max(WEEKLY, 1.0 / weekly[1]) * (value - daily[0] - weekly[0])
            daily[1] += 1.0
            daily[0] += max(DAILY, 1.0 / daily[1]) * (value - daily[0])

    @kernel
    def assume(self, c: int, step: int, value: float) -> None:
        """Move on by a step whose value is only a guess, and so enters no average."""
        self.slope[c], self.last[c] = value - self.last[c], value
        if self.period:
            expected = self.expected[c]
            expected[0], expected[1] = self.profile[c, step % self.period, 0], expected[0]
            expected[2] = self.weekly[c, step % (7 * self.period), 0]

    @kernel
    def forget_last(self, c: int, step: int) -> None:
        """Move on by a step of which nothing is known."""
        self.assume(c, step, self.recent[c])
        self.slope[c] = 0.0
