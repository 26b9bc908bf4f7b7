"""The plant: its dynamics, cost and limits, and the Riccati solution that follows from them."""

from trustmpc.system import plants
from trustmpc.system.linear_system import LinearSystem

__all__ = ["LinearSystem", "plants"]
