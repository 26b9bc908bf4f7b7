"""Planners: each turns a trusted forecast into an input, and knows nothing of learning."""

from trustmpc.planning.choice import planner_for
from trustmpc.planning.closed_form import Planner

__all__ = ["Planner", "planner_for"]
