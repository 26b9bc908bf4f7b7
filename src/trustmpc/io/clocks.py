"""Local times across clock changes."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from trustmpc.io.stamps import NO_TIME, SECOND, Ticks, to_ticks

# One zone for each widespread rule of when the clocks change.
_RULES = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "America/New_York"),
    *("Australia/Sydney", "Pacific/Auckland"),
)
_CHANGE_MONTHS = (3, 4, 9, 10, 11)


@dataclass(frozen=True)
class Clock:
    """A rule that turns the times on a wall clock into times that run evenly.

    A zone that was `guessed` tells when the clocks change but not where they are, so its times
    become winter time and not UTC. On a `late` clock the stamp at a change still shows the old
    time, as in many hour-ending files.
    """

    zone: ZoneInfo
    guessed: bool = False
    late: bool = False

    def even(self, wall: Ticks, series: Ticks | None) -> Ticks:
        """Convert stamps; those that the clock skipped become `NO_TIME`.

        Within each of the `series`, the order of the rows tells the two passes of a repeated hour
        apart. Without `series` the second pass is taken, so that nothing is known too early.
        """
        times = pd.DatetimeIndex(wall.view("M8[us]")) - pd.Timedelta(microseconds=int(self.late))
        passes = [
            to_ticks(times.tz_localize(self.zone, np.full(len(wall), summer), nonexistent="NaT"))
            for summer in (True, False)
        ]
        first, ticks = np.minimum(*passes), np.maximum(*passes)
        twice = np.flatnonzero(first != ticks)
        if series is not None and twice.size:
            if np.sign(np.diff(wall[wall != NO_TIME])).sum() < 0:
                twice = twice[::-1]
            seen = pd.Series(twice).groupby([series[twice], wall[twice]]).cumcount().to_numpy()
            ticks[twice[seen % 2 == 0]] = first[twice[seen % 2 == 0]]
        days = (datetime(2020, month, 1, tzinfo=self.zone) for month in (1, 7))
        winter = SECOND * min(int((day.utcoffset() or timedelta()).total_seconds()) for day in days)
        return np.where(ticks == NO_TIME, NO_TIME, ticks + self.late + self.guessed * winter)


def find_clock(
    wall: Ticks, series: Ticks, filled: np.ndarray, zone: ZoneInfo | None
) -> Clock | None:
    """Return the clock of `zone`, or else one whose changes explain a skipped or repeated hour."""
    times = pd.DatetimeIndex(wall.view("M8[us]"))
    near = (times.day_of_week == 6) & (times.hour < 6) & times.month.isin(_CHANGE_MONTHS)
    wall, series, filled = wall[near], series[near], filled[near]

    def flaws(clock: Clock | None) -> float:
        ticks = clock.even(wall, series) if clock else wall
        exists = ticks != NO_TIME
        if (filled & ~exists).any():
            return np.inf
        strides = np.diff(np.unique(ticks[exists]))
        gaps = (strides > 1.5 * np.quantile(strides, 0.25)).sum() if strides.size else 0
        return gaps + pd.MultiIndex.from_arrays([series[exists], ticks[exists]]).duplicated().sum()

    clocks: list[Clock | None] = [Clock(zone), Clock(zone, late=True)] if zone else [None]
    if not zone and wall.size:
        clocks += [Clock(ZoneInfo(rule), True, late) for late in (False, True) for rule in _RULES]
    return min(clocks, key=flaws)
