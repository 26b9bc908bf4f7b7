"""Predicts from the features, with competing models for each channel and each group of leads."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, kernel
from trustmpc.compiled.algebra import dot, fill
from trustmpc.correction.regression import Mixture, Ridge

# Weights have no unit and are mostly below 1. This is one over their prior variance.
STIFFNESS = 4.0
# A sample whose error passes this many standard deviations is down-weighted (Huber).
OUTLIER = 4.0
# That standard deviation needs this many samples first.
WARM_UP = 10
# The gain of the average squared error.
NOISE_GAIN = 0.01
# A problem is refitted when its samples have grown by about this share, and at least this often.
GROWTH, REFIT_EVERY = 1 / 64, 16


class Predictor(Part):
    """For each channel and each group of leads, a problem: competing models and their mixture.

    The models are ridge regressions on more and more of the features, each of some features
    taken as it stands, and zero.

    Parameters
    ----------
    columns
        The columns of the table of features that it may use.
    ends
        The column before which each regression ends.
    as_they_stand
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
    noise: Kept[Vector]
    varying: Integers
    early: int
    """Up to this many samples, their weights grow with the square of time."""
    first_weight: float
    """The mixture's weight on the first column, in the last prediction."""

    def __init__(
        self,
        channels: int,
        groups: int,
        columns: range,
        ends: list[int],
        as_they_stand: list[int],
        varying: list[int],
        first_weight: float,
    ) -> None:
        problems, width = channels * groups, len(columns)
        sizes = [end - columns.start for end in ends]
        prior = first_weight * np.eye(width)[0]
        self.fixed = np.array(as_they_stand, np.int64) - columns.start
        self.first, self.groups, self.early = columns.start, groups, 0
        self.models = np.tile(prior, (problems, len(sizes), 1))
        self.ridge = Ridge(problems, sizes, prior)
        self.mixture = Mixture(problems, len(sizes) + len(self.fixed) + 1)
        self.samples, self.noise = np.zeros(problems, np.int64), np.zeros(problems)
        self.varying = np.array([j for j in varying if j in columns], np.int64) - columns.start

    @property
    def predictions(self) -> int:
        """How many a sample holds: each model's, then the mixture's."""
        return self.mixture.shares.shape[1] + 1

    @kernel
    def predict(self, problem: int, table: Matrix, taught: int, each: Vector, out: Vector) -> None:
        """Predict each row of the table into `out`, and row `taught` by every model into `each`.

        Until something has been learned, `out` is zero.
        """
        problem = problem if self.samples[problem] else self.nearest_taught(problem)
        models, shares = self.models[problem], self.mixture.shares[problem]
        z, sizes, fixed = table[taught, self.first :], self.ridge.sizes, self.fixed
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
    def nearest_taught(self, problem: int) -> int:
        """Return a problem of the same channel to borrow from, at nearer leads if possible."""
        first = problem - problem % self.groups
        for other in range(problem, first - 1, -1):
            if self.samples[other]:
                return other
        for other in range(problem, first + self.groups):
            if self.samples[other]:
                return other
        return problem

    @kernel
    def learn(
        self, problem: int, z: Vector, each: Vector, actual: float, overlap: int, resolution: float
    ) -> None:
        """Learn from features and their predictions. An error below `resolution` is usual."""
        error = (actual - each[self.mixture.shares.shape[1]]) ** 2
        if not error < np.inf:
            return
        samples = self.samples[problem] = self.samples[problem] + 1
        usual = OUTLIER**2 * self.noise[problem] + resolution**2
        weight = math.sqrt(usual / error) if samples > WARM_UP and error > usual > 0.0 else 1.0
        gain = NOISE_GAIN if NOISE_GAIN * samples >= 1.0 else 1.0 / samples
        self.noise[problem] += gain * (weight**2 * error - self.noise[problem])

        self.mixture.update(problem, each, actual, samples, overlap)
        if samples < self.early:
            self.ridge.discount(problem, ((samples - 1) / samples) ** 2)
        self.ridge.add(problem, z[self.first :], actual, weight)
        # Problems take turns, so that every step costs about the same.
        every = REFIT_EVERY if GROWTH * samples >= REFIT_EVERY else 1
        while every < min(GROWTH * samples, REFIT_EVERY):
            every *= 2
        if (samples + problem) & (every - 1) == 0:
            penalty = STIFFNESS * self.noise[problem] * math.sqrt(overlap)
            self.ridge.fit(problem, penalty, self.models[problem])

    @kernel
    def forget(self, channel: int) -> None:
        """Start a channel's regressions afresh. Their mixture adapts fast enough by itself."""
        for problem in range(channel * self.groups, (channel + 1) * self.groups):
            self.samples[problem], self.noise[problem] = min(self.samples[problem], 1), 0.0
            self.ridge.discount(problem, 0.0)
