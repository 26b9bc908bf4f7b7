"""`trustmpc backtest`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from trustmpc.cli.answer import answer, settings_note
from trustmpc.cli.options import AsJson, PlantFile, Reading, ReportFile, Tuning
from trustmpc.cli.paths import check_output
from trustmpc.cli.progress import show_progress


def backtest(
    data: Annotated[
        Path, Argument(metavar="DATA", help="A CSV, Excel, Parquet or JSON file of actuals.")
    ],
    *,
    system: PlantFile = None,
    report: ReportFile = None,
    as_json: AsJson = False,
    tuning: Tuning,
    reading: Reading,
) -> None:
    """See how each controller would have done with your forecast.

    Columns are found by their names where that is unambiguous. The output says which were taken.
    """
    check_output(report, [data, system, reading.forecast_source])
    with show_progress() as tell:
        from trustmpc.evaluation.history import History
        from trustmpc.io.plant_choice import choose_plant
        from trustmpc.io.plant_file import read_plant
        from trustmpc.report import Report

        tell("Reading the data", None)
        given = None if system is None else read_plant(system)
        series = reading.read(data, tuning.horizon)
        plant, plant_notes = choose_plant(series, given, tuning.horizon)
        line_up = tuning.line_up(series.period, plant.k)
        result = Report(
            line_up.study(History.of(plant, series.actual, series.forecast), tell),
            title=data.name,
            channels=series.channels,
            times=series.times,
            notes=[*series.notes, *plant_notes, settings_note(line_up)],
        )
        if report:
            tell("Drawing the report", None)
            result.write(report)
    facts = {"columns": asdict(series.columns), "counts": asdict(series.counts)}
    answer(result, line_up, report, as_json, plant=system and str(system), **facts)
