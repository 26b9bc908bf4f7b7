"""The forecast plus its averaged error, as in offset-free MPC."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import dot, is_finite
from trustmpc.stepping import StepContext, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only
from trustmpc.trust.rule import TrustRule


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
