"""Corrects forecasts from their past errors. It knows no plant."""

from trustmpc.correction.learner import Learner

__all__ = ["Learner"]
