"""Predicts each channel over the horizon, as a learned combination of candidate paths."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, flat, kernel
from trustmpc.compiled.algebra import combine, copy, dot, fill
from trustmpc.system.checks import read_only
from trustmpc.trust.learned.mixture import Mixture
from trustmpc.trust.learned.ridge import Ridge

# Weights are learned at leads that grow by about this factor, and interpolated between them.
KNOT_SPACING = 2.3
# Weights have no unit and are mostly below 1. This is one over their prior variance.
STIFFNESS = 4.0
# A sample whose error passes this many standard deviations is down-weighted (Huber).
OUTLIER = 4.0
# The gain of the average squared error.
NOISE_GAIN = 0.01
# A lane is refitted after each of its first samples, and later once in so many.
EARLY_SAMPLES, REFIT_EVERY = 100, 16


class Predictor(Part):
    """For each channel and each of a few leads, a lane: competing models and their mixture.

    A lane's models are ridge regressions on more and more of the paths, each of some paths taken
    as it stands, and zero. It stores what it predicted until the actual arrives, lead + 1 steps on.

    Parameters
    ----------
    columns
        The columns of the table of paths that it may use.
    sizes
        How many of those each regression uses.
    as_they_stand
        The columns that are also models by themselves.
    first_weight
        The prior weight of the first column. That of the others is zero.
    """

    ridge: Ridge
    mixture: Mixture
    first: int
    knots: Integers
    knot_below: Integers
    """For each lead, the knot at or before it."""
    towards_next: Vector
    """For each lead, the share that the next knot has in its weights."""
    models: Kept[Cube]
    samples: Kept[Integers]
    noise: Kept[Vector]
    queue_starts: Integers
    queued_paths: Kept[Cube]
    queued_predictions: Kept[Cube]
    """Each model's prediction, then the mixture's, which is NaN if nothing is to be learned."""
    clock: Kept[int]
    weights: Matrix
    """The mixed weights at each knot, for the channel predicted last."""

    def __init__(
        self,
        channels: int,
        horizon: int,
        columns: range,
        sizes: list[int],
        as_they_stand: list[int],
        first_weight: float,
    ) -> None:
        count = 1 + math.ceil(math.log(horizon, KNOT_SPACING))
        knots = np.unique(np.geomspace(1, horizon, count).round()).astype(np.int64) - 1
        place = np.interp(np.log1p(np.arange(horizon)), np.log1p(knots), np.arange(len(knots)))
        self.knots, self.knot_below = knots, place.astype(np.int64)
        self.towards_next = read_only(place % 1.0)

        lanes, width = channels * len(knots), len(columns)
        prior = first_weight * np.eye(width)[0]
        fixed = np.eye(width)[[column - columns.start for column in as_they_stand]]
        models = np.vstack([*[prior] * len(sizes), fixed, np.zeros(width)])
        self.first, self.models = columns.start, np.tile(models, (lanes, 1, 1))
        self.ridge, self.mixture = Ridge(lanes, sizes, prior), Mixture(lanes, len(models))
        self.samples, self.noise = np.zeros(lanes, np.int64), np.zeros(lanes)

        self.queue_starts, length = np.cumsum(knots + 1) - knots - 1, np.sum(knots + 1)
        self.queued_paths = np.zeros((channels, length, width))
        self.queued_predictions = np.full((channels, length, len(models) + 1), np.nan)
        self.clock, self.weights = 0, np.zeros((len(knots), width))

    @kernel
    def predict(self, channel: int, paths: Matrix, teachable: Vector, out: Vector) -> None:
        """Combine paths (horizon, columns) into out. Only teachable leads are learned from."""
        knots, weights, first = self.knots, self.weights, self.first
        lane = channel * len(knots)
        for knot in range(len(knots)):
            # A lead that has had no sample yet borrows from a shorter one.
            if self.samples[channel * len(knots) + knot]:
                lane = channel * len(knots) + knot
            models, shares = self.models[lane], self.mixture.shares[lane]
            lead = knots[knot]
            slot = self.queue_starts[knot] + self.clock % (lead + 1)
            z, predictions = (
                self.queued_paths[channel, slot],
                self.queued_predictions[channel, slot],
            )
            copy(paths[lead, first : first + len(z)], z)
            fill(weights[knot], 0.0)
            for model in range(len(models)):
                predictions[model] = dot(z, models[model])
                if self.samples[lane]:
                    combine(weights[knot], shares[model], models[model], weights[knot])
            predictions[len(models)] = dot(shares, predictions) if teachable[lead] else np.nan

        for lead in range(len(out)):
            knot, share, z = self.knot_below[lead], self.towards_next[lead], paths[lead, first:]
            out[lead] = dot(weights[knot], z)
            if share:
                out[lead] += share * (dot(weights[knot + 1], z) - out[lead])

    @kernel
    def first_weight(self, importance: Vector, used: Vector) -> float:
        """Return the first path's weight, averaged over leads, for the channel predicted last."""
        total = 0.0
        for lead in range(len(importance)):
            knot, share = self.knot_below[lead], self.towards_next[lead]
            weight = self.weights[knot, 0]
            if share:
                weight += share * (self.weights[knot + 1, 0] - weight)
            total += importance[lead] * used[lead] * weight
        return total

    @kernel
    def learn(self, channel: int, actual: float, resolution: float) -> None:
        """Score what each lane predicted for this actual. An error below `resolution` is usual."""
        for knot in range(len(self.knots)):
            lane, overlap = channel * len(self.knots) + knot, self.knots[knot] + 1
            slot = self.queue_starts[knot] + (self.clock + 1) % overlap
            predictions = self.queued_predictions[channel, slot]
            error = (actual - predictions[len(predictions) - 1]) ** 2
            if not error < np.inf:
                continue
            samples = self.samples[lane] = self.samples[lane] + 1
            usual = OUTLIER**2 * self.noise[lane] + resolution**2
            weight = math.sqrt(usual / error) if samples > 10 and error > usual > 0.0 else 1.0
            gain = max(NOISE_GAIN, 1.0 / samples)
            self.noise[lane] += gain * (weight**2 * error - self.noise[lane])

            self.mixture.update(lane, predictions, actual, samples, overlap)
            self.ridge.add(lane, self.queued_paths[channel, slot], actual, weight)
            # Lanes take turns, so that every step costs about the same.
            if samples < EARLY_SAMPLES or (samples + 3 * channel) % REFIT_EVERY == 0:
                penalty = STIFFNESS * self.noise[lane] * math.sqrt(overlap)
                self.ridge.fit(lane, penalty, self.models[lane])

    @kernel
    def restart(self) -> None:
        fill(flat(self.queued_predictions), np.nan)
