"""`trustmpc backtest` and `trustmpc demo`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from trustmpc.cli.live import save_for_live
from trustmpc.cli.options import (
    PLANT_HELP,
    DataFile,
    Pricing,
    Reading,
    Tuning,
    option,
    settings_note,
)
from trustmpc.cli.output import Outputs
from trustmpc.cli.progress import show_progress

if TYPE_CHECKING:
    from trustmpc.evaluation.line_up import LineUp

DEMO_NOTES = (
    "The data is generated: 12 weeks of hourly load in MW. Its forecast is good for four weeks, "
    "10% too high for the next four, and then half a day late.",
    "The plant is one ideal store that smooths the load (A = B = R = 1, Q = 0.1, E = -1).",
)


def backtest(
    data: DataFile,
    *,
    system: Path | None = option("PLANT.toml", PLANT_HELP),
    outputs: Outputs,
    pricing: Pricing,
    tuning: Tuning,
    reading: Reading,
) -> None:
    """Compare controllers on your plant and your data.

    It replays your history, and says what trustmpc's controller, Adaptive, would have saved and
    what your forecast adds. Columns are found by name. If the answer names the wrong ones, use
    --actual and --forecast.

    \b
    Example:
      trustmpc backtest load.csv --system plant.toml --report report.html
    """
    outputs.check(data, system, reading.forecast_source, pricing.price_source)
    with show_progress() as tell:
        from trustmpc.evaluation.history import History
        from trustmpc.evaluation.plant_choice import choose_plant
        from trustmpc.io.plant_file import read_plant
        from trustmpc.io.prices import input_prices
        from trustmpc.report import Report

        tell("Reading the data", None)
        given = None if system is None else read_plant(system)
        series = reading.read(data, tuning.horizon)
        price = None
        if pricing != Pricing():
            series, price = input_prices(data, series, given, **vars(pricing), **reading.keywords)
        plant, plant_notes = choose_plant(series, given, tuning.horizon)
        if plant.dt is None and series.step:
            plant = plant.replace(dt=series.step)
        line_up = tuning.line_up(series.period, plant.k * max(len(series.sources), 1))
        notes = [*series.notes, *plant_notes, settings_note(line_up.horizon, line_up.period)]
        if series.columns.prices and system is None:
            notes.append("The file has prices. For a battery's saving in money: trustmpc battery.")
        result = Report(
            line_up.study(History.of(plant, series.actual, series.forecast, price=price), tell),
            title=data.name,
            channels=series.channels,
            times=series.times,
            notes=notes,
        )
        outputs.write(result, tell)
        if outputs.save:
            save_for_live(result.study.run.controller, outputs.save, series, given)
    facts: dict[str, Any] = {"settings": _settings(line_up), "plant": system and str(system)}
    facts |= {"columns": asdict(series.columns), "counts": asdict(series.counts)}
    outputs.answer(result, **facts, notes=notes)


def demo(*, outputs: Annotated[Outputs, "report", "as_json"], tuning: Tuning) -> None:
    """See it work, on a forecast that goes bad.

    It needs no file. A store smooths a generated load, whose forecast is good, then biased, then
    broken. The answer says how each controller did.

    \b
    Example:
      trustmpc demo --report demo.html
    """
    outputs.check()
    with show_progress() as tell:
        from trustmpc import scenarios
        from trustmpc.evaluation.history import History
        from trustmpc.report import Report

        scenario = scenarios.storage()
        system = scenario.system.replace(
            state_names="stored energy (MWh)", input_names="supply above nominal (MW)"
        )
        line_up = tuning.line_up(scenario.period)
        result = Report(
            line_up.study(History.of(system, scenario.actual, scenario.forecast), tell),
            title="Demo: a load forecast that is good, then biased, then broken",
            channels=["load (MW)"],
            notes=[*DEMO_NOTES, settings_note(line_up.horizon, line_up.period)],
        )
        outputs.write(result, tell)
    then = "Next, on your own data: trustmpc backtest DATA.csv --report report.html"
    outputs.answer(result, then=then, settings=_settings(line_up), notes=result.notes)


def _settings(line_up: "LineUp") -> dict[str, Any]:
    return {name: value for name, value in vars(line_up).items() if name != "baseline"}
