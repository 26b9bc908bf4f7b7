"""How a sweep reads, runs and scores a battery."""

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
from trustmpc.scenarios import Scenario


class BatteryBench:
    """Does for a battery what `LinearBench` does for a plant. The cost is the bill."""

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
