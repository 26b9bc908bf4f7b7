"""One trust for each channel."""

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.compiled import Saved, kernel
from trustmpc.compiled.algebra import copy
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem
from trustmpc.trust.fit import TrustFit
from trustmpc.trust.rule import TrustRule


class DisentangledTrust(TrustRule):
    """Takes each channel for a source, and E for the mixing matrix."""

    saved = Saved("disentangled")

    fit: TrustFit
    E: Matrix
    advice: Matrix

    def __init__(
        self, system: LinearSystem, horizon: int, initial_trust: float, memory: int | None
    ) -> None:
        super().__init__(system, horizon, initial_trust)
        self.fit = TrustFit(system, system.k, initial_trust, memory)
        self.E, self.advice = system.E, np.zeros((system.k, system.n))

    @kernel
    def learn(self, last: Transition) -> None:
        advice, E, forecast = self.advice, self.E, self.forecast.path[0]
        for c in range(len(advice)):
            for i in range(len(E)):
                advice[c, i] = E[i, c] * forecast[c]
        self.fit.learn(advice, last.w, last.measured)
        copy(self.fit.z[:-1], self.trust)

    @kernel
    def restart(self) -> None:
        self.fit.restart()
