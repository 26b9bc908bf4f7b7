"""DAQP, for the least z'z with low <= C z <= high, where some rows may be passed at a price."""

from enum import IntEnum
from typing import Any

import daqp
import numpy as np

from trustmpc.arrays import Matrix, Vector

# The rows of C have length 1, and the bounds are scaled so that z = 0 misses the worst by 1.
TOLERANCE = 1e-10
# The price of passing a soft row. Rounding grows with it, hence the wider tolerance.
PRICE, SOFT_TOLERANCE = 1e6, 1e-8
# DAQP adds violation^2 / (2 SOFTNESS) to the price. Rounding grows with PRICE x SOFTNESS.
SOFTNESS = 1e4

_ACTIVE, _LOWER, _SOFT, _NOT_PASSED = 1, 2, 8, 32
# The sense of a soft row whose side is 0, 1, 2, -2 or -1.
_SENSES = _SOFT | np.array(
    [_NOT_PASSED, _ACTIVE | _NOT_PASSED, _ACTIVE, _ACTIVE | _LOWER, _ACTIVE | _LOWER | _NOT_PASSED],
    np.intc,
)


class Exit(IntEnum):
    """The exit flags with which DAQP vouches for a solution. All others are failures here."""

    OPTIMAL = 1
    SOFT_OPTIMAL = 2


class Solver:
    """A DAQP workspace, made when first needed, that copies and pickles leave behind.

    Each solve is told where to start, so no result depends on the workspace's past.
    """

    def __init__(self, C: Matrix, weights: Vector) -> None:
        self.C, self.weights = C, weights
        self._model: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Solver, (self.C, self.weights)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Solver":
        return Solver(self.C, self.weights)

    def solve(self, low: Vector, high: Vector, side: Vector, *, soft: bool) -> Vector | None:
        """Return z, or None on failure.

        `side` is 1 or -1 for the rows guessed to be on their upper or lower bound, 2 or -2 for
        those past it, and 0 for the rest. A solution overwrites it. Only with `soft` may a row be
        passed, and only one that has a weight.
        """
        model = self._model or self._set_up()
        sense = _SENSES.take(side.astype(np.intp))
        sense &= self._softened if soft else _ACTIVE | _LOWER
        model.settings = {"primal_tol": SOFT_TOLERANCE if soft else TOLERANCE}
        if model.update(bupper=high, blower=low, sense=sense) < 0:
            return None
        z, _, flag, info = model.solve()
        if flag not in (Exit.OPTIMAL, Exit.SOFT_OPTIMAL):
            return None
        np.sign(info["lam"], out=side)
        if soft:
            side[np.abs(info["lam"]) >= self._prices] *= 2
        return z

    def _set_up(self) -> Any:
        rows, size = self.C.shape
        soft = self.weights > 0
        self._softened = np.where(soft, ~0, _ACTIVE | _LOWER).astype(np.intc)
        self._prices = np.where(soft, PRICE * self.weights, np.inf)
        model = self._model = daqp.Model()
        model.settings = {"iter_limit": 200 + 10 * rows, "eq_reduction": daqp.EQ_REDUCTION_OFF}
        # Room for the soft rows is allocated here or never. DAQP refuses read-only arrays.
        wide = np.ones(rows)
        model.setup(
            np.eye(size), np.zeros(size), self.C.copy(), wide, -wide, _SOFT * soft.astype(np.intc)
        )
        if soft.any():
            softness, price = np.full(rows, SOFTNESS), PRICE * self.weights
            model.soft_weights(softness, softness, price, price)
        return model
