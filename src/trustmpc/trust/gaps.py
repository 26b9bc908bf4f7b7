"""Trust by gradient descent on the stage cost."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, flat, kernel
from trustmpc.compiled.algebra import (
    add_product,
    all_finite,
    bilinear,
    combine,
    copy,
    fill,
    is_finite,
    multiply,
)
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem
from trustmpc.system.preview import forecast_gains
from trustmpc.trust.rule import SingleTrustRule


class GradientTrust(SingleTrustRule):
    """GAPS (Lin et al., NeurIPS 2023) for one trust, with the sensitivity never truncated.

    With v the answer to the whole forecast, u = -K x - trust v. The derivatives by the trust obey

        du = -K dx - v        gradient = 2 x'Q dx + 2 u'R du        dx <- A dx + B du
    """

    saved = Saved("gaps", costs=("energy",))

    A: Matrix
    B: Matrix
    Q: Matrix
    R: Matrix
    M: Matrix
    K: Matrix
    gains: Matrix
    rate: float
    relative: bool
    """Whether the step size is the rate over the mean of v'Mv so far, or the rate itself."""
    energy: Kept[float]
    steps: Kept[int]
    dx: Kept[Vector]
    du: Vector
    next_dx: Vector
    effort: Vector

    def __init__(
        self, system: LinearSystem, horizon: int, initial_trust: float, rate: float, relative: bool
    ) -> None:
        super().__init__(system, horizon, initial_trust)
        self.A, self.B, self.Q, self.R = system.A, system.B, system.Q, system.R
        self.M, self.K = system.M, system.K
        self.gains = read_only(-np.hstack(list(forecast_gains(system, horizon))))
        self.rate, self.relative, self.energy, self.steps = rate, relative, 0.0, 0
        self.dx, self.next_dx = np.zeros(system.n), np.zeros(system.n)
        self.du, self.effort = np.zeros(system.m), np.zeros(system.m)

    @kernel
    def learn(self, last: Transition) -> None:
        dx, du = self.dx, self.du
        multiply(self.gains, flat(self.forecast.path), du)
        energy = self.energy + bilinear(du, self.M, du)
        add_product(-1.0, self.K, dx, du)
        combine(last.u, -1.0, last.steady_u, self.effort)
        gradient = 2.0 * (bilinear(last.error, self.Q, dx) + bilinear(self.effort, self.R, du))
        if last.measured and is_finite(gradient + energy):
            self.energy, self.steps = energy, self.steps + 1
            scale = energy / self.steps if self.relative else 1.0
            if scale > 0.0:
                self.set_trust(self.trust[0] - self.rate * gradient / scale)

        multiply(self.A, dx, self.next_dx)
        add_product(1.0, self.B, du, self.next_dx)
        copy(self.next_dx, dx)
        if not (is_finite(energy) and all_finite(dx)):
            self.restart()

    @kernel
    def restart(self) -> None:
        fill(self.dx, 0.0)
