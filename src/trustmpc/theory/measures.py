"""How wrong, how large and how changeable a forecast is. These are defined for every plant."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array, as_floats
from trustmpc.compiled.caching import cached
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.history import History
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import require_plant
from trustmpc.theory.costate import costate, deviation, forecast_costate, squares

# The variation compares every pair of steps.
MAX_VARIATION_STEPS = 200_000


def prediction_error(
    system: LinearSystem,
    actual: ArrayLike,
    forecast: ArrayLike | None,
    *,
    horizon: int | None = None,
) -> float:
    """Return epsilon, the sum over t of |sum_j (F')^j P (w - forecast w)[t+j]|^2.

    It needs no assumptions. With `forecast=None` it is the error of having no forecast, which
    gives epsilon a scale.

    Parameters
    ----------
    actual, forecast
        As for `backtest`. Missing entries, and leads that were not issued, count as `nominal`.
    horizon
        The forecast is cut at this many leads, as a controller cuts it, and what lies beyond
        counts as error. By default all of it is used.

    Examples
    --------
    >>> system = LinearSystem(A=0, B=1, Q=2, R=1)
    >>> round(prediction_error(system, actual=[1, 1], forecast=[1, 4]), 6)
    36.0
    """
    history = History.of(system, actual, forecast)
    return float(squares(costate(system, history.w) - forecast_costate(history, horizon)).sum())


def channel_errors(
    system: LinearSystem,
    actual: ArrayLike,
    forecast: ArrayLike | None,
    *,
    horizon: int | None = None,
) -> Vector:
    """Return each channel's epsilon as if it alone disturbed the plant, shape (k,).

    These stand for the epsilon(i) of the disentangled bound (Li, Liu and Yue, NeurIPS 2024), whose
    constants are not known. They need not add up to `prediction_error`, since the errors of two
    channels may cancel. The arguments are as there, and no assumptions are needed.

    Examples
    --------
    >>> system = LinearSystem(A=0, B=1, Q=1, R=1, E=[[1, 2]])
    >>> channel_errors(system, actual=[[1, 1]], forecast=[[1, 0]]).round(6)
    array([0., 4.])
    """
    history, errors = History.of(system, actual, forecast), []
    for channel in (slice(c, c + 1) for c in range(system.k)):
        w = (history.actual[:, channel] - system.nominal[channel]) @ system.E[:, channel].T
        miss = costate(system, w) - forecast_costate(history, horizon, channel)
        errors.append(squares(miss).sum())
    return np.array(errors)


def forecast_energy(
    system: LinearSystem, forecast: ArrayLike, *, horizon: int | None = None
) -> float:
    """Return W-bar, the sum over t of |sum_j (F')^j P (forecast w)[t+j]|^2.

    The arguments are as for `prediction_error`, and no assumptions are needed.

    Examples
    --------
    >>> round(forecast_energy(LinearSystem(A=0, B=1, Q=1, R=1), [3, 4]), 6)
    25.0
    """
    require_plant(system)
    values = as_floats("forecast", forecast)
    at_rest = np.tile(system.nominal, (len(np.atleast_1d(values)) or 1, 1))
    return prediction_error(system, at_rest, values, horizon=horizon)


def variation(system: LinearSystem, series: ArrayLike) -> float:
    """Return mu_VAR of the disturbances: the sum over lags of the largest |w[t] - w[t+lag]|.

    `series` is the actuals or a forecast, shape (T, k), and missing entries count as `nominal`.
    No assumptions are needed. The time is quadratic in T, which may be at most 200,000.

    Examples
    --------
    >>> variation(LinearSystem(A=1, B=1, Q=1, R=1), [0, 1, 3])
    5.0
    """
    require_plant(system)
    values = as_array("series", series, ("T", system.k), allow_nan=True, allow_inf=True)
    if len(values) > MAX_VARIATION_STEPS:
        raise TrustMPCError(
            f"series has {len(values):,} steps, and the variation compares every pair of them; "
            f"pass at most {MAX_VARIATION_STEPS:,}"
        )
    return _variation(system.E @ deviation(system, values).T)


@cached
@njit
def _variation(w: Matrix) -> float:
    """Time is the last axis of w, so that the inner loops are vectorised."""
    total, squared = 0.0, np.empty(w.shape[1])
    for lag in range(1, w.shape[1]):
        pairs = squared[lag:]
        pairs[:] = 0.0
        for early in w:
            late = early[lag:]
            for t in range(len(pairs)):
                pairs[t] += (late[t] - early[t]) ** 2
        total += np.sqrt(pairs.max())
    return total
