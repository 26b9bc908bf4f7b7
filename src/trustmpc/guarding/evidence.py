"""How much of the recovered disturbance is our own input, come back."""

import math

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import dot
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only

# The columns of the regression: two past disturbances from PAST on, and four inputs from INPUTS on.
EXPECTED, FORECAST, PAST, INPUTS, LABEL = 0, 1, 2, 4, 8
# The sums have a memory of about a hundred steps, and are solved once in so many.
FORGETTING, SOLVE_EVERY = 0.99, 4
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

    saved = Saved("evidence", modelled=("columns", "gram", "samples"))

    B: Matrix
    E: Matrix
    scales: Vector
    columns: Kept[Matrix]
    """A row for each state."""
    gram: Kept[Matrix]
    samples: Kept[int]
    share: Kept[float]
    """The share of the residual variance that the inputs explain, beyond chance."""
    factor: Matrix

    def __init__(self, system: LinearSystem) -> None:
        self.scales = read_only(np.sqrt(system.P.diagonal()))
        self.B, self.E = (read_only(self.scales[:, None] * M) for M in (system.B, system.E))
        self.columns = np.zeros((system.n, LABEL + 1))
        self.gram, self.factor = np.zeros((LABEL + 1, LABEL + 1)), np.zeros((LABEL + 1, LABEL + 1))
        self.samples, self.share = 0, 0.0

    @kernel
    def observe(self, last: Transition, forecast: Vector) -> None:
        gram, keep = self.gram, FORGETTING
        for i in range(len(self.columns)):
            z = self.columns[i]
            for j in range(LABEL - 1, PAST, -1):
                z[j] = z[j - 1]
            z[PAST], z[INPUTS] = z[LABEL], dot(self.B[i], last.u)
            z[EXPECTED], z[FORECAST] = dot(self.E[i], last.expected), dot(self.E[i], forecast)
            z[LABEL] = self.scales[i] * last.w[i] if last.measured else z[PAST]
            if last.measured and dot(z, z) < 1e200:
                for j in range(LABEL + 1):
                    for k in range(j + 1):
                        gram[j, k] = keep * gram[j, k] + z[j] * z[k]
                keep = 1.0
        self.samples += last.measured
        if last.measured and self.samples % SOLVE_EVERY == 0:
            self.solve()

    @kernel
    def solve(self) -> None:
        """Find `share`. The last row of the Cholesky factor has what each column explains."""
        gram, L, residual = self.gram, self.factor, 0.0
        for i in range(LABEL + 1):
            for j in range(i):
                L[i, j] = (gram[i, j] - dot(L[j, :j], L[i])) * L[j, j]
            residual = (1.0 + CONDITIONING) * gram[i, i] - dot(L[i, :i], L[i])
            L[i, i] = 1.0 / math.sqrt(residual) if residual > 0.0 else 0.0
        explained = dot(L[LABEL, INPUTS:LABEL], L[LABEL, INPUTS:LABEL])
        left = explained + residual
        if left > EXACT * gram[LABEL, LABEL]:
            if not gram[EXPECTED, EXPECTED]:
                explained -= (1.0 - GAIN_ALONE) * L[LABEL, INPUTS] ** 2
            chance = 2.0 * (LABEL - INPUTS) / min(self.samples, 2.0 / (1.0 - FORGETTING))
            self.share = max(explained / left - chance, 0.0)
