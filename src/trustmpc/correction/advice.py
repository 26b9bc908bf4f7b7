"""Turns a channel's forecasts, from one source or several, into features."""

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Part, Saved, flat, kernel
from trustmpc.compiled.algebra import copy, fill
from trustmpc.correction.combination import TINY, Combination
from trustmpc.correction.features import Features
from trustmpc.correction.feeds import Feeds
from trustmpc.correction.health import USELESS, VARIANCE
from trustmpc.correction.screening import LARGEST

# A lead is not learned from if sources with wild entries have more than this share in it.
WILD_SHARE = 0.01


class Advice(Part):
    """That of one source. Its arrays describe the channel that was written last."""

    saved = Saved("advice")

    features: Features
    feeds: Feeds
    shares: Matrix
    """Of each source at each lead."""
    usable: Vector
    """Their sum: 1 at the leads that have a usable forecast, and 0 at the others."""
    present: bool
    """Whether any lead has one."""
    scale: float
    """The factor by which the forecasts were converted, or 0 if none is usable."""
    sample_size: int
    """How many entries it adds to a sample."""

    def __init__(self, features: Features, feeds: Feeds) -> None:
        self.features, self.feeds, self.sample_size = features, feeds, 0
        self.shares, self.usable = np.zeros_like(feeds.paths), np.zeros(len(features.table))

    @kernel
    def write(self, c: int, step: int, freshness: float, edges: Integers) -> None:
        """Write the features of the paths that `feeds` has read. `edges` bound the lead groups."""
        features, path, usable, count = self.features, self.feeds.paths[0], self.usable, 0.0
        for lead in range(len(path)):
            usable[lead] = path[lead] == path[lead]
            count += usable[lead]
        copy(usable, self.shares[0])
        self.feeds.weights[0, c] = self.present = count > 0.0
        self.scale = self.feeds.health.scale[c] if count else 0.0
        if count:
            features.write_source(c, step, freshness, path, features.table)

    @kernel
    def sample(self, c: int, lead: int, entries: Vector) -> bool:
        """Fill its entries of a sample, and tell whether the lead is fit to be learned from."""
        return self.usable[lead] > 0.0 and not self.feeds.screen.wild[c]

    @kernel
    def learn(
        self, problem: int, entries: Vector, actual: float, overlap: int, resolution: float
    ) -> bool:
        """Learn from its entries of a sample, and tell whether that is still fit."""
        return True

    @kernel
    def as_given(self, c: int, row: Vector) -> float:
        """Return a row's median forecast by size, the smaller of two, or 0 if there is none."""
        weights, median = self.feeds.weights, np.inf
        columns = range(c, weights.size, weights.shape[1])
        for column in columns:
            size, balance = abs(row[column]), 0
            for other in columns:
                balance += (abs(row[other]) <= size) - (size < abs(row[other]) < np.inf)
            if balance >= 0 and size < abs(median):
                median = row[column]
        return median if abs(median) < LARGEST else 0.0

    @kernel
    def write_widths(self, c: int, forecast: Matrix, widths: Matrix) -> None:
        """Write the mean width of the sources' bands at each lead, or NaN."""
        (sources, channels), scales = self.feeds.weights.shape, self.feeds.health.scale
        for lead in range(len(widths)):
            total = weight = 0.0
            for s in range(sources if lead < len(forecast) else 0):
                low, share = (sources + 2 * s) * channels + c, self.shares[s, lead]
                width = forecast[lead, low + channels] - forecast[lead, low]
                if 0.0 <= width < LARGEST:
                    total += share * width * abs(scales[c * sources + s])
                    weight += share
            widths[lead, c] = total / weight


class CombinedAdvice(Advice):
    """That of several sources: the weighted mean of each one's features."""

    combination: Combination

    def __init__(self, features: Features, feeds: Feeds, groups: int) -> None:
        super().__init__(features, feeds)
        sources, channels = feeds.weights.shape
        self.combination = Combination(channels, groups, sources, len(self.usable))
        self.shares, self.sample_size = self.combination.shares, sources + 1

    @kernel
    def write(self, c: int, step: int, freshness: float, edges: Integers) -> None:
        features, feeds, shares, usable = self.features, self.feeds, self.shares, self.usable
        first, groups = c * len(shares), len(edges) - 1
        biases, useless = features.errors.mean[first:], USELESS * feeds.health.moments[c, VARIANCE]
        for group in range(groups):
            start, stop = edges[group], edges[group + 1]
            self.combination.weigh(c * groups + group, feeds.paths, biases, start, stop, useless)

        fill(flat(features.table), 0.0)
        fill(usable, 0.0)
        total, self.scale = TINY, 0.0
        for s in range(len(shares)):
            weight = 0.0
            for lead in range(len(usable)):
                weight += shares[s, lead]
                usable[lead] += shares[s, lead]
            feeds.weights[s, c], total = weight, total + weight
            if weight:
                features.add_source(first + s, step, freshness, feeds.paths[s], shares[s])
        features.shift(self.combination.shifts)
        self.present = total > TINY
        for s in range(len(shares)):
            feeds.weights[s, c] /= total
            self.scale += feeds.weights[s, c] * feeds.health.scale[first + s]

    @kernel
    def sample(self, c: int, lead: int, entries: Vector) -> bool:
        feeds, shares, combined, wild = self.feeds, self.shares, 0.0, 0.0
        for s in range(len(shares)):
            feed = c * len(shares) + s
            entries[s] = feeds.paths[s, lead] + feeds.errors.mean[feed]
            if shares[s, lead]:
                combined += shares[s, lead] * entries[s]
                wild += shares[s, lead] * feeds.screen.wild[feed]
        entries[len(shares)] = combined
        return self.usable[lead] > 0.0 and wild <= WILD_SHARE

    @kernel
    def learn(
        self, problem: int, entries: Vector, actual: float, overlap: int, resolution: float
    ) -> bool:
        return self.combination.learn(problem, entries, actual, overlap, resolution)
