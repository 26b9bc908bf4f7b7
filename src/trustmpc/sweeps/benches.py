"""How a sweep reads, runs and scores each kind of plant."""

import inspect
import math
from pathlib import Path
from typing import Any

from trustmpc import io
from trustmpc.battery import Battery
from trustmpc.battery.backtest import replay as replay_battery
from trustmpc.battery.controller import as_controller as as_battery_controller
from trustmpc.battery.history import History as BatteryHistory
from trustmpc.controllers.horizon import USUAL_HORIZON
from trustmpc.controllers.nesting import as_controller
from trustmpc.evaluation.backtest import replay
from trustmpc.evaluation.comparison import scores
from trustmpc.evaluation.history import History
from trustmpc.scenarios import Scenario

PRICING, TRUE_PLANT = ("price", "price_source", "price_unit"), ("plant", "seed")


class LinearBench:
    """Tests controllers on a scenario's data. `system` is its linear plant, or an equal one."""

    as_controller = staticmethod(as_controller)

    def __init__(self, case: Scenario, system: Any) -> None:
        data = case.actual, case.forecast, case.x0, case.reference
        self.history = History.of(system, *data, case.price, case.plant, case.seed)

    def score(self, controller: Any, progress: Any) -> tuple[Any, dict[str, float]]:
        """Return a controller's run, and the figures that judge it."""
        run = replay(controller, self.history, progress)
        return run, scores(run) | {"mean_trust": float(run.trust.mean())}

    @staticmethod
    def reading_options() -> set[str]:
        return {*inspect.signature(io.read_series).parameters, *PRICING, *TRUE_PLANT}

    @staticmethod
    def read(source: Path, system: Any, least_horizon: int, **reading: Any) -> Scenario:
        """Read a file and give it a plant, as `trustmpc backtest` does.

        `system` is the plant, a function from the file's `Series` to one, or None for the default.
        Forecasts are read `least_horizon` steps ahead, unless `reading` has a `horizon`.
        """
        from trustmpc.evaluation.plant_choice import choose_plant
        from trustmpc.io.prices import input_prices  # Generated scenarios need no pandas.

        more = {name: reading.pop(name) for name in TRUE_PLANT if name in reading}
        pricing = {name: reading.pop(name, None) for name in PRICING}
        horizon = reading.pop("horizon", least_horizon)
        series = io.read_series(source, horizon=horizon, **reading)
        given = system(series) if callable(system) else system
        if any(value is not None for value in pricing.values()):
            series, more["price"] = input_prices(source, series, given, **pricing, **reading)
        plant, notes = choose_plant(series, given, horizon)
        more |= {"period": series.period, "notes": "\n".join([*series.notes, *notes])}
        return Scenario(source.name, plant, series.actual, series.forecast, **more)


class BatteryBench:
    """The same for a battery, whose cost is its bill."""

    as_controller = staticmethod(as_battery_controller)

    def __init__(self, case: Scenario, system: Battery) -> None:
        data = case.actual, case.buy, case.sell, case.forecast, case.x0
        self.history = BatteryHistory.of(system, *data)

    def score(self, controller: Any, progress: Any) -> tuple[Any, dict[str, float]]:
        run = replay_battery(controller, self.history, progress)
        bill, least = run.bill, run.optimal_bill
        return run, {
            "cost": bill,
            "optimal_cost": least,
            "excess": bill - least,
            "ratio": bill / least if least > 0 else math.nan,
            "violations": run.violations,
            "mean_trust": math.nan,
        }

    @staticmethod
    def reading_options() -> set[str]:
        readers = io.read_series, io.read_meter
        return {name for read in readers for name in inspect.signature(read).parameters}

    @staticmethod
    def read(source: Path, system: Battery, least_horizon: int, **reading: Any) -> Scenario:
        """Read a meter as `trustmpc battery` does, and set the battery to its step."""
        # A battery's usual horizon is a day, which is also the reader's default.
        horizon = least_horizon if least_horizon > USUAL_HORIZON else None
        meter = io.read_meter(source, **{"horizon": horizon, **reading})
        series = meter.series
        data = series.actual, series.forecast if series.sources else None
        more: dict[str, Any] = {"period": series.period, "notes": "\n".join(series.notes)}
        site = system.replace(dt=series.step)
        return Scenario(source.name, site, *data, buy=meter.buy, sell=meter.sell, **more)


def bench_for(system: Any) -> type[LinearBench] | type[BatteryBench]:
    """Return the bench for a plant. Nothing else in a sweep knows that there are two kinds."""
    return BatteryBench if isinstance(system, Battery) else LinearBench
