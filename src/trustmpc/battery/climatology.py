"""What the net load has lately been at each time of day, whatever was predicted."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.planner import PATHS
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import fill

DAYS = 20
# Its weight beside paths that are no narrower than its own. From 0.3 to 0.5 bills barely change.
WEIGHT = 0.35


class Climatology(Part):
    """Tempers the paths of the net load.

    Those are a prediction plus its usual errors, so after dull days all of them are dull. But the
    sky has a floor and a ceiling that do not move with the prediction.
    """

    saved = Saved("climatology")

    days: Kept[Matrix]
    """A ring of net loads for each time of day."""
    quantiles: Kept[Matrix]
    ordered: Vector

    def __init__(self, period: int) -> None:
        self.days, self.quantiles = np.full((period, DAYS), np.nan), np.zeros((period, PATHS))
        self.ordered = np.zeros(DAYS)

    @kernel
    def learn(self, step: int, net: float) -> None:
        day, phase = divmod(step, len(self.days))
        self.days[phase, day % DAYS] = net
        # Sorting by rank takes no branch, and so half the time. NaN has no rank.
        values, ordered, count = self.days[phase], self.ordered, 0
        fill(ordered, -np.inf)
        for value in values:
            rank = 0
            for i in range(DAYS):
                rank += values[i] < value
            if value == value:
                ordered[rank], count = value, count + 1
        for i in range(1, DAYS):  # Equal values leave gaps.
            ordered[i] = max(ordered[i], ordered[i - 1])
        for path in range(PATHS):
            self.quantiles[phase, path] = ordered[(2 * path + 1) * count // (2 * PATHS)]

    @kernel
    def temper(self, step: int, net: Matrix) -> None:
        """Move paths (horizon, PATHS) towards its quantiles, the less the narrower they are."""
        phase = step % len(self.days)
        for lead in range(len(net)):
            paths, usual = net[lead], self.quantiles[phase]
            width = usual[PATHS - 1] - usual[0]
            if width > 0.0:
                weight = WEIGHT * min((paths[PATHS - 1] - paths[0]) / width, 1.0) ** 4
                for path in range(PATHS):
                    paths[path] += weight * (usual[path] - paths[path])
            phase = phase + 1 if phase + 1 < len(self.days) else 0
