"""`trustmpc heating`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Argument

from trustmpc.cli.options import EnergyPrices, LogReading, option, switch
from trustmpc.cli.output import Outputs
from trustmpc.cli.progress import show_progress
from trustmpc.errors import TrustMPCError


@dataclass(frozen=True)
class HouseColumns:
    """The log's columns, where their headers do not tell"""

    indoor: str | None = option("COLUMN", "The indoor temperature, in °C.")
    used: str | None = option("COLUMN", "The heater's power or energy.")
    outdoor: str | None = option("COLUMN", "The outdoor temperature, in °C.")
    solar: str | None = option("COLUMN", "The sunshine in any unit, or `none`.")
    unit: str | None = option("UNIT", "The unit of --used, such as kW or Wh, if the log has none.")
    cumulative: bool | None = switch(
        "--cumulative/--no-cumulative", "Whether --used is a meter's running total.", None
    )


def heating(
    log: Annotated[
        Path,
        Argument(metavar="LOG", help="Indoor and outdoor temperatures, and the heater's power."),
    ],
    *,
    comfort: str = option("SCHEDULE", "Your set-point in °C, or as in '06:00=21,22:00=18'.", "21"),
    above: float = option("DEGREES", "How much warmer than that the house may be made.", 2.0),
    tariff: Path | None = option(
        "FILE", "Your tariff, as TOML or Utility Rate Database JSON, or `night` to try one."
    ),
    published: str | None = option(
        "HH:MM", "When the next day's prices come out. Default: they are known a day ahead."
    ),
    cop: str = option(
        "COP[,RISE]",
        "A heat pump's kWh of heat for each kWh used: a number, or its value at 0 °C and its rise "
        "for each degree outdoors.",
        "1",
    ),
    cooling: bool = switch("--cooling", "The equipment cools, so the house is made colder."),
    power: float | None = option("KW", "The most that it can draw. Default: the most in the log."),
    step: str = option("LENGTH", "How often the set-point is chosen.", "1h"),
    prices: Annotated[EnergyPrices, "buy", "price_source", "price_unit"],
    outputs: Outputs,
    columns: HouseColumns,
    reading: LogReading,
) -> None:
    """See what heating in cheap hours would save.

    It needs a log of the indoor and outdoor temperatures and the heater's power. Columns are
    found from their headers, and the answer says which were taken.

    \b
    Example:
      trustmpc heating log.csv --comfort 06:00=21,22:00=18 --tariff night
    """
    if tariff and prices.buy:
        raise TrustMPCError("a tariff has its own prices; leave out --buy")
    outputs.check(log, tariff, prices.price_source)
    schedule = (
        comfort if "=" in comfort else _numbers("--comfort", comfort, "21 or '06:00=21,22:00=18'")
    )
    cops = _numbers("--cop", cop, "3 or 3,0.07")
    with show_progress() as tell:
        import pandas as pd

        from trustmpc import heating as package
        from trustmpc import live
        from trustmpc.heating.backtest import replay_log
        from trustmpc.io.house_log import read_house_log
        from trustmpc.report.heating import HeatingReport
        from trustmpc.system.arguments import seconds
        from trustmpc.tariffs import Tariff
        from trustmpc.timeline.schedules import minute_of_day

        tell("Reading the log", None)
        terms = None if tariff is None else Tariff.read(tariff)
        read = read_house_log(
            log,
            {name: getattr(columns, name) for name in ("indoor", "used", "outdoor", "solar")},
            unit=columns.unit,
            buy=prices.buy,
            named=None if terms is None else terms.names,
            price_source=prices.price_source,
            price_unit=prices.price_unit,
            step=pd.Timedelta(seconds=seconds(step)),
            reading=replace(reading, cumulative=columns.cumulative).keywords,
        )
        if terms is not None:
            terms.refuse_scaling(read.converted)
        tell("Fitting the house, and running it", None)
        measured, dt = read.measured, read.step.total_seconds()
        house = package.identify(**measured, dt=dt, cop=cops, cooling=cooling)
        controller = package.Adaptive(house, schedule, above, power=power, tariff=terms)
        known = (
            None if published is None else int(60 * minute_of_day("--published", published) // dt)
        )
        run = replay_log(controller, measured, read.prices, known)
        result = HeatingReport(run, measured, log.name, read.notes)
        outputs.write(result, tell)
        if outputs.save:  # Not the copy that ran: that has taken the model's answers for data.
            live.save(controller, outputs.save, measured.index[-1] + read.step)
    outputs.answer(result)


def _numbers(name: str, text: str, example: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise TrustMPCError(f"{name} is {text!r}; give it as in {example}") from None
