"""Checks on the numbers that users pass in."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array
from trustmpc.errors import TrustMPCError


def require_non_negative(**numbers: float) -> None:
    for name, value in numbers.items():
        if not (isinstance(value, Real) and 0 <= value < math.inf):
            raise TrustMPCError(f"{name} is {value!r}; pass a finite number, 0 or more")


def require_counts(**counts: int | None) -> None:
    for name, value in counts.items():
        if value is not None and not (isinstance(value, Integral) and value >= 1):
            raise TrustMPCError(f"{name} is {value!r}; pass a whole number, 1 or more")


def as_floats(name: str, value: ArrayLike) -> Array:
    try:
        return np.array(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TrustMPCError(f"{name} cannot be read ({error}); pass floats") from error


def as_finite(name: str, value: ArrayLike) -> Array:
    array = as_floats(name, value)
    if not np.isfinite(array).all():
        raise TrustMPCError(f"{name} holds NaN or infinity; it must be finite")
    return array
