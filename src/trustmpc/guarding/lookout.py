"""Where safety wins over the guard: state limits, and unstable plants with limited inputs."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, flat, kernel
from trustmpc.compiled.algebra import add_product, clip, combine, copy, dot, is_finite
from trustmpc.guarding.holdable import holdable_region
from trustmpc.stepping import Moment, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only

# The plant is kept within this share of the holdable region, which leaves room for noise.
SAFE_SHARE = 0.6
# Advice that has no forecast is not followed past that share, nor outwards past this one: the
# guard prices the way back as if inputs had no limits, and the model may overrate them.
CALM_SHARE = 0.3
# The forecast's record is an average with this gain. It is heeded while its squared error is at
# most TOLERATED times that of no forecast, and no error counts for more than WORST times that.
RECORD_GAIN, TOLERATED, WORST = 0.02, 2.0, 1e4


class Lookout(Part):
    """The lookout of a plant that cannot come to harm."""

    @kernel
    def near_edge(self, x: Vector, fallback: Vector, proposed: Vector) -> bool:
        """Tell whether the plant is too close to being lost for credit to be spent."""
        return False

    @kernel
    def overrule(
        self, now: Moment, x: Vector, proposed: Vector, plans_for_limits: bool, u: Vector
    ) -> bool:
        """Move the guarded input u towards the proposal if safety needs it. Tell whether it did."""
        return False

    @kernel
    def observe(self, last: Transition) -> None:
        """Update the record of the advice's forecasts."""


class LimitLookout(Lookout):
    """Looks ahead along what the advice expects, unless its forecasts have been bad."""

    A: Matrix
    B: Matrix
    E: Matrix
    K: Matrix
    P: Matrix
    drift: Vector
    u_min: Vector
    u_max: Vector
    x_min: Matrix
    x_max: Matrix
    has_state_limits: bool
    modes: Matrix
    mode_gains: Matrix
    mode_min: Vector
    mode_max: Vector
    mode_rest: Vector
    trusted: Matrix
    blind: Kept[bool]
    """Whether the advice has never expected a push, and so knows no more than the fallback."""
    error_level: Kept[float]
    push_level: Kept[float]
    state: Vector
    next_state: Vector
    input: Vector

    def __init__(self, system: LinearSystem, trusted: Matrix) -> None:
        self.A, self.B, self.E, self.K, self.P = system.A, system.B, system.E, system.K, system.P
        self.drift, self.u_min, self.u_max = system.drift, system.u_min, system.u_max
        self.x_min, self.x_max = system.x_min, system.x_max
        self.has_state_limits = system.has_state_limits
        region = holdable_region(system, len(trusted))
        self.modes, self.mode_gains = read_only(region.modes), read_only(region.forecast_gains)
        self.mode_min, self.mode_max = read_only(region.low), read_only(region.high)
        self.mode_rest = read_only(
            np.clip(region.modes @ system.reference, region.low, region.high)
        )
        self.trusted, self.blind = trusted, True
        self.error_level = self.push_level = 0.0
        self.state, self.next_state = np.zeros(system.n), np.zeros(system.n)
        self.input = np.zeros(system.m)

    @kernel
    def overrule(
        self, now: Moment, x: Vector, proposed: Vector, plans_for_limits: bool, u: Vector
    ) -> bool:
        belief = 1.0 if self.error_level <= TOLERATED * self.push_level else 0.0
        share = 0.0 if self.blind else self.share_that_holds(x, u, proposed, belief)
        if self.has_state_limits:
            breach = self.breach(now, x, u, u, belief)
            if breach > 0.0 and (
                plans_for_limits or self.breach(now, x, proposed, u, belief) < breach
            ):
                share = 1.0
        for i in range(len(u)):
            u[i] = proposed[i] if share == 1.0 else u[i] + share * (proposed[i] - u[i])
        return share > 0.0

    @kernel
    def near_edge(self, x: Vector, fallback: Vector, proposed: Vector) -> bool:
        if self.blind:
            self.blind = dot(flat(self.trusted), flat(self.trusted)) == 0.0
        if not (self.blind and len(self.modes)):
            return False
        near = False
        for i in range(len(fallback)):
            near |= not self.u_min[i] < fallback[i] < self.u_max[i]
        self.advance(x, fallback, self.state)
        self.advance(x, proposed, self.next_state)
        for i in range(len(self.modes)):
            rest = self.mode_rest[i]
            away = dot(self.modes[i], self.state) - rest
            if not self.mode_min[i] <= rest + away / CALM_SHARE <= self.mode_max[i]:
                near |= not abs(dot(self.modes[i], self.next_state) - rest) <= abs(away)
                near |= not self.mode_min[i] <= rest + away / SAFE_SHARE <= self.mode_max[i]
        return near

    @kernel
    def share_that_holds(self, x: Vector, u: Vector, proposed: Vector, belief: float) -> float:
        """Return the least share of the proposal that keeps each unstable mode safely holdable."""
        self.advance(x, u, self.state)
        self.advance(x, proposed, self.next_state)
        share = 0.0
        for i in range(len(self.modes)):
            ahead = dot(self.mode_gains[i], flat(self.trusted)) if belief else 0.0
            guarded = dot(self.modes[i], self.state) + ahead
            advised = dot(self.modes[i], self.next_state) + ahead
            if not self.mode_min[i] < advised < self.mode_max[i]:
                return 0.0
            rest = self.mode_rest[i]
            edge = self.mode_max[i] if guarded > rest else self.mode_min[i]
            safe = rest + SAFE_SHARE * (edge - rest)
            if abs(guarded - rest) > abs(safe - rest) and advised != guarded:
                share = max(share, min((safe - guarded) / (advised - guarded), 1.0))
        return share

    @kernel
    def breach(self, now: Moment, x: Vector, first: Vector, usual: Vector, belief: float) -> float:
        """Return the total by which state limits break if LQR around `usual` follows `first`."""
        state, u, total = self.state, self.input, 0.0
        copy(x, state)
        copy(first, u)
        for lead in range(len(self.trusted)):
            self.advance(state, u, self.next_state)
            copy(self.next_state, state)
            if belief:
                add_product(1.0, self.E, self.trusted[lead], state)
            row = (now.step + lead + 1) % len(self.x_min)
            for i in range(len(x)):
                total += max(self.x_min[row, i] - state[i], state[i] - self.x_max[row, i], 0.0)
            combine(state, -1.0, x, self.next_state)
            copy(usual, u)
            add_product(-1.0, self.K, self.next_state, u)
            clip(u, self.u_min, self.u_max)
        return total

    @kernel
    def advance(self, x: Vector, u: Vector, out: Vector) -> None:
        for i in range(len(x)):
            out[i] = dot(self.A[i], x) + dot(self.B[i], u) + self.drift[i]

    @kernel
    def observe(self, last: Transition) -> None:
        missed, error, push = self.state, 0.0, 0.0
        copy(last.w, missed)
        add_product(-1.0, self.E, self.trusted[0], missed)
        for i in range(len(missed)):
            error += self.P[i, i] * missed[i] ** 2
            push += self.P[i, i] * last.w[i] ** 2
        if last.measured and is_finite(push):
            self.push_level += RECORD_GAIN * (push - self.push_level)
            worst = WORST * self.push_level if self.push_level else 1.0
            error = error if error < worst else worst
            self.error_level += RECORD_GAIN * (error - self.error_level)


def lookout_for(system: LinearSystem, trusted: Matrix) -> Lookout:
    """Return a lookout over the array in which the advice keeps its trusted forecast."""
    if system.has_state_limits or len(holdable_region(system, 1).modes):
        return LimitLookout(system, trusted)
    return Lookout()
