"""The value around which a plant with `steady_input` weighs its input, and the noise in it.

Noise v in the sensors makes the recovered disturbance w + v[t+1] - A v[t]. The steady input is
-S times that, and S grows as steps get shorter. Successive values of such noise have opposite
signs, as those of real disturbances do not.
"""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, combine, dot
from trustmpc.stepping.law import Transition
from trustmpc.system import LinearSystem

# The gain of a level that even a quickly moving disturbance stays close to.
QUICK = 0.5
# The gain of the moments of the departures from a level.
MOMENT_GAIN = 0.01
# Departures count as noise in part, and in full, once they correlate by this much less than those
# of a white disturbance would. Pure noise is between 0.33 and 0.5 less.
FAINT, CLEAR = 0.1, 0.25
# Until there is evidence they count as noise: this, over the samples, is taken off the correlation.
PRESUMPTION = 4.0


def smoothing_gain(system: LinearSystem) -> float:
    """Return the gain of an average that passes a third as much noise as LQR's feedback."""
    weights = np.outer(system.M.diagonal(), 1.0 / (system.P.diagonal() + 1e-300))
    feedback, steady = (np.sum(weights * gain**2) for gain in (system.K, system.S))
    return float(np.clip(np.sqrt(feedback / (steady + 1e-300)) / 3, 0.002, QUICK))


class NoiseTest(Part):
    """Follows a series with a level, and tells how surely the departures from it are noise."""

    saved = Saved("noise", modelled=("level", "departure", "variance", "covariance", "samples"))

    weights: Vector
    gain: float
    level: Kept[Vector]
    departure: Kept[Vector]
    variance: Kept[float]
    covariance: Kept[float]
    samples: Kept[int]

    def __init__(self, weights: Vector, gain: float) -> None:
        self.weights, self.gain = read_only(weights), gain
        self.level, self.departure = np.zeros(len(weights)), np.zeros(len(weights))
        self.variance, self.covariance, self.samples = 0.0, 0.0, 0

    @kernel
    def add(self, values: Vector) -> None:
        variance = covariance = 0.0
        for i in range(len(values)):
            departure = values[i] - self.level[i]
            variance += self.weights[i] * departure**2
            covariance += self.weights[i] * departure * self.departure[i]
            self.level[i] += self.gain * departure
            self.departure[i] = departure
        if variance < np.inf:
            self.samples += 1
            self.variance += MOMENT_GAIN * (variance - self.variance)
            self.covariance += MOMENT_GAIN * (covariance - self.covariance)

    @kernel
    def certainty(self) -> float:
        """Return a number from 0, for departures that are real, to 1."""
        correlation = self.covariance / (self.variance + 1e-300) - PRESUMPTION / (self.samples + 1)
        return clamp((-0.5 * self.gain - correlation - FAINT) / (CLEAR - FAINT), 0.0, 1.0)


class SteadyInput(Part):
    """Finds the input that balances each disturbance."""

    saved = Saved(quick="quick", slow="slow")

    S: Matrix
    quick: NoiseTest
    """Tells whether there is noise."""
    slow: NoiseTest
    """Tells whether there is so much that a level without it is worth its lag."""

    def __init__(self, system: LinearSystem) -> None:
        self.S, weights = system.S, system.M.diagonal()
        self.quick = NoiseTest(weights, QUICK)
        self.slow = NoiseTest(weights, smoothing_gain(system))

    @kernel
    def update(self, known: Vector, last: Transition) -> None:
        """Write `steady_u` and `steady_noise`. The reference and the drift add `known` to w."""
        steady, noise = last.steady_u, last.steady_noise
        for i in range(len(steady)):
            steady[i] = -dot(self.S[i], last.lasting)
        if last.measured:
            self.quick.add(steady)
            self.slow.add(steady)
        combine(steady, -1.0, self.slow.level, noise)
        certainty = self.slow.certainty()
        for i in range(len(steady)):
            steady[i] -= dot(self.S[i], known)
            noise[i] *= certainty
