"""How to build an object afresh: its public class and that class's arguments."""

import inspect
import pkgutil
import re
from functools import cache
from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from trustmpc.errors import TrustMPCError
from trustmpc.saving.values import NotDataError, decode, encode

# The arguments that may hold a user's own object, and the keywords by which `load` takes them.
KEYWORDS = {
    "fn": "policy",
    "observation_of": "observation_of",
    "q_function": "q_function",
    "unmixer": "unmixer",
    "regressor": "regressor",
    "controller": "controller",
}
# The arguments and attributes that hold a plant.
PLANTS = ("system", "site", "house")


def class_named(name: str) -> type | None:
    """Return the class `trustmpc.<name>` if a file may have it built: one with `arguments()`."""
    if re.fullmatch(r"([a-z]+\.)?[A-Z]\w*", name):
        try:
            found = pkgutil.resolve_name(f"trustmpc.{name}")
        except AttributeError:
            return None
        if isinstance(found, type) and hasattr(found, "arguments"):
            return found
    return None


@cache
def public_name(cls: type) -> str | None:
    """Return the name that `class_named` knows a class by, or None."""
    if not cls.__module__.startswith("trustmpc."):
        return None
    names = (cls.__name__, f"{cls.__module__.split('.')[1]}.{cls.__name__}")
    return next((name for name in names if class_named(name) is cls), None)


def public_class(cls: type) -> type:
    """Return the nearest public class that a class is or derives from, or else that class."""
    return next(filter(public_name, cls.__mro__), cls)


@cache
def parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Return the named parameters of a constructor."""
    found = inspect.signature(cls).parameters
    return {name: p for name, p in found.items() if p.kind is not p.VAR_KEYWORD}


class Writer:
    """Lists objects, each after those that it is built from, and gathers the user's own."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays
        self.recipe: list[dict[str, Any]] = []
        self.given: dict[str, Any] = {}
        self._numbers: dict[int, int] = {}

    def needs(self) -> dict[str, str]:
        """Return each keyword that `load` must be given, with the name of what it was."""
        return {word: getattr(v, "__name__", type(v).__name__) for word, v in self.given.items()}

    def add(self, made: Any, in_baseline: bool = False) -> dict[str, int]:
        """List an object, unless it is listed, and return how to refer to it."""
        if id(made) not in self._numbers:
            has_state = hasattr(made, "rebuilt_by")
            # A user's subclass of a plant adds nothing that a controller uses.
            cls: type = type(made) if has_state else public_class(type(made))
            if public_name(cls) is None:
                raise TrustMPCError(
                    f"this {cls.__name__} cannot be saved, as `load` builds only trustmpc's own "
                    "controllers; use one of those, or a class that derives from none, in a Guard"
                )
            arguments = made.rebuilt_by()[1] if has_state else made.arguments()
            forms = {
                key: self._argument(key, value, in_baseline or key == "baseline")
                for key, value in arguments.items()
            }
            self._numbers[id(made)] = len(self.recipe)
            self.recipe.append({"class": public_name(cls), "with": forms})
        return {"object": self._numbers[id(made)]}

    def _argument(self, key: str, value: Any, in_baseline: bool) -> Any:
        if value is None:
            return None
        kind: type = type(value)
        if hasattr(value, "rebuilt_by") or public_name(kind) or key in PLANTS:
            return self.add(value, in_baseline)
        if key in KEYWORDS:
            form: dict[str, Any] = {"given": self._keyword(value, KEYWORDS[key], in_baseline)}
            if key == "controller":
                form["plant"] = self.add(_plant_of(value))
            return form
        try:
            return encode(value, self.arrays)
        except NotDataError:  # Such as a Fraction or a pandas Series.
            numbers = float(value) if isinstance(value, Real) else np.asarray(value, dtype=float)
            return encode(numbers, self.arrays)

    def _keyword(self, value: Any, stem: str, in_baseline: bool) -> str:
        if in_baseline:
            stem = "baseline" if stem == "controller" else f"baseline_{stem}"
        keywords = (stem if n == 1 else f"{stem}_{n}" for n in count(1))
        return next(word for word in keywords if self.given.setdefault(word, value) is value)


def build(
    recipe: list[dict[str, Any]], arrays: list[np.ndarray], given: dict[str, Any]
) -> list[Any]:
    """Return the objects of a recipe, made by the constructors that check users' arguments."""
    built: list[Any] = []

    def argument(form: Any) -> Any:
        match form:
            case {"object": number}:
                return built[number]
            case {"given": keyword, "plant": plant}:
                _check_plant(given[keyword], argument(plant))
                return given[keyword]
            case {"given": keyword}:
                return given[keyword]
        return decode(form, arrays)

    for entry in recipe:
        if (cls := class_named(entry["class"])) is None:
            raise TrustMPCError(f"there is no controller or plant called {entry['class']!r}")
        built.append(cls(**{key: argument(form) for key, form in entry["with"].items()}))
    return built


def _plant_of(controller: Any) -> Any:
    plants = (getattr(controller, name, None) for name in PLANTS)
    return next((plant for plant in plants if hasattr(plant, "arguments")), None)


def _check_plant(controller: Any, saved: Any) -> None:
    plant = _plant_of(controller) or saved  # The constructor refuses a controller without one.
    for name, value in saved.arguments().items():
        if not np.array_equal(getattr(saved, name, value), getattr(plant, name, value)):
            raise TrustMPCError(f"your controller's plant has another {name} than was saved")
