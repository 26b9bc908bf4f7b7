"""The hindsight optimum: the cheapest run for someone who knew every disturbance in advance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array
from trustmpc.evaluation.free_optimum import free_optimum
from trustmpc.evaluation.trajectory import error_disturbance, stage_costs
from trustmpc.system import LinearSystem


@dataclass(frozen=True, eq=False)
class Trajectory:
    """States (T+1, n), inputs (T, m), and stage costs (T+1,) with the terminal one."""

    states: Matrix
    inputs: Matrix
    stage_costs: Vector

    @property
    def cost(self) -> float:
        with np.errstate(over="ignore"):
            return float(self.stage_costs.sum())


def hindsight_optimum(
    system: LinearSystem,
    w: ArrayLike,
    x0: ArrayLike,
    reference: ArrayLike | None = None,
    price: ArrayLike | None = None,
) -> Trajectory | None:
    """Return the cheapest run within the plant's limits, in time and memory linear in its length.

    Input and rate limits are hard. State limits hold on x[1..T] whenever they can. Where they
    cannot, this is the cheapest of the runs with the least total violation (to 1 part in 100,000),
    where state i counts sqrt(P[i, i]) for each unit.

    Parameters
    ----------
    w
        E (actual - nominal), shape (T, n), without the drift.
    x0
        The first state, shape (n,).
    reference
        Shape (T+1, n), or None for `system.reference`.
    price
        Shape (T, m), a cost for each unit of input.

    Returns
    -------
    Trajectory or None
        None only for a plant with limits, when there is no usable solution, as when the limits
        cannot hold an unstable plant.

    Examples
    --------
    >>> system = LinearSystem(A=1, B=1, Q=1, R=1, Qf=1)
    >>> hindsight_optimum(system, w=[[4.0]], x0=[0.0]).inputs.round(6)
    array([[-2.]])
    >>> round(hindsight_optimum(system.replace(u_min=-1), w=[[4.0]], x0=[0.0]).cost, 6)
    10.0
    """
    w = as_array("w", w, ("T", system.n), copy=False)
    x0 = as_array("x0", x0, (system.n,), copy=False)
    prices = None if price is None else as_array("price", price, (len(w), system.m), copy=False)
    path = None
    if reference is not None:
        path = as_array("reference", reference, (len(w) + 1, system.n), copy=False)

    with np.errstate(all="ignore"):  # A run that overflows costs inf.
        d = error_disturbance(system, w, path)
        e0 = x0 - (system.reference if path is None else path[0])
        rows = np.empty((0, system.m)) if prices is None else prices
        if system.steady_input:
            steady = d @ -system.S.T
            states, inputs = free_optimum(system, d + steady @ system.B.T, e0, rows)
            inputs += steady
        else:
            states, inputs = free_optimum(system, d, e0, rows)
        if path is not None or np.count_nonzero(system.reference):
            states += system.reference if path is None else path
            states[0] = x0

    if system.has_limits:
        from trustmpc.evaluation.limited_optimum import limited_optimum

        limited = limited_optimum(system, states, inputs)
        if limited is None:
            return None
        states, inputs = limited
    return Trajectory(states, inputs, stage_costs(system, w, states, inputs, path, prices))
