"""Local times across clock changes."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from trustmpc.timeline.steps import DAY, HOUR, NO_TIME, SECOND, Ticks, distinct, usual_stride

# One zone for each widespread rule of when the clocks change.
_RULES = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "America/New_York"),
    *("Australia/Sydney", "Pacific/Auckland"),
)


@dataclass(frozen=True)
class Stamps:
    """One stamp for each row, or `NO_TIME`.

    `clock` is "utc" for true instants, "wall" for times without a zone, and "count" for plain
    numbers, which are scaled as if they were seconds.
    """

    ticks: Ticks
    clock: str
    ending: bool = False
    local: Ticks | None = None
    """The stamps on the local clock, where that is known and `ticks` are on another."""
    midnights: Ticks | None = None
    """The start of each row's date, if the time of day may be counted from there."""
    zones: tuple[tzinfo, ...] = ()
    """What the file may mean by the zone that it names, if the stamps are still on the wall."""

    @property
    def wall(self) -> Ticks:
        """The stamps on the local clock if that is known, and else `ticks`."""
        return self.ticks if self.local is None else self.local


def to_ticks(times: pd.Series | pd.Index) -> Ticks:
    """Ticks of pandas times: in UTC if they have a zone."""
    return pd.DatetimeIndex(times).as_unit("us").to_numpy("M8[us]").view(np.int64).copy()


def to_times(ticks: Ticks) -> pd.DatetimeIndex:
    """Times without a zone."""
    return pd.DatetimeIndex(ticks.view("M8[us]"))


@dataclass(frozen=True)
class WallClock:
    """A rule that turns the times on a wall clock into times that run evenly.

    A zone that was `guessed` tells when the clocks change but not where they are, so its times
    become winter time and not UTC. On a "late" clock the stamp at a change still shows the old
    time, as stamps that end their step do. A "counted" clock shows the time since midnight, and so
    runs to 23 or 25 hours on the day of a change.
    """

    zone: tzinfo
    guessed: bool = False
    style: Literal["plain", "late", "counted"] = "plain"

    def even(self, stamps: Stamps, series: Ticks | None = None) -> Stamps:
        """Convert stamps; those that the clock never showed become `NO_TIME`.

        Within each of the `series`, the order of the rows tells the two passes of a repeated hour
        apart. Without `series` the second pass is taken, so that nothing is known too early.
        """
        wall = stamps.ticks
        if self.style == "counted" and stamps.midnights is not None:
            days, late = stamps.midnights, int(stamps.ending)
            start, end = (self._passes(day, "shift_forward")[0] for day in (days, days + DAY))
            ticks = start + (wall - days)
            ticks[(wall == NO_TIME) | (ticks - late >= end)] = NO_TIME
        else:
            wall, late = within_days(stamps), int(self.style == "late")
            first, ticks = self._passes(np.where(wall == NO_TIME, wall, wall - late), "NaT")
            twice = np.flatnonzero(first != ticks)
            if series is not None and twice.size:
                if np.sign(np.diff(wall[wall != NO_TIME])).sum() < 0:
                    twice = twice[::-1]
                seen = pd.Series(twice).groupby([series[twice], wall[twice]]).cumcount().to_numpy()
                ticks[twice[seen % 2 == 0]] = first[twice[seen % 2 == 0]]
            ticks += late * (ticks != NO_TIME)
        known = ticks != NO_TIME
        local = on_wall(ticks - late * known, self.zone) + late * known
        months = (datetime(2020, month, 1, tzinfo=self.zone) for month in (1, 7))
        winter = min(int((day.utcoffset() or timedelta()).total_seconds()) for day in months)
        ticks += known * self.guessed * winter * SECOND
        return Stamps(ticks, "wall" if self.guessed else "utc", stamps.ending or bool(late), local)

    def _passes(self, wall: Ticks, skipped: Literal["NaT", "shift_forward"]) -> tuple[Ticks, Ticks]:
        """The first and the last instant at which the clock shows each stamp."""
        summer, winter = (
            to_ticks(to_times(wall).tz_localize(self.zone, np.full(len(wall), dst), skipped))
            for dst in (True, False)
        )
        return np.minimum(summer, winter), np.maximum(summer, winter)


def within_days(stamps: Stamps) -> Ticks:
    """The ticks, with `NO_TIME` for an hour or a period that a day of 24 hours does not have."""
    if stamps.midnights is None:
        return stamps.ticks
    past = stamps.ticks - stamps.midnights - stamps.ending >= DAY
    past[-1] &= stamps.ticks[-1] - stamps.midnights[-1] > DAY  # A last row may close its day.
    return np.where(past, NO_TIME, stamps.ticks)


def closing_midnights(stamps: Stamps) -> Stamps:
    """Move each 00:00 a day on, if all of them follow the last stamps of their own date."""
    wall = stamps.wall
    midnights = np.flatnonzero((wall % DAY == 0) & (wall != NO_TIME))
    fall = wall[midnights - 1] - wall[midnights]
    if not midnights.size or not midnights[0] or ((fall < DAY - HOUR) | (fall >= DAY)).any():
        return stamps
    later = np.bincount(midnights, minlength=len(wall)) * DAY
    local = None if stamps.local is None else stamps.local + later
    return replace(stamps, ticks=stamps.ticks + later, local=local, ending=True)


def ends_whole_days(stamps: Stamps) -> bool:
    """Whether the stamps run from one step after midnight to midnight, as from 00:15 to 00:00."""
    wall = stamps.wall[stamps.ticks != NO_TIME]
    if stamps.clock == "count" or not wall.size or wall.max() % DAY or not wall.min() % DAY:
        return False
    return bool(wall.min() % DAY == usual_stride(np.diff(distinct(wall)), DAY) <= HOUR)


def local_offsets(stamps: Stamps, ticks: Ticks) -> Ticks:
    """How far the local clock is ahead at some instants, as the latest of the stamps shows it."""
    if stamps.local is None:
        return np.zeros_like(ticks)
    offsets = pd.Series(stamps.local - stamps.ticks, stamps.ticks)[stamps.ticks != NO_TIME]
    offsets = offsets.sort_index()
    offsets = offsets[offsets.diff() != 0]
    return offsets.to_numpy()[np.maximum(offsets.index.searchsorted(ticks, "right") - 1, 0)]


def on_wall(utc: Ticks, zone: tzinfo) -> Ticks:
    """What the clocks of a zone show at these instants."""
    return to_ticks(to_times(utc).tz_localize("UTC").tz_convert(zone).tz_localize(None))


def find_clock(
    stamps: Stamps, series: Ticks, filled: np.ndarray, stated: tuple[tzinfo, ...]
) -> WallClock | None:
    """Return the clock that best explains skipped and repeated hours, of any `stated` zones."""
    zone = stated[0] if stated else None
    counts = stamps.midnights is not None
    if not (zone or counts or np.diff(stamps.ticks, 2).any()):
        return None
    since_sunday = (stamps.ticks - 3 * DAY) % (7 * DAY)
    near = np.flatnonzero(since_sunday < (30 if counts else 6) * HOUR)
    near = near[to_times(stamps.ticks[near]).month.isin((3, 4, 9, 10, 11))]
    if counts and zone:  # Not every zone changes on a Sunday.
        near = np.arange(len(series))
    if not near.size:
        return WallClock(zone) if zone else None
    midnights = None if stamps.midnights is None else stamps.midnights[near]
    stamps, series = replace(stamps, ticks=stamps.ticks[near], midnights=midnights), series[near]

    def flaws(clock: WallClock | None) -> float:
        ticks = clock.even(stamps, series).ticks if clock else within_days(stamps)
        exists = ticks != NO_TIME
        strides = np.diff(distinct(ticks))
        gaps = (strides > 1.5 * np.quantile(strides, 0.25)).sum() if strides.size else 0
        order = np.lexsort((ticks[exists], series[exists]))
        repeats = (np.diff(ticks[exists][order]) == 0) & (np.diff(series[exists][order]) == 0)
        return gaps + repeats.sum() + 3 * (filled[near] & ~exists).sum()

    zones = stated or [ZoneInfo(rule) for rule in _RULES]
    clocks: list[WallClock | None] = [] if zone else [None]
    for style in ("plain", "late", "counted"):
        clocks += [WallClock(z, not zone, style) for z in zones if counts or style != "counted"]
    return min(clocks, key=flaws)
