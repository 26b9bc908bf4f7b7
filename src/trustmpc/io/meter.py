"""Read a site's load, solar power and prices, in kW and per kWh."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from trustmpc.arrays import Matrix, Vector
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.actuals import Actuals
from trustmpc.io.alignment import source_names
from trustmpc.io.cells import to_ticks
from trustmpc.io.columns import find_keys, look_up, undecided, value_columns
from trustmpc.io.options import require
from trustmpc.io.reader import read_series
from trustmpc.io.resampling import DAY, HOUR, Grid, Ticks, resample
from trustmpc.io.series import Series
from trustmpc.io.tables import Source, Table, open_table
from trustmpc.io.tariff import NUMBER, read_tariff, step_prices
from trustmpc.io.wording import counted, listing, option

Price: TypeAlias = float | str | Mapping[str, float] | None

_IMPORT = names.vocabulary("import imports imported bought purchased bezug")
_EXPORT = names.vocabulary("export exports exported sell selling sold feed feedin fit einspeisung")
_NET = names.vocabulary("net grid")
_CENTS = names.vocabulary("ct c cent cents p pence rp rappen öre øre ore")
_PER_KWH = {"kwh": 1.0, "cents": 0.01, "mwh": 0.001}
_CURRENCY = r"[$€£¥]|(?<![A-Za-z])(?i:EUR|USD|GBP|CHF|AUD|NZD|CAD|SEK|NOK|DKK|PLN|JPY)(?![A-Za-z])"
_DEAREST = 5.0  # A usual price above this is hardly per kWh, and would make the bill nonsense.


@dataclass(frozen=True, eq=False)
class Meter:
    """A site's record, ready for `battery.backtest`."""

    series: Series
    """Mean kW. The channels are ("load", "solar"), or ("load",), which may be net of solar."""
    buy: Vector
    """The price of a kWh at each step, shape (T,); so is `sell`."""
    sell: Vector
    starts: pd.DatetimeIndex
    """When each step starts on the local clock."""
    currency: str | None


def read_meter(
    source: Source,
    *,
    load: str | None = None,
    solar: str | None = None,
    buy: Price = None,
    sell: Price = None,
    price_source: Source | None = None,
    unit: str | None = None,
    price_unit: str | None = None,
    horizon: int | None = None,
    **reading: Any,
) -> Meter:
    """Read a site's load, solar power and prices. Headers tell the columns and their units.

    Parameters
    ----------
    load, solar : str, optional
        The columns. Without a load, imports less exports are taken, or else the net grid power.
    buy, sell : float, str or dict, optional
        A price per kWh, a column such as "spot" or "spot*1.2+0.12", or a tariff by local time such
        as "07:00=0.3,22:00=0.1". The default is the price column, and 0 for `sell` if it has none.
    price_source : path or DataFrame, optional
        The prices, if they are not in `source`. Each holds over its period.
    unit, price_unit : str, optional
        For headers that state none: such as "kWh" or "W"; and "kWh", "MWh" or "cents".
    horizon : int, optional
        Leads to keep of forecasts by issue time. The default is a day.
    reading
        Options of `read_series`.

    Examples
    --------
    >>> times = pd.date_range("2024-01-01 06:00", periods=3, freq="30min")
    >>> meter = read_meter(pd.DataFrame({"load_kwh": [1, 2, 1]}, times), buy="7:00=0.3,22:00=0.1")
    >>> meter.series.actual.T, meter.buy
    (array([[2., 4., 2.]]), array([0.1, 0.1, 0.3]))
    """
    require(unit is None or bool(names.unit(str(unit))), "unit", unit, "one such as 'kW' or 'kWh'")
    table = open_table(source, reading.get("sheet"), _encoding(reading))
    columns, netted = _find_powers(table, _values(table, reading), load, solar)
    if reading.get("forecast_sheet") and reading.get("forecast_source") is None:
        reading["forecast_source"] = source
    offered = [name for name in table.of_kind("number") if names.says(name, names.FORECAST)]
    if not offered and reading.get("forecast_source") is None:
        reading.setdefault("forecast", "none")  # A column called "day-ahead" is a price here.
    series = read_series(table, **{**reading, "actual": columns, "horizon": horizon or 1})
    if series.starts is None:
        raise DataError(f"{table.name} has no dates, which a bill needs; give {option('time')}")
    if not horizon and series.columns.issue_time:
        day = max(DAY // series.grid.step, 1)
        series = read_series(table, **{**reading, "actual": columns, "horizon": day})
    notes = [note for note in series.notes if not note.startswith(("Left out", "There is no fo"))]
    if unused := [name for name in offered if name not in series.columns.sources]:
        notes.append(f"Left out {listing(unused, 4)}; {option('forecast')} chooses.")

    prices = _Prices(series, table, reading, price_source, price_unit, notes)
    rows, values = prices.read_all([("buy", buy), ("sell", sell)])
    series, (bought, sold) = _in_kilowatts(series, unit, netted, notes).part(rows), values.T.copy()
    currency = re.search(_CURRENCY, " ".join(prices.taken))
    assert series.starts is not None
    return Meter(series, bought, sold, series.starts, currency[0].upper() if currency else None)


def read_prices(
    source: Source,
    series: Series,
    prices: Sequence[Price],
    *,
    price_source: Source | None = None,
    price_unit: str | None = None,
    **reading: Any,
) -> tuple[Series, Matrix]:
    """Read prices, each written as `read_meter`'s `buy`, for a series that came from `source`.

    Return the part of the series that they cover, and their columns per kWh.
    """
    table, notes = open_table(source, reading.get("sheet"), _encoding(reading)), [*series.notes]
    if series.starts is None:
        raise DataError(f"{table.name} has no dates, which prices need; give {option('time')}")
    finder = _Prices(series, table, reading, price_source, price_unit, notes)
    rows, values = finder.read_all([("price", price) for price in prices])
    return replace(series.part(rows), notes=tuple(notes)), values


def input_prices(
    source: Source, series: Series, plant: Any, price: Any, **reading: Any
) -> tuple[Series, Matrix]:
    """Return the steps that have prices, and the price of each of a plant's inputs for one step.

    `price` is that of an input for an hour, or a list with one for each input.
    """
    if plant is None:
        raise DataError(
            "prices are for the inputs of your own plant; give --system, or for a battery on a "
            "bill use `trustmpc battery`"
        )
    given = price if isinstance(price, list | tuple) else [] if price is None else [price]
    if len(given) != plant.m:
        names = ", ".join(plant.input_names)
        raise DataError(f"give one --price for each input, 0 if it is free: {names}")
    series, prices = read_prices(source, series, given, **reading)
    assert series.step is not None
    return series, prices * series.step.total_seconds() / 3600


def _encoding(reading: dict[str, Any]) -> str:
    return reading.get("encoding", "utf-8-sig")


def _values(table: Table, reading: dict[str, Any]) -> list[str]:
    keys = find_keys(table, reading.get("time"), reading.get("issue_time"), reading.get("channel"))
    # Numbers with their unit beside them must be an error, and not a site without that column.
    worded = [n for n in table.of_kind("text") if names.quantity(n) and n not in keys.channel]
    worded = [name for name in worded if table.text(name).str.match(r"-?\d+[.,]\d").mean() > 0.2]
    return [n for n in value_columns(table, keys) + worded if not names.says(n, names.FORECAST)]


def _find_powers(
    table: Table, values: list[str], load: str | None, solar: str | None
) -> tuple[list[str], bool]:
    """Return the columns of load and solar, or of import and export, and whether it is those."""
    values = [name for name in values if names.quantity(name) != "price"]

    def only(keyword: str, found: list[str]) -> list[str]:
        found = [name for name in found if not names.says(name, names.MODEL)] or found
        if len(found) > 1:
            raise undecided(table, f"the {keyword}", keyword, found)
        return found

    metered = [name for name in values if names.says(name, _IMPORT | _EXPORT | _NET)]
    own = {name: names.quantity(name) for name in values if name not in metered}
    loads, solars = look_up(table, load, "load"), look_up(table, solar, "solar")
    loads = loads or only("load", [name for name in own if own[name] == "load"])
    if not loads and not solars:
        imports, exports = ([n for n in metered if names.says(n, w)] for w in (_IMPORT, _EXPORT))
        if len(imports) == len(exports) == 1 and imports != exports:
            return imports + exports, True
        if net := [name for name in metered if name not in imports + exports]:
            return only("load", net), False
    if solars is None:
        found = [name for name in own if own[name] in ("solar", "generation") and name not in loads]
        solars = [] if loads and names.says(loads[0], _NET) else only("solar", found)
    if not values and not loads:
        raise DataError(f"{table.name} has no column of load; write it as numbers without units")
    if not loads and (len(values) > 1 or names.says(" ".join(values), _EXPORT) or solars):
        raise undecided(table, "the load", "load", [name for name in values if name not in solars])
    return (loads or values) + solars, False


def _in_kilowatts(series: Series, unit: str | None, netted: bool, notes: list[str]) -> Series:
    columns, scales = series.columns.actual, []
    if len(series.channels) > len(columns):
        raise DataError(f"the data has several sites in {series.columns.channel[0]!r}; keep one")
    stated = next(filter(None, map(names.unit, (unit or "", *columns))), None)
    for j, column in enumerate(columns):
        scale, energy = names.unit(column) or stated or (1.0, names.says(column, names.TOTAL))
        if not (names.unit(column) or stated):
            taken = "kWh" if energy else "kW"
            notes.append(
                f"{column!r} states no unit, so it was taken as {taken}; see {option('unit')}."
            )
        if j and series.actual[:, j].mean() < 0:
            notes.append(f"{column!r} is written as negative, so its sign was turned.")
            scale = -scale
        scales.append(scale * HOUR / series.grid.step if energy else scale)

    def converted(values: np.ndarray) -> Any:
        values = values * np.array(scales)
        return values[..., :1] - values[..., 1:] if netted else values

    if netted:
        notes.append(f"The load is net of solar power: {columns[0]!r} less {columns[1]!r}.")
    actual: Actuals = converted(series.actual)
    sources = {name: converted(forecast) for name, forecast in series.sources.items()}
    several = len(source_names(sources)) > 1
    return replace(
        series,
        actual=actual,
        forecast=sources if several else converted(np.asarray(series.forecast)),
        sources=sources,
        channels=("load", "solar")[: actual.shape[1]],
        notes=tuple(dict.fromkeys(notes)),
    )


class _Prices:
    """Finds prices for the steps of a series, in the first of `tables` that has them."""

    def __init__(
        self,
        series: Series,
        table: Table,
        reading: dict[str, Any],
        source: Source | None,
        unit: str | None,
        notes: list[str],
    ) -> None:
        units = "'kWh', 'MWh' or 'cents'"
        require(str(unit or "kwh").lower() in _PER_KWH, "price_unit", unit, units)
        self.series, self.unit, self.notes, self.tables = series, unit, notes, [(table, reading)]
        if source is not None:
            shared: dict[str, Any] = {
                key: reading[key] for key in ("day_first", "timezone") if key in reading
            }
            self.tables.insert(0, (open_table(source, None, _encoding(reading)), shared))
        self.taken: list[str] = []

    def read_all(self, given: list[tuple[str, Price]]) -> tuple[slice, Matrix]:
        """Return the steps that have every price, and a column of each for those."""
        values = np.column_stack([self.read(keyword, price) for keyword, price in given])
        priced = np.flatnonzero(np.isfinite(values).all(axis=1))
        require(len(priced) > 1, *given[-1], "prices for the same dates as the other prices")
        if left := len(values) - len(priced):
            self.notes.append(f"Trimmed {counted(left, 'step')} without prices from the ends.")
        rows = slice(priced[0], priced[-1] + 1)
        return rows, values[rows]

    def read(self, keyword: str, given: Price) -> Vector:
        """Return the price of a kWh at each step."""
        if isinstance(given, Mapping):
            given = ",".join(f"{time}={price}" for time, price in given.items())
        given = self._default(keyword) if given is None else given
        if isinstance(given, Real) or re.fullmatch(NUMBER, str(given).strip()):
            require(bool(np.isfinite(float(given))), keyword, given, "a finite price")
            return np.full(len(self.series.actual), float(given))
        if "=" in (text := str(given)):
            return self._tariff(keyword, text)
        sums = re.fullmatch(rf"(.*?)\s*(?:\*\s*({NUMBER}))?\s*((?=[-+]){NUMBER})?", text.strip())
        whole = not sums or any(text in table.kinds for table, _ in self.tables)
        name, factor, added = (text, None, None) if whole or not sums else sums.groups()
        prices = self._column(keyword, name) * float((factor or "1").replace(" ", ""))
        return prices + float((added or "0").replace(" ", ""))

    def _default(self, keyword: str) -> str | float:
        for table, reading in self.tables:
            values = _values(table, reading)
            found = [name for name in values if names.quantity(name) == "price"]
            found = found or (values if table is not self.tables[-1][0] else [])
            found = [name for name in found if names.says(name, _EXPORT) == (keyword == "sell")]
            if len(found) > 1:
                raise undecided(table, f"the price to {keyword} at", keyword, found)
            if found:
                return found[0]
        if keyword == "buy":
            raise DataError(
                f"{self.tables[0][0].name} has no column of prices as plain numbers; give a file "
                f"of prices, or {option('buy')} as a price per kWh or a tariff such as "
                "'07:00=0.3,22:00=0.1'"
            )
        self.notes.append(f"Exports earn nothing, as no price was given in {option('sell')}.")
        return 0.0

    def _tariff(self, keyword: str, text: str) -> Vector:
        tariff = read_tariff(option(keyword), text)
        if self.series.times is not None and str(self.series.times.tz) == "UTC":
            self.notes.append(
                f"The tariff follows the file's clock; {option('timezone')} sets another."
            )
        return step_prices(tariff, _starts(self.series), self.series.grid.step)

    def _column(self, keyword: str, name: str) -> Vector:
        holding = [(table, reading) for table, reading in self.tables if name in table.kinds]
        table, reading = (holding or self.tables)[0]
        (column,) = look_up(table, name, keyword) or [name]
        skipped = ("forecast", "valid_range", "shift", "actual")
        reading = {key: value for key, value in reading.items() if not key.startswith(skipped)}
        zoned = self.series.times is not None and self.series.times.tz is not None
        if table is not self.tables[-1][0]:  # Markets often list 24 hours on every day.
            reading.pop("timezone", None)
        own = read_series(
            table, **{**reading, "actual": column, "forecast": "none", "cumulative": False}
        )
        if own.times is None or len(own.channels) > 1:
            raise DataError(f"{table.name} needs one price for each date and time; keep one zone")
        if own.times.tz is not None and not zoned:
            fix = f"give the zone of the others as {option('timezone')}"
            raise DataError(f"only the times of {table.name} state their zone; {fix}")
        theirs, ours = (s.grid.edges(s.ending)[:-1] for s in (own, self.series))
        if own.times.tz is None and table is not self.tables[-1][0]:
            ours = _by_local_time(_starts(self.series), _starts(own), theirs)
        step = self.series.grid.step
        places = (ours - ours.min() + step // 2) // step
        grid = Grid(int(ours.min()), step, int(places.max()) + 1)
        prices = resample(theirs, np.asarray(own.actual)[:, 0], grid, kind="mean")[places]
        if np.isfinite(prices).sum() < 2:
            raise DataError(
                f"{column!r} of {table.name} runs from {own.times[0]} to {own.times[-1]}, which "
                "leaves the load without prices; give prices for the same dates"
            )
        if filled := own.counts.interpolated:
            self.notes.append(f"Interpolated {filled:,} of the prices in {column!r}.")
        self.taken.append(column)
        return prices * self._per_kwh(keyword, column, prices)

    def _per_kwh(self, keyword: str, column: str, prices: Vector) -> float:
        said = set(names.words(column))
        stated = "mwh" if "mwh" in said else "cents" if said & _CENTS or "¢" in column else "kwh"
        if stated not in said and stated != "cents":
            stated = (self.unit or stated).lower()
            if not self.unit and (usual := float(np.nanmedian(np.abs(prices)))) > _DEAREST:
                raise DataError(
                    f"{column!r} states no unit, and is usually {usual:g}; give "
                    f"{option('price_unit')}, one of 'kWh', 'MWh' or 'cents'"
                )
        how = {"kwh": "per kWh", "mwh": "per MWh", "cents": "in cents per kWh"}[stated]
        what = "price" if keyword == "price" else f"price to {keyword} at"
        self.notes.append(f"Took the {what} from {column!r}, {how}.")
        return _PER_KWH[stated]


def _starts(series: Series) -> Ticks:
    assert series.starts is not None
    return to_ticks(series.starts)


def _by_local_time(wanted: Ticks, local: Ticks, ticks: Ticks) -> Ticks:
    """Put local times on the even clock of `ticks`, which show as `local`."""
    shown, rows = np.unique(local, return_index=True)
    offsets = (local - ticks)[rows][np.maximum(np.searchsorted(shown, wanted, "right") - 1, 0)]
    again = np.r_[False, wanted[1:] <= np.maximum.accumulate(wanted)[:-1]]
    return wanted - offsets + HOUR * (again & (len(shown) < len(local)))
