"""Load a controller that was saved."""

import inspect
import os
from pathlib import Path
from typing import Any

import numpy as np

from trustmpc import controllers
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.custom import Custom
from trustmpc.controllers.saving.archive import damaged, unpack
from trustmpc.controllers.saving.memories import read_memories
from trustmpc.controllers.saving.recipe import is_built_in
from trustmpc.controllers.saving.state import read_state
from trustmpc.controllers.saving.values import decode
from trustmpc.errors import DataError, TrustMPCError
from trustmpc.forecasting import GaussTD, LinearICA, Pipeline
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import first_difference

# A file can have no other classes built.
CONTROLLERS: dict[str, type[Controller]] = {
    cls.__name__: cls
    for cls in (*(getattr(controllers, name) for name in controllers.__all__), Custom, Pipeline)
    if isinstance(cls, type) and issubclass(cls, Controller) and is_built_in(cls)
}
UNMIXERS = {cls.__name__: cls for cls in (GaussTD, LinearICA)}


def load(path: str | os.PathLike[str], **given: Any) -> Controller:
    """Return the controller that `save` wrote, ready for the step that would have come next.

    If the plant has run on since, call `resume` first.

    Parameters
    ----------
    given
        Your own functions and objects, which no file holds: `policy`, `observation_of`,
        `q_function`, `unmixer`, `regressor`, and `controller` for one in plain Python. Those of a
        baseline are `baseline`, `baseline_policy` and so on. An error lists any that are missing.

    Raises
    ------
    FileNotFoundError
        If there is no file, as on a first start.
    DataError
        If the file is damaged, is not a saved controller, or is from a newer version.

    Examples
    --------
    >>> import tempfile
    >>> import trustmpc as tm
    >>> guard = tm.Guard(tm.Policy(tm.LinearSystem(A=1, B=1, Q=1, R=1), np.negative))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     guard.save(f"{folder}/guard.tmpc")
    ...     loaded = tm.load(f"{folder}/guard.tmpc", policy=np.negative)
    >>> loaded.step([1.0]) == guard.step([1.0])
    array([ True])
    """
    path = Path(path)
    document, arrays = unpack(path)
    try:
        _check_given(document["needs"], given)
        controller = Reader(document, arrays, given).build(document["controller"])
        read_state(controller, document["state"], arrays)
        read_memories(controller, document["memories"], arrays)
    except TrustMPCError as cause:
        raise DataError(f"{path} cannot be loaded: {cause}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as cause:
        raise damaged(path, cause) from cause
    return controller


def _check_given(needs: dict[str, str], given: dict[str, Any]) -> None:
    call = ", ".join(["path", *(f"{keyword}=..." for keyword in needs)])
    if absent := [f"{word} ({name})" for word, name in needs.items() if given.get(word) is None]:
        raise TrustMPCError(f"a file cannot hold your {' or '.join(absent)}; call load({call})")
    if spare := given.keys() - needs.keys():
        raise TrustMPCError(f"its controller has no use for {min(spare)}; call load({call})")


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
        if name := first_difference(system, controller.system):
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
