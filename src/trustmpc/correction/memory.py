"""What is kept until the actuals come and are final: recent steps, and the regressions' samples."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import copy, fill
from trustmpc.correction.constants import GOLDEN

# An actual may come this many periods late, and at least this many steps.
LATE_PERIODS, LATE_STEPS = 3, 200
# Leads share their weights in groups, each reaching about this many times as far as the last.
GROUP_GROWTH = 1.9
# So many samples of a group can wait for late actuals. A prime does not divide the period.
WAITING = 29

# The state of a step's actual. One that has ARRIVED may be held back, and a REVISED one never is.
UNKNOWN, ARRIVED, LEARNED, REVISED = 0.0, 1.0, 2.0, 3.0
# The first entry of a sample is the step that it predicts, or this if there is no sample.
EMPTY = -1.0


def max_delay_of(period: int) -> int:
    return max(LATE_PERIODS * period, LATE_STEPS)


def group_ends(horizon: int) -> Integers:
    """Return the lead before which each group ends: 1, 2, 4, 7, 13 and 24 for a horizon of 24."""
    count = 1 + math.ceil(math.log(horizon, GROUP_GROWTH))
    return np.unique(np.geomspace(1, horizon, count).round()).astype(np.int64)


class StepLog(Part):
    """The recent steps, in rings whose row for step t is t modulo their length."""

    saved = Saved("log")

    mask: int
    """Their length is a power of two, so that row is t & mask: a division would be slow."""
    actuals: Kept[Matrix]
    states: Kept[Matrix]
    cleaned: Kept[Matrix]
    """Each learned actual, less its level and any spike. NaN if it cannot be revised."""
    expected: Kept[Matrix]
    """What the past alone predicted of each actual, or NaN."""
    forecasts: Kept[Matrix]
    """The last forecast of each actual, by each source, as it was given."""

    def __init__(self, channels: int, pairs: int, steps: int) -> None:
        steps = 1 << (steps - 1).bit_length()
        self.mask = steps - 1
        self.actuals, self.cleaned, self.expected = np.full((3, steps, channels), np.nan)
        self.states = np.full((steps, channels), UNKNOWN)
        self.forecasts = np.full((steps, pairs), np.nan)

    @kernel
    def clear(self, start: int, stop: int) -> None:
        """Make room for some new steps."""
        for step in range(max(start, stop - len(self.states)), stop):
            row = step & self.mask
            fill(self.states[row], UNKNOWN)
            fill(self.actuals[row], np.nan)
            fill(self.expected[row], np.nan)
            fill(self.forecasts[row], np.nan)

    @kernel
    def settled(self, step: int, c: int) -> float:
        """Return a recent step's actual, or NaN if it has not come or is still held back."""
        row = step & self.mask
        return np.nan if self.states[row, c] == ARRIVED else self.actuals[row, c]

    @kernel
    def learned(self, step: int, now: int, c: int) -> float:
        """Return a step's actual if it has been learned and is still in the ring, or else NaN."""
        known = 0 <= now - step < len(self.states) and self.states[step & self.mask, c] == LEARNED
        return self.actuals[step & self.mask, c] if known else np.nan


class Queue(Part):
    """Holds samples. Each is the step that it predicts, its features, and the predictions made.

    At each step a group of leads queues one sample, which is due when the group's last lead has
    passed. If its actual has not come by then, it moves to `waiting`, if there is room.
    """

    saved = Saved("queue")

    ends: Integers
    starts: Integers
    """Where each group's ring of queued samples starts."""
    queued: Kept[Cube]
    waiting: Kept[Cube]

    def __init__(self, channels: int, horizon: int, width: int) -> None:
        self.ends = group_ends(horizon)
        self.starts = np.cumsum(self.ends) - self.ends
        empty = np.append(EMPTY, np.zeros(width - 1))
        self.queued = np.tile(empty, (channels, self.ends.sum(), 1))
        self.waiting = np.tile(empty, (channels, WAITING * len(self.ends), 1))

    @kernel
    def turn(self, step: int) -> float:
        """Return which of its leads each group samples at a step, as a share in [0, 1)."""
        return step * GOLDEN - math.floor(step * GOLDEN)

    @kernel
    def keep_waiting(self, c: int, group: int, step: int, sample: Vector, oldest: int) -> None:
        """Hold a sample, unless its place is taken by one for step `oldest` or later."""
        place = self.waiting[c, group * WAITING + step % WAITING]
        if place[0] < oldest:
            copy(sample, place)

    @kernel
    def drop(self, c: int, first: int) -> None:
        """Drop a channel's samples for step `first` and later."""
        for samples in (self.queued[c], self.waiting[c]):
            for i in range(len(samples)):
                samples[i, 0] = EMPTY if samples[i, 0] >= first else samples[i, 0]


class Revisions(Part):
    """Tells how long to hold a new actual back, in case it is a placeholder that will be revised.

    A single large revision, or several in the same step, may be an accident and changes nothing. A
    second one within `memory` + 2 `delay` steps shows a habit. For that many steps from then on,
    each new actual is learned only once it has been revised, or is `delay` steps old.
    """

    saved = Saved("revisions")

    memory: int
    latest: Kept[Integers]
    """The step in which the latest large revision came."""
    delay: Kept[Integers]
    """How many steps late the recent ones came, at most."""
    until: Kept[Integers]
    """The step before which first values are provisional."""

    def __init__(self, channels: int, memory: int) -> None:
        self.memory = memory
        self.latest, self.delay, self.until = (np.zeros(channels, np.int64) for _ in range(3))

    @kernel
    def add(self, c: int, now: int, ago: int) -> None:
        """Note that in step `now` the actual of `ago` steps before was changed by much."""
        recent = self.latest[c] > 0 and now - self.latest[c] <= self.memory + 2 * self.delay[c]
        self.delay[c] = max(ago, self.delay[c]) if recent else ago
        if recent and now > self.latest[c]:
            self.until[c] = now + self.memory + 2 * self.delay[c]
        self.latest[c] = now

    @kernel
    def wait(self, c: int, now: int) -> int:
        """Return the age, in steps, at which an actual that has not been revised is learned."""
        return self.delay[c] if now < self.until[c] else 0
