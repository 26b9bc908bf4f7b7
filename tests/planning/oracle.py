"""One step of MPC under limits, written from the plant's equations and solved by CVXPY."""

import cvxpy as cp
import numpy as np


def best_input(system, x, path, step=0, reference=None, first=None):
    """Return the first input and the least violation, for a forecast of actual - nominal.

    With `first`, only plans that begin with that input count.
    """
    horizon = len(path)
    reference = np.atleast_2d(system.reference if reference is None else reference)[: horizon + 1]
    r = reference[np.minimum(np.arange(horizon + 2), len(reference) - 1)]
    w = np.vstack([path, path[-1] * system.steady_input]) @ system.E.T
    d = w + system.drift + r[:-1] @ system.A.T - r[1:]
    # Past the horizon d[-1] lasts for ever, which adds 2 slope'e to the cost to go.
    held = d[-1] - system.B @ system.S @ d[-1]
    slope = np.linalg.solve(np.eye(system.n) - system.F.T, system.F.T @ system.P @ held)

    e, u = cp.Variable((horizon + 1, system.n)), cp.Variable((horizon, system.m))
    cost = (
        cp.sum_squares(e[:-1] @ root(system.Q))
        + cp.sum_squares((u + d[:-1] @ system.S.T) @ root(system.R))
        + cp.sum_squares(e[-1] @ root(system.P))
        + 2 * slope @ e[-1]
    )
    rules = [e[0] == x - r[0], e[1:] == e[:-1] @ system.A.T + u @ system.B.T + d[:-1]]
    rules += within(u, system.u_min, system.u_max)
    if first is not None:
        rules.append(u[0] == first)
    rows = (step + np.arange(1, horizon + 1)) % len(system.x_min)
    states, low, high = e[1:] + r[1:-1], system.x_min[rows], system.x_max[rows]
    if solve(cost, rules + within(states, low, high)) is not None:
        return u.value[0], 0.0

    slack = cp.Variable(states.shape, nonneg=True)
    rules += within(states + slack, low, np.inf) + within(states - slack, -np.inf, high)
    violation = cp.sum(slack @ np.sqrt(system.P.diagonal()))
    least = solve(violation, rules)
    solve(cost, [*rules, violation <= least + 1e-9])
    return u.value[0], least


def root(weight):
    values, vectors = np.linalg.eigh(weight)
    return vectors * np.sqrt(values.clip(0))


def within(values, low, high):
    low, high = (np.broadcast_to(limit, values.shape) for limit in (low, high))
    below, above = np.isfinite(low), np.isfinite(high)
    return [values[below] >= low[below]] * below.any().item() + [
        values[above] <= high[above]
    ] * above.any().item()


def solve(cost, rules):
    problem = cp.Problem(cp.Minimize(cost), rules)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-13, tol_feas=1e-12)
    return problem.value if problem.status.startswith("optimal") else None
