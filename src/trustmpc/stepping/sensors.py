"""Detects a sensor that has stuck, at its last reading or at an error code.

While a reading repeats exactly, the model is also run without it. That gives the *movement* which
the output should have made since the reading first appeared, less what the forecast disturbance may
have cancelled, as good control holds an output still. The sensor is stuck once

    |movement| > OUTLIER max(usual step, usual drift),    or
    |movement| > usual step, if it jumped wildly to this reading.

Both scales are root mean squares. A *step* is a change of the reading, so it is at least the
sensor's resolution. The *drift* is how far unforeseen disturbances have carried the estimate of
late. It counts only for a sensor that has repeated itself before, as one that rounds does. For
any other, and for a reading that the estimator refused, one repeat of a wild value is enough.
"""

import numpy as np

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, combine, copy, dot, fill, is_finite, multiply
from trustmpc.compiled.running import (
    OUTLIER,
    WARM_UP,
    WILD,
    is_wild,
    running_peak,
    running_scale,
    warm_up_gain,
)
from trustmpc.stepping.law import Transition

# The gain of the scales, and the usual gain of a recent mean.
MEAN_GAIN = 0.05
# Until a sensor has moved, its usual step is taken to be at least this share of its reading.
COARSEST = 0.05
# A reading whose last change was below this share of its size has settled, and has not stuck.
SETTLED = 1e-6
ORDINARY, SETTLING, WILD_JUMP = range(3)


class ForecastPeaks(Part):
    """The recent peak of each channel's forecast, which tells a wild value from a real one."""

    saved = Saved("forecast_peaks", version=1)

    peaks: Kept[Vector]

    def __init__(self, channels: int) -> None:
        self.peaks = np.zeros(channels)

    @kernel
    def admits(self, channel: int, value: float, samples: int) -> bool:
        wild = is_wild(value, self.peaks[channel], samples, WILD)
        self.peaks[channel] = running_peak(self.peaks[channel], value, wild)
        return not wild


class StuckSensors(Part):
    """Serves a linear estimator, in which an innovation of sensor i moves the state by `gain[i]`.

    By linearity, the estimate without the repeated readings is the estimate less their `effect`:

        effect[i] <- transition[i] (effect[i] + gain[i] innovation[i])

    `output[i]` gives sensor i's reading from that state, and `entry[i]` is the channels' E for it.
    """

    saved = Saved("sensors", modelled=("effect", "foretold"))

    transition: Cube
    gain: Matrix
    output: Matrix
    entry: Cube
    mean_gain: float
    """The gain with which the estimator follows a lasting disturbance, roughly."""
    own_gain: Vector
    own_decay: Vector
    """drift <- own_decay drift + own_gain innovation."""
    latest: Kept[Vector]
    """Each sensor's last finite reading."""
    arrival: Kept[Vector]
    """How it got there: ORDINARY, SETTLING or WILD_JUMP."""
    start: Kept[Vector]
    """What the model predicted at that step."""
    repeats: Kept[Vector]
    stuck: Kept[Vector]
    any_stuck: bool
    trusted: bool
    """If set, no sensor is ever taken to be stuck."""
    innovation: Kept[Vector]
    """What the estimator was last given of each sensor. It is 0 if the reading was not used."""
    effect: Kept[Matrix]
    forecast_peaks: ForecastPeaks
    forecast: Vector
    """The last step's, or its mean in place of a wild value, which would excuse any movement."""
    mean_forecast: Kept[Vector]
    first_forecast: Kept[Matrix]
    """For each sensor, that mean when its reading began to repeat."""
    foretold: Kept[Matrix]
    """What the forecast's departures from that would have done to the state."""
    drift: Kept[Vector]
    usual_step: Kept[Vector]
    usual_drift: Kept[Vector]
    samples: Kept[Matrix]
    """How many steps, in row 0, and how many drifts those scales have seen."""
    calls: Kept[int]
    product: Vector
    change: Vector

    def __init__(
        self,
        transition: Cube,
        gain: Matrix,
        output: Matrix,
        entry: Cube,
        usual_step: Vector,
        mean_gain: float = MEAN_GAIN,
    ) -> None:
        p, size, k = entry.shape
        self.transition, self.gain = read_only(transition), read_only(gain)
        self.output, self.entry = read_only(output), read_only(entry)
        self.own_gain = read_only(np.sum(output * gain, axis=1))
        later = np.einsum("ia,iab,ib->i", output, transition, gain) / (self.own_gain + 1e-300)
        self.own_decay, self.mean_gain = read_only(later.clip(0.0, 1.0 - mean_gain)), mean_gain
        self.latest, self.arrival, self.start = np.full(p, np.nan), np.zeros(p), np.zeros(p)
        self.repeats, self.stuck, self.innovation, self.drift = (np.zeros(p) for _ in range(4))
        self.effect, self.foretold = np.zeros((p, size)), np.zeros((p, size))
        self.mean_forecast, self.first_forecast = np.zeros(k), np.zeros((p, k))
        self.forecast_peaks, self.forecast = ForecastPeaks(k), np.zeros(k)
        self.usual_step, self.usual_drift = usual_step, np.zeros(p)
        self.samples, self.calls, self.any_stuck = np.zeros((2, p)), 0, False
        self.product, self.change = np.zeros(size), np.zeros(k)

    @kernel
    def screen(self, reading: Vector, predicted: Vector, last: Transition) -> None:
        """Set the readings of stuck sensors to NaN. The caller takes back their `effect`."""
        self.calls += 1
        self.any_stuck, mean, calls = False, self.mean_forecast, self.calls
        latest, arrival, repeats, stuck = self.latest, self.arrival, self.repeats, self.stuck
        innovation, drift = self.innovation, self.drift
        usual, moves = self.usual_step, self.samples[0]
        own_decay, own_gain, start = self.own_decay, self.own_gain, self.start
        known, forecast = last.known, self.forecast
        for c in range(len(mean)):
            forecast[c] = known[c] if self.forecast_peaks.admits(c, known[c], calls) else mean[c]
        for i in range(len(reading)):
            sound = innovation[i] if arrival[i] != WILD_JUMP else 0.0
            drift[i] = own_decay[i] * drift[i] + own_gain[i] * sound
            step = abs(reading[i] - latest[i])
            if step == 0.0 or not is_finite(reading[i]):
                self.note_repeat(i, reading, predicted[i])
                continue
            arrival[i] = SETTLING if step < SETTLED * (abs(reading[i]) + usual[i]) else ORDINARY
            if not is_finite(step):
                usual[i] = usual[i] if moves[i] else max(usual[i], COARSEST * abs(reading[i]))
            elif stuck[i] and abs(reading[i] - predicted[i]) < step:
                drift[i] = 0.0  # It has come back to where the model is, so it really was stuck.
            elif is_wild(step, usual[i], calls, WILD):
                usual[i], arrival[i] = running_peak(usual[i], step, True), WILD_JUMP
            else:
                moves[i] += 1
                usual[i] = running_scale(usual[i], step, moves[i], MEAN_GAIN)
                if repeats[i]:
                    self.samples[1, i] += 1
                    was, samples = self.usual_drift[i], self.samples[1, i]
                    self.usual_drift[i] = running_scale(was, drift[i], samples, MEAN_GAIN)
            latest[i], start[i], innovation[i] = reading[i], predicted[i], reading[i] - predicted[i]
            repeats[i] = stuck[i] = 0.0
        gain = warm_up_gain(calls, self.mean_gain)
        for c in range(len(mean)):
            value = mean[c] + gain * (forecast[c] - mean[c])
            mean[c] = value if is_finite(value) else 0.0

    @kernel
    def note_repeat(self, i: int, reading: Vector, predicted: float) -> None:
        """Take a step in which sensor i has repeated itself, or has not reported."""
        if self.stuck[i]:
            fill(self.effect[i], 0.0)
        else:
            self.follow(i)
            self.stuck[i] = is_finite(reading[i]) and self.must_have_moved(i, predicted)
        if self.stuck[i]:
            reading[i], self.any_stuck = np.nan, True
        self.innovation[i] = reading[i] - predicted if is_finite(reading[i]) else 0.0

    @kernel
    def follow(self, i: int) -> None:
        """Move `effect` and `foretold` on by a step in which sensor i has shown nothing new."""
        effect, foretold, product = self.effect[i], self.foretold[i], self.product
        if not self.repeats[i]:
            fill(effect, 0.0)
            fill(foretold, 0.0)
            copy(self.mean_forecast, self.first_forecast[i])
        self.repeats[i] += 1
        combine(effect, self.innovation[i], self.gain[i], product)
        multiply(self.transition[i], product, effect)
        combine(self.forecast, -1.0, self.first_forecast[i], self.change)
        copy(foretold, product)
        for j in range(len(foretold)):
            foretold[j] = dot(self.transition[i, j], product) + dot(self.entry[i, j], self.change)

    @kernel
    def must_have_moved(self, i: int, predicted: float) -> bool:
        if self.trusted:
            return False
        movement = predicted - dot(self.output[i], self.effect[i]) - self.start[i]
        cancelled = -dot(self.output[i], self.foretold[i])
        movement -= clamp(movement, min(cancelled, 0.0), max(cancelled, 0.0))
        if self.arrival[i] == WILD_JUMP:
            never_repeats = self.samples[1, i] == 0 and self.samples[0, i] > WARM_UP
            was_refused = self.repeats[i] == 1 and self.innovation[i] == 0.0
            return was_refused or never_repeats or abs(movement) > self.usual_step[i]
        usual = max(self.usual_step[i], self.usual_drift[i])
        return self.arrival[i] == ORDINARY and is_wild(movement, usual, self.calls, OUTLIER)

    @kernel
    def restart(self) -> None:
        """Begin at an unrelated state, and keep the scales."""
        fill(self.latest, np.nan)
        fill(self.stuck, 0.0)
        fill(self.drift, 0.0)
        self.any_stuck = False
