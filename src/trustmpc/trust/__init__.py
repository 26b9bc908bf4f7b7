"""Trust rules: each turns a forecast into a corrected forecast, and knows nothing of limits."""

from trustmpc.trust.disentangled import DisentangledTrust
from trustmpc.trust.fixed import FixedTrust, FullTrust
from trustmpc.trust.gaps import GradientTrust
from trustmpc.trust.learned import LearnedTrust
from trustmpc.trust.offset import OffsetTrust
from trustmpc.trust.rule import TrustRule
from trustmpc.trust.self_tuning import SelfTuningTrust
from trustmpc.trust.threshold import ThresholdTrust

__all__ = [
    "DisentangledTrust",
    "FixedTrust",
    "FullTrust",
    "GradientTrust",
    "LearnedTrust",
    "OffsetTrust",
    "SelfTuningTrust",
    "ThresholdTrust",
    "TrustRule",
]
