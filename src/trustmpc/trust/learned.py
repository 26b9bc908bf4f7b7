"""The rule behind `Adaptive`: the corrector, fed with the actuals that the states reveal."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Saved, kernel
from trustmpc.compiled.algebra import dot, fill, multiply
from trustmpc.correction import Learner
from trustmpc.correction.units import LARGEST
from trustmpc.stepping import Status, StepContext, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only
from trustmpc.system.preview import forecast_gains
from trustmpc.trust.channels import Channels, channels_for
from trustmpc.trust.rule import TrustRule


class LearnedTrust(TrustRule):
    """Adapts a `Learner` to a plant."""

    saved = Saved("corrector")

    channels: Channels
    learner: Learner
    importance: Matrix
    """The share that each lead has in the input, by which `trust` is averaged over leads."""
    actual: Vector

    def __init__(self, system: LinearSystem, horizon: int, period: int | None) -> None:
        super().__init__(system, horizon, trust=0.0)
        self.channels = channels_for(system, self.forecast, self.corrected, self.trust)
        count = len(self.channels.trust)
        self.learner, self.actual = Learner(count, horizon, period), np.zeros(count)
        self.learner.mean = self.channels.corrected
        gains = forecast_gains(system, horizon) @ np.linalg.pinv(system.E) @ self.channels.E
        size = np.sqrt(np.abs(np.sum(gains * (system.M @ gains), axis=1))).T + 1e-300
        self.importance = read_only(size / size.sum(axis=1, keepdims=True))

    @kernel
    def weigh(self, now: StepContext) -> None:
        channels, learner = self.channels, self.learner
        rejected = channels.gather()
        learner.predict(now.step, channels.path, channels.known)
        for c in range(len(channels.trust)):
            usable = learner.screen.usable[c]
            trust = dot(self.importance[c], learner.slopes[c])
            channels.trust[c] = trust if dot(usable, usable) else 0.0
        channels.scatter()
        rejected |= learner.rejected
        self.status = Status.FORECAST_REJECTED.value if rejected else Status.OK.value

    @kernel
    def learn(self, last: Transition) -> None:
        channels, actual = self.channels, self.actual
        multiply(channels.unmix, last.w, actual)
        if not last.measured:
            fill(actual, np.nan)
        self.learner.learn(actual, channels.path[0], channels.known[0])
        if dot(actual, actual) < LARGEST**2:
            channels.learn(self.learner.cleaned, actual)

    @kernel
    def restart(self) -> None:
        self.learner.restart()
