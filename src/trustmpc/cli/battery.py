"""`trustmpc battery`."""

import math
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from trustmpc.cli.live import save_for_live
from trustmpc.cli.options import Columns, EnergyPrices, Reading, option, switch
from trustmpc.cli.output import Outputs
from trustmpc.cli.progress import Tell, show_progress
from trustmpc.errors import TrustMPCError

if TYPE_CHECKING:
    import pandas as pd

    from trustmpc.battery import Battery, Tariff
    from trustmpc.battery.history import History
    from trustmpc.battery.study import LineUp, Outcome, Study
    from trustmpc.io.meter import Meter
    from trustmpc.timeline.series import Series

DEMO_CAPACITY, DEMO_POWER, DEMO_PUBLISHED = 10.0, 5.0, "13:00"
DEMO_NOTE = (
    "The data is generated: a year of a home with solar panels, a solar forecast, and hourly "
    "prices that at times go below zero."
)
MOST_SIZES, MOST_TARIFFS = 20, 20
# A worker takes a few seconds to start, which is about as long as a case with this many steps.
WORTH_WORKERS = 20_000


@dataclass(frozen=True)
class Ratings:
    """The battery (give at least --capacity and --power)"""

    capacity: list[float] | None = option("KWH", "What it holds. Repeat to compare sizes.")
    power: float | None = option("KW", "Its greatest charging power.")
    discharge_power: float | None = option("KW", "The same for discharging. Default: --power.")
    efficiency: float = option("SHARE", "The share of what it draws that it gives back.", 0.9)
    minimum: float = option("KWH", "A reserve that is never used.", 0.0)
    wear: float = option("PRICE", "The cost of wear, for each kWh that it delivers.", 0.0)
    self_discharge: float = option("SHARE", "The share of its energy lost in an hour.", 0.0)
    import_limit: float | None = option("KW", "The most that the site may take from the grid.")
    export_limit: float | None = option("KW", "The most that the site may feed into the grid.")
    curtail: bool = switch("--curtail", "Turn solar power down while exports would cost money.")
    modes: str | None = option(
        "LIST",
        "The commands that your inverter takes, out of normal,hold,charge,discharge,no_charge,cap. "
        "Default: no restriction.",
    )

    def batteries(self, dt: Any) -> list["Battery"]:
        """Return a battery of each capacity. The demo has a size of its own."""
        from trustmpc.battery.site import Battery, check_ratings

        ratings = vars(self).copy()
        ratings["power"] = DEMO_POWER if self.power is None else self.power
        capacities = dict.fromkeys(ratings.pop("capacity") or [DEMO_CAPACITY])
        if len(capacities) > MOST_SIZES:
            raise TrustMPCError(f"there are {len(capacities)} capacities; give up to {MOST_SIZES}")
        return [check_ratings(Battery(capacity, dt=dt, **ratings)) for capacity in capacities]


@dataclass(frozen=True)
class MeterColumns:
    """The meter's columns, where their headers do not tell"""

    load: Columns = option("COLUMN", "What the site used, or a sum such as T1+T2. Repeats add up.")
    solar: Columns = option("COLUMN", "What its panels produced, written like --load, or `none`.")
    unit: str | None = option("UNIT", "The load's unit, such as kW or Wh, if the file states none.")


@dataclass(frozen=True)
class Control:
    """How the battery is run"""

    published: str | None = option(
        "HH:MM", "When the next day's prices come out. Default: they are known as far as it plans."
    )
    charge: list[str] | None = option(
        "HH:MM-HH:MM", "When you charge from the grid today. Default: never, only from solar power."
    )
    horizon: int | None = option("STEPS", "How far ahead to plan. Default: a day.")
    slack: float = option(
        "SHARE",
        "How much may be lost against the way that you run it today, as a share of what you would "
        "pay and earn that way.",
        0.02,
    )
    allowance: float = option("CHARGES", "How many full charges may be risked on top of that.", 1.0)

    def line_up(self) -> "LineUp":
        from trustmpc.battery.study import LineUp
        from trustmpc.timeline.schedules import read_hours

        windows = [read_hours("--charge", window) for window in self.charge or ()]
        charging = reduce(or_, windows) if windows else None
        return LineUp(self.horizon, self.slack, self.allowance, charging)


def battery(
    data: Annotated[
        Path | None,
        Argument(metavar="DATA", help="A file of load, and of solar power and prices if any."),
    ] = None,
    *,
    demo: bool = switch("--demo", "Use a generated home, and no file."),
    tariff: list[Path] | None = option(
        "FILE",
        "Your tariff, as TOML or Utility Rate Database JSON, or an example such as `night`. "
        "Repeat to compare.",
    ),
    cost: float | None = option("PER_KWH", "The battery's price for each kWh. Gives the payback."),
    ratings: Ratings,
    prices: EnergyPrices,
    outputs: Outputs,
    control: Control,
    columns: MeterColumns,
    reading: Reading,
) -> None:
    """See what a battery would save on your bill.

    From your meter's file and your prices, it gives the yearly saving and the payback. Columns
    and their units are found from the headers, and the answer says which were taken.

    \b
    Examples:
      trustmpc battery --demo --tariff night --cost 400
      trustmpc battery home.csv --capacity 10 --power 5 --tariff mine.toml
    """
    if demo == (data is not None):
        raise TrustMPCError("give either a file, as in `trustmpc battery DATA.csv`, or --demo")
    if data and (not ratings.capacity or ratings.power is None):
        raise TrustMPCError("give the battery's size, as in --capacity 10 --power 5 (kWh and kW)")
    if tariff and (prices.buy or prices.sell):
        raise TrustMPCError("a tariff has its own prices; leave out --buy and --sell")
    if cost is not None and not 0.0 < cost < math.inf:
        raise TrustMPCError(f"--cost is {cost:g}; give the price of a kWh of capacity, such as 500")
    if reading.actual:
        raise TrustMPCError("a battery's actuals are named by --load and --solar, not --actual")
    outputs.check(data, tariff, prices.price_source, reading.forecast_source)
    published = control.published or (DEMO_PUBLISHED if demo else None)
    with show_progress() as tell:
        from trustmpc.io import read_meter
        from trustmpc.report.bills import BillReport
        from trustmpc.report.opening import check_size, opening, totals

        tell("Reading the data", None)
        tariffs, line_up = _tariffs(tariff or []), control.line_up()
        names = [*dict.fromkeys(name for each in tariffs for name in each.names)]
        source = _demo_table() if data is None else data
        keywords = vars(prices) | vars(columns) | reading.keywords
        meter = read_meter(
            source, **keywords, horizon=control.horizon, prices=names if tariffs else None
        )
        for each in tariffs:
            each.refuse_scaling(meter.converted)
        sites = ratings.batteries(meter.series.step)
        check_size(meter, [site.capacity for site in sites])
        histories = [_history(meter, sites[0], each, published) for each in tariffs or (None,)]
        cases = [h.replace(site=site, stored=site.minimum) for h in histories for site in sites]
        study, outcomes = _compare(line_up, cases, tell)
        series = _on_tariff_clock(meter.series, histories[0].tariff)
        result = BillReport(
            study,
            outcomes,
            "Demo: a home on hourly prices" if data is None else data.name,
            series.times,
            tariffs,
            meter.currency,
            cost,
            published,
            [] if demo else [*opening(meter)],
            [DEMO_NOTE] if demo else series.notes,
        )
        outputs.write(result, tell)
        if outputs.save:
            save_for_live(study.run.controller, outputs.save, series, _prepare_for_live(study))
    then = "Next, on your own data: trustmpc battery DATA.csv --capacity KWH --power KW"
    outputs.answer(result, then=then if demo else "", read=totals(meter))


def _demo_table() -> "pd.DataFrame":
    from trustmpc.battery.demo import demo_table  # It takes a second to import.

    return demo_table()


def _tariffs(paths: list[Path]) -> list["Tariff"]:
    """Read some tariffs. If two have the same name, all go by those of their files."""
    from trustmpc.tariffs import Tariff

    paths = [*dict.fromkeys(paths)]
    if len(paths) > MOST_TARIFFS:
        raise TrustMPCError(f"there are {len(paths)} tariffs; give up to {MOST_TARIFFS}")
    tariffs = [Tariff.read(path) for path in paths]
    if len({tariff.name for tariff in tariffs}) == len(tariffs):
        return tariffs
    return [tariff.replace(name=str(path)) for tariff, path in zip(tariffs, paths, strict=True)]


def _history(
    meter: "Meter", site: "Battery", tariff: "Tariff | None", published: str | None
) -> "History":
    from trustmpc.battery.history import History, published_until
    from trustmpc.battery.rules import local_starts
    from trustmpc.timeline.schedules import minute_of_day
    from trustmpc.timeline.steps import DAY, MINUTE

    series, prices = meter.series, None if tariff is None else meter.prices
    forecast = series.forecast if series.sources else None
    pricing: dict[str, Any] = {"tariff": tariff, "prices": prices, "times": meter.index}
    history = History.of(site, series.actual, meter.buy, meter.sell, forecast, **pricing)
    if published is None:
        return history
    days, times = divmod(local_starts(history), DAY)
    priced = published_until(days, times, minute_of_day("--published", published) * MINUTE)
    return history if tariff and not tariff.names else history.replace(priced=priced)


def _compare(
    line_up: "LineUp", cases: list["History"], tell: Tell
) -> tuple["Study", list["Outcome"]]:
    """Study the first case in full, while other cores work through the rest."""
    first, *others = cases
    if not others:
        return (study := line_up.study(first, tell)), [study.outcome()]
    from trustmpc.sweeps.parallel import in_background

    finished, own = list[bool](), 0.0

    def show(doing: str = "", share: float | None = None) -> None:
        nonlocal own
        own = own if share is None else share
        tell(f"Comparing {len(cases)} cases", (own + len(finished)) / len(cases))

    def done() -> None:
        finished.append(True)
        show()

    jobs = [partial(line_up.outcome, case) for case in others]
    workers = None if len(others) * len(first.actual) >= WORTH_WORKERS else 0
    with in_background(jobs, done, workers) as finish:
        study = line_up.study(first, show)
        show(share=1.0)
        return study, [study.outcome(), *finish()]


def _on_tariff_clock(series: "Series", tariff: "Tariff | None") -> Any:
    if tariff is None or tariff.zone is None or series.times is None or series.times.tz is None:
        return series
    return replace(series, times=series.times.tz_convert(tariff.zone))


def _prepare_for_live(study: "Study") -> Any:
    """Give the trained controller the real meter's peaks. Return its daily schedule, if any."""
    import numpy as np
    import pandas as pd

    from trustmpc.battery.rules import timer
    from trustmpc.timeline.steps import SECOND

    history, charging = study.history, study.line_up.charging
    site, tariff = history.site, history.tariff
    if tariff is not None and tariff.demand:
        # The backtest's battery was not there, so the month's peaks are those without it.
        metered = np.where(history.measured, study.runs["none"].grid, np.nan)
        study.run.controller.set_peaks(pd.Series(metered, history.times))
    day = np.arange(site.steps_per_day) * round(site.dt * SECOND)
    return None if charging is None else timer(site, day, charging, tariff=tariff)
