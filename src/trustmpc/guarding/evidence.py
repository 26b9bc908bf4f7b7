"""How much of the recovered disturbance is our own input, come back."""

import math

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import copy, dot, weighted_squares
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem

EXPECTED, FORECAST, DISTURBANCE, INPUT = range(4)
# Each column of the regression is a series and a lag. The last one is the label.
COLUMNS = (
    *((EXPECTED, 0), (FORECAST, 0), (DISTURBANCE, 1), (DISTURBANCE, 2)),
    *((INPUT, 0), (INPUT, 1), (INPUT, 2), (INPUT, 3), (DISTURBANCE, 0)),
)
FIRST_INPUT, LABEL, LAGS = 4, 8, 3
# Steps are taken in batches, which is several times faster. The sums remember about 100 steps.
BATCH, FORGETTING = 8, 0.92
MEAN_GAIN = 0.02
# A prediction is wild if it is this many times the largest disturbance of late.
WILD = 10.0
# Keeps collinear columns solvable. If the first groups leave less than EXACT, nothing can be told.
CONDITIONING, EXACT = 1e-9, 1e-6
# Where the advice predicts nothing, a wrong gain is seldom harmful, and counts for only this much.
GAIN_ALONE = 0.25


class InputEvidence(Part):
    """Regresses w on what was expected and forecast, on its own past, and then on B u of late.

    An actuator that is weak, slow or late leaves its mark in the last group. A real disturbance
    can too, when the advice foresees it better than the first groups do, so this proves nothing.
    All states share the weights.
    """

    saved = Saved("evidence", costs=("peak",))

    B: Matrix
    E: Matrix
    weights: Vector
    unit: float
    scales: Vector
    """The roots of the weights over their sum, `unit`, so that the sums have no unit of cost."""
    starts: Integers
    """Where each column begins in the flattened `series`."""
    series: Kept[Matrix]
    """A row for each: n values for each of the LAGS steps before the batch, and then in it."""
    means: Kept[Matrix]
    """They are taken out, or a steady input would seem to explain a forecast's bias."""
    peak: Kept[float]
    """The largest squared disturbance of late."""
    gram: Kept[Matrix]
    samples: Kept[int]
    share: Kept[float]
    """The share of the residual variance that the inputs explain, beyond chance."""
    predicts: Kept[bool]
    """Whether the advice has expected any disturbance."""
    factor: Matrix

    def __init__(self, system: LinearSystem) -> None:
        self.weights, self.peak = read_only(system.P.diagonal()), 0.0
        self.unit = self.weights.sum() or 1.0
        self.scales = read_only(np.sqrt(self.weights / self.unit))
        self.B, self.E = (read_only(self.scales[:, None] * M) for M in (system.B, system.E))
        self.series = np.zeros((INPUT + 1, (LAGS + BATCH) * system.n))
        self.means = np.zeros((INPUT + 1, system.n))
        self.starts = system.n * np.array([s * (LAGS + BATCH) + LAGS - lag for s, lag in COLUMNS])
        self.gram, self.factor = np.zeros((LABEL + 1, LABEL + 1)), np.zeros((LABEL + 1, LABEL + 1))
        self.samples, self.share, self.predicts = 0, 0.0, False

    @kernel
    def add(self, last: Transition, forecast: Vector) -> None:
        """Take a step whose disturbance is sound."""
        series, n = self.series, len(self.scales)
        start = (LAGS + self.samples % BATCH) * n
        self.peak = max((1.0 - MEAN_GAIN) * self.peak, weighted_squares(self.weights, last.w))
        for i in range(n):
            series[EXPECTED, start + i] = self.if_plausible(dot(self.E[i], last.expected))
            series[FORECAST, start + i] = self.if_plausible(dot(self.E[i], forecast))
            series[DISTURBANCE, start + i] = self.scales[i] * last.w[i]
            series[INPUT, start + i] = dot(self.B[i], last.u)
        self.samples += 1
        gain = max(MEAN_GAIN, 1.0 / self.samples)
        for row in range(len(series)):
            values, means = series[row, start:], self.means[row]
            for i in range(n):
                if abs(values[i]) < 1e100:
                    means[i] += gain * (values[i] - means[i])
                values[i] -= means[i]
        if self.samples % BATCH == 0:
            if dot(flat(series), flat(series)) < 1e200:
                self.accumulate()
                self.solve()
            for row in range(len(series)):
                copy(series[row, BATCH * n :], series[row])

    @kernel
    def if_plausible(self, value: float) -> float:
        """Return 0 for a wild prediction, which would swamp the sums for thousands of steps."""
        return value if self.unit * value**2 <= WILD**2 * self.peak else 0.0

    @kernel
    def accumulate(self) -> None:
        values, starts, size = flat(self.series), self.starts, BATCH * len(self.scales)
        for j in range(LABEL + 1):
            column = values[starts[j] : starts[j] + size]
            for k in range(j + 1):
                self.gram[j, k] = FORGETTING * self.gram[j, k] + dot(column, values[starts[k] :])

    @kernel
    def solve(self) -> None:
        """Find `share`. The last row of the Cholesky factor has what each column explains."""
        gram, L, residual = self.gram, self.factor, 0.0
        for i in range(LABEL + 1):
            for j in range(i):
                L[i, j] = (gram[i, j] - dot(L[j, :j], L[i])) * L[j, j]
            residual = (1.0 + CONDITIONING) * gram[i, i] - dot(L[i, :i], L[i])
            L[i, i] = 1.0 / math.sqrt(residual) if residual > 1e-200 else 0.0
        explained = dot(L[LABEL, FIRST_INPUT:LABEL], L[LABEL, FIRST_INPUT:])
        left, self.predicts = explained + residual, gram[0, 0] > 0.0
        if left > EXACT * gram[LABEL, LABEL]:
            explained -= 0.0 if self.predicts else (1.0 - GAIN_ALONE) * L[LABEL, FIRST_INPUT] ** 2
            samples = min(self.samples * math.sqrt(len(self.scales)), 2 * BATCH / (1 - FORGETTING))
            chance = 2.0 * (LABEL - FIRST_INPUT) / samples
            self.share = max(explained / left - chance, 0.0)
