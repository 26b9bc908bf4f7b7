"""The hard limits on an input, and on its move from the last one."""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import clamp
from trustmpc.system import LinearSystem


class InputLimits(Part):
    """The inputs that may be played from a state. If the two kinds clash, the rate gives way."""

    u_min: Vector
    u_max: Vector
    du_max: Vector
    last_input: int
    """Where the state holds the last input, or -1 if no move is limited."""
    reached: bool
    """Whether the input that was clipped last lies at a limit."""

    def __init__(self, system: LinearSystem) -> None:
        self.u_min, self.u_max, self.du_max = system.u_min, system.u_max, system.du_max
        self.last_input = system.last_input if system.has_rate_limits else -1
        self.reached = False

    @kernel
    def clip(self, x: Vector, u: Vector) -> bool:
        """Clamp u in place, and tell whether it lay outside."""
        outside = reached = False
        for i in range(len(u)):
            low, high = self.u_min[i], self.u_max[i]
            if self.last_input >= 0:
                last, most = x[self.last_input + i], self.du_max[i]
                down, up = last - most, last + most
                # Rounding must not carry the move past its limit.
                down = np.nextafter(down, last) if last - down > most else down
                up = np.nextafter(up, last) if up - last > most else up
                low, high = clamp(down, low, high), clamp(up, low, high)
            outside |= (u[i] < low) | (u[i] > high)
            u[i] = clamp(u[i], low, high)
            reached |= (u[i] == low) | (u[i] == high)
        self.reached = reached
        return outside
