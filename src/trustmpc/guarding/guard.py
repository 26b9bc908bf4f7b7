"""The law that follows advice only as far as its credit allows."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import (
    add_product,
    all_finite,
    bilinear,
    clip,
    combine,
    copy,
)
from trustmpc.errors import TrustMPCError
from trustmpc.guarding.account import Account
from trustmpc.guarding.lookout import Lookout, lookout_for
from trustmpc.stepping import Law, Regulator, Status, StepContext, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only
from trustmpc.system.doubling import lyapunov

# The strict guard is chosen unasked only if it makes leaving the baseline at most this much dearer.
CHEAP = 2.0


class Guarded(Law):
    """Plays fallback + r (proposed - fallback), with the largest r in [0, 1] that is paid for.

    The baseline runs on a shadow state, under the same pushes. The fallback is its input minus
    K (x - shadow), which never costs credit.
    """

    saved = Saved("guard", advice="advice", baseline="baseline", ours="played", theirs="shadow")

    advice: Law
    baseline: Law
    regulator: Regulator
    account: Account
    lookout: Lookout
    ours: Transition
    theirs: Transition
    K: Matrix
    P: Matrix
    u_min: Vector
    u_max: Vector
    proved: Kept[bool]
    """Whether every step so far has met the assumptions of the proof."""
    shadow: Vector
    proposed: Vector
    direction: Vector

    def __init__(
        self,
        system: LinearSystem,
        advice: Law,
        baseline: Law,
        slack: float,
        allowance: float,
        strict: bool,
    ) -> None:
        super().__init__(system, max(advice.horizon, baseline.horizon), learns=True)
        self.advice, self.baseline = advice, baseline
        self.trust, self.corrected = advice.trust, advice.corrected
        self.regulator = Regulator(system, self.horizon)
        self.K, V = _way_back(system, strict)
        self.account = Account(system, V, slack, allowance)
        self.lookout = lookout_for(system, advice.corrected)
        self.ours, self.theirs = Transition(system), Transition(system)
        self.P, self.u_min, self.u_max = system.P, system.u_min, system.u_max
        self.proved = True
        self.shadow = np.zeros(system.n)
        self.proposed, self.direction = np.zeros(system.m), np.zeros(system.m)

    def guard(self) -> "Guarded":
        return self

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        proposed = self.proposed
        status = self.advice.propose(now, x, forecast, proposed)
        self.find_fallback(now, x, forecast)
        copy(self.ours.u, u)
        self.ours.measured = False
        usable = all_finite(proposed)
        clip(proposed, self.u_min, self.u_max)
        self.account.fee = 0.0
        self.account.frozen = self.lookout.near_edge(x, forecast, u, proposed)
        if not usable:
            return status | Status.ADVICE_FAILED.value

        if not self.account.frozen and self.approach(proposed, u):
            copy(proposed, u)
        elif not self.advice.allows(now, x, u):
            copy(proposed, u)
            self.proved = False
        else:
            plans_for_limits = status & Status.STATE_LIMIT.value != 0
            if self.lookout.overrule(now, x, proposed, plans_for_limits, u):
                self.proved = False
            clip(u, self.u_min, self.u_max)
        for i in range(len(u)):
            if u[i] != proposed[i]:
                status |= Status.GUARD_ACTIVE.value
        self.account.charge(self.ours.u, u)
        copy(u, self.ours.u)
        return status

    @kernel
    def find_fallback(self, now: StepContext, x: Vector, forecast: Matrix) -> None:
        """Step the baseline into `theirs`, and put the fallback into `ours`."""
        ours, theirs, gap = self.ours, self.theirs, self.account.gap
        if not now.measured:
            self.proved = False
        combine(x, -1.0, gap, self.shadow)
        combine(x, -1.0, now.reference[0], ours.error)
        combine(ours.error, -1.0, gap, theirs.error)
        self.baseline.propose(now, self.shadow, forecast, theirs.u)
        if not all_finite(theirs.u):
            self.regulator.propose(now, self.shadow, forecast, theirs.u)
        clip(theirs.u, self.u_min, self.u_max)

        copy(theirs.u, ours.u)
        add_product(-1.0, self.K, gap, ours.u)
        if clip(ours.u, self.u_min, self.u_max):
            self.proved = False
            # A shadow that has fallen behind would drag the plant after it, so it starts again
            # from x. One that is ahead runs on, or bad advice would be forgiven its lead.
            behind = bilinear(theirs.error, self.P, theirs.error)
            if behind > bilinear(ours.error, self.P, ours.error):
                self.account.close_gap(True)
                self.regulator.propose(now, x, forecast, ours.u)
                clip(ours.u, self.u_min, self.u_max)
                copy(ours.u, theirs.u)
                copy(ours.error, theirs.error)

    @kernel
    def approach(self, proposed: Vector, u: Vector) -> bool:
        """Move u from the fallback as far as is paid for. Tell whether that reaches `proposed`."""
        direction, distance = self.direction, 0.0
        for i in range(len(u)):
            distance = max(distance, abs(proposed[i] - u[i]))
        if distance == 0.0:
            return True
        for i in range(len(u)):
            # A unit direction keeps the quadratic from overflowing on huge advice.
            direction[i] = (proposed[i] - u[i]) / distance
        reach = self.account.affordable(self.ours, self.theirs, direction)
        if 0.0 < reach < distance:
            combine(u, reach, direction, u)
        return reach >= distance

    @kernel
    def observe(self, last: Transition) -> None:
        ours, theirs = self.ours, self.theirs
        # An override is not the advice's doing. It counts as a push that hits the shadow too.
        for i in range(len(last.u)):
            if last.u[i] != ours.u[i]:
                self.proved = False
        copy(last.w, theirs.w)
        copy(last.steady_u, ours.steady_u)
        copy(last.steady_u, theirs.steady_u)
        ours.measured = theirs.measured = last.measured
        if not self.account.settle(ours, theirs):
            self.proved = False
        self.lookout.observe(last)
        self.advice.observe(last)
        self.baseline.observe(theirs)

    @kernel
    def restart(self) -> None:
        self.account.close_gap(False)
        self.advice.restart()
        self.baseline.restart()

    @kernel
    def allows(self, now: StepContext, x: Vector, u: Vector) -> bool:
        return self.advice.allows(now, x, u)

    @kernel
    def credit(self) -> float:
        return self.account.credit


def _way_back(system: LinearSystem, strict: bool) -> tuple[Matrix, Matrix]:
    """Return the gain that closes the gap to the baseline, and the matrix that prices doing so.

    Under input limits LQR's gain may be out of reach. A stable plant closes the gap by itself,
    at the price of its Lyapunov matrix, and that way back is always open.
    """
    if not system.has_input_limits:
        return system.K, system.P
    with np.errstate(all="ignore"):
        natural_cost = lyapunov(system.A, system.Q)
    if natural_cost is None:
        if strict:
            raise TrustMPCError(
                "strict=True needs a plant that is stable without control, and this one is not; "
                "leave strict out, and the guard will say when it only monitors"
            )
        return system.K, system.P
    price, usual_price = (np.diag(system.B.T @ V @ system.B) for V in (natural_cost, system.P))
    if strict or np.all(price <= CHEAP * usual_price):
        return read_only(np.zeros_like(system.K)), read_only(natural_cost)
    return system.K, system.P
