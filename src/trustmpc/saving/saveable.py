"""The base of all that steps and learns: how it is copied and saved."""

import copy
import os
import threading
from typing import Any, ClassVar, Self

from trustmpc.compiled import Part
from trustmpc.errors import TrustMPCError
from trustmpc.saving.files import save
from trustmpc.saving.recipe import is_rebuilt_by


class Saveable:
    """Compiled parts, together with the arguments that built them.

    A subclass passes on its outermost part and its own arguments, and holds `_lock` while it
    steps. `load` can build it if it is public, as `trustmpc.Name` or `trustmpc.package.Name`.

    Attributes
    ----------
    settings
        The arguments that built it.
    """

    shared_by_copies: ClassVar[tuple[str, ...]] = ("settings",)
    """Attributes that never change, so that a copy need not duplicate them."""

    def __init__(self, root: Part, /, **settings: Any) -> None:
        self._root = root
        self.settings = {name: _detached(value) for name, value in settings.items()}
        self._connect()

    def _attach(self) -> None:
        """Look up what a step needs, after building or copying.

        What this sets is left out of copies and pickles, so it may hold entry points.
        """

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that build it afresh."""
        return dict(self.settings)

    def rebuilt_by(self) -> tuple[type, dict[str, Any]]:
        """Return its class and those arguments, or raise if the class takes other ones."""
        cls, arguments = type(self), self.arguments()
        if not is_rebuilt_by(cls, arguments):
            raise TrustMPCError(
                f"this {cls.__name__} cannot be built again from its settings, as only trustmpc's "
                "own controllers can; use one of those, or a class that derives from none, in a "
                "Guard"
            )
        return cls, arguments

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
        self._lock = threading.RLock()
        self._attach()
        self._attached = {"_attached", *vars(self)} - before

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        for name in self.shared_by_copies:
            memo[id(getattr(self, name))] = getattr(self, name)
        with self._lock:
            twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __copy__(self) -> Self:
        return self.copy()  # A shallow copy would step the original too.


def _detached(setting: Any) -> Any:
    """Copy a setting that holds numbers, since its owner may change it later."""
    holds_numbers = isinstance(setting, list | tuple) or hasattr(setting, "__array__")
    return copy.deepcopy(setting) if holds_numbers else setting
