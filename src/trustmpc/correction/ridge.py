"""Online ridge regressions, each with a ladder of simpler models inside it."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import dot

# A sample's weight shrinks by this factor with each later one: a memory of 1,000 samples.
FORGETTING = 0.999
# Keeps collinear features solvable when the fit is exact and the penalty has vanished.
CONDITIONING = 1e-6
# Keeps the sums of a dead feature from decaying into subnormal numbers, which are slow.
TINY = 1e-200


class Ridge(Part):
    """Several independent regressions, called lanes, on features z with a label y.

    The models that use only the first `sizes[i]` features share one Cholesky factor, since the
    factor of a leading block is the leading block of the factor.
    """

    saved = Saved("ridge")

    sizes: Integers
    prior: Vector
    gram: Kept[Cube]
    """The lower triangle of the sum of z z', for each lane."""
    moment: Kept[Matrix]
    """The sum of z y, for each lane."""
    factor: Matrix
    solved: Vector

    def __init__(self, lanes: int, sizes: list[int], prior: Vector) -> None:
        size = sizes[-1]
        self.sizes, self.prior = np.array(sizes, np.int64), prior
        self.gram, self.moment = np.zeros((lanes, size, size)), np.zeros((lanes, size))
        self.factor, self.solved = np.zeros((size, size)), np.zeros(size)

    @kernel
    def add(self, lane: int, z: Vector, y: float, weight: float) -> None:
        gram, moment = self.gram[lane], self.moment[lane]
        for i in range(len(moment)):
            weighted = weight * z[i]
            moment[i] = FORGETTING * moment[i] + weighted * y
            for j in range(i + 1):
                gram[i, j] = FORGETTING * gram[i, j] + (weighted * z[j] + TINY)

    @kernel
    def fit(self, lane: int, penalty: float, models: Matrix) -> None:
        """Minimise squared error + penalty |weights - prior|^2 for each size, into `models`."""
        gram, L, solved = self.gram[lane], self.factor, self.solved
        penalty += math.sqrt(TINY)
        for i in range(len(L)):
            for j in range(i):
                L[i, j] = (gram[i, j] - dot(L[j, :j], L[i])) * L[j, j]
            pivot = (1.0 + CONDITIONING) * gram[i, i] + penalty - dot(L[i, :i], L[i])
            # The diagonal is stored inverted. A feature that adds nothing is left out.
            L[i, i] = 1.0 / math.sqrt(pivot) if pivot > 0.0 else 0.0
            target = self.moment[lane, i] + penalty * self.prior[i]
            solved[i] = (target - dot(L[i, :i], solved)) * L[i, i]

        for model in range(len(self.sizes)):
            size, weights = self.sizes[model], models[model]
            for i in range(size):
                weights[i] = solved[i]
            for i in range(size - 1, -1, -1):
                weight = weights[i] = weights[i] * L[i, i]
                for j in range(i):
                    weights[j] -= L[i, j] * weight
