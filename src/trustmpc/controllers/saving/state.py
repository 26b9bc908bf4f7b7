"""What a controller has learned: the `Kept` fields of its parts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trustmpc.compiled import Part
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.saving.values import decode, encode
from trustmpc.planning.active_set import ActiveSet

# Every integer that lasts is a count or a set of flags. This leaves room to go on counting.
MAX_COUNT = 2**62


def parts_of(controller: Controller) -> Iterator[tuple[str, Part]]:
    """Yield each part once, with its dotted prefix."""
    seen = set()
    for prefix, part in controller.loop.walk():
        if id(part) not in seen:
            seen.add(id(part))
            yield prefix, part


def kept_fields(controller: Controller) -> dict[str, Any]:
    """Return the value of every field that lasts, by its dotted name."""
    return {
        prefix + name: value
        for prefix, part in parts_of(controller)
        for name, value in part.kept().items()
    }


def write_state(controller: Controller, arrays: list[np.ndarray]) -> dict[str, Any]:
    return {name: encode(value, arrays) for name, value in kept_fields(controller).items()}


def read_state(controller: Controller, state: dict[str, Any], arrays: list[np.ndarray]) -> None:
    """Fill a new controller. Kernels check no bounds, so every value is checked here."""
    if strays := state.keys() ^ kept_fields(controller).keys():
        raise ValueError(f"{min(strays)} is {'unknown' if min(strays) in state else 'missing'}")
    for prefix, part in parts_of(controller):
        part.restore(
            {
                name: _checked(prefix + name, decode(state[prefix + name], arrays), fresh)
                for name, fresh in part.kept().items()
            }
        )
        # The solver looks these up in a table.
        if isinstance(part, ActiveSet) and not np.isin(part.side, range(-2, 3)).all():
            raise ValueError(f"{prefix}side is out of range")


def layout(value: Any) -> str:
    """Return a field's type and shape, as in float64(24, 1)."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}{value.shape}"
    return type(value).__name__


def _checked(name: str, value: Any, fresh: Any) -> Any:
    if layout(value) != layout(fresh):
        raise ValueError(f"{name} is {layout(value)} but must be {layout(fresh)}")
    if np.asarray(fresh).dtype.kind == "i":
        lowest = int(np.min(fresh, initial=0))
        if not np.all((lowest <= value) & (value <= MAX_COUNT)):
            raise ValueError(f"{name} is out of range")
    return value
