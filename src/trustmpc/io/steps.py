"""Put the actuals on the steps that their stamps show."""

from typing import NamedTuple

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.limits import LIMITS, check_size
from trustmpc.io.options import Length, as_ticks, require
from trustmpc.io.records import Records
from trustmpc.timeline import tracks as tracking
from trustmpc.timeline.actuals import Actuals
from trustmpc.timeline.grids import find_grid, grid_over
from trustmpc.timeline.labels import says
from trustmpc.timeline.steps import DAY, JITTER, NO_TIME, SECOND, Grid, Ticks, distinct
from trustmpc.timeline.totals import keeps_rising, rises_like_a_meter
from trustmpc.timeline.tracks import Track
from trustmpc.wording import counted, length_of, option

_MAX_GAP = 7 * DAY
_MAX_GAP_STEPS = 168  # Where there are no dates.
_LEAST_MEASURED = 0.05  # Below this share of the steps, the series would be mostly invented.
_STRAY = "correct any stray time stamp or use a part of the data"


class Steps(NamedTuple):
    """The actuals on their grid, and how they came there."""

    grid: Grid
    actual: Actuals
    tracks: list[tuple[str, Track]]
    """Each channel's title, and its values before gaps were filled."""
    snapped: Ticks
    """The stamp of each row of the table, moved to its step if it was only jittered."""
    trimmed: int
    totals: list[str]
    """The columns whose differences were taken."""


def place_actuals(
    records: Records,
    slots: list[tuple[str, str]],
    ending: bool,
    max_gap: Length,
    cumulative: bool | None,
    trim: bool,
    registers: bool,
) -> Steps:
    """Find the steps, and give each an actual for each of the `slots`, a label and a column."""
    table, ticks, dated = records.table, records.time.ticks, records.time.clock != "count"
    titles = [" ".join(slot).strip() for slot in slots]
    measured = ~np.isnan([records.values[column] for column in {c for _, c in slots}]).all(0)
    if len(given := distinct(ticks[measured])) < 2:
        raise DataError(
            f"{table.name} has actuals at {counted(len(given), 'time')} in {slots[0][1]!r} and "
            f"needs two or more; check {option('actual')}, {option('time')} and "
            f"{option('valid_range')}"
        )
    grid, changing = find_grid(records.time, given, bool(records.keys.time))
    nearest = grid.stamp(grid.nearest(np.where(ticks == NO_TIME, given[0], ticks)))
    near = (ticks >= nearest - JITTER * grid.step) & (ticks <= nearest + JITTER * grid.step)
    snapped = ticks if changing else np.where(near, nearest, ticks)
    irregular = changing or not near[measured].all()
    logged = dated and says(" ".join(records.keys.time), names.CHANGED)
    at = ticks if irregular else snapped
    tracks = [records.track(column, records.channels[label], at) for label, column in slots]
    described = [f"{label} {table.described(column)}" for label, column in slots]
    totals = _find_totals(records, titles, described, tracks, cumulative)
    per_row = any(names.is_energy(d) and not t for d, t in zip(described, totals, strict=True))
    # A total can be read off at any time, and so can a value that has a row at each change.
    if logged := (logged and not per_row) or (dated and irregular and all(totals)):
        grid, snapped, changing = grid_over(distinct(at[measured])), at, False
    elif irregular and not changing:
        length = length_of(grid.step, 1, dated) if dated else grid.step / SECOND
        problem = f"is off the usual step of {length}; correct it, or resample to one regular step"
        raise table.fault(np.argmax(measured & ~near), records.keys.time[0], problem)
    if changing:
        table.notes.append(f"The step of {table.name} changes, and was made the same throughout.")
    if moved := int(np.count_nonzero((snapped != ticks) & measured)):
        table.notes.append(f"Moved {counted(moved, 'time stamp')} slightly, to the nearest step.")

    longest = max(_MAX_GAP, 3 * grid.step) if dated else _MAX_GAP_STEPS * grid.step
    if max_gap is not None:
        longest = as_ticks("max_gap", max_gap, grid.step, dated)
        require(longest >= 0, "max_gap", max_gap, "a length of zero or more")
    spread = {}
    if changing or logged or any(totals):
        check_size(table.name, grid.length, "steps", _STRAY)
        span = distinct(snapped[measured])
        for j, track in enumerate(tracks):
            if (totals[j] or logged) and len(track.rows):
                tracks[j], spread[j] = tracking.differenced(
                    track, totals[j], grid, ending, span, longest
                )
            elif changing:
                tracks[j] = tracking.resampled(track, grid, ending, names.is_energy(described[j]))
    given_tracks = [*zip(titles, tracks, strict=True)]
    if registers:
        tracks = [
            tracking.zero_at_night(track, tracks[0]) if names.role(title) == "solar" else track
            for title, track in zip(described, tracking.taking_turns(tracks), strict=True)
        ]
    for title, track in zip(titles, tracks, strict=True):
        if len(track.rows) < 2:
            fix = f"delete that column, or check {option('missing')} and {option('valid_range')}"
            raise DataError(f"{table.name} has too few actuals for {title!r}; {fix}")
    titled = [*zip(titles, tracks, strict=True)]
    grid, actual, missing = _filled(records, titled, grid, longest, max_gap is None, trim)
    for j, stamps in spread.items():
        if stamps.size and not logged and not registers:
            missing[:, j] |= np.isin(grid.ticks, stamps)
        elif stamps.size and not logged:
            steps = counted(stamps.size, "step")
            table.notes.append(f"Shared out what {titles[j]!r} gained in {steps} of gaps or dips.")
    edges = grid.edges(ending) + ending
    outside = distinct(snapped[(snapped < edges[0]) | (snapped >= edges[-1])])
    columns = [column for (_, column), total in zip(slots, totals, strict=True) if total]
    trimmed = max(len(outside) - bool(spread), 0)
    return Steps(grid, Actuals.marked(actual, missing), given_tracks, snapped, trimmed, columns)


def _filled(
    records: Records,
    tracks: list[tuple[str, Track]],
    grid: Grid,
    longest: int,
    wary: bool,
    trim: bool,
) -> tuple[Grid, Matrix, np.ndarray]:
    """Return the span where every channel has actuals, or else any, the actuals and their gaps.

    A gap may be `longest`. If `wary`, a series that is nearly all gaps is refused too.
    """
    table, dated, step = records.table, records.time.clock != "count", grid.step
    numbers = [grid.nearest(track.ticks) for _, track in tracks]
    starts, ends = ([int(own[end]) for own in numbers] for end in (0, -1))
    first, last = (max(starts), min(ends)) if trim else (min(starts), max(ends))
    if last <= first:
        raise DataError(f"the channels of {table.name} do not overlap in time; read each alone")
    length = last - first + 1
    for (name, track), own in zip(tracks, numbers, strict=True):
        gaps = (np.diff(own) - 1) * step * ((own[1:] > first) & (own[:-1] < last))
        span = length if trim else own[-1] - own[0]
        sparse = wary and len(own) < _LEAST_MEASURED * span
        if gaps.max() > longest or sparse or length > LIMITS["steps"]:
            i = np.argmax(gaps)
            before, after = table.frame.index[track.rows[i : i + 2]]
            gap = (
                f"{table.name} has no actuals for {name!r} for {length_of(gaps[i], step, dated)} "
                f"between row {before} and row {after}"
            )
            check_size(f"{gap}, so it" if gaps[i] else table.name, length, "steps", _STRAY)
            limit = f"the limit is {length_of(longest, step, dated)}"
            reason = limit if gaps[i] > longest else "nearly all its steps would be interpolated"
            raise DataError(f"{gap}, and {reason}; {_STRAY}, or raise {option('max_gap')}")
    check_size(table.name, length * len(tracks), "cells")
    stamps = grid.stamp(np.arange(first, last + 1))
    actual, interpolated = np.empty((length, len(tracks))), np.ones((length, len(tracks)), bool)
    for j, ((_, track), own) in enumerate(zip(tracks, numbers, strict=True)):
        actual[:, j] = np.interp(np.arange(first, last + 1), own, track.values)
        interpolated[own[(own >= first) & (own <= last)] - first, j] = False
    return Grid(int(stamps[0]), step, length, stamps), actual, interpolated


def _find_totals(
    records: Records,
    titles: list[str],
    described: list[str],
    tracks: list[Track],
    cumulative: bool | None,
) -> list[bool]:
    """Tell which tracks are running totals. Their differences are taken only if the user asks."""
    if cumulative is False:
        return [False] * len(tracks)
    dated = records.time.clock != "count"
    totals = [
        _is_total(title, track, dated, bool(cumulative))
        for title, track in zip(described, tracks, strict=True)
    ]
    if any(totals) and not cumulative:
        raise DataError(
            f"{titles[totals.index(True)]!r} of {records.table.name} keeps "
            f"rising, as a meter's running total does; give {option('cumulative')} to take its "
            "differences, or False (--no-cumulative) to take it as it is"
        )
    return totals if any(totals) else [bool(cumulative)] * len(tracks)


def _is_total(title: str, track: Track, dated: bool, sure: bool) -> bool:
    """Whether values keep rising, and the user, their name or their length says why."""
    if not (track.rows.size and keeps_rising(track.values, sure)):
        return False
    if sure:  # A register that is not in use stands still. A power may do that too.
        return bool(np.ptp(track.values)) or (names.unit(title) or (1, True))[1]
    named = says(title, names.TOTAL) or names.is_energy(title)
    return rises_like_a_meter(track.values, int(np.ptp(track.ticks)) * dated, named)
