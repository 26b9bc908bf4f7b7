"""Stochastic dynamic programming in the stored energy s, on the marginal value of a kWh.

Let V(s) be the cost to go, and L(s) = -V'(s) what one more stored kWh is worth. A *move* m is a
change of s. A step's bill is piecewise linear in m, with slopes p < q < r between the moves m0 < m1
< m2 < m3. On those three pieces the battery sells to the grid, balances the site's own load or
surplus, and buys from the grid. Bellman's equation is

    V(s) <- min over m of bill(m) + V(s + m).

Both terms are convex, so its derivative needs no search. For one net load a step back is

    L(s) <- min(L(s + m0), max(p, min(L(s + m1), max(q, min(L(s + m2), max(r, L(s + m3))))))).

The net load is a Markov chain on a few equally likely paths. At each step it stays on its path with
the chance `persistence`, and otherwise jumps to any. Each of the four levels is the s at which L
falls to the price of the use that it governs, since beyond that a kWh is better used than kept.
"""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.model import (
    CAP,
    CHARGE_TO,
    FILL_TO,
    SELL_TO,
    Model,
    after_rest,
    bill_pieces,
    break_even,
    convex_slopes,
    metered,
    move_for,
    move_range,
    new_action,
    next_stored,
    self_consume,
    step_bill,
)
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import clamp, copy, fill, inner_loop, unrolled_loop
from trustmpc.correction.constants import GOLDEN

# L is constant on each of this many equal cells between the minimum and the capacity.
CELLS = 32
PATHS = 5
# Each path has one row of five blocks, which begin at these places. LATER is L at the end of a
# step, and BELOW and ABOVE extend it past an empty and a full battery. EARLIER is L at the start of
# the step, and MEAN its mean over the paths. Fixed places in one array let the loops vectorise.
BELOW, LATER, ABOVE, EARLIER, MEAN, WIDTH = range(0, 6 * CELLS, CELLS)
# A gain below this share of the prices is a tie, which goes to self-consumption.
TIE = 1e-9
# A kWh that passes the import limit counts as this many at the highest price.
OVERLOAD = 3.0
# A high load in this step is often a brief spike, so it foretells the path with only this share of
# the persistence.
CARRY_OVER = 0.6


class Planner(Part):
    """Its caller writes `net`, `buy` and `sell`, and then calls `solve` and `choose`."""

    model: Model
    persistence: float
    """The chance that the net load stays on its path for a step."""
    net: Matrix
    """In kWh a step, shape (horizon, paths), sorted along each row."""
    caps: Matrix
    """The most to import, in the same shape. It is inf unless the caller writes it."""
    buy: Vector
    sell: Vector
    worth: Matrix
    """L at the end of each lead, averaged over the paths. Shape (horizon, CELLS)."""
    table: Matrix
    """A row of blocks for each path."""
    conditional: Vector
    totals: Matrix
    trial: Vector
    followed: Vector
    """Working space for the action at each lead in turn, while the plan is simulated."""

    def __init__(self, model: Model, buy: Vector, sell: Vector, persistence: float) -> None:
        self.model, self.buy, self.sell, self.persistence = model, buy, sell, persistence
        self.net, self.worth = np.zeros((len(buy), PATHS)), np.zeros((len(buy), CELLS))
        self.caps, self.table = np.full(self.net.shape, np.inf), np.zeros((PATHS, WIDTH))
        self.totals = np.zeros((2, CELLS))
        self.conditional, self.trial, self.followed = np.zeros(CELLS), new_action(), new_action()

    @kernel
    def solve(self) -> None:
        """Run the recursion from the horizon back to this step, and write `worth` and `table`."""
        model, table, worth = self.model, self.table, self.worth
        self.set_boundaries()
        stay, jump = self.persistence * model.retained, 1.0 - self.persistence
        share, cells_per_kwh, offset = model.retained / PATHS, CELLS / model.usable, 0.5
        for lead in range(len(worth) - 1, -1, -1):
            mix(flat(table), stay, jump, share, worth[lead])
            if lead == 0:
                break
            prices = break_even(model, self.buy[lead], self.sell[lead])
            for path in range(PATHS):
                net, cap = self.net[lead, path], self.caps[lead, path]
                slopes, moves = bill_pieces(model, net, prices, cap)
                # Dithering: a move is rounded down to whole cells after this offset is added. The
                # offsets spread evenly over [0, 1), so the rounding has no bias.
                offset += GOLDEN - (offset + GOLDEN >= 1.0)
                step_back(table[path], convex_slopes(slopes, moves), moves, cells_per_kwh, offset)

    @kernel
    def add_value(self, value: Vector) -> None:
        """Add to L at the end of the first step, after `solve`."""
        for i in range(CELLS):
            self.worth[0, i] += value[i]
            for path in range(PATHS):
                self.table[path, EARLIER + i] += value[i]

    @kernel
    def set_boundaries(self) -> None:
        """Write L at the horizon, and outside the battery, where only a grid limit sends it."""
        model, buy, sell = self.model, self.buy, self.sell
        least_buy, mean_sell, lowest, highest = np.inf, 0.0, 0.0, 0.0
        for lead in range(len(buy)):
            least_buy, mean_sell = min(least_buy, buy[lead]), mean_sell + sell[lead] / len(buy)
            lowest = min(lowest, buy[lead], sell[lead])
            highest = max(highest, buy[lead], sell[lead])
        # A kWh left at the horizon either saves a purchase at the lowest price, or takes the room
        # of a surplus kWh, which is then sold. It is worth the mean of the two.
        terminal = max(model.eta_out * ((least_buy + mean_sell) / 2.0 - model.wear), 0.0)
        for row in self.table:
            fill(row[BELOW:LATER], OVERLOAD * highest / model.eta_in)
            fill(row[ABOVE:EARLIER], lowest / model.eta_in)
            fill(row[EARLIER:MEAN], terminal)

    @kernel
    def choose(self, lead: int, stored: float, levels: Vector) -> None:
        """Write the levels for a lead, given the stored energy at its start.

        L falls with s, so a level is found by counting the cells in which L exceeds its price.
        """
        model, buy, sell = self.model, self.buy[lead], self.sell[lead]
        prices, tie = break_even(model, buy, sell), TIE * (abs(buy) + abs(sell))
        for level in range(4):
            worth = self.worth[lead]
            if lead == 0 and self.persistence > 0.0:
                self.condition(level, stored)
                worth = self.conditional
            cells = 0
            for i in range(CELLS):
                above = worth[i] - prices[level]
                cells += above > tie if level < FILL_TO else above >= -tie
            found = model.minimum + model.usable * cells / CELLS
            levels[level] = found if cells < CELLS else model.capacity
        if sell > buy or levels[CHARGE_TO] > levels[SELL_TO]:
            self.take_one_side(lead, stored, levels)

    @kernel
    def condition(self, level: int, stored: float) -> None:
        """Write `conditional`: L given that this step's load makes a level take effect.

        HOLD_ABOVE, for example, matters only if the load would drain the battery down to it. Such a
        load tends to stay high, so a kWh is then worth more than on average. For each cell,

            conditional = mean L + CARRY_OVER persistence (the mean L of those paths - mean L).
        """
        model, out, mean = self.model, self.conditional, self.worth[0]
        # CHARGE_TO and HOLD_ABOVE are floors. They take effect in a path if they lie above where
        # its load would leave the battery, and the highest path always counts. The two other
        # levels are ceilings, for which it is the other way round.
        is_floor, weight = level < FILL_TO, CARRY_OVER * self.persistence
        total, count = self.totals[0], self.totals[1]
        for rank in range(PATHS):
            path = PATHS - 1 - rank if is_floor else rank
            move = move_for(model, -self.net[0, path])
            left_at = (stored + move - model.minimum) * CELLS / model.usable - 0.5
            same_way = level in (CHARGE_TO, SELL_TO) or (move < 0.0) == is_floor
            worth = self.table[path, EARLIER:MEAN]
            for i in range(len(out)):
                binds = 1.0 if same_way and (i > left_at) == is_floor else 0.0
                total[i] = total[i] + binds * worth[i] if rank else worth[i]
                count[i] = count[i] + binds if rank else 1.0
        for i in range(len(out)):
            out[i] = mean[i] + weight * (total[i] / count[i] - mean[i])

    @kernel
    def take_one_side(self, lead: int, stored: float, levels: Vector) -> None:
        """Where the bill is not convex, keep the best of three: no trade, buying or selling."""
        model, trial = self.model, self.trial
        charge_to, sell_to, least = levels[CHARGE_TO], levels[SELL_TO], np.inf
        copy(levels, trial)
        for side in range(3):
            trial[CHARGE_TO] = charge_to if side == 1 else model.minimum
            trial[SELL_TO] = sell_to if side == 2 else model.capacity
            cost = self.expected_cost(lead, stored, trial)
            if cost < least:
                least = cost
                copy(trial, levels)

    @kernel
    def expected_cost(self, lead: int, stored: float, levels: Vector) -> float:
        """Return the mean of a step's bill minus the worth of the energy that it leaves."""
        model, total = self.model, 0.0
        for net in self.net[lead]:
            after = next_stored(model, stored, levels, net)
            move = after - after_rest(model, stored)
            total += step_bill(model, move, net, self.buy[lead], self.sell[lead])
            filled = (after - model.minimum) * CELLS / model.usable
            for i in range(CELLS):
                total -= self.worth[lead, i] * clamp(filled - i, 0.0, 1.0) * model.usable / CELLS
        return total / self.net.shape[1]

    @kernel
    def expect(self, first: Vector, stored: Vector, grid: Vector) -> float:
        """Simulate the plan on the median path, and return what one more kWh is worth now.

        It starts from stored[0] with the action `first`. It writes the rest of `stored`, and the
        power from the grid in kW into `grid`.
        """
        model, levels = self.model, self.followed
        copy(first, levels)
        for lead in range(len(grid)):
            net, rested = self.net[lead, PATHS // 2], after_rest(model, stored[lead])
            if lead:
                self_consume(model, levels)
                self.choose(lead, stored[lead], levels)
                levels[CAP] = self.caps[lead, PATHS // 2]
                # An inverter that keeps no cap will be told to charge more slowly instead.
                most = move_range(model, net, levels[CAP])[1]
                levels[CHARGE_TO] = min(levels[CHARGE_TO], rested + most)
            stored[lead + 1] = next_stored(model, stored[lead], levels, net)
            move = stored[lead + 1] - rested
            grid[lead] = metered(model, move, net, self.sell[lead])[0] / model.hours
        cell = (stored[0] - model.minimum) * CELLS / model.usable
        return self.worth[0, int(clamp(cell, 0.0, CELLS - 1.0))]


@unrolled_loop
def mix(table: Vector, stay: float, jump: float, share: float, mean: Vector) -> None:
    """Take the expectation over the Markov chain: LATER = stay EARLIER + jump MEAN."""
    for i in range(CELLS):
        total = 0.0
        for path in range(PATHS):
            total += share * table[path * WIDTH + EARLIER + i]
        for path in range(PATHS):
            own = table[path * WIDTH + EARLIER + i]
            table[path * WIDTH + LATER + i] = stay * own + jump * total
        table[MEAN + i] = total
    copy(table[MEAN : MEAN + len(mean)], mean)


@unrolled_loop
def step_back(
    row: Vector,
    slopes: tuple[float, float, float],
    moves: tuple[float, float, float, float],
    per_kwh: float,
    offset: float,
) -> None:
    """Write EARLIER from LATER, by the formula at the top of this file."""
    p, q, r = slopes
    m0, m1 = shifted(moves[0] * per_kwh + offset), shifted(moves[1] * per_kwh + offset)
    m2, m3 = shifted(moves[2] * per_kwh + offset), shifted(moves[3] * per_kwh + offset)
    for cell in range(CELLS):
        i = np.uint64(cell)
        value = min(row[i + m2], max(r, row[i + m3]))
        value = min(row[i + m1], max(q, value))
        row[i + np.uint64(EARLIER)] = min(row[i + m0], max(p, value))


@inner_loop
def shifted(cells: float) -> np.uint64:
    """Return where a move takes cell 0 in the padded L. Unsigned indices let loops vectorise."""
    return np.uint64(clamp(CELLS + cells, 0.0, 2.0 * CELLS))
