"""The rule behind `Adaptive`: a learned combination of the forecast and of the recent past."""

from trustmpc.trust.learned.rule import LearnedTrust

__all__ = ["LearnedTrust"]
