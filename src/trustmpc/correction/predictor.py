"""Predicts from the features, with competing models for each channel and each group of leads."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, kernel
from trustmpc.compiled.algebra import dot, fill, inner_loop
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


@inner_loop
def add_model(model: Vector, share: float, z: Vector, weights: Vector) -> float:
    """Add a share of a model to the weights, and return the model's own prediction from z."""
    prediction = 0.0
    for j in range(len(model)):
        prediction += model[j] * z[j]
        weights[j] += share * model[j]
    return prediction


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
    weights: Vector
    """The mixture's weight on each feature, for the problem chosen last."""

    def __init__(
        self,
        channels: int,
        groups: int,
        columns: range,
        ends: list[int],
        as_they_stand: list[int],
        first_weight: float,
    ) -> None:
        problems, width = channels * groups, len(columns)
        sizes = [end - columns.start for end in ends]
        prior = first_weight * np.eye(width)[0]
        self.fixed = np.array(as_they_stand, np.int64) - columns.start
        self.first, self.groups = columns.start, groups
        self.models, self.ridge = (
            np.tile(prior, (problems, len(sizes), 1)),
            Ridge(problems, sizes, prior),
        )
        self.mixture = Mixture(problems, len(sizes) + len(self.fixed) + 1)
        self.samples, self.noise = np.zeros(problems, np.int64), np.zeros(problems)
        self.weights = np.zeros(width)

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
        models, shares, weights = self.models[problem], self.mixture.shares[problem], self.weights
        first, learned = self.first, self.samples[problem] > 0
        z, sizes, fixed = table[taught, first:], self.ridge.sizes, self.fixed
        fill(weights, 0.0)
        for i in range(len(sizes)):
            each[i] = add_model(models[i, : sizes[i]], shares[i] * learned, z, weights)
        for i in range(len(fixed)):
            each[len(sizes) + i] = z[fixed[i]]
            weights[fixed[i]] += shares[len(sizes) + i] * learned
        each[len(shares) - 1] = 0.0
        each[len(shares)] = dot(shares, each)
        for row in range(len(table)):
            out[row] = dot(weights, table[row, first:])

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
        gain = max(NOISE_GAIN, 1.0 / samples)
        self.noise[problem] += gain * (weight**2 * error - self.noise[problem])

        self.mixture.update(problem, each, actual, samples, overlap)
        self.ridge.add(problem, z[self.first :], actual, weight)
        # Problems take turns, so that every step costs about the same.
        every = 1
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
            self.ridge.forget(problem)
