"""Chooses the import cap, and makes the planner's levels keep a reserve. Powers are in kW.

Each demand charge has two caps. The battery charges from the grid only below the *low* one: the
larger of the peak so far and the outlook's target. It discharges to keep the *high* one, which the
period will probably reach anyway. Between them it lets the load pass and adds nothing, so it sets
no peak of its own for a load that may never come. Both rise when the scenarios say that they cannot
be held. A *raise* is a common change of all caps, as defined in `reserve.py`.
"""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.battery.demand.outlook import NODES, interpolate, opens
from trustmpc.battery.demand.planning import LEAST_NOISE, PeakPlanning
from trustmpc.battery.demand.reserve import Reserve, raise_for, raised_cap
from trustmpc.battery.law import StepContext
from trustmpc.battery.model import Model
from trustmpc.battery.planner import PATHS, Planner
from trustmpc.battery.prices import Prices
from trustmpc.battery.site import Battery
from trustmpc.compiled import kernel
from trustmpc.compiled.algebra import clamp, fill
from trustmpc.tariffs import Tariff

# The search for the cap takes this many strides for each cell of the outlook's table.
STRIDES = 4


class Capping(PeakPlanning):
    """Runs the planner under import caps, with the value of a reserve for peaks added."""

    trusting: bool
    """Whether the forecast is the only scenario, as for MPC."""
    reserve: Reserve
    high: Vector
    base: Vector
    """For each charge, the cap that a raise is counted from. It is at most `high`."""

    def __init__(
        self, site: Battery, model: Model, horizon: int, tariff: Tariff, trusting: bool
    ) -> None:
        super().__init__(site, model, horizon, tariff)
        self.trusting, self.reserve = trusting, Reserve(model, len(self.forecast))
        self.high, self.base = np.zeros_like(self.low), np.zeros_like(self.low)

    @kernel
    def solve(
        self, now: StepContext, stored: float, solver: Planner, buy: Prices, sell: Prices
    ) -> float:
        analogs, reserve = self.analogs, self.reserve
        self.look_ahead(now, solver, buy, sell)
        reserve.noise = LEAST_NOISE * self.outlook.scale if self.trusting else self.noise
        for lead in range(len(self.forecast) if self.trusting else 0):
            fill(analogs.paths[lead], self.forecast[lead])
        self.set_caps(now)
        self.write_caps(now, solver)
        self.write_slopes(now)
        reserve.evaluate(analogs.paths, analogs.weights, stored)
        solver.solve()
        solver.add_value(reserve.value)
        return self.choose_cap(now) * self.model.hours

    @kernel
    def set_caps(self, now: StepContext) -> None:
        """Write `high` and `base`.

        A charge whose peak is already above its planned level has that excess for free. Its cap
        should rise only once the others have caught up, so its `base` lies below its `high`.
        """
        outlook, least_excess = self.outlook, np.inf
        for c in range(len(self.low)):
            self.high[c] = max(self.low[c], outlook.likely[c])
            self.base[c] = max(outlook.target[c], outlook.likely[c])
            if opens(now.calendar, now.step, len(self.forecast), c):
                least_excess = min(least_excess, self.high[c] - self.base[c])
        for c in range(len(self.low)):
            self.base[c] = min(self.base[c] + least_excess, self.high[c])

    @kernel
    def write_caps(self, now: StepContext, solver: Planner) -> None:
        """Give the planner and the reserve the caps of each lead."""
        calendar, hours, reserve = now.calendar, self.model.hours, self.reserve
        for lead in range(len(solver.caps)):
            low, step = self.charging_cap(now, lead), now.step + lead
            high = held = base = np.inf
            for c in range(len(self.low)):
                if calendar.counts(step, c):
                    high = min(high, self.high[c])
                    if step < calendar.period_end(now.step, c):
                        held, base = min(held, self.high[c]), min(base, self.base[c])
            for path in range(PATHS):
                solver.caps[lead, path] = clamp(solver.net[lead, path], low * hours, high * hours)
            if lead < len(reserve.caps):
                reserve.caps[lead], reserve.bases[lead] = held, base

    @kernel
    def write_slopes(self, now: StepContext) -> None:
        """Write what a raise costs, summed over the charges whose windows open within the day."""
        reserve, spacing = self.reserve, self.outlook.spacing()
        reserve.spacing = spacing
        fill(reserve.slopes, 0.0)
        for c in range(len(self.low)):
            if opens(now.calendar, now.step, len(reserve.caps), c):
                costs, target = self.outlook.costs[c], self.outlook.target[c]
                low, high = (self.low[c] - target) / spacing, (self.high[c] - target) / spacing
                base = (self.base[c] - target) / spacing
                before = interpolate(costs, max(high - NODES, low))
                for i in range(2 * NODES):
                    after = interpolate(costs, max(raised_cap(high, base, i + 1.0 - NODES), low))
                    reserve.slopes[i] += (after - before) / spacing
                    before = after

    @kernel
    def choose_cap(self, now: StepContext) -> float:
        """Return the lowest cap at which one more kW costs more than it is expected to save."""
        calendar, analogs, spacing = now.calendar, self.analogs, self.outlook.spacing()
        cap = high = base = np.inf
        for c in range(len(self.low)):
            if calendar.counts(now.step, c):
                cap, high = min(cap, self.low[c]), min(high, self.high[c])
                base = min(base, self.base[c])
        if cap == np.inf:
            return cap
        # A saving below this share of the price of the energy is not worth a higher peak.
        negligible = 1e-3 * (abs(now.buy[0]) + abs(now.sell[0])) * self.model.hours + 1e-12
        # Charging up to more than any load that has been seen would only make a new peak.
        seen = self.outlook.scale if analogs.samples >= len(analogs.loads) else 0.0
        highest = max(seen, analogs.latest)
        for _ in range(int(clamp((highest - cap) * STRIDES / spacing, 0.0, 8.0 * NODES * STRIDES))):
            price = self.slope(now, cap, spacing / STRIDES)
            raised = raise_for(high, base, cap)
            if self.reserve.net_saving(analogs.weights, raised, price) <= negligible:
                break
            cap += spacing / STRIDES
        return self.allowed(now, max(cap, min(analogs.high_load(), high)))
