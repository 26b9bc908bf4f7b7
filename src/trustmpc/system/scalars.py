"""Turn what a caller passes into checked numbers."""

import math
from numbers import Integral
from typing import Any, TypeAlias

from trustmpc.errors import TrustMPCError
from trustmpc.system.checks import as_array

Error: TypeAlias = type[TrustMPCError]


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
