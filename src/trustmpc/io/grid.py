"""Put the actuals on a regular grid of steps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trustmpc.arrays import Matrix
from trustmpc.errors import DataError
from trustmpc.io.limits import LIMITS, check_size
from trustmpc.io.options import Length, as_ticks, require
from trustmpc.io.records import Records, Track
from trustmpc.io.stamps import DAY, HOUR, MINUTE, NO_TIME, SECOND, Ticks, distinct
from trustmpc.io.wording import counted, duration, option

JITTER = 0.2  # A stamp this close to a step, as a share of the step, belongs to it.
_MAX_GAP = 7 * DAY
_MAX_GAP_STEPS = 168  # Where there are no dates.
_LEAST_MEASURED = 0.05  # Below this share of the steps, the series would be mostly invented.
_STRAY = "correct any stray time stamp or use a part of the data"


@dataclass(frozen=True)
class Grid:
    """`length` stamps, `step` ticks apart, from `start`."""

    start: int
    step: int
    length: int

    @property
    def ticks(self) -> Ticks:
        """Every stamp."""
        return self.start + self.step * np.arange(self.length)


def usual_stride(ticks: Ticks, default: int) -> int:
    """The commonest distance between sorted, distinct stamps, seen through any jitter."""
    strides = np.diff(ticks)
    if not strides.size:
        return default
    lengths, counts = np.unique(strides, return_counts=True)
    commonest = int(lengths[np.argmax(counts)])
    if not (strides % commonest).any():
        return commonest
    middle = float(np.quantile(strides, 0.5, method="lower"))
    middle = float(strides[np.abs(strides - middle) <= 2 * JITTER * middle].mean())
    for unit in (DAY, HOUR, MINUTE, SECOND, SECOND // 10, SECOND // 100, SECOND // 1000):
        if abs(round(middle / unit) * unit - middle) < 0.01 * middle:
            return round(middle / unit) * unit
    return round(middle)


def snap(records: Records, columns: list[str]) -> tuple[Ticks, int]:
    """Return each row's stamp moved to the nearest step, and the step that the actuals set."""
    table, ticks = records.table, records.time.ticks
    measured = np.zeros(len(ticks), dtype=bool)
    for column in columns:
        measured |= ~np.isnan(records.values[column])
    given = distinct(ticks[measured])
    if len(given) < 2:
        raise DataError(
            f"{table.name} has actuals at {counted(len(given), 'time')} in {columns[0]!r} and "
            f"needs two or more; check {option('actual')}, {option('time')} and "
            f"{option('valid_range')}"
        )
    step = usual_stride(given, SECOND)
    # Rows with an empty actual still show the step, unless actuals are regularly that sparse.
    listed = usual_stride(distinct(ticks), step)
    sparse = records.keys.time and len(given) > 3 and not (np.diff(given) % step).any()
    if step % listed == 0 and not sparse:
        step = listed
    phases, counts = np.unique(given % step, return_counts=True)
    on_the_hour = np.abs((given + step // 2) % step - step // 2).max() <= JITTER * step
    phase = 0 if on_the_hour and 2 * counts.max() <= len(given) else phases[np.argmax(counts)]
    known = np.where(ticks == NO_TIME, given[0], ticks)
    nearest = (known - phase + step // 2) // step * step + phase
    off = np.where(measured, np.abs(known - nearest), 0)
    if off.max() > JITTER * step:
        length = _length(step, step, records) if records.time.clock != "count" else step / SECOND
        problem = f"is off the usual step of {length}; correct it, or resample to one regular step"
        raise table.fault(np.argmax(off > JITTER * step), records.keys.time[0], problem)
    if moved := int(np.count_nonzero(off)):
        table.notes.append(f"Moved {counted(moved, 'time stamp')} slightly, to the nearest step.")
    return np.where(ticks == NO_TIME, NO_TIME, nearest), step


def _length(ticks: int, step: int, records: Records) -> str:
    if records.time.clock == "count":
        return counted(ticks // step, "step")
    return duration(pd.Timedelta(int(ticks), "us"))


def fill_actuals(
    records: Records, tracks: list[tuple[str, Track]], step: int, max_gap: Length
) -> tuple[Grid, Matrix, np.ndarray]:
    """Return the span where every channel has actuals, those (T, k), and which were measured."""
    table, dated = records.table, records.time.clock != "count"
    for name, track in tracks:
        if not track.ticks.size:
            mend = f"leave it out, or check {option('missing')} and {option('valid_range')}"
            raise DataError(f"{table.name} has no actuals for {name!r}; {mend}")
    start = max(int(track.ticks[0]) for _, track in tracks)
    end = min(int(track.ticks[-1]) for _, track in tracks)
    if end <= start:
        raise DataError(f"the channels of {table.name} do not overlap in time; read each alone")
    longest = max(_MAX_GAP, 3 * step) if dated else _MAX_GAP_STEPS * step
    if max_gap is not None:
        longest = as_ticks("max_gap", max_gap, step, dated)
        require(longest >= 0, "max_gap", max_gap, "a length of zero or more")
    grid = Grid(start, step, (end - start) // step + 1)
    for name, track in tracks:
        inside = (track.ticks[1:] > start) & (track.ticks[:-1] < end)
        gaps = (np.diff(track.ticks) - step) * inside
        sparse = max_gap is None and len(track.ticks) < _LEAST_MEASURED * grid.length
        if gaps.max() > longest or sparse or grid.length > LIMITS["steps"]:
            i = np.argmax(gaps)
            before, after = table.frame.index[track.rows[i : i + 2]]
            gap = (
                f"{table.name} has no actuals for {name!r} for {_length(gaps[i], step, records)} "
                f"between row {before} and row {after}"
            )
            check_size(f"{gap}, so it" if gaps[i] else table.name, grid.length, "steps", _STRAY)
            limit = f"the limit is {_length(longest, step, records)}"
            reason = limit if gaps[i] > longest else "nearly all its steps would be interpolated"
            raise DataError(f"{gap}, and {reason}; {_STRAY}, or raise {option('max_gap')}")
    check_size(table.name, grid.length * len(tracks), "cells")

    actual = np.empty((grid.length, len(tracks)))
    measured = np.zeros(actual.shape, dtype=bool)
    for j, (_, track) in enumerate(tracks):
        steps = (track.ticks - start) // step
        actual[:, j] = np.interp(np.arange(grid.length), steps, track.values)
        measured[steps[(steps >= 0) & (steps < grid.length)], j] = True
    return grid, actual, measured
