"""The compiled corrector: one step of predicting, and of learning from the actuals that came."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import clamp, copy, fill, is_finite
from trustmpc.correction.combination import Combination, LeastVariance
from trustmpc.correction.features import Features, columns_of, ends_of
from trustmpc.correction.feeds import Feeds
from trustmpc.correction.memory import (
    ARRIVED,
    EMPTY,
    FORECAST_FAULTY,
    LEARNED,
    UNKNOWN,
    WAITING,
    Log,
    Queue,
    group_ends,
    max_delay_of,
)
from trustmpc.correction.predictor import Predictor
from trustmpc.correction.screening import LARGEST, SpikeFilter
from trustmpc.correction.sources import Sources
from trustmpc.correction.spread import NoSpread, Spread, as_bounds, as_levels
from trustmpc.system.scalars import whole_number

# The block of features with which each regression ends.
UNADVISED = ("actual level", "actual periodic")
ADVISED = ("forecast", "actual level", "error periodic")
# The weight on the forecast that regressions start from.
PRIOR_TRUST = 0.3
# However exact the predictions have been, a miss below this share of the peak is no outlier.
RESOLUTION = 0.01

MAX_CHANNELS, MAX_HORIZON = 10_000, 10_000
# The periodic profiles take 256 bytes for each phase of each feed.
MAX_PHASES = 2_000_000


class Learner(Part):
    """Predicts each channel twice: from its own past, and from that together with the forecasts.

    The first prediction is used wherever no forecast is usable, and competes with the second
    everywhere else. Channels are learned separately, in time linear in their number. The
    arguments are those of `Corrector`. If the series are `centred`, zero is their usual level.
    """

    saved = Saved("corrector", version=1, advised="advised", unadvised="unadvised")

    features: Features
    feeds: Feeds
    spikes: SpikeFilter
    combination: Combination
    unadvised: Predictor
    advised: Predictor
    spread: NoSpread
    log: Log
    queue: Queue

    mean: Matrix
    """The last prediction, shape (horizon, k)."""
    quantiles: Cube
    weights: Matrix
    slopes: Matrix
    """The weight that it gave the forecasts as they came, shape (k, horizon)."""
    cleaned: Vector
    """The actuals learned last, without their spikes."""
    rejected: bool
    """Whether it set aside any entry of a forecast."""
    step: Kept[int]
    """That of the last prediction."""
    next_step: Kept[int]
    first_arrived: Kept[int]
    """No actual before this step is still to be learned."""
    newest: Kept[Integers]
    """The latest step whose actual has been learned, for each channel."""
    origin: Kept[Vector]
    """All is learned relative to this: the first actual, unless the series is centred."""
    resolution: Kept[Vector]

    centred: bool
    has_bands: bool
    max_delay: int
    half_life: int
    """The steps after which an old actual begins to fade, and those in which it then halves."""
    lower: Vector
    upper: Vector
    # Where the parts of a sample begin, after its step and its features.
    sources_at: int
    unadvised_at: int
    advised_at: int
    edges: Integers
    """The leads at which the groups begin and end in this step."""
    own: Vector
    joint: Vector

    def __init__(
        self,
        channels: int,
        horizon: int,
        period: int | None = None,
        *,
        sources: Iterable[str] | None = None,
        quantiles: ArrayLike = (),
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        centred: bool = False,
    ) -> None:
        k = whole_number("channels", channels, 0, MAX_CHANNELS)
        horizon, levels = whole_number("horizon", horizon, 1, MAX_HORIZON), as_levels(quantiles)
        self.sources = Sources(sources, k, bands=len(levels) > 0)
        count, groups = self.sources.count, len(group_ends(horizon))
        period = (
            0
            if period is None
            else whole_number("period", period, 1, MAX_PHASES // max(k * count, 1))
        )
        self.lower, self.upper = as_bounds(lower, upper, k)
        self.centred, self.has_bands = centred, self.sources.width > k * count
        self.max_delay, self.half_life = max_delay_of(period), max(horizon, period)

        self.spread = NoSpread(k, horizon)
        if len(levels):
            self.spread = Spread(k, horizon, period, levels, lower, upper)
        self.features = Features(k, k * count, horizon, period)
        self.feeds, self.spikes = Feeds(k, count, horizon, self.features.errors), SpikeFilter(k)
        self.combination = Combination(count, horizon)
        if count > 1:
            self.combination = LeastVariance(k, groups, count, horizon)

        columns = columns_of(period)
        own = range(columns[UNADVISED[0]].start, columns[UNADVISED[-1]].stop)
        self.unadvised = Predictor(k, groups, own, ends_of(columns, UNADVISED), [], 0.0)
        every, whole = (
            range(columns["unadvised"].stop),
            [*columns["forecast"], *columns["unadvised"]],
        )
        self.advised = Predictor(k, groups, every, ends_of(columns, ADVISED), whole, PRIOR_TRUST)

        self.sources_at = 1 + len(every)
        self.unadvised_at = self.sources_at + (count + 1 if count > 1 else 0)
        self.advised_at = self.unadvised_at + self.unadvised.predictions
        self.queue = Queue(k, horizon, self.advised_at + self.advised.predictions)
        self.log = Log(k, k * count, self.max_delay + horizon + 1)

        self.mean, self.slopes = np.zeros((horizon, k)), np.zeros((k, horizon))
        self.quantiles, self.weights = self.spread.quantiles, self.feeds.weights
        self.step, self.next_step, self.first_arrived = -1, 0, 0
        self.newest, self.edges = np.full(k, -1, np.int64), np.zeros(groups + 1, np.int64)
        self.origin, self.resolution, self.cleaned = (np.zeros(k) for _ in range(3))
        self.own, self.joint = np.zeros(horizon), np.zeros(horizon)

    @kernel
    def predict(self, forecast: Matrix) -> None:
        """Begin a step. The forecast has any rows, `sources.width` columns, and NaN for none."""
        self.catch_up()
        self.log.clear(self.step + 1, self.next_step + 1)
        self.step = self.next_step
        self.next_step = self.first_arrived = self.step + 1
        self.rejected = False
        for c in range(len(self.origin)):
            self.predict_channel(c, forecast)
        self.spread.predict(self.mean)

    @kernel
    def learn(self, actual: Vector, ago: int) -> bool:
        """Take the actuals of the step `ago` before the last. NaN, or a repeat, is ignored.

        Tell whether that step is remembered. If not, nothing is learned.
        """
        if not 0 <= ago <= min(self.max_delay, self.step):
            return False
        log, step = self.log, self.step - ago
        row = step % len(log.states)
        for c in range(len(actual)):
            if abs(actual[c]) < LARGEST and log.states[row, c] == UNKNOWN:
                log.actuals[row, c], log.states[row, c] = actual[c], ARRIVED
        self.spread.learn(actual, ago)
        self.first_arrived = min(self.first_arrived, step)
        return True

    @kernel
    def resume(self, skipped: int) -> None:
        """Pass over some steps. With none, what comes next is unrelated to what came last."""
        self.catch_up()
        self.next_step += skipped
        self.spread.resume(skipped)
        fill(self.spikes.side, 0.0)
        if skipped:
            return
        sources = len(self.weights)
        for c in range(len(self.origin)):
            self.queue.drop(c, self.next_step)
            self.features.actuals.pass_over(c, self.step, 2)
            for feed in range(c * sources, (c + 1) * sources):
                self.features.errors.pass_over(feed, self.step, 2)

    @kernel
    def predict_channel(self, c: int, forecast: Matrix) -> None:
        features, feeds, queue, edges = self.features, self.feeds, self.queue, self.edges
        table, step, origin, groups = features.table, self.step, self.origin[c], len(queue.ends)
        row = step % len(self.log.states)
        # With old actuals, each lead is as hard to predict as a later one, and joins its group.
        age = step - 1 - self.newest[c] if self.newest[c] >= 0 else 0
        for group in range(1, groups):
            edges[group] = max(queue.ends[group - 1] - age, 0)
        edges[groups] = len(table)
        freshness = 0.5 ** ((age + 1) / self.half_life - 1.0) if age >= self.half_life else 1.0

        self.rejected |= feeds.read(c, forecast, origin, self.log.forecasts[row])
        advised = self.write_advice(c, freshness)
        features.actuals.write(c, step, freshness, table)
        turn = queue.turn(step)
        for group in range(groups):
            sample = queue.queued[c, queue.starts[group] + step % queue.ends[group]]
            if sample[0] != EMPTY and not self.teach(c, group, sample):
                oldest = max(self.newest[c], step - self.max_delay, 0)
                queue.keep_waiting(c, group, step, sample, oldest)
            start, stop = edges[group], edges[group + 1]
            sample[0] = EMPTY
            if start < stop:
                self.predict_group(c, group, start + int(turn * (stop - start)), advised, sample)

        self.log.expected[row, c] = self.own[0]
        untaught = not self.centred and self.newest[c] < 0
        for lead in range(len(table)):
            value = origin + self.joint[lead]
            if untaught:
                value = self.as_given(c, forecast, lead)
            self.mean[lead, c] = clamp(value, self.lower[c], self.upper[c])
        if self.has_bands:
            self.write_widths(c, forecast)

    @kernel
    def write_advice(self, c: int, freshness: float) -> bool:
        """Weigh the sources, and write the mean of their features. Tell whether any is usable."""
        features, paths, shares = self.features, self.feeds.paths, self.combination.shares
        sources, groups = len(paths), len(self.queue.ends)
        if sources == 1:
            for lead in range(paths.shape[1]):
                shares[0, lead] = paths[0, lead] == paths[0, lead]
        else:
            fill(flat(features.table), 0.0)
            biases = features.errors.mean[c * sources :]
            useless = self.feeds.monitor.moments[c, 2]
            for group in range(groups):
                start, stop = self.edges[group], self.edges[group + 1]
                self.combination.weigh(
                    c * groups + group, paths, biases, start, stop, 0.5 * useless
                )

        total = 0.0
        for s in range(sources):
            feed, weight = c * sources + s, 0.0
            for lead in range(paths.shape[1]):
                weight += shares[s, lead]
            self.weights[s, c], total = weight, total + weight
            if weight and sources == 1:
                features.write_source(feed, self.step, freshness, paths[s], features.table)
            elif weight:
                features.add_source(feed, self.step, freshness, paths[s], shares[s])
        if sources > 1:
            features.shift(self.combination.shifts)
        for s in range(sources):
            self.weights[s, c] /= total + 1e-300
        return total > 0.0

    @kernel
    def predict_group(self, c: int, group: int, taught: int, advised: bool, sample: Vector) -> None:
        """Predict a group's leads into `own` and `joint`, and sample its lead `taught`."""
        start, stop = self.edges[group], self.edges[group + 1]
        problem, table = c * len(self.queue.ends) + group, self.features.table[start:stop]
        own, joint = self.own[start:stop], self.joint[start:stop]
        self.unadvised.predict(problem, table, taught - start, sample[self.unadvised_at :], own)
        for i in range(len(table)):
            table[i, table.shape[1] - 1] = own[i]
        sample[0] = self.step + taught
        copy(table[taught - start], sample[1:])

        if advised:
            self.advised.predict(problem, table, taught - start, sample[self.advised_at :], joint)
        feeds, shares = self.feeds, self.combination.shares
        first, scale = c * len(shares), 0.0
        for s in range(len(shares)):
            scale += self.weights[s, c] * feeds.monitor.scale[first + s]
        fill(self.slopes[c, start:stop], scale * self.advised.weights[0])
        for i in range(len(table)):
            share = 0.0
            for s in range(len(shares)):
                share += shares[s, start + i]
            joint[i] = joint[i] if share else own[i]

        share = wild = 0.0
        for s in range(len(shares)):
            share += shares[s, taught]
            wild += shares[s, taught] * feeds.screen.wild[first + s]
        if wild > 0.01 or not share:
            sample[len(sample) - 1] = np.nan
        if len(shares) > 1:
            forecasts, biases = sample[self.sources_at :], feeds.errors.mean[first:]
            forecasts[len(shares)] = 0.0
            for s in range(len(shares)):
                forecasts[s] = feeds.paths[s, taught] + biases[s]
                if shares[s, taught]:
                    forecasts[len(shares)] += shares[s, taught] * forecasts[s]

    @kernel
    def as_given(self, c: int, forecast: Matrix, lead: int) -> float:
        """Return the median forecast, or the smaller of two. Where there is none, return 0."""
        if lead >= len(forecast):
            return 0.0
        row, columns, median = forecast[lead], range(c, self.weights.size, len(self.origin)), np.inf
        for column in columns:
            balance = 0
            for other in columns:
                balance += (abs(row[other]) <= abs(row[column])) - (
                    abs(row[column]) < abs(row[other]) < np.inf
                )
            if balance >= 0 and abs(row[column]) < abs(median):
                median = row[column]
        return median if abs(median) < LARGEST else 0.0

    @kernel
    def write_widths(self, c: int, forecast: Matrix) -> None:
        """Give the spread the mean width of the sources' bands."""
        shares, (sources, channels) = self.combination.shares, self.weights.shape
        for lead in range(len(self.mean)):
            total = weight = 0.0
            for s in range(sources if lead < len(forecast) else 0):
                low = (sources + 2 * s) * channels + c
                width = forecast[lead, low + channels] - forecast[lead, low]
                if 0.0 <= width < LARGEST:
                    total += (
                        shares[s, lead] * width * abs(self.feeds.monitor.scale[c * sources + s])
                    )
                    weight += shares[s, lead]
            self.spread.widths[lead, c] = total / weight

    @kernel
    def catch_up(self) -> None:
        """Learn the actuals that have arrived, oldest first."""
        log = self.log
        for step in range(max(self.first_arrived, self.step - self.max_delay), self.step + 1):
            row = step % len(log.states)
            fill(self.cleaned, np.nan)
            for c in range(len(self.origin)):
                if log.states[row, c] == ARRIVED:
                    self.learn_actual(c, step, row)
        self.first_arrived = self.step + 1

    @kernel
    def learn_actual(self, c: int, step: int, row: int) -> None:
        log, feeds, spikes = self.log, self.feeds, self.spikes
        if not self.centred and self.newest[c] < 0:
            self.origin[c] = log.actuals[row, c]
        actual, expected = log.actuals[row, c] - self.origin[c], log.expected[row, c]
        gap, self.newest[c] = step - self.newest[c], max(step, self.newest[c])
        resolution = self.resolution[c] = RESOLUTION * feeds.screen.peak[c]
        if not is_finite(expected):
            expected = self.features.actuals.last[c]

        foretold = feeds.judge(c, log.forecasts[row], self.origin[c], actual)
        value = self.cleaned[c] = spikes.clean(c, actual, expected, foretold, resolution)
        self.features.actuals.add(c, step, value, spikes.jump, gap)
        feeds.remember(c, step, value, spikes.jump, gap)

        log.states[row, c] = FORECAST_FAULTY if feeds.broke else LEARNED
        before = (step - 1) % len(log.states)
        if feeds.broke and log.states[before, c] == LEARNED:
            log.states[before, c] = FORECAST_FAULTY
        if feeds.improved:
            self.advised.forget(c)
            self.queue.drop(c, 0)
        if step < self.step:
            waiting = self.queue.waiting[c]
            for i in range(len(waiting)):
                if waiting[i, 0] == step:
                    self.teach(c, i // WAITING, waiting[i])
                    waiting[i, 0] = EMPTY

    @kernel
    def teach(self, c: int, group: int, sample: Vector) -> bool:
        """Learn from a sample, and tell whether it is done with: not if its actual may yet come."""
        log, step = self.log, int(sample[0])
        if not 0 <= self.step - step < len(log.states):
            return True
        row = step % len(log.states)
        if log.states[row, c] < LEARNED:
            return False
        problem, overlap = c * len(self.queue.ends) + group, self.queue.ends[group]
        z, actual, resolution = sample[1:], log.actuals[row, c] - self.origin[c], self.resolution[c]
        self.unadvised.learn(problem, z, sample[self.unadvised_at :], actual, overlap, resolution)
        fit = self.combination.learn(problem, sample[self.sources_at :], actual, overlap)
        if fit and log.states[row, c] == LEARNED:
            self.advised.learn(problem, z, sample[self.advised_at :], actual, overlap, resolution)
        return True
