"""Prices that repeat with the day, written as "07:00=0.3,22:00=0.1"."""

import re

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.errors import DataError
from trustmpc.io.resampling import DAY, MINUTE, Ticks

NUMBER = r"[-+]?\s*(?:\d+\.?\d*|\.\d+)"
_CHANGE = rf"([01]?\d|2[0-3])(?::([0-5]\d))?\s*=\s*({NUMBER})"
_MINUTES = DAY // MINUTE


def read_tariff(name: str, text: str) -> Vector:
    """Return the price of each minute of the day."""
    parts = [part.strip() for part in re.split("[,;]", text) if part.strip()]
    found = [match.groups("0") for part in parts if (match := re.fullmatch(_CHANGE, part))]
    tariff = {60 * int(h) + int(m): float("".join(price.split())) for h, m, price in found}
    if not parts or len(tariff) < len(parts):
        raise DataError(
            f"{name} is {text!r:.200}; give the price from each time of day on, as in "
            "'07:00=0.3,22:00=0.1'"
        )
    # A minute's price is that of the last change, which may be yesterday's.
    changes, prices = np.array(sorted(tariff.items())).T
    return prices[np.searchsorted(changes, np.arange(_MINUTES), "right") - 1]


def step_prices(tariff: Vector, starts: Ticks, step: int) -> Vector:
    """Return the mean price of each step, from its start on the local clock."""
    minutes, places = np.unique(starts % DAY // MINUTE, return_inverse=True)
    covered = (minutes[:, None] + np.arange(max(step // MINUTE, 1))) % _MINUTES
    return np.round(tariff[covered].mean(axis=1), 12)[places]
