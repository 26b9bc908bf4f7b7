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
from trustmpc.stepping.estimator import Estimator
from trustmpc.stepping.law import StepContext, Transition
from trustmpc.system import LinearSystem, OutputSystem
from trustmpc.system.noise import NoiseModel, step_response

# The covariance counts as steady again once each variance is within this share of its limit.
CONVERGED = 1e-9
# An innovation is a sensor's fault if it is this many times both what the model expects and the
# largest of late. Then the reading is skipped, but never twice in a row.
OUTLIER = 50.0
# None is judged before this many have been seen, and the largest shrinks by DECAY at each step.
LEAST_SAMPLES, DECAY = 10, 0.999
# If the next reading is also off by this many times, the estimate is lost and starts afresh.
LOST = 1e4
# The gain of the mean square of innovations, in which none counts as over SPIKE times the usual.
SURPRISE_GAIN, SPIKE = 0.01, 4.0
# The gain of a measured channel's mean, and of how far its departures from that last.
MEAN_GAIN = 0.05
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
    lasting: Vector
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

    def __init__(self, system: OutputSystem, now: StepContext, last: Transition) -> None:
        super().__init__(system)
        model, order, (n, p, k) = system.noise_model, system.order, (system.n, system.p, system.k)
        self.gain, self.u_min, self.u_max = Gain(model), system.u_min, system.u_max
        self.loads, self.refused, self.skipped = np.zeros(len(model.A) - order), False, 0
        self.actual, self.level = np.zeros(k), np.zeros(k)
        self.mean, self.persistence, self.earlier = np.zeros(k), np.ones(k), np.zeros(k)
        now.offset, now.residual = np.zeros(n), np.zeros(p)
        now.assumed, now.level = self.actual, self.level
        self.offset, self.residual, self.lasting = now.offset, now.residual, np.zeros(n)
        self.surprise = now.surprise = system.noise.copy()
        last.lasting = self.lasting
        self.lift, self.load_entry = system.lift, system.load_entry
        self.change, self.given = np.zeros(len(model.A)), np.ones(p + k + 1)
        expected = model.C @ model.P @ model.C.T + np.diag(model.V)
        self.spread = read_only(np.sqrt(expected.diagonal()))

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
        self.complete = all_finite(reading)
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
            if self.is_wild(self.size()):
                self.doubt_actual(reading, last)
            self.follow_channels()
            sound = self.screen()
            self.correct(last)
        if not (sound and all_finite(self.x)):
            self.begin(reading, target, last)
            sound = False
        combine(reading, -1.0, self.x, self.residual)
        multiply(self.E, self.actual, self.lasting)
        multiply(self.E, self.level, self.offset)
        for i in range(len(self.x)):
            load = dot(self.load_entry[i], self.loads)
            self.lasting[i] += load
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
    def is_wild(self, size: float) -> bool:
        judged = self.samples >= LEAST_SAMPLES or size > LOST**2
        return judged and size > OUTLIER * max(self.peak, 1.0)

    @kernel
    def doubt_actual(self, reading: Vector, last: Transition) -> None:
        """Drop the measured actuals, if the readings are not wild beside those before them."""
        self.expect(reading, self.earlier, last)
        if self.is_wild(self.size()):
            self.expect(reading, self.actual, last)
        else:
            copy(self.earlier, self.actual)
            fill(last.actual, np.nan)

    @kernel
    def screen(self) -> bool:
        """Blank the innovations in `residual` if they look like a fault. False if all is lost."""
        size, usual, was_refused = self.size(), max(self.peak, 1.0), self.refused
        wild = self.is_wild(size)
        self.refused, self.samples = wild and not was_refused, self.samples + 1
        if self.refused:
            fill(self.residual, np.nan)
            self.complete = False
        elif wild and size > LOST * usual:
            return False
        else:
            self.peak = max(DECAY * self.peak, size)
            for i in range(len(self.residual)):
                if is_finite(self.residual[i]):
                    was, most = self.surprise[i], SPIKE * max(self.surprise[i], self.spread[i])
                    square = min(abs(self.residual[i]), most) ** 2
                    gain = max(SURPRISE_GAIN, 1.0 / (self.samples + 1))
                    self.surprise[i] = np.sqrt(was**2 + gain * (square - was**2))
        return True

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


def estimator_for(system: LinearSystem, now: StepContext, last: Transition) -> Estimator:
    """Return the estimator that a plant needs. A filter shares its arrays with `now` and `last`."""
    return (
        KalmanFilter(system, now, last) if isinstance(system, OutputSystem) else Estimator(system)
    )
