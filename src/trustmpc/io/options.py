"""The reader's options, checked once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from trustmpc.errors import DataError
from trustmpc.wording import option

Names: TypeAlias = str | Sequence[str] | None
Length: TypeAlias = str | int | timedelta | None


@dataclass(frozen=True)
class Spelling:
    """How the cells of a file are to be understood."""

    missing: Sequence[Any] = ()
    valid_range: tuple[float, float] = (-math.inf, math.inf)
    decimal: str | None = None
    day_first: bool | None = None

    @classmethod
    def of(
        cls,
        missing: Any = None,
        valid_range: Any = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        **others: Any,
    ) -> "Spelling":
        """Check the options of `read_series` that are about cells. The `others` are not."""
        require(decimal in (None, ".", ","), "decimal", decimal, "'.' or ','")
        require(day_first in (None, True, False), "day_first", day_first, "True or False")
        return cls(as_list(missing), _as_range(valid_range), decimal, day_first)


def require(holds: bool, keyword: str, value: object, wanted: str) -> None:
    """Refuse an option's value unless `holds`."""
    if not holds:
        raise DataError(f"{option(keyword)} is {value!r}; give {wanted}")


def as_list(value: Any) -> list[Any]:
    """Accept none, one or several."""
    return [] if value is None else list(value) if pd.api.types.is_list_like(value) else [value]


def _as_range(value: Any) -> tuple[float, float]:
    """Return (low, high), with an open end for None."""
    ends = [None, None] if value is None else as_list(value)
    wanted = "a lowest and then a highest value"
    numeric = all(end is None or isinstance(end, Real) for end in ends)
    require(len(ends) == 2 and numeric, "valid_range", value, wanted)
    low = -math.inf if ends[0] is None else float(ends[0])
    high = math.inf if ends[1] is None else float(ends[1])
    require(low <= high, "valid_range", value, wanted)
    return low, high


def as_ticks(keyword: str, length: Length, step: int, dated: bool) -> int:
    """Convert a whole number of steps, or a duration such as '30min', to ticks."""
    wanted = "a whole number of steps" + (", or a duration such as '1h' or '3D'" * dated)
    text = str(length).strip()
    if isinstance(length, Integral) or text.lstrip("+-").isdecimal():
        ticks = int(text) * step
    else:
        has_unit = isinstance(length, timedelta | np.timedelta64) or text[-1:].isalpha()
        span = pd.to_timedelta(text.replace("H", "h").replace("d", "D"), errors="coerce")
        require(dated and has_unit and span is not pd.NaT, keyword, length, wanted)
        ticks = span // pd.Timedelta(microseconds=1)
    require(abs(ticks) < 2**60, keyword, length, "a shorter length")
    return ticks
