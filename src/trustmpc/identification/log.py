"""A log of outputs, inputs and channels, checked for whether a model can be learned from it."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix
from trustmpc.checks import as_floats
from trustmpc.compiled.running import WILD, is_wild
from trustmpc.errors import DataError
from trustmpc.system import arguments

MAX_STEPS, MAX_COLUMNS = 200_000, 12
# What loggers write for a failed reading. Anything past HUGE is such a code too.
ERROR_CODES, HUGE = (999.0, 999.9, 9999.0, 9999.9, 99999.0, 32767.0, 32768.0, 65535.0), 1e15


@dataclass(frozen=True)
class Log:
    """Arrays with a row for each step, NaN where a value is missing, and their columns' names."""

    outputs: Matrix
    inputs: Matrix
    actual: Matrix
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    channel_names: tuple[str, ...]

    @classmethod
    def of(cls, outputs: ArrayLike, inputs: ArrayLike, actual: ArrayLike | None, dt: float) -> Self:
        measured = {} if actual is None else {"actual": actual}
        arrays = _tables({"outputs": outputs, "inputs": inputs, **measured}, dt)
        y, u = arrays["outputs"], arrays["inputs"]
        names = (
            arguments.names("output", _labels(outputs), y.shape[1]),
            arguments.names("input", _labels(inputs), u.shape[1]),
        )
        channels = arrays.get("actual", np.empty((len(y), 0)))
        labels = _labels(actual) or [f"channel {i} of actual" for i in range(channels.shape[1])]
        return cls(_without_glitches(y), u, channels, *names, tuple(labels))

    @classmethod
    def named(cls, columns: dict[str, ArrayLike], dt: float) -> Self:
        """Return the log of one output, one input and any channels, which come in that order."""
        arrays = _tables(columns, dt)
        for name, array in arrays.items():
            if array.shape[1] != 1:
                raise DataError(
                    f"{name} has {array.shape[1]} columns; pass one value for each step"
                )
        (y, u, *channels), names = arrays.values(), tuple(columns)
        return cls(_without_glitches(y), u, np.hstack(channels), names[:1], names[1:2], names[2:])

    @property
    def causes(self) -> Matrix:
        """The inputs and then the channels."""
        return np.hstack([self.inputs, self.actual])

    def channel(self, name: str, which: int | str) -> int:
        """Return the column of `actual` that an argument gives by its number or its name."""
        names = self.channel_names
        if isinstance(which, str) and which in names:
            return names.index(which)
        if isinstance(which, Integral) and not isinstance(which, bool) and 0 <= which < len(names):
            return int(which)
        choice = f"give the name or the number, from 0, of one of {[*names]}"
        raise DataError(f"{name} is {which!r}; {choice if names else 'pass its column as actual'}")

    def require_information(self, least: int) -> None:
        """Refuse a log that is too short, or in which an input or an output never varied."""
        signals = np.hstack([self.outputs, self.causes])
        names = (*self.output_names, *self.input_names, *self.channel_names)
        p = len(self.output_names)
        for i, (name, column) in enumerate(zip(names, signals.T, strict=True)):
            values = column[np.isfinite(column)]
            if len(values) < least:
                raise DataError(f"{name} has {len(values)} values; a model needs at least {least}")
            if np.ptp(values) == 0 and i < p + len(self.input_names):
                raise DataError(
                    f"{name} never varied: it is {values[0]:g} throughout, so the log cannot show "
                    "what the input does; log again while stepping the input or the set-point"
                )


def _tables(given: dict[str, Any], dt: float) -> dict[str, Matrix]:
    """Return each signal as an array, with the same steps as the first."""
    arrays = {name: _columns(name, value) for name, value in _on_steps(given, dt).items()}
    first, rows = next((name, len(array)) for name, array in arrays.items())
    for name, array in arrays.items():
        if len(array) != rows:
            raise DataError(
                f"{first} has {rows:,} rows but {name} has {len(array):,}; pass a row of each for "
                "every step, with NaN where a value is missing"
            )
    return arrays


def _on_steps(given: dict[str, Any], dt: float) -> dict[str, Any]:
    """Pair pandas objects by their time stamps, with an empty row for each step that is absent."""
    stamps = [getattr(value, "index", None) for value in given.values()]
    dated = [index for index in stamps if isinstance(index, pd.DatetimeIndex) and len(index)]
    if len(dated) < len(given):
        return given
    if len({index.tz is None for index in dated}) > 1:
        raise DataError(
            "some time stamps have a time zone and some have none; give all or none one"
        )
    step, first = pd.Timedelta(seconds=dt), min(index.min() for index in dated)
    _check_length(steps := (max(index.max() for index in dated) - first) // step + 1)
    grid = pd.date_range(first, periods=steps, freq=step)
    for name, index in zip(given, dated, strict=True):
        if not (index.is_unique and index.isin(grid).all()):
            raise DataError(
                f"the time stamps of {name} repeat, or are not whole steps of {dt:g} s apart; "
                "pass .resample(dt).mean() of each, or correct dt"
            )
    if steps > 1 and not any(index.isin(index + step).any() for index in dated):
        raise DataError(f"dt is {dt:g} s but no two rows are that close; pass the log's own step")
    return {name: value.reindex(grid) for name, value in given.items()}


def _check_length(steps: int) -> None:
    if steps > MAX_STEPS:
        raise DataError(f"the log spans {steps:,} steps, and the most is {MAX_STEPS:,}; pass less")


def _columns(name: str, value: ArrayLike) -> Matrix:
    array = as_floats(name, value, error=DataError)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not 1 <= array.shape[1] <= MAX_COLUMNS:
        raise DataError(
            f"{name} has shape {array.shape}; pass a row for each step, with 1 to {MAX_COLUMNS} "
            "columns"
        )
    _check_length(len(array))
    return _without_codes(np.where(np.abs(array) < HUGE, array, np.nan))


def _without_codes(signals: Matrix) -> Matrix:
    """Blank the error codes that lie further from a signal's other values than those spread."""
    for column in signals.T:
        coded = np.isin(np.abs(column).round(1), ERROR_CODES)
        others = column[~coded & np.isfinite(column)]
        if len(others) and (spread := np.ptp(others)):
            apart = (column < others.min() - spread) | (column > others.max() + spread)
            column[coded & apart] = np.nan
    return signals


def _labels(value: Any) -> list[str] | None:
    labels = list(getattr(value, "columns", [getattr(value, "name", None)]))
    return labels if all(isinstance(label, str) for label in labels) else None


def _without_glitches(outputs: Matrix) -> Matrix:
    """Blank the readings that leap away and back, as a sensor's error code does."""
    for column in outputs.T:
        known = pd.Series(column).dropna()
        middle = known.rolling(7, center=True, min_periods=1).median()
        steps = middle.diff().abs()
        usual = max(steps[steps > 0].quantile(0.9), known.diff().abs().quantile(0.75))
        column[known.index[is_wild(known - middle, usual, len(known), WILD)]] = np.nan
    return outputs
