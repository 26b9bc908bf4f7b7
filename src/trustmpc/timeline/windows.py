"""Select times by month, weekday, public holiday and time of day, on a local clock."""

import re
from collections.abc import Container, Sequence
from datetime import date
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trustmpc.errors import DataError
from trustmpc.timeline.schedules import read_hours
from trustmpc.timeline.steps import DAY, MINUTE, Ticks

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", "holidays")
SUNDAY, HOLIDAY = 6, 7
SHAPE = (len(MONTHS), len(DAYS), DAY // MINUTE)

_DASH = "\\s*[-\N{EN DASH}]\\s*"


Window: TypeAlias = NDArray[np.bool_]
"""Of `SHAPE`: true for each month, kind of day (Monday to Sunday, then holiday) and minute."""


def window_of(months: Any = None, days: Any = None, hours: Any = None) -> Window:
    """Read lists of names and ranges, such as "Nov-Mar,Jul". One that is None selects all.

    A range may wrap around, as "22:00-06:00" does. Each minute belongs to its own date. A holiday
    counts as a Sunday, and "holidays" selects holidays alone.

    >>> peak = window_of(months="Jun-Sep", days="Mon-Fri", hours="16:30-21:00")
    >>> friday = np.datetime64("2024-06-07T15:00", "us").astype(np.int64)
    >>> peak.ravel()[cells(friday + 60 * MINUTE * np.arange(3), step=60 * MINUTE)].mean(axis=1)
    array([0. , 0.5, 1. ])
    """
    in_months = _named("months", months, MONTHS, "'Jun-Sep' or 'Nov-Mar,Jul'")
    on_days = _named("days", days, DAYS, "'Mon-Fri' or 'Sat,Sun,holidays'")
    on_days[HOLIDAY] |= on_days[SUNDAY]
    return in_months[:, None, None] & on_days[:, None] & _minutes(hours)


def cells(
    walls: Ticks, step: int, holidays: Container[date] = (), grain: int = 1
) -> NDArray[np.int64]:
    """Return where equal parts of each step are in a flattened table of `SHAPE`: (T, parts).

    A part is a minute, or longer if the table changes only every `grain` minutes.
    """
    starts, length = walls // MINUTE, step // MINUTE or 1
    part = np.gcd.reduce(np.r_[starts % grain, grain, length])
    days, minutes = np.divmod(starts[:, None] + np.arange(0, length, part), SHAPE[2])
    first = days.min()
    dates = np.arange(first, days.max() + 1).astype("datetime64[D]")
    months = dates.astype("datetime64[M]").astype(np.int64) % 12
    return ((months * SHAPE[1] + kinds_of_day(dates, holidays)) * SHAPE[2])[days - first] + minutes


def grain_of(tables: Sequence[NDArray[Any]]) -> int:
    """Return the most minutes such that some tables of `SHAPE` change only at its multiples."""
    changes = np.any([(table[..., 1:] != table[..., :-1]).any(axis=(0, 1)) for table in tables], 0)
    return int(np.gcd.reduce(np.r_[np.flatnonzero(changes) + 1, SHAPE[2]]))


def kinds_of_day(dates: NDArray[np.datetime64], holidays: Container[date]) -> NDArray[np.int64]:
    """Return 0 for each Monday, up to 6 for each Sunday, and `HOLIDAY` for each holiday."""
    weekdays = (dates.astype(np.int64) + 3) % 7  # 1970 began on a Thursday.
    return np.where([day in holidays for day in dates.tolist()], HOLIDAY, weekdays)


def last_wins(windows: Sequence[Window]) -> NDArray[np.int16]:
    """Return a table of `SHAPE` with the last window that holds each minute, or -1 if none does."""
    winner = np.full(SHAPE, -1, np.int16)
    for place, window in enumerate(windows):
        winner[window] = place
    return winner


def _parts(given: Any) -> list[str]:
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    return [part.strip() for part in re.split("[,;]", text.lower())]


def _named(what: str, given: Any, names: Sequence[str], example: str) -> NDArray[np.bool_]:
    """Return which of the names a list selects. Months may also be given by number."""
    chosen, cycle = np.full(len(names), given is None), 12 if names is MONTHS else 7
    places = {name[:end]: p for p, name in enumerate(names) for end in range(3, len(name) + 1)}
    if names is MONTHS:
        places |= {str(month + 1): month for month in range(12)}
    for part in [] if given is None else _parts(given):
        ends = [places.get(name, -1) for name in re.split(_DASH, part)]
        if len(ends) > 2 or min(ends) < 0 or (len(ends) == 2 and max(ends) >= cycle):
            raise DataError(f"{what} is {given!r:.80}; write it like {example}")
        first, last = ends[0], ends[-1]
        chosen[first] = True
        chosen[(first + 1 + np.arange((last - first) % cycle)) % cycle] = True
    return chosen


def _minutes(given: Any) -> NDArray[np.bool_]:
    ranges = [read_hours("hours", part) for part in _parts("0-24" if given is None else given)]
    if not all(minutes.any() for minutes in ranges):
        raise DataError(f"hours is {given!r:.80}, which ends as it starts; for all day, omit it")
    return np.logical_or.reduce(ranges)
