"""The best input within the plant's limits."""

from dataclasses import dataclass

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, flat, kernel
from trustmpc.compiled.algebra import all_finite, clamp, copy, fill, is_finite
from trustmpc.planning.active_set import ActiveSet
from trustmpc.planning.free_plan import FreePlan
from trustmpc.planning.planner import Planner
from trustmpc.planning.stages import Layout, stage_limits
from trustmpc.stepping import Forecast, Status, StepContext
from trustmpc.system import LinearSystem

# If the margins cannot all be kept, each lead counts half as much as the one before, down to this.
# A far breach needs many worst cases in a row, and must not be bought off with a near one.
LEAST_URGENCY = 1e-3


@dataclass(frozen=True)
class Tail:
    """Stages past the horizon, in which u = feedforward - K x must keep within low and high."""

    stages: int
    feedforward: Vector
    low: Vector
    high: Vector


class LimitedPlanner(Planner):
    """Plans with hard limits on inputs and their moves, and soft limits on states.

    Where the state limits cannot be met, the plan has the least total violation.
    """

    saved = Saved("planner", transient=("met",))

    free: FreePlan
    active_set: ActiveSet
    floor: Matrix
    ceiling: Matrix
    """The limits of a stage for each row of the schedule, then those of the tail."""
    margin: Matrix
    """How far inside its limits each stage must stay. Unless it was given, `BackOff` writes it."""
    reach: Vector
    """How far one unit of cost can move each entry of the flattened stages, or 0."""
    per_reach: Vector
    horizon: int
    moves: int
    """How many of the last entries of a stage are moves of the inputs."""
    scale: float
    met: Kept[bool]
    """Whether the last plan kept all its limits."""

    def __init__(
        self,
        system: LinearSystem,
        horizon: int,
        margin: Matrix | None = None,
        tail: Tail | None = None,
        urgency: Vector | float = 1.0,
    ) -> None:
        low, high = stage_limits(system)
        tail = tail or Tail(0, np.zeros(system.m), low[0], high[0])
        self.horizon, stages = horizon, horizon + tail.stages
        self.floor = read_only(np.vstack([low, tail.low]))
        self.ceiling = read_only(np.vstack([high, tail.high]))
        self.free = FreePlan(system, horizon, stages, tail.feedforward)
        self.margin = np.zeros_like(self.free.stages) if margin is None else read_only(margin)

        layout = Layout(system, horizon, stages, urgency)
        self.reach = read_only(layout.reach.ravel())
        self.per_reach = read_only(layout.scale.ravel())
        self.active_set = ActiveSet(layout)
        self.moves, self.offset = int(np.isfinite(system.du_max).sum()), self.free.offset
        self.scale, self.met = 0.0, False

    @kernel
    def plan(self, now: StepContext, x: Vector, corrected: Matrix, u: Vector) -> int:
        self.foresee(now, x, corrected)
        first, active_set = self.free.stages[0], self.active_set
        side, width = active_set.side, len(first)
        for row in range(len(side) - width):
            side[row] = side[row + width]
        copy(first[: len(u)], u)
        self.met = self.fit(now, u[:0])
        if not active_set.solved:
            return Status.SOLVER_FALLBACK.value
        status = Status.OK.value if self.met else Status.LIMIT_UNMET.value
        if self.scale == 0.0:
            return status

        for i in range(len(u)):
            u[i] += active_set.move[i] * self.scale * self.reach[i]
            if side[i] != 0.0:
                u[i] = self.ceiling[0, i] if side[i] > 0.0 else self.floor[0, i]
        for i in range(len(u), width - self.moves):
            for row in range(i, len(side), width):
                if side[row] != 0.0:
                    return status | Status.STATE_LIMIT.value
        return status

    @kernel
    def foresee(self, now: StepContext, x: Vector, corrected: Matrix) -> None:
        """Make the plan without limits."""
        self.free.look_ahead(now, corrected)
        self.free.roll_out(x, corrected)

    @kernel
    def fit(self, now: StepContext, pinned: Vector) -> bool:
        """Bring the plan within limits, with its first input `pinned` unless that is empty.

        Tell whether all limits are then met.
        """
        active_set, stages, per_reach = self.active_set, self.free.stages, self.per_reach
        low, high, floor, ceiling = active_set.low, active_set.high, self.floor, self.ceiling
        margin, period, width = self.margin, len(floor) - 1, stages.shape[1]
        excess, met, phase = 0.0, True, now.step % period
        for lead in range(len(stages)):
            phase = period if lead >= self.horizon else phase + 1 if phase + 1 < period else 0
            for i in range(width):
                row = lead * width + i
                below = floor[phase, i] + margin[lead, i] - stages[lead, i]
                above = ceiling[phase, i] - margin[lead, i] - stages[lead, i]
                if row < len(pinned):
                    below = above = clamp(pinned[i] - stages[0, i], below, above)
                if per_reach[row] == 0.0:
                    met &= below <= 0.0 <= above
                    low[row], high[row] = -np.inf, np.inf
                else:
                    low[row], high[row] = below * per_reach[row], above * per_reach[row]
                    excess = max(excess, low[row], -high[row])

        # Measuring by the worst excess makes every tolerance free of units.
        self.scale, active_set.solved = excess, is_finite(excess) and all_finite(flat(stages))
        if active_set.solved and excess > 0.0:
            for row in range(len(low)):
                low[row] /= excess
                high[row] /= excess
            active_set.solve()
            met &= active_set.met
        if excess == 0.0 or not active_set.solved:
            self.restart()
        return met and active_set.solved

    @kernel
    def restart(self) -> None:
        fill(self.active_set.side, 0.0)


class RobustPlanner(LimitedPlanner):
    """The cost follows the corrected forecast, and the tightened limits follow the raw one."""

    forecast: Forecast
    centre: Matrix
    """The raw forecast, with the corrected one standing in where it is missing."""

    def __init__(
        self, system: LinearSystem, forecast: Forecast, margin: Matrix, tail: Tail | None = None
    ) -> None:
        urgency = np.maximum(0.5 ** np.arange(len(margin)), LEAST_URGENCY)
        super().__init__(system, len(forecast.path), margin, tail, urgency)
        self.forecast, self.centre = forecast, np.zeros_like(forecast.path)

    @kernel
    def foresee(self, now: StepContext, x: Vector, corrected: Matrix) -> None:
        centre, known, raw = flat(self.centre), flat(self.forecast.known), flat(self.forecast.path)
        for i in range(len(centre)):
            centre[i] = raw[i] if known[i] else flat(corrected)[i]
        self.free.look_ahead(now, corrected)
        self.free.roll_out(x, self.centre)

    @kernel
    def allows(self, now: StepContext, x: Vector, u: Vector) -> bool:
        """Tell whether some plan that begins with u keeps all the tightened limits."""
        return self.met and all_finite(u) and self.fit(now, u)
