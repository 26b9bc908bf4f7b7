"""How to build a controller afresh: its class, its plant and its settings."""

from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from trustmpc.controllers.controller import Controller
from trustmpc.controllers.planned import PlannedController
from trustmpc.controllers.saving.values import encode
from trustmpc.errors import TrustMPCError
from trustmpc.system import LinearSystem

# The settings that hold a user's own object, and the keywords by which `load` takes them again.
KEYWORDS = {
    "fn": "policy",
    "observation_of": "observation_of",
    "q_function": "q_function",
    "unmixer": "unmixer",
    "regressor": "regressor",
    "controller": "controller",
}


def is_built_in(cls: type) -> bool:
    """Tell whether a class is trustmpc's own, and is rebuilt by its settings alone."""
    return cls.__module__.startswith("trustmpc.") and cls not in (Controller, PlannedController)


class Writer:
    """Describes controllers, and gathers the plants and the users' objects that they refer to."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays
        self.systems: list[LinearSystem] = []
        self.given: dict[str, Any] = {}

    def recipe(self, controller: Controller) -> dict[str, Any]:
        """Return all that is needed to build it again, as JSON."""
        described = self.describe(controller, in_baseline=False)
        return {
            "controller": described,
            "systems": [
                {name: encode(value, self.arrays) for name, value in system.arguments().items()}
                for system in self.systems
            ],
            "needs": {
                keyword: getattr(value, "__name__", type(value).__name__)
                for keyword, value in self.given.items()
            },
        }

    def describe(self, controller: Controller, in_baseline: bool) -> dict[str, Any]:
        name = type(controller).__name__
        if not is_built_in(type(controller)):
            raise TrustMPCError(
                f"this {name} cannot be saved, as `load` builds only trustmpc's own controllers; "
                "use one of those, or a class that does not derive from Controller, inside a Guard"
            )
        if controller.system not in self.systems:
            self.systems.append(controller.system)
        settings = {
            key: self.setting(key, value, in_baseline or key == "baseline")
            for key, value in controller.settings.items()
        }
        return {"class": name, "system": self.systems.index(controller.system), "with": settings}

    def setting(self, key: str, value: Any, in_baseline: bool) -> Any:
        if isinstance(value, Controller):
            return self.describe(value, in_baseline)
        if key == "unmixer" and is_built_in(type(value)):
            return {"unmixer": type(value).__name__, "sources": value.sources}
        if key in KEYWORDS and value is not None:
            return {"given": self.keyword_for(value, KEYWORDS[key], in_baseline)}
        if not isinstance(value, int | float | str | None):
            value = float(value) if isinstance(value, Real) else np.asarray(value, dtype=float)
        return encode(value, self.arrays)

    def keyword_for(self, value: Any, stem: str, in_baseline: bool) -> str:
        if in_baseline:
            stem = "baseline" if stem == "controller" else f"baseline_{stem}"
        keywords = (stem if n == 1 else f"{stem}_{n}" for n in count(1))
        return next(word for word in keywords if self.given.setdefault(word, value) is value)
