"""The base of the controllers for linear plants: `step`, and what they tell of it."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy import ascontiguousarray, ndarray
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.base import BaseController, overridable
from trustmpc.checks import as_actual, as_array, as_floats, as_rows
from trustmpc.controllers.messages import PlantAdapter
from trustmpc.errors import TrustMPCError
from trustmpc.guarding import guard_of
from trustmpc.stepping import Law, Loop
from trustmpc.system import LinearSystem, OutputSystem
from trustmpc.system.linear_system import first_difference
from trustmpc.timeline.alignment import Forecasts
from trustmpc.trust.learned import LearnedTrust
from trustmpc.trust.panel import panel_for

_NO_ROWS = np.empty((0, 0))
_FLOAT = np.dtype(np.float64)


class Controller(BaseController):
    """The base of all controllers for linear plants.

    Attributes
    ----------
    system
        The plant.
    """

    shared_by_copies = ("settings", "system")
    plant_name, live_adapter = "system", PlantAdapter

    system: LinearSystem
    loop: Loop

    def __init__(self, system: LinearSystem, law: Law, **settings: Any) -> None:
        self._learners = [part for part in law.walk() if isinstance(part, LearnedTrust)]
        self._panel = panel_for([rule.layout for rule in self._learners], law.horizon)
        sources = self._panel.stacked if self._panel else np.empty((0, 0))
        super().__init__(system, Loop(system, law, sources), **settings)

    def _attach(self) -> None:
        super()._attach()
        # A step takes about a microsecond, so what it needs is looked up once.
        self._step = self.loop.entry_point("step")
        self._turn = self._lock  # A user's subclass may have a `_lock` of its own.
        self._now, self._u = self.loop.now, self.loop.last.u
        self._state_shape, self._channels = (self.system.p,), self.system.k
        self._take_actual = self.loop.entry_point("take_actual")
        self._take_price = self.loop.entry_point("take_price")
        if self._panel:
            self._take_sources = self._panel.entry_point("take")

    def step(
        self,
        x: ArrayLike,
        forecast: Forecasts = None,
        reference: ArrayLike | None = None,
        applied: ArrayLike | None = None,
        observation: Any = None,
        actual: ArrayLike | None = None,
        price: ArrayLike | None = None,
    ) -> Vector:
        """Return the input for this step, shape (m,): always finite, and within the limits.

        A call that raises for its arguments leaves the controller as it was.

        Parameters
        ----------
        x
            The state now, shape (n,), or an `OutputSystem`'s sensors, shape (p,). NaN entries
            are filled from the model.
        forecast
            Shape (rows, k). Row j predicts actual[t+j], so row 0 acts between this step and the
            next. Rows past the horizon are ignored. NaN or absent entries are no advice.
            With `sources` it is {source: such rows}, and any source may be left out.
        reference
            A set-point (n,), or a trajectory (rows, n) whose row j is for x[t+j] and whose last
            row is held. It applies to this step only. The default is the plant's `reference`.
            For an `OutputSystem` it is of the outputs.
        applied
            What the actuator really did in the previous step, if not what it was told. A NaN
            entry is unknown, and is taken to be as told.
        observation
            Handed to a `Policy` in place of x.
        actual
            What was measured of the channels in the step that has just ended, shape (k,). NaN is
            unknown. Learners then take it in place of what the states suggest.
        price
            Shape (rows, m): a unit of u[t+j] costs price[j]. The last row is held, and so is the
            one before a NaN. It applies to this step only. `LQR`, `PI` and policies ignore it.
        """
        # The options are not keyword-only, as that alone would make each call a tenth slower.
        if type(x) is not ndarray or x.dtype is not _FLOAT or x.shape != self._state_shape:
            x = as_array("x", x, self._state_shape, allow_nan=True, allow_inf=True)
        if self._panel:
            forecast = self._panel.layout.stack(forecast, len(self._panel.mean))
        elif forecast is None:
            forecast = _NO_ROWS
        elif (
            type(forecast) is not ndarray
            or forecast.dtype is not _FLOAT
            or forecast.ndim != 2
            or forecast.shape[1] != self._channels
        ):
            forecast = as_forecast(forecast, self._channels)
        rows = _NO_ROWS if reference is None else as_reference(reference, self.system)
        if applied is not None:
            applied = as_array("applied", applied, (self.system.m,), allow_nan=True)
        if actual is not None and not _is_floats(actual, 1, self._channels):
            actual = as_actual(actual, self._channels)
        if price is not None and not _is_floats(price, 2, self.system.m):
            price = as_price(price, self.system.m)
        turn, step = self._turn, self._step
        turn.acquire()  # A `with` block would take twice as long.
        try:
            if applied is not None:
                np.copyto(self._u, applied, where=applied == applied)
            if self._panel:
                forecast = self._panel.mean[: self._take_sources(forecast)]
            if actual is not None:
                self._take_actual(ascontiguousarray(actual))
            if price is not None:
                self._take_price(ascontiguousarray(price))
            self._now.observation = observation
            step(ascontiguousarray(x), ascontiguousarray(forecast), rows)
            return self._u.copy()
        finally:
            turn.release()

    def _learn(self, actual: ArrayLike, ago: int) -> None:
        deviation = as_actual(actual, self.system.k) - self.system.nominal
        for rule in self._learners:
            rule.learn_actual(deviation, ago)

    def _resume(self, skipped: int) -> None:
        self.loop.now.step += skipped
        self.loop.estimator.skip(skipped)
        self.loop.restart()

    def _is_proved(self) -> bool:
        guard = guard_of(self.loop.law)
        return guard is not None and guard.proved

    def _cost_ratio(self, new: Self) -> float | None:
        if not first_difference(self.system, new.system, "A", "B", "Q", "R", "steady_input"):
            return None
        before, after = np.trace(self.system.P), np.trace(new.system.P)
        return float(after / before) if before > 0.0 else 1.0

    @overridable
    def sources(self) -> tuple[str, ...] | None:
        """The names of the forecast's sources, or None if it is one array."""
        return self._panel.layout.names if self._panel else None

    @overridable
    def weights(self) -> dict[str, Vector]:
        """Each source's share in the last step's corrected forecast, shape (k,)."""
        return self._learners[0].weights() if self._learners else {}

    @overridable
    def state(self) -> Vector:
        """The estimate of the state at the last step: (n,), or (order,) for an `OutputSystem`."""
        x, system = self.loop.estimator.x.copy(), self.system
        return x[system.p : system.p + system.order] if isinstance(system, OutputSystem) else x

    @property
    def trust(self) -> Vector:
        """The weight on each channel's forecast in the last step, shape (k,)."""
        return self.loop.law.trust.copy()

    @property
    def corrected_forecast(self) -> Matrix:
        """What the last step expected of the actuals, shape (horizon, k)."""
        return self.loop.law.corrected + self.system.nominal

    @property
    def credit(self) -> float | None:
        guard = guard_of(self.loop.law)
        return None if guard is None else guard.budget.credit

    @property
    def worst_ratio(self) -> float | None:
        """The largest ratio so far of cost to the baseline's cost. None if there is no guard."""
        guard = guard_of(self.loop.law)
        return None if guard is None else guard.budget.worst_ratio


def as_forecast(forecast: Forecasts, channels: int) -> Matrix:
    """Return a forecast with any number of rows, as (rows, k)."""
    if isinstance(forecast, Mapping):
        raise TrustMPCError(
            f"forecast has the sources {[*forecast][:9]}; pass one array, or name them in "
            "Adaptive(sources=...)"
        )
    return as_rows("forecast", () if forecast is None else forecast, channels)


def as_reference(reference: ArrayLike, system: LinearSystem) -> Matrix:
    """Return a set-point or a trajectory of what is read, as (rows, n)."""
    return widened(as_array("reference", reference, ("rows", system.p)), system)


def widened(rows: Matrix, system: LinearSystem) -> Matrix:
    """Return rows of the first states, with the others at the plant's set-point."""
    if rows.shape[1] == system.n:
        return rows
    whole = np.empty((len(rows), system.n))
    whole[:], whole[:, : rows.shape[1]] = system.reference, rows
    return whole


def as_price(price: ArrayLike, inputs: int) -> Matrix:
    """Return prices with any number of rows, as (rows, m). One number is for all inputs."""
    values = as_floats("price", price)
    values = values if values.ndim else np.full(inputs, values)
    return as_array("price", values, ("rows", inputs), allow_nan=True, allow_inf=True)


def _is_floats(value: Any, dimensions: int, width: int) -> bool:
    return (
        type(value) is ndarray
        and value.dtype is _FLOAT
        and value.ndim == dimensions
        and value.shape[-1] == width
    )
