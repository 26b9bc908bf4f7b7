"""Pickle arrays so that those which parts share are still shared when they come back."""

from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np


class SharedArray:
    """Stands for an array in a pickle, and is unpickled as an array with memory of its own.

    joblib writes an array anew for each reference to it, and may map it back read-only. But every
    pickler writes any other object once, so each array gets one stand-in while a pickler holds it.
    """

    _in_use: ClassVar[WeakValueDictionary[int, "SharedArray"]] = WeakValueDictionary()

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    @classmethod
    def wrap(cls, value: Any) -> Any:
        """Return the stand-in for an array, and any other value as it is."""
        return cls._in_use.setdefault(id(value), cls(value)) if type(value) is np.ndarray else value

    def __reduce__(self) -> tuple[Any, ...]:
        return _own, (self.array, self.array.flags.writeable)


def _own(array: np.ndarray, writeable: bool) -> np.ndarray:
    array = np.array(array, order="C")
    array.flags.writeable = writeable
    return array
