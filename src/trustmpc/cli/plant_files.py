"""`trustmpc plant` and `trustmpc identify`, which write plant files."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

from trustmpc.cli.options import Columns, LogReading, Reading, option, switch
from trustmpc.cli.output import Outputs, paragraph
from trustmpc.cli.progress import show_progress
from trustmpc.errors import TrustMPCError

NewPlant = Annotated[Path, Argument(metavar="PLANT.toml", help="The file to write.")]


def plant(
    path: NewPlant = Path("plant.toml"),
    *,
    data: Path | None = option("FILE", "Take the series, the step and the usual values from here."),
    force: bool = switch("--force", "Replace the file if it exists."),
    reading: Reading,
) -> None:
    """Write a commented plant file to start from.

    A plant is the thing that is controlled. The file holds the default one, a store for each series
    of your data. Edit it, and give it to `trustmpc backtest` as --system.

    \b
    Example:
      trustmpc plant plant.toml --data load.csv
    """
    _check_new_plant(path, force, "data goes in --data")
    Outputs().check(data, reading.forecast_source, plant=path)
    if data is None and reading != Reading():
        raise TrustMPCError("the options for reading need a file to read; give --data")
    with show_progress() as tell:
        from trustmpc.evaluation.plant_choice import choose_plant
        from trustmpc.io.plant_file import plant_template
        from trustmpc.report.files import write_file
        from trustmpc.system import plants

        tell("Making the plant", None)
        series = None if data is None else reading.read(data)
        system = plants.storage(0.0) if series is None else choose_plant(series, None)[0]
    write_file(path, plant_template(system))
    todo = "Edit it" if series else "Edit it, and set nominal to your data's usual value"
    paragraph(f"Wrote {path}. {todo}. Then pass it to `trustmpc backtest` as --system.")
    for note in series.notes if series else ():
        paragraph(note, first="- ")


def identify(
    log: Annotated[Path, Argument(metavar="LOG", help="A CSV, Excel, Parquet or JSON file.")],
    path: NewPlant,
    *,
    output: list[str] = option("COLUMN", "A sensor. May be repeated.", ...),
    input: list[str] = option("COLUMN", "What the controller sets. May be repeated.", ...),
    actual: Columns = option("COLUMN", "A measured disturbance. May be repeated."),
    ambient: str | None = option(
        "COLUMN", "Where the outputs settle with no input, such as the outdoor temperature."
    ),
    order: int | None = option("N", "States for each output. Default: the best of 1 to 4."),
    dt: str | None = option("LENGTH", "The step, such as 15min, if the log has no dates."),
    force: bool = switch("--force", "Replace the file if it exists."),
    outputs: Annotated[Outputs, "report", "as_json"],
    reading: LogReading,
) -> None:
    """Fit a plant file to a log of sensors and inputs.

    The answer says how far each input moves each sensor, and how sure that is. For a heated house,
    `trustmpc heating` is simpler.

    \b
    Example:
      trustmpc identify log.csv tank.toml --output level --input pump
    """
    _check_new_plant(path, force, "the log comes first")
    outputs.check(log, plant=path)
    if ambient is not None and ambient not in (actual or ()):
        actual = [*(actual or ()), ambient]
    columns = [*output, *input, *(actual or ())]
    if len(set(columns)) < len(columns):
        raise TrustMPCError("a column is named twice; each is one output, input or actual")
    with show_progress() as tell:
        import numpy as np
        import pandas as pd

        from trustmpc.identification import identify as fit_log
        from trustmpc.io.plant_file import plant_template
        from trustmpc.report.files import write_file
        from trustmpc.report.fit import FitReport

        tell("Reading the log", None)
        series = replace(reading, actual=columns, forecast=["none"], cumulative=False).read(log)
        if (series.step is None) == (dt is None):
            fix = "has dates, which give its step; drop" if dt else "has no dates; give"
            raise TrustMPCError(f"{log} {fix} --dt, the length of a step")
        values = np.where(series.actual.interpolated, np.nan, series.actual)
        table = pd.DataFrame(values, columns=columns)
        y, u, channels = table[output], table[input], table[actual] if actual else None

        tell("Fitting models", None)
        fit = fit_log(y, u, channels, dt=dt or series.step or 0, order=order, ambient=ambient)
        low, high = u.min().tolist(), u.max().tolist()
        write_file(path, plant_template(fit.system(u_min=low, u_max=high)))
        notes = [
            f"Fitted on {len(table):,} steps. Missing values: {table.isna().sum().sum():,}.",
            f"In {path}, the input limits are the logged extremes and the set-point is the logged "
            "mean. Set them, and Q and R, before use.",
        ]
        result = FitReport(fit, table, log.name, series.times, notes)
        outputs.write(result, tell)
    flags = [word for name in actual or () for word in ("--actual", name)]
    command = shlex.join(["trustmpc", "backtest", str(log), "--system", str(path), *flags])
    outputs.answer(result, path, then=f"Next, to control it: {command}" if actual else "")


def _check_new_plant(path: Path, force: bool, where_data_goes: str) -> None:
    if path.suffix.lower() != ".toml":
        raise TrustMPCError(f"{path} is the file to write, so end it in .toml; {where_data_goes}")
    if path.exists() and not force:
        raise TrustMPCError(f"{path} exists; give another name, or --force to replace it")
