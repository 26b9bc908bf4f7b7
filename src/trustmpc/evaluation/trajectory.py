"""What a trajectory of states and inputs costs."""

from functools import lru_cache

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.system import LinearSystem
from trustmpc.system.units import square_root

# Long runs are worked through in blocks of this many steps, which keeps temporaries in the cache.
BLOCK = 4096


def stage_costs(
    system: LinearSystem,
    w: Matrix,
    states: Matrix,
    inputs: Matrix,
    reference: Matrix | None = None,
    price: Matrix | None = None,
) -> Vector:
    """Return the cost of each step of a run, shape (T+1,). The last entry is the terminal cost.

    Only a price can make a cost negative. It is infinite where the run has overflowed.
    `states` is (T+1, n) and `inputs` (T, m). The other arguments are as for `hindsight_optimum`.

    Examples
    --------
    >>> system = LinearSystem(A=1, B=1, Q=1, R=4, Qf=9)
    >>> stage_costs(system, np.zeros((1, 1)), np.array([[2.0], [1.0]]), np.array([[-1.0]]))
    array([8., 9.])
    """
    T = len(inputs)
    state_root, input_root, terminal_root = _roots(system)
    costs = np.empty(T + 1)
    with np.errstate(all="ignore"):
        for start in range(0, max(T, 1), BLOCK):
            stop = min(start + BLOCK, T)
            e, u = states[start : stop + 1], inputs[start:stop]
            r = None if reference is None else reference[start : stop + 1]
            if r is not None or np.count_nonzero(system.reference):
                e = e - (system.reference if r is None else r)
            if system.steady_input:
                u = u + error_disturbance(system, w[start:stop], r) @ system.S.T
            np.add(_squares(e[:-1], state_root), _squares(u, input_root), out=costs[start:stop])
        if price is not None:
            costs[:T] += np.einsum("ti,ti->t", price, inputs)
        last = e[-1] @ terminal_root
        costs[T] = last @ last
    return np.fmin(costs, np.inf, out=costs)  # Turns NaN into inf.


def error_disturbance(system: LinearSystem, w: Matrix, reference: Matrix | None) -> Matrix:
    """Return d, shape (T, n), the disturbance of the error e = x - r. It may be `w` itself."""
    if reference is not None:
        return w + (reference[:-1] @ system.A.T - reference[1:] + system.drift)
    if np.count_nonzero(system.drift) or np.count_nonzero(system.reference):
        return w + (system.A @ system.reference - system.reference + system.drift)
    return w


@lru_cache(maxsize=4)
def _roots(system: LinearSystem) -> tuple[Matrix, ...]:
    """Return factors of Q, R and Qf: a sum of squares cannot cancel to below zero, as e'Qe can."""
    return tuple(square_root(weight).T.copy() for weight in (system.Q, system.R, system.Qf))


def _squares(rows: Matrix, root: Matrix) -> Vector:
    weighted = np.dot(rows, root)
    weighted *= weighted
    return np.dot(weighted, np.ones(root.shape[1]))  # Several times faster than sum(axis=1).
