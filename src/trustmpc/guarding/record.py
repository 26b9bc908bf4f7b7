"""How far the guard may heed a forecast that warns of harm."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import dot, is_finite
from trustmpc.stepping import Forecast, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only

# The advice's record is an average with this gain. It is good while the squared error is at most
# TOLERATED times that of no forecast, and no error counts for more than WORST times that.
GAIN, TOLERATED, WORST = 0.02, 2.0, 1e4
# A forecast push stands out if it is this many times the largest error of late.
STANDS_OUT = 2.0
# One this many times the largest push of late is out of all proportion.
DISPROPORTION = 100.0
# The squares of those largest values shrink by this factor at each step.
DECAY = 0.999


class Record(Part):
    """The past errors of what the advice expected, and of the forecast as the user gave it."""

    saved = Saved("record")

    E: Matrix
    weights: Vector
    corrected: Matrix
    forecast: Forecast
    blind: Kept[bool]
    """Whether the advice has never expected a push, and so knows no more than the fallback."""
    error_level: Kept[float]
    push_level: Kept[float]
    largest_miss: Kept[float]
    largest_push: Kept[float]
    no_push: Vector

    def __init__(self, system: LinearSystem, corrected: Matrix) -> None:
        self.E, self.weights = system.E, read_only(system.P.diagonal())
        self.corrected, self.forecast = corrected, Forecast(system, len(corrected))
        self.blind, self.no_push = True, read_only(np.zeros(system.n))
        self.error_level = self.push_level = self.largest_miss = self.largest_push = 0.0

    @kernel
    def read(self, forecast: Matrix) -> None:
        self.forecast.read(forecast)
        if self.blind:
            self.blind = dot(flat(self.corrected), flat(self.corrected)) == 0.0

    @kernel
    def is_good(self) -> bool:
        return self.error_level <= TOLERATED * self.push_level

    @kernel
    def stands_out(self) -> bool:
        """Tell whether the user's forecast announces a push well beyond its own recent errors."""
        return self.largest(self.forecast.path) > STANDS_OUT**2 * self.largest_miss

    @kernel
    def is_in_proportion(self) -> bool:
        limit = DISPROPORTION**2 * self.largest_push
        return limit == 0.0 or self.largest(self.corrected) <= limit

    @kernel
    def observe(self, last: Transition) -> None:
        push = 0.0
        for i in range(len(last.w)):
            push += self.weights[i] * last.w[i] ** 2
        if not (last.measured and is_finite(push)):
            return
        miss = self.squared_miss(last.w, self.forecast.path[0])
        self.largest_miss = max(DECAY * self.largest_miss, miss if is_finite(miss) else 0.0)
        self.largest_push = max(DECAY * self.largest_push, push)
        self.push_level += GAIN * (push - self.push_level)
        error = self.squared_miss(last.w, self.corrected[0])
        worst = WORST * self.push_level if self.push_level else 1.0
        self.error_level += GAIN * ((error if error < worst else worst) - self.error_level)

    @kernel
    def largest(self, path: Matrix) -> float:
        """Return the largest squared push along a path."""
        size = 0.0
        for lead in range(len(path)):
            size = max(size, self.squared_miss(self.no_push, path[lead]))
        return size

    @kernel
    def squared_miss(self, w: Vector, expected: Vector) -> float:
        total = 0.0
        for i in range(len(w)):
            total += self.weights[i] * (w[i] - dot(self.E[i], expected)) ** 2
        return total
