"""Plain data as JSON, with its arrays set aside. Every JSON object has one key, its kind."""

import math
from collections import deque
from typing import Any

import numpy as np

# The kinds of array that a file may hold.
NUMERIC = "biufc"


class NotDataError(Exception):
    """A value is not made of numbers, text, arrays and the built-in containers."""


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return the JSON form of a value, and append the arrays in it to `arrays`."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"float": str(value)}
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in NUMERIC:
        arrays.append(np.asarray(value))
        return {"array" if kind is np.ndarray else "scalar": len(arrays) - 1}
    if kind is list:
        return [encode(entry, arrays) for entry in value]
    if kind is tuple:
        return {"tuple": encode(list(value), arrays)}
    if kind is deque:
        return {"deque": encode([list(value), value.maxlen], arrays)}
    if kind is dict:
        return {"dict": [encode(list(pair), arrays) for pair in value.items()]}
    raise NotDataError(kind.__name__)


def decode(form: Any, arrays: list[np.ndarray]) -> Any:
    """Undo `encode`."""
    match form:
        case list():
            return [decode(entry, arrays) for entry in form]
        case {"float": text}:
            return float(text)
        case {"array": number}:
            return arrays[number]
        case {"scalar": number}:
            return arrays[number][()]
        case {"tuple": entries}:
            return tuple(decode(entries, arrays))
        case {"deque": arguments}:
            return deque(*decode(arguments, arrays))
        case {"dict": pairs}:
            return dict(decode(pairs, arrays))
        case dict():
            raise ValueError(f"it has a value of unknown kind, {list(form)}")
    return form
