"""`trustmpc correct`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from trustmpc.cli.options import (
    AsJson,
    DataFile,
    Horizon,
    Period,
    Reading,
    ReportFile,
    choose_period,
    option,
    settings_note,
)
from trustmpc.cli.output import answer, check_outputs
from trustmpc.cli.progress import show_progress
from trustmpc.errors import TrustMPCError

# A prediction with its band takes about 100 bytes, and three times that as a row of --out.
MAX_PREDICTIONS, MAX_ROWS = 50_000_000, 20_000_000


def correct(
    data: DataFile,
    *,
    out: Annotated[
        Path | None, option("CORRECTED.csv", "Also write each prediction, with its band.")
    ] = None,
    report: ReportFile = None,
    as_json: AsJson = False,
    horizon: Horizon = 24,
    period: Period = None,
    lower: Annotated[
        float | None, option("VALUE", "The least possible. Default: 0 if no actual is negative.")
    ] = None,
    upper: Annotated[
        float | None, option("VALUE", "The most possible, such as a capacity.")
    ] = None,
    reading: Reading,
) -> None:
    """Correct your forecasts, and see what each is worth.

    It needs no plant. Columns are found by their names, and the output says which were taken.
    """
    check_outputs([data, reading.forecast_source], report=report, out=out)
    with show_progress() as tell:
        from trustmpc.evaluation.worth import Worth
        from trustmpc.report.files import write_csv
        from trustmpc.report.worth import BAND, WorthReport

        tell("Reading the data", None)
        series = reading.read(data, horizon)
        if (count := series.actual.size * horizon) > (most := MAX_ROWS if out else MAX_PREDICTIONS):
            raise TrustMPCError(
                f"that is {count:,} predictions, over the limit of {most:,}; use fewer "
                "steps or channels, or a shorter --horizon"
            )
        period = choose_period(period, series.period, len(series.sources))
        worths, notes = {}, [*series.notes, settings_note(horizon, period)]
        never_negative = (series.actual.min(axis=0) >= 0) & (lower is None)
        if never_negative.any():
            notes.append("Where no actual is negative, no prediction is; --lower -inf allows it.")
        for c, channel in enumerate(series.channels):
            tell(f"Correcting {channel}", c / len(series.channels))
            bounds = {"lower": 0.0 if never_negative[c] else lower, "upper": upper}
            worths[channel] = Worth.of(
                series.actual, series.sources, c, horizon, period, quantiles=BAND, **bounds
            )
        result = WorthReport(worths, series.times)
        page = result.page(data.name, notes)
        if report:
            tell("Drawing the report", None)
            page.write(report)
        if out:
            tell("Writing the predictions", None)
            write_csv(out, result.frame())
    summary = {
        "steps": result.steps,
        "channels": result.summary(),
        "settings": {"horizon": horizon, "period": period, "lower": lower, "upper": upper},
        "columns": asdict(series.columns),
        "counts": asdict(series.counts),
        "notes": notes,
    }
    answer(summary if as_json else page, report, out)
