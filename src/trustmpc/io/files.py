"""Open a CSV, Excel, Parquet or JSON file, or take a DataFrame, as a `Table`."""

import csv
import json
import re
import zipfile
from collections.abc import Iterable
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trustmpc.errors import DataError
from trustmpc.io.limits import check_size
from trustmpc.io.names import is_telling
from trustmpc.io.tables import HEAD_ROWS, Table, find_header, table_below, unique_names
from trustmpc.io.wording import listing, option

Source: TypeAlias = str | PathLike[str] | pd.DataFrame

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_BATCH_CELLS = 100_000  # Python strings are large, so only this many exist at a time.


def open_table(source: Source, sheet: str | None, encoding: str) -> Table:
    """Read a file by its extension. One that is not known is taken for delimited text."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return _from_frame("the DataFrame", pd.DataFrame(source), first_row=0)
    if not isinstance(source, str | PathLike):
        raise DataError(f"cannot read a {type(source).__name__}; give a path or a DataFrame")
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    try:
        check_size(path.name, path.stat().st_size, "bytes")
        if suffix in _WORKBOOKS:
            return _read_workbook(path, sheet)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        with path.open(encoding=encoding) as lines:
            if suffix in (".json", ".jsonl", ".ndjson"):
                return _read_json(path.name, lines.read(), one_per_line=suffix != ".json")
            return _read_delimited(path.name, lines)
    except OSError as error:
        raise DataError(f"cannot open {path}: {error.strerror or error}; check the path") from None
    except UnicodeError:
        mend = f"save it as UTF-8, or give {option('encoding')}, such as 'cp1252' or 'utf-16'"
        raise DataError(f"{path.name} is not {encoding} text; {mend}") from None
    except (pa.ArrowException, json.JSONDecodeError, zipfile.BadZipFile) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> DataError:
    return DataError(f"{path.name} is not a sound {path.suffix} file ({error}); export it again")


def _from_frame(name: str, frame: pd.DataFrame, first_row: int) -> Table:
    index = frame.index
    if any(index.names) or not pd.api.types.is_numeric_dtype(index):
        labels = [label or "index" for label in index.names]
        frame = frame.reset_index(
            names=labels, allow_duplicates=True, drop=set(labels) <= set(frame.columns)
        )
    if frame.empty:
        raise DataError(f"{name} is empty; it needs a row for each time")
    check_size(name, frame.shape[1], "columns")
    check_size(name, len(frame), "rows")
    names = [" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns]
    frame = frame.set_axis(unique_names(names), axis=1)
    return Table(name, frame.set_axis(np.arange(len(frame)) + first_row))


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
            sheets = {
                t: book.get_sheet_by_name(t, load_merged_cells=False)
                for t in titles
                if sheet in (None, t)
            }
    except CalamineError as error:
        raise _damaged(path, error) from None
    headers = {
        title: header
        for title, cells in sheets.items()
        if (header := find_header(cells.to_python(skip_empty_area=False, nrows=HEAD_ROWS)))
    }
    likely = [t for t, (_, names) in headers.items() if any(map(is_telling, names))] or [*headers]
    if len(likely) != 1:
        found = "several sheets" if likely else f"no sheet {sheet!r}" if sheet else "no sheet"
        raise DataError(
            f"{path.name} has {found} with column names and rows of data; "
            f"give {option('sheet')}, one of {listing(likely or titles)}"
        )
    row, names = headers[likely[0]]
    cells = sheets[likely[0]]
    check_size(path.name, cells.height * cells.width, "cells")
    body = pd.DataFrame(cells.to_python(skip_empty_area=False)[row + 1 :], dtype=object)
    name = f"{path.name} (sheet {likely[0]!r})" if len(titles) > 1 else path.name
    return table_below(name, row, names, body.iloc[:, : len(names)])


def _find_separator(lines: list[str]) -> str:
    """Commas also stand inside numbers, so another mark wins if it is on about as many lines."""
    bare = [re.sub(r'"[^"]*"', "", line) for line in lines]
    lines_with = {mark: sum(mark in line.strip() for line in bare) for mark in ";\t|,"}
    most = max(lines_with.values())
    if lines_with["|"] < most:  # Bars stand inside labels too, as in ENTSO-E's "BZN|DE-LU".
        del lines_with["|"]
    return next((mark for mark, count in lines_with.items() if count > 0.6 * most), ",")


def _read_delimited(name: str, lines: Iterable[str]) -> Table:
    first_lines = list(islice(lines, HEAD_ROWS))
    separator = _find_separator(first_lines)
    rows = csv.reader(
        chain(first_lines, lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        head = list(islice(rows, HEAD_ROWS))
        check_size(name, max(map(len, head), default=0), "columns")
        if not (header := find_header(head)):
            raise DataError(
                f"{name} has no row of column names with rows of data below it; "
                "it should start like 'time,actual,forecast'"
            )
        row, names = header
        body, batches, count = chain(head[row + 1 :], rows), [], 0
        while batch := list(islice(body, _BATCH_CELLS // len(names))):
            count += len(batch)
            check_size(name, count, "rows")
            check_size(name, count * len(names), "cells")
            batches.append(pa.array(batch, pa.large_list(pa.large_string())))
    except csv.Error as error:
        place = f"{name}, line {rows.line_num}"
        raise DataError(f"{place}: {error}; look for a stray quote on or above it") from None
    cells = _columns_of(pa.concat_arrays(batches), len(names) + 1)
    table = table_below(name, row, [*names, "(beyond)"], cells, separator)
    beyond = table.frame.pop("(beyond)")
    if (beyond != "").any():
        raise DataError(
            f"{name}, row {(beyond != '').idxmax()}: there are more cells than column names; "
            f"name every column, and put quotes round cells that hold {separator!r}"
        )
    return table


def _columns_of(rows: pa.LargeListArray, width: int) -> pd.DataFrame:
    """Turn rows of any length into `width` columns of stripped text."""
    cells = pa.concat_arrays([pc.utf8_trim_whitespace(rows.values), pa.array([""], "large_string")])
    bounds = rows.offsets.to_numpy()
    starts, ends, blank = bounds[:-1], bounds[1:], len(cells) - 1
    columns = [cells.take(np.where(starts + j < ends, starts + j, blank)) for j in range(width)]
    return pd.DataFrame({j: pd.array(column, dtype="str") for j, column in enumerate(columns)})
