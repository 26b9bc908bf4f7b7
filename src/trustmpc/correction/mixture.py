"""Which of several models to believe, judged by their errors out of sample."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel

# No model's share falls below this, so that one that becomes best takes over in a few steps.
LEAST_SHARE = 1e-3
# The gain of the average of each model's squared error.
RECENT = 0.05
# No squared error counts as more than this many usual ones, so that a glitch is soon forgotten.
WORST = 1e6
# One sample moves the odds between two models by at most the fourth power of this. Where events
# are rare, one false alarm would otherwise decide how the next event is met.
SWING = 2.0


class Mixture(Part):
    """Bayes' rule over models with a fixed share (Herbster and Warmuth, 1998), for each lane.

    The likelihood is Student's t with 7 degrees of freedom, at the scale of the model that has
    been best of late.
    """

    saved = Saved("mixture")

    shares: Kept[Matrix]
    levels: Kept[Matrix]
    """Each model's recent mean squared error."""

    def __init__(self, lanes: int, models: int) -> None:
        self.shares = np.full((lanes, models), 1.0 / models)
        self.levels = np.zeros((lanes, models))

    @kernel
    def update(
        self, lane: int, predictions: Vector, actual: float, samples: int, overlap: float
    ) -> None:
        """Judge the models. Errors at a long lead overlap, so `overlap` of them count as one."""
        shares, levels = self.shares[lane], self.levels[lane]
        gain, best, least = max(RECENT, 1.0 / samples), np.inf, np.inf
        for i in range(len(levels)):
            error = (actual - predictions[i]) ** 2
            least = min(least, error)
            if levels[i] > 0.0:
                error = min(error, WORST * levels[i])
            levels[i] += gain * (error - levels[i])
            best = min(best, levels[i])

        scale, total = 8.0 * overlap * best + 1e-300, 0.0
        for i in range(len(shares)):
            error = (actual - predictions[i]) ** 2
            shares[i] /= min(1.0 + (error - least) / (scale + least), SWING) ** 4
            total += shares[i]
        kept = (1.0 - LEAST_SHARE * len(shares)) / total
        for i in range(len(shares)):
            shares[i] = kept * shares[i] + LEAST_SHARE
