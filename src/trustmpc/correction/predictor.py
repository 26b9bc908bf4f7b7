"""Predicts each channel over the horizon, as a learned combination of candidate paths."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, flat, kernel
from trustmpc.compiled.algebra import combine, copy, dot, fill
from trustmpc.correction.mixture import Mixture
from trustmpc.correction.ridge import Ridge

# Leads share their weights in bands, each reaching about this many times as far as the last.
BAND_GROWTH = 1.9
# Multiples of this, modulo 1, visit a band's leads evenly and in step with no period.
GOLDEN = (math.sqrt(5.0) - 1.0) / 2.0
# Weights have no unit and are mostly below 1. This is one over their prior variance.
STIFFNESS = 4.0
# A sample whose error passes this many standard deviations is down-weighted (Huber).
OUTLIER = 4.0
# That standard deviation needs this many samples first.
WARM_UP = 10
# The gain of the average squared error.
NOISE_GAIN = 0.01
# A lane is refitted after each of its first samples, and later once in so many.
EARLY_SAMPLES, REFIT_EVERY = 100, 16


class Predictor(Part):
    """For each channel and each band of leads, a lane: competing models and their mixture.

    A lane's models are ridge regressions on more and more of the paths, each of some paths taken
    as it stands, and zero. At each step it queues its prediction for one lead of its band, and
    learns from that when the band's last lead has passed.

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
    edges: Integers
    """Band b holds the leads from edges[b] up to, but not including, edges[b + 1]."""
    models: Kept[Cube]
    samples: Kept[Integers]
    noise: Kept[Vector]
    queue_starts: Integers
    queued_paths: Kept[Cube]
    queued_predictions: Kept[Cube]
    """Each model's prediction, then the mixture's, which is NaN if nothing is to be learned."""
    clock: Kept[int]
    actuals: Kept[Matrix]
    """The last `horizon` of each channel, in a ring. NaN where one was not measured."""
    weights: Vector
    first_weights: Vector
    """The weight of the first path at each lead, for the channel predicted last."""

    def __init__(
        self,
        channels: int,
        horizon: int,
        columns: range,
        sizes: list[int],
        as_they_stand: list[int],
        first_weight: float,
    ) -> None:
        count = 1 + math.ceil(math.log(horizon, BAND_GROWTH))
        ends = np.unique(np.geomspace(1, horizon, count).round()).astype(np.int64)
        self.edges, self.queue_starts = np.append(0, ends), np.cumsum(ends) - ends

        lanes, width = channels * len(ends), len(columns)
        prior = first_weight * np.eye(width)[0]
        fixed = np.eye(width)[[column - columns.start for column in as_they_stand]]
        models = np.vstack([*[prior] * len(sizes), fixed, np.zeros(width)])
        self.first, self.models = columns.start, np.tile(models, (lanes, 1, 1))
        self.ridge, self.mixture = Ridge(lanes, sizes, prior), Mixture(lanes, len(models))
        self.samples, self.noise = np.zeros(lanes, np.int64), np.zeros(lanes)

        self.queued_paths = np.zeros((channels, ends.sum(), width))
        self.queued_predictions = np.full((channels, ends.sum(), len(models) + 1), np.nan)
        self.clock, self.actuals = 0, np.full((channels, horizon), np.nan)
        self.weights, self.first_weights = np.zeros(width), np.zeros(horizon)

    @kernel
    def predict(self, channel: int, paths: Matrix, teachable: Vector, out: Vector) -> None:
        """Combine paths (horizon, columns) into out. Only teachable leads are learned from."""
        bands, weights, first = len(self.queue_starts), self.weights, self.first
        lane = channel * bands
        for band in range(bands):
            # A band that has had no sample yet borrows from a nearer one.
            if self.samples[channel * bands + band]:
                lane = channel * bands + band
            models, shares = self.models[lane], self.mixture.shares[lane]
            end, taught = self.edges[band + 1], self.taught_lead(band, self.clock)
            slot = self.queue_starts[band] + self.clock % end
            z = self.queued_paths[channel, slot]
            predictions = self.queued_predictions[channel, slot]
            copy(paths[taught, first : first + len(z)], z)
            fill(weights, 0.0)
            for model in range(len(models)):
                predictions[model] = dot(z, models[model])
                if self.samples[lane]:
                    combine(weights, shares[model], models[model], weights)
            predictions[len(models)] = dot(shares, predictions) if teachable[taught] else np.nan

            for lead in range(self.edges[band], end):
                out[lead], self.first_weights[lead] = dot(weights, paths[lead, first:]), weights[0]

    @kernel
    def taught_lead(self, band: int, clock: int) -> int:
        """Return the lead that a band queues at a step."""
        turn = clock * GOLDEN
        start, end = self.edges[band], self.edges[band + 1]
        return start + int((turn - math.floor(turn)) * (end - start))

    @kernel
    def learn(self, channel: int, newest: float, resolution: float) -> None:
        """Take an actual, or NaN, and score what is due. An error below `resolution` is usual."""
        bands, actuals = len(self.queue_starts), self.actuals[channel]
        actuals[self.clock % len(actuals)] = newest
        for band in range(bands):
            lane, end = channel * bands + band, self.edges[band + 1]
            issued = self.clock + 1 - end
            slot = self.queue_starts[band] + issued % end
            actual = actuals[(issued + self.taught_lead(band, issued)) % len(actuals)]
            predictions = self.queued_predictions[channel, slot]
            error = (actual - predictions[len(predictions) - 1]) ** 2
            if not error < np.inf:
                continue
            samples = self.samples[lane] = self.samples[lane] + 1
            usual = OUTLIER**2 * self.noise[lane] + resolution**2
            weight = math.sqrt(usual / error) if samples > WARM_UP and error > usual > 0.0 else 1.0
            gain = max(NOISE_GAIN, 1.0 / samples)
            self.noise[lane] += gain * (weight**2 * error - self.noise[lane])

            self.mixture.update(lane, predictions, actual, samples, end)
            self.ridge.add(lane, self.queued_paths[channel, slot], actual, weight)
            # Lanes take turns, so that every step costs about the same.
            if samples < EARLY_SAMPLES or (samples + channel) % REFIT_EVERY == 0:
                penalty = STIFFNESS * self.noise[lane] * math.sqrt(end)
                self.ridge.fit(lane, penalty, self.models[lane])

    @kernel
    def restart(self) -> None:
        fill(flat(self.queued_predictions), np.nan)
