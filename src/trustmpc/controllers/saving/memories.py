"""What a few parts remember in Python objects, outside their `Kept` fields."""

import copy
import pickle
from typing import Any, Protocol, runtime_checkable

import numpy as np

from trustmpc.compiled import Part
from trustmpc.controllers.black_box import Consulted
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.delegated import Delegated
from trustmpc.controllers.saving.state import parts_of
from trustmpc.controllers.saving.values import NotDataError, decode, encode
from trustmpc.errors import TrustMPCError
from trustmpc.system import LinearSystem


@runtime_checkable
class Remembering(Protocol):
    """A part that can turn its Python objects into plain data, and back."""

    def remembered(self) -> Any: ...

    def recall(self, memory: Any) -> None: ...


def write_memories(controller: Controller, arrays: list[np.ndarray]) -> dict[str, Any]:
    """Return the memory of each part that has one, or raise if one cannot be saved whole."""
    memories = {}
    for prefix, part in parts_of(controller):
        try:
            if isinstance(part, Consulted):
                memories[prefix] = encode(part.memory, arrays)
            elif isinstance(part, Delegated):
                memories[prefix] = encode(_attributes(part), arrays)
            elif isinstance(part, Remembering):
                memories[prefix] = encode(part.remembered(), arrays)
        except NotDataError as kind:
            raise TrustMPCError(
                f"the policy's recurrent state holds a {kind}, which cannot be saved; have "
                "predict return its state as NumPy arrays"
            ) from None
    return memories


def read_memories(
    controller: Controller, memories: dict[str, Any], arrays: list[np.ndarray]
) -> None:
    """Give each part its memory. Its `Kept` fields must be in place."""
    for prefix, part in parts_of(controller):
        if isinstance(part, Consulted | Delegated | Remembering):
            _recall(part, decode(memories[prefix], arrays))


def _recall(part: Part, memory: Any) -> None:
    if isinstance(part, Consulted):
        part.memory = memory
    elif isinstance(part, Delegated):
        for name, value in memory.items():
            object.__setattr__(part.controller, name, value)
    elif isinstance(part, Remembering):
        part.recall(memory)


def _attributes(law: Delegated) -> dict[str, Any]:
    """Return the data in a plain controller. Its other attributes come with it at `load`."""
    first, data = _all_attributes(law.as_given), {}
    for name, value in _all_attributes(law.controller).items():
        try:
            encode(value, [])
            data[name] = value
        except NotDataError as kind:
            if not isinstance(value, LinearSystem) and not _unchanged(value, first.get(name)):
                raise TrustMPCError(
                    f"{type(law.controller).__name__}.{name} holds a {kind} that may have changed "
                    "in the run, and cannot be saved; keep what changes in numbers, arrays, "
                    "lists and dicts"
                ) from None
    return data


def _all_attributes(instance: object) -> dict[str, Any]:
    state: Any = object.__getstate__(instance)
    ordinary, slots = state if isinstance(state, tuple) else (state, None)
    return (ordinary or {}) | (slots or {})


def _unchanged(value: Any, first: Any) -> bool:
    """Compare two objects by their pickles, which go nowhere. Copying evens out what they share."""
    if value is first:
        return True
    try:
        return pickle.dumps(copy.deepcopy(value)) == pickle.dumps(copy.deepcopy(first))
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
