"""The compiled corrector: one step of predicting, and of learning from the actuals that came."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.checks import whole_number
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, copy, fill, is_finite
from trustmpc.correction.advice import Advice, CombinedAdvice
from trustmpc.correction.constants import LARGEST
from trustmpc.correction.features import Features, columns_of, ends_of, varying_of
from trustmpc.correction.forecasts import SourceForecasts
from trustmpc.correction.health import VARIANCE
from trustmpc.correction.memory import (
    ARRIVED,
    EMPTY,
    LEARNED,
    REVISED,
    UNKNOWN,
    WAITING,
    Queue,
    Revisions,
    StepLog,
    group_ends,
    max_delay_of,
)
from trustmpc.correction.predictor import Predictor
from trustmpc.correction.screening import Centre, SpikeFilter
from trustmpc.correction.sources import Sources
from trustmpc.correction.spread import NoSpread, Spread, as_bounds, as_levels
from trustmpc.errors import TrustMPCError

# The block of features with which each regression ends.
UNADVISED = ("actual level", "actual periodic")
ADVISED = ("forecast", "actual level", "error periodic")
# The weight on the forecast that regressions start from.
PRIOR_TRUST = 0.3
# However exact the predictions have been, no scale of errors is below this share of the peak.
RESOLUTION = 0.0025
# Lead j is corrected in full once there have been EASING (j + 1) actuals.
EASING = 2

MAX_CHANNELS, MAX_HORIZON, MAX_ENTRIES = 10_000, 10_000, 10_000_000
# The periodic profiles take 256 bytes for each phase of each channel and source.
MAX_PHASES = 2_000_000


class Learner(Part):
    """Predicts each channel twice: from its own past, and from that together with the forecasts.

    The first prediction is used wherever no forecast is usable, and competes with the second
    everywhere else. Channels are learned separately, in time linear in their number. The
    arguments are those of `Corrector`. If the series are `centred`, zero is their usual level.
    Predictions go into `mean`, which is the caller's array `out` if one is given.
    """

    saved = Saved("corrector", version=2, advised="advised", unadvised="unadvised")

    features: Features
    forecasts: SourceForecasts
    spikes: SpikeFilter
    advice: Advice
    unadvised: Predictor
    advised: Predictor
    spread: NoSpread
    centre: Centre
    revisions: Revisions
    log: StepLog
    queue: Queue

    mean: Matrix
    """The last prediction, shape (horizon, k)."""
    quantiles: Cube
    weights: Matrix
    slopes: Matrix
    """The gain from the raw forecast to that prediction, shape (k, horizon)."""
    cleaned: Vector
    """The actuals learned last, without their spikes."""
    rejected: bool
    """Whether it set aside any entry of a forecast."""
    step: Kept[int]
    """The step of the last prediction."""
    next_step: Kept[int]
    first_arrived: Kept[int]
    """No actual before this step is still to be learned."""
    newest: Kept[Integers]
    """The latest step whose actual has been learned, for each channel."""

    centred: bool
    has_bands: bool
    max_delay: int
    half_life: int
    """Once the newest actual is this old, its weight halves every this many steps."""
    lower: Vector
    upper: Vector
    # Where the parts of a sample begin, after its step and its features.
    sources_at: int
    unadvised_at: int
    advised_at: int
    edges: Integers
    """The leads at which the groups begin and end in this step."""
    accepted: Vector
    """The actuals learned last, as they came."""
    own: Vector
    """One channel's prediction from its own past. `joint` is that with the forecasts too."""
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
        out: Matrix | None = None,
    ) -> None:
        k = whole_number("channels", channels, 0, MAX_CHANNELS)
        horizon, levels = whole_number("horizon", horizon, 1, MAX_HORIZON), as_levels(quantiles)
        self.sources = Sources(sources, k, bands=len(levels) > 0)
        count, groups = self.sources.count, len(group_ends(horizon))
        # Each source has a path over the horizon, and a covariance with every other.
        for name, length in (("horizon", horizon), ("sources", count)):
            if length * k * count > MAX_ENTRIES:
                raise TrustMPCError(
                    f"{name} x channels x sources is {length * k * count:,}, and the limit is "
                    f"{MAX_ENTRIES:,}; correct fewer channels at a time"
                )
        most = MAX_PHASES // max(k * count, 1)
        period = 0 if period is None else whole_number("period", period, 1, most)
        self.lower, self.upper = as_bounds(lower, upper, k)
        self.centred, self.has_bands = centred, self.sources.width > k * count
        self.max_delay, self.half_life = max_delay_of(period), max(horizon, period)

        self.spread = NoSpread(k, horizon)
        if len(levels):
            self.spread = Spread(k, horizon, period, levels, lower, upper, self.has_bands)
        self.features = Features(k, k * count, horizon, period)
        self.forecasts = SourceForecasts(k, count, horizon, self.features.errors)
        self.advice = Advice(self.features, self.forecasts)
        if count > 1:
            self.advice = CombinedAdvice(self.features, self.forecasts, groups)

        columns = columns_of(period)
        own = range(columns[UNADVISED[0]].start, columns[UNADVISED[-1]].stop)
        every, varying = range(columns["unadvised"].stop), varying_of(columns, count)
        single, ends = [*columns["forecast"], *columns["unadvised"]], ends_of(columns, ADVISED)
        self.unadvised = Predictor(k, groups, own, ends_of(columns, UNADVISED), [], varying, 0.0)
        self.advised = Predictor(k, groups, every, ends, single, varying, PRIOR_TRUST)
        self.unadvised.centred = self.advised.centred = centred

        self.sources_at = 1 + len(every)
        self.unadvised_at = self.sources_at + self.advice.sample_size
        self.advised_at = self.unadvised_at + self.unadvised.predictions
        self.queue = Queue(k, horizon, self.advised_at + self.advised.predictions)
        self.centre, self.spikes = Centre(k), SpikeFilter(k)
        self.revisions = Revisions(k, self.half_life)
        self.log = StepLog(k, k * count, self.max_delay + horizon + 1)

        self.mean = np.zeros((horizon, k)) if out is None else out
        self.slopes = np.zeros((k, horizon))
        self.quantiles, self.weights = self.spread.quantiles, self.forecasts.weights
        self.step, self.next_step, self.first_arrived = -1, 0, 0
        self.newest, self.edges = np.full(k, -1, np.int64), np.zeros(groups + 1, np.int64)
        self.cleaned, self.accepted = np.zeros(k), np.zeros(k)
        self.own, self.joint = np.zeros(horizon), np.zeros(horizon)

    def out_of_range(self) -> list[str]:
        last = {"step": self.next_step - 1, "first_arrived": self.next_step, "newest": self.step}
        return [name for name, most in last.items() if np.any(getattr(self, name) > most)]

    @kernel
    def predict(self, forecast: Matrix) -> None:
        """Begin a step. The forecast has any rows, `sources.width` columns, and NaN for none."""
        self.begin_step(forecast)

    @kernel
    def begin_step(self, forecast: Matrix) -> None:
        self.catch_up()
        self.log.clear(self.step + 1, self.next_step + 1)
        self.step, self.next_step, self.rejected = self.next_step, self.next_step + 1, False
        for c in range(len(self.newest)):
            self.predict_channel(c, forecast)
        self.spread.predict(self.mean)

    @kernel
    def learn(self, actual: Vector, ago: int) -> bool:
        """Take the actuals of the step `ago` before the last. The newest finite value counts.

        Tell whether that step is remembered. If not, nothing is learned.
        """
        if not 0 <= ago <= min(self.max_delay, self.step):
            return False
        log, step = self.log, self.step - ago
        row = step & log.mask
        for c in range(len(actual)):
            if not abs(actual[c]) < LARGEST or actual[c] == log.actuals[row, c]:
                continue
            if is_finite(log.actuals[row, c]):
                self.revise(c, step, actual[c])
            else:
                log.actuals[row, c], log.states[row, c] = actual[c], ARRIVED
        self.first_arrived = min(self.first_arrived, step)
        return True

    @kernel
    def learn_estimate(self, estimate: Vector) -> None:
        """Learn estimates of the last step's actuals, where none has come. They are not revised."""
        log, row = self.log, self.step & self.log.mask
        for c in range(len(estimate)):
            if abs(estimate[c]) < LARGEST and not is_finite(log.actuals[row, c]):
                log.actuals[row, c], log.states[row, c] = estimate[c], REVISED
        self.first_arrived = min(self.first_arrived, self.step)
        self.catch_up()
        for c in range(len(estimate)):
            if log.actuals[row, c] == estimate[c]:
                log.cleaned[row, c] = np.nan

    @kernel
    def revise(self, c: int, step: int, actual: float) -> None:
        """Replace an actual, in the samples that are still to be learned and in the summaries."""
        log, health, row = self.log, self.forecasts.health, step & self.log.mask
        state, change, ago = log.states[row, c], actual - log.actuals[row, c], self.step - step
        if state == LEARNED and not is_finite(log.cleaned[row, c]):
            return  # It came from `learn_estimate`.
        log.actuals[row, c], value = actual, actual - self.centre.level[c]
        # A revision is large if a prediction over as many steps would have been nearer.
        large = change**2 > min(ago * self.spikes.scale[c] ** 2, health.moments[c, VARIANCE])
        if large:
            self.revisions.add(c, self.step, ago)
        if state != LEARNED:
            log.states[row, c] = REVISED
            if state == UNKNOWN and not (self.centred or self.forecasts.screen.peak[c]):
                self.centre.samples[c], self.centre.level[c] = 0, actual  # The old value set it.
            return
        if abs(value) > self.forecasts.screen.limit(c) > 0.0:
            return  # A wild value stays out of the summaries.
        if large:  # What has been predicted since rests on the wrong value.
            change, log.expected[self.step & log.mask, c] = value - log.cleaned[row, c], np.nan
            self.queue.drop(c, step)
        age, sources = self.newest[c] - step, len(self.weights)
        self.features.actuals.revise(c, step, age, change)
        for pair in range(c * sources, (c + 1) * sources):
            self.features.errors.revise(pair, step, age, change)
        if health.revise_actual(c, age, log.cleaned[row, c], change):
            self.advised.forget(c)  # Wild features would rule the regressions for weeks.
            self.unadvised.forget(c)
            self.queue.drop(c, 0)
        log.cleaned[row, c] += change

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
        for c in range(len(self.newest)):
            self.queue.drop(c, self.next_step)
            self.features.actuals.pass_over(c, self.step, 2)
            for pair in range(c * sources, (c + 1) * sources):
                self.features.errors.pass_over(pair, self.step, 2)

    @kernel
    def predict_channel(self, c: int, forecast: Matrix) -> None:
        features, queue, edges, groups = self.features, self.queue, self.edges, len(self.edges) - 1
        step, level, row = self.step, self.centre.level[c], self.step & self.log.mask
        # If the newest actual is `age` steps late, lead j is as hard to predict as lead j + age.
        age = step - 1 - self.newest[c] if self.newest[c] >= 0 else 0
        for group in range(1, groups):
            edges[group] = max(queue.ends[group - 1] - age, 0)
        edges[groups] = len(self.mean)
        freshness = 0.5 ** ((age + 1) / self.half_life - 1.0) if age >= self.half_life else 1.0

        self.rejected |= self.forecasts.read(c, forecast, level, self.log.forecasts[row])
        self.advice.write(c, step, freshness, edges)
        features.actuals.write(c, step, freshness, features.table)
        turn = queue.turn(step)
        for group in range(groups):
            sample = queue.queued[c, queue.starts[group] + step % queue.ends[group]]
            if sample[0] != EMPTY and not self.learn_sample(c, group, sample):
                oldest = max(self.newest[c], step - self.max_delay, 0)
                queue.keep_waiting(c, group, step, sample, oldest)
            start, stop, sample[0] = edges[group], edges[group + 1], EMPTY
            if start < stop:
                self.predict_group(c, group, start + int(turn * (stop - start)), sample)

        self.log.expected[row, c] = self.own[0]
        if not self.centred:
            self.adjust(c)
            self.ease_in(c, forecast)
        usable, own, joint = self.advice.usable, self.own, self.joint
        lower, upper, mean = self.lower[c], self.upper[c], self.mean
        for lead in range(len(mean)):
            value = level + (joint[lead] if usable[lead] else own[lead])
            mean[lead, c] = clamp(value, lower, upper)
        if self.has_bands:
            self.advice.write_widths(c, forecast, self.spread.widths)

    @kernel
    def adjust(self, c: int) -> None:
        """Let a subclass change the prediction in `joint`."""

    @kernel
    def ease_in(self, c: int, forecast: Matrix) -> None:
        """Blend the prediction with the forecast at the leads for which there are few actuals.

        After n actuals, the prediction for lead j has the weight min(n / (EASING (j + 1)), 1).
        """
        samples, joint, table = self.forecasts.screen.samples[c], self.joint, self.features.table
        self.spread.provisional[c] = samples == 0
        for lead in range(samples // EASING, len(joint)):
            share = samples / (EASING * (lead + 1))
            joint[lead] = share * joint[lead] + (1.0 - share) * table[lead, 0]
        for lead in range(0 if self.centre.samples[c] else min(len(joint), len(forecast))):
            joint[lead] = self.own[lead] = self.advice.as_given(c, forecast[lead])

    @kernel
    def predict_group(self, c: int, group: int, sampled: int, sample: Vector) -> None:
        """Predict a group's leads into `own` and `joint`, and sample its lead `sampled`."""
        start, stop, advice = self.edges[group], self.edges[group + 1], self.advice
        problem, table = c * len(self.queue.ends) + group, self.features.table[start:stop]
        own, joint, row = self.own[start:stop], self.joint[start:stop], sampled - start
        self.unadvised.predict(problem, table, row, sample[self.unadvised_at :], own)
        for i in range(len(table)):
            table[i, table.shape[1] - 1] = own[i]
        sample[0] = self.step + sampled
        copy(table[row], sample[1:])
        if advice.present:
            self.advised.predict(problem, table, row, sample[self.advised_at :], joint)
        fill(self.slopes[c, start:stop], advice.scale * self.advised.first_weight)
        if not advice.sample(c, sampled, sample[self.sources_at :]):
            sample[len(sample) - 1] = np.nan  # With no prediction, `advised` passes it over.

    @kernel
    def catch_up(self) -> None:
        """Learn the actuals that have arrived, oldest first, unless they are provisional."""
        log, first = self.log, max(self.first_arrived, self.step - self.max_delay, 0)
        self.first_arrived = self.step + 1
        for step in range(first, self.step + 1):
            row, ago = step & log.mask, self.step - step
            for c in range(len(self.newest)):
                state, self.cleaned[c], self.accepted[c] = log.states[row, c], np.nan, np.nan
                if state == ARRIVED and ago < self.revisions.wait(c, self.step):
                    self.first_arrived = min(self.first_arrived, step)
                elif state in (ARRIVED, REVISED):
                    log.states[row, c] = UNKNOWN  # It stays so if the centre drops it.
                    if self.centred or self.centre.admit(c, log.actuals[row, c]):
                        self.learn_actual(c, step, row)
            self.spread.learn(self.accepted, ago)

    @kernel
    def learn_actual(self, c: int, step: int, row: int) -> None:
        """Clip any spike from one actual, and add it to the summaries and the sources' records."""
        log, forecasts, spikes, level = self.log, self.forecasts, self.spikes, self.centre.level[c]
        actual, expected = log.actuals[row, c] - level, log.expected[row, c]
        gap, self.newest[c] = step - self.newest[c], max(step, self.newest[c])
        if not is_finite(expected):
            expected = self.features.actuals.last[c]
        advised = forecasts.judge(c, log.forecasts[row], level, actual)
        value = spikes.clean(c, actual, expected, advised, RESOLUTION * forecasts.screen.peak[c])
        self.features.actuals.add(c, step, value, spikes.jump, gap)
        forecasts.remember(c, step, value, spikes.jump, gap)
        log.states[row, c], self.accepted[c] = LEARNED, log.actuals[row, c]
        log.cleaned[row, c] = self.cleaned[c] = value

        if forecasts.improved:
            self.advised.forget(c)
            self.queue.drop(c, 0)
        if step < self.step:  # It is late, so samples may be waiting for it.
            waiting = self.queue.waiting[c]
            for i in range(len(waiting)):
                if waiting[i, 0] == step:
                    self.learn_sample(c, i // WAITING, waiting[i])
                    waiting[i, 0] = EMPTY

    @kernel
    def learn_sample(self, c: int, group: int, sample: Vector) -> bool:
        """Learn from a sample if its actual has been learned, and tell whether that was so."""
        actual = self.log.learned(int(sample[0]), self.step, c) - self.centre.level[c]
        if actual != actual:
            return False
        problem, overlap = c * len(self.queue.ends) + group, self.queue.ends[group]
        z, resolution = sample[1:], RESOLUTION * self.forecasts.screen.peak[c]
        self.unadvised.learn(problem, z, sample[self.unadvised_at :], actual, overlap, resolution)
        self.advice.learn(problem, sample[self.sources_at :], actual, overlap)
        self.advised.learn(problem, z, sample[self.advised_at :], actual, overlap, resolution)
        return True
