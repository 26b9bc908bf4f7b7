"""The costate eta[t] = sum_j (F')^j P w[t+j], and the plants whose excess cost it decides.

It is all that the best input at step t needs to know of the future. The cost identity, and so every
bound, is stated in it.
"""

import numpy as np

from trustmpc.arrays import Array, Matrix, Vector
from trustmpc.checks import whole_number
from trustmpc.errors import PlantError
from trustmpc.evaluation.free_optimum import recur
from trustmpc.evaluation.history import History
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import require_plant
from trustmpc.system.units import with_unit_diagonal


def costate(system: LinearSystem, w: Matrix) -> Matrix:
    """Return eta, shape (T, n), for disturbances of that shape, by one backward pass."""
    eta = w @ system.P
    recur(system.F.T.copy(), eta, -1)
    return eta


def deviation(system: LinearSystem, forecast: Array) -> Array:
    """Return forecast - nominal, and zero where there is no forecast."""
    return np.nan_to_num(forecast - system.nominal, nan=0.0, posinf=0.0, neginf=0.0)


def forecast_costate(
    history: History, horizon: int | None, channels: slice = slice(None)
) -> Matrix:
    """Return eta, shape (T, n), as the forecast of `channels` showed it at each step."""
    system, steps = history.system, len(history.actual)
    leads = steps if horizon is None else min(whole_number("horizon", horizon), steps)
    eta, E = np.zeros((steps, system.n)), system.E[:, channels]
    if history.forecast is None:
        return eta
    path = deviation(system, history.forecast)[..., channels]
    if path.ndim == 2 and leads == steps:
        return costate(system, path @ E.T)
    # Summed by lead: subtracting the tail from a full pass would let a wild value spoil the rest.
    gain = E.T @ system.P
    for lead in range(leads if path.ndim == 2 else min(leads, path.shape[1])):
        ahead = path[lead:] if path.ndim == 2 else path[: steps - lead, lead]
        eta[: steps - lead] += ahead @ gain
        gain = gain @ system.F
    return eta


def squares(rows: Matrix) -> Vector:
    """Return the squared length of each row, and inf where that overflows."""
    return np.fmin(np.einsum("ti,ti->t", rows, rows), np.inf)


def root_of_H(system: LinearSystem) -> Matrix:
    """Return L, shape (m, n), with L'L = H. An error in eta costs |L error|^2."""
    return np.linalg.solve(np.linalg.cholesky(system.M), system.B.T)


# Two values this near, relatively, differ only by rounding, as when Qf is another solver's P.
ROUNDING = 1e-9


def require_plain(system: LinearSystem) -> None:
    """Raise unless the plant has Qf = P, no limits, no steady input, and no disturbance but w."""
    require_plant(system)
    size = with_unit_diagonal(system.P)[1]
    known = system.A @ system.reference - system.reference + system.drift
    terms = np.abs(system.A) @ np.abs(system.reference) + np.abs(system.drift)
    faults = {
        "has input limits; leave out u_min and u_max": system.has_input_limits,
        "has state limits; leave out x_min and x_max": system.has_state_limits,
        "weighs the input around a steady value; leave out steady_input": system.steady_input,
        "has a terminal weight other than P; leave out Qf": (
            np.abs(system.Qf - system.P) > ROUNDING * np.outer(size, size)
        ).any(),
        "does not rest at its set-point; leave out drift and reference": (
            np.abs(known) > 1e-14 * terms
        ).any(),
    }
    for fault, found in faults.items():
        if found:
            raise PlantError(f"this result is not proved for a plant that {fault}")
