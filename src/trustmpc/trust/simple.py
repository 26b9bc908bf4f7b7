"""The simplest rules: a fixed trust, a threshold on the errors, and an offset."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import dot, is_finite
from trustmpc.stepping import StepContext, Transition
from trustmpc.system import LinearSystem
from trustmpc.trust.rule import SingleTrustRule, TrustRule


class FixedTrust(SingleTrustRule):
    """Scales the forecast by a given trust."""

    saved = Saved("fixed_trust")

    learns = False


class FullTrust(TrustRule):
    """Believes the forecast as it stands."""

    saved = Saved("full_trust")

    learns = False

    def __init__(self, system: LinearSystem, horizon: int) -> None:
        super().__init__(system, horizon, trust=1.0)
        self.corrected = self.forecast.path

    def predicts_all(self) -> bool:
        return False

    @kernel
    def weigh(self, now: StepContext) -> None:
        """Do nothing, as `corrected` is the forecast itself."""


class ThresholdTrust(SingleTrustRule):
    """The threshold rule of Li et al. (SIGMETRICS 2022). Trust never returns."""

    saved = Saved("threshold")

    E: Matrix
    unmix: Matrix
    threshold: float
    total_error: Kept[float]
    expected: Vector

    def __init__(self, system: LinearSystem, horizon: int, threshold: float) -> None:
        super().__init__(system, horizon, trust=1.0)
        self.E, self.threshold, self.total_error = system.E, threshold, 0.0
        self.unmix, self.expected = read_only(np.linalg.pinv(system.E)), np.zeros(system.k)

    @kernel
    def learn(self, last: Transition) -> None:
        advised, expected = self.forecast.known[0], self.expected
        if not last.measured or dot(advised, advised) == 0.0:
            return
        # A channel that had no forecast adds no error.
        for c in range(len(expected)):
            expected[c] = self.forecast.path[0, c] if advised[c] else dot(self.unmix[c], last.w)
        squared_error = 0.0
        for i in range(len(last.w)):
            squared_error += (dot(self.E[i], expected) - last.w[i]) ** 2
        self.total_error += squared_error**0.5
        if not self.total_error < self.threshold:
            self.set_trust(0.0)


class OffsetTrust(TrustRule):
    """Adds to each entry of the forecast an exponential average of actual - forecast."""

    saved = Saved("offset_free")

    unmix: Matrix
    gain: float
    offset: Kept[Vector]

    def __init__(self, system: LinearSystem, horizon: int, gain: float) -> None:
        super().__init__(system, horizon, trust=1.0)
        self.unmix, self.gain = read_only(np.linalg.pinv(system.E)), gain
        self.offset = np.zeros(system.k)

    def predicts_all(self) -> bool:
        return False  # Where the forecast is missing, it predicts nothing.

    @kernel
    def weigh(self, now: StepContext) -> None:
        path, known = self.forecast.path, self.forecast.known
        for lead in range(len(path)):
            for c in range(len(self.offset)):
                self.corrected[lead, c] = path[lead, c] + known[lead, c] * self.offset[c]

    @kernel
    def learn(self, last: Transition) -> None:
        for c in range(len(self.offset)):
            error = dot(self.unmix[c], last.w) - self.forecast.path[0, c]
            offset = self.offset[c] + self.gain * (error - self.offset[c])
            if last.measured and self.forecast.known[0, c] and is_finite(offset):
                self.offset[c] = offset
