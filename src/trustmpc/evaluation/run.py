"""The result of running a controller."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.evaluation.history import History
from trustmpc.evaluation.trajectory import stage_costs
from trustmpc.stepping import Status

# A limit is broken when it is passed by more than this share of the state and its disturbances.
LIMIT_TOLERANCE = 1e-6
HOUR = 3600.0


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What a controller did over T steps, and what that cost.

    Attributes
    ----------
    controller
        The copy that ran, with all that it learned. It can go on live from any state.
    history
        The plant, the actuals and the forecast.
    states, inputs
        Shapes (T+1, n) and (T, m). For an `OutputSystem`, see `outputs`.
    trust
        The weight on each channel's forecast at each step, shape (T, k).
    corrected_forecast
        What the controller expected of each actual just before it happened, shape (T, k).
    status
        The `Status` flags of each step, as integers, shape (T,).
    credit
        The guard's credit before each step, shape (T,). NaN if there is no guard.
    has_optimum
        False for a run on a nonlinear plant, whose optimum is unknown.
    """

    controller: Any
    history: History
    states: Matrix
    inputs: Matrix
    trust: Matrix
    corrected_forecast: Matrix
    status: Integers
    credit: Vector
    has_optimum: bool = True

    @cached_property
    def stage_costs(self) -> Vector:
        """The cost of each step and then the terminal cost, shape (T+1,).

        It is zero for a step whose actual was interpolated.
        """
        return self.history.scored(self.simulated_costs)

    @cached_property
    def simulated_costs(self) -> Vector:
        """`stage_costs` with the interpolated steps counted, as a guard's bound counts them."""
        history = self.history
        reference, price = history.plant_reference, history.price
        return stage_costs(history.plant, history.w, self.states, self.inputs, reference, price)

    @property
    def outputs(self) -> Matrix:
        """What the sensors measure, without their noise, shape (T+1, p)."""
        return self.states[:, : self.history.system.p]

    @property
    def money(self) -> float:
        """The sum of price x input, which is part of `cost`. NaN if there is no price."""
        price, measured = self.history.price, self.history.measured
        return math.nan if price is None else float(np.sum((price * self.inputs)[measured]))

    @property
    def energy(self) -> Vector:
        """Each input times the hours that it lasted, shape (m,). With no `dt`, a step is one."""
        return self.inputs[self.history.measured].sum(axis=0) * self._hours

    @property
    def discomfort(self) -> Vector:
        """How far each output lay outside its limits, times the hours likewise, shape (p,)."""
        return self.outside_limits.sum(axis=0) * self._hours

    @property
    def outside_limits(self) -> Matrix:
        """How far each output lay outside its limits after each measured step."""
        outside = np.abs(self.states[1:] - self._within_limits())[self.history.measured]
        return outside[:, : self.history.system.p]

    @property
    def _hours(self) -> float:
        return (self.history.system.dt or HOUR) / HOUR

    def _within_limits(self) -> Matrix:
        plant = self.history.plant
        rows = np.arange(1, len(self.states)) % len(plant.x_min)
        return np.clip(self.states[1:], plant.x_min[rows], plant.x_max[rows])

    @property
    def cost(self) -> float:
        """The sum of `stage_costs`, which is infinite if the run diverged."""
        return float(self.stage_costs.sum())

    @property
    def optimal_cost(self) -> float:
        """The least cost with hindsight, under the same limits. NaN where it is unknown."""
        optimum = self.history.optimum if self.has_optimum else None
        return math.nan if optimum is None else optimum.cost

    @property
    def ratio(self) -> float:
        """cost / optimal_cost. If the optimum costs nothing: 1 if this run does too, else inf.

        It is NaN if the optimum is unknown, or if prices make it negative.
        """
        optimal_cost = self.optimal_cost
        if not 0.0 <= optimal_cost < math.inf:
            return math.nan
        if optimal_cost <= self.history.negligible_cost:
            return 1.0 if self.cost <= self.history.negligible_cost else math.inf
        return self.cost / optimal_cost

    @property
    def violations(self) -> int:
        """The number of measured steps that ended with a state outside its limits."""
        system, states = self.history.plant, self.states[1:]
        if not system.has_state_limits:
            return 0
        within = self._within_limits()
        size = np.nan_to_num(np.abs(within), posinf=0.0).max(axis=0)
        size += np.abs(self.history.w).max(axis=0) + np.abs(system.drift)
        kept = (np.abs(states - within) <= LIMIT_TOLERANCE * size).all(axis=1)
        return int(np.sum(~kept & self.history.measured))

    def steps_with(self, flag: Status) -> np.ndarray:
        """Return a mask, shape (T,), of the steps whose status has this flag."""
        return (self.status & flag.value) != 0

    def worst_ratio_to(self, baseline: "Run") -> float:
        """Return the largest ratio, over all steps, of the cost so far to another run's."""
        ours, theirs = np.cumsum(self.simulated_costs), np.cumsum(baseline.simulated_costs)
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.where(ours == theirs, 1.0, ours / theirs)[ours > 0].max(initial=0.0))

    def __repr__(self) -> str:
        return f"Run({self.controller!r}, steps={len(self.inputs)}, cost={self.cost:.6g})"
