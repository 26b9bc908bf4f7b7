"""Trust that never changes."""

from trustmpc.compiled import Saved, kernel
from trustmpc.stepping import StepContext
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

    @kernel
    def weigh(self, now: StepContext) -> None:
        """Do nothing, as `corrected` is the forecast itself."""
