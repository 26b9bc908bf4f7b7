"""The quantities that a plan must keep within limits, and how its decisions move them.

Stage j of a plan holds u[t+j] and the limited entries of x[t+j+1]. A plan departs from the one
without limits by adding c[j] to the LQR feedback, which adds exactly the sum of c[j]' M c[j] to
the cost. The departure decays under F, so unstable plants and long horizons stay accurate.
"""

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.errors import TrustMPCError
from trustmpc.planning.staged import Staged
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import cost_scale, limited_states, natural_units, state_bounds

# At this size a plan takes about 400 MB, and a hard step takes seconds.
MAX_ROWS = 1_000_000
# A dense programme pays up to the first size, and up to the second if the plant has many states.
DENSE_ROWS, MOST_DENSE_ROWS = 1200, 6000
# A quantity that decisions move by less than this share of its natural size is out of their reach.
IMMOVABLE = 1e-12


def stage_columns(system: LinearSystem) -> Integers:
    """Return where a stage lies in (u, x): all inputs, and the states that ever have a limit."""
    bounded = np.isfinite(state_bounds(system)).any(axis=(0, 1))
    return np.flatnonzero(np.pad(bounded, (system.m, 0), constant_values=True))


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
    low, high = state_bounds(system)
    return (
        np.hstack([np.tile(system.u_min, (rows, 1)), low])[:, columns],
        np.hstack([np.tile(system.u_max, (rows, 1)), high])[:, columns],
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


def natural_sizes(system: LinearSystem) -> Vector:
    """Return an amount of each quantity in a stage that costs about 1."""
    plant = natural_units(system)
    return 1 / np.concatenate([plant.input, plant.state])[stage_columns(system)]


def violation_weights(system: LinearSystem) -> Vector:
    """Return what it counts for each quantity in a stage to pass its limit by one unit."""
    return np.concatenate([np.sqrt(system.M.diagonal()), cost_scale(system)])[stage_columns(system)]


class Layout:
    """A plan's programme, in which decisions z move the flattened stages by C z at a cost of z'z.

    Attributes
    ----------
    reach, scale
        How far one unit of cost can move each quantity, and one over that, shape (stages, width).
        Both are 0 where it cannot move. Scaled so, each row of C has length 1.
    weights
        What passing each scaled row counts for: at most 1, and 0 for a hard limit.
    is_dense, suits_daqp, most_held
        Whether C is worth forming; whether DAQP is likely to beat a solver that goes stage by
        stage; and the number of binding rows up to which a dense factorisation does.
    """

    def __init__(
        self, system: LinearSystem, horizon: int, stages: int, urgency: Vector | float
    ) -> None:
        m, size = system.m, np.sqrt(system.M.diagonal())
        unit_cost = (
            np.linalg.inv(np.linalg.cholesky(system.M / np.outer(size, size))).T / size[:, None]
        )
        self.m, self.horizon, self.decisions = m, horizon, m * horizon
        self._stage = np.block([[unit_cost, -system.K], [system.B @ unit_cost, system.F]])
        self._columns = stage_columns(system)
        response = impulse_response(system, unit_cost, np.zeros_like(system.B), stages, system.K)
        self._response = response[:, self._columns]

        energy = (self._response**2).sum(axis=2)
        # A stage past the horizon feels the last `horizon` responses. A difference of sums would
        # lose them in rounding.
        later = [energy[j - horizon + 1 : j + 1].sum(axis=0) for j in range(horizon, stages)]
        reach = np.sqrt(np.vstack([energy[:horizon].cumsum(axis=0), *later]))
        movable = reach > IMMOVABLE * natural_sizes(system)
        movable[:horizon, :m] = True
        self.reach, self.scale = reach * movable, movable / np.where(movable, reach, 1.0)
        weights = ((self.reach * violation_weights(system)).T * urgency).T
        weights[:horizon] *= np.pad(limited_states(system), (m, 0))[self._columns]
        self.weights = weights.ravel() / (weights.max() or 1.0)

        # Rough counts of multiplications. The constant stands for the overhead of a stage.
        rows, recursion = reach.size, stages * (len(self._stage) ** 3 + 750)
        self.is_dense = rows <= DENSE_ROWS or (rows <= MOST_DENSE_ROWS and 30 * rows**2 < recursion)
        self.suits_daqp = self.is_dense and rows * self.decisions**2 < 10 * recursion
        self.most_held = self.decisions if self.suits_daqp else int(np.cbrt(6 * recursion))

    def condensed(self) -> Matrix:
        """Return C."""
        stages, width, m = self._response.shape
        C = np.zeros((stages, width, self.horizon, m))
        for lead in range(self.horizon):
            C[lead:, :, lead] = self._response[: stages - lead]
        C = C.reshape(-1, self.decisions) * self.scale.reshape(-1, 1)
        # Arithmetic on subnormal numbers is slow, and they change no sum.
        C[np.abs(C) < 1e-50] = 0.0
        C[self.scale.ravel() == 0, 0] = 1.0  # Such rows get no bounds, and need only have length 1.
        return C

    def staged(self) -> Staged:
        """Return the same programme with C left as a recursion."""
        return Staged(self._stage, self._columns, self.scale, self.weights, self.m, self.horizon)
