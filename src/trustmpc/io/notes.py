"""Sentences that tell the user what the reader took, fixed and found suspicious."""

from collections.abc import Iterator

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.io import names
from trustmpc.io.records import Records
from trustmpc.timeline.alignment import source_names
from trustmpc.timeline.series import Series
from trustmpc.timeline.steps import DAY, Ticks
from trustmpc.timeline.tracks import Track
from trustmpc.wording import counted, duration, listing, option

_LEAST_VALUES = 20  # Fewer do not show what is usual.
_GAP = 0.25  # Of the usual range: how far beyond it the worst value must lie to be worth a note.
_OTHER_UNIT = 8.0  # No forecast is this many times off on average, unless its unit is another.
_RESTING_SHARE = 0.2  # A series that is zero this often rests there, like solar power at night.
_CHANCE_ZEROS = 3  # A series with both signs, such as a temperature, may rest at 0 for so long.


def column_notes(series: Series, unused: list[str]) -> Iterator[str]:
    """Say which columns were taken, which were not, and what the steps are."""
    columns, times, steps = series.columns, series.times, len(series.actual)
    roles = {
        "time": columns.time,
        "actual": columns.actual,
        "forecast": columns.sources,
        "forecast's time": () if columns.forecast_time == columns.time else columns.forecast_time,
        "issue time": columns.issue_time,
        "channel": columns.channel,
    }
    taken = [f"{role} from {listing(found, 4)}" for role, found in roles.items() if found]
    yield f"Took {'; '.join(taken)}."
    if unused:
        yield f"Left out {listing(unused, 4)}; {option('actual')} and {option('forecast')} choose."
    if alone := [a for a, f in zip(columns.actual, columns.forecast, strict=True) if not f]:
        yield f"There is no forecast for {listing(alone, 4)}."
    if times is not None and series.step is not None:
        step = "about " * bool(series.grid.step % DAY and series.grid.step > 27 * DAY)
        step += duration(series.step.round("D") if step else series.step)
        yield f"{steps:,} steps of {step}, {times[0]} to {times[-1]}."
    elif columns.time:
        yield f"The times are plain numbers and not dates; they give {steps:,} steps."
    else:
        yield f"There is no time column, so the rows are taken in order as {steps:,} steps."


def value_notes(series: Series) -> Iterator[str]:
    """Say how much was fixed, and which forecasts may leak or seem to be in another unit."""
    counts, columns = series.counts, series.columns
    if not columns.issue_time and (revised := [*filter(names.is_revised, columns.sources)]):
        yield f"If {listing(revised, 4)} was revised until its time came, it leaks the future."
    if counts.marked_missing:
        yield f"Took {counted(counts.marked_missing, 'value')} as missing, as asked."
    if counts.trimmed:
        yield f"Trimmed {counted(counts.trimmed, 'step')} without actuals from the ends."
    if counts.interpolated:
        steps = counted(int(series.actual.interpolated.any(axis=1).sum()), "step")
        what = counted(counts.interpolated, "missing actual")
        yield f"Interpolated {what}; a backtest neither learns from nor scores their {steps}."
    # A column that has no forecast at all is no outage of one.
    unpaired = series.actual.size // len(columns.actual) * columns.forecast.count(None)
    if lacking := counts.missing_forecasts - unpaired:
        yield f"No forecast, and so no advice, for {counted(lacking, 'actual')}."
    for name in source_names(series.sources):
        forecast = series.sources[name]
        forecast = forecast if forecast.ndim == 2 else forecast[:, 0]
        # Medians where both are there and neither rests at zero, so that no outage can sway them.
        for j, channel in enumerate(series.channels):
            ours, theirs = np.asarray(series.actual)[:, j], forecast[:, j]
            both = np.flatnonzero(np.isfinite(theirs) & (theirs != 0) & (ours != 0))[:10_000]
            sizes = [np.median(np.abs(v[both])) if both.size else 1.0 for v in (theirs, ours)]
            if (times := max(sizes) / min(sizes)) > _OTHER_UNIT:
                way = "small" if sizes[0] < sizes[1] else "large"
                yield (
                    f"The forecast {name!r} of {channel!r} is about {float(f'{times:.0e}'):,.0f} "
                    f"times too {way}; state each one's unit in its name, such as (kW)."
                )
                break


def outage_notes(records: Records, name: str, track: Track, idles: bool = False) -> Iterator[str]:
    """Describe runs of zeros and wild values, which only the user can be sure are faults."""
    table, values, dated = records.table, track.values, records.time.clock != "count"
    if np.count_nonzero(values) < _LEAST_VALUES:
        return
    starts, ends, resting = _dropouts(values, track.ticks, dated)
    # A meter counts in only one direction at a time.
    idles = idles or names.role(name) in ("import", "export", "charge", "discharge")
    if starts.size and not idles:
        longest = np.argmax(ends - starts)
        fix = "empty those cells" if resting else f"give 0 as {option('missing')}"
        yield (
            f"{name!r} drops to 0 for {counted((ends - starts).sum(), 'value')} in "
            f"{counted(starts.size, 'run')}, the longest from row "
            f"{table.frame.index[track.rows[starts[longest]]]}; if these are outages, {fix}."
        )
    wild = _beyond_fences(values)
    low, high = values[~wild].min(), values[~wild].max()
    beyond = np.maximum(low - values, values - high)
    # The long tail of a home's load or of prices passes the fences too, but leaves no gap.
    if beyond[worst := np.argmax(beyond)] > _GAP * (high - low):
        yield (
            f"{name!r} has {counted(wild.sum(), 'value')} far outside its usual "
            f"{low:g} to {high:g}, such as {values[worst]:g} in row "
            f"{table.frame.index[track.rows[worst]]}; if these are faults, give "
            f"{option('valid_range')}."
        )


def _beyond_fences(values: Vector) -> np.ndarray:
    """Mark values beyond either of two fences: one for lone spikes, and one for long runs."""
    live, wild = values != 0, np.zeros(len(values), dtype=bool)
    fences = np.quantile(values[live], [[0.01, 0.99], [0.1, 0.9]])
    for (low, high), reach in zip(fences, (0.7, 4.0), strict=True):
        if high > low:
            wild |= (values < low - reach * (high - low)) | (values > high + reach * (high - low))
    return wild & live


def _dropouts(values: Vector, ticks: Ticks, dated: bool) -> tuple[Ticks, Ticks, bool]:
    """Return where suspect runs of zeros start and end, and whether zeros are usual."""
    zero = values == 0
    starts, ends = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2).T
    if not starts.size:
        return starts, ends, False
    lengths = ticks[ends - 1] - ticks[starts]
    resting = bool(zero.mean() > _RESTING_SHARE and starts.size > 2)
    if resting:
        # Only where rests are regular, as nights are, does a long one stand out.
        usual, long = np.quantile(lengths, [0.5, 0.75])
        suspect = (lengths > max(2 * usual, DAY)) & (long <= 1.5 * usual) & dated
    else:
        # Calm wind fades to zero, whereas an outage jumps there.
        size, live = np.abs(np.r_[0.0, values, 0.0]), values[~zero]
        jump = np.maximum(size[starts], size[ends + 1])
        rarely_small = np.quantile(np.abs(live), 0.05) > 0.25 * np.median(np.abs(live))
        steady = rarely_small and (live > 0).all()
        abrupt = steady | (jump > 8 * np.median(np.abs(np.diff(live))))
        by_chance = (np.quantile(live, 0.01) < 0) & (ends - starts <= _CHANCE_ZEROS)
        suspect = abrupt & (jump > 0.25 * np.median(np.abs(live))) & ~by_chance
    return starts[suspect], ends[suspect], resting
