"""Actuals and their forecasts on regular steps."""

from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from trustmpc.arrays import Array, Vector
from trustmpc.timeline.actuals import Actuals
from trustmpc.timeline.clocks import to_ticks
from trustmpc.timeline.resampling import period_means
from trustmpc.timeline.steps import HOUR, Grid, Ticks
from trustmpc.timeline.zones import ZONES


@dataclass(frozen=True)
class Columns:
    """The columns that were taken, by their names in the file. Unused roles are empty.

    `forecast[i]` belongs to `actual[i]`, and is None where that has no forecast. Of several
    sources it is the first, and `sources` has them all. `prices` are those that were not taken,
    and `totals` the actuals that were running totals, whose differences were taken.
    """

    time: tuple[str, ...]
    actual: tuple[str, ...]
    forecast: tuple[str | None, ...]
    forecast_time: tuple[str, ...]
    issue_time: tuple[str, ...]
    channel: tuple[str, ...]
    sources: tuple[str, ...]
    prices: tuple[str, ...]
    totals: tuple[str, ...]


@dataclass(frozen=True)
class Counts:
    """What was fixed.

    Attributes
    ----------
    trimmed : int
        Time stamps dropped at the ends, because a channel had no actual there.
    interpolated : int
        Entries of `actual` that were filled in, for an empty cell or a missing row.
    missing_forecasts : int
        Entries of `actual` for which the forecast gives no advice at any lead.
    marked_missing : int
        Numbers blanked by `missing` or `valid_range`.
    """

    trimmed: int
    interpolated: int
    missing_forecasts: int
    marked_missing: int


@dataclass(frozen=True, eq=False)
class Series:
    """Actuals and their forecast on regular steps, ready for `backtest`.

    Attributes
    ----------
    actual : ndarray, (T, k)
        Finite values. `actual.interpolated` marks those that were filled in, which a backtest
        neither learns from nor scores.
    forecast : ndarray, (T, k) or (T, horizon, k)
        NaN is no advice. By issue time, `forecast[t, j]` is what was known at step t about
        `actual[t + j]`. If there are several sources, it is `sources`.
    sources : dict
        Such an array for each source, and for its band as "name_p10" and "name_p90".
    times : DatetimeIndex or None
        The stamp of each step; None if the file has no dates.
    starts : DatetimeIndex or None
        When each step starts on the local clock, without a zone.
    step : Timedelta or None
        The distance between stamps; None if the file has no dates.
    ending : bool
        Whether a stamp marks the end of its step, and not the start.
    channels : tuple of str
        The k names.
    period : int or None
        Steps in a day if that is a whole number of two or more, and 7 for daily data.
    columns : Columns
        The columns that were taken.
    counts : Counts
        How much was trimmed, filled in and missing.
    notes : tuple of str
        Sentences for the user on what was taken, assumed, fixed and found suspicious.
    findings : tuple of str
        The notes without those on which columns and steps were taken.
    """

    actual: Actuals = field(repr=False)
    forecast: Array | dict[str, Array] = field(repr=False)
    sources: dict[str, Array] = field(repr=False)
    times: pd.DatetimeIndex | None = field(repr=False)
    starts: pd.DatetimeIndex | None = field(repr=False)
    grid: Grid = field(repr=False)
    step: pd.Timedelta | None
    ending: bool
    channels: tuple[str, ...]
    period: int | None
    columns: Columns
    counts: Counts
    notes: tuple[str, ...]
    findings: tuple[str, ...] = field(default=(), repr=False)

    @property
    def walls(self) -> Ticks:
        """`starts` as ticks."""
        assert self.starts is not None
        return to_ticks(self.starts)

    def zoned_starts(self) -> pd.DatetimeIndex:
        """Return `starts` in a zone whose clock shows them, or as they are if none is known."""
        times = self.times
        assert self.starts is not None
        if times is None or times.tz is None:
            return self.starts
        instants = times - int(self.ending) * pd.Timedelta(self.grid.step, "us")
        offset = timedelta(microseconds=int(self.walls[0] - to_ticks(instants)[0]))
        for zone in (times.tz, timezone(offset), *map(ZoneInfo, ZONES)):
            if (instants.tz_convert(zone).tz_localize(None) == self.starts).all():
                return instants.tz_convert(zone)
        return self.starts

    def means_over(self, other: "Series", by_wall: bool) -> Vector:
        """Return the first channel's mean over each step of `other`, and NaN outside its dates.

        The two are matched by their local clocks if `by_wall`, and else by their stamps.
        """
        own, wanted = (series.grid.edges(series.ending)[:-1] for series in (self, other))
        if by_wall:
            walls, (shown, rows) = other.walls, np.unique(self.walls, return_index=True)
            latest = np.maximum(np.searchsorted(shown, walls, "right") - 1, 0)
            # An hour that comes twice on both clocks is an hour later the second time.
            again = np.r_[False, walls[1:] <= np.maximum.accumulate(walls)[:-1]]
            again &= len(shown) < len(own)
            wanted = walls - (self.walls - own)[rows][latest] + HOUR * again
        return period_means(own, np.asarray(self.actual)[:, 0], wanted, other.grid.step)

    def part(self, rows: slice) -> Self:
        """Return these consecutive steps. The counts and the notes stay those of the whole."""
        sources = {name: forecast[rows] for name, forecast in self.sources.items()}
        ticks = self.grid.ticks[rows]
        return replace(
            self,
            actual=self.actual[rows],
            forecast=sources if isinstance(self.forecast, dict) else self.forecast[rows],
            sources=sources,
            times=None if self.times is None else self.times[rows],
            starts=None if self.starts is None else self.starts[rows],
            grid=Grid(int(ticks[0]), self.grid.step, len(ticks), ticks),
        )
