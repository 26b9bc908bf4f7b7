"""One channel's values at their own times, and how they become a value for each step."""

from typing import NamedTuple

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.timeline.resampling import Blend
from trustmpc.timeline.steps import DAY, Grid, Ticks, periods
from trustmpc.timeline.totals import without_falls

_DUSK = 1 / 3  # Solar power is below this share of its peak in the first and last step of a day.


class Track(NamedTuple):
    """One channel's values, none of them NaN, sorted by time and then by issue time."""

    rows: Ticks
    ticks: Ticks
    issued: Ticks
    values: Vector

    def at(self, places: np.ndarray) -> "Track":
        """Return these of its values, by a mask or by their places."""
        return Track(*(field[places] for field in self))


def resampled(track: Track, grid: Grid, ending: bool, energy: bool) -> Track:
    """Average or sum finer rows over each step. A coarser row gives one step, and leaves a gap."""
    own = periods(track.ticks, grid.step, ending)
    blend = Blend(track.ticks, np.minimum(own, grid.step), grid, (ending, ending), "mean")
    steps, first = np.unique(blend.steps, return_index=True)
    values = blend((track.values * (grid.step / own if energy else 1))[blend.targets])
    return Track(track.rows[blend.targets[first]], grid.stamp(steps), 0 * steps, values[steps])


def differenced(
    track: Track, total: bool, grid: Grid, ending: bool, span: Ticks, longest: int
) -> tuple[Track, Ticks]:
    """Return what a total gained in each step, and the stamps of the steps that lack a reading.

    The total is interpolated between readings, so no gain is lost. A value that is no total holds
    until its next row, and its mean over a step is the gain of its integral. `span` has the stamps
    of all channels. Where they pause for more than `longest`, the steps are left out as a gap.
    """
    ticks, resets = track.ticks, np.zeros(len(track.ticks), bool)
    if total:
        sound, curve, resets = without_falls(track.values)
        ticks = ticks[sound]
    else:
        ticks = np.r_[ticks, max(grid.ticks[-1], ticks[-1] + 1)]
        curve = np.r_[0, np.cumsum(track.values * np.diff(ticks) / grid.step)]
    # A total that has a row only at each change stands still before its first and after its last.
    on_steps = np.isin(track.ticks, grid.ticks)
    sparse = total and (on_steps.sum() < 0.9 * (grid.length - 2) or not on_steps.all())
    first, last = span[[0, -1]] if sparse else ticks[[0, -1]]
    margin = grid.step - 1 if sparse else 0
    edges = grid.ticks[(grid.ticks >= first - margin) & (grid.ticks <= last + margin)]
    knots, levels = _with_idle_ends(ticks, curve) if sparse and len(ticks) > 2 else (ticks, curve)
    gains = np.diff(np.interp(edges - ticks[0], knots - ticks[0], levels))
    pause = np.diff(span, append=span[-1])[np.searchsorted(span[1:], edges[:-1], "right")]
    kept = pause <= longest + grid.step
    stamps = (edges[1:] if ending else edges[:-1])[kept]
    rows = track.rows[np.searchsorted(track.ticks[1:], stamps, "right")]
    read = np.isin(edges[:-1], ticks) & np.isin(edges[1:], ticks[: len(resets)][~resets])
    return Track(rows, stamps, 0 * stamps, gains[kept]), stamps[~read[kept]]


def _with_idle_ends(ticks: Ticks, total: Vector) -> tuple[Ticks, Vector]:
    """Add a reading where a total starts to move again, such as solar energy at dawn.

    If a long pause gained no more than the usual time between rows can, it was idle until then.
    """
    strides, gains = np.diff(ticks), np.diff(total)
    usual = int(np.median(strides))
    long = strides > 3 * usual
    idle = np.flatnonzero(long & (gains <= np.quantile(gains[~long], 0.99)))
    woken = ticks[idle + 1] - usual
    return np.insert(ticks, idle + 1, woken), np.insert(total, idle + 1, total[idle])


def taking_turns(tracks: list[Track]) -> list[Track]:
    """Give a register a 0 wherever another one counts, if the two hardly ever count together."""
    if all(np.array_equal(track.ticks, tracks[0].ticks) for track in tracks):
        return tracks
    counting = [track.at(track.values != 0) for track in tracks]

    def idle(track: Track, others: list[Track]) -> list[Track]:
        return [
            other._replace(values=0 * other.values)
            for other in others
            if 4 * np.isin(other.ticks, track.ticks).sum() <= min(len(other.rows), len(track.rows))
        ]

    return [
        _merged([track, *idle(track, tracks), *idle(nonzero, counting)])
        if len(track.rows)
        else track
        for track, nonzero in zip(tracks, counting, strict=True)
    ]


def zero_at_night(solar: Track, other: Track) -> Track:
    """Give solar power a 0 where only another channel has a value, from dusk to the next dawn."""
    if len(solar.rows) < 2 or np.array_equal(solar.ticks, other.ticks):
        return solar
    after = np.searchsorted(solar.ticks, other.ticks)
    ticks = np.r_[other.ticks[:1], solar.ticks, other.ticks[-1:]]
    dim = np.r_[True, np.abs(solar.values) <= _DUSK * np.abs(solar.values).max(), True]
    pause, inside = ticks[after + 1] - ticks[after], (after > 0) & (after < len(solar.rows))
    night = dim[after] & dim[after + 1] & (pause < DAY) & (pause >= inside * DAY // 4)
    return _merged([solar, other._replace(values=0 * other.values).at(night)])


def _merged(tracks: list[Track]) -> Track:
    """At each time, the value of the first track that has one."""
    joined = Track(*map(np.concatenate, zip(*tracks, strict=True)))
    return joined.at(np.unique(joined.ticks, return_index=True)[1])
