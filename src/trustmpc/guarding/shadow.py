"""The baseline, run on a plant of its own that meets the same disturbances."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Part, Saved, kernel
from trustmpc.compiled.algebra import all_finite, clip, combine, copy
from trustmpc.stepping import Estimator, Law, Regulator, StepContext, Transition
from trustmpc.system import LinearSystem


class Shadow(Part):
    """Its state is ours less the gap. What we could not read, it fills without the advice."""

    saved = Saved(baseline="baseline", estimator="shadow", last="shadow")

    baseline: Law
    regulator: Regulator
    estimator: Estimator
    last: Transition
    """Its step: begun by `step`, and completed by `observe`."""
    u_min: Vector
    u_max: Vector
    reading: Vector

    def __init__(self, system: LinearSystem, baseline: Law, horizon: int) -> None:
        self.baseline, self.regulator = baseline, Regulator(system, horizon)
        self.estimator, self.last = Estimator(system), Transition(system)
        self.u_min, self.u_max, self.reading = system.u_min, system.u_max, np.zeros(system.n)

    @kernel
    def step(self, now: StepContext, x: Vector, gap: Vector, forecast: Matrix) -> None:
        """Write the baseline's error and input into `last`."""
        last, reading, state = self.last, self.reading, self.estimator.x
        combine(x, -1.0, gap, reading)
        if not now.measured:
            combine(reading, 1.0, now.missing, reading)
        copy(self.baseline.corrected[0], last.expected)
        self.estimator.update(reading, now.reference[0], last, False)
        combine(state, -1.0, now.reference[0], last.error)
        self.baseline.propose(now, state, forecast, last.u)
        if not all_finite(last.u):
            self.regulator.propose(now, state, forecast, last.u)
        clip(last.u, self.u_min, self.u_max)

    @kernel
    def catch_up(self, now: StepContext, gap: Vector, forecast: Matrix) -> None:
        """Move to our state, and take this step again by LQR, since a law proposes only once."""
        last, state = self.last, self.estimator.x
        combine(state, 1.0, gap, state)
        combine(last.error, 1.0, gap, last.error)
        self.regulator.propose(now, state, forecast, last.u)
        clip(last.u, self.u_min, self.u_max)

    @kernel
    def observe(self, ours: Transition) -> None:
        last = self.last
        if self.baseline.learns:
            copy(ours.w, last.w)
            copy(self.baseline.corrected[0], last.expected)
            copy(ours.forecast, last.forecast)
            copy(ours.steady_u, last.steady_u)
            copy(ours.steady_noise, last.steady_noise)
            last.measured, last.outlier = ours.measured, ours.outlier
            self.baseline.observe(last)

    @kernel
    def restart(self) -> None:
        self.estimator.running = False
        self.baseline.restart()
