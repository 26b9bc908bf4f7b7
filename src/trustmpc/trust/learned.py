"""The rule behind `Adaptive`: the corrector, fed with the actuals that the states reveal."""

from collections.abc import Iterable

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, flat, kernel
from trustmpc.compiled.algebra import all_finite, combine, dot, is_finite, multiply
from trustmpc.correction import Learner, Sources
from trustmpc.stepping import Status, StepContext, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.preview import forecast_gains
from trustmpc.trust.channels import Channels, channels_for
from trustmpc.trust.rule import TrustRule


class LearnedTrust(TrustRule):
    """Adapts a `Learner` to a plant. Its own `forecast` is the plain mean of the sources."""

    saved = Saved("learned")

    channels: Channels
    learner: Learner
    nominal: Vector
    """For each entry of a forecast with all its sources."""
    importance: Matrix
    """The share that each lead has in the input, by which `trust` is averaged over leads."""
    observed_in: Integers
    """The observable channel that each of the user's enters most."""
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
        layout = self.layout = Sources(sources, system.k)
        given = np.full((horizon, layout.width), np.nan)
        self.nominal = read_only(np.tile(system.nominal, horizon * layout.count))
        self.channels = channels_for(system, given, self.corrected, self.trust)
        count, names = len(self.channels.trust), layout.names or None
        out = self.channels.corrected
        self.learner = Learner(count, horizon, period, sources=names, centred=True, out=out)
        self.observed_in = np.abs(np.vstack([self.channels.C, np.zeros(system.k)])).argmax(axis=0)
        self.restarted, self.actual = False, np.zeros(count)

        gains = forecast_gains(system, horizon) @ np.linalg.pinv(system.E) @ self.channels.E
        size = np.sqrt(np.abs(np.sum(gains * (system.M @ gains), axis=1))).T + 1e-300
        self.importance = read_only(size / size.sum(axis=1, keepdims=True))

    @kernel
    def read_sources(self, now: StepContext) -> None:
        """Write forecast - nominal into `channels.given`."""
        given = flat(self.channels.given)
        path = flat(self.forecast.path)
        known = flat(self.forecast.known)
        if len(given) == len(path):
            for i in range(len(path)):
                given[i] = path[i] if known[i] else np.nan
        else:
            combine(flat(now.sources), -1.0, self.nominal, given)

    @kernel
    def weigh(self, now: StepContext) -> None:
        channels, learner = self.channels, self.learner
        # A learner may be ahead, as a baseline that was trained apart is. It never goes back.
        if self.restarted or now.step > learner.next_step:
            learner.resume(max(now.step - learner.next_step, 0))
        self.read_sources(now)
        self.restarted, rejected = False, channels.gather()
        learner.predict(channels.forecast)
        for c in range(len(channels.trust)):
            channels.trust[c] = dot(self.importance[c], learner.slopes[c])
        channels.scatter(learner.weights)
        if len(learner.weights) > 1 and len(channels.trust):
            self.write_weighted(now.weighted_forecast)
        rejected |= learner.rejected
        self.status = Status.FORECAST_REJECTED.value if rejected else Status.OK.value

    @kernel
    def write_weighted(self, out: Vector) -> None:
        """Write row 0 of the forecast by the sources' weights, which leave a bad one out."""
        weights, given = self.learner.weights, self.channels.given[0]
        for c in range(len(out)):
            total = weight = 0.0
            for s in range(len(weights)):
                value, share = given[s * len(out) + c], weights[s, self.observed_in[c]]
                if is_finite(value):
                    total, weight = total + share * value, weight + share
            out[c] = total / weight

    @kernel
    def learn(self, last: Transition) -> None:
        if last.measured:
            multiply(self.channels.unmix, last.w, self.actual)
            if last.revealed:
                self.learner.learn(self.actual, 0)
                self.learner.catch_up()
            else:
                self.learner.learn_estimate(self.actual)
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
        if self.learner.learn(actual, ago):
            self.channels.note_size(actual)

    @kernel
    def restart(self) -> None:
        self.restarted = True

    def weights(self) -> dict[str, Vector]:
        """Return each source's share in the last prediction, for each of the user's channels."""
        enters = self.channels.C != 0.0
        return self.layout.named(self.learner.weights @ enters / np.maximum(enters.sum(axis=0), 1))
