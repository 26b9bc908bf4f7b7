"""Planners: each turns a corrected forecast into an input, and knows nothing of learning."""

from trustmpc.planning.choice import planner_for, tube_planner
from trustmpc.planning.closed_form import Planner
from trustmpc.planning.robust import RobustPlanner
from trustmpc.planning.tightening import as_bound

__all__ = ["Planner", "RobustPlanner", "as_bound", "planner_for", "tube_planner"]
