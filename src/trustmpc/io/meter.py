"""Read a site's load, solar power and prices, in kW and per kWh."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.arrays import Vector
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.columns import ColumnFormula
from trustmpc.io.flows import Flows, Terms, choose_flows, written
from trustmpc.io.options import Names, as_list, require
from trustmpc.io.prices import Price, PriceFinder
from trustmpc.io.reader import read_series
from trustmpc.io.registers import as_columns, is_count, is_total_of, meter_columns, preamble_units
from trustmpc.io.tables import Source, Table, open_table
from trustmpc.io.unused import Powers, refuse_left_out, unused_note
from trustmpc.timeline.actuals import Actuals
from trustmpc.timeline.labels import FORECAST, says
from trustmpc.timeline.series import Series
from trustmpc.timeline.steps import DAY, HOUR
from trustmpc.wording import listing, option

_NO_ENERGY = ("price", "other", "fuel")
_ONE_WAY = ("solar", "export", "charge", "discharge")


@dataclass(frozen=True, eq=False)
class Meter:
    """A site's record, ready for `battery.backtest`."""

    series: Series
    """Mean kW. The channels are ("load", "solar"), or ("load",), which may be net of solar."""
    buy: Any
    """The price of a kWh at each step, shape (T,); so is `sell`. With a tariff they may be None."""
    sell: Any
    price_columns: dict[str, Vector] = field(repr=False)
    currency: str | None
    registers: dict[str, float]
    """The kWh in the columns that were used, by their role, such as "import" and "export"."""
    unit_is_stated: bool
    unused: tuple[str, ...]
    """The columns of energy or power that are in neither channel."""
    converted: tuple[str, ...]
    """The names among `prices` whose columns had another unit, such as cents or MWh."""

    @property
    def starts(self) -> pd.DatetimeIndex:
        """When each step starts on the local clock, without a zone."""
        assert self.series.starts is not None
        return self.series.starts

    @property
    def index(self) -> pd.DatetimeIndex:
        """The same, in a zone if the file or the user shows which."""
        return self.series.zoned_starts()

    @property
    def prices(self) -> pd.DataFrame:
        """The columns that a tariff's formulas name, per kWh."""
        return pd.DataFrame(self.price_columns, self.index)


def read_meter(
    source: Source,
    *,
    load: Names = None,
    solar: Names = None,
    buy: Price = None,
    sell: Price = None,
    prices: Sequence[str] | None = None,
    price_source: Source | None = None,
    unit: str | None = None,
    price_unit: str | None = None,
    horizon: int | None = None,
    **reading: Any,
) -> Meter:
    """Read a site's load, solar power and prices, from only what the file states or you say.

    Parameters
    ----------
    load, solar : str or list of str, optional
        A column, or arithmetic on columns in kW such as "T1 + T2". A list is summed. By default
        they follow from the columns' names, as does a load from imports and exports.
    buy, sell : float, str or dict, optional
        A price per kWh, arithmetic on columns such as "(spot + 0.14) * 1.21", or prices by local
        time such as "07:00=0.3,22:00=0.1". The default is the price column, and 0 for `sell` if
        it has none.
    prices : list of str, optional
        For a tariff: the columns that its formulas name. `buy` and `sell` then have no default.
    price_source : path or DataFrame, optional
        The prices, if they are not in `source`. Each holds over its period.
    unit, price_unit : str, optional
        For columns that state none: such as "kWh" or "W"; and "kWh", "Wh", "MWh" or "cents".
    horizon : int, optional
        Leads to keep of forecasts by issue time. The default is a day.
    reading
        Options of `read_series`.

    Examples
    --------
    >>> import pandas as pd
    >>> times = pd.date_range("2024-01-01 06:00", periods=3, freq="30min")
    >>> meter = read_meter(pd.DataFrame({"load_kwh": [1, 2, 1]}, times), buy="7:00=0.3,22:00=0.1")
    >>> meter.series.actual.T, meter.buy
    (array([[2., 4., 2.]]), array([0.1, 0.1, 0.3]))
    """
    require(unit is None or bool(names.unit(str(unit))), "unit", unit, "one such as 'kW' or 'kWh'")
    table = as_columns(open_table(source, **reading), reading)
    reading.pop("channel", None)  # Its labels now name columns.
    found, as_stated = meter_columns(table, reading), table
    table = _with_units(table, found, unit)
    roles = {name: names.role(table.described(name)) for name in found}
    loads, solars = _formulas(table, "load", load), _formulas(table, "solar", solar)
    flows = choose_flows(table, roles, loads[0] if loads else None, solars)
    offered = [name for name in table.of_kind("number") if says(name, FORECAST)]
    series = _read(source, table, flows.columns, bool(offered), horizon, reading)

    notes = [f"Took the time from {listing(series.columns.time)}.", *series.findings]
    if series.sources:
        notes.append(f"Took the forecast from {listing(series.columns.sources, 4)}.")
    if left := [name for name in offered if name not in series.columns.sources]:
        notes.append(f"Left out {listing(left, 4)}; {option('forecast')} chooses.")
    finder = PriceFinder(series, table, reading, price_source, price_unit, notes)
    asked = {"buy": buy, "sell": sell}
    asked = {key: price for key, price in asked.items() if prices is None or price is not None}
    rows, values = finder.read_all([*asked.items()], prices or ())
    paid = dict(zip(asked, values.T.copy(), strict=False))
    scales = kilowatt_factors(table, series, series.columns.actual, unit, notes)
    site, registers = _in_kilowatts(table, series.part(rows), flows, roles, scales, notes)

    unused = [n for n in roles if n not in (*flows.columns, *series.columns.sources)]
    if not loads:
        # A column that was taken for the buying price only by default may still be a register.
        by_default = buy is None and prices is None
        priced = [n for n in finder.taken if not (by_default and roles.get(n) == "price")]
        flowing = [n for n in unused if n not in priced and roles[n] != "other"]
        flowing = [name for name in flowing if _may_flow(as_stated, name, flows, reading)]
        read = partial(_powers, table, flows, roles, reading)
        refuse_left_out(table.name, flows, roles, flowing, read)
    unused = [n for n in unused if n not in finder.taken]
    unused = [n for n in unused if roles[n] not in ("price", "other") or names.unit(n)]
    if unused:
        notes.append(unused_note(unused))
    currency = re.search(names.CURRENCY, " ".join(finder.headers))
    return Meter(
        replace(site, notes=tuple(dict.fromkeys(notes))),
        paid.get("buy"),
        paid.get("sell"),
        dict(zip(prices or (), values.T[len(asked) :], strict=True)),
        currency[0].upper() if currency else None,
        registers,
        all(names.unit(table.described(column)) for column in flows.columns),
        tuple(unused),
        tuple(finder.converted),
    )


def kilowatt_factors(
    table: Table, series: Series, columns: Sequence[str], given: str | None, notes: list[str]
) -> Vector:
    """Return what turns each column into mean kW.

    The `given` unit also serves a column that the user chose although its name is no energy's.
    """
    totals, step = series.columns.totals, series.grid.step
    units = {n: names.unit(table.described(n)) or names.unit(given or "") for n in columns}
    if given and all(names.unit(table.described(name)) for name in columns):
        notes.append(f"{option('unit')} was not used, as each column states its own unit.")
    if bare := [name for name, unit in units.items() if not unit]:
        # Over an hour, kW and kWh are the same number. A running total can only be an energy.
        beside = {unit[0] for unit in units.values() if unit}
        if given or beside - {1.0} or (step != HOUR and set(bare) - set(totals)):
            raise no_unit(table, bare)
        notes.append(
            f"No unit is stated for {listing(bare, 4)}, so kWh was taken; see {option('unit')}."
        )
    stated = [(name, *(unit or (1.0, True))) for name, unit in units.items()]
    return np.array([k * (HOUR / step if energy or n in totals else 1) for n, k, energy in stated])


def no_unit(table: Table, columns: list[str]) -> DataError:
    """The error for columns whose unit cannot be taken for granted."""
    return DataError(
        f"{table.name} states no unit for {listing(columns, 4)}; give {option('unit')}, such as "
        "'kWh' or 'Wh' for the energy in each step, or 'kW' or 'W' for the mean power"
    )


def _formulas(table: Table, keyword: str, given: Names) -> list[ColumnFormula] | None:
    """Return None if nothing was given, no formula for "none", and else the sum as one."""
    parts = [str(part) for part in as_list(given) if str(part).lower() != "none"]
    if not parts:
        return [] if as_list(given) else None
    formula = ColumnFormula(" + ".join(parts), [table], keyword)
    require(bool(formula.names), keyword, given, f"a column, from {listing(table.kinds, 40)}")
    if any((names.unit(table.described(name)) or (1,))[0] != 1 for name in formula.names):
        formula.refuse_scaling(option(keyword), "kW")
    return [formula]


def _with_units(table: Table, columns: list[str], unit: str | None) -> Table:
    """Give the user's unit, or else the preamble's, to the columns that state none."""
    found = {names.unit_word(t) or t for t in preamble_units(table) if names.role(t) != "price"}
    fuels = {text for text in found if names.role(text) == "fuel"}
    electric = any("electric" in cell.lower() for row in table.preamble for cell in row)
    above = found - fuels if electric or not fuels else {"gas"}
    if not (unit := unit or (above.pop() if len(above) == 1 else None)):
        return table
    bare = [n for n in columns if names.role(table.described(n)) not in _NO_ENERGY]
    bare = [name for name in bare if not names.unit_word(table.described(name))]
    stated = {name: f"{table.stated.get(name, '')} {unit}" for name in bare}
    return replace(table, stated=table.stated | stated)


def _read(
    source: Source,
    table: Table,
    columns: list[str],
    has_forecast: bool,
    horizon: int | None,
    reading: dict[str, Any],
) -> Series:
    """Put the columns, and any forecasts of them, on steps."""
    reading = {**reading, "actual": columns, "registers": True}
    if reading.get("forecast_sheet") and reading.get("forecast_source") is None:
        reading["forecast_source"] = source
    if not has_forecast and reading.get("forecast_source") is None:
        reading.setdefault("forecast", "none")  # A column called "day-ahead" is a price here.
    series = read_series(table, **reading, horizon=horizon or 1)
    if not horizon and series.step and series.columns.issue_time:
        return read_series(table, **reading, horizon=max(DAY // series.grid.step, 1))
    return series


def _in_kilowatts(
    table: Table,
    series: Series,
    flows: Flows,
    roles: dict[str, str | None],
    scales: Vector,
    notes: list[str],
) -> tuple[Series, dict[str, float]]:
    """Return the load and the solar power, and the kWh that the meter counted in each direction."""
    columns = series.columns.actual

    def evaluated(term: str | ColumnFormula, values: Any) -> Any:
        named = {name: values[..., j : j + 1] * scales[j] for j, name in enumerate(columns)}
        return named[term] if isinstance(term, str) else term(named)

    given = np.asarray(series.actual)
    one_way = [t for t in flows.load | flows.solar if _flows_one_way(t, roles)]
    turned = [term for term in one_way if evaluated(term, given).sum() < 0]
    notes += [f"{str(term)!r} is written as negative, so its sign was turned." for term in turned]
    sums: list[Terms] = [terms for terms in (flows.load, flows.solar) if terms]

    def converted(values: Any) -> Any:
        signed = [{t: -s if t in turned else s for t, s in terms.items()} for terms in sums]
        found = [sum(s * evaluated(t, values) for t, s in terms.items()) for terms in signed]
        return np.concatenate(found, axis=-1)

    missing = np.asarray(series.actual.interpolated.any(axis=1, keepdims=True))
    actual = converted(given)
    _check_flows(table, actual, flows)
    titled = zip(("load", "solar power"), sums, strict=False)
    notes[:0] = [f"Took the {what} from {written(terms)!r}." for what, terms in titled]
    sources = {name: converted(forecast) for name, forecast in series.sources.items()}
    several = isinstance(series.forecast, dict)
    site = replace(
        series,
        actual=Actuals.marked(actual, missing),
        forecast=sources if several else converted(np.asarray(series.forecast)),
        sources=sources,
        channels=("load", "solar")[: len(sums)],
    )
    kwh = np.abs(given[~missing[:, 0]].sum(axis=0)) * scales
    counted: dict[str, float] = {}
    for name, energy in zip(columns, kwh * series.grid.step / HOUR, strict=True):
        role = roles.get(name) or "load"
        counted[role] = counted.get(role, 0.0) + float(energy)
    return site, counted


def _may_flow(table: Table, column: str, flows: Flows, reading: dict[str, Any]) -> bool:
    """Whether an unused column may be energy, and not the power or the total of a used one."""
    described = table.described(column)
    counts_energy = any(names.is_energy(table.described(name)) for name in flows.columns)
    return not (
        names.is_no_flow(column)  # A column of units may have been meant for the others only.
        or names.is_no_flow(described)
        or (counts_energy and names.is_plain_power(described))
        or is_count(table, column, reading)
        or is_total_of(table, column, flows.columns, reading)
    )


def _powers(
    table: Table,
    flows: Flows,
    roles: dict[str, str | None],
    reading: dict[str, Any],
    more: list[str],
) -> Powers:
    """Read more columns beside the used ones. One with no unit is taken to have the first's."""
    columns = flows.columns + more
    reading = {key: value for key, value in reading.items() if not key.startswith("forecast")}
    reading |= {"actual": columns, "forecast": "none", "registers": True, "trim": False}
    series = read_series(table, **reading)
    unit = names.unit_word(table.described(columns[0])) or "kWh"
    scales = kilowatt_factors(table, series, columns, unit, [])
    load = _in_kilowatts(table, series, flows, roles, scales, [])[0].actual[:, 0]
    # A register may be blank while it is idle.
    powers = np.where(series.actual.interpolated, 0.0, series.actual) * scales
    powers[series.actual.interpolated[:, : len(flows.columns)].any(axis=1)] = 0.0
    return {"": np.asarray(load) * powers.any(axis=1), **dict(zip(columns, powers.T, strict=True))}


def _flows_one_way(term: str | ColumnFormula, roles: dict[str, str | None]) -> bool:
    is_solar = isinstance(term, ColumnFormula) and term.keyword == "solar"
    return is_solar or roles.get(str(term)) in _ONE_WAY


def _check_flows(table: Table, actual: np.ndarray, flows: Flows) -> None:
    """Refuse flows that are no numbers, or a load that is negative where only a net load can be."""
    for keyword, values in zip(("load", "solar"), actual.T, strict=False):
        if not np.isfinite(values).all():
            formula = written(getattr(flows, keyword))
            raise DataError(f"{formula!r} divides by zero; correct {option(keyword)}")
    load = actual[:, 0]
    first = next(iter(flows.load))
    negative = np.mean(load < -0.05 * np.abs(load).mean())
    if isinstance(first, str) and negative > (0.25 if flows.solar else 0.9):
        example = written(flows.load | {first: -1})
        raise DataError(
            f"the load of {table.name}, {written(flows.load)!r}, is negative in {negative:.0%} of "
            f"the steps; give {option('load')} as {example!r} if its sign is the other way round, "
            f"or as {first!r} with {option('solar')} as 'none' if it is net of solar power"
        )
