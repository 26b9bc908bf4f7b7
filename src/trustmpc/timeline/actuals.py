"""An array of actuals that knows which of them were filled in."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


class Actuals(np.ndarray):
    """A float array whose `interpolated` is true where a value was not measured.

    The marks follow slices, copies and elementwise arithmetic, so a backtest on `actual[:100] / 2`
    still leaves those values out. `np.asarray` drops them.

    >>> actual = Actuals.marked([1.0, 2.0, 3.0], [False, True, False])
    >>> (actual[1:] / 2).interpolated
    array([ True, False])
    """

    interpolated: np.ndarray

    @classmethod
    def marked(cls, values: ArrayLike, interpolated: ArrayLike) -> Self:
        """Return a view of `values` with these marks."""
        actuals = np.asarray(values).view(cls)
        actuals.interpolated = np.broadcast_to(np.asarray(interpolated, bool), actuals.shape)
        return actuals

    def __array_finalize__(self, parent: Any) -> None:
        is_copy = isinstance(parent, Actuals) and self.flags.owndata and self.shape == parent.shape
        self.interpolated = parent.interpolated if is_copy else np.broadcast_to(False, self.shape)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        if context is None or context[0].signature or plain.dtype.kind != "f" or not plain.ndim:
            return plain[()] if return_scalar else plain
        marks = np.zeros(plain.shape, bool)
        for operand in context[1]:
            marks |= operand.interpolated if isinstance(operand, Actuals) else False
        return Actuals.marked(plain, marks)

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        return Actuals.marked(part, self.interpolated[key]) if np.ndim(part) else part

    @property
    def T(self) -> Any:
        return Actuals.marked(np.asarray(self).T, self.interpolated.T)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        parts = (np.asarray(self), self.interpolated)
        return Actuals.marked(*(part.reshape(*shape, **options) for part in parts))

    def ravel(self, order: Any = "C") -> Any:
        return self.reshape(-1, order=order)

    def flatten(self, order: Any = "C") -> Any:
        return self.ravel(order).copy()

    def squeeze(self, axis: Any = None) -> Any:
        return self.reshape(np.asarray(self).squeeze(axis).shape)

    def __reduce__(self) -> Any:
        return Actuals.marked, (np.asarray(self), np.array(self.interpolated))

    def __repr__(self) -> str:
        return repr(np.asarray(self))
