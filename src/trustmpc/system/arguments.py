"""Read and check the matrices, weights, limits and period that describe a plant."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array, Matrix, Vector
from trustmpc.checks import as_array, as_floats, positive, read_only
from trustmpc.errors import PlantError
from trustmpc.system.units import with_unit_diagonal

MAX_SIZE = 1000
# Asymmetry or a negative eigenvalue up to this, in a weight with unit diagonal, is rounding.
_ROUNDING = 1e-9


def check_size(count: int, what: str) -> None:
    """Refuse a number of states, inputs or channels that is zero or past the size limit."""
    if not 1 <= count <= MAX_SIZE:
        fix = "; reduce the model or split it into parts" if count > 0 else ""
        raise PlantError(f"the plant has {count:,} {what} but must have 1 to {MAX_SIZE:,}{fix}")


def given(scope: dict[str, Any]) -> dict[str, bool]:
    """Tell, from the `locals()` that a constructor starts with, which arguments are not None."""
    return {name: scope[name] is not None for name in scope if name not in ("self", "__class__")}


def dynamics(A: ArrayLike, B: ArrayLike, E: ArrayLike | None) -> tuple[Matrix, Matrix, Matrix]:
    """Return A, B and E, with shapes (n, n), (n, m) and (n, k). A scalar E is a multiple of I."""
    if shape := getattr(A, "shape", ()):  # Before a huge sparse matrix is made dense.
        check_size(shape[0], "states")
    A = as_floats("A", A, error=PlantError, copy=False)
    n = len(A) if A.ndim else 1
    check_size(n, "states")
    if A.size != 1 and A.shape != (n, n):
        raise PlantError(f"A has shape {A.shape} but must be square, with a row for each state")
    A, B = as_array("A", A, (n, n), error=PlantError), as_array("B", B, (n, "m"), error=PlantError)
    check_size(B.shape[1], "inputs")
    E = as_floats("E", 1.0 if E is None else E, error=PlantError)
    E = as_array("E", np.diag(np.full(n, E)) if E.ndim == 0 else E, (n, "k"), error=PlantError)
    check_size(E.shape[1], "channels")
    return A, B, E


def output_matrix(value: ArrayLike, n: int) -> Matrix:
    """Return C, shape (p, n)."""
    C = as_array("C", value, ("p", n), error=PlantError)
    check_size(len(C), "outputs")
    if not C.any(axis=1).all():
        raise PlantError(f"row {C.any(axis=1).argmin()} of C is zero, so it measures nothing")
    return C


def vector(name: str, value: ArrayLike | None, size: int) -> Vector:
    """Return a finite vector, which is zero if not given."""
    return np.zeros(size) if value is None else as_array(name, value, (size,), error=PlantError)


def names(noun: str, value: object, size: int) -> tuple[str, ...]:
    """Return a name for each state or input. The default is the noun and a number."""
    if value is None:
        return (noun,) if size == 1 else tuple(f"{noun} {i}" for i in range(size))
    given = np.atleast_1d(np.asarray(value, dtype=object))
    if given.shape != (size,) or not all(isinstance(name, str) for name in given):
        raise PlantError(f"{noun}_names is {value!r}; give one text for each {noun}, {size} in all")
    return tuple(map(str, given))


def weight(name: str, value: ArrayLike, size: int) -> Matrix:
    """Return a symmetric positive semidefinite matrix. A scalar or a flat list is its diagonal."""
    W = as_floats(name, value, error=PlantError)
    if W.ndim < 2:
        W = np.diag(as_array(name, W, (size,), error=PlantError))
    W = as_array(name, W, (size, size), error=PlantError)
    diagonal = W.diagonal()
    if (diagonal < 0).any():
        i = diagonal.argmin()
        raise PlantError(
            f"{name} is not positive semidefinite: {name}[{i}, {i}] is negative "
            f"({diagonal[i]:g}); weights must be zero or more"
        )
    if np.count_nonzero(W) == np.count_nonzero(diagonal):
        return W
    unit, _ = with_unit_diagonal(W)
    asymmetry = np.abs(unit - unit.T)
    if asymmetry.max() > _ROUNDING:
        i, j = np.unravel_index(asymmetry.argmax(), W.shape)
        raise PlantError(
            f"{name} is not symmetric: {name}[{i}, {j}] is {W[i, j]:.12g} but {name}[{j}, {i}] "
            f"is {W[j, i]:.12g}; correct one of them, or pass ({name} + {name}.T) / 2"
        )
    if W[diagonal == 0].any() or np.linalg.eigvalsh(unit)[0] < -_ROUNDING:
        raise PlantError(
            f"{name} is not positive semidefinite: it has a negative eigenvalue, so some "
            "direction earns a reward; shrink its off-diagonal entries or raise its diagonal"
        )
    return (W + W.T) / 2


def input_limits(low: ArrayLike | None, high: ArrayLike | None, m: int) -> tuple[Vector, Vector]:
    """Return u_min and u_max, each (m,), with infinities where there is no limit."""
    u_min = _limit("u_min", -np.inf if low is None else low, (m,))
    u_max = _limit("u_max", np.inf if high is None else high, (m,))
    _check_order("u", u_min, u_max)
    return u_min, u_max


def state_limits(
    low: ArrayLike | None, high: ArrayLike | None, n: int, letter: str = "x"
) -> tuple[Matrix, Matrix]:
    """Return x_min and x_max, each (rows, n), with infinities where there is no limit."""
    x_min = _schedule(f"{letter}_min", -np.inf if low is None else low, n)
    x_max = _schedule(f"{letter}_max", np.inf if high is None else high, n)
    if len(x_min) != len(x_max) and min(len(x_min), len(x_max)) > 1:
        raise PlantError(
            f"{letter}_min has {len(x_min)} rows but {letter}_max has {len(x_max)}; give both "
            "schedules the same number of rows, or make one of them constant"
        )
    x_min, x_max = np.broadcast_arrays(x_min, x_max)
    _check_order(letter, x_min, x_max)
    return x_min, x_max


def rate_limits(value: ArrayLike | None, m: int) -> Vector:
    """Return du_max, (m,), with infinities where there is no limit."""
    du_max = _limit("du_max", np.inf if value is None else value, (m,))
    if (du_max <= 0).any():
        raise PlantError(f"du_max holds {du_max.min():g}; pass sizes above 0, or inf for no limit")
    return du_max


def sizes(name: str, value: ArrayLike, count: int) -> Vector:
    """Return a read-only vector with no negative entry, such as a bound for each channel."""
    if ((found := as_array(name, value, (count,), error=PlantError)) < 0).any():
        raise PlantError(f"{name} holds {found.min():g}; pass sizes, which are 0 or more")
    return read_only(found)


def delays(value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return dead times, which are whole numbers of steps."""
    steps = as_array("delay", value, shape, error=PlantError)
    if (wrong := (steps < 0) | (steps > MAX_SIZE) | (np.abs(steps - steps.round()) > 1e-9)).any():
        raise PlantError(
            f"delay holds {steps[wrong][0]:g}; pass whole numbers of steps from 0 to {MAX_SIZE:,}, "
            "as in round(dead time / dt)"
        )
    return steps.round()


def _limit(name: str, value: ArrayLike, shape: tuple[int | str, ...]) -> Array:
    return as_array(name, value, shape, error=PlantError, allow_inf=True)


def _schedule(name: str, value: ArrayLike, n: int) -> Matrix:
    limits = as_floats(name, value, error=PlantError)
    limits = _limit(name, np.full(n, limits) if limits.ndim == 0 else limits, ("rows", n))
    if len(limits) == 0:
        raise PlantError(f"{name} is empty; give at least one row, or leave it out")
    return limits


def _check_order(letter: str, low: Array, high: Array) -> None:
    for faulty, fault in [
        (low > high, "the minimum is above the maximum; swap or correct them"),
        ((low == np.inf) | (high == -np.inf), "for no limit use -inf below and inf above"),
    ]:
        if faulty.any():
            at = np.argwhere(faulty)[0].tolist()
            raise PlantError(
                f"{letter}_min{at} is {low[*at]:g} and {letter}_max{at} is {high[*at]:g}: {fault}"
            )


def seconds(dt: float | str | timedelta) -> float:
    """Return the length of a step, given in seconds, as a timedelta or as text such as "15min"."""
    if isinstance(dt, str):
        with suppress(ValueError):
            dt = float(dt)  # Pandas would take a bare number for nanoseconds.
    if isinstance(dt, str | np.timedelta64):
        import pandas as pd

        duration = pd.to_timedelta(dt, errors="coerce")
        # Pandas would also read "1,5h" as 15 hours.
        if pd.isna(duration) or re.search(r",|\d\s+\d", str(dt)):
            raise PlantError(
                f'dt is "{dt}", which is not a duration; give seconds, or text such as "15min"'
            )
        dt = duration
    return positive("dt", dt.total_seconds() if isinstance(dt, timedelta) else dt, PlantError)
