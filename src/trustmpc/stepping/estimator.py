"""From readings of the state to the state itself, and to the disturbance that led there."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import (
    advance,
    all_finite,
    combine,
    copy,
    dot,
    fill,
    is_finite,
    multiply,
    weighted_squares,
)
from trustmpc.stepping.law import Transition
from trustmpc.system import LinearSystem

# A disturbance is an outlier if it is this many times both its forecast and the largest of late.
# EARLY_ROOM over the number of samples is added to that, as a short record has seen little.
OUTLIER, EARLY_ROOM = 30.0, 200.0
# The squared peak shrinks by DECAY at each step. An outlier raises it by RISE, so that one wild
# reading is soon forgotten, and what keeps coming is soon accepted.
DECAY, RISE = 0.999, 2.0
# A disturbance below this share of the state is rounding, which must not pass for the usual size.
ROUNDING = 1e-13


class Estimator(Part):
    """Takes the state as it is read, and fills from the model what is missing."""

    saved = Saved("estimator", x="estimate", costs=("peak",))

    A: Matrix
    B: Matrix
    E: Matrix
    drift: Vector
    weights: Vector
    """The diagonal of P, which makes the size of a disturbance free of the states' units."""
    x: Kept[Vector]
    measured: Kept[bool]
    """Whether all of x was read."""
    complete: bool
    """Whether no part of the last reading was missing."""
    running: Kept[bool]
    """Whether x belongs to the present episode."""
    peak: Kept[float]
    samples: Kept[int]
    undisturbed: Vector
    forecast_w: Vector

    def __init__(self, system: LinearSystem) -> None:
        self.A, self.B, self.E, self.drift = system.A, system.B, system.E, system.drift
        self.weights = read_only(system.P.diagonal())
        self.x, self.measured, self.running = np.zeros(system.n), False, False
        self.peak, self.samples, self.complete = 0.0, 0, False
        self.undisturbed, self.forecast_w = np.zeros(system.n), np.zeros(system.n)

    @kernel
    def update(self, reading: Vector, target: Vector, last: Transition, recover: bool) -> None:
        """Move `x` on by the step `last`. With `recover`, write what disturbed it into `last`.

        At the start of an episode, a missing entry is taken to be at its `target`.
        """
        x, undisturbed, measured = self.x, self.undisturbed, all_finite(reading)
        if recover or not measured:
            advance(self.A, x, self.B, last.u, self.drift, undisturbed)
        copy(reading, x)
        last.revealed = last.has_actual and all_finite(last.actual)
        if last.revealed:
            copy(last.actual, last.channels)
        if not measured:
            channels = last.channels if last.revealed else last.expected
            for i in range(len(x)):
                if not is_finite(reading[i]):
                    guess = undisturbed[i] + dot(self.E[i], channels)
                    x[i] = guess if self.running and is_finite(guess) else target[i]
        if recover:
            combine(x, -1.0, undisturbed, last.w)
            last.measured = measured and self.measured and all_finite(last.w)
            last.outlier = last.measured and self.is_outlier(last)
            last.measured = last.measured and not last.outlier
        self.measured, self.complete, self.running = measured, measured, True

    def skip(self, steps: int) -> None:
        """Note that steps have passed with no reading, since the episode was broken off."""

    @kernel
    def is_outlier(self, last: Transition) -> bool:
        """Add a disturbance to the record, and tell whether it looks like a sensor's fault."""
        size = weighted_squares(self.weights, last.w)
        if size < ROUNDING**2 * weighted_squares(self.weights, self.x) < np.inf:
            size = 0.0
            fill(last.w, 0.0)
        factor = (OUTLIER + EARLY_ROOM / max(self.samples, 1)) ** 2
        outlier = size > factor * self.peak
        if outlier:
            multiply(self.E, last.forecast, self.forecast_w)
            forecast = weighted_squares(self.weights, self.forecast_w)
            # One reading spoils two steps. If they are the first, only the forecast can tell.
            known = self.peak > 0.0 or (self.samples < 2 and forecast > 0.0)
            outlier = known and size > factor * forecast
        self.peak = RISE * self.peak if outlier else max(DECAY * self.peak, size)
        self.samples += 1
        return outlier
