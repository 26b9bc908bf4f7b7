"""Laws that play a point between the inputs of two others: a fixed one, or one that is learned."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array, read_only
from trustmpc.compiled import Kept, Saved, flat, in_python, kernel
from trustmpc.compiled.algebra import (
    add_product,
    all_finite,
    bilinear,
    clip,
    combine,
    copy,
    dot,
    fill,
    is_finite,
    multiply,
)
from trustmpc.guarding.failures import Failures
from trustmpc.stepping import Law, Regulator, Status, StepContext, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.preview import Preview

QFunction: TypeAlias = Callable[[Vector, Vector], Any]


class Mixed(Law):
    """Plays share x advice + (1 - share) x baseline. Both are asked at the real state.

    The share is fixed here. A subclass chooses it at each step, in `choose_share`.
    """

    saved = Saved(
        "mix",
        transient=("own_corrected",),
        advice="advice",
        baseline="baseline",
        own_trust="trust",
        own_corrected="corrected",
    )

    advice: Law
    baseline: Law
    regulator: Regulator
    u_min: Vector
    u_max: Vector
    share: Kept[float]
    proposed: Vector
    offset: Kept[Vector]
    """The advice's input minus the baseline's, both within the limits. Zero if it failed."""
    own_trust: Kept[Vector]
    own_corrected: Kept[Matrix]
    """The same arrays as `trust` and `corrected`, named again so that they are saved."""

    def __init__(self, system: LinearSystem, advice: Law, baseline: Law, share: float) -> None:
        super().__init__(system, max(advice.horizon, baseline.horizon), learns=True)
        self.advice, self.baseline = advice, baseline
        self.regulator = Regulator(system, self.horizon)
        self.u_min, self.u_max, self.share = system.u_min, system.u_max, share
        self.proposed, self.offset = np.zeros(system.m), np.zeros(system.m)
        self.own_trust, self.own_corrected = self.trust, self.corrected
        self.report(share)

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        proposed = self.proposed
        status = self.advice.propose(now, x, forecast, proposed)
        status |= self.baseline.propose(now, x, forecast, u)
        if not all_finite(u):
            status |= Status.ADVICE_FAILED.value | self.regulator.propose(now, x, forecast, u)
        clip(u, self.u_min, self.u_max)
        usable = all_finite(proposed)
        if not usable:
            copy(u, proposed)
        clip(proposed, self.u_min, self.u_max)
        combine(proposed, -1.0, u, self.offset)

        usable = self.choose_share(now, x, usable)
        share = self.share if usable else 0.0
        for i in range(len(u)):
            u[i] = share * proposed[i] + (1.0 - share) * u[i]
        self.report(share)
        return status if usable else status | Status.ADVICE_FAILED.value

    @kernel
    def choose_share(self, now: StepContext, x: Vector, usable: bool) -> bool:
        """Set `share` for this step, and tell whether the advice is still usable."""
        return usable

    @kernel
    def report(self, share: float) -> None:
        """Show the share as `trust`, and mix what the two laws expect in the same way."""
        corrected = flat(self.corrected)
        advised, usual = flat(self.advice.corrected), flat(self.baseline.corrected)
        fill(self.trust, share)
        fill(corrected, 0.0)
        combine(corrected, share, advised, corrected[: len(advised)])
        combine(corrected, 1.0 - share, usual, corrected[: len(usual)])

    @kernel
    def observe(self, last: Transition) -> None:
        self.advice.observe(last)
        self.baseline.observe(last)
        self.learn(last)

    @kernel
    def learn(self, last: Transition) -> None:
        """Update what `choose_share` goes by."""

    @kernel
    def restart(self) -> None:
        self.advice.restart()
        self.baseline.restart()
        self.unlink()

    @kernel
    def unlink(self) -> None:
        """Drop what links the next step to the last one."""

    def reset(self) -> None:
        super().reset()
        self.report(self.share)


class Switched(Mixed):
    """A share that can only fall: max(0, min(N / D, share - fade)) (Li et al., OJCSYS 2023).

    With d the advice's input minus the baseline's, and w the model's residual,

        g <- F g + B d        N -= g'P w        D += d'M d.

    The LQ cost of playing share x d at every step so far is share^2 D - 2 share N, plus a constant.
    So N / D is the share that would have been best in hindsight.
    """

    saved = Saved(costs=("N", "D"), modelled=("g",))

    F: Matrix
    B: Matrix
    P: Matrix
    M: Matrix
    fade: float
    started: Kept[bool]
    N: Kept[float]
    D: Kept[float]
    g: Kept[Vector]
    next_g: Vector

    def __init__(self, system: LinearSystem, advice: Law, baseline: Law, fade: float) -> None:
        super().__init__(system, advice, baseline, share=1.0)
        preview = Preview.of(system)
        self.F, self.B = read_only(preview.decay.T), read_only(preview.readout.T @ system.M)
        self.P, self.M, self.fade = read_only(preview.entry), system.M, fade
        self.started, self.N, self.D = False, 0.0, 0.0
        self.g, self.next_g = np.zeros(len(self.F)), np.zeros(len(self.F))

    @kernel
    def choose_share(self, now: StepContext, x: Vector, usable: bool) -> bool:
        at_rest = True
        for i in range(len(x)):
            at_rest &= x[i] == now.reference[0, i]
        if self.started and not at_rest:
            learned = self.N / self.D if self.D > 0.0 else 1.0
            self.share = max(0.0, min(learned, self.share - self.fade))
        self.started = True
        return usable

    @kernel
    def learn(self, last: Transition) -> None:
        g = self.next_g
        multiply(self.F, self.g, g)
        add_product(1.0, self.B, self.offset, g)
        N = self.N - bilinear(g, self.P, last.w)
        D = self.D + bilinear(self.offset, self.M, self.offset)
        if not (all_finite(g) and is_finite(D)):
            # An offset too large to square is as bad as advice can be.
            self.share = 0.0
            return
        copy(g, self.g)
        if last.measured and is_finite(N):
            self.N, self.D = N, D

    @kernel
    def unlink(self) -> None:
        fill(self.g, 0.0)


class Projected(Mixed):
    """Projects the advice onto a ball around the baseline's input (Li et al., NeurIPS 2023).

    With d the distance between the two inputs, the radius is d - caution x the sum of the
    temporal-difference (TD) errors of the advice's Q-function,

        delta[t] = cost[t-1] + discount q(x[t], advice[t]) - q(x[t-1], u[t-1])
    """

    saved = Saved(costs=("td_sum", "last_cost"))
    shared_by_copies = ("q_function",)

    failures: Failures
    Q: Matrix
    R: Matrix
    caution: float
    discount: float
    signed: bool
    td_sum: Kept[float]
    linked: Kept[bool]
    """Whether the three fields below describe the step just before this one."""
    last_x: Kept[Vector]
    last_u: Kept[Vector]
    last_cost: Kept[float]
    x: Vector
    td_error: float

    def __init__(
        self,
        system: LinearSystem,
        advice: Law,
        baseline: Law,
        q_function: QFunction,
        caution: float,
        discount: float,
        signed: bool,
    ) -> None:
        super().__init__(system, advice, baseline, share=1.0)
        self.q_function, self.failures = q_function, Failures("The Q-function")
        self.Q, self.R = system.Q, system.R
        self.caution, self.discount, self.signed = caution, discount, signed
        self.td_sum, self.linked, self.last_cost, self.td_error = 0.0, False, 0.0, 0.0
        self.last_x, self.last_u = np.zeros(system.n), np.zeros(system.m)
        self.x = np.zeros(system.n)

    @kernel
    def choose_share(self, now: StepContext, x: Vector, usable: bool) -> bool:
        if usable and self.linked:
            copy(x, self.x)
            self.find_td_error(now)
            usable = is_finite(self.td_error)
            if usable:
                self.td_sum += self.td_error if self.signed else abs(self.td_error)
        copy(x, self.last_x)

        distance, shrinkage = math.sqrt(dot(self.offset, self.offset)), self.caution * self.td_sum
        if shrinkage <= 0.0:
            self.share = 1.0
        else:
            self.share = 1.0 - shrinkage / distance if shrinkage < distance else 0.0
        return usable

    @in_python
    def find_td_error(self, now: StepContext) -> None:
        try:
            ahead, before = self.value(self.x, self.proposed), self.value(self.last_x, self.last_u)
            self.td_error = self.last_cost + self.discount * ahead - before
        except Exception as error:
            self.failures.record(error, now.step)
            self.td_error = math.nan

    def value(self, x: Vector, u: Vector) -> float:
        value = self.q_function(x.copy(), u.copy())
        if isinstance(value, float) and math.isfinite(value):
            return float(value)
        return as_array("the result of q_function", value, (1,)).item()

    @kernel
    def learn(self, last: Transition) -> None:
        self.last_cost = last.cost(self.Q, self.R)
        copy(last.u, self.last_u)
        self.linked = last.measured
