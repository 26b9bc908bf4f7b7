"""A feed is one source's forecast of one channel. Each is converted, screened and judged."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import fill, is_finite
from trustmpc.correction.features import Past
from trustmpc.correction.health import FeedHealth
from trustmpc.correction.screening import Screen

# Errors persist, so that about this many of them tell as much of a bias as one would.
PERSISTENCE = 50.0


class Feeds(Part):
    """All feeds. That of channel c from source s has the number c S + s."""

    saved = Saved("feeds")

    screen: Screen
    health: FeedHealth
    errors: Past
    weights: Kept[Matrix]
    """Each source's share in the last prediction, averaged over leads, shape (S, k)."""
    paths: Matrix
    """Of the channel read last: each source's path, NaN where it is absent or set aside."""
    forecasts: Vector
    """Of the step judged last: each source's forecast, NaN unless it is fit to be remembered."""
    broke: bool
    """Whether a source that had weight was at fault in that step, and in the one before."""
    improved: bool
    """Whether one has become so much better that what was learned from it misleads."""

    def __init__(self, channels: int, sources: int, horizon: int, errors: Past) -> None:
        feeds = channels * sources
        self.screen = Screen(channels, feeds)
        self.health = FeedHealth(channels, feeds, horizon, errors.period)
        self.errors, self.weights = errors, np.zeros((sources, channels))
        self.paths, self.forecasts = np.zeros((sources, horizon)), np.zeros(sources)

    @kernel
    def read(self, c: int, forecast: Matrix, origin: float, firsts: Vector) -> bool:
        """Write `paths`, and row 0 as given into `firsts`. Tell whether any entry was set aside."""
        health, (sources, channels) = self.health, self.weights.shape
        rows, rejected = min(len(forecast), self.paths.shape[1]), False
        for s in range(sources):
            feed, column, path = c * sources + s, s * channels + c, self.paths[s]
            scale, offset, known = health.scale[feed], health.offset[feed], False
            for lead in range(rows):
                value = forecast[lead, column] - origin
                path[lead] = scale * value + offset if is_finite(value) else np.nan
                known |= is_finite(value)
            fill(path[rows:], np.nan)
            firsts[feed] = forecast[0, column] if rows else np.nan
            rejected |= self.screen.check(c, feed, path)
            if health.is_suspended(feed):
                fill(path, np.nan)
                rejected |= known
        return rejected

    @kernel
    def judge(self, c: int, firsts: Vector, origin: float, actual: float) -> float:
        """Compare a step's forecasts with its actual, and return what they foretold, or NaN."""
        health, sources = self.health, len(self.forecasts)
        self.broke = self.improved = False
        foretold, total = 0.0, 0.0
        for s in range(sources):
            feed, weight = c * sources + s, self.weights[s, c]
            given, self.forecasts[s] = firsts[feed] - origin, np.nan
            if not is_finite(given):
                continue
            forecast = health.scale[feed] * given + health.offset[feed]
            fit = self.screen.judge(c, feed, forecast, actual)
            if health.is_fault(c, feed, forecast, actual):
                self.broke |= health.faults[feed] > 1.0 and weight > 0.0
            elif fit and not health.is_suspended(feed):
                self.forecasts[s] = forecast
                foretold += (weight + 1e-6) * (forecast + self.errors.last[feed])
                total += weight + 1e-6
            if health.review(c, feed, given, actual, self.screen.wild[feed] > 0.0):
                self.errors.forget(feed)
                self.improved |= weight * sources > 0.5
        return foretold / total

    @kernel
    def remember(self, c: int, step: int, actual: float, jump: float, gap: int) -> None:
        """Remember the errors of the step just judged, given its actual without any spike."""
        health, sources = self.health, len(self.forecasts)
        self.screen.add(c, actual)
        health.add_actual(c, actual)
        error = bias = doubt = total = 0.0
        for s in range(sources):
            feed, own = c * sources + s, actual - self.forecasts[s]
            if own == own:
                health.add_error(feed, own)
                self.errors.add(feed, step, own, jump, gap)
                weight = self.weights[s, c] + 1e-6
                error, bias = error + weight * own, bias + weight * health.bias[feed]
                doubt, total = doubt + weight * self.doubt(feed), total + weight

        # An absent source would have erred as the others did, but for a bias that is beyond doubt.
        for s in range(sources):
            feed = c * sources + s
            if self.forecasts[s] == self.forecasts[s]:
                continue
            if not total or not health.samples[feed]:
                self.errors.pass_over(feed, step, gap)
                continue
            offset, limit = health.bias[feed] - bias / total, self.doubt(feed) + doubt / total
            offset = offset - limit / offset if offset**2 > limit else 0.0
            self.errors.add(feed, step, error / total + offset, jump, gap)

    @kernel
    def doubt(self, feed: int) -> float:
        """Return the variance of the estimate of a feed's bias."""
        health = self.health
        variance = health.usual[feed] - health.bias[feed] ** 2
        return variance * PERSISTENCE / min(health.samples[feed], 1000.0)
