"""The guard's inequality, and the credit that is left under it."""

import math

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import bilinear, combine, copy, dot, fill, is_finite, multiply
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem

# Unspent credit is capped at this many of the baseline's mean steps, or months of savings could
# be burnt on one bad forecast. A much lower cap holds back good advice.
CREDIT_CAP = 200.0
# Where pushes are rare a mean step is far less than one of them needs, so the cap is at least this
# many of the baseline's dearest step, which shrinks by PEAK_DECAY at each step.
PEAK_CAP, PEAK_DECAY = 10.0, 0.9995
# Leaving the fallback by v costs a fee of this many v'M v. Where the model overrates the input, v
# itself shows up as a push that troubles the baseline, and noise would otherwise earn its own keep.
FEE = 0.25


class Account(Part):
    """Keeps credit = (1 + slack) baseline_cost + allowance - cost - kappa d'V d at or above 0.

    The gap d is our state minus the baseline's, and kappa = 1 + 1 / slack. The last term is a
    reserve that pays for the way back to the baseline. The next gap, A d + B (u - baseline's u),
    does not depend on the push, so the credit after a step is known before it.
    """

    saved = Saved("account")

    A: Matrix
    B: Matrix
    Q: Matrix
    R: Matrix
    M: Matrix
    V: Matrix
    slack: float
    kappa: float
    allowance: float
    steady_input: bool
    credit: Kept[float]
    reserve: Kept[float]
    fee: Kept[float]
    frozen: Kept[bool]
    """Whether the step that is under way may add nothing to the credit."""
    gap: Kept[Vector]
    cost: Kept[float]
    baseline_cost: Kept[float]
    steps: Kept[int]
    peak: Kept[float]
    worst_ratio: Kept[float]
    next_gap: Vector
    gap_change: Vector
    difference: Vector
    departure: Vector

    def __init__(self, system: LinearSystem, V: Matrix, slack: float, allowance: float) -> None:
        self.A, self.B, self.Q, self.R, self.V = system.A, system.B, system.Q, system.R, V
        self.slack, self.kappa, self.allowance = slack, 1.0 + 1.0 / slack, allowance
        self.M, self.fee, self.steady_input = system.M, 0.0, system.steady_input
        self.frozen, self.peak = False, 0.0
        self.credit, self.reserve, self.gap = allowance, 0.0, np.zeros(system.n)
        self.cost, self.baseline_cost, self.steps, self.worst_ratio = 0.0, 0.0, 0, 0.0
        self.next_gap, self.gap_change = np.zeros(system.n), np.zeros(system.n)
        self.difference, self.departure = np.zeros(system.m), np.zeros(system.m)

    @kernel
    def affordable(self, ours: Transition, theirs: Transition, direction: Vector) -> float:
        """Return the largest r >= 0 for which the credit pays for the input ours.u + r direction.

        The credit after the step is room - 2 b r - a r^2.
        """
        room = max(self.credit + self.earnings(ours, theirs), 0.0)
        multiply(self.B, direction, self.gap_change)
        a = self.kappa * bilinear(self.gap_change, self.V, self.gap_change)
        b = self.kappa * bilinear(self.gap_change, self.V, self.next_gap)
        weight, u = (self.kappa, self.difference) if self.steady_input else (1.0, ours.u)
        a += weight * bilinear(direction, self.R, direction)
        b += weight * bilinear(direction, self.R, u)
        a += FEE * bilinear(direction, self.M, direction)
        root = math.hypot(b, math.sqrt(a) * math.sqrt(room))
        return room / (root + b) if b > 0.0 else (root - b) / a

    @kernel
    def charge(self, fallback: Vector, u: Vector) -> None:
        """Note the fee for playing u, to be paid when the step is settled."""
        combine(u, -1.0, fallback, self.departure)
        self.fee = FEE * bilinear(self.departure, self.M, self.departure)

    @kernel
    def settle(self, ours: Transition, theirs: Transition) -> bool:
        """Book a step that has ended, and tell whether that could be done without overflow."""
        cost = self.cost + ours.cost(self.Q, self.R)
        baseline_cost = self.baseline_cost + theirs.cost(self.Q, self.R)
        credit = self.credit + self.earnings(ours, theirs)
        credit -= min(self.fee, max(credit, 0.0))
        if not is_finite(cost + baseline_cost + credit):
            self.close_gap(False)
            return False
        self.peak = max(PEAK_DECAY * self.peak, baseline_cost - self.baseline_cost)
        self.cost, self.baseline_cost, self.steps = cost, baseline_cost, self.steps + 1
        if cost > 0.0:
            self.worst_ratio = max(self.worst_ratio, cost / baseline_cost)
        if self.frozen:
            credit = min(credit, max(self.credit, 0.0))
        cap = max(CREDIT_CAP * baseline_cost / self.steps, PEAK_CAP * self.peak)
        self.credit = min(credit, self.allowance + cap)
        self.reserve = self.kappa * bilinear(self.next_gap, self.V, self.next_gap)
        copy(self.next_gap, self.gap)
        return True

    @kernel
    def earnings(self, ours: Transition, theirs: Transition) -> float:
        """Return what a step adds to the credit, and leave the gap after it in `next_gap`."""
        combine(ours.u, -1.0, theirs.u, self.difference)
        for i in range(len(self.gap)):
            self.next_gap[i] = dot(self.A[i], self.gap) + dot(self.B[i], self.difference)
        if self.steady_input and not ours.measured:
            # The steady input depends on a push that is unknown, so take the worst case.
            saved = (1.0 + self.slack) * bilinear(theirs.error, self.Q, theirs.error)
            saved -= bilinear(ours.error, self.Q, ours.error)
            saved -= self.kappa * bilinear(self.difference, self.R, self.difference)
        else:
            saved = (1.0 + self.slack) * theirs.cost(self.Q, self.R) - ours.cost(self.Q, self.R)
        return saved + self.reserve - self.kappa * bilinear(self.next_gap, self.V, self.next_gap)

    @kernel
    def close_gap(self, refund: bool) -> None:
        """Put the baseline at our state. The reserve returns to the credit only if refunded."""
        self.credit += self.reserve if refund else 0.0
        self.reserve = 0.0
        fill(self.gap, 0.0)
