"""Bring values at any times to a grid of steps. Times are ticks: int64 microseconds since 1970."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trustmpc.arrays import Matrix, Vector

Ticks: TypeAlias = NDArray[np.int64]
Kind: TypeAlias = Literal["level", "mean", "energy"]
"""A value at an instant, the mean over a period, or the sum over a period."""

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NO_TIME = np.iinfo(np.int64).min  # What NumPy stores for NaT.
JITTER = 0.2  # A stamp this close to a step, as a share of the step, belongs to it.
_RUN = 8  # So many equal strides in a row are a feed's step. Holes hardly ever fall so evenly.


@dataclass(frozen=True, eq=False)
class Grid:
    """`length` stamps, `step` apart from `start`, or as `uneven` lists them for local days."""

    start: int
    step: int
    length: int
    uneven: Ticks | None = None

    @cached_property
    def ticks(self) -> Ticks:
        """Every stamp."""
        return self.stamp(np.arange(self.length))

    def stamp(self, steps: Ticks) -> Ticks:
        """The stamps of these steps."""
        return self.start + self.step * steps if self.uneven is None else self.uneven[steps]

    def nearest(self, ticks: Ticks) -> Ticks:
        """The step that is nearest to each stamp."""
        if self.uneven is None:
            return (ticks - self.start + self.step // 2) // self.step
        return np.searchsorted(self.uneven[:-1], ticks - self.step // 2)

    def edges(self, ending: bool) -> Ticks:
        """The start of every step and the end of the last, if stamps are `ending` or not."""
        ticks, step = self.ticks, self.step
        return np.r_[ticks[0] - step, ticks] if ending else np.r_[ticks, ticks[-1] + step]


def distinct(ticks: Ticks) -> Ticks:
    """The stamps in order, each once. `np.unique` hashes, which is far slower on ordered data."""
    ordered = np.sort(ticks[ticks != NO_TIME], kind="stable")
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) > 0]


def usual_stride(strides: Ticks, default: int) -> int:
    """The commonest of some positive strides, seen through any jitter."""
    if not strides.size or (strides == strides[0]).all():
        return int(strides[0]) if strides.size else default
    lengths, counts = np.unique(strides, return_counts=True)
    commonest = int(lengths[np.argmax(counts)])
    if not (lengths % commonest).any():
        return commonest
    middle = float(np.quantile(strides, 0.5, method="lower"))
    middle = float(strides[np.abs(strides - middle) <= 2 * JITTER * middle].mean())
    for unit in (DAY, HOUR, MINUTE, SECOND, SECOND // 10, SECOND // 100, SECOND // 1000):
        if abs(round(middle / unit) * unit - middle) < 0.01 * middle:
            return round(middle / unit) * unit
    return round(middle)


def local_steps(ticks: Ticks, default: int, at_ends: int = _RUN) -> Ticks:
    """The feed's step at each stride, which a hole does not widen. Its ends may cut a run short."""
    strides = np.diff(ticks)
    if len(strides) >= _RUN and strides[0] > 0 and (strides == strides[0]).all():
        return strides
    breaks = np.abs(np.diff(strides)) > JITTER * np.abs(strides[1:])
    starts = np.r_[0, np.flatnonzero(breaks) + 1]
    lengths = np.diff(starts, append=len(strides))
    steady = lengths >= _RUN
    steady[[0, -1]] = lengths[[0, -1]] >= at_ends
    steady &= strides[starts] > 0
    if not steady.any():
        return np.full_like(strides, default)
    latest = np.maximum.accumulate(np.where(steady, np.arange(len(starts)), np.argmax(steady)))
    return np.where(
        np.repeat(steady, lengths), strides, np.repeat(strides[starts[latest]], lengths)
    )


def periods(ticks: Ticks, default: int, ending: bool) -> Ticks:
    """How long each value's period is. Stamps rise, but for a jump back at each new issue."""
    if ending:
        return periods(-ticks[::-1], default, False)[::-1]
    if len(ticks) < 2:
        return np.full_like(ticks, default)
    strides, steps = np.diff(ticks), local_steps(ticks, default, at_ends=3)
    lengths = np.where((strides > 0) & (strides <= (1 + JITTER) * steps), strides, steps)
    return np.r_[lengths, lengths[-1]]


class Blend:
    """A sparse map from values at sorted `ticks`, each for a period of its own, to a grid.

    Periods are averaged over each step by their overlap with it. Levels no finer than the grid are
    interpolated instead, but never over a hole. Step `steps[i]` takes `weights[i]` of the value
    `targets[i]`. `ending` tells of the values' stamps and of the grid's whether they end a period.
    """

    def __init__(
        self, ticks: Ticks, lengths: Ticks, grid: Grid, ending: tuple[bool, bool], kind: Kind
    ) -> None:
        self.length, stamps, edges = grid.length, grid.ticks, grid.edges(ending[1])
        points = (lengths >= (1 - JITTER) * grid.step) & (kind == "level")
        spans = np.flatnonzero(~points)
        low = ticks[spans] - ending[0] * lengths[spans]
        high = low + lengths[spans]
        first = np.maximum(np.searchsorted(edges, low, "right") - 1, 0)
        counts = np.maximum(np.minimum(np.searchsorted(edges, high), grid.length) - first, 0)
        span = np.repeat(np.arange(len(spans)), counts)
        steps = np.arange(len(span)) + (first + counts - np.cumsum(counts))[span]
        overlap = np.minimum(high[span], edges[steps + 1]) - np.maximum(low[span], edges[steps])
        real = overlap > JITTER * np.minimum(lengths[spans][span], grid.step)
        entries = [(steps[real], spans[span[real]], overlap[real] / grid.step)]
        self.averaged = int(real.sum())
        if points.any():
            free = np.flatnonzero(np.bincount(steps[real], minlength=grid.length) == 0)
            left = np.maximum(np.searchsorted(ticks, stamps[free], "right") - 1, 0)
            past = stamps[free] - ticks[left]
            entries.append((free[past == 0], left[past == 0], np.ones((past == 0).sum())))
            free, left, past = (values[past > 0] for values in (free, left, past))
            right = np.minimum(left + 1, len(ticks) - 1)
            width = ticks[right] - ticks[left]
            near = (past < width) & (width <= (1 + JITTER) * lengths[right if ending[0] else left])
            share = past[near] / width[near]
            entries += [(free[near], left[near], 1 - share), (free[near], right[near], share)]
        self.steps, self.targets, self.weights = map(np.concatenate, zip(*entries, strict=True))

    def __call__(self, values: Vector) -> Vector:
        """Blend a value for each entry. An average skips NaN; interpolation needs both ends."""
        skipped = np.isnan(values)
        skipped[self.averaged :] = False
        weights = np.where(skipped, 0.0, self.weights)
        total = np.bincount(self.steps, weights, self.length)
        blended = np.bincount(self.steps, weights * np.where(skipped, 0.0, values), self.length)
        return blended / np.where(total > 0, total, np.nan)

    def as_known(
        self, target_of: Ticks, known_from: Ticks, values: Vector, leads: int, scale: Vector
    ) -> Matrix:
        """Return, as [t, j], what was known at step t about step t + j, times that step's `scale`.

        Rows are sorted by target and then by the step from which they are known. The latest known
        row is looked up for each target first, and only then are targets blended.
        """
        result = np.full((self.length, leads), np.nan)
        keys = target_of * (self.length + 1) + known_from
        floor = self.targets * (self.length + 1)
        for lead in range(min(leads, self.length)):
            latest = np.searchsorted(keys, floor + self.steps - lead, "right") - 1
            known = (latest >= 0) & (keys[latest] >= floor)
            blended = self(np.where(known, values[latest], np.nan)) * scale
            result[: self.length - lead, lead] = blended[lead:]
        return result


def resample(
    ticks: Ticks, values: Vector, grid: Grid, ending: bool = False, kind: Kind = "level"
) -> Vector:
    """Return a value for each step of the grid, and NaN where none is known.

    >>> ticks, values = np.array([0, 20, 40]), np.array([2.0, 4.0, 8.0])
    >>> for kind in ("level", "mean", "energy"):
    ...     print(resample(ticks, values, Grid(0, 10, 6), kind=kind))
    [ 2.  3.  4.  6.  8. nan]
    [2. 2. 4. 4. 8. 8.]
    [1. 1. 2. 2. 4. 4.]
    """
    lengths = periods(ticks, usual_stride(np.diff(ticks), grid.step), ending)
    blend = Blend(ticks, lengths, grid, (ending, ending), kind)
    if kind == "energy":
        return blend((values / lengths)[blend.targets]) * np.diff(grid.edges(ending))
    return blend(values[blend.targets])
