"""Bring values at any times to a grid of steps."""

from typing import Literal, TypeAlias

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.timeline.steps import JITTER, Grid, Ticks, periods, usual_stride

Kind: TypeAlias = Literal["level", "mean"]
"""A value at an instant, or the mean over a period."""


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


def period_means(ticks: Ticks, values: Vector, starts: Ticks, step: int) -> Vector:
    """Return the mean over each step of values that hold over their periods, or NaN for none.

    >>> period_means(np.array([0, 20]), np.array([2.0, 4.0]), np.array([5, 15, 45]), step=10)
    array([ 2.,  3., nan])
    """
    places = (starts - starts.min() + step // 2) // step
    grid = Grid(int(starts.min()), step, int(places.max()) + 1)
    lengths = periods(ticks, usual_stride(np.diff(ticks), step), False)
    blend = Blend(ticks, lengths, grid, (False, False), "mean")
    return blend(values[blend.targets])[places]
