"""Cells to time stamps. Stamps are counted in ticks: int64 microseconds since 1970."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trustmpc.io import names
from trustmpc.io.numbers import read_numbers
from trustmpc.io.options import Spelling
from trustmpc.io.tables import Table
from trustmpc.io.wording import option

Ticks: TypeAlias = NDArray[np.int64]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NO_TIME = np.iinfo(np.int64).min  # What NumPy stores for NaT.

_STAMP = (
    r"^(?P<date>.*?)(?:[Tt\s,_]+"
    r"(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AaPp][Mm])?|\d\d?\s*[AaPp][Mm]|\d{6})"
    r"\s*(?P<zone>(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?|[A-Za-z]{1,4})?"
    r"(?:\s+\p{Pd}\s+.*|\s*[\[(].*)?)?$"  # The end of an interval, or a zone's name.
)
_ZONE_HOURS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2},
    **{"EEST": 3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8},
    **{"PDT": -7, "AEST": 10, "AEDT": 11},
}
_PLAIN_DATES = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%d%b%Y")
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIAL_1970 = 25_569  # Spreadsheets count days from the end of 1899.


@dataclass(frozen=True)
class Stamps:
    """One stamp for each row, or `NO_TIME`.

    `clock` is "utc" for true instants, "wall" for times without a zone, and "count" for plain
    numbers, which are scaled as if they were seconds.
    """

    ticks: Ticks
    clock: str
    ends_interval: bool = False


def to_ticks(times: pd.Series | pd.Index) -> Ticks:
    """Ticks of pandas times: in UTC if they have a zone."""
    return pd.DatetimeIndex(times).as_unit("us").to_numpy("M8[us]").view(np.int64).copy()


def distinct(ticks: Ticks) -> Ticks:
    """The stamps in order, each once. `np.unique` hashes, which is far slower on ordered data."""
    ordered = np.sort(ticks[ticks != NO_TIME])
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) > 0]


def read_stamps(table: Table, columns: list[str], spelling: Spelling) -> Stamps:
    """Read one column of stamps, or a date and a time of day, or year, month, day and hour."""
    cells = table.frame[columns[0]]
    if len(columns) > 1:
        stamps = _from_text(_joined(table, columns), table, columns[0], spelling)
    elif cells.dtype.kind == "M":
        stamps = Stamps(to_ticks(cells), "utc" if cells.dt.tz else "wall")
    elif table.kinds[columns[0]] == "number":
        stamps = _from_numbers(table, columns[0], spelling)
    else:
        stamps = _from_text(cells.astype("str"), table, columns[0], spelling)
    header = " ".join(columns)
    in_utc = stamps.clock == "wall" and names.says(header, names.UTC)
    ends = stamps.ends_interval or names.says(header, names.END)
    return Stamps(stamps.ticks, "utc" if in_utc else stamps.clock, ends)


def _joined(table: Table, columns: list[str]) -> pd.Series:
    parts = [table.frame[c].astype("str").str.replace(r"\.0$", "", regex=True) for c in columns]
    if (
        len(parts) >= 3
        and table.kinds[columns[1]] == "number"
        and table.kinds[columns[0]] != "date"
    ):
        parts[:3] = [parts[0] + "-" + parts[1] + "-" + parts[2]]
    date, *clock = parts
    date = date.str.replace(r"[T ]0?0:00.*$", "", regex=True)
    if not clock:
        return date
    time = clock[0] + ":" + clock[1].str.zfill(2) if len(clock) > 1 else clock[0]
    time = time.str.replace(r"^(\d+)$", r"\1:00", regex=True)
    # A spreadsheet's 24:00 is a duration of one day.
    return (date + " " + time.replace("1 day, 0:00:00", "24:00")).where(time != "")


def _from_numbers(table: Table, column: str, spelling: Spelling) -> Stamps:
    values = read_numbers(table, [column], spelling)[0][:, 0]
    known = np.isfinite(values)
    typical = float(np.median(values[known])) if known.any() else 0.0
    if (form := _COMPACT.get(len(f"{typical:.0f}"))) and 19 <= int(f"{typical:.0f}"[:2]) <= 20:
        digits = pd.Series(values).map("{:.0f}".format)
        times = pd.to_datetime(digits, format=form, errors="coerce")
        if times.count() > 0.9 * known.sum():
            return Stamps(to_ticks(times), "wall")
    counts = names.says(column, names.SECONDS | {"step", "t"})
    if typical > 3e8:  # Unix time, in seconds or in thousandths, millionths or billionths of one.
        ticks, clock = values * SECOND / 1000 ** int(np.log10(typical / 3e8) // 3), "utc"
    elif _SERIAL_1970 < typical < 3 * _SERIAL_1970 and not counts and np.nanmin(values) > 1e4:
        ticks, clock = np.round((values - _SERIAL_1970) * 86_400) * SECOND, "wall"
        table.notes.append(f"Read {column!r} as spreadsheet dates.")
    else:
        ticks, clock = values * SECOND, "count"
    return Stamps(_whole(ticks), clock)


def _whole(ticks: NDArray[np.float64]) -> Ticks:
    return np.where(np.abs(ticks) < 2.0**58, np.round(ticks), NO_TIME).astype(np.int64)


def _from_text(text: pd.Series, table: Table, column: str, spelling: Spelling) -> Stamps:
    """Dates, times of day and zones repeat, so each distinct one is parsed only once."""
    # Arrow reads a column of strict ISO 8601 at once, and refuses it if any cell is otherwise.
    for clock, zone in (("wall", None), ("utc", "UTC")):
        with suppress(pa.ArrowInvalid):
            pa.array(text.iloc[:1]).cast(pa.timestamp("us", zone))  # Fail early: refusals are slow.
            times = pa.array(text.where(text != "")).cast(pa.timestamp("us", zone))
            return Stamps(to_ticks(times.to_pandas()), clock)
    text = text.fillna("").str.strip().str.replace(r"\s+", " ", regex=True)
    text = text.str.replace(r"([AaPp])\.([Mm])\.", r"\1\2", regex=True)
    parts = pc.extract_regex(pa.array(text), _STAMP)
    (date_of, dates), (clock_of, clocks), (zone_of, zones) = (
        pd.factorize(pc.struct_field(parts, part).to_pandas()) for part in ("date", "clock", "zone")
    )
    days = _read_dates(pd.Series(dates), date_of, len(clocks) > 2, table, column, spelling)
    seconds = np.array([_seconds_of_day(clock) for clock in clocks])
    within = seconds[clock_of]
    # So many "offsets" are the ends of intervals, as in 13:00-14:00.
    zoned = any(zones) and sum(zone.startswith("-") for zone in zones) <= 4
    if zoned:
        within = within - np.array([_offset_seconds(zone) for zone in zones])[zone_of]
    known = (days != NO_TIME) & np.isfinite(within)
    ticks = np.where(known, days + _whole(np.where(known, within, 0.0) * SECOND), NO_TIME)
    return Stamps(ticks, "utc" if zoned else "wall", 86_400 in seconds and 0 not in within[known])


def _seconds_of_day(clock: str) -> float:
    fields = [float(field) for field in re.findall(r"\d\d?(?:\.\d+)?", clock.replace(",", "."))]
    hours, minutes, seconds = [*fields, 0.0, 0.0, 0.0][:3]
    if clock.lower().endswith("m"):
        hours = hours % 12 + 12 * clock.lower().endswith("pm")
    total = 3600 * hours + 60 * minutes + seconds
    return total if total <= 86_400 and minutes < 60 and seconds <= 60 else np.nan


def _offset_seconds(zone: str) -> float:
    if found := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return int(found[1] + "60") * (60 * int(found[2]) + int(found[3] or 0))
    return 3600 * _ZONE_HOURS.get(zone.upper(), np.nan)


def _read_dates(
    dates: pd.Series, date_of: Ticks, timed: bool, table: Table, column: str, spelling: Spelling
) -> Ticks:
    """Read all dates in one form. Mixing forms would hide days and months that were swapped."""
    bare = dates.str.lower().str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", regex=True)
    bare = bare.str.replace(r"(\d)(?:st|nd|rd|th)|([a-z]{3})[a-z]+", r"\1\2", regex=True)
    bare = bare.str.replace(r"[-/., ]+", " ", regex=True).str.strip()
    bare = bare.where(bare.str.contains(r"\d"))  # pandas would read "now" and "today".
    day_first = spelling.day_first
    if day_first is None and dates.str.fullmatch(r"\d\d?\.\d\d?\.\d+").mean() >= 0.5:
        day_first = True  # No country writes the month first with points.
    orders = {True: _DAY_FIRST, False: _MONTH_FIRST, None: (*_DAY_FIRST, *_MONTH_FIRST, "%y %m %d")}
    readings = {}
    for form in (*_PLAIN_DATES, *orders[day_first]):
        readings[form] = to_ticks(pd.to_datetime(bare, format=form, errors="coerce"))
        if form in _PLAIN_DATES and (readings[form] != NO_TIME).sum() > len(dates) / 2:
            return readings[form][date_of]
    read = {form: int((days != NO_TIME).sum()) for form, days in readings.items()}
    best = [form for form in readings if read[form] == max(read.values())]
    if len({readings[form].tobytes() for form in best}) > 1:
        # Days that follow each other in only one reading settle it, unless they may be months.
        spans = {form: np.ptp(readings[form][readings[form] != NO_TIME]) for form in best}
        daily = [form for form in best if 0 < spans[form] < 2 * read[form] * DAY]
        if len(daily) != 1 or not (timed or read[daily[0]] > 12):
            row = np.argmax((readings[best[0]] != readings[best[1]])[date_of])
            mend = f"say which comes first with {option('day_first')}, true or false"
            raise table.fault(row, column, f"can be read day first or month first; {mend}")
        best = daily
        order = {"d": "day", "m": "month", "y": "year"}[best[0][1]]
        table.notes.append(f"Read {column!r} {order} first, as only then do its days follow on.")
    return readings[best[0]][date_of]
