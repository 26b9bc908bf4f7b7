"""The plant: its dynamics, cost and limits, and the Riccati solution that follows from them."""

from trustmpc.system import plants
from trustmpc.system.linear_system import LinearSystem
from trustmpc.system.output_system import OutputSystem

__all__ = ["LinearSystem", "OutputSystem", "plants"]
