"""A linear model of a user's dynamics function, near an equilibrium."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array, whole_number
from trustmpc.errors import PlantError
from trustmpc.system.arguments import check_size, seconds
from trustmpc.system.linear_system import LinearSystem

Dynamics: TypeAlias = Callable[[Vector, Vector], Any]
"""The next state as a function of the state (n,) and the input (m,)."""

# An equilibrium may be off by this share of its own values, as if typed with five digits.
TYPED = 1e-4
# The size below which an entry of an equilibrium counts as zero, for that purpose.
SMALLEST = 1e-4
# Differences are tried over these shares of each variable's size, since its units are unknown.
STEPS = 0.25 ** np.arange(2, 17)
# The search for an equilibrium takes this many steps, and counts smaller shares than FLAT as zero.
NEWTON_STEPS, FLAT = 30, 1e-7


def linearise(
    dynamics: Dynamics, x: ArrayLike, u: ArrayLike, Q: ArrayLike, R: ArrayLike, **options: Any
) -> LinearSystem:
    """Return the linear model of `x[t+1] = dynamics(x[t], u[t])` around an equilibrium.

    The model keeps your units: its controllers take the whole state and return the whole input.
    The equilibrium becomes its `reference`, and a trim input other than zero sets `steady_input`,
    so that holding the trim costs nothing.

    Parameters
    ----------
    dynamics
        Returns the next state. For a function that returns rates, see `discretise`.
    x, u
        The state to hold, shape (n,), and the trim input that holds it, shape (m,).
    Q, R, options
        As for `LinearSystem`. Limits are in your units too.

    Raises
    ------
    PlantError
        If (x, u) is not an equilibrium. The message gives the trim input or the equilibrium nearby.

    Examples
    --------
    >>> def tank(level, inflow):
    ...     return level + 0.1 * (inflow - np.sqrt(level))
    >>> system = linearise(tank, x=[4.0], u=[2.0], Q=1, R=1)
    >>> system.A.round(6), system.B.round(6)
    (array([[0.975]]), array([[0.1]]))
    """
    if derived := options.keys() & {"A", "B", "drift", "reference"}:
        raise PlantError(f"{min(derived)} follows from the dynamics and x; leave it out")
    x, u = as_array("x", x, ("n",), error=PlantError), as_array("u", u, ("m",), error=PlantError)
    check_size(len(x), "states")
    check_size(len(u), "inputs")
    if not callable(dynamics):
        raise PlantError(f"dynamics is {dynamics!r}; pass a function of x and u")

    result = dynamics(x.copy(), u.copy())
    moved = as_next_state(result, len(x), finite=True) - x
    single = getattr(result, "dtype", None) == np.float32
    rounding = float(np.finfo(np.float32 if single else np.float64).eps) * np.abs(x)
    A, B = np.hsplit(_jacobian(dynamics, x, u, rounding), [len(x)])

    sizes = np.maximum(np.abs(np.r_[x, u]), SMALLEST)
    slopes = np.hstack([A - np.eye(len(x)), B])
    tolerance = TYPED * np.abs(slopes) @ sizes + 4 * rounding
    if not (np.abs(moved) <= tolerance).all():
        i = np.argmax(np.abs(moved) - tolerance)
        raise PlantError(
            f"x and u are not an equilibrium: x[{i}] moves by {moved[i]:.6g} in one step; "
            f"{_ways_to_rest(dynamics, x, u, slopes, tolerance)}. "
            "If dynamics returns rates and not the next state, pass discretise(dynamics, dt)"
        )
    options = {"steady_input": bool(u.any())} | options
    system = LinearSystem(A, B, Q, R, drift=x - A @ x - B @ u, reference=x, **options)
    _check_trim(system, u)
    return system


def discretise(rates: Dynamics, dt: float | str | timedelta, substeps: int = 1) -> Dynamics:
    """Turn `dx/dt = rates(x, u)`, with time in seconds, into the next state after `dt`.

    The input is held, and each of the `substeps` is a classical Runge-Kutta step. They must be
    short beside the plant's fastest time constant.

    Examples
    --------
    >>> cooling = discretise(lambda x, u: u - x, dt=1.0, substeps=10)
    >>> cooling(np.array([1.0]), np.array([0.0])).round(5)
    array([0.36788])
    """
    substeps = whole_number("substeps", substeps, error=PlantError)
    h = seconds(dt) / substeps

    def dynamics(x: Vector, u: Vector) -> Vector:
        def slope(state: Vector) -> Vector:
            return as_next_state(rates(state, u), len(state))

        for _ in range(substeps):
            k1 = slope(np.array(x, dtype=float))
            k2 = slope(x + h / 2 * k1)
            k3 = slope(x + h / 2 * k2)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + h * k3))
        return x

    return dynamics


def as_next_state(result: Any, n: int, *, finite: bool = False) -> Vector:
    """Return a copy of what a dynamics function returned, as (n,)."""
    if type(result) is np.ndarray and result.shape == (n,) and result.dtype == float and not finite:
        return result.copy()
    if result is None or (n > 1 and np.isscalar(result)):
        raise PlantError(f"dynamics returned {result!r}; it must return the next state, ({n},)")
    name, lax = "dynamics(x, u)", not finite
    return as_array(name, result, (n,), error=PlantError, allow_nan=lax, allow_inf=lax)


def _jacobian(dynamics: Dynamics, x: Vector, u: Vector, rounding: Vector) -> Matrix:
    """Return [A B] by central differences, each entry at the step where it is most certain."""
    n, point = len(x), np.r_[x, u]

    def shifted(j: int, step: float) -> Vector:
        near = point.copy()
        near[j] += step
        # A long step may leave the function's domain.
        with suppress(ArithmeticError, ValueError):
            return as_next_state(dynamics(near[:n], near[n:]), n)
        return np.full(n, np.nan)

    jacobian = np.empty((n, len(point)))
    for j in range(len(point)):
        steps = STEPS[:, None] * max(abs(point[j]), 1.0)
        with np.errstate(all="ignore"):
            slopes = np.array([shifted(j, h) - shifted(j, -h) for h in steps.flat]) / (2 * steps)
            error = np.abs(np.diff(slopes, axis=0)) + rounding / steps[1:]
        if not np.isfinite(error).any(axis=0).all():
            name = f"x[{j}]" if j < n else f"u[{j - n}]"
            raise PlantError(
                f"dynamics is not defined on both sides of {name} = {point[j]:g}, so it has no "
                "slope there; choose an equilibrium inside its domain"
            )
        jacobian[:, j] = slopes[1 + np.nanargmin(error, axis=0), np.arange(n)]
    return jacobian


def _ways_to_rest(
    dynamics: Dynamics, x: Vector, u: Vector, slopes: Matrix, tolerance: Vector
) -> str:
    """Name the equilibria that a change of u alone and of x alone reach, or else one of both.

    Each is found by Newton's method, with `slopes`, the Jacobian of the change in x at (x, u).
    """
    n, start = len(x), np.r_[x, u]

    def rest(free: slice) -> Vector | None:
        point, inverse = start.copy(), np.linalg.pinv(slopes[:, free], FLAT)
        with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
            for _ in range(NEWTON_STEPS):
                moved = as_next_state(dynamics(point[:n].copy(), point[n:].copy()), n) - point[:n]
                point[free] -= inverse @ moved
            if (np.abs(moved) <= tolerance).all():
                return np.where(np.abs(point) > FLAT * np.abs(point - start).max(), point, 0.0)
        return None

    ways = []
    if (point := rest(slice(n, None))) is not None:
        ways.append(f"u = {_listed(point[n:])}")
    if (point := rest(slice(n))) is not None:
        ways.append(f"x = {_listed(point[:n])}")
    if not ways and (point := rest(slice(None))) is not None:
        ways.append(f"x = {_listed(point[:n])} with u = {_listed(point[n:])}")
    return f"try {', or else '.join(ways)}" if ways else "choose a state that some input can hold"


def _check_trim(system: LinearSystem, u: Vector) -> None:
    if (u < system.u_min).any() or (u > system.u_max).any():
        raise PlantError(
            f"the trim input {_listed(u)} is outside u_min and u_max; give the limits for the "
            "whole input, not for its change from the trim"
        )
    steady = system.S @ system.B @ u
    if system.steady_input and np.abs(steady - u).max() > TYPED * np.abs(u).max():
        raise PlantError(
            f"the input {_listed(steady)} does the work of the trim {_listed(u)} at less cost in "
            "R, and controllers would move to it; linearise around that input, or change R"
        )


def _listed(values: Vector) -> str:
    return f"[{', '.join(f'{value:.6g}' for value in values)}]"
