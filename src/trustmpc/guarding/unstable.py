"""Keeps an unstable plant where its limited inputs can still hold it."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import dot
from trustmpc.guarding.holdable import holdable_region
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only

# The plant is kept within this share of the holdable region, which leaves room for noise.
SAFE_SHARE = 0.6
# Advice that has no forecast is not followed past that share, nor outwards past this one: the
# guard prices the way back as if inputs had no limits, and the model may overrate them.
CALM_SHARE = 0.3
# A push up to this share of the region's width can be survived whether it comes or not.
HEDGEABLE = 0.95


class UnstableModes(Part):
    """Judges next states, without their push, by where they put each unstable mode."""

    modes: Matrix
    gains: Matrix
    low: Vector
    high: Vector
    rest: Vector

    def __init__(self, system: LinearSystem, horizon: int) -> None:
        region = holdable_region(system, horizon)
        self.modes, self.gains = read_only(region.modes), read_only(region.forecast_gains)
        self.low, self.high = read_only(region.low), read_only(region.high)
        self.rest = read_only(np.clip(region.modes @ system.reference, region.low, region.high))

    @kernel
    def near_edge(self, guarded: Vector, advised: Vector) -> bool:
        """Tell whether advice that has no forecast should not be followed from here."""
        near = False
        for i in range(len(self.modes)):
            rest = self.rest[i]
            away = dot(self.modes[i], guarded) - rest
            if not self.low[i] <= rest + away / CALM_SHARE <= self.high[i]:
                near |= not abs(dot(self.modes[i], advised) - rest) <= abs(away)
                near |= not self.low[i] <= rest + away / SAFE_SHARE <= self.high[i]
        return near

    @kernel
    def share_that_holds(self, guarded: Vector, advised: Vector, path: Matrix, bet: bool) -> float:
        """Return how far to go from guarded to advised, to hold the plant if `path` comes true.

        Where it can, that also holds the plant if nothing comes. Where it cannot, it goes all
        the way with `bet`, and otherwise not at all.
        """
        share = 0.0
        for i in range(len(self.modes)):
            rest, width = self.rest[i], self.high[i] - self.low[i]
            ahead = dot(self.gains[i], flat(path))
            ours, theirs = dot(self.modes[i], guarded) + ahead, dot(self.modes[i], advised) + ahead
            if not self.low[i] < theirs < self.high[i]:
                return 0.0
            room = (self.high[i] if ours > rest else self.low[i]) - rest
            if abs(ours - rest) <= SAFE_SHARE * abs(room) or ours == theirs:
                continue
            if self.largest_ahead(i, path) >= HEDGEABLE * width:
                return 1.0 if bet else 0.0
            safe_share = max(SAFE_SHARE, abs(ahead) / width)
            if abs(ours - rest) > safe_share * abs(room):
                share = max(share, min((rest + safe_share * room - ours) / (theirs - ours), 1.0))
        return share

    @kernel
    def largest_ahead(self, mode: int, path: Matrix) -> float:
        """Return the most that the rest of a path will weigh on a mode, at any step of it."""
        largest = 0.0
        for lead in range(len(path)):
            largest = max(largest, abs(dot(flat(path[lead:]), self.gains[mode])))
        return largest
