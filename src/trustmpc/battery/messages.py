"""The live messages of a battery."""

from datetime import datetime
from typing import Any

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.base import Field, LiveAdapter, Role
from trustmpc.battery.history import check_columns
from trustmpc.errors import TrustMPCError

_NO_PRICES = np.empty((0, 1))


class BatteryAdapter(LiveAdapter):
    def fields(self) -> dict[str, Field]:
        tariff = self.controller.tariff
        fields = dict.fromkeys(tariff.names if tariff else ("buy", "sell"), Field(Role.PRICE))
        if tariff and tariff.demand:
            fields["peaks"] = Field(Role.CORRECTION, (len(tariff.demand), 1))
        powers = {"forecast": Field(Role.FORECAST, (2, 1)), "actual": Field(Role.MEASURED, (2, 1))}
        return {"state": Field(Role.STATE), **powers, **fields}

    def step(self, time: datetime, given: dict[str, Any]) -> dict[str, Any]:
        controller, tariff = self.controller, self.controller.tariff
        names = tariff.names if tariff else ("buy", "sell")
        prices = {name: given.get(name, _NO_PRICES)[:, 0] for name in names}
        stored = float(given["state"][0])
        forecast, actual = given.get("forecast"), given.get("actual")
        if "peaks" in given:
            controller.set_peaks(given["peaks"].squeeze(), time)
        if tariff:
            levels = controller.step(stored, None, None, forecast, actual, time=time, prices=prices)
        else:
            levels = controller.step(stored, prices["buy"], prices["sell"], forecast, actual)
        action = {"levels": levels._asdict(), "command": controller.command._asdict()}
        return action | {"plan": self._plan(), "saving": controller.saving}

    def _plan(self) -> dict[str, Any] | None:
        if (plan := self.controller.plan) is None:
            return None
        now = self.controller.loop.now
        rows = {"stored": plan.stored, "grid": plan.grid, "buy": now.buy, "sell": now.sell}
        return {name: _plain(row) for name, row in rows.items()} | {"value": _plain(plan.value)}

    def scheduled(self) -> dict[str, Any]:
        settings = self.controller.settings
        owners = {
            "levels": settings.get("controller", self.controller),
            "baseline": settings.get("baseline"),
        }
        return {name: owner for name, owner in owners.items() if hasattr(owner, "arguments")}

    def check_table(self, columns: Any) -> None:
        check_columns(len(columns), columns, None)

    def check_state(self, state: Vector) -> None:
        # A gauge may err a little. A percentage or watt-hours would be taken for a full battery.
        stored, capacity = state[0], self.plant.capacity
        if abs(stored / capacity - 0.5) > 1:
            raise TrustMPCError(
                f"state is {stored:g}, but the battery holds {capacity:g} kWh; pass the stored "
                "energy in kWh, or null"
            )


def _plain(values: Vector | float) -> Any:
    """Round to what a meter or a price list shows, and write an unknown value as None."""
    return np.where(np.isfinite(values), np.round(values, 5), None).tolist()  # type: ignore[call-overload]
