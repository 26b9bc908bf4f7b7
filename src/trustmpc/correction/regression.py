"""Online ridge regressions with a ladder of simpler models inside, and a mixture of models."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import dot, fill

# A sample's weight shrinks by this factor with each later one: a memory of 1,000 samples.
FORGETTING = 0.999
# Keeps collinear features solvable when the fit is exact and the penalty has vanished.
CONDITIONING = 1e-6
# Keeps the sums of a dead feature from decaying into subnormal numbers, which are slow.
TINY = 1e-200

# No model's share falls below this, so that one that becomes best takes over in a few steps.
LEAST_SHARE = 1e-3
# The gain of the average of each model's squared error.
RECENT = 0.05
# No squared error counts as more than this many usual ones, so that a glitch is soon forgotten.
WORST = 1e6
# One sample moves the odds between two models by at most the fourth power of this. Where events
# are rare, one false alarm would otherwise decide how the next event is met.
SWING = 2.0


class Ridge(Part):
    """Several independent problems of regression, on features z with a label y.

    The models that use only the first `sizes[i]` features share one Cholesky factor, since the
    factor of a leading block is the leading block of the factor.
    """

    saved = Saved("ridge")

    sizes: Integers
    prior: Vector
    gram: Kept[Cube]
    """The lower triangle of the sum of z z', for each problem."""
    moment: Kept[Matrix]
    """The sum of z y, for each problem."""
    factor: Matrix
    solved: Vector

    def __init__(self, problems: int, sizes: list[int], prior: Vector) -> None:
        size = sizes[-1]
        self.sizes, self.prior = np.array(sizes, np.int64), prior
        self.gram, self.moment = np.zeros((problems, size, size)), np.zeros((problems, size))
        self.factor, self.solved = np.zeros((size, size)), np.zeros(size)

    @kernel
    def add(self, problem: int, z: Vector, y: float, weight: float) -> None:
        gram, moment = self.gram[problem], self.moment[problem]
        for i in range(len(moment)):
            weighted = weight * z[i]
            moment[i] = FORGETTING * moment[i] + weighted * y
            for j in range(i + 1):
                gram[i, j] = FORGETTING * gram[i, j] + (weighted * z[j] + TINY)

    @kernel
    def fit(self, problem: int, penalty: float, models: Matrix) -> None:
        """Minimise squared error + penalty |weights - prior|^2 for each size, into `models`."""
        gram, L, solved = self.gram[problem], self.factor, self.solved
        penalty += math.sqrt(TINY)
        for i in range(len(L)):
            for j in range(i):
                L[i, j] = (gram[i, j] - dot(L[j, :j], L[i])) * L[j, j]
            pivot = (1.0 + CONDITIONING) * gram[i, i] + penalty - dot(L[i, :i], L[i])
            # The diagonal is stored inverted. A feature that adds nothing is left out.
            L[i, i] = 1.0 / math.sqrt(pivot) if pivot > 0.0 else 0.0
            target = self.moment[problem, i] + penalty * self.prior[i]
            solved[i] = (target - dot(L[i, :i], solved)) * L[i, i]

        for model in range(len(self.sizes)):
            size, weights = self.sizes[model], models[model]
            for i in range(size):
                weights[i] = solved[i]
            for i in range(size - 1, -1, -1):
                weight = weights[i] = weights[i] * L[i, i]
                for j in range(i):
                    weights[j] -= L[i, j] * weight

    @kernel
    def forget(self, problem: int) -> None:
        fill(flat(self.gram[problem]), 0.0)
        fill(self.moment[problem], 0.0)


class Mixture(Part):
    """Bayes' rule over models with a fixed share (Herbster and Warmuth, 1998), for each problem.

    The likelihood is Student's t with 7 degrees of freedom, at the scale of the model that has
    been best of late.
    """

    saved = Saved("mixture")

    shares: Kept[Matrix]
    levels: Kept[Matrix]
    """Each model's recent mean squared error."""

    def __init__(self, problems: int, models: int) -> None:
        self.shares = np.full((problems, models), 1.0 / models)
        self.levels = np.zeros((problems, models))

    @kernel
    def update(
        self, problem: int, predictions: Vector, actual: float, samples: int, overlap: float
    ) -> None:
        """Judge the models. Errors at a long lead overlap, so `overlap` of them count as one."""
        shares, levels = self.shares[problem], self.levels[problem]
        gain, best, least = max(RECENT, 1.0 / samples), np.inf, np.inf
        for i in range(len(levels)):
            error = (actual - predictions[i]) ** 2
            least = min(least, error)
            if levels[i] > 0.0:
                error = min(error, WORST * levels[i])
            levels[i] += gain * (error - levels[i])
            best = min(best, levels[i])

        precision, total = 1.0 / (8.0 * overlap * best + least + 1e-300), 0.0
        for i in range(len(shares)):
            error = (actual - predictions[i]) ** 2
            shares[i] /= min(1.0 + (error - least) * precision, SWING) ** 4
            total += shares[i]
        kept = (1.0 - LEAST_SHARE * len(shares)) / total
        for i in range(len(shares)):
            shares[i] = kept * shares[i] + LEAST_SHARE
