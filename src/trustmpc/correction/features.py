"""The features of the regressions, and the summaries of the past that they are made from."""

from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import fill
from trustmpc.compiled.running import running_mean, warm_up_gain
from trustmpc.correction.constants import FAST, SLOW

# Features are differences wherever they can be, which keeps them far from collinear.
LEVEL = ("last", "mean", "slope", "recent - last")
PERIODIC = ("profile change", "last - profile", "profile slope", "weekly change", "weekly")
# The blocks of columns of the table. A regression uses a run of them, so their order matters.
FEATURES = {
    "forecast": ("value",),
    "forecast shape": ("forecast slope", "forecast bend"),
    "error level": LEVEL,
    "actual level": LEVEL,
    "actual periodic": PERIODIC,
    "error periodic": PERIODIC,
    "unadvised": ("prediction",),
}

# These have the same value at every lead.
STEADY = (*LEVEL, "last - profile", "profile slope", "weekly")

# The gain of the periodic profiles, each entry of which gets one sample in a period or a week.
PROFILE_GAIN = 0.2
WEEK = 7


def columns_of(period: int) -> dict[str, range]:
    """Return the columns of each block of features. Without a period some blocks are empty."""
    sizes = [len(names) if period or names is not PERIODIC else 0 for names in FEATURES.values()]
    edges = [0, *accumulate(sizes)]
    return {block: range(edges[i], edges[i + 1]) for i, block in enumerate(FEATURES)}


def varying_of(columns: dict[str, range], sources: int) -> list[int]:
    """Return the columns that may differ between leads, as all do that mix several sources."""
    return [
        column
        for block, names in FEATURES.items()
        for column, name in zip(columns[block], names, strict=False)
        if name not in STEADY or (sources > 1 and block.startswith("error"))
    ]


def ends_of(columns: dict[str, range], blocks: Iterable[str]) -> list[int]:
    """Return the distinct columns before which some blocks end."""
    return sorted({columns[block].stop for block in blocks})


class Past(Part):
    """A summary of each of several series: its level, its slope and its periodic shape."""

    period: int
    """Zero if there is none."""
    level_column: int
    periodic_column: int
    samples: Kept[Integers]
    last: Kept[Vector]
    slope: Kept[Vector]
    mean: Kept[Vector]
    """The slow running mean. `recent` is the fast one."""
    recent: Kept[Vector]
    profile: Kept[Cube]
    """For each series and phase: the average value there, and its number of samples."""
    weekly: Kept[Cube]
    """The same over seven periods, for what the profile leaves unexplained."""
    expected: Kept[Matrix]
    """The profile's predictions of the last two steps, and that of `weekly` for the last."""

    def __init__(self, series: int, period: int, level: range, periodic: range) -> None:
        self.period, self.level_column, self.periodic_column = period, level.start, periodic.start
        self.samples = np.zeros(series, np.int64)
        self.last, self.slope, self.mean, self.recent = (np.zeros(series) for _ in range(4))
        self.profile = np.zeros((series, period, 2))
        self.weekly = np.zeros((series, WEEK * period, 2))
        self.expected = np.zeros((series, 3))

    @kernel
    def write(self, i: int, step: int, freshness: float, table: Matrix) -> None:
        """Write LEVEL and PERIODIC for each lead. `freshness` is the weight of the last value."""
        last, mean, slope, recent = self.last[i], self.mean[i], self.slope[i], self.recent[i]
        at_last, weekly_at_last = self.expected[i, 0], self.expected[i, 2]
        ready = 1.0 if self.period and self.samples[i] > self.period + 1 else 0.0
        if freshness < 1.0:
            usual = at_last + weekly_at_last if ready else mean
            last, slope = usual + freshness * (last - usual), freshness * slope
            recent = mean + freshness * (recent - mean)
        column = self.level_column
        for lead in range(len(table)):
            z = table[lead, column:]
            z[0], z[1], z[2], z[3] = last, mean, slope, recent - last
        if not self.period:
            return

        profile, weekly, column = self.profile[i], self.weekly[i], self.periodic_column
        residual, slope = ready * (last - at_last), ready * (at_last - self.expected[i, 1])
        phase, week_phase = step % len(profile), step % len(weekly)
        for lead in range(len(table)):
            z = table[lead, column:]
            change = profile[phase, 0] - at_last if profile[phase, 1] else 0.0
            z[0], z[1], z[2] = ready * change, residual, slope
            z[3], z[4] = weekly[week_phase, 0] - weekly_at_last, weekly_at_last
            phase = phase + 1 if phase + 1 < len(profile) else 0
            week_phase = week_phase + 1 if week_phase + 1 < len(weekly) else 0

    @kernel
    def add(self, i: int, step: int, value: float, jump: float, gap: int) -> None:
        """Add a value, `gap` steps after the newest. The part `jump` does not count as slope."""
        samples = self.samples[i] = self.samples[i] + 1
        if gap > 0:
            self.move_to(i, step, value, gap)
            self.slope[i] = self.slope[i] - jump if samples > 1 and gap == 1 else 0.0
        self.mean[i] = running_mean(self.mean[i], value, samples, SLOW)
        self.recent[i] = running_mean(self.recent[i], value, samples, FAST)
        if self.period:
            daily = self.profile[i, step % self.period]
            weekly = self.weekly[i, step % (WEEK * self.period)]
            if daily[1]:
                weekly[1] += 1.0
                weekly[0] = running_mean(weekly[0], value - daily[0], weekly[1], PROFILE_GAIN)
            daily[1] += 1.0
            daily[0] = running_mean(daily[0], value, daily[1], PROFILE_GAIN)

    @kernel
    def revise(self, i: int, step: int, age: int, change: float) -> None:
        """Add to a value that lies `age` steps before the newest. All summaries are linear."""
        if not self.samples[i]:
            return
        self.last[i] += change * (age == 0)
        self.slope[i] += change * ((age == 0) - (age == 1))
        self.mean[i] += change * warm_up_gain(self.samples[i], SLOW)
        self.recent[i] += change * warm_up_gain(self.samples[i], FAST) * (1.0 - FAST) ** age
        if self.period:
            week = self.weekly[i, step % (WEEK * self.period)]
            for entry in (self.profile[i, step % self.period], week):
                entry[0] += change * warm_up_gain(entry[1], PROFILE_GAIN) if entry[1] else 0.0

    @kernel
    def move_to(self, i: int, step: int, value: float, gap: int) -> None:
        """Make a value the last one, and note what the periodic profiles predicted of it."""
        self.slope[i], self.last[i] = value - self.last[i], value
        if self.period:
            expected, profile = self.expected[i], self.profile[i, step % self.period, 0]
            expected[0], expected[1] = profile, expected[0] if gap == 1 else profile
            expected[2] = self.weekly[i, step % (WEEK * self.period), 0]

    @kernel
    def pass_over(self, i: int, step: int, gap: int) -> None:
        """Move on to a step whose value is unknown. The fast mean stands in as the last value."""
        if gap > 0:
            self.move_to(i, step, self.recent[i], gap)
            self.slope[i] = 0.0

    @kernel
    def forget(self, i: int) -> None:
        self.samples[i] = 0
        self.last[i] = self.slope[i] = self.mean[i] = self.recent[i] = 0.0
        fill(flat(self.profile[i]), 0.0)
        fill(flat(self.weekly[i]), 0.0)
        fill(self.expected[i], 0.0)


class Features(Part):
    """The table of one channel's features, with a row for each lead and the columns of FEATURES."""

    saved = Saved(actuals="actuals", errors="errors")

    actuals: Past
    errors: Past
    """Of actual - forecast, for each pair."""
    table: Matrix
    of_source: Matrix
    """The same for one source, while several are averaged."""

    def __init__(self, channels: int, pairs: int, horizon: int, period: int) -> None:
        columns = columns_of(period)
        self.actuals = Past(channels, period, columns["actual level"], columns["actual periodic"])
        self.errors = Past(pairs, period, columns["error level"], columns["error periodic"])
        self.table = np.zeros((horizon, columns["unadvised"].stop))
        self.of_source = np.zeros_like(self.table)

    @kernel
    def write_source(
        self, pair: int, step: int, freshness: float, path: Vector, table: Matrix
    ) -> None:
        """Write the features that come from one source. Its path is NaN where it is not usable."""
        for lead in range(len(table)):
            value = path[lead] if path[lead] == path[lead] else 0.0
            earlier, later = path[max(lead - 1, 0)], path[min(lead + 1, len(table) - 1)]
            earlier = earlier if earlier == earlier else value
            later = later if later == later else value
            z = table[lead]
            z[0], z[1], z[2] = value, later - earlier, later - 2.0 * value + earlier
        self.errors.write(pair, step, freshness, table)

    @kernel
    def add_source(
        self, pair: int, step: int, freshness: float, path: Vector, shares: Vector
    ) -> None:
        """Add the features of one source to the table, times its share at each lead."""
        table, of_source = self.table, self.of_source
        self.write_source(pair, step, freshness, path, of_source)
        for lead in range(len(table)):
            share, row, addend = shares[lead], table[lead], of_source[lead]
            for column in range(len(row)):
                row[column] += share * addend[column]
