"""The weight of each source, for each channel and each group of leads."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import copy, dot, fill, inner_loop

# The gains of the errors' covariance, and of each source's recent squared error.
SLOW, RECENT = 0.0003, 0.05
# A miss of all sources beyond this many usual ones is scaled down, so that it decides nothing.
COMMON_MISS = 1.5
# Each variance is raised by this share, which draws the weights of like sources together. At first
# the share is larger, as if this many samples had shown the errors to be independent.
LOADING, PRIOR_SAMPLES = 0.15, 10
# Recent errors are noisy, so their ratio between two sources is discounted by this factor.
CHANCE = 1.5
# The share of a bad record that is forgiven at each step in which its source does best.
FORGIVING = 0.01
# A source with this many times the best one's squared error may be unfit to stand in for it.
UNFIT = 4.0
# The say of a source without weight, which counts where all those with weight are absent.
LEAST_VOTE = 1e-6
TINY = 1e-300


@inner_loop
def smallest(values: Vector) -> float:
    least = np.inf
    for i in range(len(values)):
        least = min(least, values[i])
    return least


class Combination(Part):
    """The convex combination with the least error variance (Bates and Granger, 1969).

    Each variance is loaded by a share that grows with the cube of its ratio to the best one's, in
    the long run or of late. So like sources are averaged, and a poor one is dropped at once.
    """

    saved = Saved("combination")

    shares: Matrix
    """Of each source at each lead, for the channel weighed last. They sum to 1, or are all 0."""
    shifts: Vector
    """The bias at each lead, less what it would be with no source absent."""
    groups: int
    samples: Kept[Integers]
    covariance: Kept[Cube]
    recent: Kept[Matrix]
    weights: Kept[Matrix]
    """They minimise v'Cv / 2 - sum(v) over v >= 0, with C in units of its least variance."""
    errors: Vector
    votes: Vector

    def __init__(self, channels: int, groups: int, sources: int, horizon: int) -> None:
        self.shares, self.shifts = np.zeros((sources, horizon)), np.zeros(horizon)
        problems = channels * groups
        self.groups, self.samples = groups, np.zeros(problems, np.int64)
        self.covariance = np.zeros((problems, sources, sources))
        self.recent = np.zeros((problems, sources))
        self.weights = np.full((problems, sources), 1.0 / sources)
        self.errors, self.votes = np.zeros(sources), np.zeros(sources)

    @kernel
    def weigh(
        self, problem: int, paths: Matrix, biases: Vector, start: int, stop: int, useless: float
    ) -> None:
        """Share some leads among the paths that are not NaN there.

        A poor source whose squared error is above `useless` gets no share even if it is alone.
        """
        while not self.samples[problem] and problem % self.groups:
            problem -= 1
        covariance, votes, shares = self.covariance[problem], self.votes, self.shares
        best, all_votes = self.least_variance(problem), TINY
        for s in range(len(votes)):
            ratio = max(covariance[s, s] / best, 1.0)
            unfit = ratio > UNFIT and covariance[s, s] > useless
            votes[s] = 0.0 if unfit else self.weights[problem, s] + LEAST_VOTE / ratio**2
            all_votes += votes[s]
        usual_bias = dot(votes, biases) / all_votes
        for lead in range(start, stop):
            total, bias = TINY, 0.0
            for s in range(len(votes)):
                shares[s, lead] = votes[s] if paths[s, lead] == paths[s, lead] else 0.0
                total, bias = total + shares[s, lead], bias + shares[s, lead] * biases[s]
            inverse = 1.0 / total
            for s in range(len(votes)):
                shares[s, lead] *= inverse
            self.shifts[lead] = bias * inverse - usual_bias

    @kernel
    def learn(
        self, problem: int, forecasts: Vector, actual: float, overlap: int, resolution: float
    ) -> bool:
        """Learn from each source's forecast, NaN if absent, followed by their combination.

        Tell whether that would be about the same today. If not, it would mislead the regressions.
        """
        weights, errors = self.weights[problem], self.errors
        if not self.samples[problem] and problem % self.groups:
            self.samples[problem] = min(self.samples[problem - 1], 2 * PRIOR_SAMPLES)
            copy(flat(self.covariance[problem - 1]), flat(self.covariance[problem]))
            copy(self.recent[problem - 1], self.recent[problem])
            copy(self.weights[problem - 1], weights)

        present, total, combined, least = 0, 0.0, 0.0, np.inf
        for s in range(len(errors)):
            errors[s] = actual - forecasts[s]
            if errors[s] == errors[s]:
                present, least = present + 1, min(least, abs(errors[s]))
                total += weights[s] + LEAST_VOTE
                combined += (weights[s] + LEAST_VOTE) * errors[s]
        if present < 2:
            return True
        combined, usual = combined / total, math.sqrt(self.least_variance(problem))
        regret = abs(actual - forecasts[len(errors)] - combined)
        fit = regret <= usual + resolution or not self.samples[problem]
        common = least > COMMON_MISS * usual and self.samples[problem] > PRIOR_SAMPLES
        self.add(problem, combined, COMMON_MISS * usual / least if common else 1.0)
        self.forgive(problem)
        self.refit(problem, overlap)
        return fit

    @kernel
    def add(self, problem: int, combined: float, scale: float) -> None:
        """Average `errors` in. An absent source errs as the others do, plus its usual surplus."""
        covariance, recent, errors = self.covariance[problem], self.recent[problem], self.errors
        samples = self.samples[problem] = self.samples[problem] + 1
        slow, fast = max(SLOW, 1.0 / samples), max(RECENT, 1.0 / samples)
        best = self.least_variance(problem)
        for s in range(len(errors)):
            absent = errors[s] != errors[s]
            error = errors[s] = scale * (combined if absent else errors[s])
            for other in range(s):
                covariance[s, other] += slow * (error * errors[other] - covariance[s, other])
                covariance[other, s] = covariance[s, other]
            squared = error**2 + (max(covariance[s, s] - best, 0.0) if absent else 0.0)
            covariance[s, s] += slow * (squared - covariance[s, s])
            recent[s] += fast * (squared - recent[s])

    @kernel
    def forgive(self, problem: int) -> None:
        """Move the record of the source that is best of late towards the best record."""
        covariance, recent, best, lately = self.covariance[problem], self.recent[problem], 0, 0
        for s in range(len(recent)):
            best = s if covariance[s, s] < covariance[best, best] else best
            lately = s if recent[s] < recent[lately] else lately
        if covariance[lately, lately] > CHANCE * covariance[best, best]:
            for s in range(len(recent)):
                covariance[lately, s] += FORGIVING * (covariance[best, s] - covariance[lately, s])
            for s in range(len(recent)):
                covariance[s, lately] += FORGIVING * (covariance[s, best] - covariance[s, lately])

    @kernel
    def refit(self, problem: int, overlap: int) -> None:
        """Make one Gauss-Seidel sweep, which is enough to follow the minimum."""
        covariance = self.covariance[problem]
        recent = self.recent[problem]
        weights = self.weights[problem]
        unit, of_late = 1.0 / self.least_variance(problem), 1.0 / (CHANCE * smallest(recent) + TINY)
        loading = LOADING + PRIOR_SAMPLES * math.sqrt(overlap) / self.samples[problem]
        for s in range(len(weights)):
            variance = max(covariance[s, s] * unit, 1.0)
            load = loading * variance * max(variance, recent[s] * of_late) ** 3
            others = dot(covariance[s], weights) - covariance[s, s] * weights[s]
            weights[s] = max(1.0 - others * unit, 0.0) / (variance + load)
        if not dot(weights, weights) < np.inf:
            fill(weights, 1.0 / len(weights))

    @kernel
    def least_variance(self, problem: int) -> float:
        least = np.inf
        for s in range(len(self.votes)):
            least = min(least, self.covariance[problem, s, s])
        return least + TINY
