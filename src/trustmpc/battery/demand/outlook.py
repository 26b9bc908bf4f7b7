"""What a higher peak today would cost by the end of its period. Powers are in kW.

A kW costs its price only if the period would not have reached it anyway. So once a day, for each
demand charge, this builds FUTURES scenarios of Z, the highest peak of the period's remaining days.
Each of those days is modelled on a recent one, at the least peak that the battery could have held
then. For a peak m today,

    cost(m) = the mean over the scenarios of the demand charge on max(m, Z).

A low cap also hinders cheap charging, and so raises the energy bill. The *target* is the cap at
which the two costs together are least. Steps, tiers, ratchets and means of several daily peaks all
enter through `Outlook.bill`.
"""

import math
from typing import Self

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.battery.demand.analogs import DAYS, Analogs
from trustmpc.battery.demand.least_peaks import LeastPeaks
from trustmpc.battery.law import StepContext
from trustmpc.battery.model import Model
from trustmpc.battery.optimum import CostToReach, StepBills
from trustmpc.battery.prices import Prices
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import fill, inner_loop
from trustmpc.correction.constants import GOLDEN
from trustmpc.tariffs import BillingCalendar, Peaks

FUTURES, NODES, WEEK = 32, 64, 7
# The level of the load may drift by about the share DRIFT before the period ends. After n days of
# data it is uncertain by a further NOVELTY / (1 + n).
DRIFT = 0.13
NOVELTY = 0.5
# A single day counts as at most this many times the next highest, as it may be a meter's fault.
RECORD = 1.3
# With no hindsight, a day's peak is about this many times its least one.
SHORTFALL = 1.1
# If a cap is x kW too low, the battery runs empty, and the day's peak ends OVERSHOOT x kW above the
# least possible. Only charges in steps model this, as there a near miss costs a whole step.
OVERSHOOT = 2.0
# The cap stays this share below the edge of a step, since no inverter keeps it exactly.
MARGIN = 0.005
# `likely` is this quantile of the coming peak. A lower cap would probably be passed anyway, so no
# stored energy is spent on holding it.
HOPELESS = 0.3
# The energy bill is worked out for this many caps, which lie closer together near the lowest.
ENERGY_NODES = 16
_BY_CHARGE = ("least", "target", "likely", "costs")


class Outlook(Part):
    """Each of its kept arrays has a row for each demand charge c."""

    saved = Saved("outlook", transient=_BY_CHARGE)

    model: Model
    search: LeastPeaks
    steps: StepBills
    energy: CostToReach
    day: Kept[int]
    """The date of the latest update."""
    scale: Kept[float]
    """The highest recent load. The table of costs reaches this far above the target."""
    least: Kept[Matrix]
    """The least peak of each past day, newest first. NaN if it has not been worked out."""
    target: Kept[Vector]
    likely: Kept[Vector]
    """The peak that the period will probably pass anyway."""
    costs: Kept[Matrix]
    """cost(m) - cost(target), at even spaces from the target upwards."""
    futures: Matrix
    """The highest daily peaks still to come in each future, in falling order."""
    earlier: Vector
    """The highest daily peaks of the period's earlier days, in falling order."""
    counts: Integers
    """How many of `earlier` there are, and how many in each future."""
    usual: Vector
    """The peak of a whole later period in each future."""
    ordered: Matrix
    week: Matrix
    """For the steps of the last week: the net load, both prices, and a cap."""
    energy_bills: Vector

    def __init__(self, model: Model, day: int, peaks: Peaks) -> None:
        count, most = peaks.count, peaks.days.max()
        self.model, self.search = model, LeastPeaks(model, day, count)
        self.steps = StepBills(model, WEEK * day)
        self.energy, self.week = CostToReach(model, WEEK * day), np.zeros((4, WEEK * day))
        self.day, self.scale, self.least = -1, 0.0, np.full((count, DAYS), np.nan)
        self.target, self.likely = np.zeros(count), np.zeros(count)
        self.costs, self.futures = np.zeros((count, NODES)), np.zeros((FUTURES, most))
        self.earlier, self.counts = np.zeros(most), np.zeros(2, np.int64)
        self.usual, self.ordered = np.zeros(FUTURES), np.zeros((2, max(DAYS, FUTURES)))
        self.energy_bills = np.zeros(ENERGY_NODES + 1)

    def take_over(self, old: Self) -> None:
        self.reset()  # The battery or the tariff may have changed, and it all follows from those.

    @kernel
    def spacing(self) -> float:
        """Return the kW between two entries of `costs`."""
        return self.scale / NODES

    @kernel
    def update(self, now: StepContext, analogs: Analogs, buy: Prices, sell: Prices) -> None:
        """Renew the tables of the charges whose windows open today, if the day is new."""
        today, search, least = now.calendar.day(now.step), self.search, self.least
        if today == self.day:
            return
        passed, self.day = today - self.day, today
        for c in range(len(least)):
            for k in range(DAYS - 1, -1, -1):
                least[c, k] = least[c, k - passed] if 0 < passed <= k else np.nan
        days = analogs.days()
        self.find_scale(analogs)
        self.find_least_peaks(now, analogs)
        for c in search.charges[: search.count]:
            self.draw_futures(now, c, days, analogs.samples / len(analogs.loads))
            free = now.peaks.free(c)
            width = self.bill_energy(c, free, analogs, buy, sell)
            target = self.target[c] = self.best_cap(now, c, free, width, days)
            at_target = self.bill(now.peaks, c, target)
            for i in range(NODES):
                cost = self.bill(now.peaks, c, target + i * self.spacing()) - at_target
                self.costs[c, i] = max(cost, self.costs[c, i - 1]) if i else 0.0

    @kernel
    def find_scale(self, analogs: Analogs) -> None:
        """Write `scale`: the highest daily peak of the recent load, with a lone outlier clipped."""
        highest = self.ordered[1, : analogs.days()]
        power = max(self.model.up, self.model.down) / self.model.hours
        fill(highest, 0.01 * power)  # A site may only export.
        for loads in analogs.loads:
            for k in range(len(highest) if loads[0] == loads[0] else 0):
                highest[k] = max(highest[k], loads[k])
        self.scale = sort_peaks(highest, self.ordered[0]) if len(highest) else power

    @kernel
    def find_least_peaks(self, now: StepContext, analogs: Analogs) -> None:
        """Fill the gaps in `least`, for the charges whose windows open today.

        Each past day's load is put under today's windows, even if that day had other ones.
        """
        search, peaks, day = self.search, now.peaks, len(analogs.loads)
        search.count = 0
        for c in range(peaks.count):
            for t in range(day):
                search.windows[c, t] = now.calendar.counts(now.step + t, c)
            rise = peaks.charge(c, 2.0 * self.scale) - peaks.charge(c, 0.0)
            search.prices[c] = rise / (2.0 * self.scale) + 1e-9
            if opens(now.calendar, now.step, day, c):
                search.charges[search.count], search.count = c, search.count + 1
        for k in range(analogs.days()):
            lacking = False
            for c in search.charges[: search.count]:
                lacking |= self.least[c, k] != self.least[c, k]
            if lacking:
                for t in range(day):
                    load = analogs.loads[(now.step + t) % day, k]
                    search.load[t] = load if load == load else 0.0
                search.search()
                for c in search.charges[: search.count]:
                    self.least[c, k] = search.caps[c]

    @kernel
    def draw_futures(self, now: StepContext, c: int, days: int, experience: float) -> None:
        """Write `futures`, `earlier`, `usual` and `likely` for one charge.

        The scenarios use evenly spread quantiles and no random numbers. Half are modelled on the
        last week, so that they follow the seasons, and half on all `days`. `experience` is the
        number of days of data so far.
        """
        peaks, left = now.peaks, now.calendar.days_left(now.step, c)
        self.counts[0], self.counts[1] = 0, min(left, peaks.days[c])
        for place in range(peaks.days[c] + 1):
            date = peaks.highest_day[c, place]
            if 0 <= date != peaks.today and self.counts[0] < peaks.days[c]:
                self.earlier[self.counts[0]] = peaks.highest[c, place]
                self.counts[0] += 1
        week, month = self.ordered[0, : min(days, WEEK)], self.ordered[1, :days]
        sort_peaks(self.least[c, : len(week)], week)
        sort_peaks(self.least[c, :days], month)
        drift = DRIFT + NOVELTY / (1.0 + experience)
        for f in range(FUTURES):
            # The factors are quantiles of a log-logistic distribution, whose deviation is `drift`.
            share, past = (f + 0.5) / FUTURES, week if f % 2 else month
            factor = (share / (1.0 - share)) ** (drift * math.sqrt(3.0) / math.pi)
            factor *= f > 0  # In one future the site stands idle, so no kW is quite free.
            # The highest of n days lies at the quantile u^(1/n), for a uniform u.
            u = (0.5 + f * GOLDEN) % 1.0
            for rank in range(peaks.days[c]):
                level = u ** (1.0 / max(left, 1)) * (1.0 - rank / max(left, 1))
                self.futures[f, rank] = (
                    SHORTFALL * factor * quantile(past, level) if rank < left else 0.0
                )
            self.usual[f] = factor * quantile(month, u ** (1.0 / DAYS))
        lowest = self.ordered[0, :FUTURES]
        sort_peaks(self.futures[:, peaks.days[c] - 1], lowest)
        self.likely[c] = 0.0 if peaks.stepped[c] else quantile(lowest, HOPELESS)

    @kernel
    def bill(self, peaks: Peaks, c: int, cap: float) -> float:
        """Return the expected charge if today and every later day reach a cap."""
        total, earlier, to_come = 0.0, self.earlier[: self.counts[0]], self.counts[1]
        # A ratchet bills a share of this period's demand in the months that look back on it.
        months = peaks.lookback[c] * peaks.looked_at[c, peaks.month % 12] if peaks.ratchet[c] else 0
        for f in range(FUTURES):
            later = self.futures[f, :to_come]
            demand = mean_of_highest(
                peaks.days[c], earlier, later, cap, OVERSHOOT * peaks.stepped[c]
            )
            total += peaks.due(c, demand)
            if months:
                billed = max(peaks.ratchet[c] * demand, self.usual[f], peaks.floor[c])
                total += months * peaks.charge(c, billed)
        return total / FUTURES

    @kernel
    def bill_energy(
        self, c: int, free: float, analogs: Analogs, buy: Prices, sell: Prices
    ) -> float:
        """Write `energy_bills`: the last week's least energy bill for a day, under several caps.

        Cap i is free + width (i / ENERGY_NODES)^2, where `free` is the highest peak that costs
        nothing more. Return `width`, beyond which a cap no longer limits charging.
        """
        model, bills, day = self.model, self.energy_bills, len(analogs.loads)
        net, bought, sold, caps = self.week[0], self.week[1], self.week[2], self.week[3]
        steps = min(analogs.samples // day, WEEK) * day
        for t in range(steps):
            ago = steps - t
            load = analogs.loads[(analogs.step - ago) % day, (ago - 1) // day]
            bought[t], sold[t] = buy.price_at(buy.step - ago), sell.price_at(sell.step - ago)
            net[t] = load * model.hours
            if not math.isfinite(load + bought[t] + sold[t]):
                net[t], bought[t], sold[t] = 0.0, buy.path[0], sell.path[0]
        width = max(self.scale + model.up / model.eta_in / model.hours - free, 0.0)
        fill(bills, 0.0)
        # The highest cap comes first, so that the search can end once a cap does as well.
        for i in range(-1, ENERGY_NODES if steps and width else -1):
            cap = (free + width * (i / ENERGY_NODES if i >= 0 else 1.0) ** 2) * model.hours
            for t in range(steps):
                caps[t] = cap if self.search.windows[c, t % day] else np.inf
            self.steps.write(net[:steps], bought, sold, caps)
            bill = self.energy.least(self.steps, model.minimum) * day / steps
            if i < 0:
                fill(bills, bill)
            elif bill - bills[-1] <= 1e-9 * abs(bill):
                break
            bills[i] = bill
        return width

    @kernel
    def best_cap(self, now: StepContext, c: int, free: float, width: float, days: int) -> float:
        """Return the cap with the least sum of demand charge and energy bill until the period ends.

        `free` and `width` give the range of the search, as in `bill_energy`.
        """
        peaks, bills, left = now.peaks, self.energy_bills, now.calendar.days_left(now.step, c)
        best, least = free, np.inf
        for i in range(NODES + 1 if bills[0] > bills[-1] or peaks.stepped[c] else 1):
            cap = free + width * (i / NODES) ** 2
            # If a higher peak comes anyway, the cap lasts only until the first day that passes it.
            chance_passed = 0.0
            for peak in self.least[c, :days]:
                chance_passed += (SHORTFALL * peak > cap) / days
            days_held = min(left / 2.0, (1.0 - chance_passed) / (chance_passed + 1e-9))
            energy = (1.0 + days_held) * quantile(bills, i / NODES)
            for f in range(FUTURES if width else 0):
                above = max(cap, self.futures[f, peaks.days[c] - 1]) - free
                energy += (left - days_held) * quantile(bills, math.sqrt(above / width)) / FUTURES
            cost = self.bill(peaks, c, cap) + energy
            if cost < least - 1e-9 * abs(cost):
                best, least = cap, cost
        if peaks.stepped[c]:  # The rest of a step is free, so find its edge by bisection.
            charge, stride = self.bill(peaks, c, best), free + width + self.scale
            for _ in range(40):
                stride /= 2.0
                best += stride * (self.bill(peaks, c, best + stride) <= charge)
            best = max(best * (1.0 - MARGIN), free)
        return best


@inner_loop
def opens(calendar: BillingCalendar, step: int, steps: int, c: int) -> bool:
    """Tell whether any of some steps, from this one on, lies in the window of a charge."""
    for row in range(step - calendar.first, step - calendar.first + steps):
        if calendar.window[row, c]:
            return True
    return False


@inner_loop
def sort_peaks(peaks: Vector, out: Vector) -> float:
    """Sort peaks into `out` in rising order, and return the highest, or 0 if there is none.

    With a week of them or more, the highest is clipped to RECORD times the second highest.
    """
    count = len(peaks)
    for i in range(count):
        place = i
        while place and out[place - 1] > peaks[i]:
            out[place], place = out[place - 1], place - 1
        out[place] = peaks[i]
    if count >= WEEK:
        out[count - 1] = min(out[count - 1], RECORD * out[count - 2])
    return out[count - 1] if count else 0.0


@inner_loop
def interpolate(values: Vector, place: float) -> float:
    """Return values[place] for any real place. It is flat below 0, and linear past the end."""
    place = place if place > 0.0 else 0.0
    i = int(min(place, len(values) - 2))
    return values[i] + (place - i) * (values[i + 1] - values[i])


@inner_loop
def quantile(values: Vector, level: float) -> float:
    """Interpolate between values that lie evenly from level 0 to level 1. With none, return 0."""
    if len(values) < 2:
        return values[0] if len(values) else 0.0
    return interpolate(values, min(level, 1.0) * (len(values) - 1))


@inner_loop
def mean_of_highest(
    count: int, earlier: Vector, later: Vector, cap: float, overshoot: float
) -> float:
    """Return the mean of the `count` highest daily peaks, if today and later days reach `cap`.

    `earlier` and `later` are daily peaks in falling order. If the highest later one is above the
    cap, `overshoot` times the difference is added to it.
    """
    today = cap
    count, total, i, j = min(count, 1 + len(earlier) + len(later)), 0.0, 0, 0
    for _ in range(count):
        past = earlier[i] if i < len(earlier) else -1.0
        future = max(later[j], cap) if j < len(later) else -1.0
        future += overshoot * (future - cap) if j == 0 < len(later) else 0.0
        total += max(today, past, future)
        if today >= max(past, future):
            today = -1.0
        elif past >= future:
            i += 1
        else:
            j += 1
    return total / count
