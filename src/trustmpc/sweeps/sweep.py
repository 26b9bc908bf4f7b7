"""Backtest a grid of controllers, settings, scenarios and seeds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

from trustmpc.controllers.custom import AnyController
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation import Run
from trustmpc.scenarios import Scenario
from trustmpc.sweeps.dispatch import Dispatcher
from trustmpc.sweeps.grid import Grid
from trustmpc.sweeps.journal import Journal
from trustmpc.sweeps.ledger import Ledger
from trustmpc.sweeps.site import Site
from trustmpc.system.scalars import whole_number

if TYPE_CHECKING:
    import pandas as pd

Builder: TypeAlias = Callable[..., AnyController]
Source: TypeAlias = Scenario | Callable[..., Scenario] | Site | str | PathLike[str]
Progress: TypeAlias = Callable[[int, int], object]


def sweep(
    controllers: Builder | Iterable[Builder] | Mapping[str, Builder],
    scenarios: Source | Iterable[Source] | Mapping[str, Source],
    *,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    seeds: int | Iterable[int] | None = None,
    measures: Mapping[str, Callable[[Run], float]] | None = None,
    workers: int | None = None,
    executor: Any = None,
    journal: str | PathLike[str] | None = None,
    progress: bool | Progress = True,
) -> "pd.DataFrame":
    """Backtest every controller on every scenario, and return a row for each run.

    The rows and their values are the same however the work is spread. A run that fails gets its
    cause in the `error` column and stops nothing.

    Parameters
    ----------
    controllers
        Classes or functions, called as `build(system, **settings)`. A mapping names them. One
        that takes `period` gets the scenario's, unless it has its own.
    scenarios
        `Scenario`s, functions that return one, `Site`s or paths of files. A mapping names them.
    settings, options
        The values to try of each argument of the controllers, and of the scenario functions.
        Each gets every combination of the arguments that it takes.
    seeds
        The seeds, or how many, for the scenario functions that take `seed`.
    measures
        More columns, each a function from a `Run` to a number.
    workers
        The number of worker processes; with 1 everything runs in this process. The default is
        this process and, if there is enough work, one more for each other core.
    executor
        A `concurrent.futures` executor or a Dask client to use instead. It is left open.
    journal
        A file that records each finished run. With the same file again, only runs that are
        missing or whose inputs have changed are done. `attrs["reused"]` counts the others.
    progress
        Whether to show a bar on a terminal, or a function to call with (runs done, runs in all).

    Returns
    -------
    DataFrame
        Columns `scenario`, the options, `seed`, `controller` and the settings, in which order the
        rows also go. Then `steps`, `cost`, `optimal_cost`, `excess`, `ratio`, `violations`,
        `mean_trust`, the measures, `error` and, for files, the reader's `notes`.

    Examples
    --------
    >>> import trustmpc as tm
    >>> runs = tm.sweep(
    ...     tm.Confident, tm.scenarios.white_noise, settings={"trust": [0.0, 0.5, 1.0]}, seeds=20
    ... )
    >>> len(runs), float(runs.groupby("trust")["ratio"].mean().idxmin())
    (60, 0.5)
    """
    from trustmpc.sweeps.frame import OWN_COLUMNS, tidy  # Workers start sooner without pandas.

    grid = Grid(controllers, scenarios, settings, options, seeds)
    if workers is not None:
        workers = whole_number("workers", workers, 1, 10_000)
    measures = {} if measures is None else measures
    if not isinstance(measures, Mapping) or not all(map(callable, measures.values())):
        raise TrustMPCError(
            f"measures is {measures!r}; pass a dict from names to functions of a Run"
        )
    if clash := measures.keys() & OWN_COLUMNS:
        raise TrustMPCError(f"{min(clash)} is already a column; give the measure another name")

    with ExitStack() as stack:
        log = None if journal is None else stack.enter_context(closing(Journal(journal)))
        report = progress if callable(progress) else stack.enter_context(_bar(grid.runs, progress))
        ledger = Ledger(grid, dict(measures), log, report)
        Dispatcher(ledger, workers, executor).run()
    return tidy(ledger)


@contextmanager
def _bar(runs: int, wanted: bool) -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not wanted or not (find_spec("ipywidgets") if console.is_jupyter else console.is_terminal):
        yield lambda done, total: None
        return
    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Sweeping", total=runs)
        yield lambda done, total: bar.update(task, completed=done)
