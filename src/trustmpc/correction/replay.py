"""The compiled loop of `correct`."""

import numpy as np

from trustmpc.arrays import Array, Cube, Matrix
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import copy
from trustmpc.correction.learner import Learner
from trustmpc.errors import TrustMPCError
from trustmpc.timeline.alignment import as_windows

MAX_NUMBERS = 500_000_000


class Replay(Part):
    """Steps a learner through a history, with the same kernels that `Corrector` calls."""

    learner: Learner
    actual: Matrix
    forecast: Matrix
    """Step t's forecast is the `rows` rows from t x `stride` on."""
    rows: int
    stride: int
    mean: Cube
    quantiles: Cube
    """Shape (Q, T, horizon x k)."""
    weights: Cube

    def __init__(self, learner: Learner, actual: Matrix, forecast: Array | None) -> None:
        steps, levels, size = len(actual), len(learner.quantiles), learner.mean.size
        if (numbers := steps * size * (1 + levels)) > MAX_NUMBERS:
            raise TrustMPCError(
                f"the result would hold {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}; "
                "pass fewer channels at a time, or step a Corrector yourself"
            )
        self.learner, self.actual = learner, np.ascontiguousarray(actual)
        horizon, width = len(learner.mean), learner.sources.width
        self.forecast, self.rows, self.stride = as_windows(forecast, horizon, width)
        self.mean = np.empty((steps, *learner.mean.shape))
        self.quantiles = np.empty((levels, steps, size))
        self.weights = np.empty((steps, *learner.weights.shape))

    @kernel
    def run(self, start: int, stop: int) -> None:
        learner = self.learner
        for t in range(start, stop):
            learner.predict(self.forecast[t * self.stride : t * self.stride + self.rows])
            copy(flat(learner.mean), flat(self.mean[t]))
            copy(flat(learner.weights), flat(self.weights[t]))
            for i in range(len(self.quantiles)):
                copy(flat(learner.quantiles[i]), self.quantiles[i, t])
            learner.learn(self.actual[t], 0)
