"""Watches each source: suspends one that breaks, and converts one that is in other units."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, copy, fill
from trustmpc.correction.screening import LARGEST

# The gain of the long averages, and the samples that they need.
GAIN, WARM_UP = 0.002, 8
# An error is a fault beyond this many of the source's usual ones, if it is also so large that the
# actuals' mean would about do as well: USELESS is the share of their variance that marks that.
FAULT, USELESS = 4.0, 0.5
# Faults count up to this, and sound steps count down. Until zero, the source is suspended.
SUSPENSION = 3.0
# A source is judged in blocks as long as half the record, within these bounds, and a period.
FEWEST, MOST = 24.0, 120.0
# Its units are others if it varies this many times more or less than the actuals do. It is then
# converted if that explains this share of their variance.
OTHER_UNITS, EXPLAINED = 3.0, 0.25
# The gain of the score by which a conversion is dropped again, and the score at which it is.
ADVANTAGE_GAIN, DROPPED_AT = 0.1, -0.5

COUNT, FORECAST, ACTUAL, FORECAST_SQUARES, ACTUAL_SQUARES, PRODUCTS, ERROR_SQUARES = range(7)
MEAN, VARIANCE = 1, 2


class FeedHealth(Part):
    """For each feed, keeps scale x forecast + offset, which is the forecast until that fails."""

    saved = Saved("health")

    horizon: int
    shortest_block: float
    moments: Kept[Matrix]
    """Each channel's number of actuals, their mean and their variance."""
    scale: Kept[Vector]
    offset: Kept[Vector]
    advantage: Kept[Vector]
    """From -1 to 1: how much nearer the converted forecast has been of late than the given one."""
    samples: Kept[Vector]
    bias: Kept[Vector]
    usual: Kept[Vector]
    """The mean squared error, without the faults."""
    worst: Kept[Vector]
    """The largest squared error in `usual`, while there were too few to tell a fault."""
    faults: Kept[Vector]
    last: Kept[Matrix]
    """The last actual that it forecast, and its error."""
    streak: Kept[Vector]
    """The steps in which it was wild or suspended less the others, since that was last zero."""
    sums: Kept[Matrix]
    """Welford's means and centred sums over the block."""
    conversions: Kept[Matrix]
    """The same over all steps on which its conversion is fitted. Zero if it has none."""

    def __init__(self, channels: int, feeds: int, horizon: int, period: int) -> None:
        self.shortest_block = min(max(FEWEST, period), MOST)
        self.horizon, self.moments = horizon, np.zeros((channels, 3))
        self.last, self.conversions = np.zeros((feeds, 2)), np.zeros((feeds, 7))
        self.scale, self.sums = np.ones(feeds), np.zeros((feeds, 7))
        self.offset, self.advantage, self.faults, self.streak = (np.zeros(feeds) for _ in range(4))
        self.samples, self.bias, self.usual, self.worst = (np.zeros(feeds) for _ in range(4))

    @kernel
    def is_suspended(self, feed: int) -> bool:
        return self.faults[feed] > 0.0

    @kernel
    def add_actual(self, c: int, actual: float) -> None:
        moments = self.moments[c]
        moments[COUNT] += 1.0
        gain, departure = max(GAIN, 1.0 / moments[COUNT]), actual - moments[MEAN]
        moments[MEAN] += gain * departure
        moments[VARIANCE] += gain * (departure * (actual - moments[MEAN]) - moments[VARIANCE])

    @kernel
    def is_fault(self, c: int, feed: int, forecast: float, actual: float) -> bool:
        """Judge an error, and count it.

        A source breaks with a jump that the actuals do not share, and is broken while it fails to
        follow their changes. A miss that creeps in, or a new bias, is left to the regressions.
        """
        last, error = self.last[feed], actual - forecast
        change, jump = abs(actual - last[0]), abs(error - last[1])
        last[0], last[1] = actual, error
        limit = max(FAULT**2 * self.usual[feed], USELESS * self.moments[c, VARIANCE])
        if self.faults[feed]:
            fault = error**2 > limit and jump**2 >= USELESS * change**2
        else:
            fault = min(error**2, jump**2) > limit and USELESS * jump**2 > change**2
        fault &= self.samples[feed] >= WARM_UP
        self.faults[feed] = clamp(self.faults[feed] + (1.0 if fault else -1.0), 0.0, SUSPENSION)
        return fault

    @kernel
    def add_error(self, feed: int, error: float) -> None:
        self.samples[feed] += 1.0
        gain = max(GAIN, 1.0 / self.samples[feed])
        self.bias[feed] += gain * (error - self.bias[feed])
        self.usual[feed] += gain * (error**2 - self.usual[feed])
        if self.samples[feed] <= FEWEST:
            self.worst[feed] = max(self.worst[feed], error**2)

    @kernel
    def review(self, c: int, feed: int, forecast: float, actual: float, wild: bool) -> bool:
        """Add a step to the block. Tell whether the source is now far better than its record."""
        if not abs(forecast) < LARGEST:
            return False
        error = (self.scale[feed] * forecast + self.offset[feed] - actual) ** 2
        as_given = (forecast - actual) ** 2
        set_aside = wild or self.is_suspended(feed)
        # A forecast that is far too small is nearly constant, and so is right by luck for days.
        telling = abs(self.scale[feed]) <= 1.0 or set_aside or as_given > error
        if (
            telling
            and as_given != error
            and max(as_given, error) > USELESS * self.moments[c, VARIANCE]
        ):
            advantage = (as_given - error) / (as_given + error)
            self.advantage[feed] += ADVANTAGE_GAIN * (advantage - self.advantage[feed])
            if not self.advantage[feed] > DROPPED_AT:
                self.scale[feed], self.offset[feed] = 1.0, 0.0
                self.advantage[feed] = self.faults[feed] = 0.0
                fill(self.conversions[feed], 0.0)

        sums = self.sums[feed]
        self.streak[feed] = max(self.streak[feed] + (1.0 if set_aside else -1.0), 0.0)
        # A change enters at the far end of the horizon, and takes that long to reach lead 0.
        if set_aside and self.streak[feed] == self.horizon + 1:
            fill(sums, 0.0)
        self.add_pair(sums, forecast, actual)
        if self.conversions[feed, COUNT] and not (set_aside or self.faults[feed]):
            self.add_pair(self.conversions[feed], forecast, actual)
        sums[ERROR_SQUARES] += error
        if sums[COUNT] < clamp(0.5 * self.moments[c, COUNT], self.shortest_block, MOST):
            return False
        useless = self.usual[feed] > USELESS * self.moments[c, VARIANCE]
        improved = (self.fit_units(c, feed) and useless) or self.has_improved(c, feed)
        if improved:
            self.samples[feed] = self.bias[feed] = self.usual[feed] = self.worst[feed] = 0.0
        fill(sums, 0.0)
        self.streak[feed] = min(self.streak[feed], self.horizon)
        return improved

    @kernel
    def add_pair(self, sums: Vector, forecast: float, actual: float) -> None:
        sums[COUNT] += 1.0
        f, a = forecast - sums[FORECAST], actual - sums[ACTUAL]
        sums[FORECAST] += f / sums[COUNT]
        sums[ACTUAL] += a / sums[COUNT]
        sums[FORECAST_SQUARES] += f * (forecast - sums[FORECAST])
        sums[ACTUAL_SQUARES] += a * (actual - sums[ACTUAL])
        sums[PRODUCTS] += f * (actual - sums[ACTUAL])

    @kernel
    def fit_units(self, c: int, feed: int) -> bool:
        """Convert a source that follows the actuals in other units. Tell whether that is new."""
        sums, scale = self.sums[feed], self.scale[feed]
        fitted = sums[PRODUCTS] / sums[FORECAST_SQUARES]
        usual = sums[COUNT] * self.moments[c, VARIANCE]
        explained, total = fitted * sums[PRODUCTS], sums[ACTUAL_SQUARES]
        # It is useless as it stands, and varies far too much or must be scaled far up.
        ratio = max(scale**2 * sums[FORECAST_SQUARES] / total, (fitted / scale) ** 2)
        far_off = sums[ERROR_SQUARES] > USELESS * usual and ratio > OTHER_UNITS**2
        # Or nearly all of its error, and that no small one, comes from its scale.
        surplus = (fitted - scale) ** 2 * sums[FORECAST_SQUARES]
        misscaled = surplus > max(OTHER_UNITS**2 * (total - explained), USELESS**2 * usual)
        set_aside = self.streak[feed] > self.horizon
        new = explained > EXPLAINED * total and (far_off or misscaled or set_aside)
        if new:
            copy(sums, self.conversions[feed])
            self.advantage[feed] = self.faults[feed] = 0.0
        sums = self.conversions[feed]
        if sums[COUNT]:
            self.scale[feed] = sums[PRODUCTS] / sums[FORECAST_SQUARES]
            self.offset[feed] = sums[ACTUAL] - self.scale[feed] * sums[FORECAST]
        return new

    @kernel
    def has_improved(self, c: int, feed: int) -> bool:
        """Tell whether a source's record would be a fault by its errors in this block."""
        sums, variance = self.sums[feed], self.moments[c, VARIANCE]
        record = self.worst[feed] / FAULT if self.samples[feed] < MOST else self.usual[feed]
        # A quiet block, such as a night of solar power, proves nothing.
        quiet = sums[ACTUAL_SQUARES] < USELESS**2 * sums[COUNT] * variance
        limit = max(FAULT**2 * sums[ERROR_SQUARES] / sums[COUNT], USELESS * variance)
        return record > limit and not quiet
