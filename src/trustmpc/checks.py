"""Turn what a caller passes into checked arrays and numbers."""

import math
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array, Matrix, Vector
from trustmpc.errors import TrustMPCError

Error: TypeAlias = type[TrustMPCError]


def as_floats(
    name: str, value: ArrayLike, *, error: Error = TrustMPCError, copy: bool = True
) -> Array:
    """Return `value` as a C-contiguous float64 array of any shape, NaN and infinities included.

    Text, complex numbers, rows of unequal length and dated rows with the newest first raise
    `error`. Masked entries and None become NaN. With `copy=False` the result may be the caller's
    own array.
    """
    if hasattr(value, "toarray"):  # A SciPy sparse matrix.
        value = value.toarray()
    if hasattr(value, "to_numpy") and hasattr(value, "isna"):
        index: Any = getattr(value, "index", None)
        if index is not None and index.dtype.kind == "M" and len(index) and index[0] > index[-1]:
            raise error(f"{name} has its newest row first; pass it with .sort_index()")
        if np.asarray(value).dtype == object:
            value = value.to_numpy(dtype=object, na_value=np.nan)  # pandas' NA is no float.
    try:
        array = np.asarray(value)
    except ValueError:
        raise error(f"{name} has rows of unequal length; give each the same length") from None
    kind = array.dtype.kind
    if kind == "c":
        raise error(f"{name} has complex entries; pass real numbers")
    if kind in "SUT" or (kind == "O" and any(isinstance(entry, str) for entry in array.flat)):
        raise error(f"{name} has text entries; pass numbers, without quotes or units")
    if kind in "mM":
        raise error(f"{name} has dates or durations as entries; pass numbers")
    try:
        array = np.array(array, dtype=np.float64, order="C", copy=copy or None)
    except (TypeError, ValueError, OverflowError) as cause:
        raise error(f"{name} has entries that are not real numbers ({cause})") from None
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.nan, array)
    if isinstance(value, list | tuple) and _has_masked_rows(value, array.ndim - 1):
        return np.array([as_floats(name, row, error=error) for row in value])
    return array


def _has_masked_rows(rows: Any, depth: int) -> bool:
    """Whether nested lists hold masked arrays, whose masks NumPy drops when it joins them."""
    if depth < 1:
        return False
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows))):
        return True
    return depth > 1 and any(_has_masked_rows(row, depth - 1) for row in rows)


def as_finite(name: str, value: ArrayLike) -> Array:
    """Return a copy of `value`, of any shape, that holds only finite numbers."""
    array = as_floats(name, value)
    if not np.isfinite(array).all():
        raise TrustMPCError(f"{name} holds NaN or infinity; it must be finite")
    return array


def as_array(
    name: str,
    value: ArrayLike,
    shape: tuple[int | str, ...],
    *,
    error: Error = TrustMPCError,
    allow_inf: bool = False,
    allow_nan: bool = False,
    copy: bool = True,
) -> Array:
    """Return `value` as a C-contiguous float64 array of the wanted shape, or raise `error`.

    Parameters
    ----------
    name
        What the caller knows the argument as.
    value
        A scalar fills a vector. A flat list stands for a matrix that has one column or one row.
    shape
        The length of each axis, or a name such as "T" where any length will do.
    allow_inf, allow_nan
        Whether infinite or missing entries are let through.
    copy
        If False, the result may be the caller's own array.

    Examples
    --------
    >>> as_array("actual", [1, 2, 3], ("T", 1)).shape
    (3, 1)
    >>> as_array("x0", [1, 2, 3], (2,))
    Traceback (most recent call last):
    trustmpc.errors.TrustMPCError: x0 has shape (3,) but must have shape (2,)
    """
    given = as_floats(name, value, error=error, copy=copy)
    array = given if given.shape == shape else _fitted(given, shape)
    if array is None:
        wanted = str(shape).replace("'", "")
        raise error(f"{name} has shape {given.shape} but must have shape {wanted}")
    if not np.isfinite(array).all():
        bad = (np.isnan(array) & (not allow_nan)) | (np.isinf(array) & (not allow_inf))
        if bad.any():
            index = np.argwhere(bad)[0].tolist()
            found = "NaN" if np.isnan(array[*index]) else "infinite"
            wanted = "a number, or inf or -inf for no limit" if allow_inf else "a finite number"
            raise error(f"{name}{index or ''} is {found}; every entry must be {wanted}")
    return array


def _fitted(array: Array, shape: tuple[int | str, ...]) -> Array | None:
    """Return `array` in the wanted shape if it can be read that way without guessing."""
    readings = [array]
    if len(shape) == 1 and array.ndim == 0:
        readings = [np.full(shape[0] if isinstance(shape[0], int) else 1, array)]
    elif len(shape) == 1 and array.ndim == 2 and 1 in array.shape:
        readings = [array.reshape(-1)]
    elif len(shape) == 2 and array.ndim < 2:
        readings = [array.reshape(-1, 1), array.reshape(1, -1)]
    for reading in readings:
        if reading.ndim == len(shape) and all(
            isinstance(wanted, str) or wanted == length
            for wanted, length in zip(shape, reading.shape, strict=True)
        ):
            return reading
    return None


def as_rows(name: str, value: ArrayLike, width: int) -> Matrix:
    """Return any number of rows, even none, as (rows, width). Entries may be unknown."""
    values = as_floats(name, value)
    if not values.size:
        return np.empty((0, width))
    return as_array(name, values, ("rows", width), allow_nan=True, allow_inf=True)


def as_actual(actual: ArrayLike, channels: int) -> Vector:
    """Return one step's actuals, which may be unknown. One number does not stand for several."""
    values = as_array("actual", actual, ("k",), allow_nan=True, allow_inf=True)
    return as_array("actual", values, (channels,), allow_nan=True, allow_inf=True)


def read_only(array: ArrayLike) -> Array:
    """Return a C-contiguous float64 copy that cannot be written to."""
    copy = np.array(array, dtype=np.float64, order="C")
    copy.flags.writeable = False
    return copy


def whole_number(
    name: str, value: Any, low: int = 1, high: float = math.inf, error: Error = TrustMPCError
) -> int:
    """Return an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"from {low} to {high:,}" if high < math.inf else f"of {low} or more"
        raise error(f"{name} is {value!r}; pass a whole number {span}")
    return int(value)


def finite(name: str, value: Any, error: Error = TrustMPCError) -> float:
    """Return a finite number."""
    if not math.isfinite(number := _as_float(name, value, error)):
        raise error(f"{name} is {value}; pass a finite number")
    return number


def at_least_zero(name: str, value: Any, error: Error = TrustMPCError) -> float:
    """Return a finite number that is not negative."""
    if not 0.0 <= (number := _as_float(name, value, error)) < math.inf:
        raise error(f"{name} is {value}; pass a finite number, zero or more")
    return number


def positive(name: str, value: Any, error: Error = TrustMPCError) -> float:
    """Return a finite number above zero. True, python-control's unknown period, is not one."""
    if isinstance(value, bool) or not 0.0 < (number := _as_float(name, value, error)) < math.inf:
        raise error(f"{name} is {value}; pass a finite number above zero")
    return number


def fraction(name: str, value: Any) -> float:
    """Return a number from 0 to 1."""
    if not 0.0 <= (number := _as_float(name, value, TrustMPCError)) <= 1.0:
        raise TrustMPCError(f"{name} is {value}; pass a number from 0 to 1")
    return number


def _as_float(name: str, value: Any, error: Error) -> float:
    return float(as_array(name, value, (), error=error, allow_nan=True, allow_inf=True))
