"""Mehrotra's interior-point method on a staged programme.

Its work hardly depends on how many limits bind or cannot be met. Each finite bound is written

    sign x row + room - excess = bound        room, excess >= 0        force + spare = price

with force x room = spare x excess = mu, and mu is driven to zero.
"""

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import all_finite, fill
from trustmpc.planning.staged import PRICE, PROHIBITIVE, Staged

ITERATIONS = 80
# No row weighs more than 1 / COMPLIANCE in a Newton step, which leaves the recursion some digits.
COMPLIANCE = 1e-12
# Rows and decisions are this accurate, on a scale where z = 0 misses the worst bound by 1.
# Where the limits leave almost no room, progress stalls and the second figure is accepted.
ACCURACY, STALLED = 1e-8, 1e-6
# A bound this far off counts as none.
FAR = 1e12
# Steps go this share of the way to where a positive variable would vanish.
STEP_BACK = 0.995
ROOM, FORCE, EXCESS, SPARE = range(4)


class InteriorPoint(Part):
    """Solves a `Staged` programme from a cold start."""

    staged: Staged
    count: int
    """The number of finite bounds, which fill the start of each array below."""
    row: Integers
    sign: Vector
    bound: Vector
    point: Matrix
    """The four positive variables of each bound."""
    step: Matrix
    inverse: Matrix
    stiffness: Vector
    gap: Vector

    def __init__(self, staged: Staged) -> None:
        most = 2 * len(staged.prices)
        self.staged, self.count, self.row = staged, 0, np.zeros(most, np.int64)
        self.sign, self.bound, self.stiffness, self.gap = (np.zeros(most) for _ in range(4))
        self.point, self.step, self.inverse = (np.zeros((4, most)) for _ in range(3))

    def solve(self, low: Vector, high: Vector, side: Vector) -> bool:
        """Leave the solution in `staged`, write each row's `side`, and tell whether that worked."""
        self.start(low, high)
        # The loop is in Python so that Ctrl-C is heard.
        for _ in range(ITERATIONS):
            error = self.iterate()
            if not error > ACCURACY:
                break
        return error <= STALLED and self.finish(side)

    @kernel
    def start(self, low: Vector, high: Vector) -> None:
        """Begin with mu at the price, from where forces can fall to any size in a few steps."""
        point, prices, mu, k = self.point, self.staged.prices, PRICE, 0
        self.staged.clear()
        for row in range(len(low)):
            for sign, bound in ((1.0, high[row]), (-1.0, -low[row])):
                if bound < FAR:
                    self.row[k], self.sign[k], self.bound[k] = row, sign, bound
                    room = max(bound, 0.0) + 1.0
                    force = min(mu / room, prices[row] / 2)
                    spare = prices[row] - force
                    point[ROOM, k], point[FORCE, k] = mu / force, force
                    point[EXCESS, k], point[SPARE, k] = mu / spare, spare
                    k += 1
        self.count = k

    @kernel
    def iterate(self) -> float:
        """Take one predictor-corrector step, and return an estimate of the error that is left."""
        staged, point, step, inverse = self.staged, self.point, self.step, self.inverse
        count, stiffness, weight, row = self.count, self.stiffness, staged.weight, self.row
        for part in range(4):
            for k in range(count):
                inverse[part, k], step[part, k] = 1.0 / point[part, k], 0.0
        fill(weight, 0.0)
        for k in range(count):
            give = point[ROOM, k] * inverse[FORCE, k] + point[EXCESS, k] * inverse[SPARE, k]
            stiffness[k] = 1.0 / (give + COMPLIANCE)
            weight[row[k]] += stiffness[k]
        staged.factor()

        mu = self.mu_after(0.0)
        predicted = self.mu_after(min(self.aim(0.0), 1.0))
        length = min(STEP_BACK * self.aim(mu * (predicted / mu) ** 3), 1.0)
        staged.move(length)
        for part in range(4):
            for k in range(count):
                point[part, k] += length * step[part, k]

        error = self.mu_after(0.0)
        for change in flat(staged.z_step):
            error = max(error, abs(change))
        for k in range(count):
            slack = self.bound[k] - self.sign[k] * staged.rows[row[k]]
            miss = abs(point[ROOM, k] - point[EXCESS, k] - slack)
            error = max(error, miss / (1.0 + abs(slack)))
        return error

    @kernel
    def aim(self, mu: float) -> float:
        """Write the step towards mu, corrected by the last one, and return its longest length."""
        staged, point, step, inverse = self.staged, self.point, self.step, self.inverse
        row, sign, bound, stiffness, gap = self.row, self.sign, self.bound, self.stiffness, self.gap
        rows, force, row_step = staged.rows, staged.force, staged.row_step
        fill(force, 0.0)
        for k in range(self.count):
            room = (mu - step[ROOM, k] * step[FORCE, k]) * inverse[FORCE, k]
            excess = (mu - step[EXCESS, k] * step[SPARE, k]) * inverse[SPARE, k]
            step[ROOM, k], step[EXCESS, k] = room - point[ROOM, k], excess - point[EXCESS, k]
            gap[k] = sign[k] * rows[row[k]] + room - excess - bound[k]
            force[row[k]] += sign[k] * (point[FORCE, k] + stiffness[k] * gap[k])
        staged.direction()

        fastest = 1e-9
        for k in range(self.count):
            change = stiffness[k] * (sign[k] * row_step[row[k]] + gap[k])
            step[FORCE, k], step[SPARE, k] = change, -change
            step[ROOM, k] -= change * point[ROOM, k] * inverse[FORCE, k]
            step[EXCESS, k] += change * point[EXCESS, k] * inverse[SPARE, k]
            for part in range(4):
                fastest = max(fastest, -step[part, k] * inverse[part, k])
        return 1.0 / fastest

    @kernel
    def mu_after(self, length: float) -> float:
        """Return the mean product of complementary variables after a step of this length."""
        point, step, total = self.point, self.step, 0.0
        for one, other in ((ROOM, FORCE), (EXCESS, SPARE)):
            for k in range(self.count):
                moved = point[one, k] + length * step[one, k]
                total += moved * (point[other, k] + length * step[other, k])
        return total / (2 * self.count)

    @kernel
    def finish(self, side: Vector) -> bool:
        """Write `side`, and tell whether the hard bounds are kept."""
        point, kept = self.point, all_finite(self.staged.rows)
        fill(side, 0.0)
        for k in range(self.count):
            row, passed = self.row[k], point[EXCESS, k] > ACCURACY
            kept &= not (passed and self.staged.prices[row] == PROHIBITIVE)
            if point[ROOM, k] < 10 * ACCURACY:
                side[row] += self.sign[k] * (point[FORCE, k] + passed * PROHIBITIVE)
        for row in range(len(side)):
            side[row] = np.sign(side[row]) * (1 + (abs(side[row]) >= PROHIBITIVE))
        return kept
