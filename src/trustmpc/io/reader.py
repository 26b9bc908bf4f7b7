"""Read a user's actuals and forecasts."""

from collections.abc import Sequence
from numbers import Integral
from typing import Literal

from trustmpc.errors import DataError
from trustmpc.io.assembly import assemble
from trustmpc.io.columns import Keys, find_keys
from trustmpc.io.files import Source, open_table
from trustmpc.io.options import (
    Length,
    Names,
    Spelling,
    as_encoding,
    as_list,
    as_range,
    as_zone,
    require,
)
from trustmpc.io.pairing import pair_columns
from trustmpc.io.records import on_one_clock, read_records
from trustmpc.io.series import Series
from trustmpc.io.tables import Table
from trustmpc.io.wording import option


def read_series(
    source: Source,
    *,
    forecast_source: Source | None = None,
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
    forecast_source : path or DataFrame, optional
        The forecasts, if they are not in `source`. They may have another time step.
    horizon : int
        Leads to keep of forecasts by issue time.
    time, forecast_time : str or list of str, optional
        The time column of `source` and of `forecast_source`, or their date and time columns.
    actual, forecast : str or list of str, optional
        One column for each channel, paired in order.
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

    Raises
    ------
    DataError
        If the data is ambiguous, faulty or too large. The message names the row and the mend.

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
    require(decimal in (None, ".", ","), "decimal", decimal, "'.' or ','")
    require(day_first in (None, True, False), "day_first", day_first, "True or False")
    spelling = Spelling(as_list(missing), as_range(valid_range), decimal, day_first)
    zone, encoding = as_zone(timezone), as_encoding(encoding)

    table = open_table(source, sheet, encoding)
    second = None
    if forecast_source is None and forecast_sheet is None:
        keys = find_keys(table, time, issue_time, channel)
    else:
        keys = find_keys(table, time, "none", channel)
        other = source if forecast_source is None else forecast_source
        second = _second_table(
            open_table(other, forecast_sheet, encoding), keys, forecast_time, issue_time, channel
        )
    pairs = pair_columns((table, keys), second, actual, forecast)
    forecasts = list(dict.fromkeys(name for name in pairs.values() if name))
    if second:
        parts = [(table, keys, [*pairs]), (*second, forecasts)]
    else:
        parts = [(table, keys, list(dict.fromkeys([*pairs, *forecasts])))]
    sources = on_one_clock([read_records(*part, spelling) for part in parts], zone)
    ending = stamps == "end" if stamps else sources[0].time.ends_interval
    return assemble(sources, pairs, zone, ending, int(horizon), shift, max_gap)


def _second_table(
    table: Table, main: Keys, time: Names, issue_time: Names, channel: Names
) -> tuple[Table, Keys]:
    keys = find_keys(table, time, issue_time, channel, "forecast_time")
    if bool(keys.time) != bool(main.time):
        mend = (
            f"give both a time column, or name it in {option('time')} or {option('forecast_time')}"
        )
        raise DataError(f"of the actuals and the forecasts, only one has times; {mend}")
    return table, keys
