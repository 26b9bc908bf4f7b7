"""Voltage control on a feeder whose sources change from predictable to noisy, and back."""

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.scenarios.scenario import Scenario
from trustmpc.system import LinearSystem
from trustmpc.system.scalars import whole_number

# For buses 1 to 10: the bus upstream, 0 being the substation, and the weight of the line to it.
PARENTS = (0, 1, 2, 2, 3, 3, 4, 4, 5, 5)
LINES = (2, 2, 4, 4, 4, 4, 4, 4, 8, 8)
SOLAR = (1, 2, 3, 2, 3, 3, 2, 2, 3, 3)
WIND = (1, 2, 3, 2, 5, 3, 2, 2, 5, 5)
LOAD = (1, 2, 2, 3, 2, 2, 3, 5, 2, 2)


def voltage(*, steps: int = 200, seed: int = 0) -> Scenario:
    """Return a radial feeder of 10 buses, pushed by three channels: solar, wind and load.

    The state is each bus's voltage error and the input its reactive power. Solar is smooth in the
    first half and noisy in the second, wind is the reverse, and the load is always noise. Each
    forecast is the last value seen, shape (T, 1, 3), so it is good while its source is smooth.
    The feeder is from Li, Liu and Yue, NeurIPS 2024; the series are generated.

    Examples
    --------
    >>> voltage()
    Scenario('voltage', LinearSystem(n=10, m=10, k=3), 200 steps)
    """
    rng = np.random.default_rng(seed)
    t = np.arange(-1, whole_number("steps", steps))
    waves = np.sqrt(2) * np.sin(2 * np.pi * (t / [[50], [35]] + rng.random((2, 1))))
    draws, early = rng.standard_normal((3, len(t))), t < steps // 2
    solar = np.where(early, 0.11 * waves[0], 0.06 * draws[0])
    wind = np.where(early, 0.035 * draws[1], 0.03 * waves[1])
    nominal = np.array([0.15, 0.09, 0.0])
    series = nominal + np.column_stack([solar, wind, 0.029 * draws[2]])
    E = np.column_stack([SOLAR, WIND, LOAD])
    system = LinearSystem(np.zeros((10, 10)), _sensitivity(), Q=1, R=0.1, E=E, nominal=nominal)
    return Scenario("voltage", system, series[1:], series[:-1, None].copy())


def _sensitivity() -> Matrix:
    """Return B, whose entry (i, j) sums the lines that feed both bus i and bus j."""
    feeds = np.eye(len(PARENTS))
    for bus, parent in enumerate(PARENTS):
        if parent:
            feeds[bus] += feeds[parent - 1]
    return feeds * LINES @ feeds.T
