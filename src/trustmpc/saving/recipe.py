"""How to build a controller afresh: its class, its plant and its settings."""

import inspect
from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from trustmpc import controllers
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.custom import Custom
from trustmpc.errors import TrustMPCError
from trustmpc.forecasting import GaussTD, LinearICA, Pipeline
from trustmpc.saving.values import decode, encode
from trustmpc.system import LinearSystem

_PUBLIC = [getattr(controllers, name) for name in controllers.__all__]
_BASES = (Controller, controllers.PlannedController)
CONTROLLERS: dict[str, type[Controller]] = {
    cls.__name__: cls
    for cls in (*_PUBLIC, Custom, Pipeline)
    if isinstance(cls, type) and issubclass(cls, Controller) and cls not in _BASES
}
UNMIXERS = {cls.__name__: cls for cls in (GaussTD, LinearICA)}
# The settings that hold a user's own object, and the keywords by which `load` takes them again.
KEYWORDS = {
    "fn": "policy",
    "observation_of": "observation_of",
    "q_function": "q_function",
    "unmixer": "unmixer",
    "regressor": "regressor",
    "controller": "controller",
}


class Writer:
    """Describes controllers, and gathers the plants and the users' objects that they refer to."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays
        self.systems: list[LinearSystem] = []
        self.given: dict[str, Any] = {}

    def recipe(self, controller: Controller) -> dict[str, Any]:
        """Return all that `Reader` needs, as JSON."""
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
        if CONTROLLERS.get(name) is not type(controller):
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
        if type(value) in UNMIXERS.values():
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


class Reader:
    """Builds the controllers of a recipe, through the constructors that check users' arguments."""

    def __init__(
        self, recipe: dict[str, Any], arrays: list[np.ndarray], given: dict[str, Any]
    ) -> None:
        self.arrays, self.given = arrays, given
        self.systems = [
            LinearSystem(**{name: decode(form, arrays) for name, form in arguments.items()})
            for arguments in recipe["systems"]
        ]

    def build(self, described: dict[str, Any]) -> Controller:
        if described["class"] not in CONTROLLERS:
            raise TrustMPCError(f"there is no controller called {described['class']!r}")
        cls, system = CONTROLLERS[described["class"]], self.systems[described["system"]]
        settings = {key: self.setting(form) for key, form in described["with"].items()}
        if "system" in inspect.signature(cls).parameters:
            settings["system"] = system
        controller = cls(**settings)
        for name in system.arguments():
            if not np.array_equal(getattr(system, name), getattr(controller.system, name)):
                raise TrustMPCError(f"your controller's plant has another {name} than was saved")
        return controller

    def setting(self, form: Any) -> Any:
        match form:
            case {"class": _}:
                return self.build(form)
            case {"unmixer": name, "sources": sources}:
                return UNMIXERS[name](sources)
            case {"given": keyword}:
                return self.given[keyword]
        return decode(form, self.arrays)
