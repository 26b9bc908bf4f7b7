"""The estimator for a plant that is known by its outputs."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import (
    add_product,
    advance,
    all_finite,
    clamp,
    combine,
    copy,
    dot,
    fill,
    is_finite,
    multiply,
)
from trustmpc.compiled.running import OUTLIER, is_wild, running_peak, running_scale
from trustmpc.stepping.estimator import FAULT, Estimator
from trustmpc.stepping.law import StepContext, Transition
from trustmpc.stepping.sensors import MEAN_GAIN, StuckSensors
from trustmpc.system import OutputSystem
from trustmpc.system.noise import NoiseModel, slowed, step_response

# The covariance counts as steady again once each variance is within this share of its limit.
CONVERGED = 1e-9
# If two readings in a row are off by this many times the usual, the estimate starts afresh.
LOST = 1e4
# The gain of the root mean square of the innovations.
SURPRISE_GAIN = 0.01
# At the start, a steady input that lies within this many standard deviations of 0 is taken as 0.
SIGNIFICANT = 4.0
# A longer pause is not predicted through.
LONGEST_PAUSE = 1000


class Gain(Part):
    """Turns innovations into a change of (x, d): by the steady gain, while no reading is missed."""

    saved = Saved("kalman_gain", modelled=("P", "steady"))

    A: Matrix
    C: Matrix
    W: Matrix
    V: Vector
    L: Matrix
    steady_P: Matrix
    P: Kept[Matrix]
    """The covariance before a reading."""
    steady: Kept[bool]
    column: Vector
    product: Matrix

    def __init__(self, model: NoiseModel) -> None:
        self.A, self.C, self.W, self.V, self.L = model.A, model.C, model.W, model.V, model.L
        self.steady_P, self.P, self.steady = model.P, model.P.copy(), True
        self.column, self.product = np.zeros(len(model.A)), np.zeros_like(model.A)

    @kernel
    def apply(self, innovation: Vector, change: Vector) -> None:
        """Write the change for these innovations, of which any may be NaN, and move a step on."""
        if self.steady and all_finite(innovation):
            multiply(self.L, innovation, change)
            return
        P, column, product, A = self.P, self.column, self.product, self.A
        fill(change, 0.0)
        for i in range(len(innovation)):
            if is_finite(innovation[i]):
                multiply(P, self.C[i], column)
                variance = max(dot(self.C[i], column), 0.0) + self.V[i]
                combine(change, (innovation[i] - dot(self.C[i], change)) / variance, column, change)
                for a in range(len(P)):
                    combine(P[a], -column[a] / variance, column, P[a])

        steady = True
        for a in range(len(P)):
            multiply(P, A[a], product[a])
        for a in range(len(P)):
            for b in range(a + 1):
                P[a, b] = P[b, a] = dot(product[a], A[b]) + self.W[a, b]
            steady &= abs(P[a, a] - self.steady_P[a, a]) <= CONVERGED * self.steady_P[a, a] + 1e-300
        self.steady = steady
        if steady or not all_finite(flat(P)):
            self.settle()

    @kernel
    def settle(self) -> None:
        copy(flat(self.steady_P), flat(self.P))
        self.steady = True


class KalmanFilter(Estimator):
    """Estimates the state and the loads from noisy outputs, and from the actuals that are measured.

    It hears no forecast. So the estimate obeys x[t+1] = A x + B u + drift + w, with a w that no
    input and no advice changes, and the guard's proof holds for it.
    """

    saved = Saved("estimator", x="estimate")

    gain: Gain
    loads: Kept[Vector]
    actual: Kept[Vector]
    """The latest measurement of each channel, less its nominal, and 0 if there has been none."""
    mean: Kept[Vector]
    persistence: Kept[Vector]
    level: Vector
    """What is expected of it next, with no forecast: its mean, and as much of the rest as lasts."""
    surprise: Kept[Vector]
    refused: Kept[bool]
    skipped: Kept[int]
    """The steps that have passed, with no reading, since the episode was broken off."""
    offset: Vector
    residual: Vector
    reading: Vector
    """The reading, with NaN for a sensor that has stuck."""
    lift: Matrix
    """Takes a change of (x, d) to that of the whole state."""
    load_entry: Matrix
    unmix: Matrix
    spread: Vector
    rest: Matrix
    steady_u: Matrix
    first_gain: Matrix
    input_entry: Matrix
    least_input: Vector
    u_min: Vector
    u_max: Vector
    earlier: Vector
    change: Vector
    given: Vector

    def __init__(self, system: OutputSystem, now: StepContext) -> None:
        """The filter writes its results into the arrays of `now`."""
        model, order, (n, p, k) = system.noise_model, system.order, (system.n, system.p, system.k)
        spread = np.sqrt((model.C @ model.P @ model.C.T).diagonal() + model.V)
        super().__init__(system, _stuck_sensors(system, OUTLIER * spread))
        self.gain, self.u_min, self.u_max = Gain(model), system.u_min, system.u_max
        self.loads, self.refused, self.skipped = np.zeros(len(model.A) - order), False, 0
        self.mean, self.persistence, self.earlier = np.zeros(k), np.ones(k), np.zeros(k)
        self.actual, self.level, self.offset = now.assumed, now.level, now.offset
        self.residual, self.surprise, self.reading = now.residual, now.surprise, np.zeros(p)
        self.lift, self.load_entry = system.lift, system.load_entry
        self.change, self.given = np.zeros(len(model.A)), np.ones(p + k + 1)
        self.spread = read_only(spread)

        # An unmeasured channel is taken to be what would move the outputs as w does.
        effect = step_response(system.A, np.eye(n), system.C / model.output_size[:, None])[-1]
        self.unmix = read_only(np.linalg.pinv(effect @ system.E, rcond=1e-9) @ effect)

        self.rest, self.steady_u = system.rest_gain[:n].copy(), system.rest_gain[n:].copy()
        self.least_input = read_only(
            SIGNIFICANT * np.linalg.norm(self.steady_u[:, :p] * system.noise, axis=1)
        )
        covariance = model.P[:, :order] @ model.C[:, :order].T / self.spread
        shares = np.linalg.pinv(model.C @ covariance / self.spread[:, None], rcond=1e-9)
        self.first_gain = read_only(self.lift @ covariance @ shares / self.spread)
        self.input_entry = system.input_memory

    @kernel
    def update(self, reading: Vector, target: Vector, last: Transition, recover: bool) -> None:
        copy(reading, self.reading)
        reading = self.reading
        copy(self.actual, self.earlier)
        if not self.running and 0 < self.skipped <= LONGEST_PAUSE:
            for _ in range(self.skipped):
                advance(self.A, self.x, self.B, last.u, self.drift, self.undisturbed)
                self.expect(reading, self.actual, last)
                fill(self.residual, np.nan)
                self.correct(last)
            self.running = True

        sound = self.running
        if sound:
            for c in range(len(self.actual)):
                self.actual[c] = last.actual[c] if is_finite(last.actual[c]) else self.actual[c]
            advance(self.A, self.x, self.B, last.u, self.drift, self.undisturbed)
            self.expect(reading, self.actual, last)
            if self.is_fault(self.size()):
                self.doubt_actual(reading, last)
            self.follow_channels()
            combine(self.undisturbed, 1.0, last.w, self.predicted)
            self.sensors.screen(reading, self.predicted, last)
            combine(reading, -1.0, self.predicted, self.residual)
            sound = self.screen()
            self.correct(last)
            if self.sensors.any_stuck:
                self.take_back_stuck()
        if not (sound and all_finite(self.x)):
            self.begin(reading, target, last)
            sound = False
        self.complete = all_finite(reading) and not (sound and self.refused)
        combine(reading, -1.0, self.x, self.residual)
        copy(last.w, last.observed)
        for i in range(len(reading)):
            if is_finite(self.residual[i]) and not self.refused:
                last.observed[i] += self.residual[i]
        multiply(self.E, self.actual, last.lasting)
        multiply(self.E, self.level, self.offset)
        for i in range(len(self.x)):
            load = dot(self.load_entry[i], self.loads)
            last.lasting[i] += load
            self.offset[i] += load
        last.measured, last.outlier = sound and self.measured, False
        if recover:
            self.reveal(last)
        self.measured, self.running, self.skipped = True, True, 0

    @kernel
    def follow_channels(self) -> None:
        for c in range(len(self.actual)):
            before = self.earlier[c] - self.mean[c]
            self.mean[c] += MEAN_GAIN * (self.actual[c] - self.mean[c])
            after = self.actual[c] - self.mean[c]
            size = before**2 + after**2
            # Each pair counts alike, so that one wild value does not rule the record.
            if 0.0 < size < np.inf:
                self.persistence[c] += MEAN_GAIN * (2 * before * after / size - self.persistence[c])
            self.level[c] = self.mean[c] + max(self.persistence[c], 0.0) * after

    @kernel
    def expect(self, reading: Vector, actual: Vector, last: Transition) -> None:
        """Write the disturbance that is expected under `actual`, and the innovations."""
        multiply(self.E, actual, last.w)
        add_product(1.0, self.load_entry, self.loads, last.w)
        for i in range(len(reading)):
            self.residual[i] = reading[i] - self.undisturbed[i] - last.w[i]

    @kernel
    def size(self) -> float:
        """Return the largest innovation in `residual`, over what the model expects of it."""
        size = 0.0
        for i in range(len(self.residual)):
            if is_finite(self.residual[i]):
                size = max(size, abs(self.residual[i]) / self.spread[i])
        return size

    @kernel
    def is_fault(self, size: float) -> bool:
        """Compare a `size` with the largest of late, and with what the model expects."""
        return is_wild(size, max(self.peak, 1.0) if self.samples else LOST, self.samples, FAULT)

    @kernel
    def doubt_actual(self, reading: Vector, last: Transition) -> None:
        """Drop the measured actuals, if the readings are not wild beside those before them."""
        self.expect(reading, self.earlier, last)
        if self.is_fault(self.size()):
            self.expect(reading, self.actual, last)
        else:
            copy(self.earlier, self.actual)
            fill(last.actual, np.nan)
            copy(last.forecast, last.known)

    @kernel
    def screen(self) -> bool:
        """Skip a wild reading, but never twice in a row. Return False if the estimate is lost."""
        size, usual, was_refused = self.size(), max(self.peak, 1.0), self.refused
        wild = self.is_fault(size)
        self.refused, self.samples = wild and not was_refused, self.samples + 1
        if self.refused:
            fill(self.residual, np.nan)
            fill(self.sensors.innovation, 0.0)
        elif wild and is_wild(size, usual, np.inf, LOST):
            return False
        else:
            self.peak, surprise = running_peak(self.peak, size, False), self.surprise
            for i in range(len(surprise)):  # The stated noise counts as the first sample.
                innovation, samples = self.residual[i], self.samples + 1
                surprise[i] = running_scale(surprise[i], innovation, samples, SURPRISE_GAIN)
        return True

    @kernel
    def take_back_stuck(self) -> None:
        """Undo what the readings of a stuck sensor did to the estimate before it was found out."""
        for i in range(len(self.reading)):
            if self.sensors.stuck[i]:
                effect = self.sensors.effect[i]
                add_product(-1.0, self.lift, effect, self.x)
                combine(self.loads, -1.0, effect[len(effect) - len(self.loads) :], self.loads)

    @kernel
    def correct(self, last: Transition) -> None:
        """Move the estimate by the innovations in `residual`, and add that to the disturbance."""
        change = self.change
        self.gain.apply(self.residual, change)
        add_product(1.0, self.lift, change, last.w)
        combine(self.undisturbed, 1.0, last.w, self.x)
        combine(self.loads, 1.0, change[len(change) - len(self.loads) :], self.loads)

    @kernel
    def begin(self, reading: Vector, target: Vector, last: Transition) -> None:
        """Take the plant to be at rest at its outputs, under the last input if that is known."""
        given, x, u, p = self.given, self.x, last.u, len(reading)
        for c in range(len(self.actual)):
            known = is_finite(last.actual[c])
            self.actual[c] = last.actual[c] if known else 0.0
            given[p + c] = self.level[c] = self.mean[c] = self.actual[c]
        for i in range(p):
            given[i] = reading[i] if is_finite(reading[i]) else target[i]
        multiply(self.rest, given, x)
        for j in range(len(u)):
            steady = dot(self.steady_u[j], given)
            if not is_finite(u[j]):
                guess = steady if self.least_input[j] < abs(steady) < np.inf else 0.0
                u[j] = clamp(guess, self.u_min[j], self.u_max[j])
        for i in range(p):
            self.residual[i] = reading[i] - x[i] if is_finite(reading[i]) else 0.0
        add_product(1.0, self.first_gain, self.residual, x)
        for i in range(len(x)):
            for j in range(len(u)):
                x[i] = u[j] if self.input_entry[i, j] else x[i]
            x[i] = x[i] if is_finite(x[i]) else target[i]
        fill(self.loads, 0.0)
        self.gain.settle()
        self.sensors.restart()

    @kernel
    def reveal(self, last: Transition) -> None:
        """Write what the channels were: as measured, or else as the outputs suggest."""
        unexplained = self.forecast_w
        copy(last.w, unexplained)
        add_product(-1.0, self.E, self.actual, unexplained)
        for c in range(len(self.actual)):
            known = is_finite(last.actual[c])
            last.channels[c] = self.actual[c] + (0.0 if known else dot(self.unmix[c], unexplained))
        last.revealed = last.measured

    def skip(self, steps: int) -> None:
        # Only a pause within an episode can be predicted through.
        self.skipped = (
            min(self.skipped + steps, LONGEST_PAUSE + 1) if self.running or self.skipped else 0
        )


def _stuck_sensors(system: OutputSystem, usual: Vector) -> StuckSensors:
    """Return the check for a filter in which all the other sensors go on correcting."""
    model = system.noise_model
    corrected = np.eye(len(model.A)) - model.L @ model.C
    without = corrected + model.L.T[:, :, None] * model.C[:, None, :]
    A = slowed(model.A)  # On an unstable plant, the least error would grow without bound.
    E = without[:, :, : system.order] @ system.stated("E")
    return StuckSensors(without @ A, model.L.T, model.C, E, usual)
