"""The record that controllers are tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array, Matrix, Vector
from trustmpc.checks import as_array, whole_number
from trustmpc.controllers.controller import as_price, as_reference, widened
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.optimum import Trajectory, hindsight_optimum
from trustmpc.system import LinearSystem, OutputSystem
from trustmpc.system.linear_system import require_plant
from trustmpc.timeline.alignment import Forecasts, align, plain_mean, source_names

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
    """The whole first state of the true plant."""
    reference: Matrix | None
    """Shape (T+1, n), or None for the plant's set-point."""
    measured: np.ndarray
    """Shape (T,). A step with an interpolated actual is run, but not learned from or scored."""
    sources: dict[str, Array] | None = None
    """Each source's forecast and bands, if they were given by name."""
    price: Matrix | None = None
    """Shape (T, m)."""
    true_plant: LinearSystem | None = None
    """The plant that is simulated and costed, if it is not the controllers' `system`."""
    unseen: Matrix | None = None
    """The actuals of its further channels, which no controller knows of."""
    seed: int = 0
    """For the sensors' noise."""

    @classmethod
    def of(
        cls,
        system: LinearSystem,
        actual: ArrayLike,
        forecast: Forecasts = None,
        x0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        price: ArrayLike | None = None,
        plant: LinearSystem | None = None,
        seed: int = 0,
    ) -> Self:
        """Check and copy the arguments of `backtest`."""
        require_plant(system)
        seed, unseen = whole_number("seed", seed, 0), None
        if plant is not None:
            _check_plant(plant, system)
            actual, unseen = _split(actual, system.k, plant.k)
            set_point = system.reference[: system.p]
            if reference is None and (plant.reference[: system.p] != set_point).any():
                reference = set_point
        given = align(actual, forecast, system.k, gaps=False)
        steps, measured = len(given.actual), given.whole_steps
        if not measured.any():
            raise TrustMPCError(
                "every step has an interpolated actual, so none can be scored; leave out the "
                "channels with the most gaps, or use another part of the data"
            )
        sources = given.forecast if isinstance(given.forecast, dict) else None
        mean = None if given.forecast is None else plain_mean(given.forecast)
        if reference is not None:
            rows = as_reference(reference, system)[: steps + 1]
            if len(rows) != 1 and len(rows) < steps:
                raise TrustMPCError(
                    f"reference has {len(rows)} rows for {steps} steps; pass one row as a "
                    "set-point, or one for each step"
                )
            reference = np.pad(rows, ((0, steps + 1 - len(rows)), (0, 0)), mode="edge")
        prices = None if price is None else _prices(price, given.index, steps, system.m)
        history = cls(
            *(system, given.actual, mean, system.reference, reference, measured, sources),
            *(prices, plant, unseen, seed),
        )
        return replace(history, x0=history._first_state(x0))

    def _first_state(self, x0: ArrayLike | None) -> Vector:
        plant, p = self.plant, self.system.p
        target = (self.system.reference if self.reference is None else self.reference[0])[:p]
        if not isinstance(plant, OutputSystem):
            given = target if x0 is None else x0
            start = as_array("x0", given, (plant.n if np.size(given) == plant.n else p,))
            return widened(start[None], plant)[0].copy()
        # The inputs so far are those that would hold the first outputs.
        start = as_array("x0", target if x0 is None else x0, ("order",))
        is_state = x0 is not None and (len(start) != p or p == plant.order)
        start = as_array("x0", start, (plant.order if is_state else p,))
        y = plant.stated("C") @ start if is_state else start
        state = plant.at_rest(y, self._all_actuals(slice(1))[0])
        for row, j in np.argwhere(plant.input_memory):
            state[row] = np.clip(state[row], plant.u_min[j], plant.u_max[j])
        if is_state:
            state[: p + plant.order] = np.r_[y, start]
        return state

    def _all_actuals(self, steps: slice) -> Matrix:
        """Return the true plant's actuals. A channel that was not given stays at its nominal."""
        actual, nominal = self.actual[steps], self.plant.nominal
        if len(nominal) <= self.system.k:
            return actual[:, : len(nominal)]
        rest = np.tile(nominal[self.system.k :], (len(actual), 1))
        return np.hstack([actual, rest if self.unseen is None else self.unseen[steps]])

    @property
    def plant(self) -> LinearSystem:
        """The plant that is simulated and costed."""
        return self.true_plant or self.system

    @cached_property
    def plant_reference(self) -> Matrix | None:
        """`reference`, as wide as the state of `plant`."""
        if self.reference is None or self.true_plant is None:
            return self.reference
        return widened(self.reference[:, : self.system.p].copy(), self.plant)

    @cached_property
    def noise(self) -> Matrix:
        """What the sensors add to each reading, shape (T, p), or no rows if they are exact."""
        spread = getattr(self.plant, "noise", np.zeros(self.system.p))
        if not spread.any():
            return np.empty((0, len(spread)))
        rng = np.random.default_rng(self.seed)
        return spread * rng.normal(size=(len(self.actual), len(spread)))

    @property
    def source_names(self) -> tuple[str, ...] | None:
        """The names of the sources without their bands, or None if the forecast is one array."""
        return None if self.sources is None else source_names(self.sources)

    @cached_property
    def has_forecast(self) -> bool:
        return self.forecast is not None and bool(np.isfinite(self.forecast).any())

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
        actual, nominal = self._all_actuals(slice(None)), self.plant.nominal
        return np.dot(actual - nominal if nominal.any() else actual, self.plant.E.T)

    @cached_property
    def optimum(self) -> Trajectory | None:
        """The best run in hindsight, or None if no run within the limits can be found."""
        best = hindsight_optimum(self.plant, self.w, self.x0, self.plant_reference, self.price)
        return best and replace(best, stage_costs=self.scored(best.stage_costs))

    @cached_property
    def negligible_cost(self) -> float:
        """The cost up to which a run cannot be told from one that costs nothing."""
        energy = np.einsum("ti,ti->i", self.w, self.w) + self.x0**2
        if self.optimum is not None:
            energy += np.einsum("ti,ti->i", self.optimum.states, self.optimum.states)
        return ROUNDING * float(np.diag(self.plant.P) @ energy)

    @property
    def next_forecast(self) -> Matrix:
        """The last forecast of each actual before it happened, shape (T, k), NaN where none."""
        if self.forecast is None:
            return np.full_like(self.actual, np.nan)
        return self.forecast if self.forecast.ndim == 2 else self.forecast[:, 0]


def _check_plant(plant: LinearSystem, system: LinearSystem) -> None:
    require_plant(plant)
    has_outputs = isinstance(plant, OutputSystem) or isinstance(system, OutputSystem)
    if plant.m != system.m or plant.p < system.p or (has_outputs and plant.p > system.p):
        raise TrustMPCError(
            f"plant has {plant.m} input(s) and {plant.p} reading(s), but the controller has "
            f"{system.m} and {system.p}; give it as many, as an OutputSystem if need be"
        )
    if plant.dt and system.dt and not np.isclose(plant.dt, system.dt, rtol=1e-9, atol=0):
        raise TrustMPCError(
            f"plant has dt = {plant.dt:g} s but the controller has {system.dt:g} s; make them equal"
        )


def _split(actual: Any, known: int, channels: int) -> tuple[ArrayLike, Matrix | None]:
    """Part the channels that the controller knows from the true plant's further ones."""
    if channels <= known or np.shape(actual)[1:] != (channels,):
        return actual, None
    columns = actual.iloc if hasattr(actual, "iloc") else np.asanyarray(actual)
    return columns[:, :known], as_array("actual", actual, ("T", channels))[:, known:]


def _prices(price: Any, index: Any, steps: int, inputs: int) -> Matrix:
    """Return a price for each step and input. Time stamps pair it with the actuals."""
    if all(hasattr(labels, "tz") for labels in (index, getattr(price, "index", None))):
        price = price[~price.index.duplicated()].reindex(index)
    rows = as_price(price, inputs)
    rows = np.tile(rows, (steps, 1)) if len(rows) == 1 else rows
    return as_array("price", rows, (steps, inputs))
