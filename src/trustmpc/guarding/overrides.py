"""Tells an override of the input from the noise with which it is read back."""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import combine, weighted_squares
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem

# An error is an override if it is over this share of the largest input of late, and over this many
# times the largest error of late.
SHARE, UNUSUAL = 0.2, 3.0
# The squares of those largest values shrink by this factor at each step.
DECAY = 0.99


class Overrides(Part):
    """Sizes are weighed by the diagonals of M and P, so that they are free of units."""

    saved = Saved("overrides", costs=("scale", "largest_error"))

    input_weights: Vector
    state_weights: Vector
    scale: Kept[float]
    largest_error: Kept[float]
    steps: Kept[int]
    error: Vector

    def __init__(self, system: LinearSystem) -> None:
        self.input_weights = read_only(system.M.diagonal())
        self.state_weights = read_only(system.P.diagonal())
        self.scale, self.largest_error, self.error = 0.0, 0.0, np.zeros(system.m)
        self.steps = 0

    @kernel
    def detect(self, given: Vector, last: Transition) -> bool:
        """Tell whether something other than the input `given` was applied."""
        self.steps += 1
        # A run that starts at rest has no input to go by yet, so the first disturbances stand in.
        disturbance = weighted_squares(self.state_weights, last.w) if last.measured else 0.0
        disturbance /= float(self.steps) ** 2
        self.scale = max(
            DECAY * self.scale, weighted_squares(self.input_weights, given), disturbance
        )
        combine(last.u, -1.0, given, self.error)
        error = weighted_squares(self.input_weights, self.error)
        overridden = error > max(SHARE**2 * self.scale, UNUSUAL**2 * self.largest_error)
        self.largest_error = max(DECAY * self.largest_error, error)
        return overridden
