"""Planners: each turns a corrected forecast into an input, and knows nothing of learning."""

from trustmpc.planning.choice import planner_for, tube_planner
from trustmpc.planning.limited import RobustPlanner
from trustmpc.planning.planner import Planner
from trustmpc.planning.tightening import as_bound

__all__ = ["Planner", "RobustPlanner", "as_bound", "planner_for", "tube_planner"]
