"""The credit that a guard holds back for demand charges. docs/battery-theory.md has the proof.

With M our peak, Mb the baseline's and c the price of a kW, the reserve for a charge is c X, where

    X = max(M - Mb, e),    e = min(W, max(-d, 0) / (eta_in dt)).

Here d is our stored energy minus the baseline's, so e is the extra power that catching up can draw.
W is the discharge power, plus the charging power if the baseline ever charges from the grid. If we
play the baseline's action from now on, our peak ends at most X above its peak.

In the code, `c` is the index of a demand charge, and `gap` is d.
"""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.model import Model
from trustmpc.battery.risk import EXTRA_IMPORT, IMPORT
from trustmpc.battery.site import Battery
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import inner_loop
from trustmpc.compiled.running import WILD, is_wild, running_peak
from trustmpc.tariffs import BillingCalendar, Peaks, Tariff
from trustmpc.tariffs.terms import Demand


class PeakReserve(Part):
    """The peaks of the two modelled meters. Powers are in kW, and steps are the calendar's."""

    saved = Saved("peak_reserve", transient=("unmetered",), ours="ours", theirs="theirs")

    model: Model
    ours: Peaks
    theirs: Peaks
    prices: Vector
    """The price of a kW, for each demand charge."""
    is_proved: bool
    """Whether the proof covers every charge of the tariff."""
    steps_per_day: int
    charging_power: float
    discharging_power: float
    baseline_buys: Kept[bool]
    """Whether the baseline has ever charged from the grid."""
    largest: Kept[float]
    """Our largest recent flow from or to the grid."""
    unmetered: Kept[Vector]
    """The most by which M can pass Mb through steps of this period whose actual never came."""

    def __init__(self, site: Battery, model: Model, tariff: Tariff | None) -> None:
        self.model, self.ours, self.theirs = model, Peaks(tariff, site.dt), Peaks(tariff, site.dt)
        charges, self.steps_per_day = self.ours.charges, site.steps_per_day
        self.prices = np.array([price_of_a_kw(charge) for charge in charges], float)
        self.is_proved = all(self.ours.span == 1) and all(
            charge.peaks == 1 and not charge.ratchet and not charge.steps for charge in charges
        )
        self.charging_power, self.discharging_power = site.power, site.most_delivered
        self.baseline_buys, self.largest = False, 0.0
        self.unmetered = np.full(len(charges), -np.inf)

    @kernel
    def widest_excess(self) -> float:
        """Return W: the most by which our import passes the baseline's if we play its action."""
        return self.discharging_power + (self.charging_power if self.baseline_buys else 0.0)

    @kernel
    def price_in(self, c: int, month: int) -> float:
        return self.prices[c] * self.ours.charged[c, month % 12]

    @kernel
    def allowance(self) -> float:
        """Return this period's demand charges on W."""
        total = 0.0
        for c in range(len(self.prices) if self.ours.month >= 0 else 0):
            total += self.price_in(c, self.ours.month)
        return total * self.widest_excess()

    @kernel
    def excess_from(self, gap: float) -> float:
        """Return e, for our stored energy minus the baseline's."""
        return min(max(-gap, 0.0) / (self.model.eta_in * self.model.hours), self.widest_excess())

    @kernel
    def open(self, calendar: BillingCalendar, step: int) -> float:
        """Move on to a step. Return what we saved in the periods that this closes."""
        ours, theirs, saved = self.ours, self.theirs, 0.0
        if step <= ours.step or not calendar.covers(step):
            return saved
        month, is_earlier = calendar.month[step - calendar.first], calendar.day(step) < ours.today
        for c in range(len(self.prices)):
            if is_earlier or not ours.in_period(c, month):
                extra = ours.due(c, ours.peak[c]) - theirs.due(c, theirs.peak[c])
                if self.unmetered[c] > -np.inf:
                    extra = max(extra, self.price_in(c, ours.month) * self.unmetered[c])
                saved, self.unmetered[c] = saved - extra, -np.inf
        ours.open(calendar, step)
        theirs.open(calendar, step)
        return saved

    @kernel
    def record(
        self, calendar: BillingCalendar, step: int, risk: Vector, is_metered: bool, gap: float
    ) -> None:
        """Record both meters' imports in a step, or their worst case if they are unknown.

        An import far above the recent ones, such as a meter's error code, counts as unknown. `gap`
        is a lower bound on d during the step.
        """
        scale = self.largest + self.charging_power
        wild = self.largest > 0.0 and is_wild(risk[IMPORT], scale, np.inf, WILD)
        if is_metered:
            self.largest = running_peak(self.largest, risk[IMPORT], wild)
        if is_metered and not wild:
            self.ours.record(calendar, step, risk[IMPORT])
            self.theirs.record(calendar, step, risk[IMPORT] - risk[EXTRA_IMPORT])
        elif calendar.covers(step):
            for c in range(len(self.prices)):
                if calendar.counts(step, c):
                    capped = max(risk[IMPORT] - self.theirs.free(c), self.excess_from(gap))
                    self.unmetered[c] = max(self.unmetered[c], min(risk[EXTRA_IMPORT], capped))

    @kernel
    def excess(self, c: int, gap: float) -> float:
        """Return X, from the steps that have been recorded."""
        ours, theirs = self.ours, self.theirs
        apart = max(ours.peak[c], ours.floor[c]) - max(theirs.peak[c], theirs.floor[c])
        return max(apart, self.unmetered[c], self.excess_from(gap))

    @kernel
    def needed(self, gap: float) -> float:
        """Return the reserve that the proof needs for the steps that have been recorded."""
        total = 0.0
        for c in range(len(self.prices)):
            total += self.price_in(c, self.ours.month) * self.excess(c, gap)
        return total

    @kernel
    def held(
        self, calendar: BillingCalendar, step: int, risks: Matrix, slot: int, count: int, gap: float
    ) -> float:
        """Return the reserve after `count` more steps, which start at `step` and at risks[slot].

        `gap` is a lower bound on d during those steps. The same gap can cost c e again in the next
        period, so from a period's last day on that is held back too.
        """
        total, ours, e = 0.0, self.ours, self.excess_from(gap)
        for c in range(len(self.prices)):
            this_period, next_period, free = self.excess(c, gap), 0.0, self.theirs.free(c)
            for later in range(count):
                at, risk = step + later, risks[(slot + later) % len(risks)]
                if not calendar.covers(at):
                    continue
                if calendar.period_end(at, c) - at <= self.steps_per_day:
                    next_period = max(next_period, e)
                extra = risk[EXTRA_IMPORT] if calendar.counts(at, c) else 0.0
                month = calendar.month[at - calendar.first]
                if ours.in_period(c, month):
                    this_period = max(this_period, min(extra, risk[IMPORT] - free))
                else:
                    next_period = max(next_period, e, min(extra, risk[IMPORT]))
            total += self.price_in(c, ours.month) * this_period
            total += self.price_in(c, ours.month + 1) * next_period
        return total


@inner_loop
def free_import(peaks: Peaks, calendar: BillingCalendar, step: int) -> float:
    """Return the highest import in a step that raises none of a meter's demand charges."""
    free = np.inf
    for c in range(peaks.count):
        if calendar.covers(step) and calendar.counts(step, c):
            free = min(free, peaks.free(c))
    return free


def price_of_a_kw(charge: Demand) -> float:
    """Return the highest price of a tier or, with steps, their steepest rise over their width."""
    edges, prices = np.array(charge.tiers or charge.steps).T
    if charge.tiers:
        return float(prices.max())
    # The rise comes at a step's lower edge. The last step may have no upper one.
    widths = np.diff(edges, prepend=0.0)[:-1]
    return float(np.max(np.diff(prices) / widths, initial=0.0))
