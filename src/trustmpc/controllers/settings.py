"""Checks of the settings that controllers take."""

import math
from numbers import Integral, Real
from typing import Any

from trustmpc.errors import TrustMPCError
from trustmpc.system import LinearSystem

MAX_HORIZON = 10_000
# The gains hold horizon x inputs x channels numbers.
MAX_GAINS = 100_000_000


def check_horizon(system: LinearSystem, horizon: int) -> int:
    """Check the two arguments that nearly every controller starts with, and return the horizon."""
    if not isinstance(system, LinearSystem):
        raise TrustMPCError(
            f"system must be a LinearSystem, not {type(system).__name__}; build one with "
            "LinearSystem(A, B, Q, R) or LinearSystem.from_state_space"
        )
    most = min(MAX_HORIZON, MAX_GAINS // (system.m * system.k))
    return whole_number("horizon", horizon, 1, most)


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"from {low} to {high:,}" if high < math.inf else f"of {low} or more"
        raise TrustMPCError(f"{name} is {value!r}; pass a whole number {span}")
    return int(value)


def fraction(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0.0 <= float(value) <= 1.0:
        raise TrustMPCError(f"{name} is {value!r}; pass a number from 0 to 1")
    return float(value)


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    usable = isinstance(value, Real) and 0.0 <= float(value) < math.inf
    if not usable or (value == 0 and not or_zero):
        wanted = "of 0 or more" if or_zero else "above 0"
        raise TrustMPCError(f"{name} is {value!r}; pass a finite number {wanted}")
    return float(value)
