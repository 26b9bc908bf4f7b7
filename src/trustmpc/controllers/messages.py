"""The live messages of a linear plant, and the states that they leave out.

A controller learns nothing from a step with a missing entry, and its guard earns no credit. So such
states are worked out once more is known.
"""

from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.base import Field, LiveAdapter, Role
from trustmpc.system import LinearSystem

SECONDS_PER_HOUR = 3600


class PlantAdapter(LiveAdapter):
    takes_late_readings = needs_prices = True

    def fields(self) -> dict[str, Field]:
        read, channels, inputs = (self.plant.p,), (self.plant.k,), (self.plant.m,)
        return {
            "state": Field(Role.STATE, read),
            "forecast": Field(Role.FORECAST, channels),
            "actual": Field(Role.MEASURED, channels),
            "applied": Field(Role.APPLIED, inputs),
            "reference": Field(Role.REFERENCE, read),
            "price": Field(Role.PRICE, inputs),
        }

    def step(self, time: datetime, given: dict[str, Any]) -> dict[str, Any]:
        options = {name: value for name, value in given.items() if name != "state"}
        if (rows := given.get("reference")) is not None:
            usual = self.plant.reference[: rows.shape[1]]
            options["reference"] = np.where(np.isnan(rows), usual, rows)
        if "price" in given:  # A message has the price of an hour, and `step` that of a step.
            options["price"] = given["price"] * (self.plant.dt / SECONDS_PER_HOUR)
        return {"input": self.controller.step(given["state"], **options).tolist()}

    def sources(self) -> tuple[str, ...]:
        controller = self.controller
        while isinstance(controller.sources, np.ndarray):  # A `Pipeline` means others by that name.
            controller = controller.settings["controller"]
        return tuple(controller.sources or ())

    def scheduled(self) -> dict[str, Any]:
        return {"system": self.plant}

    def note_answered(self, answered: Vector) -> None:
        # The guard blames the actuator for any difference between this and `applied`.
        self.controller.loop.last.given[:] = answered

    def fill_states(
        self, states: Matrix, inputs: list[Vector | None], actual: Matrix | None
    ) -> None:
        if type(self.plant) is not LinearSystem:  # An `OutputSystem`'s filter bridges gaps itself.
            return
        if actual is None:
            bridge(self.plant, states, inputs)
        else:
            derive(self.plant, self.controller.state, states, inputs, actual)


def derive(
    system: LinearSystem, x: Vector, states: Matrix, inputs: list[Vector | None], actual: Matrix
) -> None:
    """Fill each row of `states` that its measured actual led to. `x` is the estimate of row 0."""
    w = np.zeros(system.n)
    for state, u, channels in zip(states[1:], inputs, actual[1:], strict=True):
        if measured := np.isfinite(channels).all():
            w = system.E @ (channels - system.nominal)
        expected = system.reference if u is None else _advance(system, x, u) + w
        x = np.where(np.isnan(state), expected, state)
        if measured and u is not None:
            state[:] = x


def bridge(system: LinearSystem, states: Matrix, inputs: list[Vector | None]) -> None:
    """Fill the rows between two readings, as if the disturbance had been constant there."""
    for start, end in pairwise(np.flatnonzero(np.isfinite(states).all(axis=1)).tolist()):
        between = [u for u in inputs[start:end] if u is not None]
        if len(between) < max(end - start, 2):
            continue
        free, gains = [states[start]], [np.zeros_like(system.A)]
        for u in between:
            free.append(_advance(system, free[-1], u))
            gains.append(system.A @ gains[-1] + np.eye(system.n))
        w = np.linalg.lstsq(gains[-1], states[end] - free[-1], rcond=None)[0]
        gap = states[start:end]
        np.copyto(gap, (free + np.array(gains) @ w)[:-1], where=np.isnan(gap))


def _advance(system: LinearSystem, x: Vector, u: Vector) -> Vector:
    return system.A @ x + system.B @ u + system.drift
