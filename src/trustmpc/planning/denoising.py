"""Keeps a learner's prediction of the sensors' noise out of the steady input."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, flat, kernel
from trustmpc.compiled.algebra import add_product, combine, copy
from trustmpc.planning.planner import Planner
from trustmpc.stepping import StepContext
from trustmpc.stepping.steady_input import smoothing_gain
from trustmpc.system import LinearSystem
from trustmpc.system.preview import forecast_gains


class Denoising(Planner):
    """Under noise, the steady input balances an average of all predictions made for this step.

    A learner rightly predicts that the noise in this reading will be gone from the next. That calls
    for less feedback, but the steady input would balance it as if it were a real disturbance. The
    average leaves it out, and has no lag for what was foreseen.
    """

    saved = Saved("denoising", transient=("average",))

    planner: Planner
    gain: float
    steady_part: Matrix
    """The part of a revision of the first lead that only the steady input answers, (k, k)."""
    average: Kept[Matrix]
    revision: Vector
    denoised: Matrix

    def __init__(self, system: LinearSystem, horizon: int, planner: Planner) -> None:
        self.planner, self.gain = planner, smoothing_gain(system)
        steady = forecast_gains(system, horizon)[0]
        plain = np.linalg.solve(system.M, system.B.T @ system.P @ system.E)
        self.steady_part = read_only(np.linalg.pinv(steady) @ (steady - plain))
        self.average, self.denoised = np.zeros((horizon, system.k)), np.zeros((horizon, system.k))
        self.revision = np.zeros(system.k)

    @kernel
    def plan(self, now: StepContext, x: Vector, corrected: Matrix, u: Vector) -> int:
        average, newest, channels = flat(self.average), flat(corrected), len(self.revision)
        for i in range(len(average)):
            earlier = average[i + channels if i + channels < len(average) else i]
            average[i] = earlier + self.gain * (newest[i] - earlier)
        if not now.noise:
            return self.planner.plan(now, x, corrected, u)
        copy(newest, flat(self.denoised))
        combine(corrected[0], -1.0, self.average[0], self.revision)
        add_product(-now.noise, self.steady_part, self.revision, self.denoised[0])
        return self.planner.plan(now, x, self.denoised, u)

    @kernel
    def allows(self, now: StepContext, x: Vector, u: Vector) -> bool:
        return self.planner.allows(now, x, u)

    @kernel
    def restart(self) -> None:
        self.planner.restart()
