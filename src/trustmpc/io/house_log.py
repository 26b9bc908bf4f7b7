"""Read a house's log: its temperatures, what its heater used, and the prices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.columns import look_up, measured_columns, undecided
from trustmpc.io.meter import kilowatt_factors, no_unit
from trustmpc.io.prices import PriceFinder
from trustmpc.io.reader import read_series
from trustmpc.io.registers import as_columns
from trustmpc.io.tables import Source, Table, open_table
from trustmpc.timeline.labels import says, vocabulary
from trustmpc.wording import duration

# What each column holds, and the words by which it is found. Earlier ones have the first choice.
COLUMNS = {
    "solar": ("the sunshine", names.IRRADIANCE | vocabulary("sun sunshine irradiation solar")),
    "outdoor": ("the outdoor temperature", vocabulary("outdoor outside ambient external ta tout")),
    "indoor": ("the indoor temperature", vocabulary("indoor inside room interior ti tin")),
    "used": ("the heater's power", vocabulary("used heat heating heater cooling power energy ph")),
}
_TARGET = vocabulary("setpoint set target comfort humidity")
# With no unit stated, a heater that is usually above this is hardly in kW.
_MOST_KW = 200.0


@dataclass(frozen=True)
class HouseLog:
    """`measured` has the keys of COLUMNS. `prices` has "buy", or those that a tariff names."""

    measured: pd.DataFrame
    prices: pd.DataFrame
    step: pd.Timedelta
    notes: list[str]
    converted: list[str]
    """The names among `prices` whose columns had another unit, such as cents or MWh."""


def read_house_log(
    source: Source,
    given: Mapping[str, str | None],
    *,
    unit: str | None,
    buy: str | None,
    named: Sequence[str] | None,
    price_source: Source | None,
    price_unit: str | None,
    step: pd.Timedelta,
    reading: dict[str, Any],
) -> HouseLog:
    """Read the columns that are `given` or found, and the price to buy at or those `named`.

    A finer log is brought to `step`. Temperatures are taken as they are, and `used` as mean kW.
    """
    table = as_columns(open_table(source, **reading), reading)
    columns = _columns(table, given, reading)
    series = read_series(table, actual=[*columns.values()], forecast="none", idles=True, **reading)
    notes = [f"Took {COLUMNS[key][0]} from {name!r}." for key, name in reversed(columns.items())]
    notes += series.findings
    finder = PriceFinder(series, table, reading, price_source, price_unit, notes)
    heater, own = columns["used"], pd.Timedelta(series.grid.step, "us")
    usual = np.mean(series.actual[:, series.columns.actual.index(heater)])
    if usual > _MOST_KW and not (unit or names.unit(table.described(heater))):
        raise no_unit(table, [heater])
    (scale,) = kilowatt_factors(table, series, [heater], unit, notes)
    rows, prices = finder.read_all([("buy", buy)] if named is None else [], named or ())
    series = series.part(rows)

    starts = series.zoned_starts()
    values = np.where(series.actual.interpolated, np.nan, series.actual)
    fine = pd.DataFrame(values, starts, series.columns.actual)[[*columns.values()]]
    fine = fine.set_axis([*columns], axis=1).assign(used=lambda frame: frame["used"] * scale)
    if series.ending:  # A temperature is read at its stamp, which is the start of the next step.
        fine["indoor"] = fine["indoor"].shift()
    if (step := max(step, own)) % own:
        raise DataError(f"{table.name} has steps of {duration(own)}; give a multiple as --step")
    steps = fine.resample(step)
    measured = steps.mean().where(steps.count() > 0.75 * (step // own))
    measured["indoor"] = steps["indoor"].first()
    paid = pd.DataFrame(prices, starts, ["buy"] if named is None else [*named])
    return HouseLog(measured, paid.resample(step).mean(), step, notes, finder.converted)


def _columns(
    table: Table, given: Mapping[str, str | None], reading: dict[str, Any]
) -> dict[str, str]:
    named = {key: look_up(table, name, key) for key, name in given.items() if name is not None}
    taken = {key: found[0] for key, found in named.items() if found}
    if len(set(taken.values())) < len(taken):
        raise DataError("a column is named twice; give each option its own")
    offered = [name for name in measured_columns(table, reading) if not says(name, _TARGET)]
    offered = [name for name in offered if names.role(table.described(name)) != "price"]
    for key, (what, words) in COLUMNS.items():
        if key in named and (key in taken or key == "solar"):
            continue
        free = [name for name in offered if name not in taken.values()]
        found = [name for name in free if says(name, words)]
        if key == "used":  # A stated unit of power tells a heater's meter from its thermometer.
            metered = [name for name in free if names.unit(table.described(name))]
            found = [name for name in found if name in metered] or found or metered
        if len(found) == 1:
            taken[key] = found[0]
        elif found or key != "solar":
            raise undecided(table, what, key, found or free)
    return {key: taken[key] for key in COLUMNS if key in taken}
