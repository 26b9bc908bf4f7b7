"""The cheapest run of e+ = A e + B u + d when nothing is limited and every d is known.

The cost to go is e'P e + 2 p'e plus a constant. With Qf = P only p changes from step to step, and
one pass backwards and one forwards give the optimum. Another Qf changes only the end of the run.
"""

from functools import lru_cache

import numpy as np
from numba import njit

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled.caching import OPTIONS, cached
from trustmpc.evaluation.trajectory import BLOCK
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import cost_scale
from trustmpc.system.units import with_unit_diagonal

# Below this singular value the closed form for the end of the run loses too many digits.
_NEARLY_SINGULAR = 1e-6
# The Riccati recursion has converged when it is this near to P, relatively.
_CONVERGED = 1e-10


def free_optimum(
    system: LinearSystem, d: Matrix, e0: Vector, price: Matrix
) -> tuple[Matrix, Matrix]:
    """Return the errors (T+1, n) and inputs (T, m) of least cost from e0, given d, (T, n).

    `price`, (T, m), adds price[t] u[t] to the cost of each step. It may have no rows.
    """
    e, u = np.empty((len(d) + 1, system.n)), np.empty((len(d), system.m))
    e[0] = e0
    _sweep(system, d, price, np.zeros(system.n), e, u)
    if np.count_nonzero(system.Qf != system.P):
        if bend := _bend(system, len(d)):
            pull, start = bend
            _sweep(system, d[start:], price[start:], pull @ e[-1], e[start:], u[start:])
        else:
            _riccati_recursion(system, d, price, e, u)
    return e, u


def reach(system: LinearSystem, T: int) -> Matrix:
    """Return W, the sum over j < T of F^j H (F')^j. Moving e[T] by W y adds y'Wy to the cost."""
    W, span, power = np.zeros_like(system.H), system.H, system.F
    while T:
        if T % 2:
            W = span + power @ W @ power.T
        span, power, T = span + power @ span @ power.T, power @ power, T // 2
    return W


@cached
@njit(fastmath={"reassoc", "contract"}, **OPTIONS)
def recur(F: Matrix, z: Matrix, step: int) -> None:
    """Add F z[t - step] to each z[t] in turn, forwards if step is 1 and backwards if it is -1."""
    rows, n = z.shape
    t = 0 if step > 0 else rows - 1
    for _ in range(rows - 1):
        source, target = np.uint64(t), np.uint64(t + step)  # Unsigned indices need no wrapping.
        for i in range(n):
            total = z[target, i]
            for j in range(n):
                total += F[i, j] * z[source, j]
            # A decaying state would otherwise stick among the subnormal numbers, which are slow.
            z[target, i] = 0.0 if abs(total) < 1e-290 else total
        t += step


@lru_cache(maxsize=4)
def _gains(system: LinearSystem) -> tuple[Matrix, ...]:
    """Return F and F', then -M^-1 B', -K and B transposed, as they act on rows."""
    feedforward = -np.linalg.solve(system.M, system.B.T)
    gains = system.F, system.F.T, feedforward.T, -system.K.T, system.B.T
    return tuple(np.array(gain, dtype=np.float64, order="C") for gain in gains)


def _sweep(system: LinearSystem, d: Matrix, price: Matrix, p: Vector, e: Matrix, u: Matrix) -> None:
    """Fill e[1:] and u with the optimum from e[0] when the terminal cost is e'P e + 2 p'e."""
    if len(d) == 0:
        return
    F, F_transposed, feedforward, feedback, B = _gains(system)
    # g[t] = P d[t] + F' g[t+1] borrows the rows that the errors will take.
    g = np.dot(d, system.P, out=e[1:])
    g[-1] += p
    if len(price):
        g[:-1] += np.dot(price[1:], -system.K / 2)
    recur(F_transposed, g, -1)
    for t in range(0, len(d), BLOCK):
        errors, inputs = e[t : t + BLOCK + 1], u[t : t + BLOCK]
        np.dot(errors[1:], feedforward, out=inputs)
        if len(price):
            inputs -= np.linalg.solve(system.M, price[t : t + BLOCK].T / 2).T
        np.add(np.dot(inputs, B), d[t : t + BLOCK], out=errors[1:])
        recur(F, errors, 1)
        inputs += np.dot(errors[:-1], feedback)


@lru_cache(maxsize=4)
def _bend(system: LinearSystem, T: int) -> tuple[Matrix, int] | None:
    """Return the map from the e[T] found with P to the p that mimics Qf, and where p begins to act.

    Qf acts as P does with p = (Qf - P) e[T], and p moves e[T] by -W p, so one linear solve finds p.
    It is singular, and None is returned, if the last inputs are free or an unstable mode is unpaid.
    """
    size = cost_scale(system)
    change = (system.Qf - system.P) / size[:, None] / size
    coupling = change @ (size[:, None] * reach(system, T) * size)
    rows = 1 + np.abs(coupling).max(axis=1, keepdims=True)
    balance = (np.eye(system.n) + coupling) / rows
    if not np.isfinite(balance).all() or np.linalg.norm(balance, -2) < _NEARLY_SINGULAR:
        return None
    # The bend fades backwards as F^j does, so the start of a long run stays as it is.
    steps, fade = 1, size[:, None] * system.F / size
    while steps < T and np.vdot(fade, fade) > 1e-40:
        steps, fade = 2 * steps, fade @ fade
    return size[:, None] * np.linalg.solve(balance, change / rows) * size, max(T - steps, 0)


def _riccati_recursion(
    system: LinearSystem, d: Matrix, price: Matrix, e: Matrix, u: Matrix
) -> None:
    """Fill e[1:] and u with the optimum for any Qf, by stepping back from it until P is reached."""
    A, B, R = system.A, system.B, system.R
    size = cost_scale(system)
    tolerance = _CONVERGED * np.outer(size, size)
    # If neither Q nor Qf sees an unstable mode, the optimum lets it grow and the recursion misses
    # P. These traces of weight hold the mode back only where it would drown the run in rounding.
    Q = system.Q + np.diag(1e-12 * system.Q.diagonal())
    P = system.Qf + np.diag(1e-12 * system.Qf.diagonal() + 1e-200 * size**2)
    p, start, policy = np.zeros(system.n), len(d), []
    while start > 0 and (np.abs(P - system.P) > tolerance).any():
        start -= 1
        M, scale = with_unit_diagonal(R + B.T @ P @ B)
        # Least squares, since M is singular where an input comes too late to change the cost.
        half = price[start] / 2 if len(price) else np.zeros(system.m)
        sides = (np.vstack([B, half]) / scale).T
        found = np.linalg.lstsq(M, sides, rcond=1e-14)[0] / scale[:, None]
        gain, g = found[:, :-1], P @ d[start] + p
        K = gain @ P @ A
        F = A - B @ K
        trace = np.diag(1e-14 * P.diagonal() @ A**2)
        P, p = Q + trace + K.T @ R @ K + F.T @ P @ F, F.T @ g - K.T @ half
        policy.append((K, gain @ g + found[:, -1]))
    _sweep(system, d[:start], price[:start], p, e[: start + 1], u[:start])
    for t, (K, v) in enumerate(reversed(policy), start):
        u[t] = -K @ e[t] - v
        e[t + 1] = A @ e[t] + B @ u[t] + d[t]
