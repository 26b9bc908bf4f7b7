"""The protocol of trust rules."""

from typing import ClassVar

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import fill
from trustmpc.stepping import Forecast, StepContext, Transition
from trustmpc.system import LinearSystem


class TrustRule(Part):
    """Decides how far to believe a forecast.

    Each step calls `learn` for the step before, reads the new forecast into `forecast`, and calls
    `weigh`. So in `learn`, `forecast.path[0]` is what was forecast for the disturbance just seen.
    """

    saved = Saved("rule", version=1, transient=("corrected",))

    learns: ClassVar[bool] = True

    forecast: Forecast
    trust: Kept[Vector]
    """The weight on each channel's forecast, shape (k,)."""
    corrected: Kept[Matrix]
    """What the planner should expect of actual - nominal, shape (horizon, k)."""
    status: int
    """`Status` flags that `weigh` has to report."""

    def __init__(self, system: LinearSystem, horizon: int, trust: float) -> None:
        self.forecast = Forecast(system, horizon)
        self.trust, self.corrected = np.full(system.k, float(trust)), np.zeros((horizon, system.k))

    def predicts_all(self) -> bool:
        """Tell whether `corrected` is a whole prediction, and not just the trusted share of one."""
        return type(self).weigh not in (TrustRule.weigh, SingleTrustRule.weigh)

    @kernel
    def weigh(self, now: StepContext) -> None:
        """Write `corrected`. Unless a rule knows better, that is trust x forecast."""
        path, trust, corrected = self.forecast.path, self.trust, self.corrected
        for lead in range(len(path)):
            for channel in range(len(trust)):
                corrected[lead, channel] = trust[channel] * path[lead, channel]

    @kernel
    def learn(self, last: Transition) -> None:
        """Learn from the step that has just ended, if it was measured."""

    @kernel
    def restart(self) -> None:
        """Drop what links the next step to the last one, and keep what has been learned."""


class SingleTrustRule(TrustRule):
    """A rule with one trust for all channels."""

    @kernel
    def weigh(self, now: StepContext) -> None:
        path, corrected, trust = flat(self.forecast.path), flat(self.corrected), self.trust[0]
        for i in range(len(path)):
            corrected[i] = trust * path[i]

    @kernel
    def set_trust(self, trust: float) -> None:
        """Take a new trust, clipped to [0, 1]."""
        fill(self.trust, min(max(trust, 0.0), 1.0))
