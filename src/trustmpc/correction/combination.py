"""The weight of each source, for each channel and each group of leads."""

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import dot, fill

# The gains of the errors' covariance, and of each source's recent squared error.
SLOW, RECENT = 0.002, 0.05
# The share by which each variance is raised, which draws the weights of like sources together.
LOADING = 0.03
# That share starts at this many over the number of independent samples.
PRIOR_SAMPLES = 5.0
# A source with this many times the best one's squared error does not stand in for it.
UNFIT = 4.0


class Combination(Part):
    """That of a single source, which has nothing to learn."""

    saved = Saved("combination")

    shares: Matrix
    """Of each source at each lead, for the channel weighed last. They sum to 1, or are all 0."""

    def __init__(self, sources: int, horizon: int) -> None:
        self.shares = np.zeros((sources, horizon))

    @kernel
    def weigh(self, problem: int, paths: Matrix, start: int, stop: int, useless: float) -> None:
        """Share some leads among the paths that are not NaN there."""

    @kernel
    def learn(self, problem: int, forecasts: Vector, actual: float, overlap: int) -> None:
        """Learn from each source's forecast of an actual, NaN where it had none."""


class LeastVariance(Combination):
    """The convex combination with the least error variance (Bates and Granger, 1969).

    Each variance is loaded by a share that grows with the square of its ratio to the best one's,
    in the long run or of late. So like sources are averaged, and a poor one is dropped at once.
    """

    groups: int
    samples: Kept[Integers]
    covariance: Kept[Cube]
    recent: Kept[Matrix]
    weights: Kept[Matrix]
    """They minimise v'Cv / 2 - sum(v) over v >= 0, with C in units of its least variance."""
    errors: Vector
    votes: Vector

    def __init__(self, channels: int, groups: int, sources: int, horizon: int) -> None:
        super().__init__(sources, horizon)
        problems = channels * groups
        self.groups, self.samples = groups, np.zeros(problems, np.int64)
        self.covariance = np.zeros((problems, sources, sources))
        self.recent = np.zeros((problems, sources))
        self.weights = np.full((problems, sources), 1.0 / sources)
        self.errors, self.votes = np.zeros(sources), np.zeros(sources)

    @kernel
    def weigh(self, problem: int, paths: Matrix, start: int, stop: int, useless: float) -> None:
        while not self.samples[problem] and problem % self.groups:
            problem -= 1
        covariance, votes, shares = self.covariance[problem], self.votes, self.shares
        best = self.least_variance(problem)
        for s in range(len(votes)):
            # A source without weight still has a say where all those with weight are absent.
            ratio = max(covariance[s, s] / best, 1.0)
            votes[s] = self.weights[problem, s] + 1e-6 / ratio**2
            if ratio > UNFIT and covariance[s, s] > useless:
                votes[s] = 0.0
        for lead in range(start, stop):
            total = 1e-300
            for s in range(len(votes)):
                shares[s, lead] = votes[s] if paths[s, lead] == paths[s, lead] else 0.0
                total += shares[s, lead]
            for s in range(len(votes)):
                shares[s, lead] /= total

    @kernel
    def least_variance(self, problem: int) -> float:
        least = np.inf
        for s in range(len(self.votes)):
            least = min(least, self.covariance[problem, s, s])
        return least + 1e-300

    @kernel
    def learn(self, problem: int, forecasts: Vector, actual: float, overlap: int) -> None:
        covariance, recent = self.covariance[problem], self.recent[problem]
        weights, errors = self.weights[problem], self.errors
        present, total, combined = 0, 0.0, 0.0
        for s in range(len(errors)):
            errors[s] = actual - forecasts[s]
            if errors[s] == errors[s]:
                present += 1
                total += weights[s] + 1e-6
                combined += (weights[s] + 1e-6) * errors[s]
        if present < 2:
            return
        samples = self.samples[problem] = self.samples[problem] + 1
        slow, fast = max(SLOW, 1.0 / samples), max(RECENT, 1.0 / samples)

        # An absent source is taken to have erred as the others did, and by as much more as usual.
        best, best_of_late, combined = self.least_variance(problem), np.inf, combined / total
        for s in range(len(errors)):
            surplus = 0.0
            if errors[s] != errors[s]:
                errors[s], surplus = combined, max(covariance[s, s] - best, 0.0)
            for other in range(s):
                covariance[s, other] += slow * (errors[s] * errors[other] - covariance[s, other])
                covariance[other, s] = covariance[s, other]
            covariance[s, s] += slow * (errors[s] ** 2 + surplus - covariance[s, s])
            recent[s] += fast * (errors[s] ** 2 + surplus - recent[s])
            best_of_late = min(best_of_late, recent[s] + 1e-300)

        # One Gauss-Seidel sweep for each sample follows the minimum.
        best, loading = self.least_variance(problem), LOADING + PRIOR_SAMPLES / samples
        for s in range(len(errors)):
            ratio = max(covariance[s, s] / best, recent[s] / best_of_late, 1.0)
            load = loading * ratio**3
            slope = 1.0 - dot(covariance[s], weights) / best - load * weights[s]
            weights[s] = max(weights[s] + slope / (covariance[s, s] / best + load), 0.0)
        if not dot(weights, weights) < np.inf:
            fill(weights, 1.0 / len(weights))
