"""What a tariff says about each step, in tables that compiled code reads."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Part, kernel
from trustmpc.formulas import Formula
from trustmpc.tariffs.terms import Rate, Terms
from trustmpc.timeline.steps import DAY, SECOND, Ticks
from trustmpc.timeline.windows import cells, kinds_of_day

if TYPE_CHECKING:  # pandas is slow to load, and a battery with no tariff does without it.
    import pandas as pd

SECONDS_A_DAY = DAY // SECOND


class PriceTable:
    """The price of a kWh at each of some steps: a known part, and the share of each formula."""

    def __init__(self, rates: tuple[Rate, ...], winners: np.ndarray) -> None:
        """Take the place in `rates`, or -1 for none, in each equal part of each step."""
        numbers = [0.0 if isinstance(rate.price, Formula) else rate.price for rate in rates]
        # Rounding keeps equal prices equal, whatever the number of parts that they are a mean of.
        self.known = np.array([*numbers, 0.0])[winners].mean(axis=1).round(12)
        self.formulas = [
            (rate.price, (winners == place).mean(axis=1))
            for place, rate in enumerate(rates)
            if isinstance(rate.price, Formula)
        ]

    def prices(self, rows: slice, named: Mapping[str, Vector]) -> Vector:
        prices = self.known[rows]
        for formula, shares in self.formulas:
            share = shares[rows]
            # An unknown price must not spread to the steps in which its formula does not apply.
            if (count := np.count_nonzero(share)) == len(share):
                prices = prices + share * formula(named)
            elif count:
                prices = prices + share * np.where(share, formula(named), 0.0)
        return prices


class BillingCalendar(Part):
    """A tariff's facts about a run of steps. Row 0 of each table is step number `first`."""

    shared_by_copies = ("tariff", "buy", "sell")

    first: int
    wall: Integers
    """The start of the step on the local clock, in seconds since 1970."""
    month: Integers
    """In months since 1970."""
    month_end: Integers
    """The number of the first step of the next month."""
    year_end: Integers
    month_days: Integers
    """The length of the month."""
    yearly: Integers
    """For each demand charge, 1 if its period is a year."""
    window: Matrix
    """For each demand charge, 1 if any of the step is in its window, and else 0."""
    later_days: Matrix
    """For each demand charge, on how many later days of the period its window opens."""
    tiered: Matrix
    """For each price with tiers, its share of the step."""

    def __init__(self, tariff: Terms | None, dt: float) -> None:
        self.tariff, self.step_ticks = tariff, round(dt * SECOND)
        charges = () if tariff is None else tariff.demand
        self.yearly = np.array([charge.period == "year" for charge in charges], np.int64)
        self.wall = self.month = self.month_end = self.year_end = np.zeros(0, np.int64)
        self.month_days = np.zeros(0, np.int64)
        self.window = self.later_days = self.tiered = np.zeros((0, len(charges)))

    @classmethod
    def over(cls, tariff: Terms, times: "pd.DatetimeIndex", dt: float) -> Self:
        """Return the calendar of the steps that start at these times, numbered from 0."""
        from trustmpc.timeline.clocks import to_ticks

        calendar = cls(tariff, dt)
        calendar.cover(0, to_ticks(times), times.tz and (tariff.zone or times.tz))
        return calendar

    def cover(self, first: int, starts: Ticks, zone: tzinfo | None) -> None:
        """Fill the tables. The steps' starts are in UTC, or with no zone on the local clock."""
        from trustmpc.timeline.clocks import on_wall

        tariff, step = self.tariff, self.step_ticks
        assert tariff is not None
        walls = starts if zone is None else on_wall(starts, zone)
        minutes = cells(walls, step, tariff.holidays, tariff.grain)
        buy_at, sell_at = tariff.buy_at.ravel()[minutes], tariff.sell_at.ravel()[minutes]
        self.buy, self.sell = PriceTable(tariff.buy, buy_at), PriceTable(tariff.sell, sell_at)
        tiered = [(buy_at == tariff.buy.index(rate)).mean(axis=1) for rate in tariff.tiered]
        windows = [charge.measured for charge in tariff.demand]
        inside = [window.ravel()[minutes].any(axis=1) for window in windows]

        # Every date up to the end of the last year, so that the rest of each period is known.
        days = (walls // DAY).astype("M8[D]")
        new_year = days.max().astype("M8[Y]") + np.timedelta64(1, "Y")
        dates = np.arange(days.min(), new_year, np.timedelta64(1, "D"))
        today, kinds = (days - dates[0]).astype(int), kinds_of_day(dates, tariff.holidays)
        months = dates.astype("M8[M]").astype(np.int64)
        ends = [
            (dates.astype(f"M8[{u}]") + np.timedelta64(1, u)).astype("M8[D]") for u in ("M", "Y")
        ]
        later = []
        for window, yearly in zip(windows, self.yearly, strict=True):
            opened = np.cumsum(window.any(axis=2)[months % 12, kinds])
            later.append((opened[(ends[yearly] - dates[0]).astype(int) - 1] - opened)[today])

        self.first, self.wall = first, walls // SECOND
        self.month = months[today]
        self.month_days = (ends[0] - dates.astype("M8[M]")).astype(np.int64)[today]
        numbers = first + np.arange(len(starts))
        self.month_end, self.year_end = (
            numbers - (starts - instants(end.astype("M8[us]").view(np.int64), zone)[today]) // step
            for end in ends
        )
        self.window, self.later_days, self.tiered = (
            read_only(np.reshape(columns, (-1, len(starts))).T)
            for columns in (inside, later, tiered)
        )

    def prices(self, step: int, count: int, named: Mapping[str, Any]) -> tuple[Vector, Vector]:
        """Return what a kWh costs and earns in `count` steps, in the first tier."""
        rows = slice(step - self.first, step - self.first + count)
        buy = self.buy.prices(rows, named)
        return buy, self.sell.prices(rows, {**named, "buy": buy})

    @kernel
    def covers(self, step: int) -> bool:
        """Tell whether the tables have this step. The other kernels do not check."""
        return 0 <= step - self.first < len(self.wall)

    @kernel
    def day(self, step: int) -> int:
        """Return the local date, in days since 1970."""
        return self.wall[step - self.first] // SECONDS_A_DAY

    @kernel
    def counts(self, step: int, c: int) -> bool:
        return self.window[step - self.first, c] > 0.0

    @kernel
    def period_end(self, step: int, c: int) -> int:
        """Return the first step of the next period of demand charge c."""
        return (self.year_end if self.yearly[c] else self.month_end)[step - self.first]

    @kernel
    def days_left(self, step: int, c: int) -> int:
        return int(self.later_days[step - self.first, c])


def instants(walls: Ticks, zone: tzinfo | None) -> Ticks:
    """Return when the clocks of a zone first show these times, or pass them."""
    from trustmpc.timeline.clocks import to_ticks, to_times

    if zone is None:
        return walls
    summer = np.ones(len(walls), bool)
    return to_ticks(to_times(walls).tz_localize(zone, summer, "shift_forward"))
