"""Find the price of a kWh at each step: in a number, a tariff, a column or a second file."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.columns import ColumnFormula, measured_columns, undecided
from trustmpc.io.options import require
from trustmpc.io.reader import read_series
from trustmpc.io.registers import as_columns, preamble_units
from trustmpc.io.tables import Source, Table, open_table
from trustmpc.timeline.labels import says, words
from trustmpc.timeline.schedules import read_daily, step_means
from trustmpc.timeline.series import Series
from trustmpc.timeline.steps import HOUR
from trustmpc.wording import counted, listing, option

Price: TypeAlias = float | str | Mapping[str, float] | None

_FOR_BOTH_FILES = ("day_first", "timezone", "encoding")
_PER_KWH = {"kwh": 1.0, "cents": 0.01, "mwh": 0.001, "wh": 1000.0}
_UNITS = "'kWh', 'Wh', 'MWh' or 'cents'"
# A usual price outside this range is hardly per kWh, and would make the bill nonsense.
_CHEAPEST, _DEAREST = 0.001, 5.0


def input_prices(
    source: Source,
    series: Series,
    plant: Any,
    price: Any,
    *,
    price_source: Source | None = None,
    price_unit: str | None = None,
    **reading: Any,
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
        inputs = ", ".join(plant.input_names)
        raise DataError(f"give one --price for each input, 0 if it is free: {inputs}")
    table, notes = open_table(source, **reading), [*series.notes]
    finder = PriceFinder(series, table, reading, price_source, price_unit, notes)
    rows, prices = finder.read_all([("price", each) for each in given])
    return replace(series.part(rows), notes=tuple(notes)), prices * series.grid.step / HOUR


class PriceFinder:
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
        if series.starts is None:
            raise DataError(f"{table.name} has no dates, which prices need; give {option('time')}")
        require(str(unit or "kwh").lower() in _PER_KWH, "price_unit", unit, _UNITS)
        self.series, self.unit, self.notes, self.tables = series, unit, notes, [(table, reading)]
        if source is not None:
            shared = {key: reading[key] for key in _FOR_BOTH_FILES if key in reading}
            second = as_columns(open_table(source, **shared), shared)
            self.tables.insert(0, (second, shared))
        self._series_of: dict[str, Series] = {}
        self.taken: list[str] = []
        self.headers: list[str] = []
        self.converted: list[str] = []  # The named prices whose columns were not per kWh.

    def read_all(
        self, given: list[tuple[str, Price]], named: Sequence[str] = ()
    ) -> tuple[slice, Matrix]:
        """Return the steps that have every price, and a column for each `given` and `named` one."""
        found = [self.read(keyword, price) for keyword, price in given]
        for name in named:
            prices, scale = self._column("tariff", self._called(name))
            found.append(prices)
            self.converted += [name] * (scale != 1)
        if not self.taken and _PER_KWH[(self.unit or "kwh").lower()] != 1:
            raise DataError(
                f"{option('price_unit')} is for columns of prices, and none is used; leave it out, "
                "and write each price per kWh, such as 0.30 for 30 cents"
            )
        values = np.reshape(found, (len(found), len(self.series.actual))).T
        priced = np.flatnonzero(np.isfinite(values).all(axis=1))
        if len(priced) < 2:
            raise DataError("the prices have no dates in common; give them for the same dates")
        if left := len(values) - len(priced):
            self.notes.append(f"Trimmed {counted(left, 'step')} without prices from the ends.")
        rows = slice(priced[0], priced[-1] + 1)
        return rows, values[rows]

    def read(self, keyword: str, given: Price) -> Vector:
        """Return the price of a kWh at each step."""
        if isinstance(given, Mapping):
            given = ",".join(f"{time}={price}" for time, price in given.items())
        given = self._default(keyword) if given is None else given
        if isinstance(given, Real):
            require(bool(np.isfinite(float(given))), keyword, given, "a finite price")
            return np.full(len(self.series.actual), float(given))
        if "=" in (text := str(given)):
            return self._tariff(keyword, text)
        formula = ColumnFormula(text, [table for table, _ in self.tables], keyword)
        found = {name: self._column(keyword, name) for name in formula.names}
        if any(scale != 1 for _, scale in found.values()):
            formula.refuse_scaling(option(keyword), "a price per kWh")
        known = np.isfinite(sum(values for values, _ in found.values()))
        prices = formula({name: values for name, (values, _) in found.items()})
        require(bool((np.isfinite(prices) == known).all()), keyword, text, "a finite price")
        return prices + np.zeros(len(self.series.actual))

    def _offered(self) -> Iterator[tuple[Table, list[str]]]:
        """Each table with its columns of prices. In a file of prices they need not say so."""
        for table, reading in self.tables:
            values = [n for n in measured_columns(table, reading) if table.kinds[n] != "empty"]
            found = [name for name in values if names.role(table.described(name)) == "price"]
            yield table, found or (values if table is not self.tables[-1][0] else [])

    def _called(self, name: str) -> str:
        """The column for a name in a tariff: one that has its words, or the only one of prices."""
        offered = [found for _, found in self._offered()]
        columns = [column for table, _ in self.tables for column in table.of_kind("number")]
        for found in (
            [column for column in columns if words(column) == words(name)],
            [c for own in offered for c in own if {*words(name)} <= {*words(c)}],
            offered[0] if offered[1:] and name == "spot" else [],
        ):
            if len(set(found)) == 1:
                return found[0]
        raise DataError(
            f"the tariff uses the price {name!r}, which is none of {listing(columns, 40)}; give a "
            f"file with a column of that name as --price-file, or rename a column"
        )

    def _default(self, keyword: str) -> str | float:
        for table, offered in self._offered():
            found = [n for n in offered if names.is_selling_price(n) == (keyword == "sell")]
            found = [name for name in found if name not in self.series.columns.actual]
            if len(found) > 1:
                raise undecided(table, f"the price to {keyword} at", keyword, found)
            if found:
                return found[0]
        if keyword == "buy":
            raise DataError(
                f"{self.tables[0][0].name} has no column of prices as plain numbers; give "
                f"{option('buy')} as a price per kWh or as in '07:00=0.3,22:00=0.1', a file of "
                "prices, or --tariff"
            )
        self.notes.append(f"Exports earn nothing, as no price was given in {option('sell')}.")
        return 0.0

    def _tariff(self, keyword: str, text: str) -> Vector:
        tariff = read_daily(option(keyword), text)
        if self.series.times is not None and str(self.series.times.tz) == "UTC":
            self.notes.append(
                f"The tariff follows the file's clock; {option('timezone')} sets another."
            )
        return step_means(tariff, self.series.walls, self.series.grid.step)

    def _column(self, keyword: str, column: str) -> tuple[Vector, float]:
        """Return a column's prices per kWh, and what they were multiplied by to get there."""
        table, reading = next(pair for pair in self.tables if column in pair[0].kinds)
        skipped = ("forecast", "valid_range", "shift", "actual", "cumulative")
        reading = {key: value for key, value in reading.items() if not key.startswith(skipped)}
        zoned = self.series.times is not None and self.series.times.tz is not None
        if table is not self.tables[-1][0]:  # Markets often list 24 hours on every day.
            reading.pop("timezone", None)
        if column not in self._series_of:  # Both prices may name it.
            self._series_of[column] = read_series(
                table, **reading, actual=column, forecast="none", cumulative=False
            )
        own = self._series_of[column]
        if own.times is None or len(own.channels) > 1:
            raise DataError(f"{table.name} needs one price for each date and time; keep one zone")
        if own.times.tz is not None and not zoned:
            fix = f"give the meter's as {option('timezone')}, such as 'Europe/Berlin'"
            raise DataError(f"only the times of {table.name} state their zone; {fix}")
        by_wall = own.times.tz is None and table is not self.tables[-1][0]
        prices = own.means_over(self.series, by_wall)
        if np.isfinite(prices).sum() < 2:
            raise DataError(
                f"{column!r} of {table.name} runs from {own.times[0]} to {own.times[-1]}, which "
                "leaves the load without prices; give prices for the same dates"
            )
        if filled := own.counts.interpolated:
            self.notes.append(f"Interpolated {filled:,} of the prices in {column!r}.")
        self.taken.append(column)
        scale = self._per_kwh(keyword, table, column, prices)
        return prices * scale, scale

    def _per_kwh(self, keyword: str, table: Table, column: str, prices: Vector) -> float:
        """Take the unit from the column, or else from the user, or else from the preamble."""
        above = [text for text in preamble_units(table) if names.role(text) == "price"]
        header = table.described(column)
        if not (_stated(header) or self.unit) and len(above) == 1:
            header = f"{header} {above[0]}"
        units = _stated(header) or [(self.unit or "kwh").lower()]
        usual = float(np.nanmedian(np.abs(prices)))
        if not (_stated(header) or self.unit) and usual and not _CHEAPEST < usual <= _DEAREST:
            raise DataError(
                f"{column!r} states no unit, and is usually {usual:g}; give "
                f"{option('price_unit')}, one of {_UNITS}"
            )
        per = {"mwh": "MWh", "wh": "Wh"}.get(units[-1], "kWh")
        what = f"price to {keyword} at" if keyword in ("buy", "sell") else "price"
        self.notes.append(
            f"Took the {what} from {column!r}, {'in cents ' * ('cents' in units)}per {per}."
        )
        self.headers.append(header)
        return math.prod(_PER_KWH[unit] for unit in units)


def _stated(header: str) -> list[str]:
    """The units that a header states for a price: cents, and what it is per."""
    cents, per = says(header, names.CENTS) or "¢" in header, names.unit_word(header)
    return ["cents"] * cents + [per] * (per in _PER_KWH)
