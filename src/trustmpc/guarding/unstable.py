"""The safety filters for an unstable plant, which limited inputs can lose for good.

A planner's advice is judged by the model that it plans with. A policy's is not, since it may rely
on the model's errors. It is kept far inside the region from which the plant can be held instead.
"""

import math

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import add_product, bilinear, combine, copy, dot, multiply
from trustmpc.compiled.running import OUTLIER, running_peak
from trustmpc.guarding.recent import SAFETY_FACTOR, STREAK
from trustmpc.guarding.safety import FallbackPath, Move, SafetyFilter, greatest_effect
from trustmpc.stepping import Regulator, StepContext, Transition
from trustmpc.system import LinearSystem

# Modes that grow more slowly than this count as integrators, which cannot be lost.
SLOWEST_GROWTH = 1e-4
# Sums and simulations last until a mode has grown by exp(GROWTH), a simulation at most MOST steps.
GROWTH, MOST = 12.0, 400
# LQR must recover from a state this many times as far out.
STRETCH = 1.5
# A simulation ends once it has stayed for more steps than this where no input is at a limit.
STAYS = 2
# The admitted input is found to within 2^-HALVINGS of the way.
HALVINGS = 5
# A policy may not lead outwards past the first share of the region, nor anywhere past the second.
INNER, OUTER = 0.3, 0.6


def instability_filter(system: LinearSystem, *, planned: bool) -> SafetyFilter:
    """Return the filter for a plant, and for advice that comes from a planner or not."""
    if system.has_input_limits:
        radius = np.abs(np.linalg.eigvals(system.A)).max()
        if radius > 1.0 + SLOWEST_GROWTH:
            return Recovery(system, radius) if planned else NullControllable(system)
    return SafetyFilter()


class Recovery(SafetyFilter):
    """Admits an input if LQR, clipped to its limits, recovers from where that leads.

    An unstable mode responds to a running average of the disturbances. The simulation meets the
    largest such average of late, always from the worst side. Since a larger one can always come,
    advice whose forecast keeps being wildly wrong is not followed at all.
    """

    saved = Saved("recovery")

    path: FallbackPath
    regulator: Regulator
    E: Matrix
    P: Matrix
    effort: Matrix
    """K'MK. Its product with the error is the direction in which LQR needs more input."""
    linear: float
    """The level of e'P e up to which LQR's input is within its limits, for the state's error e."""
    mirror: Matrix
    """A / radius^2, for the average: its fastest mode decays as fast as it really grows."""
    gain: float
    steps: int
    average: Kept[Vector]
    peak: Kept[Vector]
    wrong: Kept[int]
    """Counts up where the forecast errs by over OUTLIER times w, and down to 0 elsewhere."""
    first: Vector
    usual: Vector
    error: Vector
    calm: Vector

    def __init__(self, system: LinearSystem, radius: float) -> None:
        self.path, self.regulator, self.P = FallbackPath(system), Regulator(system, 1), system.P
        resting = self.regulator.set_point_u - system.K @ system.reference
        headroom = np.maximum(np.minimum(system.u_max - resting, resting - system.u_min), 0.0)
        most = np.diag(system.K @ np.linalg.pinv(system.P, hermitian=True) @ system.K.T)
        self.linear = float(np.min(headroom**2 / (most + 1e-300)))
        self.effort = read_only(system.K.T @ system.M @ system.K)
        self.E, self.wrong = system.E, 0
        self.mirror, self.gain = read_only(system.A / radius**2), 1.0 - 1.0 / radius
        self.steps = int(min(GROWTH / np.log(radius) + system.n + STAYS, MOST))
        self.average, self.peak, self.error, self.calm = (np.zeros(system.n) for _ in range(4))
        self.first, self.usual = np.zeros(system.m), np.zeros(system.m)

    @kernel
    def admit(self, now: StepContext, x: Vector, move: Move) -> None:
        if self.wrong >= STREAK:
            move.reach = 0.0
            return
        self.regulator.propose(now, x, self.P[:0], self.usual)
        if self.outcome(now, x, move, move.reach, True) == 0.0:
            return
        safe, unsafe = 0.0, move.reach
        if self.outcome(now, x, move, 0.0, True) == 0.0:
            for _ in range(HALVINGS):
                middle = 0.5 * (safe + unsafe)
                if self.outcome(now, x, move, middle, True) == 0.0:
                    safe = middle
                else:
                    unsafe = middle
        else:
            # Where LQR loses the plant with no disturbance at all, a better plan is taken.
            lost = self.outcome(now, x, move, 0.0, False)
            if lost and self.outcome(now, x, move, move.distance, False) < lost:
                safe = move.distance
        move.reach = safe

    @kernel
    def outcome(
        self, now: StepContext, x: Vector, move: Move, reach: float, cautious: bool
    ) -> float:
        """Return 0 if LQR holds the plant after a step of this reach, and else the largest e'Pe.

        With `cautious`, the error e is stretched and the worst disturbance acts.
        """
        path, state, error = self.path, self.path.state, self.error
        combine(move.fallback, reach, move.direction, self.first)
        path.start(x, self.usual, self.first)
        path.step(self.calm)
        combine(state, -1.0, now.reference[0], error)
        combine(now.reference[0], STRETCH if cautious else 1.0, error, state)
        inside, largest, first_half = 0, 0.0, 0.0
        for step in range(self.steps):
            combine(state, -1.0, now.reference[0], error)
            size = bilinear(error, self.P, error)
            for i in range(len(state) if cautious else 0):
                state[i] += SAFETY_FACTOR * math.copysign(self.peak[i], dot(self.effort[i], error))
            inside = inside + 1 if size <= self.linear else 0
            if inside > STAYS:
                return 0.0
            largest = largest if size <= largest else size
            first_half = largest if 2 * step < self.steps else first_half
            path.step(self.calm)
        # A steady disturbance, or an input that rests on its limit, can keep a held plant
        # from ever settling. So it also counts as held if its error has stopped growing.
        return 0.0 if largest <= SAFETY_FACTOR * first_half else largest

    @kernel
    def observe(self, last: Transition) -> None:
        if not last.measured:
            return
        copy(last.w, self.error)
        add_product(-1.0, self.E, last.expected, self.error)
        squared_error = bilinear(self.error, self.P, self.error)
        sound = squared_error <= OUTLIER**2 * bilinear(last.w, self.P, last.w)
        self.wrong = max(self.wrong - 1, 0) if sound else min(self.wrong + 1, 2 * STREAK)
        multiply(self.mirror, self.average, self.error)
        for i in range(len(last.w)):
            self.average[i] = self.error[i] + self.gain * last.w[i]
            self.peak[i] = running_peak(self.peak[i], self.average[i], False)


class NullControllable(SafetyFilter):
    """Admits nothing near the edge of the null-controllable region, or while an input saturates.

    A mode z = l'x with eigenvalue g stays bounded only if z = -sum_j g^-(j+1) l'B u[j], which
    bounds z. A complex mode is bounded by its real and imaginary parts.
    """

    ahead: Matrix
    pull: Matrix
    offset: Vector
    """Each mode's next distance from rest is ahead x + pull u + offset."""
    room: Matrix
    """How far each can be below and above its rest."""
    u_min: Vector
    u_max: Vector

    def __init__(self, system: LinearSystem) -> None:
        found, bounds = [], []
        eigenvalues, vectors = np.linalg.eig(system.A.T)
        for growth, vector in zip(eigenvalues, vectors.T, strict=True):
            if abs(growth) > 1.0 + SLOWEST_GROWTH:
                # Of a conjugate pair, one gives the real part and the other the imaginary part.
                turn = 1j if growth.imag < 0 else 1.0
                powers = (1.0 / growth) ** np.arange(int(GROWTH / np.log(abs(growth))) + 2)
                rows = np.outer(powers, turn * vector).real
                pull, drifted = -rows[1:] @ system.B, -np.sum(rows[1:] @ system.drift)
                found.append(rows[0])
                down, up = (np.sum(greatest_effect(way, system)) for way in (-pull, pull))
                bounds.append([drifted - down, drifted + up])
        modes, (low, high) = np.array(found), np.transpose(bounds)
        rest = np.clip(modes @ system.reference, low, high)
        self.ahead, self.pull = read_only(modes @ system.A), read_only(modes @ system.B)
        self.offset = read_only(modes @ system.drift - rest)
        self.room = read_only(np.column_stack([rest - low, high - rest]))
        self.u_min, self.u_max = system.u_min, system.u_max

    @kernel
    def admit(self, now: StepContext, x: Vector, move: Move) -> None:
        fallback = move.fallback
        for j in range(len(fallback)):
            move.barred |= not self.u_min[j] < fallback[j] < self.u_max[j]
        for i in range(len(self.offset)):
            away = dot(self.ahead[i], x) + dot(self.pull[i], fallback) + self.offset[i]
            room = self.room[i, int(away > 0.0)]
            if abs(away) > INNER * room:
                advised = away + move.distance * dot(self.pull[i], move.direction)
                move.barred |= abs(advised) > abs(away) or abs(away) > OUTER * room
        if move.barred:
            move.reach = 0.0
