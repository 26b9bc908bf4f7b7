"""The outermost part of a controller: the only one that meets the plant."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import all_finite, combine, copy, fill, is_finite
from trustmpc.stepping.estimator import Estimator
from trustmpc.stepping.kalman import KalmanFilter
from trustmpc.stepping.law import Law, StepContext, Transition
from trustmpc.stepping.limits import InputLimits
from trustmpc.stepping.regulator import Regulator
from trustmpc.stepping.status import Status
from trustmpc.stepping.steady_input import SteadyInput
from trustmpc.system import LinearSystem, OutputSystem


class Loop(Part):
    """Estimates the state, shows a law what happened, asks it for an input, and makes that safe."""

    saved = Saved(target="reference")

    law: Law
    estimator: Estimator
    steady: SteadyInput
    fallback: Regulator
    now: StepContext
    last: Transition
    nominal: Vector
    set_point: Vector
    limits: InputLimits
    steady_input: bool
    target: Kept[Vector]
    """The reference for the latest state."""
    paused_at: Kept[Vector]
    """The state from which a paused episode goes on, or NaN. Any other begins a new one."""
    status: Kept[int]
    last_price: Kept[Vector]
    price_missing: bool
    known: Vector

    def __init__(self, system: LinearSystem, law: Law, sources: Matrix) -> None:
        self.law, self.fallback = law, Regulator(system, law.horizon)
        self.last, self.steady = Transition(system), SteadyInput(system)
        self.now = StepContext(system, law.horizon, self.last.actual, sources)
        self.estimator = (
            KalmanFilter(system, self.now)
            if isinstance(system, OutputSystem)
            else Estimator(system)
        )
        self.nominal, self.set_point = system.nominal, system.reference
        self.limits, self.steady_input = InputLimits(system), system.steady_input
        self.target, self.known = np.zeros(system.n), np.zeros(system.n)
        self.paused_at = np.full(system.n, np.nan)
        self.status, self.last_price, self.price_missing = Status.OK, np.zeros(system.m), False

    @kernel
    def step(self, reading: Vector, forecast: Matrix, reference: Matrix) -> None:
        """Write the next input into `last.u`. The arrays have the right widths and any rows."""
        now, x, u = self.now, self.estimator.x, self.last.u
        if is_finite(self.paused_at[0]):
            self.end_pause(reading)
        now.reference_rows = min(len(reference), len(now.reference))
        copy(flat(reference[: now.reference_rows]), flat(now.reference))
        if not now.reference_rows:
            copy(self.set_point, now.reference[0])

        self.observe(reading)
        status = self.law.propose(now, x, forecast, u)
        if not all_finite(u):
            status |= Status.ADVICE_FAILED.value | self.fallback.propose(now, x, forecast, u)
            for i in range(len(u)):
                u[i] = u[i] if is_finite(u[i]) else 0.0
        self.limits.clip(x, u)
        if self.limits.reached:
            status |= Status.INPUT_LIMIT.value
        if not self.estimator.complete:
            status |= Status.MEASUREMENT_MISSING.value
        if now.sensor_stuck:
            status |= Status.SENSOR_STUCK.value
        if now.priced and self.price_missing:
            status |= Status.PRICE_MISSING.value
        self.status = status
        self.note_start(forecast)
        now.step += 1

    @kernel
    def take_actual(self, actual: Vector) -> None:
        """Note, for the next `step`, what was measured of the one that is ending."""
        for c in range(len(actual)):
            deviation = actual[c] - self.nominal[c]
            self.last.actual[c] = deviation if is_finite(deviation) else np.nan
        self.last.has_actual = True

    @kernel
    def take_price(self, rows: Matrix) -> None:
        """Note prices for the next `step`. A missing one is that of the step before, or else 0."""
        price, before = self.now.price, self.last_price
        self.now.priced, self.price_missing = True, not (len(rows) and all_finite(rows[0]))
        for lead in range(len(price)):
            for i in range(len(before)):
                given = lead < len(rows) and is_finite(rows[lead, i])
                price[lead, i] = rows[lead, i] if given else before[i]
            before = price[lead]
        copy(price[0], self.last_price)

    @kernel
    def observe(self, reading: Vector) -> None:
        """Estimate the state, and let the law see how it arose."""
        now, last, estimator = self.now, self.last, self.estimator
        observing = estimator.running and self.law.learns
        copy(self.law.corrected[0], last.expected)
        for c in range(len(last.known)):
            last.known[c] = last.actual[c] if is_finite(last.actual[c]) else last.forecast[c]
        estimator.update(reading, now.reference[0], last, observing)
        now.measured, now.sensor_stuck = estimator.measured, estimator.sensors.any_stuck
        if not now.measured:
            combine(reading, -1.0, reading, now.missing)
        if observing:
            if self.steady_input:
                self.fallback.known_disturbance(self.target, now.reference[0], self.known)
                self.steady.update(self.known, last)
                now.noise = self.steady.quick.certainty()
            self.law.observe(last)

    @kernel
    def note_start(self, forecast: Matrix) -> None:
        """Put into `last` what is known of the step that now begins."""
        last, self.now.priced = self.last, False
        copy(last.u, last.given)
        if last.has_actual:
            fill(last.actual, np.nan)
            last.has_actual = False
        copy(self.now.reference[0], self.target)
        combine(self.estimator.x, -1.0, self.target, last.error)
        for c in range(len(self.nominal)):
            deviation = forecast[0, c] - self.nominal[c] if len(forecast) else 0.0
            if is_finite(self.now.weighted_forecast[c]):
                deviation = self.now.weighted_forecast[c]
            last.forecast[c] = deviation if is_finite(deviation) else 0.0

    @kernel
    def disregard(self) -> None:
        """Learn nothing from the step that is under way."""
        self.estimator.measured = False

    def pause(self, x: Vector) -> None:
        """Let the episode go on only if the next state is x, here and in any loop inside.

        Outputs cannot show that, so behind a filter the episode ends, and its last input with it.
        """
        loops = [part for part in self.walk() if isinstance(part, Loop)]
        if len(self.now.residual):
            self.restart()
        for loop in loops:
            if len(loop.now.residual):
                loop.last.u[:] = np.nan
            else:
                loop.paused_at[:] = x

    @kernel
    def end_pause(self, reading: Vector) -> None:
        for i in range(len(reading)):
            if reading[i] != self.paused_at[i]:
                self.restart()
        self.paused_at[0] = np.nan

    @kernel
    def restart(self) -> None:
        """End the episode, so that the jump to the next state is not taken for a disturbance."""
        if self.estimator.running:
            self.last.measured = self.last.outlier = self.last.revealed = False
            self.law.observe(self.last)
            self.law.restart()
        self.estimator.running = False
