"""Follow the peaks of a flow from the grid, and what a tariff charges for them."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import fill
from trustmpc.errors import DataError
from trustmpc.tariffs.calendar import BillingCalendar
from trustmpc.tariffs.terms import MAX_LOOKBACK, Demand, Terms, TierTable

NO_DAY = -1.0
# A demand that passes the edge of a step by no more than this share is a rounding error.
ROUNDING = 1e-9
_BY_CHARGE = ("highest", "highest_day", "past", "interval", "interval_sum", "peak", "floor")


class Peaks(Part):
    """The peaks of one meter. Each array has a row for each demand charge c, and powers are in kW.

    Within a metering interval of several steps, the mean counts the steps to come as zero. So a
    peak only rises, and is right when the interval ends.
    """

    saved = Saved("peaks", transient=_BY_CHARGE)
    shared_by_copies = ("charges",)

    count: int
    span: Integers
    """The steps in a metering interval."""
    seconds: Integers
    """The length of a metering interval."""
    days: Integers
    """How many daily peaks the billed demand is the mean of."""
    months: Integers
    """The length of a period."""
    charged: Matrix
    """For each month of the year, 1 if the charge is due."""
    minimum: Vector
    ratchet: Vector
    lookback: Integers
    looked_at: Matrix
    """For each month of the year, 1 if the ratchet counts its peak."""
    edges: Matrix
    """The upper edges of the tiers or steps, padded with inf."""
    prices: Matrix
    stepped: Integers
    steepest: Vector
    """The most that one more kW can cost, which is inf with steps."""

    step: Kept[int]
    """The latest that it has been opened for."""
    month: Kept[int]
    today: Kept[int]
    highest: Kept[Matrix]
    """The period's highest daily peaks, today's included, in falling order. One is to spare."""
    highest_day: Kept[Matrix]
    past: Kept[Matrix]
    """The peaks of earlier months, in a ring."""
    interval: Kept[Vector]
    """The local time of the latest reading, in seconds."""
    interval_sum: Kept[Vector]
    """The sum of the readings in that one's metering interval."""
    peak: Kept[Vector]
    """The demand measured so far in this period."""
    floor: Kept[Vector]
    """The demand that is billed in any case, by a minimum or a ratchet."""
    closed: Kept[float]
    """What the periods that have ended cost."""

    def __init__(self, tariff: Terms | None, dt: float) -> None:
        charges = self.charges = () if tariff is None else tariff.demand
        count = self.count = len(charges)

        def whole(values: list[int]) -> Integers:
            return np.array(values, np.int64)

        self.span = whole([_span(charge, dt) for charge in charges])
        self.seconds = whole([60 * charge.minutes for charge in charges])
        self.days = whole([charge.peaks for charge in charges])
        self.months = whole([12 if charge.period == "year" else 1 for charge in charges])
        self.lookback = whole([charge.lookback for charge in charges])
        self.stepped = whole([bool(charge.steps) for charge in charges])
        self.minimum = np.array([charge.minimum for charge in charges], float)
        self.ratchet = np.array([charge.ratchet for charge in charges], float)
        due = [c.window.any(axis=(1, 2)) | (c.period == "year") for c in charges]
        self.charged = np.array(due, float).reshape(count, 12)
        self.looked_at = np.array([c.lookback_months for c in charges], float).reshape(count, 12)
        self.edges, self.prices = padded([charge.tiers or charge.steps for charge in charges])
        self.steepest = np.where(self.stepped, math.inf, self.prices.max(axis=1))

        self.step, self.month, self.today, self.closed = -1, -1, -1, 0.0
        self.highest = np.zeros((count, self.days.max(initial=1) + 1))
        self.highest_day = np.full(self.highest.shape, NO_DAY)
        self.past = np.zeros((count, MAX_LOOKBACK))
        self.interval, self.interval_sum, self.peak, self.floor = (np.zeros(count) for _ in "1234")

    def take_over(self, old: Self) -> None:
        """Under a new tariff, a charge keeps the peaks of an old one that measured the same."""
        for c, charge in enumerate(self.charges):
            same = [o for o, other in enumerate(old.charges) if _measure_alike(charge, other)]
            for name in _BY_CHARGE:
                rows = getattr(self, name)
                rows[c] = self._first_values[name][c]
                if same and rows.ndim == 1:
                    rows[c] = getattr(old, name)[same[0]]
                elif same:
                    kept = getattr(old, name)[same[0], : rows.shape[1]]
                    rows[c, : len(kept)] = kept
            self.floor[c] = self.floor_in(c, self.month)

    def assume(self, powers: Vector) -> None:
        """Take the demand so far of each charge, as if the days before today had reached it."""
        places = np.arange(self.highest.shape[1])
        filled = places < self.days[:, None]
        self.highest[:] = filled * powers[:, None]
        self.highest_day[:] = np.where(filled, self.today - 1 - places, NO_DAY)
        self.peak[:], self.interval_sum[:] = powers, 0.0

    @kernel
    def open(self, calendar: BillingCalendar, step: int) -> None:
        """Move on to a step, and close each period that has ended. An earlier date starts anew."""
        if step <= self.step or not calendar.covers(step):
            return
        month, day = calendar.month[step - calendar.first], calendar.day(step)
        anew = day < self.today
        for c in range(self.count):
            if anew or not self.in_period(c, month):
                self.close(c, month, anew)
        self.step, self.month, self.today = step, month, day

    @kernel
    def in_period(self, c: int, month: int) -> bool:
        """Tell whether a month lies in the open period of a charge."""
        return month // self.months[c] == self.month // self.months[c]

    @kernel
    def close(self, c: int, month: int, anew: bool) -> None:
        self.closed += self.due(c, self.peak[c])
        if anew or month - self.month > MAX_LOOKBACK:
            fill(self.past[c], 0.0)
        else:
            for ended in range(self.month, month):
                self.past[c, ended % MAX_LOOKBACK] = self.peak[c] if ended == self.month else 0.0
        fill(self.highest[c], 0.0)
        fill(self.highest_day[c], NO_DAY)
        self.peak[c], self.floor[c] = 0.0, self.floor_in(c, month)

    @kernel
    def floor_in(self, c: int, month: int) -> float:
        floor = self.minimum[c]
        for ended in range(month - self.lookback[c], month):
            counted = self.looked_at[c, ended % 12] * self.past[c, ended % MAX_LOOKBACK]
            floor = max(floor, self.ratchet[c] * counted)
        return floor

    @kernel
    def record(self, calendar: BillingCalendar, step: int, grid: float) -> None:
        """Take a step's mean power from the grid. It may come late, but oldest first."""
        if not calendar.covers(step):
            return
        self.open(calendar, step)
        row = step - calendar.first
        for c in range(self.count):
            if calendar.counts(step, c) and self.in_period(c, calendar.month[row]):
                self.interval_sum[c] = self.so_far(calendar, step, c) + max(grid, 0.0)
                self.interval[c] = calendar.wall[row]
                self.raise_day(c, calendar.day(step), self.interval_sum[c] / self.span[c])

    @kernel
    def so_far(self, calendar: BillingCalendar, step: int, c: int) -> float:
        """Return the sum of the readings before a step in its metering interval."""
        wall = calendar.wall[step - calendar.first]
        goes_on = wall - wall % self.seconds[c] <= self.interval[c] < wall
        return self.interval_sum[c] if goes_on and self.span[c] > 1 else 0.0

    @kernel
    def raise_day(self, c: int, day: int, power: float) -> None:
        highest, days, last = self.highest[c], self.highest_day[c], self.days[c]
        place = 0
        while place < last and days[place] != day and days[place] != NO_DAY:
            place += 1
        if power <= highest[place] and days[place] != NO_DAY:
            return
        while place > 0 and highest[place - 1] < power:
            highest[place], days[place] = highest[place - 1], days[place - 1]
            place -= 1
        highest[place], days[place] = power, day
        self.peak[c] = self.demand_with(c, -1.0)

    @kernel
    def demand_with(self, c: int, power: float) -> float:
        """Return the demand if today's peak reaches a power. A negative one adds no day."""
        total, taken, lowest = 0.0, 0, 0.0
        for place in range(self.days[c] + 1):
            if self.highest_day[c, place] == self.today:
                power = max(power, self.highest[c, place])
            elif self.highest_day[c, place] != NO_DAY and taken < self.days[c]:
                lowest = self.highest[c, place]
                total, taken = total + lowest, taken + 1
        if taken == self.days[c]:
            return (total + max(power - lowest, 0.0)) / taken
        return (total + power) / (taken + 1) if power >= 0.0 else total / max(taken, 1)

    @kernel
    def free(self, c: int) -> float:
        """Return the highest import today that does not raise the billed demand."""
        free, others, taken = self.highest[c, self.days[c] - 1], 0.0, 0
        for place in range(self.days[c]):
            if self.highest_day[c, place] == self.today:
                free = max(free, self.highest[c, place])
            elif self.highest_day[c, place] != NO_DAY and taken < self.days[c] - 1:
                others, taken = others + self.highest[c, place], taken + 1
        return max(free, (taken + 1) * self.floor[c] - others)

    @kernel
    def allowed(self, calendar: BillingCalendar, step: int, c: int, power: float) -> float:
        """Return the import from this step on that gives its metering interval this mean."""
        into = calendar.wall[step - calendar.first] % self.seconds[c]
        left = self.span[c] - into * self.span[c] // self.seconds[c]
        return (power * self.span[c] - self.so_far(calendar, step, c)) / left

    @kernel
    def charge(self, c: int, demand: float) -> float:
        """Return the charge of one period for a billed demand."""
        total, below = 0.0, 0.0
        for tier in range(self.edges.shape[1]):
            edge, price = self.edges[c, tier], self.prices[c, tier]
            total += price * (min(demand, edge) - below)
            if demand <= edge * (1.0 + ROUNDING):
                return price if self.stepped[c] else total
            below = edge
        return total

    @kernel
    def due(self, c: int, demand: float) -> float:
        """Return the charge of this period for a measured demand."""
        if self.month < 0 or not self.charged[c, self.month % 12]:
            return 0.0
        return self.charge(c, max(demand, self.floor[c]))

    @kernel
    def accrued(self) -> float:
        """Return what the open periods cost so far."""
        total = 0.0
        for c in range(self.count):
            total += self.due(c, self.peak[c])
        return total

    @kernel
    def replay(self, calendar: BillingCalendar, grid: Vector, totals: Vector) -> None:
        """Record a reading, or NaN, for each row of a calendar. Write all that is due after it."""
        for row in range(len(grid)):
            if grid[row] == grid[row]:
                self.record(calendar, calendar.first + row, grid[row])
            totals[row] = self.closed + self.accrued()


def padded(tables: Sequence[TierTable]) -> tuple[Matrix, Matrix]:
    """Return the edges and the prices of several tables of tiers, with the last tier repeated."""
    width = max(map(len, tables), default=1)
    rows = np.reshape([[*table, *table[-1:] * width][:width] for table in tables], (-1, width, 2))
    return rows[..., 0].copy(), rows[..., 1].copy()


def _span(charge: Demand, dt: float) -> int:
    if 60 * charge.minutes > dt and 60 * charge.minutes % dt:
        raise DataError(
            f"a demand charge is on means over {charge.minutes} minutes, which steps of "
            f"{dt / 60:g} minutes do not make up; resample the data to a step that does"
        )
    return max(round(60 * charge.minutes / dt), 1)


def _measure_alike(one: Demand, other: Demand) -> bool:
    alike = (one.minutes, one.period, one.peaks) == (other.minutes, other.period, other.peaks)
    return alike and np.array_equal(one.measured, other.measured)
