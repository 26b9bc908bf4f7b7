"""`save` and `load`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from trustmpc.controllers.controller import Controller
from trustmpc.errors import DataError, TrustMPCError
from trustmpc.saving.archive import FORMAT, damaged, pack, replace_file, unpack
from trustmpc.saving.memories import read_memories, write_memories
from trustmpc.saving.recipe import Reader, Writer
from trustmpc.saving.state import read_state, write_state


def save(controller: Controller, path: str | os.PathLike[str]) -> None:
    """Write a controller to a file. See `Controller.save`."""
    arrays: list[np.ndarray] = []
    document = {
        "format": FORMAT,
        **Writer(arrays).recipe(controller),
        "state": write_state(controller, arrays),
        "memories": write_memories(controller, arrays),
    }
    replace_file(Path(path), pack(document, arrays))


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
