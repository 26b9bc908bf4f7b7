"""Lay a sweep's results out as a tidy table."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.sweeps.jobs import FIGURES
from trustmpc.sweeps.ledger import Ledger
from trustmpc.sweeps.site import Site

OWN_COLUMNS = ("scenario", "seed", "controller", *FIGURES, "error", "notes")


def tidy(ledger: Ledger) -> pd.DataFrame:
    """Return a row for each run: what it was, its figures, and its error if it failed."""
    grid = ledger.grid
    case, variant = np.divmod(np.arange(grid.runs), len(grid.variants))
    family = np.repeat(np.arange(len(grid.families)), [len(f.seeds) for f in grid.families])[case]
    taken = {*OWN_COLUMNS, *ledger.measures}

    columns: dict[str, Any] = {"scenario": _text(f.name for f in grid.families)[family]}
    for name in grid.options:
        label = f"scenario_{name}" if name in taken or name in grid.settings else name
        columns[label] = _column(f.options.get(name) for f in grid.families)[family]
    if grid.seeds is not None:
        columns["seed"] = _column(seed for f in grid.families for seed in f.seeds)[case]
    columns["controller"] = _text(v.name for v in grid.variants)[variant]
    for name in grid.settings:
        label = f"controller_{name}" if name in taken else name
        columns[label] = _column(v.settings.get(name) for v in grid.variants)[variant]
    columns |= zip([*FIGURES, *ledger.measures], ledger.figures.T, strict=True)
    columns["error"] = _text(map(ledger.errors.get, range(grid.runs)))
    if any(isinstance(f.source, Site) for f in grid.families):
        columns["notes"] = _text(map(ledger.notes.get, range(grid.cases)))[case]

    frame = pd.DataFrame(columns).astype({"steps": "Int64", "violations": "Int64"})
    frame.attrs["reused"] = ledger.reused
    return frame


def _text(values: Iterable[str | None]) -> Any:
    # A file's name may hold bytes that are not text, which pandas refuses.
    valid = [text and text.encode(errors="backslashreplace").decode() for text in values]
    return pd.array(valid, dtype="string")


def _column(values: Iterable[Any]) -> Any:
    """Return an array in which whole numbers stay whole beside missing values."""
    listed = list(values)
    kinds = set(map(type, listed))
    whole = all(issubclass(kind, Integral) and kind is not bool for kind in kinds - {type(None)})
    if whole and type(None) in kinds:
        return pd.array(listed, dtype="Int64")
    return pd.Series(listed, dtype=object).infer_objects().array
