"""DAQP, for the least z'z with low <= C z <= high when C is small enough to hold whole."""

from typing import Any

import daqp
import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.planning.staged import TOLERANCE

# The exit flag with which DAQP vouches for a solution. All others are failures here.
OPTIMAL = 1

_ACTIVE, _LOWER = 1, 2
# The sense of a row whose side is 0, 1 or -1.
_SENSES = np.array([0, _ACTIVE, _ACTIVE | _LOWER], np.intc)


class Solver:
    """A DAQP workspace, made when first needed, that copies and pickles leave behind.

    Each solve is told where to start, so no result depends on the workspace's past.
    """

    def __init__(self, C: Matrix, iterations: int) -> None:
        self.C, self.iterations = C, iterations
        self._model: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Solver, (self.C, self.iterations)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Solver":
        return Solver(self.C, self.iterations)

    def solve(self, low: Vector, high: Vector, side: Vector) -> Vector | None:
        """Return z, or None on failure.

        `side` is 1 or -1 for the rows guessed to be on their upper or lower bound, and 0 for the
        rest. A solution overwrites it.
        """
        model = self._model or self._set_up()
        if model.update(bupper=high, blower=low, sense=_SENSES.take(side.astype(np.intp))) < 0:
            return None
        z, _, flag, info = model.solve()
        if flag != OPTIMAL:
            return None
        np.sign(info["lam"], out=side)
        return z

    def _set_up(self) -> Any:
        rows, size = self.C.shape
        model, wide = daqp.Model(), np.ones(rows)
        model.settings = {
            "iter_limit": self.iterations,
            "eq_reduction": daqp.EQ_REDUCTION_OFF,
            "primal_tol": TOLERANCE,
        }
        # DAQP refuses read-only arrays.
        model.setup(
            np.eye(size), np.zeros(size), self.C.copy(), wide, -wide, np.zeros(rows, np.intc)
        )
        self._model = model
        return model
