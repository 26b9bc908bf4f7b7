"""Build a `Series` from records that are on one clock."""

from dataclasses import replace
from itertools import islice
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.advice import line_up
from trustmpc.io.grid import JITTER, Grid, fill_actuals, snap
from trustmpc.io.limits import check_size
from trustmpc.io.notes import column_notes, count_notes, span_note
from trustmpc.io.options import Length
from trustmpc.io.outages import outage_notes
from trustmpc.io.records import Records
from trustmpc.io.series import Columns, Counts, Series
from trustmpc.io.stamps import DAY, distinct
from trustmpc.io.wording import listing, option

_MOST_OUTAGE_NOTES = 8


def assemble(
    sources: list[Records],
    pairs: dict[str, str | None],
    zone: ZoneInfo | None,
    ending: bool,
    horizon: int,
    shift: Length,
    max_gap: Length,
) -> Series:
    """`sources` holds the actuals' records and then, if they are apart, the forecasts'."""
    main, advice = sources[0], sources[-1]
    slots = [(label, column) for label in main.members for column in pairs]
    check_size(main.table.name, len(slots), "channels", f"name fewer in {option('actual')}")
    channels = _channel_names(slots)
    ticks, step = snap(main, [*pairs])
    actuals = [main.track(column, label, ticks) for label, column in slots]
    grid, actual, measured = fill_actuals(
        main, [*zip(channels, actuals, strict=True)], step, max_gap
    )

    if advice is main:
        # Stamps that were only jittered move with their actuals; a finer forecast keeps its own.
        near = np.abs(main.time.ticks - ticks) <= JITTER * step
        finer = len(distinct(main.time.ticks[near])) > len(distinct(ticks[near]))
        targets = main.time.ticks if finer else np.where(near, ticks, main.time.ticks)
        advice = replace(main, time=replace(main.time, ticks=targets, ends_interval=ending))
    label_of = _match_labels(main, advice)
    forecasts = [
        advice.track(name, label_of[label], advice.time.ticks, by_issue=True)
        if (name := pairs[column])
        else None
        for label, column in slots
    ]
    lining: list[str] = []
    forecast = line_up(
        advice, forecasts, grid, ending=ending, horizon=horizon, shift=shift, notes=lining
    )

    unadvised = np.isnan(forecast).all(axis=1) if forecast.ndim == 3 else np.isnan(forecast)
    listed = distinct(ticks)
    counts = Counts(
        trimmed=int(((listed < grid.start) | (listed > grid.ticks[-1])).sum()),
        interpolated=int((~measured).sum()),
        missing_forecasts=int(unadvised.sum()),
        marked_missing=sum(records.marked for records in sources),
    )
    columns = Columns(
        time=tuple(main.keys.time),
        actual=tuple(pairs),
        forecast=tuple(pairs.values()),
        forecast_time=tuple(advice.keys.time),
        issue_time=tuple(advice.keys.issue),
        channel=tuple(main.keys.channel),
    )
    times, length, period = _calendar(grid, main.time.clock, zone)
    suspects = [
        (records.table, f"{label} {name}".strip(), track)
        for (label, column), measured_track, forecast_track in zip(
            slots, actuals, forecasts, strict=True
        )
        for records, name, track in (
            (main, column, measured_track),
            (advice, pairs[column], forecast_track),
        )
        if track
    ]
    day = None if times is None else DAY
    outages = (note for suspect in suspects for note in outage_notes(*suspect, day))
    notes = (
        *column_notes(columns, sources),
        span_note(times, len(actual), bool(columns.time)),
        *(note for records in sources for note in records.table.notes),
        *lining,
        *count_notes(counts, any(forecasts)),
        *islice(outages, _MOST_OUTAGE_NOTES),
    )
    return Series(actual, forecast, times, length, ending, channels, period, columns, counts, notes)


def _channel_names(slots: list[tuple[str, str]]) -> tuple[str, ...]:
    columns = list(dict.fromkeys(column for _, column in slots))
    if len(columns) == 1:
        return tuple(label or column for label, column in slots)
    short = {column: names.shortened(column) for column in columns}
    tell_apart = all(short.values()) and len(set(short.values())) == len(columns)
    return tuple(f"{label} {short[c] if tell_apart else c}".strip() for label, c in slots)


def _match_labels(main: Records, advice: Records) -> dict[str, str]:
    """Return the forecasts' label for each label of the actuals."""
    if len(main.members) == len(advice.members) == 1 and "" in (*main.members, *advice.members):
        return dict(zip(main.members, advice.members, strict=True))
    if main.members.keys().isdisjoint(advice.members):
        raise DataError(
            f"the actuals' channels ({listing(filter(None, main.members))}) are not the "
            f"forecasts' ({listing(filter(None, advice.members))}); label both files alike"
        )
    return {label: label for label in main.members}


def _calendar(
    grid: Grid, clock: str, zone: ZoneInfo | None
) -> tuple[pd.DatetimeIndex | None, pd.Timedelta | None, int | None]:
    """Return the times, the step and the period."""
    if clock == "count":
        return None, None, None
    step = pd.Timedelta(grid.step, "us")
    times = pd.date_range(pd.Timestamp(grid.start, unit="us"), periods=grid.length, freq=step)
    if clock == "utc":
        times = times.tz_localize("UTC").tz_convert(zone or "UTC")
    per_day, rest = divmod(DAY, grid.step)
    return times, step, None if rest else 7 if per_day == 1 else per_day
