"""How a sweep reads, runs and scores a linear plant, and which bench a plant gets."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trustmpc import io
from trustmpc.controllers.nesting import as_controller
from trustmpc.evaluation.backtest import replay, scores
from trustmpc.evaluation.history import History
from trustmpc.scenarios import Scenario
from trustmpc.system import LinearSystem

if TYPE_CHECKING:
    from trustmpc.sweeps.battery_bench import BatteryBench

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


def bench_for(system: Any) -> "type[LinearBench | BatteryBench]":
    """Return the bench for a plant. Nothing else in a sweep knows that there are two kinds."""
    if system is None or callable(system) or isinstance(system, LinearSystem):
        return LinearBench  # Without loading the battery's package, in each worker too.
    from trustmpc.battery import Battery
    from trustmpc.sweeps.battery_bench import BatteryBench

    return BatteryBench if isinstance(system, Battery) else LinearBench
