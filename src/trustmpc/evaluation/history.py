"""The record that controllers are tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array, Matrix, Vector
from trustmpc.controllers.controller import as_reference
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.optimum import hindsight_optimum
from trustmpc.evaluation.trajectory import Trajectory
from trustmpc.io.alignment import Forecasts, align, plain_mean, source_names
from trustmpc.system import LinearSystem
from trustmpc.system.checks import as_array

# A cost this small beside the size of the disturbances is rounding error.
ROUNDING = 1e-20
# The longest history that is made up on request.
MAX_STEPS = 100_000_000


@dataclass(frozen=True, eq=False)
class History:
    """Checked copies of a backtest's inputs. Runs that share a history share its optimum."""

    system: LinearSystem
    actual: Matrix
    """Shape (T, k)."""
    forecast: Array | None
    """Shape (T, k), or (T, rows, k) by issue time. Of several sources, it is their plain mean."""
    x0: Vector
    reference: Matrix | None
    """Shape (T+1, n), or None for the plant's set-point."""
    measured: np.ndarray
    """Shape (T,). A step with an interpolated actual is run, but not learned from or scored."""
    sources: dict[str, Array] | None = None
    """Each source's forecast and bands, if they were given by name."""

    @classmethod
    def of(
        cls,
        system: LinearSystem,
        actual: ArrayLike,
        forecast: Forecasts = None,
        x0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
    ) -> Self:
        """Check and copy the arguments of `backtest`."""
        given = align(actual, forecast, system.k, gaps=False)
        steps, measured = len(given.actual), given.interpolated.sum(axis=1) == 0
        if not measured.any():
            raise TrustMPCError(
                "every step has an interpolated actual, so none can be scored; leave out the "
                "channels with the most gaps, or use another part of the data"
            )
        sources = given.forecast if isinstance(given.forecast, dict) else None
        mean = plain_mean(given.forecast) if isinstance(given.forecast, dict) else given.forecast
        if reference is not None:
            rows = as_reference(reference, system)[: steps + 1]
            if len(rows) != 1 and len(rows) < steps:
                raise TrustMPCError(
                    f"reference has {len(rows)} rows for {steps} steps; pass one row as a "
                    "set-point, or one for each step"
                )
            reference = np.pad(rows, ((0, steps + 1 - len(rows)), (0, 0)), mode="edge")
        if x0 is None:
            x0 = system.reference if reference is None else reference[0]
        start = as_array("x0", x0, (system.n,))
        return cls(system, given.actual, mean, start, reference, measured, sources)

    @property
    def source_names(self) -> tuple[str, ...] | None:
        """The names of the sources without their bands, or None if the forecast is one array."""
        return None if self.sources is None else source_names(self.sources)

    def without_forecast(self) -> Self:
        """Return the same history with no advice."""
        return replace(self, forecast=None, sources=None)

    def scored(self, stage_costs: Vector) -> Vector:
        """Return stage costs, shape (T+1,), with zero for the steps that were not measured."""
        if self.measured.all():
            return stage_costs
        return np.where(np.append(self.measured, True), stage_costs, 0.0)

    @cached_property
    def w(self) -> Matrix:
        """The disturbances, shape (T, n)."""
        nominal = self.system.nominal
        return np.dot(self.actual - nominal if nominal.any() else self.actual, self.system.E.T)

    @cached_property
    def optimum(self) -> Trajectory | None:
        """The best run in hindsight, or None if no run within the limits can be found."""
        best = hindsight_optimum(self.system, self.w, self.x0, self.reference)
        if best is None or self.measured.all():
            return best
        costs = self.scored(best.stage_costs)
        return replace(best, stage_costs=costs, cost=float(costs.sum()))

    @cached_property
    def negligible_cost(self) -> float:
        """The cost up to which a run cannot be told from one that costs nothing."""
        energy = np.einsum("ti,ti->i", self.w, self.w) + self.x0**2
        if self.optimum is not None:
            energy += np.einsum("ti,ti->i", self.optimum.states, self.optimum.states)
        return ROUNDING * float(np.diag(self.system.P) @ energy)

    @property
    def next_forecast(self) -> Matrix:
        """The last forecast of each actual before it happened, shape (T, k), NaN where none."""
        if self.forecast is None:
            return np.full_like(self.actual, np.nan)
        return self.forecast if self.forecast.ndim == 2 else self.forecast[:, 0]
