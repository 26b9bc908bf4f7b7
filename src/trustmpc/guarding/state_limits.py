"""The safety filter for state limits.

Each limit is a row, sign x[state] <= bound. Let `headroom[j]` be how far within it the fallback
would be after j + 1 steps, under typical disturbances. A move v from the fallback is admitted if

    effect[j] v <= max(headroom[j] - margin[j], 0)    for every lead j,

where effect[j] is the row's response to the input. Disturbances are taken to stay within a radius
of the typical ones. They then move the row by up to `independent[j]` if their effects add up in
squares, and by up to `aligned[j]` if they add up in full. With e in [0, 1] the forecast's recent
error over that radius,

    margin = independent + e^2 (aligned - independent)    for a limit that the baseline keeps,
    margin = (2 e - 1) independent                        for one that it breaks, or under prices.

The second is negative for a good forecast. A full margin would forbid the very plans that keep such
a limit, and the saving from prices comes from going to the limits. In the first, e counts as 1 for
an unusually large move, since a false forecast moves the plant before its errors can be seen.
"""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import (
    add_product,
    advance,
    bilinear,
    combine,
    copy,
    dot,
    weighted_norm,
)
from trustmpc.compiled.algebra import weighted_squares as squares
from trustmpc.guarding.recent import FADE, GAIN, RecentRange
from trustmpc.guarding.safety import FallbackPath, Move, SafetyFilter, greatest_effect
from trustmpc.stepping import StepContext, Transition
from trustmpc.system import LinearSystem

# An input's effect is followed until it is below SETTLED times its largest, for at most USUAL_LEADS
# steps or the horizon. A danger is also taken to last for USUAL_LEADS steps.
SETTLED, USUAL_LEADS = 0.1, 24
# A limit that the baseline broke is taken to be one that it cannot keep, for this many steps.
MEMORY = round(1 / FADE)


class StateLimits(SafetyFilter):
    """Keeps a margin to each limit, for disturbances like the recent ones."""

    saved = Saved(
        "state_limits", recent="state_limits", transient=("broken", "outside"), costs=("miss",)
    )

    recent: RecentRange
    path: FallbackPath
    E: Matrix
    M: Matrix
    M_inverse: Matrix
    has_input_limits: bool
    weights: Vector
    states: Integers
    signs: Vector
    bounds: Matrix
    """(steps of the schedule, rows)."""
    spread: Cube
    build_up: Cube
    """(leads, rows, n): times the squared radii, these give independent^2 and aligned^2."""
    effect: Cube
    """(leads that matter, rows, m): what the next input does, with the fallback after it."""
    most_effect: Vector
    """An upper bound on |effect direction|, by which most rows are passed without a product."""
    powers: Cube
    """(leads, rows, n): the rows of A^lead."""
    relief: Matrix
    """(leads, rows): the least that later inputs can add to a row. Unlimited ones give -inf."""
    miss: Kept[float]
    """The largest recent squared error of the advice's forecast."""
    broken: Kept[Vector]
    """For how many more steps each row counts as one that the baseline cannot keep."""
    outside: Kept[Vector]
    """Whether the baseline was past each row at the last step."""
    alert: Kept[int]
    """For how many more steps a danger is taken to last, or to come back."""
    seen: Kept[Vector]
    """The last disturbance, less any part that no forecast covers."""
    corrected: Matrix
    """What the advice expects."""
    headroom: Matrix
    """(leads, rows): the constraint slack, bound - sign x, on the fallback's predicted path."""
    headroom_after: Matrix
    independent: Matrix
    aligned: Matrix
    radius: Matrix
    extent: float
    """The value of `recent.extent` for which the three above were found."""
    centre: Vector
    error: Vector
    normal: Vector
    first: Vector

    def __init__(self, system: LinearSystem, K: Matrix, horizon: int, corrected: Matrix) -> None:
        self.corrected, self.seen = corrected, np.zeros(system.n)
        self.recent, self.path = RecentRange(system.n), FallbackPath(system)
        self.E, self.M, self.M_inverse = system.E, system.M, read_only(np.linalg.inv(system.M))
        self.weights = read_only(system.P.diagonal())
        bounds = np.hstack([system.x_max, -system.x_min])
        rows = np.flatnonzero(np.isfinite(bounds).any(axis=0))
        self.states, self.signs = rows % system.n, np.where(rows < system.n, 1.0, -1.0)
        self.bounds = read_only(bounds[:, rows])

        def powers(A: Matrix) -> Cube:
            found = [np.eye(system.n)[self.states] * self.signs[:, None]]
            for _ in range(max(horizon, USUAL_LEADS) - 1):
                found.append(found[-1] @ A)
            return np.array(found)

        effect = powers(system.A - system.B @ K) @ system.B
        matters = (np.abs(effect) > SETTLED * np.abs(effect).max(axis=0)).any(axis=(1, 2))
        self.effect = read_only(effect[: 1 + np.flatnonzero(matters).max(initial=0)])
        self.most_effect = read_only(np.abs(self.effect).sum(axis=2).max(axis=0))
        # Only a schedule brings danger from further ahead.
        leads = len(effect) if len(bounds) > 1 else len(self.effect)
        response = powers(system.F)[:leads]
        self.spread = read_only(np.cumsum(response**2, axis=0))
        self.build_up = read_only(np.cumsum(np.abs(response), axis=0) ** 2)
        with np.errstate(all="ignore"):
            self.powers = read_only(powers(system.A)[:leads])
            pull = self.powers @ system.B
            relief = -np.cumsum(np.sum(greatest_effect(-pull, system), axis=2), axis=0)
        self.relief = read_only(np.vstack([np.zeros(len(rows)), relief[:-1]]))

        self.miss, self.broken, self.outside = 0.0, np.zeros(len(rows)), np.ones(len(rows))
        self.headroom, self.independent, self.aligned = (
            np.zeros((leads, len(rows))) for _ in range(3)
        )
        self.radius, self.extent, self.alert = np.zeros((leads, system.n)), np.nan, 0
        self.centre, self.error = np.zeros(system.n), np.zeros(system.n)
        self.normal, self.first = np.zeros(system.m), np.zeros(system.m)
        self.headroom_after = np.zeros_like(self.headroom)
        self.has_input_limits = system.has_input_limits

    @kernel
    def foresee(self, now: StepContext, x: Vector, move: Move, first: Vector, out: Matrix) -> bool:
        """Write the headroom if the fallback follows the input `first`. False if it is clipped."""
        if self.extent != self.recent.extent:
            self.find_margins()
        states, signs, state = self.states, self.signs, self.path.state
        phase, within = now.step % len(self.bounds), True
        self.path.start(x, move.fallback, first)
        for lead in range(len(out)):
            self.recent.centre(self.radius[lead], self.centre)
            within &= self.path.step(self.centre)
            phase = phase + 1 if phase + 1 < len(self.bounds) else 0
            headroom, bounds = out[lead], self.bounds[phase]
            for row in range(len(states)):
                headroom[row] = bounds[row] - signs[row] * state[states[row]]
        return within

    @kernel
    def find_margins(self) -> None:
        """Write `radius`, `independent` and `aligned` from the recent range of the disturbances."""
        self.extent = self.recent.extent
        for lead in range(len(self.radius)):
            radius = self.radius[lead]
            self.recent.radius(lead + 1, radius)
            for row in range(len(self.states)):
                self.independent[lead, row] = weighted_norm(self.spread[lead, row], radius)
                self.aligned[lead, row] = weighted_norm(self.build_up[lead, row], radius)

    @kernel
    def admit(self, now: StepContext, x: Vector, move: Move) -> None:
        self.foresee(now, x, move, move.fallback, self.headroom[: len(self.effect)])
        size = squares(self.weights, self.radius[len(self.effect) - 1])
        miss = max(self.miss, self.implausibility()) if now.priced else self.miss
        e = math.sqrt(miss / size) if miss < size else 1.0 * (miss > 0.0)
        # The length of a move that costs as much as the baseline's dearest recent step.
        usual_length = math.sqrt(
            move.dearest_step / bilinear(move.direction, self.M, move.direction)
        )
        held_back = move.reach < move.distance
        danger = held_back and self.in_danger(move.direction)
        self.alert = USUAL_LEADS if danger else max(self.alert - 1, 0)
        if held_back and self.alert:
            # Meeting a limit at the last moment is dear, so good advice may overdraw for it.
            move.reach = max(move.reach, min(math.sqrt(1.0 - e) * usual_length, move.distance))
        weight = e**2 if move.distance <= usual_length else 1.0

        effect, direction, reach = self.effect, move.direction, move.reach
        for row in range(len(self.states)):
            at_limit = self.broken[row] > 0.0 or now.priced
            a, b = (2.0 * e - 1.0, 0.0) if at_limit else (1.0 - weight, weight)
            for lead in range(len(effect)):
                margin = a * self.independent[lead, row] + b * self.aligned[lead, row]
                headroom = max(self.headroom[lead, row] - margin, 0.0)
                if not reach * self.most_effect[row] <= headroom:
                    rise = dot(effect[lead, row], direction)
                    reach = headroom / rise if reach * rise > headroom else reach
        move.reach = reach
        doubtful = (e if now.priced else weight) == 1.0
        if doubtful and self.has_input_limits and not self.comes_back(now, x, move):
            move.reach = 0.0

    @kernel
    def implausibility(self) -> float:
        """Return the squared distance by which the forecast leaves what disturbances could do.

        That is an error which is known before it happens, as when a forecast changes its unit.
        """
        largest, recent = 0.0, self.recent
        for lead in range(len(self.corrected)):
            excess = 0.0
            for i in range(len(self.seen)):
                change = abs(dot(self.E[i], self.corrected[lead]) - self.seen[i])
                possible = min(recent.high[i] - recent.low[i], (lead + 1) * recent.change[i])
                excess += self.weights[i] * max(change - possible, 0.0) ** 2
            largest = max(largest, excess)
        return largest

    @kernel
    def comes_back(self, now: StepContext, x: Vector, move: Move) -> bool:
        """Tell whether the fallback keeps the margins, though input limits may slow it down."""
        combine(move.fallback, move.reach, move.direction, self.first)
        if self.foresee(now, x, move, self.first, self.headroom_after):
            return True
        self.foresee(now, x, move, move.fallback, self.headroom)
        for lead in range(len(self.headroom)):
            for row in range(len(self.states)):
                needed = min(self.independent[lead, row], self.headroom[lead, row])
                if self.headroom_after[lead, row] < needed and not self.broken[row]:
                    return False
        return True

    @kernel
    def in_danger(self, direction: Vector) -> bool:
        """Tell whether a limit will be broken even under favourable disturbances.

        Only a violation that a move along `direction` would lessen counts.
        """
        for lead in range(len(self.effect)):
            for row in range(len(self.states)):
                helps = dot(self.effect[lead, row], direction) < 0.0
                if helps and self.headroom[lead, row] + self.independent[lead, row] < 0.0:
                    return True
        return False

    @kernel
    def avert(self, now: StepContext, x: Vector, move: Move, u: Vector) -> None:
        """Act on a breach that even favourable disturbances would bring, once it cannot wait."""
        if len(self.headroom) > len(self.effect):
            self.foresee(now, x, move, move.fallback, self.headroom)
        for lead in range(len(self.headroom)):
            for row in range(len(self.states)):
                margin = self.independent[lead, row]
                if self.headroom[lead, row] + margin < 0.0 and self.relief[lead, row] > -np.inf:
                    bound = self.bounds[(now.step + lead + 1) % len(self.bounds), row]
                    self.make_room(lead, row, bound - margin, x, move.proposed, u)

    @kernel
    def make_room(
        self, lead: int, row: int, bound: float, x: Vector, proposed: Vector, u: Vector
    ) -> None:
        """Move u by the least, in the norm of M, that lets the best later inputs keep a bound.

        This is a projection onto a half-space. It lowers the row by no more than the proposal
        would.
        """
        path, normal, following = self.path, self.normal, self.error
        self.recent.centre(self.radius[lead], self.centre)
        advance(path.A, x, path.B, u, path.drift, following)
        excess = dot(self.powers[lead, row], following) + self.relief[lead, row] - bound
        for later in range(lead + 1):
            excess += dot(self.powers[later, row], self.centre)
            excess += dot(self.powers[later, row], path.drift) if later < lead else 0.0
        offered = 0.0
        for j in range(len(u)):
            normal[j] = dot(self.powers[lead, row], path.B[:, j])
            offered += normal[j] * (u[j] - proposed[j])
        if excess > 0.0 and offered > 0.0:
            length = min(excess, offered) / bilinear(normal, self.M_inverse, normal)
            add_product(-length, self.M_inverse, normal, u)

    @kernel
    def observe(self, last: Transition) -> None:
        self.recent.add(last.w, last.measured)
        if last.measured:
            copy(last.w, self.seen)
            if last.revealed:  # A filter's loads are planned for, and so they are no error.
                combine(last.w, -1.0, last.lasting, self.seen)
                add_product(1.0, self.E, last.channels, self.seen)
            copy(self.seen, self.error)
            add_product(-1.0, self.E, last.expected, self.error)
            miss = squares(self.weights, self.error)
            self.miss = max((1.0 - GAIN) * self.miss, miss if miss < 1e300 else 1e300)

    @kernel
    def note_baseline(self, now: StepContext, shadow: Vector) -> None:
        bounds = self.bounds[now.step % len(self.bounds)]
        for row in range(len(bounds)):
            outside = self.signs[row] * shadow[self.states[row]] > bounds[row]
            # A start beyond the limit, or a wild reading, does not show what the baseline can keep.
            if outside and not self.outside[row] and self.recent.latest[0] < np.inf:
                self.broken[row] = MEMORY
            self.broken[row], self.outside[row] = max(self.broken[row] - 1.0, 0.0), outside
