"""Line up a table's forecasts with the actuals: what the stamps mean, and when each was known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trustmpc.arrays import Array
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.forecasts import issued_forecast, plain_forecast
from trustmpc.io.grid import JITTER, Grid, usual_stride
from trustmpc.io.limits import check_size
from trustmpc.io.options import Length, as_ticks
from trustmpc.io.records import Records, Track
from trustmpc.io.stamps import NO_TIME, distinct
from trustmpc.io.wording import counted, duration, option


def line_up(
    source: Records,
    tracks: list[Track | None],
    grid: Grid,
    *,
    ending: bool,
    horizon: int,
    shift: Length,
    notes: list[str],
) -> Array:
    """Return the forecast, (T, k) or (T, horizon, k). `ending` is true of the actuals' stamps."""
    table, dated = source.table, source.time.clock != "count"
    present = {j: track for j, track in enumerate(tracks) if track and track.ticks.size}
    if not present:
        return np.full((grid.length, len(tracks)), np.nan)
    stride = _stride(source, list(present.values()), grid)

    def length(ticks: int) -> str:
        return duration(pd.Timedelta(ticks, "us")) if dated else counted(ticks // grid.step, "step")

    moved = 0
    if shift is not None:
        moved = as_ticks("shift", shift, grid.step, dated)
    elif ending and names.says(" ".join(source.keys.time), names.START):
        moved = stride
    elif not ending and source.time.ends_interval:
        moved = -stride
    if moved:
        why = "" if shift else f", as only one file marks intervals' ends; see {option('shift')}"
        way = "later" if moved > 0 else "earlier"
        notes.append(f"Moved the forecast's stamps {length(abs(moved))} {way}{why}.")
        present = {j: replace(track, ticks=track.ticks + moved) for j, track in present.items()}
    if dated and abs(stride - grid.step) > JITTER * grid.step:
        how = "interpolated" if stride > grid.step else "averaged"
        notes.append(f"The forecast has a step of {length(stride)} and was {how}.")

    if source.issue:
        what = f"the forecast by issue time ({grid.length:,} steps, horizon {horizon:,})"
        mend = f"lower {option('horizon')} or use a part of the data"
        check_size(what, grid.length * horizon * len(tracks), "cells", mend)
        forecast = np.full((grid.length, horizon, len(tracks)), np.nan)
        wait = _wait(source, grid, ending, notes)
        for j, track in present.items():
            if (undated := track.issued == NO_TIME).any():
                problem = "cannot be read as an issue time; give every forecast one"
                raise table.fault(track.rows[np.argmax(undated)], source.keys.issue[0], problem)
            issued_forecast(track, stride, grid, ending, wait, out=forecast[:, :, j])
    else:
        forecast = np.full((grid.length, len(tracks)), np.nan)
        for j, track in present.items():
            forecast[:, j] = plain_forecast(track, stride, grid, ending)
    if np.isnan(forecast).all():
        raise DataError(
            f"no forecast in {table.name} is for a step of the actuals and known before it; check "
            f"the dates, {option('shift')}, {option('timezone')} and {option('issue_time')}"
        )
    return forecast


def _stride(source: Records, tracks: list[Track], grid: Grid) -> int:
    """The forecast's own step. Values that are only missing here and there do not widen it."""
    given = max((distinct(track.ticks) for track in tracks), key=len)
    stride = usual_stride(given, grid.step)
    if len(given) < 3 or (np.diff(given) % stride).any():
        listed = source.time.ticks
        return usual_stride(distinct(listed), grid.step)
    return stride


def _wait(source: Records, grid: Grid, ending: bool, notes: list[str]) -> int:
    """How long after an issue time comes the first stamp whose step may use it."""
    if "cutoff" in "".join(names.words(source.keys.issue[0])):
        notes.append("Each forecast is used from the step after its cutoff.")
        return grid.step
    # The input is chosen when a step begins, which is a whole step before an ending stamp.
    meaning = "end" if ending else "start"
    notes.append(
        "Each step uses the latest forecasts issued by its start; the actuals' stamps are taken "
        f"as the {meaning} of their step, which {option('stamps')} can change."
    )
    return grid.step * ending
