"""How numbers and names are written for people."""

import math

from trustmpc.evaluation.study import NO_FORECAST, NO_GUARD

UNKNOWN = "n/a"

_TITLES = {
    "adaptive": "Adaptive",
    "self-tuning": "Self-tuning",
    "mpc": "MPC",
    "lqr": "LQR",
    "baseline": "Your baseline",
    NO_FORECAST: "Adaptive, no forecast",
    NO_GUARD: "Adaptive, no guard",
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
    return f"{count:,} step{'' if count == 1 else 's'}"
