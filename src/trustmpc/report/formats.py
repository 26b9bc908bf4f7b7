"""How numbers and names are written for people."""

import math
from collections.abc import Sequence
from typing import Any

from trustmpc.wording import counted

UNKNOWN = "n/a"
# Below this a share is written as 0.0%.
UNSEEN = 0.0005
# Two learners whose results differ by less than this share may differ by chance.
CHANCE = 0.01

_TITLES = {
    "adaptive": "Adaptive",
    "self-tuning": "Self-tuning",
    "mpc": "MPC",
    "lqr": "LQR",
    "baseline": "your baseline",
    "adaptive-no-forecast": "Adaptive, no forecast",
    "adaptive-no-guard": "Adaptive, no guard",
}


def title(name: str) -> str:
    """Return the heading for a run. Users' own names stay as they are."""
    return _TITLES.get(name, name)


def number(value: float, digits: int = 4) -> str:
    """Write a number briefly, with k, M, G or T for large ones.

    >>> number(1234.5), number(56_789_000), number(0.012345, 2)
    ('1,234', '56.79M', '0.012')
    """
    if math.isnan(value):
        return UNKNOWN
    value = float(f"{value:.{digits}g}") + 0.0  # Adding zero drops the sign of -0.
    if 1e4 <= abs(value) < 1e15:
        thousands = int(math.log10(abs(value))) // 3
        return f"{value / 1000**thousands:.{digits}g}{' kMGT'[thousands]}"
    return f"{value:,g}" if abs(value) < 1e4 and digits <= 6 else f"{value:.{digits}g}"


def percent(share: float) -> str:
    """Write a share, which never rounds to all when it is not.

    >>> percent(0.5772), percent(0.99999), percent(-1e-9)
    ('57.7%', '99.9%', '0.0%')
    """
    if not math.isfinite(share):
        return UNKNOWN
    if abs(share) >= 10:
        return f"{number(100 * share, 3)}%"
    return "99.9%" if 0.999 < share < 1 - 1e-9 else f"{share:z.1%}"


def ratio(value: float) -> str:
    """Write a ratio of costs."""
    if not math.isfinite(value):
        return UNKNOWN
    return f"{value:.3f}" if value < 100 else number(value, 3)


def steps(count: int) -> str:
    return counted(count, "step")


def joined(words: Sequence[str]) -> str:
    """Write 'a', 'a and b' or 'a, b and c'."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def money(amount: float, currency: str | None = None, decimals: int = 2) -> str:
    """Write an amount, with its currency if that is known.

    >>> money(-1234.5, "$"), money(1234.6, "EUR", 0), money(-0.001)
    ('-$1,234.50', '1,235 EUR', '0.00')
    """
    text = f"{amount:z,.{decimals}f}"
    if currency in ("$", "£"):
        return f"-{currency}{text[1:]}" if text.startswith("-") else f"{currency}{text}"
    return f"{text} {currency}" if currency else text


def span(count: int, times: Any = None) -> str:
    """Say how long a history is, and its first and last day if it has time stamps."""
    if times is None:
        return steps(count)
    return f"{steps(count)} · {times[0]:%d %b %Y} to {times[-1]:%d %b %Y %Z}".strip()


def compared(saving: float, other: str) -> str:
    """Say how a cost compares with another, given the share of that one which it saves.

    >>> compared(0.25, "LQR"), compared(-2, "LQR")
    ('25.0% less than LQR', '3 times as much as LQR')
    """
    if abs(saving) < UNSEEN:
        return f"the same as {other}"
    if saving < -1:
        return f"{number(1 - saving, 3)} times as much as {other}"
    return f"{percent(abs(saving))} {'less' if saving > 0 else 'more'} than {other}"


def strict(data: Any) -> Any:
    """Return data for strict JSON, with None for each number that is not finite."""
    if isinstance(data, dict):
        return {key: strict(entry) for key, entry in data.items()}
    if isinstance(data, list):
        return [strict(entry) for entry in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
