"""A table of named columns, and how to find one among titles, units, totals and empty rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from statistics import median

import numpy as np
import pandas as pd

from trustmpc.errors import DataError
from trustmpc.io.names import is_telling
from trustmpc.io.wording import counted

HEAD_ROWS = 200  # The header is looked for in this many rows.

MISSING_WORDS = (
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "na", "n/a", "n/e", "n.a.", "<na>"),
    *("nan", "nat", "null", "none", "missing", "empty", "inf", "-inf", "infinity", "-infinity"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "unavailable", "unknown"),
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"([a-z]{{3,9}},? )?(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d+(st|nd|rd|th)?[-/. ]*{_MONTH}"
    rf"[-/., ]*\d+|{_MONTH}[-. ]+\d\d?(st|nd|rd|th)?[-, ]+\d+|\d{{8}}(?=[t ]\d)|\d{{4}}-\d\d$)"
)
_KINDS = {
    "date": re.compile(_DATE + r"([t ]00:00(:00)?)?$"),
    "time": re.compile(_DATE),
    "clock": re.compile(r"\d\d?:\d\d"),
    "number": re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s*%?$"),
}
_SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|mean|average|min|max|count)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Cells as they were found. The frame's index is the row number that the user sees."""

    name: str
    frame: pd.DataFrame
    separator: str | None = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """For each column: date, time, clock, number, text or empty, judged from a sample."""
        return {str(name): _kind_of_column(column) for name, column in self.frame.items()}

    def of_kind(self, *kinds: str) -> list[str]:
        """The names of the columns of these kinds."""
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def fault(self, position: int | np.integer, column: str, problem: str) -> DataError:
        """An error that names a cell and quotes it."""
        cell = str(self.frame[column].iloc[int(position)])[:60]
        place = f"{self.name}, row {self.frame.index[int(position)]}, column {column!r}"
        return DataError(f"{place}: {cell!r} {problem}")


def _kind_of(cell: object) -> str:
    text = str(cell).strip().lower()
    if text in MISSING_WORDS:
        return "empty"
    return next((kind for kind, form in _KINDS.items() if form.match(text)), "text")


def _kind_of_column(column: pd.Series) -> str:
    if column.dtype.kind in "iuf":
        return "number" if column.notna().any() else "empty"
    # Random places, since evenly spaced ones could all fall at midnight.
    places = np.random.default_rng(0).integers(len(column), size=min(4 * len(column), 48))
    seen = Counter(map(_kind_of, [*column.iloc[:8], *column.iloc[places]]))
    if seen.pop("empty", 0) and not seen:
        seen = Counter(_kind_of(cell) for cell in column.astype("str").unique()[:48])
        seen.pop("empty", 0)
    if seen["time"]:
        seen["time"] += seen.pop("date", 0)
    return max(seen, key=lambda kind: seen[kind] * (1 if kind == "text" else 4), default="empty")


def _has_data(cells: Iterable[object]) -> bool:
    return any(_kind_of(cell) in _KINDS for cell in cells)


def unique_names(names: Sequence[str]) -> list[str]:
    """Name the unnamed columns, and number those whose name is already taken."""
    seen: Counter[str] = Counter()
    result = []
    for place, given in enumerate(names, start=1):
        name = " ".join(given.split()) or f"unnamed {place}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return result


def find_header(head: Sequence[Sequence[object]]) -> tuple[int, list[str]] | None:
    """Return the place of the header among a file's first rows, and its names."""
    rows = [[str(cell).strip() for cell in row] for row in head]
    filled = [[cell for cell in row if cell] for row in rows]
    data = [place for place, row in enumerate(filled) if _has_data(row)]
    if not data:
        return None
    width = median(len(filled[place]) for place in data)
    candidates = [p for p in range(data[-1]) if 2 * len(filled[p]) >= width and p not in data]
    if not candidates:  # Some names may be numbers, as in "time,101,102".
        candidates = [p for p in data[:-1][:1] if any(map(is_telling, filled[p]))]
    if not candidates:
        return None

    def merit(place: int) -> tuple[int, ...]:
        cells = filled[place]
        telling = sum(map(is_telling, set(cells)))
        return min(len(cells), int(width) - 1), telling, len(cells), len(set(cells))

    place = max(candidates, key=merit)
    names = rows[place]
    if place and len(set(filled[place])) < len(filled[place]):
        # Repeated names are told apart by the group names above, each spanning to the next.
        above = [*rows[place - 1], *[""] * len(names)]
        groups: Iterable[str] = accumulate(above, lambda left, cell: cell or left)
        names = [f"{group} {name}" for group, name in zip(groups, names, strict=False)]
    return place, [name.lstrip("# ") for name in names]


def table_below(
    name: str, header_row: int, names: list[str], body: pd.DataFrame, separator: str | None = None
) -> Table:
    """Make a table of the rows below a header, less empty rows, units, totals and footers."""
    body = body.set_axis(unique_names(names), axis=1)
    body = body.set_axis(np.arange(len(body)) + header_row + 2)
    body = body[(body != "").any(axis=1)]

    def is_data(place: int) -> bool:
        cells = [str(cell) for cell in body.iloc[place] if cell != ""]
        remark = len(cells) > 1 and _kind_of(cells[0]) == "text" and cells[0].endswith(":")
        dated = any(_kind_of(cell) in ("date", "time") for cell in cells)
        summary = not dated and any(map(_SUMMARY.match, cells))
        return (_has_data(cells) or _kind_of(cells[0]) == "empty") and not (summary or remark)

    places = range(len(body))
    first = next(filter(is_data, places[:HEAD_ROWS]), 0)
    last = next(filter(is_data, places[::-1][:HEAD_ROWS]), len(body) - 1)
    table = Table(name, body.iloc[first : last + 1], separator)
    if skipped := int(body.index[-1]) - header_row - 1 - len(table.frame):
        rows = counted(skipped, "row")
        table.notes.append(f"Skipped {rows} of {name} without data (empty, units or footer).")
    return table
