"""Trust rules: each turns a forecast into a corrected forecast, and knows nothing of limits."""

from trustmpc.trust.disentangled import DisentangledTrust
from trustmpc.trust.gaps import GradientTrust
from trustmpc.trust.learned import LearnedTrust
from trustmpc.trust.rule import TrustRule
from trustmpc.trust.self_tuning import SelfTuningTrust
from trustmpc.trust.simple import FixedTrust, FullTrust, OffsetTrust, ThresholdTrust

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
