"""Plans that keep their limits for every actual within a bound of the forecast."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import flat, kernel
from trustmpc.compiled.algebra import all_finite
from trustmpc.planning.limited import LimitedPlanner, Tail
from trustmpc.stepping import Forecast, StepContext
from trustmpc.system import LinearSystem

# If the margins cannot all be kept, each lead counts half as much as the one before, down to this.
# A far breach needs many worst cases in a row, and must not be bought off with a near one.
LEAST_URGENCY = 1e-3


class RobustPlanner(LimitedPlanner):
    """The cost follows the corrected forecast, and the tightened limits follow the raw one."""

    forecast: Forecast
    centre: Matrix
    """The raw forecast, with the corrected one standing in where it is missing."""

    def __init__(
        self, system: LinearSystem, forecast: Forecast, margin: Matrix, tail: Tail | None = None
    ) -> None:
        urgency = np.maximum(0.5 ** np.arange(len(margin)), LEAST_URGENCY)
        super().__init__(system, len(forecast.path), margin, tail, urgency)
        self.forecast, self.centre = forecast, np.zeros_like(forecast.path)

    @kernel
    def foresee(self, now: StepContext, x: Vector, corrected: Matrix) -> None:
        centre, known, raw = flat(self.centre), flat(self.forecast.known), flat(self.forecast.path)
        for i in range(len(centre)):
            centre[i] = raw[i] if known[i] else flat(corrected)[i]
        self.free.look_ahead(now, corrected)
        self.free.roll_out(x, self.centre)

    @kernel
    def allows(self, now: StepContext, x: Vector, u: Vector) -> bool:
        """Tell whether some plan that begins with u keeps all the tightened limits."""
        return self.met and all_finite(u) and self.fit(now, u)
