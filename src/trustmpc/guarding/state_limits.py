"""The safety filter for state limits."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import add_product, advance, bilinear, combine, copy, dot
from trustmpc.compiled.algebra import weighted_squares as squares
from trustmpc.guarding.recent import FADE, RecentRange
from trustmpc.guarding.safety import Move, Rollout, SafetyFilter, greatest_effect
from trustmpc.stepping import StepContext, Transition
from trustmpc.system import LinearSystem

# An input's effect is followed until it is below this share of its largest, for at most so many
# steps or the horizon.
SETTLED, USUAL_LEADS = 0.1, 24
# Half of the room is used at first, and all of it once this many disturbances have been seen.
WARM_UP = 20
# The advice's largest squared error shrinks by this factor at each step.
FORGIVING = 0.97
# Margins are wider by up to this share for advice that errs, even where disturbances are white.
WARY = 0.6
# A move from which limited inputs come back too slowly is halved at most this often.
HALVINGS = 4
# A danger is taken to last, or to come back, for this many steps.
ALERT = 24
# A limit that the baseline broke is taken to be one that it cannot keep, for this many steps.
MEMORY = round(1 / FADE)


class StateLimits(SafetyFilter):
    """Keeps a margin to each limit, for disturbances like the recent ones.

    Where the baseline itself breaks a limit, a margin would forbid the very plans that keep it.
    There it shrinks with the advice's errors, and is negative for advice that has made none.
    So it does under prices, since the saving comes from going to the limits.

    Each limit is a row: sign x[state] <= bound.
    """

    saved = Saved(
        "state_limits", recent="state_limits", transient=("broken", "outside"), costs=("miss",)
    )

    recent: RecentRange
    rollout: Rollout
    E: Matrix
    M: Matrix
    M_inverse: Matrix
    has_input_limits: bool
    weights: Vector
    states: Integers
    signs: Vector
    bounds: Matrix
    """(schedule, rows)."""
    spread: Cube
    build_up: Cube
    """(leads, rows, n): times the squared radii, the squared margin if white, and if smooth."""
    effect: Cube
    """(leads that matter, rows, m): what the next input does, with the fallback after it."""
    most_effect: Vector
    powers: Cube
    """(leads, rows, n): the rows of A^lead."""
    relief: Matrix
    """(leads, rows): the least that all inputs after the next can add. Minus infinity is usual."""
    miss: Kept[float]
    """The advice's largest squared error of late."""
    broken: Kept[Vector]
    """For how many more steps each row counts as one that the baseline cannot keep."""
    outside: Kept[Vector]
    alert: Kept[int]
    room: Matrix
    """(leads, rows): how far within each limit the fallback stays, under typical disturbances."""
    room_after: Matrix
    margin: Matrix
    wider: Matrix
    """What is added to the margin for advice that errs, as it will test that again and again."""
    radius: Matrix
    extent: float
    """That of the recent disturbances for which the three above were found."""
    centre: Vector
    error: Vector
    normal: Vector
    first: Vector

    def __init__(self, system: LinearSystem, K: Matrix, horizon: int) -> None:
        self.recent, self.rollout = RecentRange(system.n), Rollout(system)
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
        self.room, self.margin, self.wider = (np.zeros((leads, len(rows))) for _ in range(3))
        self.radius, self.extent, self.alert = np.zeros((leads, system.n)), np.nan, 0
        self.centre, self.error = np.zeros(system.n), np.zeros(system.n)
        self.normal, self.first = np.zeros(system.m), np.zeros(system.m)
        self.room_after, self.has_input_limits = np.zeros_like(self.room), system.has_input_limits

    @kernel
    def foresee(self, now: StepContext, x: Vector, move: Move, first: Vector, out: Matrix) -> bool:
        """Write each lead's room if the fallback follows `first`. Tell if it is never clipped."""
        if self.extent != self.recent.extent:
            self.find_margins()
        states, signs, state = self.states, self.signs, self.rollout.state
        phase, within = now.step % len(self.bounds), True
        self.rollout.start(x, move.fallback, first)
        for lead in range(len(out)):
            self.recent.centre(self.radius[lead], self.centre)
            within &= self.rollout.step(self.centre)
            phase = phase + 1 if phase + 1 < len(self.bounds) else 0
            room, bounds = out[lead], self.bounds[phase]
            for row in range(len(states)):
                room[row] = bounds[row] - signs[row] * state[states[row]]
        return within

    @kernel
    def find_margins(self) -> None:
        """The effects of white disturbances add up in squares, and those of smooth ones in full."""
        smoothness, self.extent = self.recent.smoothness(self.weights), self.recent.extent
        for lead in range(len(self.margin)):
            radius = self.radius[lead]
            self.recent.radius(lead + 1, radius)
            for row in range(len(self.states)):
                white = math.sqrt(squares(self.spread[lead, row], radius))
                smooth = math.sqrt(squares(self.build_up[lead, row], radius))
                self.margin[lead, row] = white
                self.wider[lead, row] = WARY * white + smoothness * (smooth - white)

    @kernel
    def admit(self, now: StepContext, x: Vector, move: Move) -> None:
        self.foresee(now, x, move, move.fallback, self.room[: len(self.effect)])
        # The advice's recent error, as a share of what disturbances vary by.
        size = squares(self.weights, self.radius[len(self.effect) - 1])
        erring = math.sqrt(self.miss / size) if self.miss < size else 1.0 * (self.miss > 0.0)
        held_back = move.reach < move.distance
        self.alert = (
            ALERT if held_back and self.in_danger(move.direction) else max(self.alert - 1, 0)
        )
        usual = math.sqrt(move.dearest_step / bilinear(move.direction, self.M, move.direction))
        if held_back and self.alert:
            # Meeting a limit at the last moment is dear, and advice with a record may do better.
            move.reach = max(move.reach, min(math.sqrt(1.0 - erring) * usual, move.distance))
        # A false forecast moves the plant before its step comes and spoils the record.
        suspicion = erring**2 if move.distance <= usual else 1.0

        share = min(0.5 + 0.5 * self.recent.samples / WARM_UP, 1.0)
        effect, direction, reach = self.effect, move.direction, move.reach
        for row in range(len(self.states)):
            rides = self.broken[row] > 0.0 or now.priced
            caution, wary = (2.0 * erring - 1.0, 0.0) if rides else (1.0, suspicion)
            for lead in range(len(effect)):
                margin = caution * self.margin[lead, row] + wary * self.wider[lead, row]
                room = share * max(self.room[lead, row] - margin, 0.0)
                if not reach * self.most_effect[row] <= room:
                    rise = dot(effect[lead, row], direction)
                    reach = room / rise if reach * rise > room else reach
        move.reach = reach
        if suspicion == 1.0 and self.has_input_limits and not now.priced:
            for _ in range(HALVINGS):
                if self.comes_back(now, x, move):
                    return
                move.reach *= 0.5
            move.reach = 0.0

    @kernel
    def comes_back(self, now: StepContext, x: Vector, move: Move) -> bool:
        """Tell whether the fallback keeps the margins, though input limits may slow it down."""
        combine(move.fallback, move.reach, move.direction, self.first)
        if self.foresee(now, x, move, self.first, self.room_after):
            return True
        self.foresee(now, x, move, move.fallback, self.room)
        for lead in range(len(self.room)):
            for row in range(len(self.states)):
                needed = min(self.margin[lead, row], self.room[lead, row])
                if self.room_after[lead, row] < needed and not self.broken[row]:
                    return False
        return True

    @kernel
    def in_danger(self, direction: Vector) -> bool:
        """Tell whether even kind disturbances would bring a breach, which `direction` lessens."""
        for lead in range(len(self.effect)):
            for row in range(len(self.states)):
                helps = dot(self.effect[lead, row], direction) < 0.0
                if helps and self.room[lead, row] + self.margin[lead, row] < 0.0:
                    return True
        return False

    @kernel
    def avert(self, now: StepContext, x: Vector, move: Move, u: Vector) -> None:
        """Act on a breach that even kind disturbances would bring, once it cannot wait."""
        if len(self.room) > len(self.effect):
            self.foresee(now, x, move, move.fallback, self.room)
        for lead in range(len(self.room)):
            for row in range(len(self.states)):
                margin = self.margin[lead, row]
                if self.room[lead, row] + margin < 0.0 and self.relief[lead, row] > -np.inf:
                    bound = self.bounds[(now.step + lead + 1) % len(self.bounds), row]
                    self.make_room(lead, row, bound - margin, x, move.proposed, u)

    @kernel
    def make_room(
        self, lead: int, row: int, bound: float, x: Vector, proposed: Vector, u: Vector
    ) -> None:
        """Move u by the least that lets the best later inputs keep a bound.

        It goes no further that way than the proposal does.
        """
        rollout, normal, following = self.rollout, self.normal, self.error
        self.recent.centre(self.radius[lead], self.centre)
        advance(rollout.A, x, rollout.B, u, rollout.drift, following)
        excess = dot(self.powers[lead, row], following) + self.relief[lead, row] - bound
        for later in range(lead + 1):
            excess += dot(self.powers[later, row], self.centre)
            excess += dot(self.powers[later, row], rollout.drift) if later < lead else 0.0
        offered = 0.0
        for j in range(len(u)):
            normal[j] = dot(self.powers[lead, row], rollout.B[:, j])
            offered += normal[j] * (u[j] - proposed[j])
        if excess > 0.0 and offered > 0.0:
            length = min(excess, offered) / bilinear(normal, self.M_inverse, normal)
            add_product(-length, self.M_inverse, normal, u)

    @kernel
    def observe(self, last: Transition) -> None:
        self.recent.add(last.w, last.measured)
        if last.measured:
            copy(last.w, self.error)
            if last.revealed:  # A filter's loads are planned for, and so they are no error.
                combine(last.w, -1.0, last.lasting, self.error)
                add_product(1.0, self.E, last.channels, self.error)
            add_product(-1.0, self.E, last.expected, self.error)
            miss = squares(self.weights, self.error)
            self.miss = max(FORGIVING * self.miss, miss if miss < 1e300 else 1e300)

    @kernel
    def note_baseline(self, now: StepContext, shadow: Vector) -> None:
        bounds = self.bounds[now.step % len(self.bounds)]
        for row in range(len(bounds)):
            outside = self.signs[row] * shadow[self.states[row]] > bounds[row]
            # A start beyond the limit, or a wild reading, does not show what the baseline can keep.
            if outside and not self.outside[row] and self.recent.latest[0] < np.inf:
                self.broken[row] = MEMORY
            self.broken[row], self.outside[row] = max(self.broken[row] - 1.0, 0.0), outside
