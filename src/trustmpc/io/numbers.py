"""Cells to numbers, whichever marks the file uses for decimals and thousands."""

import numpy as np
import pandas as pd

from trustmpc.arrays import Matrix, Vector
from trustmpc.io.options import Spelling
from trustmpc.io.tables import MISSING_WORDS, Table
from trustmpc.io.wording import option

_SPACES = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}


def _form(decimal: str) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{_THOUSANDS[decimal]}[0-9]{{3}})+"
    return f"[-+]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def _convert(text: pd.Series, fits: pd.Series, decimal: str) -> Vector:
    plain = text.where(fits).str.replace(_THOUSANDS[decimal], "", regex=True)
    numbers = plain.str.replace(",", ".").astype("float64[pyarrow]")
    return np.asarray(numbers.to_numpy(float, na_value=np.nan), dtype=np.float64)


def read_numbers(table: Table, columns: list[str], spelling: Spelling) -> tuple[Matrix, np.ndarray]:
    """Return the values (rows, columns), NaN where absent, and a mask of the unreadable cells.

    The columns are read as one, so a value in any of them can settle the decimal mark for all.
    """
    rows = len(table.frame)
    values = np.full((len(columns), rows), np.nan)
    written = np.zeros(values.shape, dtype=bool)
    texts = []
    for j, name in enumerate(columns):
        cells = table.frame[name]
        if cells.dtype.kind in "iuf":
            values[j] = cells.to_numpy(float, na_value=np.nan)
            continue
        # A spreadsheet's column can mix true numbers with text.
        true = np.zeros(rows, dtype=bool)
        if cells.dtype == object:
            true[:] = [pd.api.types.is_number(cell) and cell == cell for cell in cells]
            values[j, true] = cells[true].to_numpy(float)
        written[j] = ~true
        texts.append(cells[~true].astype("str"))
    unreadable = np.zeros(values.shape, dtype=bool)
    if written.any():
        text = pd.concat(texts, ignore_index=True).fillna("").str.strip()
        text = text.str.replace("\N{MINUS SIGN}", "-")
        marks = [mark.strip().lower() for mark in spelling.missing if isinstance(mark, str)]
        absent = text.str.lower().isin([*MISSING_WORDS, *marks])
        fits = {
            mark: text.str.fullmatch(_form(mark)) & ~absent for mark in spelling.decimal or ".,"
        }
        decimal = max(fits, key=lambda mark: fits[mark].sum())
        if not spelling.decimal and (doubt := _doubtful(text, fits, table.separator)) is not None:
            j, row = np.argwhere(written)[doubt]
            mend = f"give the decimal mark, '.' or ',', as {option('decimal')}"
            raise table.fault(row, columns[j], f"may have decimals or thousands; {mend}")
        values[written] = _convert(text, fits[decimal], decimal)
        unreadable[written] = ~(fits[decimal] | absent)
    values[np.isinf(values)] = np.nan
    return values.T, unreadable.T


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
