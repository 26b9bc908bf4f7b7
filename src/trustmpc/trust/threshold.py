"""Full trust until the errors add up to a threshold, then none."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import dot
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only
from trustmpc.trust.rule import SingleTrustRule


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
