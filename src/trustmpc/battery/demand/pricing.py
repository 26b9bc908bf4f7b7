"""Prices the risk of a new peak, for an inverter that cannot keep an import cap. Powers are in kW.

Such an inverter charges at a set power, or holds, whatever the load does. So a command also costs

    the weighted mean over the scenarios of cost(the import under that command + noise).

The battery then charges only as fast as the prices pay for that risk, and follows the meter where a
high load is likely.
"""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.battery.demand.outlook import NODES, interpolate
from trustmpc.battery.demand.planning import PeakPlanning
from trustmpc.battery.demand.reserve import integrate_with_noise
from trustmpc.battery.law import StepContext
from trustmpc.battery.model import Model, after_rest, drawn_for, next_stored
from trustmpc.battery.planner import PATHS, Planner
from trustmpc.battery.prices import Prices
from trustmpc.battery.site import Battery
from trustmpc.compiled import Saved, kernel
from trustmpc.tariffs import Tariff

# The plan counts on later charging only this many times the noise below the peak, where the risk
# is negligible. Otherwise it would wait, and then find no safe room. From 4 to 8 bills are alike.
HEADROOM = 6.0


class PeakPricing(PeakPlanning):
    saved = Saved("peak_pricing", version=1)

    free: float
    """The highest import that costs nothing in this step. It is inf outside all windows."""
    slopes: Vector
    """The cost of a kW of import, on even cells from NODES below `free` to NODES above."""
    costs: Vector
    """The expected cost of an import with its noise, at the edges of the cells."""

    def __init__(self, site: Battery, model: Model, horizon: int, tariff: Tariff) -> None:
        super().__init__(site, model, horizon, tariff)
        self.slopes, self.costs = np.zeros(2 * NODES), np.zeros(2 * NODES + 1)

    @kernel
    def solve(
        self, now: StepContext, stored: float, solver: Planner, buy: Prices, sell: Prices
    ) -> float:
        self.look_ahead(now, solver, buy, sell)
        for lead in range(len(solver.caps)):
            cap = (self.charging_cap(now, lead) - HEADROOM * self.noise) * self.model.hours
            for path in range(PATHS):
                solver.caps[lead, path] = max(solver.net[lead, path], cap)
        solver.solve()
        low, spacing = self.charging_cap(now, 0), self.outlook.spacing()
        self.free = self.allowed(now, low)
        if low < np.inf:
            for i in range(NODES):
                self.slopes[NODES + i] = self.slope(now, low + i * spacing, spacing)
            integrate_with_noise(self.slopes, spacing, self.noise, self.costs)
        return np.inf

    @kernel
    def expected_charge(self, stored: float, action: Vector) -> float:
        model, analogs, total = self.model, self.analogs, 0.0
        rested, spacing = after_rest(model, stored), self.outlook.spacing()
        for k in range(len(analogs.weights) if self.free < np.inf else 0):
            net = analogs.paths[0, k]
            move = next_stored(model, stored, action, net * model.hours) - rested
            excess = net + drawn_for(model, move) / model.hours - self.free
            total += analogs.weights[k] * interpolate(self.costs, NODES + excess / spacing)
        return total
