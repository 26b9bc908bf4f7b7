"""Converts a forecast that stays wild, yet follows the actuals, as one in other units does."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, fill

# A conversion is fitted on as many wild steps as half the record, within these bounds.
FEWEST, MOST = 24.0, 120.0
# It is adopted if it explains this share of the actuals' variance.
EXPLAINED = 0.25
# The gain of the squared errors by which it is dropped again.
GAIN = 0.2
# Squares of larger numbers would overflow.
LARGEST = 1e100

COUNT, FORECAST, ACTUAL, FORECAST_SQUARES, ACTUAL_SQUARES, PRODUCTS = range(6)


class Units(Part):
    """Keeps path = scale x forecast + offset, which is the forecast itself until that fails."""

    saved = Saved("units")

    path: Kept[Matrix]
    scale: Kept[Vector]
    offset: Kept[Vector]
    streak: Kept[Vector]
    """The wild steps less the tame ones, since that was last zero."""
    sums: Kept[Matrix]
    """Welford's means and centred sums over the streak."""
    advantage: Kept[Vector]
    """The recent squared error of the forecast as given, less that of the converted one."""

    def __init__(self, channels: int, horizon: int) -> None:
        self.path, self.sums = np.zeros((horizon, channels)), np.zeros((channels, 6))
        self.scale = np.ones(channels)
        self.offset, self.streak, self.advantage = (np.zeros(channels) for _ in range(3))

    @kernel
    def convert(self, c: int, forecast: Matrix) -> None:
        for lead in range(len(forecast)):
            self.path[lead, c] = self.scale[c] * forecast[lead, c] + self.offset[c]

    @kernel
    def learn(self, c: int, forecast: float, actual: float, wild: bool, record: int) -> None:
        if not abs(forecast) < LARGEST:
            return
        advantage = (forecast - actual) ** 2 - (self.path[0, c] - actual) ** 2
        self.advantage[c] += GAIN * (advantage - self.advantage[c])
        if not self.advantage[c] >= 0.0:
            self.adopt(c, 1.0, 0.0)

        sums = self.sums[c]
        self.streak[c] = max(self.streak[c] + (1.0 if wild else -1.0), 0.0)
        # A change enters at the far end of the horizon, and takes that long to reach lead 0.
        if self.streak[c] <= len(self.path):
            fill(sums, 0.0)
            return
        sums[COUNT] += 1.0
        f, a = forecast - sums[FORECAST], actual - sums[ACTUAL]
        sums[FORECAST] += f / sums[COUNT]
        sums[ACTUAL] += a / sums[COUNT]
        sums[FORECAST_SQUARES] += f * (forecast - sums[FORECAST])
        sums[ACTUAL_SQUARES] += a * (actual - sums[ACTUAL])
        sums[PRODUCTS] += f * (actual - sums[ACTUAL])
        if sums[COUNT] >= clamp(0.5 * record, FEWEST, MOST):
            scale = sums[PRODUCTS] / sums[FORECAST_SQUARES]
            if scale * sums[PRODUCTS] > EXPLAINED * sums[ACTUAL_SQUARES]:
                self.adopt(c, scale, sums[ACTUAL] - scale * sums[FORECAST])
            fill(sums, 0.0)
            self.streak[c] = min(self.streak[c], len(self.path))

    @kernel
    def adopt(self, c: int, scale: float, offset: float) -> None:
        self.scale[c], self.offset[c], self.advantage[c] = scale, offset, 0.0
