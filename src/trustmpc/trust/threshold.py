"""Full trust until the errors add up to a threshold, then none."""

from trustmpc.arrays import Matrix
from trustmpc.compiled import Kept, kernel
from trustmpc.compiled.algebra import dot
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem
from trustmpc.trust.rule import SingleTrustRule


class ThresholdTrust(SingleTrustRule):
    """The threshold rule of Li et al. (SIGMETRICS 2022). Trust never returns."""

    E: Matrix
    threshold: float
    total_error: Kept[float]

    def __init__(self, system: LinearSystem, horizon: int, threshold: float) -> None:
        super().__init__(system, horizon, trust=1.0)
        self.E, self.threshold, self.total_error = system.E, threshold, 0.0

    @kernel
    def learn(self, last: Transition) -> None:
        advised = self.forecast.known[0]
        if not last.measured or dot(advised, advised) < len(advised):
            return
        squared_error = 0.0
        for i in range(len(last.w)):
            squared_error += (dot(self.E[i], self.forecast.path[0]) - last.w[i]) ** 2
        self.total_error += squared_error**0.5
        if not self.total_error < self.threshold:
            self.set_trust(0.0)
