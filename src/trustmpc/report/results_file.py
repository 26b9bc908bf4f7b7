"""A sweep's rows as a CSV file that is safe to open in a spreadsheet."""

import csv
from pathlib import Path

import pandas as pd

# With this encoding's mark Excel reads names in any script.
_ENCODING = "utf-8-sig"
_START = '"site","controller","horizon",'.encode(_ENCODING)


def write_results(runs: pd.DataFrame, path: Path) -> None:
    """Write the rows of a sweep over sites, with every digit of each number."""
    table = runs.rename(columns={"scenario": "site"})
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(_as_text, na_action="ignore")
    table.to_csv(path, index=False, encoding=_ENCODING, quoting=csv.QUOTE_NONNUMERIC)


def is_results_file(path: Path) -> bool:
    """Tell whether `write_results` made a file."""
    try:
        # Opening a pipe would wait, and take its data.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_START)) == _START
    except OSError:
        return False


def _as_text(text: str) -> str:
    """Keep a cell on one line, and keep a spreadsheet from taking it for a formula."""
    line = " ".join(text.split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line
