"""The trust that would have been best so far, in constant time."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import copy, dot, fill, inner_loop, is_finite, multiply
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem
from trustmpc.system.preview import Preview
from trustmpc.trust.rule import SingleTrustRule

# S has converged once a further term is this small beside it.
NEGLIGIBLE = 1e-18


@inner_loop
def extend_S(S: Matrix, root: Matrix, F: Matrix, scratch: Vector) -> bool:
    """Add the term root' root to S and advance root by F. Tell whether S has converged."""
    converged = True
    for row in range(len(root)):
        term = root[row]
        for i in range(len(S)):
            for j in range(len(S)):
                S[i, j] += term[i] * term[j]
            if term[i] * term[i] > NEGLIGIBLE * S[i, i]:
                converged = False
        multiply(F, term, scratch)
        copy(scratch, term)
    return converged


class SelfTuningTrust(SingleTrustRule):
    """trust = clip(N / D), the self-tuning rule of Li et al. (SIGMETRICS 2022).

    With eta(w; s) the sum of (F')^(tau-s) P w[tau] from step s to the last, N is the sum over s of
    eta(w; s)' H eta(f; s), and D is the same with the forecast f on both sides. Both obey

        S <- H + F S F'        a = P w        b = P f
        N += a'g_f + b'g_w + a'S b            D += 2 b'g_f + b'S b
        g_w <- F (g_w + S a)                  g_f <- F (g_f + S b)
    """

    saved = Saved(
        "self_tuning", costs=("N", "D"), modelled=("g_w", "g_f", "S", "root", "converged")
    )

    F: Matrix
    P: Matrix
    PE: Matrix
    N: Kept[float]
    D: Kept[float]
    g_w: Kept[Vector]
    g_f: Kept[Vector]
    S: Kept[Matrix]
    root: Kept[Matrix]
    """The next term of S is root' root."""
    converged: Kept[bool]
    a: Vector
    b: Vector
    sum_w: Vector
    sum_f: Vector

    def __init__(self, system: LinearSystem, horizon: int, initial_trust: float) -> None:
        super().__init__(system, horizon, initial_trust)
        preview = Preview.of(system)
        size = len(preview.decay)
        self.F, self.P = read_only(preview.decay.T), read_only(preview.entry)
        self.PE = read_only(preview.entry @ system.E)
        self.N = self.D = 0.0
        self.g_w, self.g_f, self.S = np.zeros(size), np.zeros(size), np.zeros((size, size))
        self.root = np.ascontiguousarray(np.linalg.cholesky(system.M).T @ preview.readout)
        self.converged = False
        self.a, self.b, self.sum_w, self.sum_f = (np.zeros(size) for _ in range(4))

    @kernel
    def learn(self, last: Transition) -> None:
        if not self.converged:
            self.converged = extend_S(self.S, self.root, self.F, self.a)
        a, b, g_w, g_f, sum_w, sum_f = self.a, self.b, self.g_w, self.g_f, self.sum_w, self.sum_f
        N, D = self.N, self.D
        for i in range(len(a)):
            a[i], b[i] = dot(self.P[i], last.w), dot(self.PE[i], self.forecast.path[0])
        for i in range(len(a)):
            sum_w[i], sum_f[i] = g_w[i] + dot(self.S[i], a), g_f[i] + dot(self.S[i], b)
            N += a[i] * sum_f[i] + b[i] * g_w[i]
            D += b[i] * (g_f[i] + sum_f[i])

        if last.measured and is_finite(N + D):
            self.N, self.D = N, D
            if D > 0.0:
                self.set_trust(N / D)
        else:
            copy(g_w, sum_w)
            copy(g_f, sum_f)
        for i in range(len(a)):
            g_w[i], g_f[i] = dot(self.F[i], sum_w), dot(self.F[i], sum_f)

    @kernel
    def restart(self) -> None:
        fill(self.g_w, 0.0)
        fill(self.g_f, 0.0)
