"""The record that controllers are tested on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array, Matrix, Vector
from trustmpc.controllers.controller import as_reference
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.optimum import hindsight_optimum
from trustmpc.evaluation.trajectory import Trajectory
from trustmpc.system import LinearSystem
from trustmpc.system.checks import as_array, as_floats

# A cost this small beside the size of the pushes is rounding error.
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
    """Shape (T, k), or (T, rows, k) by issue time."""
    x0: Vector
    reference: Matrix | None
    """Shape (T+1, n), or None for the plant's set-point."""

    @classmethod
    def of(
        cls,
        system: LinearSystem,
        actual: ArrayLike,
        forecast: ArrayLike | None = None,
        x0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
    ) -> Self:
        """Check and copy the arguments of `backtest`."""
        if (
            hasattr(actual, "actual")
            and hasattr(actual, "forecast")
            and not hasattr(actual, "shape")
        ):
            kind = type(actual).__name__
            raise TrustMPCError(f"actual is a whole {kind}; pass its .actual and its .forecast")
        _check_order(actual, forecast)
        actual = as_array("actual", actual, ("T", system.k))
        steps = len(actual)
        if not steps:
            raise TrustMPCError("actual is empty; pass at least one step")
        if forecast is not None:
            forecast = _as_forecasts(forecast, steps, system.k)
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
        return cls(system, actual, forecast, as_array("x0", x0, (system.n,)), reference)

    @cached_property
    def w(self) -> Matrix:
        """The pushes, shape (T, n)."""
        nominal = self.system.nominal
        return np.dot(self.actual - nominal if nominal.any() else self.actual, self.system.E.T)

    @cached_property
    def optimum(self) -> Trajectory | None:
        """The best run in hindsight, or None if no run within the limits can be found."""
        return hindsight_optimum(self.system, self.w, self.x0, self.reference)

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


def _check_order(actual: object, forecast: object) -> None:
    """Refuse two pandas objects whose labels show that pairing them by position would be wrong."""
    for axis, name in (("index", "rows"), ("columns", "columns")):
        ours: Any = getattr(actual, axis, None)
        theirs: Any = getattr(forecast, axis, None)
        if not all(getattr(labels, "is_unique", False) for labels in (ours, theirs)):
            continue
        if ours.shape != theirs.shape or ours.nlevels != theirs.nlevels:
            continue
        places = theirs.get_indexer(ours)
        if (places >= 0).all() and (np.diff(places) < 0).any():
            raise TrustMPCError(
                f"forecast has the {name} of actual in another order; pass "
                f"forecast.reindex({axis}=actual.{axis})"
            )


def _as_forecasts(forecast: ArrayLike, steps: int, channels: int) -> Array | None:
    values = as_floats("forecast", forecast)
    if not values.size:
        return None
    if channels == 1 and values.ndim in (1, 2) and values.shape[1:] != (1,):
        values = values[..., None]
    if values.ndim not in (2, 3) or values.shape[-1] != channels or len(values) != steps:
        raise TrustMPCError(
            f"forecast has shape {np.shape(forecast)} but actual has {steps} steps of {channels} "
            f"channel(s); pass ({steps}, {channels}), or ({steps}, horizon, {channels}) for "
            "forecasts by issue time, with NaN where there is none"
        )
    return values
