"""The cheapest departure from a plan that brings it within limits."""

from typing import Any

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, in_python, kernel
from trustmpc.compiled.algebra import combine, dot, fill
from trustmpc.planning.solver import TOLERANCE, Solver
from trustmpc.system.checks import read_only

# A guess is revised at most this often, and holds at most this many rows, before DAQP takes over.
ROUNDS, MOST_HELD = 12, 512
# A row whose squared distance from the span of those held is below this depends on them.
DEPENDENT = 1e-8
# Rounding in C z grows with the multipliers. Past this sum it could exceed the tolerance.
MOST_FORCE = 1e5


class ActiveSet(Part):
    """Finds the least z'z with low <= C z <= high. Rows of C have length 1.

    The rows that bind change little from step to step. So it first holds those of `side` on their
    bounds and checks the optimality conditions, and calls DAQP only if that leads nowhere.
    """

    saved = Saved("planner", transient=("side",), side="active_set")

    gram: Matrix
    """C C'."""
    low: Vector
    high: Vector
    side: Kept[Vector]
    """1 for a row on its upper bound, -1 on its lower, twice that if past it, and otherwise 0."""
    guess: Vector
    move: Vector
    """The first entries of C z, one for each input."""
    solved: bool
    met: bool
    """Whether the solution passes no bound."""
    held: Integers
    factor: Matrix
    """The Cholesky factor of the held rows of `gram`, with its diagonal inverted."""
    force: Vector

    def __init__(self, C: Matrix, weights: Vector, inputs: int) -> None:
        rows, most = len(C), min(C.shape[1], MOST_HELD)
        self.solver, self.inputs = Solver(C, weights), inputs
        self.gram = read_only(C @ C.T)
        self.low, self.high = np.zeros(rows), np.zeros(rows)
        self.side, self.guess, self.move = np.zeros(rows), np.zeros(rows), np.zeros(rows)
        self.solved = self.met = False
        self.held, self.force = np.zeros(most, np.int64), np.zeros(most)
        self.factor = np.zeros((most, most))

    def restore(self, values: dict[str, Any]) -> None:
        super().restore(values)
        if not np.isin(self.side, range(-2, 3)).all():  # The solver looks these up in a table.
            raise ValueError("the active set is out of range")

    @kernel
    def solve(self) -> None:
        """Write `move`, `side`, `solved` and `met`, for bounds that zero misses by at most 1."""
        side, count, passed = self.side, 0, False
        for row in range(len(side)):
            bound = self.high[row] if side[row] > 0.0 else self.low[row]
            side[row] = self.guess[row] = side[row] if abs(bound) < MOST_FORCE else 0.0
            passed |= abs(side[row]) > 1.0
        for _ in range(0 if passed else ROUNDS):
            count = self.hold(count)
            if count < 0:
                break
            if self.check(count):
                self.solved = self.met = True
                return
        self.call_solver()

    @kernel
    def hold(self, factored: int) -> int:
        """Find the forces that hold the rows of `side` on their bounds, and return their count.

        The first `factored` rows of `factor` are from the round before. Returns -1 on failure.
        """
        side, held, L, force, count = self.side, self.held, self.factor, self.force, 0
        for row in range(len(side)):
            if side[row] == 0.0:
                continue
            bound = self.high[row] if side[row] > 0.0 else self.low[row]
            if count == len(held):
                side[row] = 0.0
                continue
            new, gram = L[count], self.gram[row]
            if count >= factored or held[count] != row:
                factored, pivot = 0, 1.0
                for i in range(count):
                    new[i] = (gram[held[i]] - dot(new[:i], L[i])) * L[i, i]
                    pivot -= new[i] * new[i]
                if pivot < DEPENDENT:
                    side[row] = 0.0
                    continue
                held[count], new[count] = row, 1.0 / np.sqrt(pivot)
            force[count] = (bound - dot(new[:count], force)) * new[count]
            count += 1

        total = 0.0
        for i in range(count - 1, -1, -1):
            force[i] *= L[i, i]
            combine(force, -force[i], L[i], force[:i])
            total += abs(force[i])
        return count if total < MOST_FORCE else -1

    @kernel
    def check(self, count: int) -> bool:
        """Tell whether the forces are optimal. If not, revise `side`."""
        side, move, low, high = self.side, self.move, self.low, self.high
        fill(move, 0.0)
        for i in range(count):
            force, gram = self.force[i], self.gram[self.held[i]]
            for row in range(len(move)):
                move[row] += force * gram[row]
        faults = 0
        for row in range(len(move)):
            passed = (move[row] > high[row] + TOLERANCE) - (move[row] < low[row] - TOLERANCE)
            faults += passed != 0
            side[row] = passed if passed else side[row]
        for i in range(count):
            row = self.held[i]
            # A bound can only force the plan inwards.
            if self.force[i] * side[row] > 0.0:
                equal = low[row] == high[row]
                side[row] = -side[row] if equal else 0.0
                faults += not equal
        return faults == 0

    @in_python
    def call_solver(self) -> None:
        solver = self.solver
        z = solver.solve(self.low, self.high, self.side, soft=False)
        self.met = z is not None
        # A warm start can fail where a cold one does not.
        for start in (self.guess, 0.0):
            if z is None:
                self.side[:] = start
                z = solver.solve(self.low, self.high, self.side, soft=True)
        self.solved = z is not None
        if z is not None:
            self.move[: self.inputs] = solver.C[: self.inputs] @ z
