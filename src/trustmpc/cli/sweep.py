"""`trustmpc sweep`."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument

from trustmpc.cli.options import PLANT_HELP, Pricing, Reading, Tuning, option
from trustmpc.cli.output import Outputs, say
from trustmpc.cli.progress import show_progress
from trustmpc.errors import TrustMPCError

if TYPE_CHECKING:
    from trustmpc.controllers.nesting import AnyController
    from trustmpc.system import LinearSystem

SOME_FAILED = 3
MOST_FAILURES = 20
DEFAULT_PLANT_NOTE = "Each site has the default plant, an ideal store. Give your own with --system."
_DATA = (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".json", ".jsonl")


@dataclass(frozen=True)
class Tunings:
    """Settings to try in every combination (repeat each for more values)"""

    horizon: list[int] | None = option("STEPS", "How far ahead to look. Default: 24.")
    slack: list[float] | None = option("SHARE", "How much more than LQR it may cost. Default: 0.1.")
    allowance: list[float] | None = option("COST", "A further cost that may be risked. Default: 0.")

    @property
    def settings(self) -> dict[str, list[Any]]:
        horizons = self.horizon or [Tuning.horizon]
        given = {"horizon": horizons, "slack": self.slack, "allowance": self.allowance}
        return {name: list(dict.fromkeys(values)) for name, values in given.items() if values}

    def controllers(self, tuning: Tuning) -> dict[str, Any]:
        """Return a builder for each controller of the line-up. Bad settings are refused here."""
        from trustmpc.system import plants

        settings = self.settings
        for values in product(*settings.values()):
            line_up = replace(tuning, **dict(zip(settings, values, strict=True))).line_up(None)
            subject, *rivals = line_up.controllers(plants.storage(0.0))
        return {
            subject: partial(_subject, tuning),
            **{name: partial(_rival, name) for name in rivals},
        }


def _subject(
    tuning: Tuning,
    system: "LinearSystem",
    period: int | None,
    sources: tuple[str, ...] | None,
    **settings: Any,
) -> "AnyController":
    line_up = replace(tuning, **settings).line_up(period, system.k * len(sources or [None]))
    return next(iter(line_up.controllers(system, sources).values()))


def _rival(name: str, system: "LinearSystem", horizon: int) -> "AnyController":
    return Tuning(horizon, no_guard=True).line_up(None).controllers(system)[name]


def sweep(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="A file for each site, or folders of them.")
    ],
    *,
    system: Path | None = option("PLANT.toml", PLANT_HELP),
    out: Path = option("OUT.csv", "The results, a row for each run.", Path("sweep.csv")),
    journal: Path | None = option("FILE", "The record of finished runs. Default: OUT.csv.journal."),
    workers: int | None = option("COUNT", "Processes to use. Default: all cores."),
    scheduler: str | None = option("ADDRESS", "Run on this Dask cluster."),
    outputs: Annotated[Outputs, "report"],
    tuning: Annotated[Tuning, "period", "no_guard"],
    tunings: Tunings,
    pricing: Pricing,
    reading: Reading,
) -> None:
    """Backtest many sites and settings at once.

    Each file is a site, which is run as by `trustmpc backtest`. A bad file is reported and stops
    nothing. After an interruption, the same command goes on from where it was.

    \b
    Example:
      trustmpc sweep sites/ --slack 0.05 --slack 0.2 --report fleet.html
    """
    outputs, journal = replace(outputs, out=out), journal or Path(f"{out}.journal")
    with show_progress() as tell:
        from trustmpc import sweeps
        from trustmpc.io.plant_file import read_plant
        from trustmpc.report.fleet import Fleet, is_results_file

        # A second `trustmpc sweep *.csv` also names what the first one wrote.
        files = [f for f in _files(data) if not (is_results_file(f) or f.suffix == ".journal")]
        others = [file.resolve() for file in reading.forecast_source or ()]
        others += [pricing.price_source.resolve()] if pricing.price_source else []
        files = [file for file in files if file.resolve() not in others]
        if not files:
            raise TrustMPCError("found no data files; name some, or a folder that holds them")
        outputs.check(files, system, others, journal=journal)
        if out.is_file() and out.stat().st_size and not is_results_file(out):
            raise TrustMPCError(f"{out} exists and is not a sweep's results; give another --out")

        horizon = max(tunings.settings["horizon"])
        plant = None if system is None else read_plant(system)
        sites = {
            name: sweeps.Site(file, plant, horizon=horizon, **vars(pricing), **reading.keywords)
            for name, file in zip(_short_names(files), files, strict=True)
        }
        controllers = tunings.controllers(tuning)
        with _cluster(scheduler) as client:
            tell("Waiting for the first run", None)
            runs = sweeps.sweep(
                controllers,
                sites,
                settings=tunings.settings,
                workers=workers,
                executor=client,
                journal=journal,
                progress=lambda done, total: tell(f"Done {done:,} of {total:,} runs", done / total),
            )
        notes = [] if system else [DEFAULT_PLANT_NOTE]
        fleet = Fleet(runs, list(tunings.settings), "lqr", notes)
        outputs.write(fleet, tell)
    outputs.answer(fleet)
    for failure in fleet.failures[:MOST_FAILURES]:
        say(f"Failed: {failure}")
    if len(fleet.failures) > MOST_FAILURES:
        say(f"The results file lists {len(fleet.failures) - MOST_FAILURES:,} more failures.")
    if reused := runs.attrs["reused"]:
        say(f"Took {reused:,} of {len(runs):,} runs from {journal}")
    if fleet.failures:
        raise typer.Exit(1 if runs["error"].notna().all() else SOME_FAILED)


def _files(data: list[Path]) -> list[Path]:
    """List each file once. Hidden files and Excel's lock files in a folder are not data."""
    found: dict[Path, Path] = {}
    for path in data:
        files = [path]
        if path.is_dir():
            inside = (f for f in sorted(path.iterdir()) if not f.name.startswith((".", "~$")))
            files = [f for f in inside if f.suffix.lower() in _DATA]
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _short_names(files: list[Path]) -> list[str]:
    """Name files without the folders that they all share."""
    paths = [file.parent.resolve() / file.name for file in files]
    if len({path.anchor for path in paths}) > 1:
        return [path.as_posix() for path in paths]
    shared = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(shared).as_posix() for path in paths]


def _cluster(scheduler: str | None) -> AbstractContextManager[Any]:
    if not scheduler:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise TrustMPCError("--scheduler needs Dask; install trustmpc[dask]") from None
    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TrustMPCError(
            f"cannot reach a Dask scheduler at {scheduler} ({error}); check the address"
        ) from None
