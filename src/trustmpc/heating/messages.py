"""The live messages of a house."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from trustmpc.base import Field, LiveAdapter, Role


class HeatingAdapter(LiveAdapter):
    def fields(self) -> dict[str, Field]:
        weather = (2, 1) if self.plant.brightest else (1,)
        return {
            "state": Field(Role.STATE),
            "forecast": Field(Role.FORECAST, weather),
            "actual": Field(Role.MEASURED, weather),
            "used": Field(Role.MEASURED),
            "comfort": Field(Role.SETTING),
        } | dict.fromkeys(self._prices(), Field(Role.PRICE))

    def step(self, time: datetime, given: dict[str, Any]) -> dict[str, Any]:
        controller = self.controller
        priced = {name: given[name][:, 0] if name in given else None for name in self._prices()}
        setpoint = controller.step(
            given["state"],
            **{name: given.get(name) for name in ("forecast", "actual", "used")},
            **{"prices": priced} if controller.tariff else priced,
            time=time,
        )
        plan = controller.plan
        return {
            "setpoint": setpoint,
            "comfort": controller.comfort_now,
            "saving": controller.saving,
            "plan": plan and {name: rows.round(2).tolist() for name, rows in vars(plan).items()},
        }

    def _prices(self) -> Sequence[str]:
        """Return the names of the fields that hold prices."""
        return self.controller.tariff.names if self.controller.tariff else ["price"]
