"""The base of all that steps and learns: how it is copied, changed and saved."""

import copy
import os
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np

from trustmpc.compiled import Part
from trustmpc.errors import TrustMPCError
from trustmpc.saving.files import save
from trustmpc.saving.handover import ShapeChangedError, hand_over
from trustmpc.saving.locks import new_lock
from trustmpc.saving.recipe import PLANTS, parameters, public_class
from trustmpc.saving.settings import Settings

# What the saved names of an inner controller begin with, by the argument that holds it.
ROLES = {"controller": ("advice/", "pipeline/controller/"), "baseline": ("baseline/",)}


class Saveable:
    """Compiled parts, together with the arguments that built them.

    A subclass passes on its outermost part and its own arguments, and holds `_lock` while it
    steps. `load` can build it if it is public, as `trustmpc.Name` or `trustmpc.package.Name`.

    Attributes
    ----------
    settings
        The arguments that built it. To change any, use `replace`.
    """

    shared_by_copies: ClassVar[tuple[str, ...]] = ("settings",)
    """Attributes that never change, so that a copy need not duplicate them."""

    _constructors_running = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls) and not cls.__module__.startswith("trustmpc."):
            cls.__init__ = _counted(cls.__init__)  # type: ignore[method-assign]

    def __init__(self, root: Part, /, **settings: Any) -> None:
        root.check_complete()
        self._root, self.settings = root, Settings(settings)
        self._connect()

    def _attach(self) -> None:
        """Look up what a step needs, after building or copying.

        What this sets is left out of copies and pickles, so it may hold entry points.
        """

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that build it afresh."""
        return dict(self.settings)

    def built_attributes(self) -> set[str]:
        """Return the names of the attributes that follow from its arguments."""
        return {"_root", *self.shared_by_copies, *self._attached}

    def rebuilt_by(self) -> tuple[type, dict[str, Any]]:
        """Return the built-in class that it is or derives from, and the arguments for that."""
        cls, arguments = public_class(type(self)), self.arguments()
        named = parameters(cls)
        needed = {name for name, p in named.items() if p.default is p.empty}
        if not needed <= arguments.keys() <= named.keys():
            raise TrustMPCError(
                f"this {type(self).__name__} cannot be built again from its settings, as only "
                "trustmpc's own controllers can; use one of those, or a class that derives from "
                "none, in a Guard"
            )
        return cls, arguments

    def replace(self, **changes: Any) -> Self:
        """Return one with some arguments changed, which goes on with all that this has learned.

        A wrapper such as `Guard` hands the arguments that are not its own to the controller
        inside. A baseline's plant gets the same changes as the controller's.

        Raises
        ------
        TrustMPCError
            If what has been learned would not fit, as with a plant of another size.

        Examples
        --------
        >>> import trustmpc as tm
        >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
        >>> warm = tm.backtest(tm.SelfTuning(system), [1.0] * 50, [2.0] * 50).controller
        >>> limited = warm.replace(system=system.replace(u_min=-0.25))
        >>> limited.trust.round(2), limited.step([5.0])
        (array([0.5]), array([-0.25]))
        """
        cls, arguments = self.rebuilt_by()
        built = cls(**self._changed(arguments, changes))
        twin = self.copy()
        # A new inner controller, or a new guard, has no step under way to finish.
        apart = tuple(prefix for name in changes for prefix in ROLES.get(name, ()))
        if apart or (arguments.get("slack") is None) != (built.settings.get("slack") is None):
            twin.resume()  # type: ignore[attr-defined]
        try:
            hand_over(twin._root, built._root, apart, self._cost_ratio(built))
        except ShapeChangedError:
            raise TrustMPCError(
                f"what this {type(self).__name__} has learned does not fit the new "
                f"{' and '.join(changes)}; build a new one, and run it on your history"
            ) from None
        vars(twin).update(vars(built))  # A user's subclass keeps the attributes that it added.
        return twin

    def _cost_ratio(self, new: Self) -> float | None:
        """Return its unit of cost over this one's, or None if their models are the same."""
        return None

    def _changed(self, arguments: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments after some changes, which reach the controllers among them."""
        own = parameters(public_class(type(self)))
        new = arguments | {name: value for name, value in changes.items() if name in own}
        inner, baseline = new.get("controller"), new.get("baseline")
        if unknown := [name for name in changes if not self._takes(name)]:
            advice = f"choose from {', '.join(own)}"
            if unknown[0] in PLANTS and inner is not None:
                advice = "pass controller=..., built for the new plant"
            raise TrustMPCError(f"this {type(self).__name__} cannot change {unknown[0]}; {advice}")
        for name in changes.keys() & PLANTS:
            plant, was = changes[name], getattr(self, name)
            if public_class(type(plant)) is not public_class(type(was)):
                raise TrustMPCError(f"{name} must be a {type(was).__name__}, as it is now")
            if any(getattr(plant, size, 0) != getattr(was, size, 0) for size in "nmk"):
                raise TrustMPCError(
                    f"the new {name} is of another size, counting the states that hold dead time "
                    "and the last input; build a new controller"
                )
            if (
                "baseline" not in changes
                and isinstance(baseline, Saveable)
                and baseline._takes(name)
            ):
                new["baseline"] = baseline.replace(
                    **{name: _likewise(getattr(baseline, name), was, plant)}
                )
        if "sources" in changes and "sources" in own:
            was, now = list(arguments["sources"] or ()), list(changes["sources"] or ())
            if any(name in was and was.index(name) != i for i, name in enumerate(now)):
                raise TrustMPCError(f"sources are learned in their order; keep that of {was}")
        if inwards := {name: value for name, value in changes.items() if name not in own}:
            new["controller"] = new["controller"].replace(**inwards)
        return new

    def _takes(self, name: str) -> bool:
        """Tell whether a name is an argument of this, or of the controller inside it."""
        inner = self.settings.get("controller")
        is_own = name in parameters(public_class(type(self))) or name in self.settings
        return is_own or (isinstance(inner, Saveable) and inner._takes(name))

    def reset(self) -> None:
        """Forget everything, as if newly built."""
        with self._lock:
            self._root.reset()

    def copy(self) -> Self:
        """Return an independent one in the same state."""
        return copy.deepcopy(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it, with all that it has learned, to a file that `load` reads.

        The file is replaced in one move, so a crash or a full disk leaves the old one whole.
        """
        save(self, path)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and "_attached" in vars(self) and self._is_fixed(name, value):
            change = f"{name}=..." if self._takes(name) else "..."
            raise AttributeError(
                f"{name} cannot be assigned, as the compiled parts would not see it; use "
                f"controller.replace({change}), which keeps what was learned"
            )
        super().__setattr__(name, value)

    def _is_fixed(self, name: str, value: Any) -> bool:
        if name in self.shared_by_copies or name in self._attached:
            return value is not getattr(self, name)
        if type(self) is public_class(type(self)):
            return self._takes(name)
        # The constructor of a user's subclass may store the arguments that it has passed on.
        return name in self.settings and not self._constructors_running

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.settings.items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._attached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def _connect(self) -> None:
        before = set(vars(self))
        self._lock = new_lock()
        self._attach()
        self._attached = {"_attached", *vars(self)} - before
        # After `vars`, Python reads attributes quickly only from a dictionary that shares no keys.
        self.__dict__ = dict(vars(self).items())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        for name in self.shared_by_copies:
            memo[id(getattr(self, name))] = getattr(self, name)
        with self._lock:
            twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __copy__(self) -> Self:
        return self.copy()  # A shallow copy would step the original too.


def _counted(constructor: Callable[..., None]) -> Callable[..., None]:
    """Wrap the constructor of a user's subclass, so that `__setattr__` knows when it is running."""

    @wraps(constructor)
    def construct(self: Saveable, /, *arguments: Any, **options: Any) -> None:
        self._constructors_running += 1
        constructor(self, *arguments, **options)
        self._constructors_running -= 1

    return construct


def _likewise(plant: Any, was: Any, now: Any) -> Any:
    """Return a plant with the changes that led from `was` to `now`."""
    if plant is was:
        return now
    before = was.arguments()
    changes = {k: v for k, v in now.arguments().items() if not np.array_equal(v, before[k])}
    return public_class(type(plant))(**plant.arguments() | changes)
