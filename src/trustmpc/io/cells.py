"""Cells to numbers and time stamps, however the file writes them."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trustmpc.arrays import Matrix, Vector
from trustmpc.io import names
from trustmpc.io.options import Spelling
from trustmpc.io.tables import MISSING_WORDS, TEXT, Table
from trustmpc.timeline.clocks import Stamps, closing_midnights, to_ticks
from trustmpc.timeline.labels import says
from trustmpc.timeline.steps import DAY, HOUR, NO_TIME, SECOND, Ticks
from trustmpc.timeline.zones import offset_seconds, stated_zones
from trustmpc.wording import option

_SPACES = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_NOON = r"[\s\pZ]*[AaPp]\.?[Mm]\.?"
_STAMP = (
    r"^(?P<date>.*?)(?:[Tt\s\pZ,_]+(?:[Kk]l\.?\s*)?"
    rf"(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:{_NOON})?|\d\d?{_NOON}|\d{{6}})\s*"
    r"(?P<zone>(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?|[A-Za-z]{1,5}|[A-Z]\w+/[\w/]+|[A-Za-z ]+ Time)?"
    # The end of an interval, or a zone's name after its offset.
    r"(?:[\s\pZ]+(?:\p{Pd}|to|until|bis|tot|til|à)[\s\pZ].*|[-/]\d+[-/.]\d+[-/.].*|\s*[\[(].*"
    r"|\s+[A-Z]{3,4})?)?$"
)
_HOUR_RANGE = r"(\d)\s+(?:[Kk]l\.?\s*)?(\d\d?)\s*-\s*\d\d?$"  # As in "2025-02-13 Kl. 00-01".
_YEAR_FIRST = ("%Y %m %d", "%Y%m%d")
_NAMED_MONTH = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%d%b%Y")
_PLAIN_DATES: tuple[str, ...] = (*_YEAR_FIRST, *_NAMED_MONTH, "%Y %m")
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# An hour or a period of the day, as in "7", "HE07", "02X", "02:00 DST", "3B" and "06 - 07".
_COUNT = (
    r"^[A-Za-z]*\s*(\d{1,3})(?:\s*[-\N{EN DASH}]\s*\d+|(?:[.,]0+|(?::00)+)?\s*(?:[ABX*]|DST)?)$"
)
_PERIODS_A_DAY = np.array([24, 48, 96, 144, 288])
_SERIAL_1970 = 25_569  # Spreadsheets count days from the end of 1899.


def _form(decimal: str) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{_THOUSANDS[decimal]}[0-9]{{3}})+"
    return f"[-+]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def read_numbers(table: Table, columns: list[str], spelling: Spelling) -> tuple[Matrix, np.ndarray]:
    """Return the values (columns, rows), NaN where absent, and a mask of the unreadable cells.

    The columns are read as one, so a value in any of them can settle the decimal mark for all.
    """
    values = np.full((len(columns), len(table.frame)), np.nan)
    unreadable, written = np.zeros(values.shape, bool), np.ones(values.shape, bool)
    if table.separator == "," and spelling.decimal != ",":
        with suppress(pa.ArrowInvalid):  # Arrow reads plain numbers at once, and refuses all else.
            for rows in (slice(100), slice(None)):  # Fail early: refusals are slow.
                for j, name in enumerate(columns):
                    values[j, rows] = _as_floats(table.frame[name].iloc[rows])
            return np.where(np.isinf(values), np.nan, values), unreadable
    texts = []
    for j, name in enumerate(columns):
        cells = table.frame[name]
        if cells.dtype.kind in "iuf":
            written[j] = False
        elif cells.dtype == object:  # A spreadsheet's column can mix true numbers with text.
            written[j] = [not (pd.api.types.is_number(cell) and cell == cell) for cell in cells]
        if not written[j].all():
            values[j, ~written[j]] = cells[~written[j]].to_numpy(float, na_value=np.nan)
            cells = cells[written[j]]
        texts.append(cells.astype(TEXT))
    if written.any():
        text = _bare_numbers(pd.concat(texts, ignore_index=True), spelling)
        has_marks = text.str.contains(r"[^-0-9.]", na=False).any() or spelling.decimal == ","
        tried = "." if table.separator == "," and not has_marks else spelling.decimal or ".,"
        fits = {mark: text.str.fullmatch(_form(mark), na=False) for mark in tried}
        decimal = max(fits, key=lambda mark: fits[mark].sum())
        if len(fits) > 1 and (doubt := _doubtful(text, fits, table.separator)) is not None:
            j, row = np.argwhere(written)[doubt]
            fix = f"give the decimal mark, '.' or ',', as {option('decimal')}"
            raise table.fault(row, columns[j], f"may have decimals or thousands; {fix}")
        unreadable[written] = (text.notna() & ~fits[decimal]).to_numpy(bool)
        text = text.where(fits[decimal])
        if text.str.contains(_THOUSANDS[decimal], na=False).any():  # Far quicker than to replace.
            text = text.str.replace(_THOUSANDS[decimal], "", regex=True)
        values[written] = _as_floats(text.str.replace(",", ".") if has_marks else text)
    return np.where(np.isinf(values), np.nan, values), unreadable


def _as_floats(text: pd.Series) -> Vector:
    return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _bare_numbers(text: pd.Series, spelling: Spelling) -> pd.Series:
    """Blank the words for "missing", drop currency signs, and write (5) and 5- as -5."""
    text = text.fillna("").str.strip()
    marks = [mark.strip().lower() for mark in spelling.missing if isinstance(mark, str)]
    text = text.mask(text.str.lower().isin([*MISSING_WORDS, *marks]))
    if (ornate := text.str.contains("[$€£¥(\N{MINUS SIGN}]|-$", na=False)).any():
        bare = text[ornate].str.replace(r"\s*[$€£¥]\s*", "", regex=True)
        bare = bare.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)
        text[ornate] = bare.str.replace("\N{MINUS SIGN}", "-")
    return text


def _doubtful(text: pd.Series, fits: dict[str, pd.Series], separator: str | None) -> int | None:
    """Return the place of a number like 1,234 if nothing tells how to read it."""
    if not fits["."].equals(fits[","]):
        return None
    numbers = text[fits["."]]
    comma, point = numbers.str.contains(",", regex=False), numbers.str.contains(".", regex=False)
    if comma.any():
        return int(numbers.index[comma][0])
    # Points mark thousands in countries that separate by semicolons, or where 987 meets 1.234.
    if point.any() and (separator == ";" or (separator != "," and not point.all())):
        return int(numbers.index[point][0])
    return None


def blank_marked(values: Matrix, spelling: Spelling) -> int:
    """Set to NaN the values that are marked missing or out of range, and return their number."""
    marks = pd.to_numeric(pd.Series(spelling.missing, dtype=object), errors="coerce")
    low, high = spelling.valid_range
    marked = np.isin(values, marks.to_numpy(float)) | (values < low) | (values > high)
    values[marked] = np.nan
    return int(marked.sum())


def read_stamps(table: Table, columns: list[str], spelling: Spelling) -> Stamps:
    """Read one column of stamps, or a date and a time of day, or year, month, day and hour."""
    first, *rest = columns
    cells = table.frame[first]
    is_number = table.kinds[first] == "number"
    if len(rest) > 1 and is_number and table.text(first).str.len().median() < 8:
        year, month, day = (table.text(c).str.removesuffix(".0") for c in columns[:3])
        stamps, rest = _from_text(year + "-" + month + "-" + day, table, first, spelling), rest[2:]
    elif cells.dtype.kind == "M":
        times = pd.DatetimeIndex(cells)
        local = to_ticks(times.tz_localize(None)) if times.tz else None
        stamps = Stamps(to_ticks(times), "utc" if times.tz else "wall", local=local)
    elif is_number:
        stamps = _from_numbers(table, first, spelling)
    else:
        stamps = _from_text(table.text(first), table, first, spelling, timed=bool(rest))
    if rest:
        stamps = _with_time_of_day(stamps, table, rest, spelling)
    header = " ".join(columns)
    ending = stamps.ending or (names.marks_ends(header) and not rest)
    zones = (stamps.zones or stated_zones(header)) if stamps.clock == "wall" else ()
    if zones == (UTC,):
        stamps, zones = replace(stamps, clock="utc"), ()
    stamps = replace(stamps, ending=ending, zones=zones)
    return stamps if stamps.clock == "count" else closing_midnights(stamps)


def _with_time_of_day(
    dates: Stamps, table: Table, columns: list[str], spelling: Spelling
) -> Stamps:
    """Add a time, an hour, an hour and its minute or interval, or a period of the day."""
    days = np.where(dates.wall == NO_TIME, NO_TIME, dates.wall // DAY * DAY)
    # A spreadsheet's 24:00 is a duration of one day.
    texts = [table.text(name).str.removeprefix("0 days ") for name in columns]
    texts = [text.str.replace(r"^1 days?,? 0?0:00:00", "24:00", regex=True) for text in texts]
    count, *finer = (_counts(text) for text in texts)
    clock, ending = "wall", names.marks_ends(" ".join(columns))
    if texts[0][np.isnan(count)].str.match(r"\d\d?(:\d\d|\s*[AaPp])|\d{6}").any():
        times = _from_text("1970-01-01 " + texts[0], table, columns[0], spelling)
        within = np.where(times.ticks == NO_TIME, np.nan, times.ticks)
        clock, ending = times.clock, ending or times.ending
    elif says(columns[0], names.PERIOD) and not says(columns[0], names.HOUR):
        length = DAY // _periods_a_day(table, columns[0], count, days)
        within, ending = (count - (0 not in count)) * length, False
    else:
        # Some operators call the repeated hour 25, and list it where it falls.
        count[1:-1][(count[1:-1] == 25) & (count[:-2] + count[2:] == 5)] = 2
        from_one = 0 not in count and (ending or 24 in count)
        within, ending = count * HOUR, ending or from_one
        if finer and says(columns[1], names.PERIOD):
            within = (count - from_one + (finer[0] - 1) / np.nanmax(finer[0], initial=1)) * HOUR
            ending = False
        elif finer:
            within += finer[0] * HOUR / 60
    if (bad := (days != NO_TIME) & ~(within <= DAY + HOUR) & (texts[0] != "").to_numpy()).any():
        column = columns[-1] if np.isfinite(count[np.argmax(bad)]) else columns[0]
        raise table.fault(np.argmax(bad), column, "cannot be read as a time of day; correct it")
    ticks = np.where((days == NO_TIME) | np.isnan(within), NO_TIME, days + _whole(within))
    return Stamps(ticks, clock, ending, midnights=days)


def _counts(text: pd.Series) -> Vector:
    places, spellings = pd.factorize(text)
    found = (re.match(_COUNT, spelling, re.IGNORECASE) for spelling in spellings)
    return np.array([float(match[1]) if match else np.nan for match in found])[places]


def _periods_a_day(table: Table, column: str, count: Vector, days: Ticks) -> int:
    """Tell it from the usual last period of a date, which a clock change moves by an hour."""
    last = pd.Series(count).groupby(days).max()
    most = last.quantile(0.75, interpolation="lower" if len(last) > 2 else "higher")
    fitting = _PERIODS_A_DAY[np.abs(most / _PERIODS_A_DAY - 1) < 0.05]
    if most < 48 and says(column, frozenset({"settlement", "trading", "sp"})):
        return int(fitting[0]) if fitting.size and len(last) > 1 else 48
    if not fitting.size:
        problem = "ends no whole day, so the periods' length is unknown; add a column of times"
        raise table.fault(np.argmax(count == most), column, problem)
    return int(fitting[0])


def _from_numbers(table: Table, column: str, spelling: Spelling) -> Stamps:
    values = read_numbers(table, [column], spelling)[0][0]
    known = np.isfinite(values)
    typical = float(np.median(values[known])) if known.any() else 0.0
    if (form := _COMPACT.get(len(f"{typical:.0f}"))) and 19 <= int(f"{typical:.0f}"[:2]) <= 20:
        digits = pd.Series(values).map("{:.0f}".format)
        times = pd.to_datetime(digits, format=form, errors="coerce")
        if times.count() > 0.9 * known.sum():
            return Stamps(to_ticks(times), "wall")
    counts = says(column, names.SECONDS | {"step", "t"})
    if typical > 3e8:  # Unix time, in seconds or in thousandths, millionths or billionths of one.
        ticks, clock = values * SECOND / 1000 ** int(np.log10(typical / 3e8) // 3), "utc"
    elif _SERIAL_1970 < typical < 3 * _SERIAL_1970 and not counts and np.nanmin(values) > 1e4:
        ticks, clock = np.round((values - _SERIAL_1970) * 86_400) * SECOND, "wall"
        table.notes.append(f"Read {column!r} as spreadsheet dates.")
    else:
        ticks, clock = values * SECOND, "count"
    return Stamps(_whole(ticks), clock)


def _whole(ticks: Vector) -> Ticks:
    return np.where(np.abs(ticks) < 2.0**58, np.round(ticks), NO_TIME).astype(np.int64)


def _from_text(
    text: pd.Series, table: Table, column: str, spelling: Spelling, timed: bool = False
) -> Stamps:
    """Dates, times of day and zones repeat, so each distinct one is parsed only once."""
    # Arrow reads a column of strict ISO 8601 at once, and refuses it if any cell is otherwise.
    for clock, zone in (("wall", None), ("utc", "UTC")):
        with suppress(pa.ArrowInvalid):
            pa.array(text.iloc[:1]).cast(pa.timestamp("us", zone))  # Fail early: refusals are slow.
            times = pa.array(text.where(text != "")).cast(pa.timestamp("us", zone))
            ticks = to_ticks(times.to_pandas())
            if zone is None:
                return Stamps(ticks, clock)
            end_of, ends = pd.factorize(text.str[-6:])
            offsets = _whole(np.nan_to_num([offset_seconds(end) for end in ends]) * SECOND)
            return Stamps(ticks, clock, local=ticks + offsets[end_of] if offsets.any() else None)
    if text.iloc[:1].str.count(_HOUR_RANGE).any():
        text = text.str.replace(_HOUR_RANGE, r"\1 \2:00", regex=True)
    parts = pc.extract_regex(pa.array(text), _STAMP)
    (date_of, dates), (clock_of, clocks), (zone_of, zones) = (
        pd.factorize(pc.struct_field(parts, part).to_pandas()) for part in ("date", "clock", "zone")
    )
    timed = timed or len(clocks) > 2
    days = _read_dates(pd.Series(dates, dtype=TEXT), date_of, timed, table, column, spelling)
    seconds = np.array([_seconds_of_day(clock) for clock in clocks])
    within = seconds[clock_of]
    # So many "offsets" are the ends of intervals, as in 13:00-14:00. "DST" marks a repeated hour.
    ranges = sum(zone.startswith("-") for zone in zones) > 4
    stated = np.array([not ranges and z.upper() not in ("", "DST", "UHR") for z in zones])[zone_of]
    zoned, named = 2 * stated.sum() > np.isfinite(within).sum(), ""
    offsets = np.array([offset_seconds(zone) if zoned else 0 for zone in zones], float)[zone_of]
    if zoned and np.isnan(offsets[stated]).all():  # A place, or a name with several meanings.
        named, zoned = zones[zone_of[stated][0]], False
        stated[:], offsets[:] = False, 0
    offsets[stated != zoned] = np.nan  # The few that differ from the rest are at fault.
    known = (days != NO_TIME) & np.isfinite(within - offsets)
    ticks, local = (
        np.where(known, days + _whole(t * SECOND), NO_TIME) for t in (within - offsets, within)
    )
    ending = 86_400 in seconds and 0 not in within[known]
    if zoned:
        return Stamps(ticks, "utc", ending, local)
    return Stamps(ticks, "wall", ending, zones=stated_zones(named))


def _seconds_of_day(clock: str) -> float:
    fields = [float(field) for field in re.findall(r"\d\d?(?:\.\d+)?", clock.replace(",", "."))]
    hours, minutes, seconds = [*fields, 0.0, 0.0, 0.0][:3]
    if "m" in clock.lower():
        hours = hours % 12 + 12 * ("p" in clock.lower())
    total = 3600 * hours + 60 * minutes + seconds
    return total if total <= 86_400 and minutes < 60 and seconds <= 60 else np.nan


def _read_dates(
    dates: pd.Series, date_of: Ticks, timed: bool, table: Table, column: str, spelling: Spelling
) -> Ticks:
    """Read all dates in one form. Mixing forms would hide days and months that were swapped."""
    bare = dates.str.lower().str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", regex=True)
    bare = bare.str.replace(r"(\d)(?:st|nd|rd|th)|([a-z]{3})[a-z]+", r"\1\2", regex=True)
    bare = bare.str.replace("[-/.,\\s\N{NO-BREAK SPACE}]+", " ", regex=True).str.strip()
    bare = bare.where(bare.str.contains(r"\d"))  # pandas would read "now" and "today".
    day_first, plain = spelling.day_first, _PLAIN_DATES
    if day_first is None and dates.str.fullmatch(r"\d\d?\.\d\d?\.\d+").mean() >= 0.5:
        day_first, plain = True, ()  # No country writes the month first with points.
    orders = {True: _DAY_FIRST, False: _MONTH_FIRST, None: (*_DAY_FIRST, *_MONTH_FIRST, "%y %m %d")}
    readings = {}
    for form in (*plain, *orders[day_first]):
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
            fix = f"say which comes first with {option('day_first')}, true or false"
            raise table.fault(row, column, f"can be read day first or month first; {fix}")
        best = daily
        order = {"d": "day", "m": "month", "y": "year"}[best[0][1]]
        table.notes.append(f"Read {column!r} {order} first, as only then do its days follow on.")
    return readings[best[0]][date_of]
