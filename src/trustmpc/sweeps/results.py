"""Which runs are still to do, and the journal and the table of those that are done."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from trustmpc.errors import TrustMPCError
from trustmpc.sweeps.grid import ParameterGrid
from trustmpc.sweeps.hashing import SOURCE, content_hash, is_ours
from trustmpc.sweeps.site import Site
from trustmpc.sweeps.worker import FIGURES, Outcome, Task

OWN_COLUMNS = ("scenario", "seed", "controller", *FIGURES, "error", "notes")
_NUMERICAL_PACKAGES = ("clarabel", "daqp", "numba", "numpy", "pandas", "scipy")
_HEADER = b'{"trustmpc sweep journal": 1}\n'


class Journal:
    """One line of JSON for each finished run, under a hash of all that decided its result.

    Lines are only ever added, so a crash can spoil none but the last.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        try:
            self.file = Path(path).expanduser().open("a+b")
        except OSError as error:
            raise TrustMPCError(f"cannot open {path}: {error.strerror}; check the path") from None
        self.file.seek(0)
        if not _HEADER.startswith(start := self.file.read(len(_HEADER))):
            self.file.close()
            raise TrustMPCError(f"{path} exists and is not a sweep's journal; name another file")
        self.earlier: dict[str, Outcome] = {}
        line = b"\n"
        for line in self.file:
            with suppress(ValueError, TypeError):  # The run of a torn line is done again.
                key, *fields = json.loads(line)
                self.earlier[key] = Outcome(*fields)
        self.file.write(_HEADER[len(start) :] if line.endswith(b"\n") else b"\n")

    def add(self, key: str, outcome: Outcome) -> None:
        record = [key, outcome.figures, outcome.notes, outcome.seal]
        self.file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
        self.file.flush()


class Results:
    """Hands out a grid's runs one case at a time, and takes in their outcomes in any order."""

    def __init__(self, grid: ParameterGrid, measures: Mapping, journal: Journal | None) -> None:
        self.grid, self.measures, self.journal = grid, dict(measures), journal
        self.figures = np.full((grid.runs, len(FIGURES) + len(measures)), np.nan)
        self.errors: dict[int, str] = {}
        self.notes: dict[int, str] = {}
        self.left, self.reused = grid.runs, 0
        if journal:  # Hashed before any run can change the values that users' code refers to.
            shared = SOURCE, list(map(version, _NUMERICAL_PACKAGES)), list(measures.values())
            self._variant_keys = [content_hash(shared, v.build, v.settings) for v in grid.variants]
            self._family_keys = [content_hash(f.source, f.options) for f in grid.families]

    def record(self, task: Task, outcome: Outcome) -> None:
        """Take in a run's outcome. A failure is not journalled, so the next sweep tries again."""
        row, self.left = task.case * len(self.grid.variants) + task.variant.number, self.left - 1
        if outcome.error:
            self.errors[row] = outcome.error
            return
        if task.earlier and task.earlier.seal == outcome.seal:
            self.reused += 1
        elif self.journal:
            self.journal.add(task.key, outcome)
        self.figures[row] = outcome.figures
        if outcome.notes:
            self.notes[task.case] = outcome.notes

    def cases(self) -> Iterator[list[Task]]:
        """Yield the runs of each case that the journal cannot answer for."""
        cases = ((i, f, seed) for i, f in enumerate(self.grid.families) for seed in f.seeds)
        for case, (index, family, seed) in enumerate(cases):
            try:
                scenario = family.case(seed, self.grid.horizon)
            except TrustMPCError as error:
                for variant in self.grid.variants:
                    self.record(Task(case, None, variant), Outcome.failure(error))
                continue
            if not self.journal:
                yield [Task(case, scenario, variant) for variant in self.grid.variants]
                continue
            is_site, tasks = isinstance(family.source, Site), []
            case_key = content_hash(scenario) if is_site else f"{self._family_keys[index]} {seed} "
            # Users' code may read files, so what it builds is built again and compared.
            users_case = _is_users_code(family.source.system if is_site else family.source)
            for variant, key in zip(self.grid.variants, self._variant_keys, strict=True):
                key, sealed = case_key + key, users_case or _is_users_code(variant.build)
                task = Task(case, scenario, variant, key, sealed, self.journal.earlier.get(key))
                if task.earlier and not sealed:
                    self.record(task, task.earlier)
                else:
                    tasks.append(task)
            if tasks:
                yield tasks

    def frame(self) -> Any:
        """Return a row for each run: what it was, its figures, and its error if it failed."""
        import pandas as pd  # Workers start sooner without it.

        def column(values: Iterable[Any]) -> Any:
            listed = pd.Series(list(values), dtype=object)
            has_gaps = pd.api.types.infer_dtype(listed) == "integer" and listed.hasnans
            return (listed.astype("Int64") if has_gaps else listed.infer_objects()).array

        def text(values: Iterable[str | None]) -> Any:
            # A file's name may hold bytes that are not text, which pandas refuses.
            return pd.array([v and v.encode(errors="replace").decode() for v in values], "string")

        grid, taken = self.grid, {*OWN_COLUMNS, *self.measures}
        case, variant = np.divmod(np.arange(grid.runs), len(grid.variants))
        family = np.repeat(range(len(grid.families)), [len(f.seeds) for f in grid.families])[case]
        columns = {"scenario": text(f.name for f in grid.families)[family]}
        for name in grid.options:
            label = f"scenario_{name}" if name in taken or name in grid.settings else name
            columns[label] = column(f.options.get(name) for f in grid.families)[family]
        if grid.seeds is not None:
            columns["seed"] = column(seed for f in grid.families for seed in f.seeds)[case]
        columns["controller"] = text(v.name for v in grid.variants)[variant]
        for name in grid.settings:
            label = f"controller_{name}" if name in taken else name
            columns[label] = column(v.settings.get(name) for v in grid.variants)[variant]
        columns |= zip([*FIGURES, *self.measures], self.figures.T, strict=True)
        columns["error"] = text(map(self.errors.get, range(grid.runs)))
        if any(isinstance(f.source, Site) for f in grid.families):
            columns["notes"] = text(map(self.notes.get, range(case[-1] + 1)))[case]
        frame = pd.DataFrame(columns).astype({"steps": "Int64", "violations": "Int64"})
        frame.attrs["reused"] = self.reused
        return frame


def _is_users_code(maker: Any) -> bool:
    if isinstance(maker, partial):
        return _is_users_code(maker.func)
    return callable(maker) and not is_ours(getattr(maker, "__module__", None))
