"""The rule behind `Adaptive`: the corrector, fed with the actuals that the states reveal."""

from collections.abc import Iterable

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Saved, flat, kernel
from trustmpc.compiled.algebra import all_finite, dot, multiply
from trustmpc.correction import Learner, Sources
from trustmpc.stepping import Status, StepContext, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only
from trustmpc.system.preview import forecast_gains
from trustmpc.trust.channels import Channels, channels_for
from trustmpc.trust.rule import TrustRule


class LearnedTrust(TrustRule):
    """Adapts a `Learner` to a plant."""

    saved = Saved("learned")

    channels: Channels
    learner: Learner
    nominal: Vector
    """For each entry of a forecast with all its sources."""
    importance: Matrix
    """The share that each lead has in the input, by which `trust` is averaged over leads."""
    restarted: Kept[bool]
    actual: Vector

    def __init__(
        self,
        system: LinearSystem,
        horizon: int,
        period: int | None,
        sources: Iterable[str] | None = None,
    ) -> None:
        super().__init__(system, horizon, trust=0.0)
        self.sources = Sources(sources, system.k)
        given = np.full((horizon, self.sources.width), np.nan)
        self.nominal = read_only(np.tile(system.nominal, horizon * self.sources.count))
        self.channels = channels_for(system, given, self.corrected, self.trust)
        count, names = len(self.channels.trust), self.sources.names or None
        self.learner = Learner(count, horizon, period, sources=names, centred=True)
        self.learner.mean = self.channels.corrected
        self.restarted, self.actual = False, np.zeros(count)

        gains = forecast_gains(system, horizon) @ np.linalg.pinv(system.E) @ self.channels.E
        size = np.sqrt(np.abs(np.sum(gains * (system.M @ gains), axis=1))).T + 1e-300
        self.importance = read_only(size / size.sum(axis=1, keepdims=True))

    @kernel
    def read_sources(self, now: StepContext) -> None:
        given, path, known = (
            flat(self.channels.given),
            flat(self.forecast.path),
            flat(self.forecast.known),
        )
        for i in range(len(path)):
            given[i] = path[i] if known[i] else np.nan

    @kernel
    def weigh(self, now: StepContext) -> None:
        channels, learner = self.channels, self.learner
        if self.restarted or now.step != learner.next_step:
            learner.resume(now.step - learner.next_step)
        self.read_sources(now)
        self.restarted, rejected = False, channels.gather()
        learner.predict(channels.forecast)
        for c in range(len(channels.trust)):
            channels.trust[c] = dot(self.importance[c], learner.slopes[c])
        channels.scatter(learner.weights)
        rejected |= learner.rejected
        self.status = Status.FORECAST_REJECTED.value if rejected else Status.OK.value

    @kernel
    def learn(self, last: Transition) -> None:
        if last.measured:
            multiply(self.channels.unmix, last.w, self.actual)
            self.learner.learn(self.actual, 0)
            self.learner.catch_up()
            if all_finite(self.learner.cleaned):
                self.channels.learn(self.learner.cleaned, self.actual)

    @kernel
    def learn_actual(self, deviation: Vector, ago: int) -> None:
        """Learn a measured actual - nominal, of the step `ago` before the last. NaN is unknown."""
        C, actual = self.channels.C, self.actual
        for i in range(len(actual)):
            actual[i] = 0.0
            for c in range(len(deviation)):
                actual[i] += C[i, c] * deviation[c] if C[i, c] else 0.0
        self.learner.learn(actual, ago)

    @kernel
    def restart(self) -> None:
        self.restarted = True
