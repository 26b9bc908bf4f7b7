"""Mehrotra's interior-point method on a staged programme.

Its work hardly depends on how many limits bind or cannot be met. Each finite bound may be violated
at a price, which is an exact l1 penalty. With a slack s, a violation v, and their dual variables y
and q, the optimality conditions of the barrier problem are

    sign x row + s - v = bound        y + q = price        s y = v q = mu        s, v, y, q > 0,

and the barrier parameter mu is driven to zero (Nocedal and Wright, Numerical Optimization, 16.6).
"""

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import all_finite, fill
from trustmpc.planning.staged import PRICE, PROHIBITIVE, Staged

ITERATIONS = 80
# Dual regularisation: no row weighs more than its inverse in a Newton step, which keeps digits.
REGULARISATION = 1e-12
# Rows and decisions are this accurate, on a scale where z = 0 misses the worst bound by 1.
# Where the limits leave almost no slack, progress stalls and the second figure is accepted.
ACCURACY, STALLED = 1e-8, 1e-6
# A bound this far off counts as none.
FAR = 1e12
# The fraction-to-the-boundary rule: steps go this share of the way to where a variable would be 0.
TO_BOUNDARY = 0.995


class InteriorPoint(Part):
    """Solves a `Staged` programme from a cold start."""

    staged: Staged
    count: int
    """The number of finite bounds, which fill the start of each array below."""
    row: Integers
    sign: Vector
    bound: Vector
    point: Matrix
    """Its rows are s, y, v and q. So are those of their `step`, and of their `inverse`."""
    step: Matrix
    inverse: Matrix
    scaling: Vector
    """1 / (s / y + v / q): the weight of each bound in the reduced Newton system."""
    residual: Vector
    """The primal residual of each bound."""

    def __init__(self, staged: Staged) -> None:
        most = 2 * len(staged.prices)
        self.staged, self.count, self.row = staged, 0, np.zeros(most, np.int64)
        self.sign, self.bound, self.scaling, self.residual = (np.zeros(most) for _ in range(4))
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
        """Begin with mu at the price, from where the duals can fall to any size in a few steps."""
        (s, y, v, q), prices, mu, k = self.point, self.staged.prices, PRICE, 0
        self.staged.clear()
        for row in range(len(low)):
            for sign, bound in ((1.0, high[row]), (-1.0, -low[row])):
                if bound < FAR:
                    self.row[k], self.sign[k], self.bound[k] = row, sign, bound
                    y[k] = min(mu / (max(bound, 0.0) + 1.0), prices[row] / 2)
                    q[k] = prices[row] - y[k]
                    s[k], v[k] = mu / y[k], mu / q[k]
                    k += 1
        self.count = k

    @kernel
    def iterate(self) -> float:
        """Take one predictor-corrector step, and return an estimate of the error that is left."""
        staged, point, step, inverse = self.staged, self.point, self.step, self.inverse
        count, scaling, weight, row = self.count, self.scaling, staged.weight, self.row
        (s, _, v, _), (_, per_y, _, per_q) = point, inverse
        for part in range(4):
            for k in range(count):
                inverse[part, k], step[part, k] = 1.0 / point[part, k], 0.0
        fill(weight, 0.0)
        for k in range(count):
            scaling[k] = 1.0 / (s[k] * per_y[k] + v[k] * per_q[k] + REGULARISATION)
            weight[row[k]] += scaling[k]
        staged.factor()

        mu = self.mu_after(0.0)
        predicted = self.mu_after(min(self.newton_step(0.0), 1.0))
        length = min(TO_BOUNDARY * self.newton_step(mu * (predicted / mu) ** 3), 1.0)
        staged.move(length)
        for part in range(4):
            for k in range(count):
                point[part, k] += length * step[part, k]

        error = self.mu_after(0.0)
        for change in flat(staged.z_step):
            error = max(error, abs(change))
        for k in range(count):
            distance = self.bound[k] - self.sign[k] * staged.rows[row[k]]
            miss = abs(s[k] - v[k] - distance)
            error = max(error, miss / (1.0 + abs(distance)))
        return error

    @kernel
    def newton_step(self, mu: float) -> float:
        """Write the Newton step for mu, with Mehrotra's correction. Return its longest length."""
        staged, step, inverse = self.staged, self.step, self.inverse
        (s, y, v, _), (ds, dy, dv, dq), (_, per_y, _, per_q) = self.point, step, inverse
        row, sign, bound = self.row, self.sign, self.bound
        scaling, residual = self.scaling, self.residual
        rows, gradient, row_step = staged.rows, staged.gradient, staged.row_step
        fill(gradient, 0.0)
        for k in range(self.count):
            slack, violation = (mu - ds[k] * dy[k]) * per_y[k], (mu - dv[k] * dq[k]) * per_q[k]
            ds[k], dv[k] = slack - s[k], violation - v[k]
            residual[k] = sign[k] * rows[row[k]] + slack - violation - bound[k]
            gradient[row[k]] += sign[k] * (y[k] + scaling[k] * residual[k])
        staged.direction()

        fastest = 1e-9
        for k in range(self.count):
            change = scaling[k] * (sign[k] * row_step[row[k]] + residual[k])
            dy[k], dq[k] = change, -change
            ds[k] -= change * s[k] * per_y[k]
            dv[k] += change * v[k] * per_q[k]
            for part in range(4):
                fastest = max(fastest, -step[part, k] * inverse[part, k])
        return 1.0 / fastest

    @kernel
    def mu_after(self, length: float) -> float:
        """Return the mean product of complementary variables after a step of this length."""
        (s, y, v, q), (ds, dy, dv, dq), total = self.point, self.step, 0.0
        for k in range(self.count):
            total += (s[k] + length * ds[k]) * (y[k] + length * dy[k])
        for k in range(self.count):
            total += (v[k] + length * dv[k]) * (q[k] + length * dq[k])
        return total / (2 * self.count)

    @kernel
    def finish(self, side: Vector) -> bool:
        """Write `side`, and tell whether the hard bounds are kept."""
        (s, y, v, _), kept = self.point, all_finite(self.staged.rows)
        fill(side, 0.0)
        for k in range(self.count):
            row, passed = self.row[k], v[k] > ACCURACY
            kept &= not (passed and self.staged.prices[row] == PROHIBITIVE)
            if s[k] < 10 * ACCURACY:
                side[row] += self.sign[k] * (y[k] + passed * PROHIBITIVE)
        for row in range(len(side)):
            side[row] = np.sign(side[row]) * (1 + (abs(side[row]) >= PROHIBITIVE))
        return kept
