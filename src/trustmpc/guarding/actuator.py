"""Detects an actuator that does not do what it is told, whether or not the caller reports that.

A stuck actuator that nobody reports makes the recovered disturbance w + B (its input - ours). A
learner then answers its own input, and winds up. So when the disturbance and our departure from
the fallback have both been wild for STREAK steps, the advice is withheld for one. A real
disturbance ignores that jump in the input, whereas this one jumps the opposite way. That test is
skipped if the disturbance has already clearly ignored a change of input.
"""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import (
    add_product,
    clamp,
    combine,
    copy,
    multiply,
    weighted_norm,
)
from trustmpc.compiled.running import OUTLIER, WILD, is_wild, running_peak, running_scale
from trustmpc.guarding.recent import FADE, STREAK
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem

# An error in the applied input counts if it is over this share of the largest recent input.
TOLERANCE = 0.2
# Two failed tests within this many steps show a fault. It is then assumed to last as long again.
HOLD = 40


class ActuatorCheck(Part):
    """Runs that test, and compares the applied input with the wanted one where it is reported.

    Sizes are norms weighted by the diagonals of M and P, so that they are free of units.
    """

    saved = Saved("actuator")

    B: Matrix
    E: Matrix
    u_min: Vector
    u_max: Vector
    input_weights: Vector
    state_weights: Vector
    steps: Kept[int]
    largest_input: Kept[float]
    usual_error: Kept[float]
    """The root mean square of the errors that did not count, such as noise in reading back."""
    usual_w: Kept[float]
    overridden: bool
    """Whether the last input was applied otherwise than wanted."""
    reported: bool
    """Whether, in addition, the actuator stayed where it was or went to a limit: a fault."""
    owed: Kept[Vector]
    """What an on-off actuator has yet to deliver."""
    streak: Kept[int]
    """The wild steps in a row. At STREAK, the step that is under way is a test."""
    countdown: Kept[int]
    """A timer that failed tests set, and that falls by 1 at each step.

    A first failure sets it to HOLD. A second before it runs out sets it to 2 HOLD, and there is a
    fault for as long as it is above HOLD.
    """
    w_before: Kept[Vector]
    u_before: Kept[Vector]
    du: Vector
    dw: Vector

    def __init__(self, system: LinearSystem) -> None:
        self.B, self.E, self.u_min, self.u_max = system.B, system.E, system.u_min, system.u_max
        unit = system.M.trace()
        self.input_weights = read_only(system.M.diagonal() / unit)
        self.state_weights = read_only(system.P.diagonal() / unit)
        self.largest_input = self.usual_error = self.usual_w = 0.0
        self.overridden = self.reported = False
        self.steps = self.streak = self.countdown = 0
        self.owed, self.u_before, self.du = (np.zeros(system.m) for _ in range(3))
        self.w_before, self.dw = np.zeros(system.n), np.zeros(system.n)

    @kernel
    def has_fault(self) -> bool:
        return self.reported or self.countdown > HOLD

    @kernel
    def observe(self, wanted: Vector, departure: Vector, last: Transition) -> None:
        """Note a step whose `wanted` input differed from the fallback by `departure`."""
        self.steps += 1
        self.countdown = max(self.countdown - 1, 0)
        size = weighted_norm(self.state_weights, last.w) if last.measured else 0.0
        self.compare(wanted, size, last)
        streak, self.streak = self.streak, 0
        if streak == STREAK:
            if last.measured:
                self.judge(size, last)
        elif not is_wild(size, self.usual_w, self.steps, OUTLIER):
            if last.measured:
                self.usual_w = running_scale(self.usual_w, size, self.steps, FADE)
        elif streak and self.evidence_of_working(last) > WILD:
            self.judge(size, last)  # The input has changed enough by itself to serve as the test.
        else:
            multiply(self.B, departure, self.dw)
            size = weighted_norm(self.state_weights, self.dw)
            copy(last.w, self.dw)
            add_product(-1.0, self.E, last.known, self.dw)  # What was forecast is real.
            size = min(size, weighted_norm(self.state_weights, self.dw))
            self.streak = (streak + 1) * is_wild(size, self.usual_w, self.steps, OUTLIER)
            copy(last.w, self.w_before)
        copy(last.u, self.u_before)

    @kernel
    def evidence_of_working(self, last: Transition) -> float:
        """Return how many times better a working actuator explains this step than a stuck one.

        If the actuator works, the recovered w stays as it was. If it is stuck, w changes by -B
        (change in u). The result is the ratio of the measured change's distances from these two.
        """
        combine(last.w, -1.0, self.w_before, self.dw)
        combine(last.u, -1.0, self.u_before, self.du)
        if_working = weighted_norm(self.state_weights, self.dw)
        add_product(1.0, self.B, self.du, self.dw)
        return weighted_norm(self.state_weights, self.dw) / if_working

    @kernel
    def judge(self, size: float, last: Transition) -> None:
        """Judge a step in which the input has changed, as it does when advice is withheld."""
        if self.evidence_of_working(last) < 1.0:
            self.countdown = 2 * HOLD if self.countdown else HOLD
        else:  # The disturbance is real, so the next test waits until it has doubled.
            self.usual_w = max(self.usual_w, 2.0 * size / OUTLIER)

    @kernel
    def compare(self, wanted: Vector, disturbance: float, last: Transition) -> None:
        """Compare the applied input with the wanted one, and update `owed`."""
        combine(wanted, -1.0, last.u, self.du)
        unresponsive = False
        for j in range(len(wanted)):
            u, span, owed = last.u[j], self.u_max[j] - self.u_min[j], self.owed[j]
            by_actuator = u != last.given[j] or owed != 0.0  # Otherwise an outer law changed it.
            on_off = by_actuator and (u == self.u_min[j] or u == self.u_max[j])
            unresponsive |= on_off or (by_actuator and u == self.u_before[j])
            # Error diffusion makes an actuator that is always at one limit or the other right on
            # average. If it stays at one when asked for the other, it is stuck and owes nothing.
            on_off &= abs(u - last.given[j]) < span < np.inf
            self.owed[j] = clamp(owed + self.du[j], -span, span) if on_off else 0.0

        # A run that starts at rest has no input to go by yet, so the first disturbances stand in.
        size = max(weighted_norm(self.input_weights, wanted), disturbance / self.steps)
        self.largest_input = running_peak(self.largest_input, size, False)
        error = weighted_norm(self.input_weights, self.du)
        noise = 0.0 if unresponsive else OUTLIER * self.usual_error
        self.overridden = error > max(TOLERANCE * self.largest_input, noise)
        self.reported = self.overridden and unresponsive
        if not (self.overridden or unresponsive):
            self.usual_error = running_scale(self.usual_error, error, self.steps, FADE)
