"""Predicts from the features, with competing models for each channel and each group of leads."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, kernel
from trustmpc.compiled.algebra import dot, fill
from trustmpc.compiled.running import OUTLIER, WARM_UP, running_scale, wild_limit
from trustmpc.correction.constants import SCALE_GAIN
from trustmpc.correction.regression import Mixture, Ridge

# One over the prior variance of the weights, which have no unit and are mostly below 1.
PRIOR_PRECISION = 4.0
# A problem is refitted when its samples have grown by about this share, and at least this often.
GROWTH, REFIT_EVERY = 1 / 64, 16


class Predictor(Part):
    """Competing models and their mixture for each *problem*: a channel at one group of leads.

    The models are ridge regressions on more and more of the features, then some single features
    with a weight of 1, and last the constant zero.

    Parameters
    ----------
    columns
        The columns of the table of features that it may use.
    ends
        The column before which each regression ends.
    single_features
        The columns that are also models by themselves.
    varying
        The columns that may differ from row to row.
    first_weight
        The prior weight of the first column. That of the others is zero.
    """

    ridge: Ridge
    mixture: Mixture
    first: int
    groups: int
    fixed: Integers
    models: Kept[Cube]
    """The weights of each regression."""
    samples: Kept[Integers]
    error_scale: Kept[Vector]
    """The running scale of the mixture's errors."""
    varying: Integers
    centred: bool
    """If not, the first samples count less, as the level of the series is still unknown."""
    first_weight: float
    """The mixture's weight on the first column, in the last prediction."""

    def __init__(
        self,
        channels: int,
        groups: int,
        columns: range,
        ends: list[int],
        single_features: list[int],
        varying: list[int],
        first_weight: float,
    ) -> None:
        problems, width = channels * groups, len(columns)
        sizes = [end - columns.start for end in ends]
        prior = first_weight * np.eye(width)[0]
        self.fixed = np.array(single_features, np.int64) - columns.start
        self.first, self.groups, self.centred = columns.start, groups, True
        self.models = np.tile(prior, (problems, len(sizes), 1))
        self.ridge = Ridge(problems, sizes, prior)
        self.mixture = Mixture(problems, len(sizes) + len(self.fixed) + 1)
        self.samples, self.error_scale = np.zeros(problems, np.int64), np.zeros(problems)
        self.varying = np.array([j for j in varying if j in columns], np.int64) - columns.start

    @property
    def predictions(self) -> int:
        """How many a sample holds: each model's, then the mixture's."""
        return self.mixture.shares.shape[1] + 1

    @kernel
    def predict(self, problem: int, table: Matrix, sampled: int, each: Vector, out: Vector) -> None:
        """Predict each row of the table into `out`, and row `sampled` by each model into `each`.

        Until something has been learned, `out` is zero.
        """
        while not self.samples[problem] and problem % self.groups:
            problem -= 1  # A group with no sample yet borrows from a nearer one.
        models, shares = self.models[problem], self.mixture.shares[problem]
        z, sizes, fixed = table[sampled, self.first :], self.ridge.sizes, self.fixed
        mixed = 0.0
        for i in range(len(shares) - 1):
            each[i] = dot(models[i, : sizes[i]], z) if i < len(sizes) else z[fixed[i - len(sizes)]]
            mixed += shares[i] * each[i]
        each[len(shares) - 1], each[len(shares)] = 0.0, mixed
        learned = self.samples[problem] > 0
        fill(out, mixed if learned else 0.0)

        # The other rows differ from that one in a few features only.
        self.first_weight = 0.0
        for j in self.varying if learned else self.varying[:0]:
            weight = 0.0
            for i in range(len(sizes)):
                weight += shares[i] * models[i, j]
            for i in range(len(fixed)):
                weight += shares[len(sizes) + i] * (fixed[i] == j)
            if j == 0:
                self.first_weight = weight
            if len(out) == 1:
                return
            for row in range(len(out)):
                out[row] += weight * (table[row, self.first + j] - z[j])

    @kernel
    def learn(
        self, problem: int, z: Vector, each: Vector, actual: float, overlap: int, resolution: float
    ) -> None:
        """Learn from features z and `each` model's prediction. No scale is below `resolution`.

        The errors of `overlap` successive samples are correlated, as they span the same steps.
        """
        error = abs(actual - each[self.mixture.shares.shape[1]])
        if not error * error < np.inf:
            return
        samples = self.samples[problem] = self.samples[problem] + 1
        scale = max(self.error_scale[problem], resolution)
        weight = min(wild_limit(scale, samples, OUTLIER) / error, 1.0)  # Huber's weight.
        scale = self.error_scale[problem] = running_scale(scale, error, samples, SCALE_GAIN)

        self.mixture.update(problem, each, actual, samples, overlap)
        if samples < WARM_UP and not self.centred:
            self.ridge.discount(problem, ((samples - 1) / samples) ** 2)
        self.ridge.add(problem, z[self.first :], actual, weight)
        # Problems are refitted in different steps, so that every step costs about the same.
        every = REFIT_EVERY if GROWTH * samples >= REFIT_EVERY else 1
        while every < min(GROWTH * samples, REFIT_EVERY):
            every *= 2
        if (samples + problem) & (every - 1) == 0:
            penalty = PRIOR_PRECISION * scale**2 * math.sqrt(overlap)
            self.ridge.fit(problem, penalty, self.models[problem])

    @kernel
    def forget(self, channel: int) -> None:
        """Start a channel's regressions afresh. Their mixture adapts fast enough by itself."""
        for problem in range(channel * self.groups, (channel + 1) * self.groups):
            self.samples[problem], self.error_scale[problem] = min(self.samples[problem], 1), 0.0
            self.ridge.discount(problem, 0.0)
