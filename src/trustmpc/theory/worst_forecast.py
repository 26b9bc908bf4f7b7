"""The forecast that costs a fixed trust most, among those with a given prediction error.

With delta = eta(w - forecast w), the excess cost is the sum of |(1 - trust) eta + trust delta|^2
in the metric H, and epsilon is the sum of |delta|^2. Maximising one on a sphere of the other is a
trust-region problem, whose global optimum a single multiplier decides.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve_banded, cholesky_banded, null_space

from trustmpc.arrays import Matrix
from trustmpc.checks import at_least_zero, fraction
from trustmpc.errors import PlantError
from trustmpc.evaluation.history import History
from trustmpc.system import LinearSystem
from trustmpc.theory.costate import costate, require_plain, squares

# Steps of delta that no channel can cause weigh this much more than the cost. It is about the
# square root of the precision, which balances what slips through against rounding.
PENALTY = 1e8
BISECTIONS = 45


def worst_forecast(system: LinearSystem, trust: float, actual: ArrayLike, epsilon: float) -> Matrix:
    """Return the forecast, shape (T, k), with error `epsilon` on which `Confident` costs most.

    No forecast with a smaller error costs more, so its ratio is CR(epsilon) for these actuals.
    It assumes a plain plant, as `confident_bound` does, and a horizon that reaches the end of the
    run. It holds for any first state, and takes time linear in T. Where the channels cannot move
    the state in every direction, the cost is the worst to about five digits.

    Examples
    --------
    >>> system = LinearSystem(A=0, B=1, Q=1, R=1)
    >>> worst_forecast(system, trust=0.5, actual=[3, 4], epsilon=100).round(6).ravel()
    array([-3., -4.])
    """
    require_plain(system)
    trust, radius = fraction("trust", trust), math.sqrt(at_least_zero("epsilon", epsilon))
    history = History.of(system, actual, None)
    if not radius:
        return history.actual
    entry = system.P @ system.E
    size = np.linalg.norm(entry, axis=0)
    if not size.any():
        raise PlantError("no channel changes this plant's cost, so epsilon is always 0; pass 0")
    size[size == 0] = 1.0
    H = system.H / (np.linalg.norm(system.H, 2) or 1.0)
    # At zero trust all forecasts cost the same.
    pull = costate(system, history.w) @ H * ((1 - trust) / trust / radius if trust else 0.0)
    delta = _farthest(H, pull, system.F, unreachable=null_space((entry / size).T))

    delta[:-1] -= delta[1:] @ system.F
    error = delta @ np.linalg.pinv(entry / size).T / size
    reached = math.sqrt(squares(costate(system, error @ system.E.T)).sum())
    return history.actual - radius / reached * error


def _farthest(H: Matrix, pull: Matrix, F: Matrix, unreachable: Matrix) -> Matrix:
    """Maximise the sum of delta'H delta + 2 pull'delta over |delta| = 1, given that |H| <= 1.

    No delta[t] - F' delta[t+1] may have a part along the columns of `unreachable`.
    """
    low, high = 0.0, 2.0 + float(np.linalg.norm(pull))
    barred = PENALTY * high * unreachable @ unreachable.T
    band = _banded(barred - H, barred + F @ barred @ F.T - H, -F @ barred, len(pull))

    def factor(multiplier: float) -> tuple[Matrix, bool]:
        return cholesky_banded(np.vstack([band[:1] + multiplier, band[1:]]), lower=True), True

    # The optimum has the least multiplier that keeps the matrix definite and delta in the ball.
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        try:
            inside = np.linalg.norm(cho_solve_banded(factor(middle), pull.ravel())) <= 1
        except np.linalg.LinAlgError:
            inside = np.False_
        low, high = (low, middle) if inside else (middle, high)
    final = factor(high)
    delta = cho_solve_banded(final, pull.ravel())

    # If the pull misses the dearest direction, as at full trust, the rest of the error goes there.
    dearest = np.random.default_rng(0).normal(size=pull.size)
    for _ in range(3):
        dearest = cho_solve_banded(final, dearest)
        dearest /= np.linalg.norm(dearest)
    along, room = delta @ dearest, max(1 - delta @ delta, 0.0)
    delta += (math.copysign(math.sqrt(along**2 + room), along) - along) * dearest
    return delta.reshape(pull.shape)


def _banded(first: Matrix, later: Matrix, below: Matrix, steps: int) -> Matrix:
    """Return the lower bands of a block-tridiagonal matrix whose first diagonal block differs."""
    n = len(first)

    def bands(diagonal: Matrix) -> Matrix:
        column = np.vstack([diagonal, below, np.zeros((n, n))])
        return np.array([column.diagonal(-i) for i in range(2 * n if below.any() else n)])

    return np.hstack([bands(first), np.tile(bands(later), steps - 1)])
