"""Backtest a grid of controllers, settings, scenarios and seeds."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Any

from trustmpc.checks import whole_number
from trustmpc.errors import TrustMPCError
from trustmpc.sweeps.dispatch import Dispatcher
from trustmpc.sweeps.grid import ParameterGrid
from trustmpc.sweeps.results import OWN_COLUMNS, Journal, Results

if TYPE_CHECKING:
    import pandas as pd


def sweep(
    controllers: Any,
    scenarios: Any,
    *,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    seeds: int | Iterable[int] | None = None,
    measures: Mapping[str, Callable[[Any], float]] | None = None,
    workers: int | None = None,
    executor: Any = None,
    journal: str | PathLike[str] | None = None,
    progress: bool | Callable[[int, int], object] = True,
) -> "pd.DataFrame":
    """Backtest every controller on every scenario, and return a row for each run.

    `controllers` are called as `build(system, **settings)`. `scenarios` are `Scenario`s, `Site`s,
    paths, or functions called as `make(**options, seed=seed)`. Each gets every combination of the
    values that it takes. `measures` add columns, each a function of a run. The rows are the same
    on any `workers` or `executor`, and a run that fails stops nothing. With a `journal`, only runs
    that are missing from it or have changed are done. docs/sweeps.md has the rest.

    >>> import trustmpc as tm
    >>> trusts = {"trust": [0.0, 0.5, 1.0]}
    >>> runs = tm.sweep(tm.Confident, tm.scenarios.white_noise, settings=trusts, seeds=20)
    >>> len(runs), float(runs.groupby("trust")["ratio"].mean().idxmin())
    (60, 0.5)
    """
    from rich.console import Console
    from rich.progress import Progress

    grid = ParameterGrid(controllers, scenarios, settings, options, seeds)
    workers = None if workers is None else whole_number("workers", workers, 1, 10_000)
    measures = {} if measures is None else measures
    if not isinstance(measures, Mapping) or not all(map(callable, measures.values())):
        raise TrustMPCError(f"measures is {measures!r}; pass a dict of functions of a Run")
    if clash := measures.keys() & OWN_COLUMNS:
        raise TrustMPCError(f"{min(clash)} is already a column; give the measure another name")

    console = Console(stderr=True)
    visible = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
    bar = Progress(console=console, transient=True, redirect_stdout=False)
    task, shown = bar.add_task(f"{grid.runs:,} runs", total=grid.runs), visible and progress is True
    draw = (lambda done, _: bar.update(task, completed=done)) if shown else lambda *_: None
    results = Results(grid, measures, log := None if journal is None else Journal(journal))
    with log.file if log else nullcontext(), bar if shown else nullcontext():
        Dispatcher(results, workers, executor).run(progress if callable(progress) else draw)
    return results.frame()
