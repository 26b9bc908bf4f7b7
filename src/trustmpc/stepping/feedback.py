"""The laws that plants run today: a fixed gain, and PI."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import add_product, all_finite, combine, copy, dot, fill
from trustmpc.stepping.law import Law, StepContext, Transition
from trustmpc.stepping.status import Status
from trustmpc.system import LinearSystem

# A gain this small beside the gain that it was computed from is rounding error.
ROUNDING = 1e-12


class Proportional(Law):
    """u = offset - K (x - reference). Outputs count as they were read, and not as estimated."""

    K: Matrix
    offset: Vector
    error: Vector

    def __init__(self, system: LinearSystem, horizon: int, K: Matrix, offset: Vector) -> None:
        super().__init__(system, horizon, learns=False)
        self.K, self.offset, self.error = read_only(K), read_only(offset), np.zeros(system.n)

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        self.feed_back(now, x, u)
        return Status.OK.value

    @kernel
    def feed_back(self, now: StepContext, x: Vector, u: Vector) -> None:
        combine(x, -1.0, now.reference[0], self.error)
        now.add_noise(self.error)
        for i in range(len(u)):
            u[i] = self.offset[i] - dot(self.K[i], self.error)


class Integrating(Proportional):
    """PI with back-calculation, on e = C (reference - x):

        u = offset + kp e + integral        integral <- integral + ki e + L (applied - u)

    The update is computed as (ki - L kp) e + L (applied - offset - integral). The first term is
    usually zero, and then a wild measurement moves the integral no more than it moves the actuator.
    """

    saved = Saved("pi")

    L: Matrix
    direct: Matrix
    """(ki - L kp) C."""
    integral: Kept[Vector]
    measured: Kept[bool]
    """Whether the latest input answered a measured state."""
    noise: Kept[Vector]
    """By how much the outputs that it answered differed from their estimates."""
    action: Vector
    updated: Vector

    def __init__(
        self, system: LinearSystem, horizon: int, kp: Matrix, ki: Matrix, C: Matrix, offset: Vector
    ) -> None:
        super().__init__(system, horizon, kp @ C, offset)
        self.learns, self.L = True, read_only(tracking_gain(kp, ki))
        direct, size = ki - self.L @ kp, np.abs(self.L) @ np.abs(kp)
        self.direct = read_only(np.where(np.abs(direct) > ROUNDING * size, direct, 0.0) @ C)
        self.integral, self.measured = np.zeros(system.m), False
        self.noise = np.zeros(system.p * (system.p < system.n))
        self.action, self.updated = np.zeros(system.m), np.zeros(system.m)

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        self.feed_back(now, x, u)
        combine(u, 1.0, self.integral, u)
        self.measured = now.measured
        fill(self.noise, 0.0)
        now.add_noise(self.noise)
        return Status.OK.value

    @kernel
    def observe(self, last: Transition) -> None:
        for i in range(len(last.u)):
            self.action[i] = last.u[i] - self.offset[i] - self.integral[i]
        copy(self.integral, self.updated)
        add_product(1.0, self.L, self.action, self.updated)
        add_product(-1.0, self.direct, last.error, self.updated)
        for i in range(len(self.updated)):
            self.updated[i] -= dot(self.noise, self.direct[i])
        if self.measured and all_finite(self.updated):
            copy(self.updated, self.integral)


def tracking_gain(kp: Matrix, ki: Matrix) -> Matrix:
    """Return L, shape (m, m): how fast the integral follows the input that was really applied.

    With L = ki / kp it settles on that input, so the actuator leaves its limit as soon as the error
    changes sign. Where that would overshoot or never settle, as with kp = 0, it follows at once.
    """
    L = ki @ np.linalg.pinv(kp)
    rates = np.linalg.eigvals(L)
    settles = (np.abs(1.0 - rates) < 1.0 - ROUNDING) & (np.abs(rates) <= 1.0)
    return L if settles.sum() == np.linalg.matrix_rank(ki) else ki @ np.linalg.pinv(ki)
