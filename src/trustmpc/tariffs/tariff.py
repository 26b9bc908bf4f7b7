"""A tariff: read it from a file, and bill a flow from the grid."""

import json
import os
import tomllib
from collections.abc import Collection, Mapping
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.checks import as_array
from trustmpc.errors import DataError, TrustMPCError
from trustmpc.tariffs import urdb
from trustmpc.tariffs.calendar import SECONDS_A_DAY, BillingCalendar
from trustmpc.tariffs.peaks import Peaks
from trustmpc.tariffs.terms import Terms, check_keys
from trustmpc.timeline.resampling import period_means
from trustmpc.timeline.steps import SECOND

if TYPE_CHECKING:  # pandas is slow to load, and a battery with no tariff does without it.
    import pandas as pd

MAX_BYTES = 1_000_000
EXAMPLES = Path(__file__).parent / "examples"
PARTS = ("energy", "demand", "fixed", "minimum")


class Tariff(Terms):
    """What a kWh and a kW cost, and when. The arguments are the keys of a tariff file.

    Attributes
    ----------
    names
        The prices that its formulas need, such as ("spot",).
    notes
        What it leaves out of the bill.

    Examples
    --------
    >>> import pandas as pd
    >>> tariff = Tariff(buy=0.2, demand=[{"price": 10, "days": "Mon-Fri"}], fixed=5)
    >>> grid = pd.Series(2.0, pd.date_range("2025-01-01", "2025-02-28 23:00", freq="h"))
    >>> tariff.bill(grid)  # doctest: +NORMALIZE_WHITESPACE
             energy  demand  fixed  minimum  total
    month
    2025-01   297.6    20.0    5.0      0.0  322.6
    2025-02   268.8    20.0    5.0      0.0  293.8
    """

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read TOML, the JSON of the US Utility Rate Database, or an example by its name."""
        examples = {file.stem: file for file in sorted(EXAMPLES.glob("*.toml"))}
        file = Path(path) if Path(path).is_file() else examples.get(str(path))
        if file is None:
            raise DataError(f"there is no file {path}; give one, or one of {', '.join(examples)}")
        try:
            if file.stat().st_size > MAX_BYTES:
                raise DataError(f"it is over {MAX_BYTES // 10**6} MB; give a file of one tariff")
            text = file.read_text("utf-8-sig")
            is_json = file.suffix.lower() == ".json" or text.lstrip().startswith("{")
            arguments = urdb.arguments(json.loads(text)) if is_json else tomllib.loads(text)
            check_keys(arguments, [*signature(Terms).parameters])
            arguments.setdefault("name", file.stem)
            return cls(**arguments)
        except UnicodeDecodeError:
            raise DataError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            fix = 'write values as in price = 0.30 and hours = "16:00-21:00"'
            raise DataError(f"{path} is not valid TOML: {error}; {fix}") from None
        except json.JSONDecodeError as error:
            raise DataError(f"{path} is not valid JSON: {error}; download it again") from None
        except (ValueError, OSError) as error:
            raise DataError(f"{path}: {error}") from None

    def replace(self, **changes: Any) -> Self:
        """Return a tariff with some arguments changed."""
        return type(self)(**self.arguments() | changes)

    def bill(self, grid: "pd.Series", prices: Any = None) -> "pd.DataFrame":
        """Return a row for each month, with energy, demand, fixed, minimum and total.

        A month that the data covers in part has its whole fixed and demand charges. A yearly
        demand charge is billed as the peak rises.

        Parameters
        ----------
        grid
            The mean power from the grid in kW, by the start of each step. Export is negative, and
            NaN is not billed.
        prices
            A frame or a dict with each price of a kWh that the formulas name.
        """
        times, power, dt = check_grid(grid)
        calendar = BillingCalendar.over(self, times, dt)
        buy, sell = self.prices_at(calendar, times, prices, needed=~np.isnan(power))
        return by_month(calendar, self.itemise(calendar, power, buy, sell))

    def prices(
        self, times: "pd.DatetimeIndex", dt: float, prices: Any = None
    ) -> tuple[Vector, Vector]:
        """Return what a kWh costs and earns in the first tier, for steps of `dt` seconds."""
        return self.prices_at(BillingCalendar.over(self, times, dt), times, prices)

    def prices_at(
        self, calendar: BillingCalendar, times: "pd.DatetimeIndex", prices: Any, needed: Any = False
    ) -> tuple[Vector, Vector]:
        """Return the prices of a calendar's steps. Only those that are not `needed` may be NaN."""
        named = self.named_prices(prices, times, calendar.step_ticks)
        buy, sell = calendar.prices(calendar.first, len(times), named)
        if (missing := needed & ~np.isfinite(buy + sell)).any():
            raise DataError(
                f"the tariff has no price at {times[missing.argmax()]}; give "
                f"{' and '.join(self.names)} for every step"
            )
        return buy, sell

    def named_prices(self, prices: Any, times: "pd.DatetimeIndex", step: int) -> dict[str, Vector]:
        """Return each price that the formulas name, on steps of `step` ticks."""
        if is_dated(prices) and prices.ndim == 1 and len(self.names) == 1:
            prices = {self.names[0]: prices}
        self.check_names(prices)
        return {name: on_steps(name, prices[name], times, step) for name in self.names}

    def check_names(self, prices: Any) -> None:
        """Refuse `prices` unless they have each name that the formulas use."""
        for name in self.names:
            if name not in getattr(prices, "keys", tuple)():
                raise TrustMPCError(
                    f"the tariff's formulas use {name!r}; pass it as prices={{{name!r}: ...}}"
                )

    def refuse_scaling(self, converted: Collection[str]) -> None:
        """Refuse a formula that converts one of the prices which a reader has `converted`."""
        for formula in self.formulas:
            if any(name in converted for name in formula.names):
                formula.refuse_scaling(f"a price of the tariff {self.name}", "a price per kWh")

    def itemise(
        self, calendar: BillingCalendar, grid: Vector, buy: Vector, sell: Vector
    ) -> dict[str, Vector]:
        """Return each part of the bill for each step.

        A demand charge falls in the steps that raise it. Fixed charges are spread over the month.
        """
        billed, dt = ~np.isnan(grid), calendar.step_ticks / SECOND
        energy = np.where(billed, grid * dt / 3600 * np.where(grid > 0.0, buy, sell), 0.0)
        energy += self.tier_energy(calendar, grid) * self.surcharges(calendar, grid)[0]
        totals = np.zeros(len(grid))
        if self.demand:
            Peaks(self, dt).replay(calendar, np.array(grid), totals)
        demand = np.diff(totals, prepend=0.0)

        months = calendar.month - calendar.month.min()
        steps, days = np.bincount(months, billed), _days_billed(calendar, billed)
        fixed = self.fixed + self.fixed_daily * days
        least = np.maximum(self.minimum_bill, self.minimum_daily * days)
        short = (least > 0.0) * np.maximum(least - fixed - np.bincount(months, energy + demand), 0)
        spread = [billed * (monthly / np.maximum(steps, 1))[months] for monthly in (fixed, short)]
        return dict(zip(PARTS, (energy, demand, *spread), strict=True))

    def surcharges(self, calendar: BillingCalendar, grid: Vector) -> tuple[Vector, Vector]:
        """Return what tiers add to the price of each step: on average, and for one more kWh.

        Tiers count all the kWh of a month, and each window has its share of every tier.
        """
        mean, marginal = np.zeros(len(grid)), np.zeros(len(grid))
        if not self.tiered:
            return mean, marginal
        months = calendar.month - calendar.month.min()
        used = np.bincount(months, self.tier_energy(calendar, grid))[:, None].clip(min=1e-12)
        peaks = np.zeros(len(used))
        np.fmax.at(peaks, months, grid)
        days = _days_billed(calendar, ~np.isnan(grid))
        scales = {"month": np.ones(len(used)), "day": days, "kW": peaks}
        for rate, share in zip(self.tiered, calendar.tiered.T, strict=True):
            edges, prices = np.array(rate.tiers).T
            above = np.maximum(used - scales[rate.tiers_per][:, None] * edges[:-1], 0.0)
            mean += share * (above / used @ np.diff(prices))[months]
            marginal += share * ((above > 0.0) @ np.diff(prices))[months]
        return mean, marginal

    def tier_energy(self, calendar: BillingCalendar, grid: Vector) -> Vector:
        """Return the kWh that count towards tiers: imports, less exports under net metering."""
        flow = np.nan_to_num(grid) if self.net_metering else np.fmax(grid, 0.0)
        return flow * calendar.step_ticks / (3600 * SECOND)

    def __repr__(self) -> str:
        return f"Tariff({self.name!r})" if self.name else "Tariff(...)"


def is_dated(values: Any) -> bool:
    """Tell whether these are pandas values with a DatetimeIndex, without importing pandas."""
    return hasattr(getattr(values, "index", None), "tz_localize")


def check_grid(grid: Any) -> "tuple[pd.DatetimeIndex, Vector, float]":
    """Return the times, the values and the step in seconds of a dated series."""
    dt = step_of("grid", getattr(grid, "index", None))
    return grid.index, as_array("grid", grid, (len(grid),), allow_nan=True), dt


def step_of(name: str, times: Any) -> float:
    """Return the usual step of some times in seconds. There may be gaps."""
    import pandas as pd

    from trustmpc.timeline.clocks import to_ticks

    if not isinstance(times, pd.DatetimeIndex) or times.hasnans or not times.max() > times.min():
        raise TrustMPCError(f"{name} needs dates; pass two or more rows with a DatetimeIndex")
    strides = np.diff(to_ticks(times))
    step = pd.Series(np.abs(strides[strides != 0])).mode().min()
    # Times with no zone repeat an hour when the clocks go back, which is once in a year.
    if np.sum(strides < step / 2) > (times.tz is None) * (
        1 + (times.max() - times.min()).days // 360
    ):
        raise TrustMPCError(f"{name} has times that repeat or go back; pass even steps, in order")
    return float(step) / SECOND


def by_month(calendar: BillingCalendar, parts: Mapping[str, Vector]) -> "pd.DataFrame":
    """Add up the parts of each step's bill by month, with their total."""
    import pandas as pd

    table = pd.DataFrame(parts).groupby(calendar.month).sum()
    table.index = pd.PeriodIndex.from_ordinals(table.index, freq="M", name="month")
    return table.assign(total=table.sum(axis=1))


def _days_billed(calendar: BillingCalendar, billed: np.ndarray) -> np.ndarray:
    """Return the number of days with a billed step, for each month from the first."""
    months = calendar.month - calendar.month.min()
    _, firsts = np.unique(calendar.wall[billed] // SECONDS_A_DAY, return_index=True)
    return np.bincount(months[billed][firsts], minlength=months.max() + 1)


def on_steps(name: str, prices: Any, times: "pd.DatetimeIndex", step: int) -> Vector:
    """Return one price for each step. Dated prices may have another step, or span more."""
    from trustmpc.timeline.clocks import to_ticks

    index: Any = getattr(prices, "index", None)
    if not is_dated(prices) or index.equals(times):
        return as_array(name, prices, (len(times),), allow_nan=True)
    if (index.tz is None) != (times.tz is None):
        raise DataError(f"only one of {name} and the load has a time zone; use tz_localize")
    if len(index) < 2 or not (index.is_monotonic_increasing and index.is_unique):
        raise DataError(f"{name} needs two or more times, in order and each once; check its index")
    values = as_array(name, prices, (len(index),), allow_nan=True)
    return period_means(to_ticks(index), values, to_ticks(times), step)
