"""The guard's account: how much following the advice may still add to the bill.

docs/battery-theory.md has the proof.
"""

from typing import Self

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.model import Model
from trustmpc.battery.risk import CHEAPEST, DEAREST, EXPOSURE, LOWERED, RAISED
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import inner_loop

# The balance is capped at this many allowances, so that a good year cannot pay for a bad month.
MOST_BALANCE = 2.0
# Gains beyond that cap are kept as savings, up to this many allowances. They let advice start again
# after a bad spell: with no credit at all it could not act, and so could earn none.
MOST_SAVINGS = 0.8
# The usual prices are the third widest of this many days, so that two wild days change nothing.
DAYS, WILD_DAYS = 28, 2
# A cost below this share of the allowance is a rounding error.
ROUNDING = 1e-13


class Account(Part):
    """Keeps the credit at or above zero. With d our stored energy minus the baseline's,

        balance = the baseline's bill + slack x its turnover + allowance - our bill,
        credit = balance - a max(-d, 0) - b max(d, 0).

    The turnover is the sum of the absolute values of the baseline's step bills. The last two terms
    are the reserve: the most that closing the gap d can cost. The bills include the demand charges
    of closed periods. After a step whose actual never came, the balance and the credit are each
    only a lower bound, so both are kept.

    A `risk` argument is a step's row of worst cases, whose columns are named in `risk.py`.
    """

    saved = Saved("account")

    stated: Model
    model: Model
    """The battery as it has been learned. The allowance stays that of the stated one."""
    full_charges: float
    """The size of the allowance, in charges from empty to full."""
    a: Kept[float]
    b: Kept[float]
    """The most that storing a kWh more, and a kWh less, can cost in the stated battery."""
    for_peaks: Kept[float]
    """The part of the allowance that is for demand charges."""
    balance: Kept[float]
    credit: Kept[float]
    savings: Kept[float]
    """What was earned beyond the balance's cap, and may be released later."""
    forgone: Kept[float]
    """What was earned beyond the savings too, as far as it makes up for a doubtful bill."""
    free_balance: Kept[float]
    free_credit: Kept[float]
    """The balance and the credit, less what `start_holds` and `hold` have set aside."""

    def __init__(self, stated: Model, model: Model, full_charges: float) -> None:
        self.stated, self.model, self.full_charges = stated, model, full_charges
        self.a = self.b = self.for_peaks = self.balance = self.credit = self.savings = 0.0
        self.forgone = self.free_balance = self.free_credit = 0.0

    def take_over(self, old: Self) -> None:
        """Keep the same share of the allowance. That for a new tariff's peaks comes afresh."""
        self.for_peaks = 0.0
        share = self.allowance() / old.allowance() if old.allowance() > 0.0 else 1.0
        for name in ("balance", "credit", "savings", "forgone", "free_balance", "free_credit"):
            setattr(self, name, share * getattr(self, name))

    @kernel
    def allowance(self) -> float:
        """Return full_charges x (a + b) x the usable energy, plus the part for demand charges."""
        return self.full_charges * (self.a + self.b) * self.stated.usable + self.for_peaks

    @kernel
    def reserve(self, gap: float) -> float:
        """Return the most that closing a gap d can cost. NaN stands for any gap."""
        a, b = learned_costs(self)
        if gap != gap:
            return max(a, b) * self.model.usable
        return a * max(-gap, 0.0) + b * max(gap, 0.0)

    @kernel
    def widen(self, a: float, b: float, gap: float) -> None:
        """Raise a and b to a new extreme of the prices.

        The allowance grows by at least as much as the reserve, so the credit does not fall.
        """
        if a > self.a or b > self.b:
            allowance, reserve = self.allowance(), self.reserve(gap)
            self.a, self.b = max(a, self.a), max(b, self.b)
            self.book(self.allowance() - allowance, reserve - self.reserve(gap))

    @kernel
    def allow_for_peaks(self, allowance: float) -> None:
        """Raise the allowance for demand charges to this. It never falls."""
        if allowance > self.for_peaks:
            more, self.for_peaks = allowance - self.for_peaks, allowance
            self.book(more, 0.0)
            self.free_balance, self.free_credit = self.free_balance + more, self.free_credit + more

    @kernel
    def rescale(self, a: float, b: float, gap: float) -> None:
        """Move to other prices, with the same credit as a share of the allowance."""
        before, self.a, self.b = self.allowance(), a, b
        self.credit = self.allowance() * (self.credit / before if before > 0.0 else 1.0)
        self.savings *= self.allowance() / before if before > 0.0 else 0.0
        self.balance = self.credit + self.reserve(gap)

    @kernel
    def rebalance(self, share: float, gap: float) -> None:
        """Move up to `share` allowances from the savings to the balance, and any excess back."""
        allowance = self.allowance()
        released = min(self.savings, share * allowance)
        excess = max(self.balance + released - MOST_BALANCE * allowance, 0.0)
        saved = self.savings - released + excess
        self.savings = min(saved, MOST_SAVINGS * allowance)
        self.forgone += saved - self.savings
        self.balance += released - excess
        self.credit = min(self.credit + released, MOST_BALANCE * allowance - self.reserve(gap))

    @kernel
    def book(self, gain: float, released: float) -> None:
        """Book a gain on the bills, and what a change of the gap releases from the reserve."""
        self.credit += gain + released
        self.balance = max(self.balance + gain, self.credit)

    @kernel
    def settle(self, gain: float, gap: float, next_gap: float) -> None:
        """Book a step whose actual is known. If its gain is NaN, the baseline was played."""
        released = self.reserve(gap) - self.reserve(next_gap)
        self.book(gain if gain == gain else -released, released)

    @kernel
    def write_off(self, risk: Vector) -> None:
        """Book the worst case of a step whose actual will not come."""
        self.free_balance, self.free_credit = self.balance, self.credit
        self.hold(risk)
        # The step was played only if its exact worst case left no debt, so that bounds it too.
        self.credit = max(self.free_credit, min(self.credit, 0.0))
        self.balance = max(self.free_balance, self.credit)

    @kernel
    def start_holds(self, doubtful: float) -> None:
        """Set aside only what the true bill may be above the modelled one. `hold` adds to that.

        Gains beyond the balance's cap count against it. Otherwise a doubt that grows with each
        cycle would in the end stop advice that earns far more.
        """
        self.forgone = min(self.forgone, doubtful)
        held = max(doubtful - self.forgone - self.savings, 0.0)
        self.free_balance, self.free_credit = self.balance - held, self.credit - held

    @kernel
    def hold(self, risk: Vector) -> None:
        """Set aside the worst case of a step that waits for its actual.

        The credit and the balance each have a worst case of their own. Each also gives a lower
        bound on the other, as they differ by the reserve, and the better bound is kept.
        """
        credit, balance = self.free_credit - self.worst_case(risk), -np.inf
        if risk[DEAREST] == risk[DEAREST]:
            balance = self.free_balance - risk[EXPOSURE]
        self.free_credit = max(credit, balance - self.reserve(np.nan))
        self.free_balance = max(balance, credit)

    @kernel
    def worst_case(self, risk: Vector) -> float:
        """Return the most credit that a step can take, whatever is stored."""
        if risk[DEAREST] != risk[DEAREST]:
            return 0.0
        a, b = learned_costs(self)
        return max((risk[DEAREST] + b) * risk[RAISED], (a - risk[CHEAPEST]) * risk[LOWERED], 0.0)

    @kernel
    def exact_worst_case(self, risk: Vector, gap: float, least: float, most: float) -> float:
        """Return the most credit that a step can take if it changes a known gap within a range.

        The range includes zero. The cost is convex in the change, so it is worst at an end.
        """
        fall = least * risk[CHEAPEST] + self.reserve(gap + least)
        rise = most * risk[DEAREST] + self.reserve(gap + most)
        return max(fall, rise) - self.reserve(gap)

    @kernel
    def covers(
        self, risk: Vector, exact_cost: float, held_before: float, held_after: float
    ) -> bool:
        """Tell whether the credit pays for a step's worst case.

        `held_before` and `held_after` are the credit kept back for other uses, such as demand
        charges, before and after the step. `exact_cost` is from `exact_worst_case`, or infinite if
        the gap is unknown. A step that costs nothing is covered even if the credit is negative.
        """
        # It is enough that the balance covers the largest difference of bills, and any gap.
        if self.free_balance - risk[EXPOSURE] - self.reserve(np.nan) >= held_after:
            return True
        cost = min(self.worst_case(risk), exact_cost) + held_after - held_before
        return cost <= max(self.free_credit - held_before, 0.0) + ROUNDING * self.allowance()


@inner_loop
def learned_costs(account: Account) -> tuple[float, float]:
    """Return a and b for the battery as it has been learned."""
    scale = max(account.stated.eta_in / account.model.eta_in, account.model.eta_out)
    return scale * account.a, scale * account.b


class UsualPrices(Part):
    """Recent values of a and b that a few wild prices do not move.

    Each is the third largest of the last days' maxima. In the first days it is the largest, and
    then the second largest.
    """

    saved = Saved("usual_prices")

    period: int
    steps: Kept[int]
    days: Kept[Matrix]
    """The largest a and b of each recent day, in a ring. Shape (2, DAYS)."""
    level: Kept[Vector]
    """The usual a and b."""

    def __init__(self, period: int) -> None:
        self.period, self.steps = period, 0
        self.days, self.level = np.zeros((2, DAYS)), np.zeros(2)

    @kernel
    def add(self, a: float, b: float) -> None:
        """Take one step's a and b."""
        day, phase = divmod(self.steps, self.period)
        for side in range(2):
            days, value = self.days[side], b if side else a
            largest = max(days[day % DAYS], value) if phase else value
            if largest != days[day % DAYS] or not phase:
                days[day % DAYS] = largest
                self.level[side] = nth_largest(days, min(day // 2, WILD_DAYS))
        self.steps += 1


@inner_loop
def nth_largest(values: Vector, rank: int) -> float:
    """Return the largest value for rank 0, the second largest for rank 1, and so on."""
    best = 0.0
    for value in values:
        if value > best:
            reached = 0
            for other in values:
                reached += other >= value
            best = value if reached > rank else best
    return best
