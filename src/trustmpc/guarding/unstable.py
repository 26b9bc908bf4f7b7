"""The safety filter for an unstable plant, which limited inputs can lose for good."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import bilinear, combine, copy, dot
from trustmpc.guarding.recent import RecentRange
from trustmpc.guarding.safety import Move, Rollout, SafetyFilter
from trustmpc.stepping import StepContext, Transition
from trustmpc.system import LinearSystem

# Modes that grow more slowly than this count as integrators, which cannot be lost.
SLOWEST_GROWTH = 1e-4
# A rollout lasts until the fastest mode has grown by exp(GROWTH), within these bounds on steps.
GROWTH, FEWEST, MOST = 4.0, 20, 400
# The fallback must recover from a state this many times as far out, as the model may flatter it.
STRETCH = 1.25
# The admitted input is found to within 2^-HALVINGS of the way.
HALVINGS = 5


def growth_rate(system: LinearSystem) -> float:
    """Return the logarithm of the fastest growth in one step, or 0 if the plant cannot be lost."""
    radius = np.abs(np.linalg.eigvals(system.A)).max()
    return np.log(radius) if system.has_input_limits and radius > 1 + SLOWEST_GROWTH else 0.0


class Recovery(SafetyFilter):
    """Admits an input if the fallback, clipped to its limits, recovers from where that leads.

    An unstable mode feels a running average of the disturbances, so the rollout meets the worst
    such average of late, without end.
    """

    saved = Saved("recovery", recent="recovery")

    recent: RecentRange
    rollout: Rollout
    P: Matrix
    gain: float
    steps: int
    average: Kept[Vector]
    first: Vector
    error: Vector
    w: Vector

    def __init__(self, system: LinearSystem) -> None:
        self.recent, self.rollout, self.P = RecentRange(system.n), Rollout(system), system.P
        rate = growth_rate(system)
        self.gain, self.steps = -np.expm1(-rate), int(np.clip(GROWTH / rate, FEWEST, MOST))
        self.average, self.error, self.w = (np.zeros(system.n) for _ in range(3))
        self.first = np.zeros(system.m)

    @kernel
    def admit(self, now: StepContext, x: Vector, move: Move) -> None:
        fallback, direction = move.fallback, move.direction
        combine(fallback, move.reach, direction, self.first)
        remaining = self.remaining(now, x, fallback, self.first, True)
        if remaining == 0.0:
            return
        anyway = self.remaining(now, x, fallback, fallback, True)
        if remaining <= anyway:
            return
        safe, unsafe = 0.0, move.reach
        for _ in range(0 if anyway else HALVINGS):
            middle = 0.5 * (safe + unsafe)
            combine(fallback, middle, direction, self.first)
            if self.remaining(now, x, fallback, self.first, True) == 0.0:
                safe = middle
            else:
                unsafe = middle
        move.reach = safe

    @kernel
    def avert(self, now: StepContext, x: Vector, move: Move, u: Vector) -> None:
        remaining = self.remaining(now, x, move.fallback, u, False)
        combine(x, -1.0, now.reference[0], self.error)
        losing = remaining > bilinear(self.error, self.P, self.error)
        if losing and self.remaining(now, x, move.fallback, move.proposed, False) < remaining:
            copy(move.proposed, u)

    @kernel
    def remaining(
        self, now: StepContext, x: Vector, usual: Vector, first: Vector, cautious: bool
    ) -> float:
        """Return 0 if the input comes off its limits for good, and otherwise the last e'Pe."""
        rollout, recent, error, w = self.rollout, self.recent, self.error, self.w
        recent.expect(np.inf)
        copy(recent.centre, w)
        rollout.start(x, usual, first)
        rollout.step(w)
        if cautious:
            combine(rollout.state, -1.0, now.reference[0], error)
            combine(now.reference[0], STRETCH, error, rollout.state)
            for i in range(len(w)):
                w[i] += recent.radius[i] * np.sign(dot(self.P[i], error))
        free = 0
        for _ in range(self.steps):
            free = free + 1 if rollout.step(w) else 0
            if free > len(x):
                return 0.0
        combine(rollout.state, -1.0, now.reference[0], error)
        return bilinear(error, self.P, error)

    @kernel
    def observe(self, last: Transition) -> None:
        if last.measured:
            for i in range(len(last.w)):
                self.average[i] += self.gain * (last.w[i] - self.average[i])
        self.recent.add(self.average, last.measured)
