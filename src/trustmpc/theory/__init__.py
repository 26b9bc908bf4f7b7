"""The quantities and bounds of Li et al. (SIGMETRICS 2022), and exact worst cases."""

from trustmpc.theory.bounds import (
    InfiniteBoundWarning,
    confident_bound,
    cost_constant,
    self_tuning_term,
)
from trustmpc.theory.hindsight import Regret, TrustCurve, best_trust, static_regret, trust_curve
from trustmpc.theory.measures import channel_errors, forecast_energy, prediction_error, variation
from trustmpc.theory.worst_forecast import worst_forecast
from trustmpc.theory.worst_lqr import lqr_worst_actual, lqr_worst_ratio

__all__ = [
    "InfiniteBoundWarning",
    "Regret",
    "TrustCurve",
    "best_trust",
    "channel_errors",
    "confident_bound",
    "cost_constant",
    "forecast_energy",
    "lqr_worst_actual",
    "lqr_worst_ratio",
    "prediction_error",
    "self_tuning_term",
    "static_regret",
    "trust_curve",
    "variation",
    "worst_forecast",
]
