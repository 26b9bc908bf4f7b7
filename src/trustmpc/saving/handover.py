"""Give what some parts have learned to others, which were built with other arguments."""

from typing import Any

import numpy as np

from trustmpc.compiled import Part
from trustmpc.saving.state import places


class ShapeChangedError(Exception):
    """What a part has learned does not fit the one that is to take over."""


def hand_over(old: Part, new: Part, apart: tuple[str, ...], cost_ratio: float | None) -> None:
    """Let each new part go on from the old one in its place.

    Parts whose names begin with one of `apart` are left as they are. `cost_ratio` is the new unit
    of cost over the old, or None if the plant's dynamics and weights are the same.
    """
    before = {(place.prefix, type(place.part)): place.part for place in places(old)}
    # Innermost first, so that a part finds those inside it ready.
    for place in reversed(list(places(new))):
        # A guard may have been put around the advice, or taken away.
        prefixes = place.prefix, f"advice/{place.prefix}", place.prefix.removeprefix("advice/")
        keys = [(prefix, type(place.part)) for prefix in prefixes]
        found = [before[key] for key in keys if key in before]
        if found and not place.prefix.startswith(apart):
            place.part.restore(_carried(found[0], place.part, cost_ratio))
            place.part.take_over(found[0])


def _carried(old: Part, new: Part, cost_ratio: float | None) -> dict[str, Any]:
    saved, values, first = new.saved, new.first_values(), old.first_values()
    for name, value in old.kept().items():
        # What has not left its first value is a setting, such as a fixed trust, or has not begun.
        if np.array_equal(value, first[name], equal_nan=True):
            continue
        if cost_ratio is not None and name in saved.modelled:
            continue
        if cost_ratio is not None and name in saved.costs:
            value = value * cost_ratio
        shape, fresh = np.shape(value), np.array(values[name])
        if shape == fresh.shape:
            values[name] = value
        elif name not in saved.transient:
            raise ShapeChangedError(name)
        elif fresh.ndim > 1 and shape[1:] == fresh.shape[1:]:  # A path keeps its nearest leads.
            fresh[: len(value)] = value[: len(fresh)]
            values[name] = fresh
    return values
