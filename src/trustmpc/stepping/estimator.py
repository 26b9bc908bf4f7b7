"""From readings of the state to the state itself, and to the disturbance that led there."""

import math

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
    weighted_norm,
)
from trustmpc.compiled.running import is_wild, running_peak, warm_up_gain
from trustmpc.stepping.law import Transition
from trustmpc.stepping.sensors import MEAN_GAIN, StuckSensors
from trustmpc.system import LinearSystem

# A reading is taken for a fault if it surprises by this many times the largest surprise of late.
# That is far more than the usual factor, because large disturbances are what control is for.
FAULT = 30.0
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
    """The square of the largest recent disturbance."""
    samples: Kept[int]
    sensors: StuckSensors
    mean_w: Kept[Vector]
    held_w: Kept[Vector]
    """For each state, the mean disturbance before its present reading first appeared."""
    predicted: Vector
    undisturbed: Vector
    forecast_w: Vector

    def __init__(self, system: LinearSystem, sensors: StuckSensors | None = None) -> None:
        self.A, self.B, self.E, self.drift = system.A, system.B, system.E, system.drift
        self.weights = read_only(system.P.diagonal())
        self.x, self.measured, self.running = np.zeros(system.n), False, False
        self.peak, self.samples, self.complete = 0.0, 0, False
        self.undisturbed, self.forecast_w = np.zeros(system.n), np.zeros(system.n)
        self.sensors = sensors or _stuck_sensors(system)
        self.mean_w, self.held_w, self.predicted = (np.zeros(system.p) for _ in range(3))

    @kernel
    def update(self, reading: Vector, target: Vector, last: Transition, recover: bool) -> None:
        """Move `x` on by the step `last`. With `recover`, write what disturbed it into `last`.

        At the start of an episode, a missing entry is taken to be at its `target`.
        """
        x, undisturbed, measured = self.x, self.undisturbed, all_finite(reading)
        if recover or not measured:
            advance(self.A, x, self.B, last.u, self.drift, undisturbed)
        last.revealed = last.has_actual and all_finite(last.actual)
        if last.revealed:
            copy(last.actual, last.channels)
        copy(reading, x)
        self.complete = measured
        if recover:
            self.replace_stuck(last)
            measured = measured and not self.sensors.any_stuck
        elif not self.running:
            self.sensors.restart()
        if not measured:
            channels = last.channels if last.revealed else last.expected
            for i in range(len(x)):
                if not is_finite(x[i]):
                    guess = undisturbed[i] + dot(self.E[i], channels)
                    x[i] = guess if self.running and is_finite(guess) else target[i]
        if recover:
            combine(x, -1.0, undisturbed, last.w)
            last.measured = measured and self.measured and all_finite(last.w)
            last.outlier = last.measured and self.is_outlier(last)
            last.measured = last.measured and not last.outlier
            if last.measured:
                gain = warm_up_gain(self.samples, self.sensors.mean_gain)
                mean, w = self.mean_w, last.w
                for i in range(len(x)):
                    mean[i] += gain * (w[i] - mean[i])
        self.measured, self.running = measured, True

    @kernel
    def replace_stuck(self, last: Transition) -> None:
        """Put the model's value into `x` where a sensor has stuck."""
        sensors, x, mean, held = self.sensors, self.x, self.mean_w, self.held_w
        combine(self.undisturbed, 1.0, held, self.predicted)
        sensors.screen(x, self.predicted, last)
        repeats = sensors.repeats
        for i in range(len(x)):
            held[i] = held[i] if repeats[i] else mean[i]
        for i in range(len(x) if sensors.any_stuck else 0):
            if sensors.stuck[i]:
                w = dot(self.E[i], last.channels) if last.revealed else held[i]
                x[i], mean[i] = self.undisturbed[i] + w - sensors.effect[i, 0], held[i]

    def skip(self, steps: int) -> None:
        """Note that steps have passed with no reading, since the episode was broken off."""

    @kernel
    def is_outlier(self, last: Transition) -> bool:
        """Add a disturbance to the record, and tell whether it looks like a sensor's fault."""
        size, peak = weighted_norm(self.weights, last.w), math.sqrt(self.peak)
        if size < ROUNDING * weighted_norm(self.weights, self.x) < np.inf:
            size = 0.0
            fill(last.w, 0.0)
        # One reading spoils two steps. If they are the first, only the forecast can tell.
        outlier = is_wild(size, peak, self.samples, FAULT) if peak else self.samples < 2
        if outlier:
            multiply(self.E, last.forecast, self.forecast_w)
            forecast = weighted_norm(self.weights, self.forecast_w)
            outlier = is_wild(size, max(peak, forecast), self.samples, FAULT)
        self.peak, self.samples = running_peak(peak, size, outlier) ** 2, self.samples + 1
        return outlier


def _stuck_sensors(system: LinearSystem) -> StuckSensors:
    """Return the check for a state that is read whole, where a reading moves only its own entry."""
    own, one = system.A.diagonal().clip(-1.0, 1.0), np.ones((system.n, 1))
    # A slow plant magnifies any noise in the mean disturbance, so there the mean is slow as well.
    gain = float(np.clip(1.0 - np.max(own**2), MEAN_GAIN**2, MEAN_GAIN))
    return StuckSensors(own[:, None, None], one, one, system.E[:, None], np.zeros(system.n), gain)
