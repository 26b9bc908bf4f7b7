"""What goes into a saved file, and how it comes out again."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from trustmpc.errors import DataError, TrustMPCError
from trustmpc.saving.archive import FORMAT, damaged, pack, unpack
from trustmpc.saving.migration import format_1, format_2
from trustmpc.saving.migration.learners import upgrade_learners
from trustmpc.saving.recipe import Writer, build
from trustmpc.saving.replacing import replace_file
from trustmpc.saving.state import State, restore, state_of
from trustmpc.saving.values import NotDataError, decode, encode


def save(saveable: Any, path: str | os.PathLike[str], extra: Any = None) -> None:
    """Write a `Saveable` to a file, in one move.

    `extra` is kept in the same file, for `read` to return. It is made of numbers, text, arrays
    and the built-in containers.
    """
    arrays: list[np.ndarray] = []
    writer = Writer(arrays)
    writer.add(saveable)
    with saveable._lock:
        document = {
            "recipe": writer.recipe,
            "needs": writer.needs(),
            **_sections(state_of(saveable._root), arrays),
            "extra": encode(extra, arrays),
        }
        data = pack(document, arrays)
    replace_file(path, data)


def load(path: str | os.PathLike[str], **given: Any) -> Any:
    """Return the controller or corrector that `save` wrote, ready for its next step.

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
    return read(path, **given)[0]


def read(path: str | os.PathLike[str], **given: Any) -> tuple[Any, Any]:
    """Return what `load` does, and the `extra` that was saved with it, or None."""
    path = Path(path)
    document, arrays = unpack(path)
    try:
        _check_given(document["needs"], given)
        recipe = format_1.recipe(document) if document["format"] == 1 else document["recipe"]
        saveable = build(recipe, arrays, given)[-1]
        values, whole = present_values(document, arrays, saveable)
        restore(saveable._root, values, whole=whole)
        return saveable, decode(document.get("extra"), arrays)
    except TrustMPCError as cause:
        raise DataError(f"{path} cannot be loaded: {cause}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as cause:
        raise damaged(path, cause) from cause


def present_values(
    document: dict[str, Any], arrays: list[np.ndarray], built: Any
) -> tuple[dict[str, Any], bool]:
    """Return a file's state in the present format, for what has been newly `built` from its recipe.

    Also tell whether the file had that format already, in which case it must lack no field.
    """
    fresh, version = state_of(built._root), document["format"]
    if version == 1:
        state = format_1.state(document, arrays, fresh, built.system)
    else:
        state = _state(document, arrays)
    values = upgrade_learners(state, fresh)
    if version <= 2:
        values = format_2.state(values, built)
    return values, version == FORMAT and state.versions == fresh.versions


def _sections(state: State, arrays: list[np.ndarray]) -> dict[str, Any]:
    """Return the operating state, and that of each learner with its version."""
    try:
        operating = {name: encode(value, arrays) for name, value in state.values.items()}
    except NotDataError as kind:  # No other state comes unchecked from a user's code.
        raise TrustMPCError(
            f"the policy's recurrent state holds a {kind}, which cannot be saved; have predict "
            "return its state as NumPy arrays"
        ) from None
    learners = {}
    # A learner may hold another, which takes its own fields first.
    for learner in sorted(state.versions, reverse=True):
        prefix = f"{learner}/"
        own = [name for name in operating if name.startswith(prefix)]
        fields = {name.removeprefix(prefix): operating.pop(name) for name in own}
        learners[learner] = {"version": state.versions[learner], "state": fields}
    return {"state": operating, "learners": learners}


def _state(document: dict[str, Any], arrays: list[np.ndarray]) -> State:
    """Undo `_sections`."""
    forms, versions = dict(document["state"]), {}
    for learner, section in document["learners"].items():
        versions[learner] = section["version"]
        forms |= {f"{learner}/{name}": form for name, form in section["state"].items()}
    return State({name: decode(form, arrays) for name, form in forms.items()}, versions)


def _check_given(needs: dict[str, str], given: dict[str, Any]) -> None:
    call = ", ".join(["path", *(f"{keyword}=..." for keyword in needs)])
    if absent := [f"{word} ({name})" for word, name in needs.items() if given.get(word) is None]:
        raise TrustMPCError(f"a file cannot hold your {' or '.join(absent)}; call load({call})")
    if spare := given.keys() - needs.keys():
        raise TrustMPCError(f"its controller has no use for {min(spare)}; call load({call})")
