"""What stored energy is worth against the peaks of the next day. Powers are in kW.

The caps of all windows are taken to move together, by one amount x in kW: the *raise*, which may be
negative. In one scenario, the energy R needed to keep the caps follows from a backward recursion:

    R(t) = max(0, R(t + 1) + e(t)).

Here e(t) is the energy that the battery must give to keep the cap in step t. It is negative where
the load is below the cap, so that the battery can charge.

Solving R(1) = s for x gives the least raise X(s) that the stored energy s can hold. The expected
charge is the weighted mean of cost(X(s) + noise) over the scenarios. Its fall with one more kWh is
the value of the reserve. The noise is Laplace distributed, and allows for days unlike any scenario.
"""

import math

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.demand.analogs import DAYS
from trustmpc.battery.demand.least_peaks import reserve_before, reserve_rates
from trustmpc.battery.demand.outlook import NODES, interpolate
from trustmpc.battery.model import Model
from trustmpc.battery.planner import CELLS
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import fill, inner_loop, unrolled_loop

# R is worked out for this many raises in each scenario, over the range of the battery's power.
RAISES = 8
# Where the blocks of the table begin: each raise, R under it, and the highest R at any lead. A
# block has a row of scenarios for each raise. Fixed places in one array let the loops vectorise.
RAISE, NEEDED, MOST_NEEDED, SIZE = range(0, 4 * RAISES * DAYS, RAISES * DAYS)
# X(s) assumes that the battery knows the scenario in advance. A real one finds out as it goes, and
# runs low before it raises the cap. So the value of energy is multiplied by PRUDENCE, and a cap
# that proves too low by one kW is taken to end REGRET kW higher than it had to.
PRUDENCE = 2.0
REGRET = 1.2


class Reserve(Part):
    """Its caller writes `caps`, `bases`, `slopes`, `spacing` and `noise`."""

    model: Model
    caps: Vector
    bases: Vector
    """For each lead, as `raised_cap` takes them. They are inf outside all windows."""
    slopes: Vector
    """The cost of a kW of raise, on even cells from NODES below zero to NODES above."""
    spacing: float
    noise: float
    """The width of a cell, and the mean size of the noise."""
    costs: Vector
    """The expected cost of a raise with its noise, at the edges of the cells."""
    table: Vector
    value: Vector
    """What one more kWh at the end of this step saves, on the planner's cells."""
    raises: Vector
    stakes: Vector
    """For each scenario: X at the present energy, and what a kW less of cap now would cost it."""

    def __init__(self, model: Model, leads: int) -> None:
        self.model, self.table = model, np.zeros(SIZE)
        self.caps, self.bases = np.zeros(leads), np.zeros(leads)
        self.slopes, self.costs = np.zeros(2 * NODES), np.zeros(2 * NODES + 1)
        self.value, self.raises, self.stakes = np.zeros(CELLS), np.zeros(DAYS), np.zeros(DAYS)

    @kernel
    def find_needs(self, paths: Matrix) -> None:
        """Write R(1) for RAISES raises in each scenario into the table.

        They run from the raise that needs no energy down to the least that the discharge power can
        hold.
        """
        model, table, caps, lowest = self.model, self.table, self.caps, -NODES * self.spacing
        fill(table, 0.0)
        highest, least = table[:DAYS], table[NEEDED - DAYS : NEEDED]
        fill(table[:NEEDED], lowest)
        power = model.down * model.eta_out / model.hours
        for lead in range(1, len(paths)):
            path, cap, base = paths[lead], caps[lead], self.bases[lead]
            for k in range(DAYS):
                highest[k] = max(highest[k], raise_for(cap, base, path[k]))
                least[k] = max(least[k], raise_for(cap, base, path[k] - power))
        for j in range(1, RAISES - 1):
            for k in range(DAYS):
                table[j * DAYS + k] = highest[k] + (least[k] - highest[k]) * j / (RAISES - 1)
        rates = reserve_rates(model)
        for lead in range(len(paths) - 1, 0, -1):
            step_back(table, paths[lead], caps[lead], self.bases[lead], rates)

    @kernel
    def evaluate(self, paths: Matrix, weights: Vector, stored: float) -> None:
        """Write `value`, `raises` and `stakes`."""
        model, table, value = self.model, self.table, self.value
        integrate_with_noise(self.slopes, self.spacing, self.noise, self.costs)
        self.find_needs(paths)
        cell, per_kw = model.usable / CELLS, 1.0 / self.spacing
        filled = min(max(stored - model.minimum, 0.0) / cell, CELLS - 1e-9)
        fill(value, 0.0)
        for k in range(DAYS):
            raises, needed = table[k:NEEDED:DAYS], table[NEEDED + k : MOST_NEEDED : DAYS]
            floor = least_raise(raises, table[MOST_NEEDED + k :: DAYS], model.usable)
            self.raises[k], self.stakes[k] = floor, 0.0
            before = least_raise(raises, needed, 0.0)
            cost = interpolate(self.costs, before * per_kw + NODES)
            for i in range(CELLS if weights[k] else 0):
                if before <= floor:  # Power, or a later peak, decides from here on.
                    break
                after = max(least_raise(raises, needed, (i + 1) * cell), floor)
                next_cost = interpolate(self.costs, after * per_kw + NODES)
                value[i] += PRUDENCE * weights[k] * (cost - next_cost) / cell
                if i == int(filled) and after < before:
                    self.raises[k] = before + (filled - i) * (after - before)
                    taken = model.hours / model.eta_out * (before - after) / cell
                    slope = (cost - next_cost) / (before - after)
                    self.stakes[k] = PRUDENCE * weights[k] * slope * (taken + REGRET)
                before, cost = after, next_cost
        for i in range(CELLS - 2, -1, -1):  # The levels need a value that never rises with s.
            value[i] = max(value[i], value[i + 1])

    @kernel
    def net_saving(self, weights: Vector, raised: float, price: float) -> float:
        """Return the expected saving from one more kW of cap, at a present raise of `raised`.

        A scenario that needs a higher raise gains its entry of `stakes`. In one that does not, the
        kW is wasted and costs `price`.
        """
        chance, saving, scale = 0.0, 0.0, 0.125 / self.noise
        for k in range(DAYS):
            short = self.raises[k] - raised
            tail = 0.5 / (1.0 + abs(short) * scale) ** 8  # Near exp(-|short| / noise) / 2.
            enough = tail if short > 0.0 else 1.0 - tail
            chance, saving = chance + weights[k] * enough, saving + self.stakes[k] * (1.0 - enough)
        return saving - chance * price


@inner_loop
def raised_cap(cap: float, base: float, raised: float) -> float:
    """Return a cap after a raise.

    A negative raise lowers it at once. A positive one lifts it only once base + raise passes it.
    """
    return max(cap + min(raised, 0.0), base + raised)


@inner_loop
def raise_for(cap: float, base: float, load: float) -> float:
    """Return the raise at which a cap passes a load."""
    return load - (cap if load < cap else base)


@unrolled_loop
def step_back(
    table: Vector, path: Vector, cap: float, base: float, rates: tuple[float, float, float, float]
) -> None:
    """Take one backward step of the recursion for R, for every raise and scenario."""
    for k in range(DAYS):
        load = path[k]
        for j in range(1, RAISES):
            at = j * DAYS + k
            needed = reserve_before(
                table[NEEDED + at], load, raised_cap(cap, base, table[at]), rates
            )
            table[NEEDED + at] = needed
            table[MOST_NEEDED + at] = max(table[MOST_NEEDED + at], needed)


@inner_loop
def least_raise(raises: Vector, needed: Vector, energy: float) -> float:
    """Return the least raise that needs at most this energy. Raises fall, and needs rise."""
    for j in range(1, RAISES):
        if needed[j] > energy:
            share = (energy - needed[j - 1]) / (needed[j] - needed[j - 1])
            return raises[j - 1] + share * (raises[j] - raises[j - 1])
    return raises[RAISES - 1]


@inner_loop
def integrate_with_noise(slopes: Vector, spacing: float, noise: float, costs: Vector) -> None:
    """Write the integral of `slopes`, after a convolution with the Laplace density.

    That convolution is the mean of two first-order filters, one run in each direction.
    """
    below, above, gain = slopes[0], slopes[-1], -math.expm1(-spacing / noise)
    for i in range(len(slopes) - 1, -1, -1):
        above += gain * (slopes[i] - above)
        costs[i + 1] = above
    for i in range(len(slopes)):
        below += gain * (slopes[i] - below)
        costs[i + 1] = costs[i] + spacing * (below + costs[i + 1]) / 2.0
