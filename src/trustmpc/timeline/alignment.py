"""Pair the actuals and forecasts that a caller passes: arrays by position, pandas by label."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array, Matrix
from trustmpc.checks import as_array, as_floats
from trustmpc.errors import TrustMPCError
from trustmpc.timeline.actuals import Actuals
from trustmpc.timeline.labels import stem

Forecasts: TypeAlias = ArrayLike | Mapping[str, ArrayLike | None] | None

_BY_POSITION = "pass forecast.to_numpy() to pair them by position"


@dataclass(frozen=True, eq=False)
class Aligned:
    """Checked copies of actuals and their forecasts, row for row and column for column."""

    actual: Matrix
    """Shape (T, k)."""
    interpolated: np.ndarray
    """Shape (T, k): true where the reader filled an actual in."""
    forecast: Array | dict[str, Array] | None
    """Shape (T, k), or (T, rows, k) by issue time, or such an array for each source."""
    index: Any
    """The actuals' pandas labels, or None; so is `columns`."""
    columns: Any

    @property
    def measured(self) -> Matrix:
        """The actuals, with NaN for those that were filled in."""
        return np.where(self.interpolated, np.nan, self.actual)

    @property
    def whole_steps(self) -> np.ndarray:
        """Shape (T,): true at the steps in which no actual was filled in."""
        whole = np.ones(len(self.interpolated), bool)  # NumPy is slow to reduce short rows.
        whole[np.flatnonzero(self.interpolated) // self.interpolated.shape[1]] = False
        return whole


def align(
    actual: ArrayLike, forecast: Forecasts = None, channels: int | None = None, *, gaps: bool = True
) -> Aligned:
    """Pair actuals with their forecasts. With `gaps`, an actual may be NaN.

    >>> import pandas as pd
    >>> days = pd.date_range("2024-01-01", periods=3)
    >>> align(pd.Series([1, 2, 3], days), pd.Series([30, 20], days[:0:-1])).forecast.T
    array([[nan, 20., 30.]])
    """
    if hasattr(actual, "actual") and hasattr(actual, "forecast") and not hasattr(actual, "shape"):
        kind = type(actual).__name__
        raise TrustMPCError(f"actual is a whole {kind}; pass its .actual and its .forecast")
    index, columns = _labels(actual)
    _require_order("actual", _times(index))
    values = as_floats("actual", actual)
    if channels is None:
        channels = values.shape[1] if values.ndim == 2 else 1
    values = as_array("actual", values, ("T", channels), allow_nan=gaps, copy=False)
    if not values.size:
        raise TrustMPCError("actual is empty; pass at least one step")

    def paired(name: str, given: Any) -> Array | None:
        if index is not None and _labels(given)[0] is not None:
            given = _by_columns(name, _by_rows(name, given, index), columns)
        return None if given is None else _as_forecast(name, given, *values.shape)

    found: Any
    if isinstance(forecast, Mapping):
        if not all(isinstance(name, str) for name in forecast):
            raise TrustMPCError(
                f"forecast has the keys {[*forecast][:3]}; name each source by text"
            )
        each = {name: paired(f"forecast[{name!r}]", given) for name, given in forecast.items()}
        found = {n: np.full_like(values, np.nan) if f is None else f for n, f in each.items()}
    else:
        found = paired("forecast", forecast)
    marks = np.zeros(values.shape, bool)
    if isinstance(actual, Actuals):
        marks |= actual.interpolated.reshape(values.shape)
    return Aligned(
        values, marks, None if found is None or not len(found) else found, index, columns
    )


def bands_of(sources: Iterable[str]) -> tuple[str, ...]:
    """The names under which sources may bring the ends of their bands, as "day_ahead_p10"."""
    return tuple(name + end for name in sources for end in ("_p10", "_p90"))


def source_names(sources: Mapping[str, object]) -> tuple[str, ...]:
    """The names of the sources, without their bands."""
    bands = set(bands_of(sources))
    return tuple(name for name in sources if name not in bands)


def by_lead(forecast: Array, horizon: int) -> Array:
    """Return a forecast of either shape as (T, horizon, k), with NaN past its end."""
    steps = len(forecast)
    result = np.full((steps, horizon, forecast.shape[-1]), np.nan)
    if forecast.ndim == 3:
        result[:, : forecast.shape[1]] = forecast[:, :horizon]
    else:
        for lead in range(min(horizon, steps)):
            result[: steps - lead, lead] = forecast[lead:]
    return result


def as_windows(forecast: Array | None, horizon: int, width: int) -> tuple[Matrix, int, int]:
    """Return a forecast of either shape as one matrix, with `rows` and `stride`.

    The forecast of step t is `rows` rows from row t x `stride`, so no window is ever copied.
    """
    if forecast is None:
        return np.empty((0, width)), 0, 0
    rows, stride = (horizon, 1) if forecast.ndim == 2 else (forecast.shape[1],) * 2
    return np.ascontiguousarray(forecast.reshape(-1, width)), rows, stride


def plain_mean(sources: Array | Mapping[str, Array], horizon: int | None = None) -> Array:
    """The mean of the sources that are there, and NaN where none is. One array is its own mean.

    With a `horizon`, the mean of named sources has the shape (T, horizon, k).
    """
    if not isinstance(sources, Mapping):
        return sources
    forecasts = [sources[name] for name in source_names(sources)]
    leads = [forecast.shape[1] for forecast in forecasts if forecast.ndim == 3]
    if horizon is None and leads:
        # A source without issue times reaches any horizon, so it must reach the default one.
        horizon = max(*leads, 24 * (len(leads) < len(forecasts)))
    total: Any = 0.0
    count: Any = 0
    with np.errstate(all="ignore"):
        for forecast in forecasts:  # One at a time, as each may be large.
            path = forecast if horizon is None else by_lead(forecast, horizon)
            there = np.isfinite(path)
            total, count = total + np.where(there, path, 0.0), count + there
        return np.divide(total, count)


def _as_forecast(name: str, forecast: ArrayLike, steps: int, channels: int) -> Array | None:
    values = as_floats(name, forecast)
    if not values.size:
        return None
    if channels == 1 and values.ndim in (1, 2) and values.shape[1:] != (1,):
        values = values[..., None]
    if values.ndim not in (2, 3) or values.shape[-1] != channels or len(values) != steps:
        raise TrustMPCError(
            f"{name} has shape {np.shape(forecast)} but actual has {steps} steps of {channels} "
            f"channel(s); pass ({steps}, {channels}), or ({steps}, horizon, {channels}) for "
            "forecasts by issue time, with NaN where there is none"
        )
    return values


def _labels(value: Any) -> tuple[Any, Any]:
    """The index and the columns of a pandas object, each None if there is none."""
    if not hasattr(value, "iloc"):
        return None, None
    return value.index, getattr(value, "columns", None)


def _times(index: Any) -> Any:
    """An index as a DatetimeIndex, or None if its labels are not times."""
    if index is None or index.nlevels > 1 or index.dtype.kind in "iufbm" or index.empty:
        return None
    import pandas as pd

    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind == "M":
        return pd.DatetimeIndex(index)
    text = index.astype(str)
    if not re.match(r"\d{4}-\d\d", str(text[0])):
        return None
    zoned = bool(re.search(r":\d\d.*[-+Z]", str(text[0])))
    times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    return None if times.hasnans else times if zoned else times.tz_localize(None)


def _require_order(name: str, times: Any) -> None:
    if times is None or times.is_monotonic_increasing:
        return
    strides = np.diff(times.to_numpy("M8[us]"))
    back = strides[strides < np.timedelta64(0)]
    # A wall clock goes back by an hour once a year.
    if times.tz or 10 * len(back) > len(times) or (back < np.timedelta64(-1, "h")).any():
        raise TrustMPCError(f"the rows of {name} are not in time order; pass {name}.sort_index()")


def _by_rows(name: str, forecast: Any, index: Any) -> Any:
    if forecast.index.equals(index):
        return forecast
    ours, theirs = _times(index), _times(forecast.index)
    if ours is None or theirs is None:
        _require_order(name, theirs)
        _require_same_labels(name, index, forecast.index)
        return forecast
    reread = "or put both on the same steps with read_series(actual, forecast_source=forecast)"
    if (ours.tz is None) != (theirs.tz is None):
        raise TrustMPCError(f"of actual and {name}, only one has a time zone; give both theirs")
    if len(ours) == len(theirs) and (ours == theirs).all():
        return forecast
    if not theirs.is_unique:
        raise TrustMPCError(f"{name} has several rows for one time; keep one, {reread}")
    steps = [times.sort_values().diff().min() for times in (ours.unique(), theirs)]
    if min(len(ours), len(theirs)) > 1 and steps[0] != steps[1]:
        raise TrustMPCError(
            f"actual has a step of {steps[0]} and {name} of {steps[1]}; resample one, {reread}"
        )
    known = theirs.get_indexer(ours) >= 0
    # With equal lengths the caller may mean either: y[:-24] is a forecast of y[24:] by position,
    # and by label it would be the future itself.
    if not known.any() or (len(ours) == len(theirs) and not known.all()):
        raise TrustMPCError(
            f"actual runs from {ours[0]} to {ours[-1]} and {name} from {theirs.min()} to "
            f"{theirs.max()}; pass forecast.reindex(actual.index) to pair them by time, or "
            f"{_BY_POSITION}"
        )
    return forecast.set_axis(theirs, axis=0).reindex(ours)


def _require_same_labels(name: str, ours: Any, theirs: Any) -> None:
    """Refuse row labels that disagree. The numbers 0, 1, 2, ... say nothing about a row."""
    if ours.nlevels != theirs.nlevels or len(ours) != len(theirs):
        return
    shared = ours.isin(theirs)
    numbered = any(np.array_equal(labels, np.arange(len(labels))) for labels in (ours, theirs))
    if shared.all() or (shared.any() and not numbered):
        raise TrustMPCError(
            f"{name} has the row labels of actual in other places; pass "
            f"forecast.reindex(actual.index) to pair them by label, or {_BY_POSITION}"
        )


def _by_columns(name: str, forecast: Any, columns: Any) -> Any:
    """Order the forecast's columns as the actuals', where their names say which is whose."""
    theirs = _labels(forecast)[1]
    if columns is None or theirs is None or len(columns) < 2 or theirs.equals(columns):
        return forecast
    stems = [frozenset(stem(str(column))) for column in theirs]
    places = []
    for column in columns:
        own = frozenset(stem(str(column)))
        alike = [j for j, other in enumerate(theirs) if other == column]
        alike = alike or [j for j, other in enumerate(stems) if other == own]
        alike = alike or [j for j, other in enumerate(stems) if own and other and own < other]
        alike = alike or [j for j, other in enumerate(stems) if own and other and own > other]
        places.append(alike[0] if len(alike) == 1 else None)
    if None not in places and len(set(places)) == len(places):
        return forecast.iloc[:, places]
    if all(place in (None, j) for j, place in enumerate(places)):
        return forecast
    raise TrustMPCError(
        f"cannot tell which of the columns {[*theirs][:12]} of {name} goes with which of "
        f"{[*columns][:12]}; name them alike, or {_BY_POSITION}"
    )
