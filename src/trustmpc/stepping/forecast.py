"""The forecast of one step, made safe to compute with."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import fill, is_finite
from trustmpc.stepping.status import Status
from trustmpc.system import LinearSystem


class Forecast(Part):
    """The latest forecast, cut or padded to the horizon.

    While a law observes a step, this still holds the forecast given for it.
    """

    saved = Saved("forecast", transient=("path", "known"))

    path: Kept[Matrix]
    """forecast - nominal, shape (horizon, k), and zero where there is no advice."""
    known: Kept[Matrix]
    """1 where there is advice and 0 elsewhere."""
    complete: Kept[bool]
    nominal: Vector

    def __init__(self, system: LinearSystem, horizon: int) -> None:
        self.path, self.known = np.zeros((horizon, system.k)), np.zeros((horizon, system.k))
        self.complete = False
        self.nominal = read_only(np.tile(system.nominal, horizon))

    @kernel
    def read(self, forecast: Matrix) -> int:
        """Take a user's forecast of any length, and return `Status` flags."""
        given, nominal = flat(forecast), self.nominal
        path, known = flat(self.path), flat(self.known)
        size, usable = min(len(given), len(path)), 0
        for i in range(size):
            deviation = given[i] - nominal[i]
            usable += is_finite(deviation)
            path[i] = deviation if is_finite(deviation) else 0.0

        was_complete, self.complete = self.complete, usable == len(path)
        if not (self.complete and was_complete):
            fill(path[size:], 0.0)
            for i in range(len(known)):
                known[i] = i < size and is_finite(given[i] - nominal[i])
        if self.complete:
            return Status.OK.value
        return Status.FORECAST_SHORT.value if usable else Status.FORECAST_MISSING.value
