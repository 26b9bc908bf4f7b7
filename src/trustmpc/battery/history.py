"""The checked data of a battery's backtest."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array, Integers, Matrix, Vector
from trustmpc.battery.optimum import Optimum, optimum, step_bills
from trustmpc.battery.scales import check_scales
from trustmpc.battery.site import Battery, check_site
from trustmpc.checks import as_array, at_least_zero, whole_number
from trustmpc.errors import TrustMPCError
from trustmpc.tariffs import BillingCalendar, Tariff
from trustmpc.tariffs.tariff import PARTS, step_of
from trustmpc.timeline.alignment import Forecasts, align

if TYPE_CHECKING:  # pandas is slow to load, and a battery with no tariff does without it.
    import pandas as pd

# A year of minutes, or 17 of quarter hours. The least bill's linear program takes 7 kB a step.
MAX_STEPS_WITH_PEAKS = 600_000


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """A battery, and what it meets over T steps.

    Attributes
    ----------
    actual
        Load and solar power in kW, shape (T, 2). A net load is a load.
    measured
        False at steps where the reader filled an actual in. The battery rests through those, and
        they are neither billed nor learned from.
    priced
        At each step, the first step whose prices are not yet published.
    stored
        The energy at the start.
    tariff, times, calendar
        What the site is billed by, the start of each step, and the tariff's facts about it. With a
        tariff, `buy` and `sell` are the prices of its first tier.
    """

    site: Battery
    actual: Matrix
    measured: np.ndarray
    buy: Vector
    sell: Vector
    priced: Integers
    forecast: Array | dict[str, Array] | None
    stored: float
    tariff: Tariff | None = None
    times: "pd.DatetimeIndex | None" = None
    calendar: BillingCalendar | None = None

    @classmethod
    def of(
        cls,
        site: Battery,
        actual: ArrayLike,
        buy: ArrayLike | None = None,
        sell: ArrayLike | None = None,
        forecast: Forecasts = None,
        stored: float | None = None,
        *,
        published: int | None = None,
        tariff: Tariff | None = None,
        prices: Any = None,
        times: "pd.DatetimeIndex | None" = None,
    ) -> Self:
        """Check and copy the arguments of `backtest`. `times` stands in for the actuals' index."""
        given, day = align(actual, forecast, gaps=False), check_site(site).steps_per_day
        steps, columns = given.actual.shape
        check_columns(columns, given.columns, given.forecast)
        start = site.minimum if stored is None else at_least_zero("stored", stored)
        if start > site.capacity:
            raise TrustMPCError(f"stored is {stored}; pass kWh up to the capacity, {site.capacity}")
        priced = np.full(steps, steps)
        if published is not None:
            published = whole_number("published", published, 0, day - 1)
            priced = published_until(*np.divmod(np.arange(steps), day), published)
        check_pricing(tariff, buy, sell, prices)
        calendar = None
        if tariff is None:
            buy, sell = _prices("buy", buy, actual, steps), _prices("sell", sell, actual, steps)
        else:
            if tariff.demand and steps > MAX_STEPS_WITH_PEAKS:
                raise TrustMPCError(
                    f"actual has {steps:,} steps, and with a demand charge the limit is "
                    f"{MAX_STEPS_WITH_PEAKS:,}; use fewer years, or longer steps"
                )
            times = given.index if times is None else times
            if (step := step_of("with a tariff, actual", times)) != site.dt:
                raise TrustMPCError(
                    f"actual has steps of {step / 60:g} minutes, but the battery's are "
                    f"{site.dt / 60:g}; pass Battery(dt='{step / 60:g}min')"
                )
            calendar = BillingCalendar.over(tariff, times, step)
            buy, sell = tariff.prices_at(calendar, times, prices, needed=True)
            priced = priced if tariff.names else np.full(steps, steps)
        powers = np.pad(given.actual, ((0, 0), (0, 2 - columns)))
        check_scales(site, powers, buy, sell)
        return cls(
            site,
            powers,
            given.whole_steps,
            buy,
            sell,
            priced,
            given.forecast,
            start,
            tariff,
            times,
            calendar,
        )

    @property
    def reported(self) -> Matrix:
        """The actuals, with NaN at the steps that were not measured."""
        return np.where(self.measured[:, None], self.actual, np.nan)

    @cached_property
    def optimum(self) -> Optimum:
        net, kept = (self.actual[:, 0] - self.actual[:, 1]) * self.site.hours, self.measured
        if (tariff := self.tariff) is None or self.calendar is None:
            return optimum(self.site, net[kept], self.buy[kept], self.sell[kept], self.stored)
        # Tiers count at the price that each month ends in with no battery, as the planner's do.
        idle = np.where(kept, net / self.site.hours, np.nan)
        mean, marginal = tariff.surcharges(self.calendar, idle)
        buy, sell = self.buy + marginal, self.sell + marginal * tariff.net_metering
        given = self.site, net[kept], buy[kept], sell[kept]
        if tariff.demand:
            from trustmpc.battery.demand.optimum import optimum_with_peaks  # SciPy is slow to load.

            steps, rows = step_bills(*given), np.flatnonzero(kept)
            least = optimum_with_peaks(steps, self.stored, tariff, self.calendar, rows)
        else:
            least = optimum(*given, self.stored)
        fixed = self.itemise(idle)["fixed"].sum()
        rest = fixed + (mean - marginal) @ tariff.tier_energy(self.calendar, idle)
        exact = least.exact and tariff.is_additive
        return Optimum(least.bill + float(rest), exact)

    def energy_bills(self, grid: Vector) -> Vector:
        """Return each step's bill for a flow in kW, at `buy` and `sell` alone."""
        return grid * self.site.hours * np.where(grid > 0.0, self.buy, self.sell)

    def itemise(self, grid: Vector) -> dict[str, Vector]:
        """Return the energy, demand, fixed and minimum charges of each step, for a flow in kW."""
        if self.tariff is None or self.calendar is None:
            return dict.fromkeys(PARTS, np.zeros(len(grid))) | {"energy": self.energy_bills(grid)}
        billed = np.where(self.measured, grid, np.nan)
        return self.tariff.itemise(self.calendar, billed, self.buy, self.sell)

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)


def published_until(days: np.ndarray, times_of_day: np.ndarray, published: Any) -> Integers:
    """Return `History.priced`, if at a time of each day the next day's prices come out."""
    return np.searchsorted(days, days + (times_of_day >= published), side="right")


def check_pricing(tariff: Tariff | None, buy: Any, sell: Any, prices: Any) -> None:
    """Refuse prices that would be ignored."""
    if tariff is None and prices is not None:
        raise TrustMPCError("prices are for a tariff's formulas; with no tariff pass buy and sell")
    if tariff is not None and (buy is not None or sell is not None):
        raise TrustMPCError(
            "the tariff sets the prices; leave out buy and sell, and pass any price that its "
            "formulas name as in prices={'spot': rows}"
        )


def _prices(name: str, prices: Any, actual: ArrayLike, steps: int) -> Vector:
    if prices is None:
        raise TrustMPCError(f"{name} is missing; pass a price, or give the controller a tariff")
    if hasattr(prices, "iloc") and hasattr(actual, "iloc"):
        first = actual.iloc[:, 0] if actual.ndim == 2 else actual  # type: ignore[union-attr]
        try:
            prices = align(first, prices).forecast
        except TrustMPCError as error:
            raise TrustMPCError(str(error).replace("forecast", name)) from None
    return as_array(name, prices, (steps,))


def check_columns(count: int, names: Any, forecast: Any) -> None:
    if count > 2:
        raise TrustMPCError(
            f"actual has {count} columns; pass load and solar power as (T, 2), or the net load"
        )
    if count == 2 and names is not None and re.search("solar|pv", str(names[0]), re.I):
        raise TrustMPCError(f"actual has the columns {[*names]}; put the load first")
    if count == 1 and getattr(forecast, "shape", ())[1:] == (2, 1):
        raise TrustMPCError(
            "actual is a net load but forecast has two columns; pass both as load and solar "
            "power, or both as net load"
        )
