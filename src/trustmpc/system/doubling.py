"""Sums over a very long run, found by doubling the run's length until they settle."""

import numpy as np

from trustmpc.arrays import Matrix

_DOUBLINGS = 50  # They span 2**50 steps, in which any mode inside the stability margin dies out.


def cost_to_go(A: Matrix, B: Matrix, Q: Matrix, R: Matrix) -> Matrix | None:
    """Return roughly the P of a very long run that ends at no cost, or None if there is none."""
    n = len(A)
    identity, P = np.eye(n), Q
    try:
        G = B @ np.linalg.solve(R, B.T)
        for _ in range(_DOUBLINGS):
            solved = np.linalg.solve(identity + G @ P, np.concatenate([A, G], axis=1))
            growth = A.T @ P @ solved[:, :n]
            A, G, P = A @ solved[:, :n], G + A @ solved[:, n:] @ A.T, P + growth
            if not (growth.diagonal() > 1e-10 * P.diagonal()).any():
                return P if np.isfinite(P).all() else None
    except np.linalg.LinAlgError:
        pass
    return None


def lyapunov(F: Matrix, W: Matrix) -> Matrix | None:
    """Return the sum over j of (F')^j W F^j, or None if F is not stable."""
    for _ in range(_DOUBLINGS):
        W = W + F.T @ W @ F
        F = F @ F
        remainder = np.vdot(F, F)
        if remainder < 1e-20:
            return (W + W.T) / 2 if np.isfinite(W).all() else None
        if not np.isfinite(remainder):
            break
    return None
