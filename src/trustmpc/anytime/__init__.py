"""Bound a policy's cost against a trusted prior in every round, on any Lipschitz problem."""

from trustmpc.anytime import carbon
from trustmpc.anytime.constraint import Constraint, Sensitivity
from trustmpc.anytime.safe_set import SafeSet
from trustmpc.anytime.simulation import Episodes, Problem, Rollout, simulate
from trustmpc.anytime.training import Network, train

__all__ = [
    "Constraint",
    "Episodes",
    "Network",
    "Problem",
    "Rollout",
    "SafeSet",
    "Sensitivity",
    "carbon",
    "simulate",
    "train",
]
