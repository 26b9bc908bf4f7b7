"""Bring a forecast to the actuals' steps, using only what was known at each of them."""

from dataclasses import dataclass

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.io.grid import JITTER, Grid
from trustmpc.io.records import Track
from trustmpc.io.stamps import Ticks


@dataclass(frozen=True)
class Blend:
    """A sparse map: step `steps[i]` takes `weights[i]` of the forecast for `targets[i]`."""

    steps: Ticks
    targets: Ticks
    weights: Vector
    length: int
    averages: bool

    def __call__(self, values: Vector) -> Vector:
        """Blend a value for each entry. An average skips NaN; interpolation needs both ends."""
        weights = self.weights
        if self.averages:
            weights, values = weights * ~np.isnan(values), np.nan_to_num(values)
        total = np.bincount(self.steps, weights, self.length)
        blended = np.bincount(self.steps, weights * values, self.length)
        return blended / np.where(total > 0, total, np.nan)


def _blend(targets: Ticks, stride: int, grid: Grid, ending: bool) -> Blend:
    """Average targets that are finer than the grid. Interpolate others, but never over a hole."""
    if stride < (1 - JITTER) * grid.step:
        steps = (targets - grid.start + ending * (grid.step - 1)) // grid.step
        used = np.flatnonzero((steps >= 0) & (steps < grid.length))
        return Blend(steps[used], used, np.ones(len(used)), grid.length, averages=True)
    ticks = grid.ticks
    left = np.maximum(np.searchsorted(targets, ticks, "right") - 1, 0)
    right = np.minimum(left + 1, len(targets) - 1)
    width, past = targets[right] - targets[left], ticks - targets[left]
    exact = np.flatnonzero(past == 0)
    between = np.flatnonzero((past > 0) & (past < width) & (width <= (1 + JITTER) * stride))
    share = past[between] / width[between]
    return Blend(
        np.r_[exact, between, between],
        np.r_[left[exact], left[between], right[between]],
        np.r_[np.ones(len(exact)), 1 - share, share],
        grid.length,
        averages=False,
    )


def plain_forecast(track: Track, stride: int, grid: Grid, ending: bool) -> Vector:
    """Return one forecast for each step, (T,). `stride` is the forecast's own step."""
    blend = _blend(track.ticks, stride, grid, ending)
    return blend(track.values[blend.targets])


def issued_forecast(
    track: Track, stride: int, grid: Grid, ending: bool, wait: int, out: Matrix
) -> None:
    """Write to `out[t, j]` what was known at step t about step t + j.

    An issue is known at the steps whose stamp is `wait` ticks or more after its issue time. The
    latest known issue is looked up for each target first, and only then are targets blended.
    """
    targets, target_of = np.unique(track.ticks, return_inverse=True)
    blend = _blend(targets, stride, grid, ending)
    known_from = np.clip(-((grid.start - track.issued - wait) // grid.step), 0, grid.length)
    # Rows are sorted by target and then by issue, so one search on this key finds the latest.
    keys = target_of * (grid.length + 1) + known_from
    floor = blend.targets * (grid.length + 1)
    for lead in range(min(out.shape[1], grid.length)):
        latest = np.searchsorted(keys, floor + blend.steps - lead, "right") - 1
        known = (latest >= 0) & (keys[latest] >= floor)
        out[: grid.length - lead, lead] = blend(np.where(known, track.values[latest], np.nan))[
            lead:
        ]
