"""Cells to numbers, whichever marks the file uses for decimals and thousands."""

import numpy as np
import pandas as pd
import pyarrow as pa

from trustmpc.arrays import Matrix
from trustmpc.io.options import Spelling
from trustmpc.io.tables import MISSING_WORDS, TEXT, Table
from trustmpc.io.wording import option

_SPACES = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}


def _form(decimal: str) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{_THOUSANDS[decimal]}[0-9]{{3}})+"
    return f"[-+]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def read_numbers(table: Table, columns: list[str], spelling: Spelling) -> tuple[Matrix, np.ndarray]:
    """Return the values (columns, rows), NaN where absent, and a mask of the unreadable cells.

    The columns are read as one, so a value in any of them can settle the decimal mark for all.
    """
    values = np.full((len(columns), len(table.frame)), np.nan)
    written = np.ones(values.shape, dtype=bool)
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
    unreadable = np.zeros(values.shape, dtype=bool)
    if written.any():
        text = pd.concat(texts, ignore_index=True).fillna("").str.strip()
        marks = [mark.strip().lower() for mark in spelling.missing if isinstance(mark, str)]
        text = text.mask(text.str.lower().isin([*MISSING_WORDS, *marks]))
        odd = text.str.contains(r"[^-0-9.]", na=False) | (spelling.decimal == ",")
        plain = not odd.any() and table.separator == ","
        if (ornate := text.str.contains("[$€£¥(\N{MINUS SIGN}]|-$", na=False)).any():
            bare = text[ornate].str.replace(r"\s*[$€£¥]\s*", "", regex=True)
            bare = bare.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)
            text[ornate] = bare.str.replace("\N{MINUS SIGN}", "-")
        tried = "." if plain else spelling.decimal or ".,"
        fits = {mark: text.str.fullmatch(_form(mark), na=False) for mark in tried}
        decimal = max(fits, key=lambda mark: fits[mark].sum())
        if len(fits) > 1 and (doubt := _doubtful(text, fits, table.separator)) is not None:
            j, row = np.argwhere(written)[doubt]
            fix = f"give the decimal mark, '.' or ',', as {option('decimal')}"
            raise table.fault(row, columns[j], f"may have decimals or thousands; {fix}")
        unreadable[written] = (text.notna() & ~fits[decimal]).to_numpy(bool)
        text = text.where(fits[decimal])
        if odd.any():
            text = text.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace(",", ".")
        values[written] = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    values[np.isinf(values)] = np.nan
    return values, unreadable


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
