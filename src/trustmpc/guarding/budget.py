"""The guard's inequality, and the credit that is left under it."""

import math
from typing import Self

import numpy as np

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import bilinear, combine, copy, dot, fill, is_finite
from trustmpc.compiled.running import running_mean, running_peak
from trustmpc.stepping import StepContext, Transition
from trustmpc.system import LinearSystem

# Unspent credit is capped, or months of savings could be lost to one bad forecast. The cap is
# CREDIT_CAP times the baseline's mean step cost. Where disturbances are rare, one of them needs far
# more than that, so it is at least PEAK_CAP times the baseline's largest recent step cost.
CREDIT_CAP, PEAK_CAP = 200.0, 10.0
# Leaving the fallback by v costs a fee of FEE v'M v. Where the model overrates the input, v shows
# up as a disturbance that raises the shadow's cost, and random advice would earn credit from that.
FEE = 0.25


class Balance(Part):
    """What a guard may still spend on advice. It is NaN where there is no guard."""

    credit: Kept[float]

    def __init__(self) -> None:
        self.credit = np.nan


class Budget(Balance):
    """Keeps surplus = (1 + slack) baseline_cost + allowance - cost - kappa d'V d at or above 0.

    The gap d is our state minus the baseline's, and kappa = 1 + 1 / slack. The last term is the
    reserve. It pays for closing the gap by the fallback, whose cost to go is d'V d.
    The next gap, A d + B (u - baseline's u), does not depend on the disturbance, so the surplus
    after a step is known before it.

    Prices add price u to both costs, and the slack applies to the absolute value of the baseline's
    term. Only the `credit` may be spent. It is the surplus less fees, less what the sensors' faults
    and noise seemed to earn, and within a cap. In the methods, `ours` is our step and `theirs` is
    the baseline's.
    """

    saved = Saved(
        "budget",
        costs=("surplus", "credit", "reserve", "fee", "cost", "baseline_cost", "mean", "peak"),
        modelled=("outlier_cost",),
        outlier_cost="shock",
    )

    A: Matrix
    B: Matrix
    Q: Matrix
    R: Matrix
    M: Matrix
    P: Matrix
    V: Cube
    """This and the next two have an entry for before, and one for after, the first price."""
    slope: Cube
    curvature: Cube
    """With `slope`, the credit that moving the input by v takes.

    That is 2 v' slope (next gap) + v' curvature v, plus terms linear in v for R and the price.
    """
    slack: float
    kappa: float
    allowance: float
    settling: float
    """The spectral radius of F: the factor by which a disturbance's effect decays in a step."""
    steady_input: bool
    priced: Kept[bool]
    price: Kept[Vector]
    """That of the step that is under way."""
    surplus: Kept[float]
    reserve: Kept[float]
    fee: Kept[float]
    gap: Kept[Vector]
    cost: Kept[float]
    baseline_cost: Kept[float]
    worst_ratio: Kept[float]
    steps: Kept[int]
    mean: Kept[float]
    peak: Kept[float]
    """The baseline's mean and largest step costs, without what outliers and noise added."""
    outlier_cost: Kept[float]
    """The cost to go w'P w of the last outlier, multiplied by `settling` at each step.

    While it is above `peak`, the baseline's cost is unreliable, and a step earns at most `mean`.
    """
    frozen: Kept[bool]
    """Whether the step that is under way may add nothing to the credit."""
    state_known: Kept[bool]
    """Whether the step that is under way began from a measured state."""
    saving: float
    """What the last step earned, but for the reserve and the fee."""
    next_gap: Vector
    difference: Vector
    effort: Vector
    steady_u: Vector

    def __init__(self, system: LinearSystem, V: Cube, slack: float, allowance: float) -> None:
        self.A, self.B, self.Q, self.R, self.V = system.A, system.B, system.Q, system.R, V
        self.M, self.P, self.steady_input = system.M, system.P, system.steady_input
        self.slack, self.kappa, self.allowance = slack, 1.0 + 1.0 / slack, allowance
        self.slope = read_only(self.kappa * system.B.T @ V)
        weight = self.kappa if system.steady_input else 1.0
        self.curvature = read_only(self.slope @ system.B + weight * system.R + FEE * system.M)
        self.settling = np.abs(np.linalg.eigvals(system.F)).max()
        self.surplus, self.credit, self.reserve, self.fee = allowance, allowance, 0.0, 0.0
        self.cost, self.baseline_cost, self.worst_ratio, self.steps = 0.0, 0.0, 0.0, 0
        self.mean = self.peak = self.outlier_cost = self.saving = 0.0
        self.priced, self.price = False, np.zeros(system.m)
        self.frozen, self.state_known = False, True
        self.gap, self.next_gap = np.zeros(system.n), np.zeros(system.n)
        self.difference, self.effort, self.steady_u = (np.zeros(system.m) for _ in range(3))

    def take_over(self, old: Self) -> None:
        # What was still the old allowance has become the new one already.
        more = self.allowance - old.allowance
        self.surplus += more * (old.surplus != old.allowance)
        self.credit += more * (old.credit != old.allowance)

    @kernel
    def note_price(self, now: StepContext) -> bool:
        """Take this step's price, and tell whether the surplus is still at or above 0.

        The first price switches to the second V, which may raise the reserve.
        """
        for i in range(len(self.price)):
            self.price[i] = now.price[0, i] if now.priced else 0.0
        if self.priced:
            return True
        added_reserve = self.kappa * bilinear(self.gap, self.V[1], self.gap) - self.reserve
        self.reserve += added_reserve
        self.surplus -= added_reserve
        self.credit -= added_reserve
        self.priced = True
        return self.surplus >= 0.0

    @kernel
    def credit_after(self, ours: Transition, theirs: Transition) -> float:
        """Return the least that the credit can be after the step that is about to begin."""
        released = self.reserve - self.next_reserve(ours, theirs)
        saved = self.state_saving(
            bilinear(ours.error, self.Q, ours.error), bilinear(theirs.error, self.Q, theirs.error)
        )
        if self.steady_input:
            saved += self.least_saving(self.difference, self.R)
        else:
            saved += (1.0 + self.slack) * bilinear(theirs.u, self.R, theirs.u)
            saved -= bilinear(ours.u, self.R, ours.u)
        if self.priced:
            saved += self.slack * abs(dot(self.price, theirs.u)) - dot(self.price, self.difference)
        return self.credit + self.believed(saved) + released

    @kernel
    def affordable(
        self, ours: Transition, theirs: Transition, direction: Vector, distance: float
    ) -> float:
        """Return the largest r in [0, distance] for which the credit pays for ours.u + r direction.

        The credit after the step is credit_left - 2 b r - a r^2, so r is a root of that quadratic.
        """
        credit_left = max(self.credit_after(ours, theirs), 0.0)
        weight, u = (self.kappa, self.difference) if self.steady_input else (1.0, ours.u)
        a = bilinear(direction, self.curvature[int(self.priced)], direction)
        b = bilinear(direction, self.slope[int(self.priced)], self.next_gap)
        b += weight * bilinear(direction, self.R, u) + 0.5 * dot(self.price, direction)
        if distance * (2.0 * b + a * distance) < credit_left:
            return distance
        root = math.hypot(b, math.sqrt(a) * math.sqrt(credit_left))
        return credit_left / (root + b) if b > 0.0 else (root - b) / a

    @kernel
    def charge(self, fallback: Vector, u: Vector, theirs: Transition, share: float) -> None:
        """Note the fee for playing u, to be paid when the step is settled.

        Under a wrong model, slack that is spent costs more than is booked. So advice with only a
        `share` of its authority keeps only that share of the slack.
        """
        combine(u, -1.0, fallback, self.effort)
        self.fee = FEE * bilinear(self.effort, self.M, self.effort)
        if share < 1.0:
            self.fee += (1.0 - share) * self.slack * theirs.cost(self.Q, self.R)

    @kernel
    def settle(self, ours: Transition, theirs: Transition, last: Transition) -> bool:
        """Book a step that has ended, and tell whether that could be done without overflow."""
        reserve = self.next_reserve(ours, theirs)
        our_state = bilinear(ours.error, self.Q, ours.error)
        their_state = bilinear(theirs.error, self.Q, theirs.error)
        our_input = self.input_cost(ours.u, last.steady_u)
        their_input = self.input_cost(theirs.u, last.steady_u)
        # Both are booked the size of the baseline's bill, so that a negative one earns slack too.
        bill, extra_bill = abs(dot(self.price, theirs.u)), dot(self.price, self.difference)
        cost = self.cost + our_state + our_input + bill + extra_bill
        baseline_cost = self.baseline_cost + their_state + their_input + bill
        if not is_finite(cost + baseline_cost + reserve):
            self.close_gap(False)
            return False

        earned = saved = (1.0 + self.slack) * their_input - our_input
        if self.steady_input:
            combine(last.steady_u, -1.0, last.steady_noise, self.steady_u)
            their_input = self.input_cost(theirs.u, self.steady_u)
            saved = (1.0 + self.slack) * their_input - self.input_cost(ours.u, self.steady_u)
            if not last.measured:
                earned = saved = self.least_saving(self.difference, self.R)
        in_state, released = self.state_saving(our_state, their_state), self.reserve - reserve
        in_money = self.slack * bill - extra_bill
        self.surplus += in_state + earned + in_money + released
        self.saving = self.believed(in_state + saved + in_money)
        credit = self.credit + self.saving + released
        earns = last.measured and not self.frozen
        # A step that was not measured earns nothing, but neither that nor the fee makes a debt.
        credit -= min(self.fee + (0.0 if earns else max(self.saving, 0.0)), max(credit, 0.0))
        self.update_levels(their_state + their_input + bill, last)
        cap = self.allowance + max(CREDIT_CAP * self.mean, PEAK_CAP * self.peak)
        self.credit = min(credit, self.surplus, cap)

        self.cost, self.baseline_cost, self.reserve = cost, baseline_cost, reserve
        if cost > 0.0:
            self.worst_ratio = max(self.worst_ratio, cost / baseline_cost)
        copy(self.next_gap, self.gap)
        return True

    @kernel
    def update_levels(self, baseline_cost: float, last: Transition) -> None:
        """Update `outlier_cost`, `mean` and `peak` with the baseline's cost in one step."""
        self.outlier_cost *= self.settling
        if last.outlier:
            self.outlier_cost = max(self.outlier_cost, min(bilinear(last.w, self.P, last.w), 1e300))
        elif self.peak < self.outlier_cost <= bilinear(last.w, self.P, last.w):
            self.outlier_cost = 0.0  # An ordinary disturbance was as large, so it was no outlier.
        self.steps += 1
        if self.outlier_cost <= self.peak:
            self.mean = running_mean(self.mean, baseline_cost, self.steps, 0.0)
            self.peak = running_peak(self.peak, baseline_cost, False)

    @kernel
    def believed(self, saved: float) -> float:
        """Limit a saving while a wild reading may be inflating the baseline's cost."""
        return min(saved, self.mean) if self.outlier_cost > self.peak else saved

    @kernel
    def next_reserve(self, ours: Transition, theirs: Transition) -> float:
        """Return the reserve after a step. Also write the inputs' `difference`, and `next_gap`."""
        combine(ours.u, -1.0, theirs.u, self.difference)
        for i in range(len(self.gap)):
            self.next_gap[i] = dot(self.A[i], self.gap) + dot(self.B[i], self.difference)
        return self.kappa * bilinear(self.next_gap, self.V[int(self.priced)], self.next_gap)

    @kernel
    def state_saving(self, ours: float, theirs: float) -> float:
        if self.state_known:
            return (1.0 + self.slack) * theirs - ours
        return self.least_saving(self.gap, self.Q)

    @kernel
    def least_saving(self, difference: Vector, weight: Matrix) -> float:
        """Return the minimum over y of (1 + slack) |y|^2 - |y + difference|^2.

        It is -kappa |difference|^2, in the norm of `weight`: the worst case when the baseline's own
        error y is unknown.
        """
        return -self.kappa * bilinear(difference, weight, difference)

    @kernel
    def input_cost(self, u: Vector, steady_u: Vector) -> float:
        combine(u, -1.0, steady_u, self.effort)
        return bilinear(self.effort, self.R, self.effort)

    @kernel
    def close_gap(self, refund: bool) -> None:
        """Put the baseline at our state. The reserve returns to the credit only if refunded."""
        if refund:
            self.surplus += self.reserve
            self.credit += self.reserve
        self.reserve = 0.0
        fill(self.gap, 0.0)
