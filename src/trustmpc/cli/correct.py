"""`trustmpc correct`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from trustmpc.cli.options import DataFile, Reading, Tuning, choose_period, option, settings_note
from trustmpc.cli.output import Outputs
from trustmpc.cli.progress import show_progress
from trustmpc.errors import TrustMPCError

if TYPE_CHECKING:
    from trustmpc.io import Series

# A prediction with its band takes about 100 bytes, and three times that as a row of --out.
MAX_PREDICTIONS, MAX_ROWS = 50_000_000, 20_000_000


def correct(
    data: DataFile,
    *,
    out: Path | None = option("CORRECTED.csv", "Write each prediction, with its 80% band."),
    origin: str | None = option(
        "STEP", "Predict only once a period, at a time such as 12:00 or a step from 0."
    ),
    lower: float | None = option("VALUE", "Predict no less. Default: 0 if no actual is negative."),
    upper: float | None = option("VALUE", "Predict no more, such as a wind farm's capacity."),
    outputs: Annotated[Outputs, "report", "as_json"],
    tuning: Annotated[Tuning, "horizon", "period"],
    reading: Reading,
) -> None:
    """Correct your forecasts, and see what each is worth.

    It replays your history, and corrects each forecast from the errors seen until then. Columns
    are found by name. If the answer names the wrong ones, use --actual and --forecast.

    \b
    Example:
      trustmpc correct load.csv --out corrected.csv --report worth.html
    """
    outputs, horizon = replace(outputs, out=out), tuning.horizon
    outputs.check(data, reading.forecast_source)
    with show_progress() as tell:
        from trustmpc.evaluation.worth import Worth
        from trustmpc.report.worth import BAND, WorthReport

        tell("Reading the data", None)
        series = reading.read(data, horizon)
        if (count := series.actual.size * horizon) > (most := MAX_ROWS if out else MAX_PREDICTIONS):
            raise TrustMPCError(
                f"that is {count:,} predictions, over the limit of {most:,}; use fewer "
                "steps or channels, or a shorter --horizon"
            )
        period = choose_period(tuning.period, series.period, len(series.sources))
        worths, notes = {}, [*series.notes, settings_note(horizon, period)]
        step = None if origin is None else _origin_step(origin, period, series)
        if step is not None:
            first = f"step {step:,}" if series.starts is None else series.starts[step]
            notes.append(f"Predictions are made and scored once a period, first at {first}.")
        never_negative = (series.actual.min(axis=0) >= 0) & (lower is None)
        if never_negative.any():
            notes.append("Predictions are kept at 0 or more, like the actuals; see --lower.")
        for c, channel in enumerate(series.channels):
            tell(f"Correcting {channel}", c / len(series.channels))
            options = {"origin": step, "lower": 0.0 if never_negative[c] else lower, "upper": upper}
            worths[channel] = Worth.of(
                series.actual, series.sources, c, horizon, period, quantiles=BAND, **options
            )
        result = WorthReport(worths, series.times, data.name, notes)
        outputs.write(result, tell)
    settings = {
        "horizon": horizon,
        "period": period,
        "origin": step,
        "lower": lower,
        "upper": upper,
    }
    columns, counts = asdict(series.columns), asdict(series.counts)
    outputs.answer(result, settings=settings, columns=columns, counts=counts, notes=notes)


def _origin_step(text: str, period: int | None, series: "Series") -> int:
    """Return the step that --origin names, counted from the data's first."""
    from trustmpc.timeline.schedules import minute_of_day

    if period is None:
        raise TrustMPCError("--origin is a step of the period, but there is none; pass --period")
    steps = min(period, len(series.actual))
    if ":" in text and series.starts is not None:
        minutes = (60 * series.starts.hour + series.starts.minute)[:steps].tolist()
        if (minute := minute_of_day("--origin", text)) in minutes:
            return int(minutes.index(minute))
    elif text.isdecimal() and int(text) < steps:
        return int(text)
    clock = "" if series.starts is None else ", or the time at which one of those steps starts"
    raise TrustMPCError(f"--origin is {text!r}; pass a step from 0 to {steps - 1:,}{clock}")
