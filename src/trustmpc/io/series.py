"""What the reader returns."""

from dataclasses import dataclass, field

import pandas as pd

from trustmpc.arrays import Array, Matrix


@dataclass(frozen=True)
class Columns:
    """The columns that were taken, by their names in the file. Unused roles are empty.

    `forecast[i]` belongs to `actual[i]`, and is None where that has no forecast.
    """

    time: tuple[str, ...]
    actual: tuple[str, ...]
    forecast: tuple[str | None, ...]
    forecast_time: tuple[str, ...]
    issue_time: tuple[str, ...]
    channel: tuple[str, ...]


@dataclass(frozen=True)
class Counts:
    """What was mended.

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
        Finite values.
    forecast : ndarray, (T, k) or (T, horizon, k)
        NaN is no advice. By issue time, `forecast[t, j]` is what was known at step t about
        `actual[t + j]`.
    times : DatetimeIndex or None
        The stamp of each step; None if the file has no dates.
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
        Sentences for the user on what was taken, assumed, mended and found suspicious.
    """

    actual: Matrix = field(repr=False)
    forecast: Array = field(repr=False)
    times: pd.DatetimeIndex | None = field(repr=False)
    step: pd.Timedelta | None
    ending: bool
    channels: tuple[str, ...]
    period: int | None
    columns: Columns
    counts: Counts
    notes: tuple[str, ...]
