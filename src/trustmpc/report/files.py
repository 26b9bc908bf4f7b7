"""Write results so that a failure leaves the earlier file whole."""

import codecs
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from trustmpc.errors import TrustMPCError
from trustmpc.saving import replace_file

if TYPE_CHECKING:
    import pandas as pd


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write bytes, or text as UTF-8, in one move."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        replace_file(Path(path), data)
    except OSError as error:
        raise TrustMPCError(f"cannot write {path}: {error.strerror}") from None


def write_csv(path: str | os.PathLike[str], table: "pd.DataFrame") -> None:
    """Write a table's columns with every digit, in a form that is safe to open in a spreadsheet."""
    import pyarrow as pa
    from pyarrow import csv

    columns = []
    for _, column in table.items():
        if column.dtype.kind in "biuf":
            columns.append(pa.array(column))
        else:
            codes, values = column.factorize()
            texts = pa.array([_as_text(value) for value in values], pa.string())
            columns.append(texts.take(pa.array(codes, mask=codes < 0)))
    file = io.BytesIO()
    file.write(codecs.BOM_UTF8)  # With this mark Excel reads names in any script.
    csv.write_csv(pa.table(columns, names=[_as_text(name) for name in table]), file)
    write_file(path, file.getvalue())


def _as_text(value: object) -> str:
    """Keep a cell on one line, and keep a spreadsheet from taking it for a formula."""
    line = " ".join(str(value).encode(errors="replace").decode().split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line
