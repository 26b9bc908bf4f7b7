"""What a linear cost price[j] u[j] adds to a plan without limits.

It adds 2 g[j]'x to the cost to go, with g[j] = F'g[j+1] - K'price[j] / 2, and so it adds
-M^-1 (B'g[j+1] + price[j] / 2) to the input.
"""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import affine, copy, multiply
from trustmpc.system import LinearSystem


class PriceResponse(Part):
    """Prices end at the horizon as the forecast does: with a steady input, the last one is held."""

    backward: Matrix
    """Takes (g[j+1], price[j]) to (g[j], what is added to u[j])."""
    held: Matrix
    given: Vector
    found: Vector
    zero: Vector

    def __init__(self, system: LinearSystem) -> None:
        n, m = system.n, system.m
        slope = np.hstack([system.F.T, -system.K.T / 2])
        answer = -np.linalg.solve(system.M, np.hstack([system.B.T, np.eye(m) / 2]))
        self.backward = read_only(np.vstack([slope, answer]))
        held = np.linalg.solve(np.eye(n) - system.F.T, slope[:, n:])
        self.held = read_only(held * system.steady_input)
        self.given, self.found, self.zero = (np.zeros(n + m) for _ in range(3))

    @kernel
    def add(self, price: Matrix, inputs: Vector) -> None:
        """Add the answer to `price` to `inputs`, which has those of the first leads, flattened."""
        given, found, (n, m) = self.given, self.found, self.held.shape
        multiply(self.held, price[-1], found)
        for lead in range(len(price) - 1, -1, -1):
            given, found = found, given
            copy(price[lead], given[n:])
            affine(self.backward, given, self.zero, found)
            for i in range(m if lead * m < len(inputs) else 0):
                inputs[lead * m + i] += found[n + i]
