"""Where safety wins over the guard: state limits, and unstable plants with limited inputs."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import add_product, advance, clip, combine, copy
from trustmpc.guarding.holdable import holdable_region
from trustmpc.guarding.record import Record
from trustmpc.guarding.unstable import UnstableModes
from trustmpc.stepping import StepContext, Transition
from trustmpc.system import LinearSystem


class Lookout(Part):
    """The lookout of a plant that cannot come to harm."""

    @kernel
    def near_edge(self, x: Vector, forecast: Matrix, fallback: Vector, proposed: Vector) -> bool:
        """Begin a step. Tell whether the plant is too close to being lost to spend any credit."""
        return False

    @kernel
    def overrule(
        self, now: StepContext, x: Vector, proposed: Vector, plans_for_limits: bool, u: Vector
    ) -> bool:
        """Move the guarded input u towards the proposal if safety needs it. Tell whether it did."""
        return False

    @kernel
    def observe(self, last: Transition) -> None:
        """Update the record of the forecasts."""


class LimitLookout(Lookout):
    """Looks ahead along what the advice expects, as far as its record deserves."""

    record: Record
    unstable: UnstableModes
    A: Matrix
    B: Matrix
    E: Matrix
    K: Matrix
    drift: Vector
    u_min: Vector
    u_max: Vector
    x_min: Matrix
    x_max: Matrix
    has_state_limits: bool
    calm: Matrix
    """The path on which nothing happens."""
    state: Vector
    other_state: Vector
    input: Vector

    def __init__(self, system: LinearSystem, corrected: Matrix) -> None:
        self.record, self.unstable = (
            Record(system, corrected),
            UnstableModes(system, len(corrected)),
        )
        self.A, self.B, self.E, self.K = system.A, system.B, system.E, system.K
        self.drift, self.u_min, self.u_max = system.drift, system.u_min, system.u_max
        self.x_min, self.x_max = system.x_min, system.x_max
        self.has_state_limits, self.calm = system.has_state_limits, np.zeros_like(corrected)
        self.state, self.other_state = np.zeros(system.n), np.zeros(system.n)
        self.input = np.zeros(system.m)

    @kernel
    def near_edge(self, x: Vector, forecast: Matrix, fallback: Vector, proposed: Vector) -> bool:
        self.record.read(forecast)
        if not (self.record.blind and len(self.unstable.modes)):
            return False
        for i in range(len(fallback)):
            if not self.u_min[i] < fallback[i] < self.u_max[i]:
                return True
        self.advance(x, fallback, self.state)
        self.advance(x, proposed, self.other_state)
        return self.unstable.near_edge(self.state, self.other_state)

    @kernel
    def overrule(
        self, now: StepContext, x: Vector, proposed: Vector, plans_for_limits: bool, u: Vector
    ) -> bool:
        record, unstable, share = self.record, self.unstable, 0.0
        if len(unstable.modes) and not record.blind:
            guarded, advised = self.state, self.other_state
            self.advance(x, u, guarded)
            self.advance(x, proposed, advised)
            good = record.is_good()
            path = record.corrected if good else self.calm
            share = unstable.share_that_holds(guarded, advised, path, True)
            # Advice that half believes a warning may hold the plant without expecting any danger.
            if record.stands_out():
                path = record.forecast.path
                share = max(share, unstable.share_that_holds(guarded, advised, path, good))

        if self.has_state_limits:
            believed = record.is_good() and record.is_in_proportion()
            path = record.corrected if believed else self.calm
            breach = self.breach(now, x, u, u, path)
            # A plan made on a forecast that is not believed says nothing about the limits.
            if breach > 0.0 and (
                (plans_for_limits and believed) or self.breach(now, x, proposed, u, path) < breach
            ):
                share = 1.0
        for i in range(len(u)):
            u[i] = proposed[i] if share == 1.0 else u[i] + share * (proposed[i] - u[i])
        return share > 0.0

    @kernel
    def breach(
        self, now: StepContext, x: Vector, first: Vector, usual: Vector, path: Matrix
    ) -> float:
        """Return the total by which state limits break if LQR around `usual` follows `first`."""
        state, u, total = self.state, self.input, 0.0
        copy(x, state)
        copy(first, u)
        for lead in range(len(path)):
            self.advance(state, u, self.other_state)
            copy(self.other_state, state)
            add_product(1.0, self.E, path[lead], state)
            row = (now.step + lead + 1) % len(self.x_min)
            for i in range(len(x)):
                total += max(self.x_min[row, i] - state[i], state[i] - self.x_max[row, i], 0.0)
            combine(state, -1.0, x, self.other_state)
            copy(usual, u)
            add_product(-1.0, self.K, self.other_state, u)
            clip(u, self.u_min, self.u_max)
        return total

    @kernel
    def advance(self, x: Vector, u: Vector, out: Vector) -> None:
        advance(self.A, x, self.B, u, self.drift, out)

    @kernel
    def observe(self, last: Transition) -> None:
        self.record.observe(last)


def lookout_for(system: LinearSystem, corrected: Matrix) -> Lookout:
    """Return a lookout over the array in which the advice keeps its corrected forecast."""
    if system.has_state_limits or len(holdable_region(system, 1).modes):
        return LimitLookout(system, corrected)
    return Lookout()
