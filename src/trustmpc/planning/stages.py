"""The quantities that a plan must keep within limits, and how its decisions move them.

Stage j of a plan holds u[t+j] and the limited entries of x[t+j+1]. A plan departs from the one
without limits by adding c[j] to the LQR feedback, which adds exactly the sum of c[j]' M c[j] to
the cost. The departure decays under F, so unstable plants and long horizons stay accurate.
"""

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.errors import TrustMPCError
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import cost_scale, limited_states, natural_units

# The programme is dense: at this size it takes nearly 2 GB, and a step can take seconds.
MAX_ROWS = 6000


def stage_columns(system: LinearSystem) -> Integers:
    """Return where a stage lies in (u, x): all inputs, and the states that ever have a limit."""
    return np.flatnonzero(np.pad(limited_states(system), (system.m, 0), constant_values=True))


def check_plan_size(system: LinearSystem, stages: int) -> None:
    """Refuse a plan whose quadratic programme would be too large."""
    width = len(stage_columns(system))
    states = width - system.m
    if stages * width > MAX_ROWS:
        raise TrustMPCError(
            f"a plan of {stages:,} steps with {system.m} inputs and {states} limited states has "
            f"{stages * width:,} quantities to keep within limits, and the most is {MAX_ROWS:,}; "
            f"use a horizon of at most {MAX_ROWS // width:,}, longer steps or fewer limits"
        )


def stage_limits(system: LinearSystem) -> tuple[Matrix, Matrix]:
    """Return a stage's lower and upper limits for each row of the schedule."""
    columns, rows = stage_columns(system), len(system.x_min)
    return (
        np.hstack([np.tile(system.u_min, (rows, 1)), system.x_min])[:, columns],
        np.hstack([np.tile(system.u_max, (rows, 1)), system.x_max])[:, columns],
    )


def stage_names(system: LinearSystem) -> list[str]:
    return [f"u[{i}]" if i < system.m else f"x[{i - system.m}]" for i in stage_columns(system)]


def free_response(system: LinearSystem, start: Matrix, steps: int, gain: Matrix) -> Cube:
    """Return (u[j], x[j+1]) under u = -gain x from each column of `start`, stacked over j."""
    output = np.vstack([-gain, system.A - system.B @ gain])
    response = np.empty((steps, len(output), start.shape[1]))
    for step in range(steps):
        response[step] = output @ start
        start = response[step, system.m :]
    return response


def impulse_response(system: LinearSystem, u: Matrix, w: Matrix, steps: int, gain: Matrix) -> Cube:
    """Return the same after an extra input and a disturbance, both in step 0 only."""
    start = system.B @ u + w
    later = free_response(system, start, steps - 1, gain)
    return np.concatenate([np.vstack([u, start])[None], later])


def condense(system: LinearSystem, horizon: int, stages: int) -> Matrix:
    """Return C, such that decisions z move the flattened stages by C z at a cost of z'z."""
    size = np.sqrt(system.M.diagonal())
    root = np.linalg.cholesky(system.M / np.outer(size, size))
    unit_cost = np.linalg.inv(root).T / size[:, None]
    response = impulse_response(system, unit_cost, np.zeros_like(system.B), stages, system.K)
    response = response[:, stage_columns(system)]
    C = np.zeros((*response.shape[:2], horizon, system.m))
    for lead in range(horizon):
        C[lead:, :, lead] = response[: stages - lead]
    return C.reshape(-1, horizon * system.m)


def natural_sizes(system: LinearSystem) -> Vector:
    """Return an amount of each quantity in a stage that costs about 1."""
    plant = natural_units(system)
    return 1 / np.concatenate([plant.input, plant.state])[stage_columns(system)]


def violation_weights(system: LinearSystem) -> Vector:
    """Return what it counts for each quantity in a stage to pass its limit by one unit."""
    return np.concatenate([np.sqrt(system.M.diagonal()), cost_scale(system)])[stage_columns(system)]
