"""LQR: the law that needs no advice, and the fallback of all others."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import kernel
from trustmpc.compiled.algebra import add_product, copy, dot, fill, multiply
from trustmpc.stepping.law import Law, StepContext
from trustmpc.stepping.status import Status
from trustmpc.system import LinearSystem
from trustmpc.system.preview import Preview


class Regulator(Law):
    """u = -K (x - r[0]) - sum_j G[j] (A r[j] - r[j+1] + drift), with the last row of r held.

    A reference r and the drift are known, so they act as a forecast that is fully believed.
    """

    A: Matrix
    K: Matrix
    drift: Vector
    readout: Matrix
    decay: Matrix
    entry: Matrix
    held_entry: Matrix
    offset_gain: Matrix
    """The answer to a lasting disturbance. It has no columns on a plant that is read whole."""
    set_point_u: Vector
    """All but -K x, for the plant's own set-point."""
    known: Vector
    later: Vector
    ahead: Vector

    def __init__(self, system: LinearSystem, horizon: int) -> None:
        super().__init__(system, horizon, learns=False)
        preview = Preview.of(system)
        self.A, self.K, self.drift = system.A, system.K, system.drift
        self.readout, self.decay = read_only(preview.readout), read_only(preview.decay)
        self.entry, self.held_entry = read_only(preview.entry), preview.held_entry
        self.known = np.zeros(system.n)
        self.later, self.ahead = np.zeros(len(self.decay)), np.zeros(len(self.decay))
        lasting = self.held_entry[:, : system.n * (system.p < system.n)]
        self.offset_gain = read_only(-self.readout @ lasting)
        set_point_u = np.zeros(system.m)
        self.follow(system.reference[None].copy(), set_point_u)
        self.set_point_u = read_only(set_point_u)

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        self.regulate(now, x, now.offset, u)
        return Status.OK.value

    @kernel
    def regulate(self, now: StepContext, x: Vector, offset: Vector, u: Vector) -> None:
        """Write the input for x, under a lasting disturbance `offset` unless that is empty."""
        feedforward = self.set_point_u
        if now.reference_rows:
            self.follow(now.reference[: min(now.reference_rows, self.horizon + 1)], u)
            feedforward = u
        for i in range(len(u)):
            u[i] = feedforward[i] - dot(self.K[i], x)
        if len(offset):
            add_product(1.0, self.offset_gain, offset, u)

    @kernel
    def follow(self, reference: Matrix, u: Vector) -> None:
        """Write the part of the input that depends on the reference, by a backward pass."""
        for lead in range(len(reference) - 1, -1, -1):
            self.step_back(reference, lead)
        fill(u, 0.0)
        self.add_feedforward(reference[0], u)

    @kernel
    def step_back(self, reference: Matrix, lead: int) -> None:
        """Make `ahead` the sum of the known disturbances from `lead` on. Begin at the last row."""
        ahead, later, known = self.ahead, self.later, self.known
        if lead == len(reference) - 1:
            self.known_disturbance(reference[lead], reference[lead], known)
            multiply(self.held_entry, known, ahead)
        else:
            self.known_disturbance(reference[lead], reference[lead + 1], known)
            copy(ahead, later)
            for i in range(len(ahead)):
                ahead[i] = dot(self.entry[i], known) + dot(self.decay[i], later)

    @kernel
    def add_feedforward(self, target: Vector, u: Vector) -> None:
        """Add to u the answer to a row of the reference, and to what lies `ahead` of that row."""
        for i in range(len(u)):
            u[i] += dot(self.K[i], target) - dot(self.readout[i], self.ahead)

    @kernel
    def known_disturbance(self, reference: Vector, next_reference: Vector, out: Vector) -> None:
        """Write what the drift and a step of the reference add to x - reference."""
        for i in range(len(out)):
            out[i] = dot(self.A[i], reference) - next_reference[i] + self.drift[i]
