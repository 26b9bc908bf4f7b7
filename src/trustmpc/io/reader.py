"""Read a user's actuals and forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.columns import Keys, find_keys, value_columns
from trustmpc.io.forecasts import ForecastTable, Placer
from trustmpc.io.limits import check_size
from trustmpc.io.notes import column_notes, outage_notes, value_notes
from trustmpc.io.options import Length, Names, Spelling, as_list, require
from trustmpc.io.pairing import Pairs, pair_columns, source_columns
from trustmpc.io.records import Records, on_one_clock, read_records
from trustmpc.io.steps import place_actuals
from trustmpc.io.tables import Source, Table, open_table
from trustmpc.timeline.alignment import source_names
from trustmpc.timeline.clocks import ends_whole_days, local_offsets, to_times
from trustmpc.timeline.labels import channel_names, says
from trustmpc.timeline.series import Columns, Counts, Series
from trustmpc.timeline.steps import DAY, Grid, Ticks, distinct
from trustmpc.timeline.zones import as_zone
from trustmpc.wording import option

__all__ = ["Columns", "Counts", "Series", "read_series"]

_MOST_OUTAGE_NOTES = 8


def read_series(
    source: Source,
    *,
    forecast_source: Source | Sequence[Source] | Mapping[str, Source] | None = None,
    horizon: int = 24,
    time: Names = None,
    actual: Names = None,
    forecast: Names = None,
    forecast_time: Names = None,
    issue_time: Names = None,
    channel: Names = None,
    stamps: Literal["start", "end"] | None = None,
    shift: Length = None,
    timezone: str | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    valid_range: tuple[float | None, float | None] | None = None,
    max_gap: Length = None,
    trim: bool = True,
    cumulative: bool | None = None,
    registers: bool = False,
    idles: bool = False,
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
    forecast_sheet: str | None = None,
    encoding: str = "utf-8-sig",
) -> Series:
    """Read actuals and their forecasts, and put them on regular steps.

    Columns that are not named are found by their names. The name "none" means no such column.

    Parameters
    ----------
    source : path or DataFrame
        A CSV, TSV, Excel, Parquet or JSON file with the actuals, which set the time step.
    forecast_source : path or DataFrame, or a list or dict of them, optional
        The forecasts, if they are not in `source`. Each may have a time step of its own.
    horizon : int
        Leads to keep of forecasts by issue time.
    time, forecast_time : str or list of str, optional
        The time column of `source` and of `forecast_source`, or their date and time columns.
    actual, forecast : str or list of str, optional
        One column for each channel, paired in order. Several forecasts of one are its sources.
    issue_time : str, optional
        The column that says when each forecast was published.
    channel : str or list of str, optional
        The columns that label the channels of a long table, such as "unique_id".
    stamps : {"start", "end"}, optional
        Which end of its step an actual's stamp marks: the start, unless the file says otherwise.
    shift : duration or int, optional
        Added to the times that are forecast, such as "1h" or "-30min". An int counts steps.
    timezone : str, optional
        The zone of times that state none, such as "Europe/Berlin".
    missing : value or list of values, optional
        Numbers or words that stand for a missing actual or forecast.
    valid_range : (low, high), optional
        Actuals and forecasts outside it are missing. Either end may be None.
    max_gap : duration or int, optional
        The longest gap in the actuals to interpolate: 7 days, or 168 steps without dates.
    trim : bool
        Whether to keep only the span that all channels share. If not, a shorter one's ends are
        held, and marked as interpolated.
    cumulative : bool, optional
        Whether the actuals are a meter's running totals, whose differences are wanted.
    registers : bool
        Whether the actuals are registers of one meter. Of two that take turns, as for day and
        night, the idle one is then 0. What a total gained across a gap counts as measured.
    idles : bool
        Whether runs of zeros are usual, as for a heater. They are then not noted as outages.
    day_first : bool, optional
        Whether 01/02/2024 is in February. Needed only if the file does not show it.
    decimal : {".", ","}, optional
        The decimal mark. Needed only if the file does not show it.
    sheet, forecast_sheet : str, optional
        The sheets of a workbook that hold the actuals and the forecasts.
    encoding : str
        The encoding of text files.

    Returns
    -------
    Series
        `actual` is (T, k). `forecast` is (T, k), or (T, horizon, k) if it has issue times.
        Where there are several sources, it is a dict of such arrays.

    Raises
    ------
    DataError
        If the data is ambiguous, faulty or too large. The message names the row and the fix.

    Examples
    --------
    >>> import pandas as pd
    >>> hours = ["2024-01-01 00:00", "2024-01-01 01:00", "2024-01-01 03:00"]
    >>> table = pd.DataFrame({"time": hours, "load": [1, 2, 4], "load_forecast": [1, 3, 5]})
    >>> series = read_series(table)
    >>> series.actual.T, series.forecast.T, series.period
    (array([[1., 2., 3., 4.]]), array([[ 1.,  3., nan,  5.]]), 24)
    """
    require(isinstance(horizon, Integral) and horizon > 0, "horizon", horizon, "1 or more steps")
    require(stamps in (None, "start", "end"), "stamps", stamps, "'start' or 'end'")
    require(cumulative in (None, True, False), "cumulative", cumulative, "True or False")
    spelling = Spelling.of(missing, valid_range, decimal, day_first)
    zone = None if timezone is None else as_zone(timezone, option("timezone"))

    table = open_table(source, sheet, encoding)
    others = _by_name(source if forecast_source is None and forecast_sheet else forecast_source)
    keys = find_keys(table, time, "none" if others else issue_time, channel)
    pairs: Pairs = {}
    feeds = []
    for name, other in others.items():
        second = open_table(other, forecast_sheet, encoding)
        own = find_keys(second, forecast_time, issue_time, channel, "forecast_time")
        if bool(own.time) != bool(keys.time):
            fix = f"give both one, or name it in {option('time')} or {option('forecast_time')}"
            raise DataError(f"of the actuals and the forecasts, only one has a time column; {fix}")
        wanted = [f for f in as_list(forecast) if f in second.kinds] if len(others) > 1 else None
        found = pair_columns((table, keys), (second, own), actual, wanted or forecast)
        pairs |= {column: pairs.get(column, []) + found[column] for column in found}
        feeds.append(_feed(name, second, own, found, [], spelling))
    if others:
        main = read_records(table, keys, [*pairs], spelling)
    else:
        pairs = pair_columns((table, keys), None, actual, forecast)
        feeds = [_feed("", table, keys, pairs, [*pairs], spelling)]
        main = feeds[0].records
    tables = on_one_clock([main] * bool(others) + [feed.records for feed in feeds], zone)
    main = tables[0]

    ending = stamps == "end" if stamps else _shows_ends(main)
    slots = [(label, column) for label in main.channels for column in pairs]
    check_size(table.name, len(slots), "channels", f"name fewer in {option('actual')}")
    grid, values, tracks, snapped, trimmed, totals = place_actuals(
        main, slots, ending, max_gap, cumulative, trim, registers
    )
    jitter = int((snapped - main.time.ticks).max())
    placer = Placer(table, grid, ending, int(horizon), shift, jitter)
    timed = tables[1:] if others else [_with_actuals(main, snapped, ending)]
    sources = placer.place(
        [f._replace(records=r) for f, r in zip(feeds, timed, strict=True)], slots
    )

    called = source_names(sources)
    unadvised = np.ones(values.shape, bool)
    for name in called:
        unknown = np.isnan(sources[name])
        unadvised &= unknown.all(axis=1) if unknown.ndim == 3 else unknown
    interpolated, marked = values.interpolated.sum(), sum(r.marked for r in tables)
    columns, unused = _taken(tables, pairs, totals)
    dated, (per_day, rest) = main.time.clock != "count", divmod(DAY, grid.step)
    only = sources[called[0]] if called else np.full(values.shape, np.nan)
    starts = grid.edges(ending)[:-1] + local_offsets(main.time, grid.ticks)
    series = Series(
        actual=values,
        forecast=sources if len(called) > 1 else only,
        sources=sources,
        times=_times(main, grid, zone) if dated else None,
        starts=to_times(starts) if dated else None,
        grid=grid,
        step=pd.Timedelta(grid.step, "us") if dated else None,
        ending=ending,
        channels=channel_names(slots),
        period=None if rest or not dated else 7 if per_day == 1 else per_day,
        columns=columns,
        counts=Counts(trimmed, int(interpolated), int(unadvised.sum()), marked),
        notes=(),
    )
    outages = [note for title, track in tracks for note in outage_notes(main, title, track, idles)]
    remarks = (
        *(note for records in tables for note in records.table.notes),
        *placer.notes,
        *value_notes(series),
        *(outages + placer.outages)[:_MOST_OUTAGE_NOTES],
    )
    findings = tuple(dict.fromkeys(remarks))
    return replace(series, notes=(*column_notes(series, unused), *findings), findings=findings)


def _shows_ends(main: Records) -> bool:
    """Whether the file shows that its stamps mark the ends of steps."""
    header = " ".join(main.keys.time)
    if main.time.ending or main.issue or says(header, names.START | names.CHANGED):
        return main.time.ending
    if ending := ends_whole_days(main.time):
        main.table.notes.append(
            f"The stamps of {main.table.name} run from a step after midnight to midnight, so they "
            f"mark the ends of steps; {option('stamps')} can change that."
        )
    return ending


def _by_name(given: Any) -> dict[str, Source]:
    """Several tables of forecasts are called after their files, or else numbered."""
    if isinstance(given, Mapping):
        return {str(name): source for name, source in given.items()}
    if not isinstance(given, list | tuple):
        return {} if given is None else {"": given}
    stems = [Path(source).stem if isinstance(source, str | Path) else "" for source in given]
    if not all(stems) or len(set(stems)) < len(stems):
        stems = [f"source_{number}" for number in range(1, len(given) + 1)]
    return dict(zip(stems if len(given) > 1 else [""] * len(given), given, strict=True))


def _feed(
    name: str, table: Table, keys: Keys, pairs: Pairs, more: list[str], spelling: Spelling
) -> ForecastTable:
    sources = source_columns(pairs, table)
    columns = [column for found in sources.values() for column in found.values()]
    return ForecastTable(name, read_records(table, keys, [*more, *columns], spelling), sources)


def _taken(tables: list[Records], pairs: Pairs, totals: list[str]) -> tuple[Columns, list[str]]:
    """The columns that were taken, and the columns of values that were not."""
    unused = [n for r in tables for n in value_columns(r.table, r.keys) if n not in r.values]
    return Columns(
        time=tuple(tables[0].keys.time),
        actual=tuple(pairs),
        forecast=tuple(next(iter(found), None) for found in pairs.values()),
        forecast_time=tuple(tables[-1].keys.time),
        issue_time=tuple(dict.fromkeys(name for r in tables for name in r.keys.issue)),
        channel=tuple(tables[0].keys.channel),
        sources=tuple(name for found in pairs.values() for name in found),
        prices=tuple(name for name in unused if names.quantity(name) == "price"),
        totals=tuple(dict.fromkeys(totals)),
    ), unused


def _with_actuals(main: Records, snapped: Ticks, ending: bool) -> Records:
    """Stamps that were only jittered move with their actuals; a finer forecast keeps its own."""
    time = main.time
    if (snapped != time.ticks).any() and len(distinct(time.ticks)) == len(distinct(snapped)):
        time = replace(time, ticks=snapped)
    if ending == time.ending:
        return replace(main, time=time)
    # The user has overruled the header of the stamps, and so for the forecast too.
    return replace(main, time=replace(time, ending=False), keys=replace(main.keys, time=[]))


def _times(main: Records, grid: Grid, zone: tzinfo | None) -> pd.DatetimeIndex:
    """The stamps, in the zone that was named or else in UTC. Days keep their local dates."""
    if grid.step >= DAY and not zone and main.time.local is not None:
        zone = getattr(main.table.frame[main.keys.time[0]].dtype, "tz", None)
        if not zone:
            return to_times(grid.ticks + local_offsets(main.time, grid.ticks))
    times = to_times(grid.ticks)
    if not np.diff(grid.ticks, 2).any():
        times = pd.date_range(times[0], periods=len(times), freq=times[1] - times[0])
    return times.tz_localize("UTC").tz_convert(zone or "UTC") if main.time.clock == "utc" else times
