"""The whole plan without limits, by one pass backwards and one forwards."""

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import affine, copy, fill
from trustmpc.planning.prices import PriceResponse
from trustmpc.planning.stages import stage_columns
from trustmpc.stepping import Regulator, StepContext
from trustmpc.system import LinearSystem


class FreePlan(Part):
    """The best plan without limits, as the law u[j] = feedforward[j] - K x[j].

    Stages past the horizon play LQR with the feedforward `resting`.
    """

    regulator: Regulator
    prices: PriceResponse
    offset: Vector
    """As for `ClosedForm`."""
    backward: Matrix
    """Takes (what lies ahead of step j+1, corrected[j]) to (what lies ahead of step j, -v[j])."""
    forward: Matrix
    """Takes (x[j], feedforward[j], channels[j]) to (x[j+1], u[j]), but for the drift."""
    held_channels: Matrix
    drift: Vector
    offset_entry: Matrix
    forcing: Vector
    columns: Integers
    """Where a stage lies in (x[j+1], u[j])."""
    feedforward: Matrix
    stages: Matrix
    given: Vector
    found: Vector
    zero: Vector

    def __init__(self, system: LinearSystem, horizon: int, stages: int, resting: Vector) -> None:
        n, m, k = system.n, system.m, system.k
        regulator = self.regulator = Regulator(system, horizon)
        self.prices = PriceResponse(system)
        self.offset = np.zeros(n * (system.p < n))
        ahead = np.hstack([regulator.decay, regulator.entry @ system.E])
        self.backward = read_only(np.vstack([ahead, -regulator.readout @ ahead]))
        self.forward = read_only(
            np.block([[system.F, system.B, system.E], [-system.K, np.eye(m), np.zeros((m, k))]])
        )
        self.held_channels = read_only(regulator.held_entry @ system.E * system.steady_input)
        self.drift = read_only(np.pad(system.drift, (0, m)))
        answer = regulator.offset_gain
        self.offset_entry = read_only(
            np.vstack([system.B @ answer + np.eye(n, len(self.offset)), answer])
        )
        self.forcing = np.zeros(n + m)
        self.columns = (stage_columns(system) - m) % (n + m)
        self.feedforward = np.tile(resting, (stages, 1))
        self.stages = np.zeros((stages, len(self.columns)))
        self.given, self.found, self.zero = (np.zeros(n + m + max(m, k)) for _ in range(3))

    @kernel
    def look_ahead(self, now: StepContext, corrected: Matrix) -> None:
        """Write `feedforward` for the corrected forecast and the reference."""
        given, found, zero = self.given, self.found, self.zero
        backward, feedforward, regulator = self.backward, self.feedforward, self.regulator
        size, steady = len(self.held_channels), regulator.set_point_u
        affine(self.held_channels, corrected[-1], zero, found)
        for lead in range(len(corrected) - 1, -1, -1):
            given, found = found, given
            copy(corrected[lead], given[size:])
            affine(backward, given, zero, found)
            for i in range(len(steady)):
                feedforward[lead, i] = found[size + i] + (0.0 if now.reference_rows else steady[i])
        if now.reference_rows:
            self.follow(now, len(corrected))
        if now.priced:
            self.prices.add(now.price[: len(corrected)], flat(feedforward))

    @kernel
    def follow(self, now: StepContext, horizon: int) -> None:
        """Add to `feedforward` the part that follows the reference, whose last row is held."""
        last = min(now.reference_rows - 1, horizon)
        regulator, reference = self.regulator, now.reference[: last + 1]
        regulator.step_back(reference, last)
        for lead in range(horizon - 1, -1, -1):
            if lead < last:
                regulator.step_back(reference, lead)
            regulator.add_feedforward(reference[min(lead, last)], self.feedforward[lead])

    @kernel
    def roll_out(self, x: Vector, channels: Matrix) -> None:
        """Write the `stages` that the law gives from x, if actual - nominal follows `channels`."""
        given, found, columns, stages = self.given, self.found, self.columns, self.stages
        forward, feedforward, drift = self.forward, self.feedforward, self.drift
        n, m = len(x), feedforward.shape[1]
        if len(self.offset):
            affine(self.offset_entry, self.offset, drift, self.forcing)
            drift = self.forcing
        copy(x, given)
        for lead in range(len(stages)):
            copy(feedforward[lead], given[n:])
            if lead < len(channels):
                copy(channels[lead], given[n + m :])
            else:
                fill(given[n + m :], 0.0)
            affine(forward, given, drift, found)
            for i in range(len(columns)):
                stages[lead, i] = found[columns[i]]
            given, found = found, given
