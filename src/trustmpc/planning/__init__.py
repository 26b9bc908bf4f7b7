"""Planners: each turns a corrected forecast into an input, and knows nothing of learning."""

from trustmpc.planning.choice import planner_for, tube_planner
from trustmpc.planning.limited import RobustPlanner
from trustmpc.planning.planner import Planner

__all__ = ["Planner", "RobustPlanner", "planner_for", "tube_planner"]
