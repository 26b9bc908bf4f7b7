"""Open a file or a DataFrame, and find its table among titles, units, totals and empty rows."""

import csv
import json
import re
import zipfile
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, islice
from os import PathLike
from pathlib import Path
from statistics import median
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from trustmpc.errors import DataError
from trustmpc.io import meter_formats as formats
from trustmpc.io.limits import LIMITS, check_size
from trustmpc.io.names import is_telling, role
from trustmpc.wording import counted, listing, option

TEXT = pd.StringDtype("pyarrow")
MISSING_WORDS = (
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "na", "n/a", "n/e", "n.a.", "<na>"),
    *("nan", "nat", "null", "none", "missing", "empty", "inf", "-inf", "infinity", "-infinity"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "unavailable", "unknown"),
)
_HEAD_ROWS = 200  # The header is looked for in this many rows.
_LONG_RUN = 12  # No preamble has dates in so many rows in a row.
_MOST_BREAKS = 100_000  # Between blocks.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"([a-z]{{3,9}},? )?(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d+(st|nd|rd|th)?[-/. ]*{_MONTH}"
    rf"[-/., ]*\d+|{_MONTH}[-. ]+\d\d?(st|nd|rd|th)?[-, ]+\d+|\d{{8}}(?=[t ]\d)|\d{{4}}-\d\d$)"
)
# A meter's code for a register, such as 1.8.0, is neither a date nor a number.
_REGISTER_CODE = re.compile(r"\d\.\d\d?\.\d\b")
_KINDS = {
    "date": re.compile(_DATE + r"([t ]0?0:00(:00(\.0+)?)?z?| 12:00(:00)? am)?$"),
    "time": re.compile(_DATE),
    "clock": re.compile(r"\d\d?:\d\d"),
    "number": re.compile(r"[-+(\N{MINUS SIGN}$€£¥ ]*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[-)%$€£¥ ]*$"),
}
_SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|mean|average|min|max|count)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Cells as they were found. The frame's index is the row number that the user sees."""

    name: str
    frame: pd.DataFrame
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    preamble: Sequence[Sequence[str]] = ()
    """The filled cells of each row above the header."""
    stated: dict[str, str] = field(default_factory=dict)
    """What the file says of a column outside its name, such as the unit in a row below it."""

    def described(self, column: str) -> str:
        """The column's name with all else that is stated of it."""
        return f"{column} {self.stated.get(column, '')}".strip()

    @cached_property
    def kinds(self) -> dict[str, str]:
        """For each column: date, time, clock, number, text or empty, judged from a sample."""
        return {str(name): _kind_of_column(column) for name, column in self.frame.items()}

    def of_kind(self, *kinds: str) -> list[str]:
        """The names of the columns of these kinds."""
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def text(self, column: str) -> pd.Series:
        """A column as stripped text, with "" for an empty cell."""
        return self.frame[column].astype(TEXT).fillna("").str.strip()

    def fault(self, position: int | np.integer, column: str, problem: str) -> DataError:
        """An error that names a cell and quotes it."""
        cell = str(self.frame[column].iloc[int(position)])[:60]
        place = f"{self.name}, row {self.frame.index[int(position)]}, column {column!r}"
        return DataError(f"{place}: {cell!r} {problem}")


Source: TypeAlias = str | PathLike[str] | pd.DataFrame | pd.Series | Table


def open_table(
    source: Source, sheet: str | None = None, encoding: str = "utf-8-sig", **others: Any
) -> Table:
    """Read a file by its extension. One that is not known is taken for delimited text.

    It may be handed all the options of `read_series`, and has no use for the `others`.
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame | pd.Series):
        return _from_frame("the DataFrame", pd.DataFrame(source), first_row=0)
    if not isinstance(source, str | PathLike):
        raise DataError(f"cannot read a {type(source).__name__}; give a path or a DataFrame")
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    try:
        check_size(path.name, path.stat().st_size, "bytes")
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return _read_workbook(path, sheet)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in (".json", ".jsonl", ".ndjson"):
            return _read_json(path.name, path.read_text(encoding), one_per_line=suffix != ".json")
        if suffix == ".xml":
            return _from_frame(path.name, formats.read_green_button(path), first_row=1)
        if suffix in (".zip", ".gz"):
            raise DataError(f"{path.name} is an archive; unpack it, and give the file inside")
        return _read_delimited(path, encoding)
    except OSError as error:
        raise DataError(f"cannot open {path}: {error.strerror or error}; check the path") from None
    except (UnicodeError, LookupError):
        fix = f"save it as UTF-8, or give {option('encoding')}, such as 'cp1252' or 'utf-16'"
        raise DataError(f"{path.name} is not {encoding} text; {fix}") from None
    except (pd.errors.ParserError, csv.Error) as error:
        fix = "name every column, quote cells that hold the separator, and look for a stray quote"
        cause = re.sub(r"row (\d+)", lambda row: f"line {int(row[1]) + 1}", str(error).strip())
        raise DataError(f"{path.name}: {cause.split(': ')[-1]}; {fix}") from None
    except (pa.ArrowException, json.JSONDecodeError, zipfile.BadZipFile) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> DataError:
    fix = "export it again" + ", or rename it .tsv if it is text" * ("json" not in path.suffix)
    return DataError(f"{path.name} is not a sound {path.suffix} file ({error}); {fix}")


def _from_frame(name: str, frame: pd.DataFrame, first_row: int) -> Table:
    index = frame.index
    if any(index.names) or not pd.api.types.is_numeric_dtype(index):
        labels = [label or "index" for label in index.names]
        is_repeated = set(labels) <= set(frame.columns)
        frame = frame.reset_index(names=labels, allow_duplicates=True, drop=is_repeated)
    if frame.empty:
        raise DataError(f"{name} is empty; it needs a row for each time")
    check_size(name, frame.shape[1], "columns")
    check_size(name, len(frame), "rows")
    names = [" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns]
    frame = frame.set_axis(_unique(names), axis=1)
    return Table(name, frame.set_axis(pd.RangeIndex(first_row, first_row + len(frame))))


def _read_parquet(path: Path) -> Table:
    from pyarrow.parquet import read_metadata

    about = read_metadata(path)
    check_size(path.name, about.num_rows, "rows")
    check_size(path.name, about.num_rows * about.num_columns, "cells")
    return _from_frame(path.name, pd.read_parquet(path), first_row=1)


def _read_json(name: str, text: str, one_per_line: bool) -> Table:
    lines = filter(str.strip, text.split("\n")) if one_per_line else [text]
    records = [json.loads(line) for line in lines]
    if not one_per_line:
        # Web services wrap their records, as in {"data": [...]}.
        parts = records[0].values() if isinstance(records[0], dict) else records
        lists = [part for part in parts if part and isinstance(part, list)]
        records = lists[0] if len(lists) == 1 else []
    if not records or not all(isinstance(record, dict) for record in records):
        raise DataError(f'{name} is not one list of records; write [{{"time": ..., ...}}, ...]')
    check_size(name, len(records) * len(set().union(*records)), "cells")
    return _from_frame(name, pd.json_normalize(records), first_row=1)


def _read_workbook(path: Path, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        check_size(f"{path.name}, unpacked,", unpacked, "bytes")
    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = book.sheet_names
            wanted = [title for title in titles if sheet in (None, title)]
            sheets = {t: book.get_sheet_by_name(t, load_merged_cells=False) for t in wanted}
    except CalamineError as error:
        raise _damaged(path, error) from None
    heads = {t: s.to_python(skip_empty_area=False, nrows=_HEAD_ROWS) for t, s in sheets.items()}
    headers = {title: header for title, head in heads.items() if (header := _find_header(head))}
    likely = [t for t, (_, names) in headers.items() if any(map(is_telling, names))] or [*headers]
    if len(likely) != 1:
        found = "several sheets" if likely else f"no sheet {sheet!r}" if sheet else "no sheet"
        raise DataError(
            f"{path.name} has {found} with column names and rows of data; "
            f"give {option('sheet')}, one of {listing(likely or titles)}"
        )
    cells = sheets[likely[0]]
    check_size(path.name, cells.height * cells.width, "cells")
    rows = pd.DataFrame(cells.to_python(skip_empty_area=False), dtype=object)
    name = f"{path.name} (sheet {likely[0]!r})" if len(titles) > 1 else path.name
    return _table_below(name, rows, *headers[likely[0]])


def _find_separator(lines: list[str]) -> str:
    """Commas also stand inside numbers, so another mark wins if it is on about as many lines."""
    bare = [re.sub(r'"[^"]*"', "", line).strip() for line in lines]
    lines_with = {mark: sum(mark in line for line in bare) for mark in ";\t|,"}
    most = max(lines_with.values())
    if lines_with["|"] < most:  # Bars stand inside labels too, as in ENTSO-E's "BZN|DE-LU".
        del lines_with["|"]
    return next((mark for mark, count in lines_with.items() if count > 0.6 * most), ",")


def _read_delimited(path: Path, encoding: str) -> Table:
    with path.open(encoding=encoding) as file:
        lines, footer = list(islice(file, _HEAD_ROWS)), deque(file, _HEAD_ROWS)
    separator = _find_separator(lines)
    head = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    for fits, read in (
        (formats.is_nem12, formats.read_nem12),
        (formats.is_energy_download, formats.read_energy_download),
    ):
        if fits(head):
            with path.open(encoding=encoding, newline="") as file:
                frame = read(path.name, csv.reader(file, delimiter=separator))
            return replace(_from_frame(path.name, frame, first_row=1), separator=separator)
    # Any row may end in a separator, and a footer may hold any number of them.
    width = max([0, *map(len, head), *(line.count(separator) + 1 for line in footer)]) + 1
    check_size(path.name, width - 1, "columns")
    if not (header := _find_header(head)):
        fix = "it should start like 'time,actual,forecast'"
        raise DataError(f"{path.name} has no row of column names with rows of data below it; {fix}")
    rows = pd.read_csv(
        path,
        sep=separator,
        names=range(width),
        nrows=min(LIMITS["rows"], LIMITS["cells"] // (width - 1)) + _HEAD_ROWS,
        dtype=pd.ArrowDtype(pa.large_string()),
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        encoding=encoding,
        compression=None,
    )
    check_size(path.name, len(rows) - header[0] - 1, "rows")
    check_size(path.name, (len(rows) - header[0] - 1) * (width - 1), "cells")
    return _table_below(path.name, rows.astype(TEXT), *header, separator)


@lru_cache(maxsize=4096)
def _kind_of(cell: str) -> str:
    text = cell.strip().lower()
    if text in MISSING_WORDS:
        return "empty"
    if _REGISTER_CODE.match(text):
        return "text"
    return next((kind for kind, form in _KINDS.items() if form.match(text)), "text")


def _kind_of_column(column: pd.Series) -> str:
    if column.dtype.kind in "iuf":
        return "number" if column.notna().any() else "empty"
    # Random places, since evenly spaced ones could all fall at midnight.
    places = np.random.default_rng(0).integers(len(column), size=min(4 * len(column), 48))
    sample = column.iloc[np.r_[: min(len(column), 8), places]].tolist()
    seen = Counter(_kind_of(str(cell)) for cell in sample)
    if seen.pop("empty", 0) and not seen:
        seen = Counter(_kind_of(str(cell)) for cell in column.astype(TEXT).dropna().unique()[:48])
        seen.pop("empty", 0)
    if seen["time"]:
        seen["time"] += seen.pop("date", 0)
    return max(seen, key=lambda kind: seen[kind] * (1 if kind == "text" else 4), default="empty")


def _has_data(cells: Iterable[str]) -> bool:
    return any(_kind_of(cell) in _KINDS for cell in cells)


def _is_text(cell: str) -> bool:
    return _kind_of(cell) == "text"


def _is_dated(cells: Iterable[str]) -> bool:
    return any(_kind_of(cell) in ("date", "time") for cell in cells)


def _is_data(cells: list[str], captions: list[str]) -> bool:
    """Whether a row is no title, header or remark, nor a total that one of its `captions` names."""
    is_summary = any(map(_SUMMARY.match, captions)) and not _is_dated(cells)
    has_values = _has_data(cells) or _kind_of(cells[0]) == "empty"
    return has_values and not (is_summary or cells[0].endswith(":"))


def _unique(names: Sequence[str]) -> list[str]:
    """Name the unnamed columns, and number those whose name is already taken."""
    seen: Counter[str] = Counter()
    result = []
    for place, given in enumerate(names, start=1):
        name = " ".join(given.split()) or f"unnamed {place}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return result


def _find_header(head: Sequence[Sequence[Any]]) -> tuple[int, list[str]] | None:
    """Return the place of the header among a file's first rows, and its names."""
    rows = [[str(cell).strip() for cell in row] for row in head]
    filled = [[cell for cell in row if cell] for row in rows]
    data = [place for place, row in enumerate(filled) if _has_data(row)]
    if not data:
        return None
    width = median(len(filled[place]) for place in data)
    wide = [p for p, row in enumerate(rows[: data[-1]]) if width < 2 or any(row[1:])]
    candidates = [p for p in wide if 2 * len(filled[p]) >= width and not _has_data(filled[p])]
    # The header is in the rows just above the first run of dates: a preamble comes before some
    # title or remark, and a header further down is that of a later block.
    dated = [p for p in data if _is_dated(filled[p])]
    runs = np.split(dated, np.flatnonzero(np.diff(dated) > 1) + 1)
    if (run := max(runs, key=lambda run: min(len(run), _LONG_RUN))).size:
        remarks = [p for p in range(run[0]) if filled[p] and p not in candidates]
        above = [p for p in candidates if p < run[0]]
        candidates = [p for p in above if p > max(remarks, default=-1)] or above or candidates
    # Some names may be numbers, as in "time,101,102" and pandas' ",0".
    first = next((p for p in data if p in wide and 2 * len(filled[p]) >= width), data[0])
    has_names = any(map(is_telling, rows[first])) or not rows[first][0]
    if has_names and not candidates and first not in dated:
        candidates = [first]
    if not candidates or (first in dated and candidates[0] > first + 8):
        return first - 1, [f"column {j + 1}" for j in range(len(rows[first]))]

    def merit(place: int) -> tuple[int, ...]:
        cells = filled[place]
        telling = sum(map(is_telling, set(cells)))
        return min(len(cells), int(width) - 1), telling, len(cells), len(set(cells))

    place = max(candidates, key=merit)
    names = rows[place]
    if place and len(set(filled[place])) < len(filled[place]):
        # Repeated names are told apart by the group names above, each spanning to the next.
        upper = [*rows[place - 1], *[""] * len(names)]
        groups: Iterable[str] = accumulate(upper, lambda left, cell: cell or left)
        names = [f"{group} {name}" for group, name in zip(groups, names, strict=False)]
    return place, [name.lstrip("# ") for name in names]


def _table_below(
    name: str, rows: pd.DataFrame, header: int, names: list[str], separator: str | None = None
) -> Table:
    """Make a table of the rows below a header, less empty rows, units, totals and footers."""
    body = rows.set_axis(rows.index + 1).iloc[header + 1 :]
    written = (body != "").to_numpy(bool)
    body = body.iloc[np.flatnonzero(written.any(axis=1))]

    def is_data(place: int) -> bool:
        cells = [text for cell in body.iloc[place] if (text := str(cell).strip())] or ["text"]
        return _is_data(cells, cells)

    places = range(len(body))
    first = next(filter(is_data, places[:_HEAD_ROWS]), 0)
    last = next(filter(is_data, places[::-1][:_HEAD_ROWS]), len(body) - 1)
    kept = body.iloc[first : last + 1]
    if (beyond := written[kept.index - header - 2, len(names) :].any(axis=1)).any():
        row = kept.index[int(np.argmax(beyond))]
        raise DataError(
            f"{name}, row {row}: there are more cells than column names; "
            f"name every column, and put quotes round cells that hold {separator!r}"
        )
    names, above = _unique(names), rows.iloc[: max(header, 0)].fillna("").to_numpy(str)
    preamble = [cells for row in above if (cells := [c.strip() for c in row if c.strip()])]
    frame = kept.iloc[:, : len(names)].set_axis(names, axis=1)
    frame = _join_blocks(frame, " ".join(preamble[-1]) if preamble else "")
    units = body.iloc[:first, : len(names)].fillna("").to_numpy(str).T
    stated = {n: " ".join(filter(_is_text, cells)) for n, cells in zip(names, units, strict=False)}
    table = Table(name, frame, separator, [], preamble, stated)
    if skipped := int(body.index[-1]) - header - 1 - len(frame):
        what = counted(skipped, "row")
        table.notes.append(f"Skipped {what} of {name} without data (empty, units or footer).")
    return table


def _join_blocks(body: pd.DataFrame, title: str) -> pd.DataFrame:
    """Drop the rows between blocks, and label each row by its block if the blocks differ.

    They differ if a title names a flow, such as "Export", or if their headers do. Each header then
    gives columns of its own. `title` is the line above the first header.
    """
    first = body.iloc[:, 0].astype(TEXT).fillna("")
    # Dates start with a digit, and letters sort after digits.
    worded = np.flatnonzero((first > ":").to_numpy(bool))
    if not 0 < len(worded) < min(len(body) / 2, _MOST_BREAKS):
        return body
    cells = body.iloc[worded].fillna("").to_numpy(str)
    rows = {p: [" ".join(c.split()) for c in row] for p, row in zip(worded, cells, strict=True)}
    breaks = {place: row for place, row in rows.items() if not _is_data(row, row[:1])}
    # For each stretch between breaks: its label, and its header but for the time.
    stretches = [(_label(title), tuple(body.columns[1:]))]
    for place, row in breaks.items():
        label, header = stretches[-1]
        named = sum(map(bool, row)) > 1 and not any(re.match(r"\W*\d", cell) for cell in row)
        pairs = zip(row[1:], body.columns[1:], strict=True)
        own = tuple(
            name if _letters(cell) in ("", _letters(name)) else cell for cell, name in pairs
        )
        # After a block of a named flow, a title of mere words with a header below is another's.
        is_title = label and place + 1 in breaks and not re.search(r"\d", row[0])
        titled = _label(row[0]) or (row[0] if is_title else label)
        stretches.append((label, own) if named else (titled, header))
    kinds = [*dict.fromkeys(stretches)]
    check_size("the file", len(kinds), "channels", "give its blocks the same header")
    broken = np.isin(np.arange(len(body)), [*breaks])
    kind_of = np.array([kinds.index(stretch) for stretch in stretches])[np.cumsum(broken)][~broken]
    body, used = body[~broken], pd.unique(kind_of)
    if len(used) == 1:
        return body
    parts = []
    for number in used:
        (label, header), part = kinds[number], body[kind_of == number]
        part = part.set_axis([body.columns[0], *header], axis=1)
        parts.append(part.loc[:, ~part.columns.duplicated()].assign(block=label or header[0]))
    return pd.concat(parts).sort_index()


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _label(title: str) -> str:
    """A title without its dates, if it names a flow."""
    return " ".join(re.findall(r"[^\W\d]+\d?\b", title)) if role(title) else ""
