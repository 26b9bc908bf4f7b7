"""How much of the recovered disturbance our own inputs explain: a partial R squared."""

import math

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import copy, dot, inner_loop, weighted_norm
from trustmpc.compiled.running import WILD, running_mean, running_peak, wild_limit
from trustmpc.guarding.recent import GAIN
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem, OutputSystem

EXPECTED, FORECAST, DISTURBANCE, INPUT = range(4)
# Each column of the regression is a series and a lag. The last one is the label.
COLUMNS = (
    *((EXPECTED, 0), (FORECAST, 0), (DISTURBANCE, 1), (DISTURBANCE, 2)),
    *((INPUT, 0), (INPUT, 1), (INPUT, 2), (INPUT, 3), (DISTURBANCE, 0)),
)
FIRST_INPUT, LABEL, LAGS = 4, 8, 3
# Steps are taken in batches, which is several times faster. Each batch fades the sums before it.
BATCH, FORGETTING = 8, 0.92
# A ridge that keeps collinear columns solvable. A residual below this share of w tells nothing.
RIDGE = 1e-6


class InputEvidence(Part):
    """Regresses w on its predictions and its own past, and then adds the recent values of B u.

    The predictions are the corrected and the raw forecast. An actuator that is weak, slow or late
    makes w correlate with B u, so that those last columns reduce the residual. A real disturbance
    can do so too, when the advice foresees it better than the first columns do, so this is evidence
    and no proof. All states share the regression's weights.

    Under a dead time, u is the input that has just begun to act, and B is its effect on the plant.
    """

    saved = Saved("evidence", costs=("peak",))

    B: Matrix
    E: Matrix
    held_in: Integers
    """For each input, the state that holds it in the step in which it acts, or -1 if undelayed."""
    u: Vector
    weights: Vector
    unit: float
    scales: Vector
    """sqrt(weights / unit), where `unit` is their sum, so that the sums have no unit of cost."""
    starts: Integers
    """Where each column begins in the flattened `series`."""
    series: Kept[Matrix]
    """A row for each: n values for each of the LAGS steps before the batch, and then in it."""
    means: Kept[Matrix]
    """Running means, which are subtracted. Otherwise a constant input would explain a bias."""
    peak: Kept[float]
    """The largest squared disturbance of late."""
    gram: Kept[Matrix]
    samples: Kept[int]
    share: Kept[float]
    """The share of the residual variance that the inputs explain, beyond chance."""
    factor: Matrix

    def __init__(self, system: LinearSystem) -> None:
        self.weights, self.peak = read_only(system.P.diagonal()), 0.0
        self.unit = self.weights.sum() or 1.0
        self.scales = read_only(np.sqrt(self.weights / self.unit))
        B, self.held_in, self.u = system.B, np.full(system.m, -1), np.zeros(system.m)
        if isinstance(system, OutputSystem):
            B, self.held_in = system.lift[:, : system.order] @ system.stated("B"), system.held_in
        self.B, self.E = (read_only(self.scales[:, None] * M) for M in (B, system.E))
        self.series = np.zeros((INPUT + 1, (LAGS + BATCH) * system.n))
        self.means = np.zeros((INPUT + 1, system.n))
        self.starts = system.n * np.array([s * (LAGS + BATCH) + LAGS - lag for s, lag in COLUMNS])
        self.gram, self.factor = np.zeros((LABEL + 1, LABEL + 1)), np.zeros((LABEL + 1, LABEL + 1))
        self.samples, self.share = 0, 0.0

    @kernel
    def add(self, last: Transition) -> None:
        """Take a step whose disturbance was measured."""
        series, n = self.series, len(self.scales)
        start = (LAGS + self.samples % BATCH) * n
        size = weighted_norm(self.weights, last.observed)
        peak = running_peak(math.sqrt(self.peak), size, False)
        self.peak, peak = peak**2, peak / math.sqrt(self.unit)
        for j, state in enumerate(self.held_in):
            self.u[j] = last.u[j] if state < 0 else last.error[state]
        for i in range(n):
            series[EXPECTED, start + i] = _unless_wild(dot(self.E[i], last.expected), peak)
            series[FORECAST, start + i] = _unless_wild(dot(self.E[i], last.known), peak)
            series[DISTURBANCE, start + i] = self.scales[i] * last.observed[i]
            series[INPUT, start + i] = dot(self.B[i], self.u)
        self.samples += 1
        for row in range(len(series)):
            values, means = series[row, start:], self.means[row]
            for i in range(n):
                if abs(values[i]) < 1e100:
                    means[i] = running_mean(means[i], values[i], self.samples, GAIN)
                values[i] -= means[i]
        if self.samples % BATCH == 0:
            if dot(flat(series), flat(series)) < 1e200:
                self.accumulate()
                self.solve()
            for row in range(len(series)):
                copy(series[row, BATCH * n :], series[row])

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
            residual = (1.0 + RIDGE) * gram[i, i] - dot(L[i, :i], L[i])
            L[i, i] = 1.0 / math.sqrt(residual) if residual > 1e-200 else 0.0
        explained = dot(L[LABEL, FIRST_INPUT:LABEL], L[LABEL, FIRST_INPUT:])
        left = explained + residual
        if left > RIDGE * gram[LABEL, LABEL]:
            # Advice that expects nothing, such as a policy, cannot feed a wrong gain back.
            explained -= 0.0 if gram[0, 0] else L[LABEL, FIRST_INPUT] ** 2
            # By chance, each column explains 1 / samples of the rest. Twice that is discounted.
            samples = min(self.samples * math.sqrt(len(self.scales)), 2 * BATCH / (1 - FORGETTING))
            chance = 2.0 * (LABEL - FIRST_INPUT) / samples
            self.share = max(explained / left - chance, 0.0)


@inner_loop
def _unless_wild(value: float, peak: float) -> float:
    """Return 0 for a wild prediction, which would swamp the sums for thousands of steps."""
    return value if peak and abs(value) <= wild_limit(peak, np.inf, WILD) else 0.0
