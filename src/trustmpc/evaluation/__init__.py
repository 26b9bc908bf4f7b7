"""How controllers would have done, beside the best that hindsight allows."""

from trustmpc.evaluation.backtest import backtest, compare
from trustmpc.evaluation.mismatch import robustness
from trustmpc.evaluation.nonlinear import simulate
from trustmpc.evaluation.run import Run

__all__ = ["Run", "backtest", "compare", "robustness", "simulate"]
