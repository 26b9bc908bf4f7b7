"""Which runs are still to do, and the results of those that are done."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from trustmpc.errors import TrustMPCError
from trustmpc.scenarios import Scenario
from trustmpc.sweeps.fingerprint import fingerprint, library_fingerprint
from trustmpc.sweeps.grid import Family, Grid
from trustmpc.sweeps.jobs import FIGURES, Job, Outcome, Task
from trustmpc.sweeps.journal import Journal
from trustmpc.sweeps.origins import is_ours
from trustmpc.sweeps.site import Site


class Ledger:
    """Hands out a grid's jobs one at a time, and takes in their outcomes in any order.

    Attributes
    ----------
    figures
        Shape (runs, figures + measures), NaN for a run that failed.
    errors, notes
        By row and by case.
    done, reused
        The numbers of runs that have a result, and that took it from the journal.
    """

    def __init__(
        self,
        grid: Grid,
        measures: Mapping[str, Callable[..., float]],
        journal: Journal | None,
        progress: Callable[[int, int], object],
    ) -> None:
        self.grid, self.measures, self.journal, self.progress = grid, measures, journal, progress
        self.figures = np.full((grid.runs, len(FIGURES) + len(measures)), np.nan)
        self.errors: dict[int, str] = {}
        self.notes: dict[int, str] = {}
        self.done = self.reused = 0
        # Hashed before any run can change the values that users' code refers to.
        self._variant_keys = [
            fingerprint(library_fingerprint(), v.build, v.settings, list(measures.values()))
            for v in (grid.variants if journal else [])
        ]
        self._family_keys = [fingerprint(*_decisive(f)) for f in (grid.families if journal else [])]
        self._users_variants = [_is_users_code(v.build) for v in grid.variants]

    @property
    def left(self) -> int:
        return self.grid.runs - self.done

    def record(self, task: Task, outcome: Outcome) -> None:
        """Take in a run's outcome. A failure is not journalled, so the next sweep tries again."""
        if outcome.error:
            self.errors[task.row] = outcome.error
        else:
            if task.earlier and task.earlier.seal == outcome.seal:
                self.reused += 1
            elif self.journal:
                self.journal.add(task.key, outcome)
            self.figures[task.row] = outcome.figures
            if outcome.notes:
                self.notes[task.row // len(self.grid.variants)] = outcome.notes
        self.done += 1
        self.progress(self.done, self.grid.runs)

    def jobs(self) -> Iterator[Job]:
        """Yield the runs of each case that the journal cannot answer for."""
        variants, horizon = self.grid.variants, self.grid.horizon
        cases = ((i, f, seed) for i, f in enumerate(self.grid.families) for seed in f.seeds)
        for case, (index, family, seed) in enumerate(cases):
            tasks = [Task(case * len(variants) + v.number, v) for v in variants]
            try:
                scenario = _scenario(family, seed, horizon)
            except TrustMPCError as error:
                for task in tasks:
                    self.record(task, Outcome.failure(error))
                continue
            if self.journal:
                content = scenario if isinstance(family.source, Site) else seed
                key = fingerprint(self._family_keys[index], content)
                tasks = list(self._look_up(self.journal, tasks, key, family))
            if tasks:
                yield Job(case, scenario, tasks)

    def _look_up(
        self, journal: Journal, tasks: list[Task], case_key: str, family: Family
    ) -> Iterator[Task]:
        # Users' code may read files, so what it builds is built again and compared.
        source = family.source
        users_case = _is_users_code(source.system if isinstance(source, Site) else source)
        for row, variant, *_ in tasks:
            key = case_key + self._variant_keys[variant.number]
            sealed, earlier = users_case or self._users_variants[variant.number], journal.find(key)
            task = Task(row, variant, key, sealed, earlier)
            if earlier and not sealed:
                self.record(task, earlier)
            else:
                yield task


def _scenario(family: Family, seed: int | None, horizon: int) -> Scenario | Callable[[], Scenario]:
    if isinstance(family.source, Scenario):
        return family.source
    if isinstance(family.source, Site):
        return family.source.load(horizon)
    return partial(family.source, **family.options, **({} if seed is None else {"seed": seed}))


def _decisive(family: Family) -> tuple[Any, ...]:
    """Return what decides a family's data. A site is hashed when its files are loaded."""
    return () if isinstance(family.source, Site) else (family.source, family.options)


def _is_users_code(maker: Any) -> bool:
    if isinstance(maker, partial):
        return _is_users_code(maker.func)
    return callable(maker) and not is_ours(getattr(maker, "__module__", None))
