"""How much advice may still cost. docs/battery.md has the proof."""

from typing import Self

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.model import Model
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import inner_loop

# The balance is capped at this many allowances, so that a good year cannot pay for a bad month.
CAP = 2.0
# Up to this many more are saved, since with no credit good advice could earn none.
SAVED = 0.8
# The usual prices are the third widest of this many days, so that two wild days change nothing.
DAYS, WILD_DAYS = 28, 2

# A step's risk has five entries: the steepest and the flattest slope of its bill against the stored
# energy; the most by which two bills can differ; and how far our levels can leave the battery above
# and below where the baseline's levels would.
DEAREST, CHEAPEST, EXPOSURE, RAISED, LOWERED = range(5)


class Account(Part):
    """With d for our stored energy minus the baseline's, it keeps

        balance = the baseline's bill + slack x its turnover + allowance - our bill,
        credit = balance - a max(-d, 0) - b max(d, 0)  >=  0.

    After a step whose actual never came, each is only a lower bound, so both are kept.
    """

    saved = Saved("account")

    usable: float
    charges: float
    """The allowance in full charges."""
    a: Kept[float]
    b: Kept[float]
    """The most that storing a kWh more, and a kWh less, can cost."""
    balance: Kept[float]
    credit: Kept[float]
    savings: Kept[float]
    """Of what was earned past the cap."""
    free_balance: Kept[float]
    free_credit: Kept[float]
    """What is left of them after the worst case of the steps that still wait for their actuals."""

    def __init__(self, model: Model, charges: float) -> None:
        self.usable, self.charges = model.usable, charges
        self.a = self.b = self.balance = self.credit = self.savings = 0.0
        self.free_balance = self.free_credit = 0.0

    def take_over(self, old: Self) -> None:
        share = self.charges * self.usable / (old.charges * old.usable)
        for name in ("balance", "credit", "savings", "free_balance", "free_credit"):
            setattr(self, name, share * getattr(self, name))

    @kernel
    def allowance(self) -> float:
        return self.charges * (self.a + self.b) * self.usable

    @kernel
    def reserve(self, gap: float) -> float:
        """Return the most that closing a gap d can cost. NaN stands for any gap."""
        if gap != gap:
            return max(self.a, self.b) * self.usable
        return self.a * max(-gap, 0.0) + self.b * max(gap, 0.0)

    @kernel
    def widen(self, a: float, b: float, gap: float) -> None:
        """Take in a step's prices. A new extreme adds more allowance than reserve."""
        more_a, more_b = max(a - self.a, 0.0), max(b - self.b, 0.0)
        short, over = (max(-gap, 0.0), max(gap, 0.0)) if gap == gap else (self.usable, self.usable)
        granted = self.charges * (more_a + more_b) * self.usable
        self.a, self.b = max(a, self.a), max(b, self.b)
        self.balance += granted
        self.credit += granted - more_a * short - more_b * over

    @kernel
    def rescale(self, a: float, b: float, gap: float) -> None:
        """Move to other prices, with the same credit as a share of the allowance."""
        before, self.a, self.b = self.allowance(), a, b
        self.credit = self.allowance() * (self.credit / before if before > 0.0 else 1.0)
        self.savings *= self.allowance() / before if before > 0.0 else 0.0
        self.balance = self.credit + self.reserve(gap)

    @kernel
    def rebalance(self, share: float, gap: float) -> None:
        """Release a share of an allowance from the savings, and move what passes the cap there."""
        allowance = self.allowance()
        released = min(self.savings, share * allowance)
        excess = max(self.balance + released - CAP * allowance, 0.0)
        self.savings = min(self.savings - released + excess, SAVED * allowance)
        self.balance += released - excess
        self.credit = min(self.credit + released, CAP * allowance - self.reserve(gap))

    @kernel
    def settle(self, gain: float, gap: float, next_gap: float) -> None:
        """Book a step whose actual is known. If its gain is NaN, the baseline was played."""
        released = self.reserve(gap) - self.reserve(next_gap)
        gain = gain if gain == gain else -released
        self.store(self.balance + gain, self.credit + gain + released)

    @kernel
    def write_off(self, risk: Vector) -> None:
        """Book the worst case of a step whose actual will not come."""
        self.drop_holds()
        self.hold(risk)
        self.store(self.free_balance, self.free_credit)

    @kernel
    def store(self, balance: float, credit: float) -> None:
        self.credit = max(credit, 0.0)
        self.balance = max(balance, self.credit)

    @kernel
    def drop_holds(self) -> None:
        self.free_balance, self.free_credit = self.balance, self.credit

    @kernel
    def hold(self, risk: Vector) -> None:
        """Set aside the worst case of a step that waits for its actual."""
        credit, balance = self.free_credit, -np.inf
        if risk[DEAREST] == risk[DEAREST]:
            more, less = unit_costs(self, risk)
            credit -= max(more * risk[RAISED], less * risk[LOWERED])
            balance = self.free_balance - risk[EXPOSURE]
        self.free_credit = max(credit, balance - self.reserve(np.nan))
        self.free_balance = max(balance, credit)

    @kernel
    def narrow(self, risk: Vector) -> None:
        """Reduce how far a step's levels may leave the baseline's to what the credit covers."""
        if self.free_balance - risk[EXPOSURE] >= self.reserve(np.nan):
            return
        more, less = unit_costs(self, risk)
        credit = max(self.free_credit, 0.0)
        if more * risk[RAISED] > credit:
            risk[RAISED] = credit / more
        if less * risk[LOWERED] > credit:
            risk[LOWERED] = credit / less


@inner_loop
def unit_costs(account: Account, risk: Vector) -> tuple[float, float]:
    """Return the most credit that ending a step with a kWh more, and a kWh less, can take."""
    return max(risk[DEAREST] + account.b, 0.0), max(account.a - risk[CHEAPEST], 0.0)


class UsualPrices(Part):
    """A recent level of a and b that a few wild prices do not move."""

    saved = Saved("usual_prices")

    period: int
    steps: Kept[int]
    days: Kept[Matrix]
    """The largest a and b of each recent day, in a ring. Shape (2, DAYS)."""
    level: Kept[Vector]

    def __init__(self, period: int) -> None:
        self.period, self.steps = period, 0
        self.days, self.level = np.zeros((2, DAYS)), np.zeros(2)

    @kernel
    def add(self, a: float, b: float) -> None:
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
    """Return the largest of the values that more than `rank` of them reach."""
    best = 0.0
    for value in values:
        if value > best:
            reached = 0
            for other in values:
                reached += other >= value
            best = value if reached > rank else best
    return best
