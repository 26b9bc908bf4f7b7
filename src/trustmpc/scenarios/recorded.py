"""A user's own file as a scenario."""

import inspect
from os import PathLike
from pathlib import Path
from typing import Any

from trustmpc import io
from trustmpc.controllers.horizon import USUAL_HORIZON
from trustmpc.errors import TrustMPCError
from trustmpc.scenarios.scenario import Scenario, is_battery


def recorded(
    source: str | PathLike[str],
    system: Any = None,
    least_horizon: int = USUAL_HORIZON,
    **reading: Any,
) -> Scenario:
    """Read a file, and give it a plant, as `trustmpc backtest` and `trustmpc battery` do.

    Parameters
    ----------
    system
        The plant, or a function from the file's `Series` to one. The default is an ideal store for
        each channel. A `Battery` is set to the file's step.
    least_horizon
        How far ahead forecasts are read, unless `reading` has a `horizon`.
    reading
        Options of `read_series`, and for a battery those of `read_meter`.
    """
    from trustmpc.io.plant_choice import choose_plant  # Generated scenarios need no pandas.

    if is_battery(system):
        # Its usual horizon is a day, which is also the reader's default.
        horizon = least_horizon if least_horizon > USUAL_HORIZON else None
        meter = io.read_meter(source, **{"horizon": horizon, **reading})
        series, prices = meter.series, dict[str, Any](buy=meter.buy, sell=meter.sell)
        plant, plant_notes = system.replace(dt=series.step), list[str]()
    else:
        reading = {"horizon": least_horizon, **reading}
        series, prices = io.read_series(source, **reading), {}
        given = system(series) if callable(system) else system
        plant, plant_notes = choose_plant(series, given, reading["horizon"])
    forecast = series.forecast if series.sources or not prices else None
    notes = "\n".join([*series.notes, *plant_notes])
    return Scenario(
        Path(source).name,
        plant,
        series.actual,
        forecast,
        None,
        None,
        series.period,
        notes,
        **prices,
    )


def check_reading(system: Any, reading: dict[str, Any]) -> None:
    """Refuse arguments that `recorded` would refuse for any file."""
    if not (system is None or callable(system) or hasattr(system, "arguments")):
        raise TrustMPCError(f"system is {system!r}; pass a plant, such as read_plant returns")
    readers: Any = [io.read_series, io.read_meter] if is_battery(system) else [io.read_series]
    if unknown := set(reading).difference(*(inspect.signature(r).parameters for r in readers)):
        raise TrustMPCError(f"{min(unknown)} is not an option of read_series; leave it out")
