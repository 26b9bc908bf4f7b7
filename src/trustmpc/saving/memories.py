"""What a few parts remember in Python objects, outside their `Kept` fields."""

import copy
import pickle
from typing import Any

import numpy as np

from trustmpc.compiled import Part
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.custom import Delegated
from trustmpc.controllers.policy import Consulted
from trustmpc.errors import TrustMPCError
from trustmpc.forecasting.pipeline import Forecasting
from trustmpc.forecasting.sources import SourceModel
from trustmpc.saving.recipe import UNMIXERS
from trustmpc.saving.state import parts_of
from trustmpc.saving.values import NotDataError, decode, encode
from trustmpc.system import LinearSystem
from trustmpc.system.checks import as_array


def write_memories(controller: Controller, arrays: list[np.ndarray]) -> dict[str, Any]:
    """Return the memory of each part that has one, or raise if one cannot be saved whole."""
    memories = {}
    for prefix, part in parts_of(controller):
        try:
            if isinstance(part, Consulted):
                memories[prefix] = encode(part.memory, arrays)
            elif isinstance(part, Delegated):
                memories[prefix] = encode(_attributes(part), arrays)
            elif isinstance(part, Forecasting):
                memories[prefix] = encode(_last_fit(part), arrays)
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
        if isinstance(part, Consulted | Delegated | Forecasting):
            _recall(part, decode(memories[prefix], arrays))


def _recall(part: Part, memory: Any) -> None:
    if isinstance(part, Consulted):
        part.memory = memory
    elif isinstance(part, Delegated):
        for name, value in memory.items():
            object.__setattr__(part.controller, name, value)
    elif isinstance(part, Forecasting) and memory is not None:
        record, part.slots, part.due = memory
        part.model = _fit(part, as_array("record", record, ("rows", len(part.nominal))))
        slots, wanted = set(part.slots.tolist()), part.model.series.shape[1]
        if len(slots) != wanted or not slots <= set(range(len(part.nominal))):
            raise TrustMPCError("the unmixer finds other sources than were saved")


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


def _last_fit(law: Forecasting) -> list[Any] | None:
    """Return what is needed to fit a pipeline's model again, having checked that this works."""
    model = law.model
    if model is None:
        return None
    if law.regressor is not None or type(law.unmixer) not in UNMIXERS.values():
        fits = model, _fit(law, model.record)
        if not np.array_equal(*(fit.mix(fit.forecast(model.record)) for fit in fits)):
            raise TrustMPCError(
                "this pipeline cannot be saved: `load` fits its unmixer and regressor again, and "
                "they do not give the same fit twice; give them a fixed random_state"
            )
    return [model.record, law.slots, law.due]


def _fit(law: Forecasting, record: np.ndarray) -> SourceModel:
    return SourceModel(record, law.unmixer, law.regressor, law.lags, law.horizon)
