"""Sentences that tell the user what the reader took and what it mended."""

from collections.abc import Iterator

import pandas as pd

from trustmpc.io import names
from trustmpc.io.records import Records
from trustmpc.io.series import Columns, Counts
from trustmpc.io.wording import counted, duration, listing, option


def column_notes(columns: Columns, sources: list[Records]) -> Iterator[str]:
    """Say which columns were taken, and which likely ones were not."""
    roles = {
        "time": columns.time,
        "actual": columns.actual,
        "forecast": [name for name in columns.forecast if name],
        "forecast's time": columns.forecast_time if len(sources) > 1 else (),
        "issue time": columns.issue_time,
        "channel": columns.channel,
    }
    taken = [f"{role} from {listing(found, 4)}" for role, found in roles.items() if found]
    yield f"Took {'; '.join(taken)}."
    unused = [
        name
        for records in sources
        for name in records.keys.others(records.table)
        if name not in records.values and names.is_telling(name) and not names.is_by_product(name)
    ]
    if unused:
        yield f"Left out {listing(unused, 4)}; {option('actual')} and {option('forecast')} choose."
    pairs = dict(zip(columns.actual, columns.forecast, strict=True))
    if alone := [actual for actual, forecast in pairs.items() if not forecast]:
        yield f"There is no forecast for {listing(alone, 4)}."
    revised = [name for name in columns.forecast if name and names.is_revised(name)]
    if revised and not columns.issue_time:
        yield f"If {listing(revised, 4)} was revised until its time came, it leaks the future."
    for actual, forecast in pairs.items():
        units = [names.UNITS.intersection(names.words(name or "")) for name in (actual, forecast)]
        if all(units) and units[0] != units[1]:
            yield f"{actual!r} and {forecast!r} name different units, and neither was converted."
            break


def span_note(times: pd.DatetimeIndex | None, steps: int, numbered: bool) -> str:
    """Say what the steps are."""
    if times is not None:
        return f"{steps:,} steps of {duration(times[1] - times[0])}, {times[0]} to {times[-1]}."
    if numbered:
        return f"The times are plain numbers and not dates; they give {steps:,} steps."
    return f"There is no time column, so the rows are taken in order as {steps:,} steps."


def count_notes(counts: Counts, advised: bool) -> Iterator[str]:
    """Say how much was mended."""
    if counts.marked_missing:
        yield f"Took {counted(counts.marked_missing, 'value')} as missing, as asked."
    if counts.trimmed:
        yield f"Trimmed {counted(counts.trimmed, 'step')} without actuals from the ends."
    if counts.interpolated:
        yield f"Interpolated {counted(counts.interpolated, 'missing actual')}."
    if counts.missing_forecasts and advised:
        yield f"No forecast, and so no advice, for {counted(counts.missing_forecasts, 'actual')}."
