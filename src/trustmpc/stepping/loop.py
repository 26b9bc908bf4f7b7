"""The outermost part of a controller: the only one that meets the plant."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import advance, all_finite, clip, combine, copy, dot, is_finite
from trustmpc.stepping.law import Law, StepContext, Transition
from trustmpc.stepping.regulator import Regulator
from trustmpc.stepping.status import Status
from trustmpc.system import LinearSystem


class Loop(Part):
    """Recovers each push from the states, asks a law for an input, and makes that input safe."""

    saved = Saved(x="estimate", target="reference", simulated_x="simulated_state")

    law: Law
    fallback: Regulator
    now: StepContext
    last: Transition
    A: Matrix
    B: Matrix
    E: Matrix
    S: Matrix
    drift: Vector
    set_point: Vector
    u_min: Vector
    u_max: Vector
    steady_input: bool
    x: Kept[Vector]
    """The latest state, with missing entries filled."""
    target: Kept[Vector]
    """The reference for x."""
    running: Kept[bool]
    """Whether an input has been given whose outcome is still to be seen."""
    simulated_x: Kept[Vector]
    """Where a backtest left the plant, or NaN. Any other next state begins a new episode."""
    status: Kept[int]
    unpushed: Vector
    push: Vector

    def __init__(self, system: LinearSystem, law: Law) -> None:
        self.law, self.fallback = law, Regulator(system, law.horizon)
        self.now, self.last = StepContext(system, law.horizon), Transition(system)
        self.A, self.B, self.E, self.S = system.A, system.B, system.E, system.S
        self.drift, self.set_point = system.drift, system.reference
        self.u_min, self.u_max, self.steady_input = system.u_min, system.u_max, system.steady_input
        self.x, self.target = np.zeros(system.n), np.zeros(system.n)
        self.running = False
        self.simulated_x = np.full(system.n, np.nan)
        self.status = Status.OK
        self.unpushed, self.push = np.zeros(system.n), np.zeros(system.n)

    @kernel
    def step(self, x: Vector, forecast: Matrix, reference: Matrix) -> None:
        """Write the next input into `last.u`. The arrays have the right widths and any rows."""
        now, u = self.now, self.last.u
        if is_finite(self.simulated_x[0]):
            self.leave_simulation(x)
        now.reference_rows = min(len(reference), len(now.reference))
        copy(flat(reference[: now.reference_rows]), flat(now.reference))
        if not now.reference_rows:
            copy(self.set_point, now.reference[0])

        self.take_state(x)
        status = self.law.propose(now, self.x, forecast, u)
        if not all_finite(u):
            status |= Status.ADVICE_FAILED.value | self.fallback.propose(now, self.x, forecast, u)
            for i in range(len(u)):
                u[i] = u[i] if is_finite(u[i]) else 0.0
        clip(u, self.u_min, self.u_max)
        for i in range(len(u)):
            if u[i] == self.u_min[i] or u[i] == self.u_max[i]:
                status |= Status.INPUT_LIMIT.value

        self.status = status if now.measured else status | Status.MEASUREMENT_MISSING.value
        self.running = True
        now.step += 1

    @kernel
    def take_state(self, x: Vector) -> None:
        """Store x, filling what is missing from the model, and let the law see how it arose."""
        last, unpushed, target = self.last, self.unpushed, self.now.reference[0]
        measured, observing = all_finite(x), self.running and self.law.learns
        if observing or not measured:
            advance(self.A, self.x, self.B, last.u, self.drift, unpushed)
        copy(x, self.x)
        if not measured:
            for i in range(len(x)):
                if not is_finite(x[i]):
                    guess = unpushed[i] + dot(self.E[i], self.law.corrected[0])
                    self.x[i] = guess if self.running and is_finite(guess) else target[i]

        if observing:
            combine(self.x, -1.0, unpushed, last.w)
            last.measured = measured and self.now.measured and all_finite(last.w)
            if self.steady_input:
                self.fallback.known_push(self.target, target, self.push)
                for i in range(len(last.u)):
                    last.steady_u[i] = -dot(self.S[i], self.push) - dot(self.S[i], last.w)
            self.law.observe(last)
        self.now.measured = measured
        copy(target, self.target)
        combine(self.x, -1.0, target, last.error)

    @kernel
    def leave_simulation(self, x: Vector) -> None:
        for i in range(len(x)):
            if x[i] != self.simulated_x[i]:
                self.restart()
        self.simulated_x[0] = np.nan

    @kernel
    def restart(self) -> None:
        """End the episode, so that the jump to the next state is not taken for a push."""
        if self.running:
            self.last.measured = False
            self.law.observe(self.last)
            self.law.restart()
        self.running = False
