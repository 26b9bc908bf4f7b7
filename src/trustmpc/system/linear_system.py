"""The plant, its cost and its limits."""

from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.errors import PlantError
from trustmpc.system import arguments
from trustmpc.system.riccati import solve_riccati
from trustmpc.system.state_space import discrete_arguments
from trustmpc.system.steady import steady_state
from trustmpc.system.units import Scaled, in_natural_units

# The cost does not see a state whose weight is below this, in natural units.
_UNSEEN = 1e-6

# The arguments that hold names, and the matrix whose size tells how many there are.
_NAMES = {"state_names": "A", "input_names": "B", "output_names": "C"}


class LinearSystem:
    """A linear plant in discrete time with a quadratic cost. It cannot be changed once built.

    With r the reference and e = x - r::

        x[t+1] = A x[t] + B u[t] + w[t] + drift       w[t] = E (actual[t] - nominal)
        e[t+1] = A e[t] + B u[t] + d[t]               d[t] = w[t] + drift + A r[t] - r[t+1]
        cost   = sum over t < T of (e'Qe + (u + S d)'R(u + S d))  +  e[T]' Qf e[T]

    Parameters
    ----------
    A, B
        The dynamics, (n, n) and (n, m).
    Q, R, Qf
        Weights on the state, the input and the last state; Qf defaults to P. A scalar is that
        multiple of I, and a flat list is a diagonal.
    E
        How the k channels disturb the state, (n, k). A scalar is that multiple of I, the default 1.
    nominal
        The channels' resting value, (k,), zero by default. A scalar fills any vector.
    u_min, u_max
        Hard limits on the input, (m,). An infinite entry is no limit.
    x_min, x_max
        Soft limits on the state: (n,), or a repeating schedule (rows, n) whose row t % rows
        limits x[t]. With one state a flat list is a schedule. They are stored as (rows, n).
    dt
        The length of a step: seconds, a timedelta, or text such as "15min". Stored in seconds.
    drift
        A known constant disturbance, (n,), which lets states be in absolute units.
    reference
        The default set-point, (n,).
    steady_input
        Weigh the input around the steady value that balances d, not around zero. A set-point
        that needs a steady input is then held with no offset.
    state_names, input_names
        What reports call each, with its unit, as in "indoor temperature (°C)".

    Attributes
    ----------
    P, M, K, F, H
        P solves the Riccati equation, M = R + B'PB, K = M^-1 B'PA, F = A - BK, H = B M^-1 B'.
        The LQR input is u = -K e.
    S
        (m, n). With `steady_input`, -S d is the steady input for a constant d; otherwise zero.
    n, m, k
        The numbers of states, inputs and channels, each at most 1,000.

    Raises
    ------
    PlantError
        If an argument is malformed or the problem has no stabilising solution.

    Examples
    --------
    >>> system = LinearSystem(A=1, B=1, Q=0.1, R=1, E=-1, nominal=500, u_max=80)
    >>> system
    LinearSystem(n=1, m=1, k=1, input limits)
    >>> system.K.round(4), system.replace(Q=1).K.round(4)
    (array([[0.2702]]), array([[0.618]]))
    """

    A: Matrix
    B: Matrix
    Q: Matrix
    R: Matrix
    Qf: Matrix
    E: Matrix
    nominal: Vector
    u_min: Vector
    u_max: Vector
    x_min: Matrix
    x_max: Matrix
    dt: float | None
    drift: Vector
    reference: Vector
    steady_input: bool
    state_names: tuple[str, ...]
    input_names: tuple[str, ...]
    P: Matrix
    M: Matrix
    K: Matrix
    F: Matrix
    H: Matrix
    S: Matrix
    n: int
    m: int
    k: int
    p: int
    """How many of the first states are read: all, unless this is an `OutputSystem`."""
    last_input: int
    """Where the state holds the last input and then the last move, or -1 if it does not."""
    du_max: Vector
    has_rate_limits: bool
    has_input_limits: bool
    has_state_limits: bool
    _given: dict[str, bool]

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        Qf: ArrayLike | None = None,
        E: ArrayLike | None = None,
        nominal: ArrayLike | None = None,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        x_min: ArrayLike | None = None,
        x_max: ArrayLike | None = None,
        *,
        dt: float | str | timedelta | None = None,
        drift: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        steady_input: bool = False,
        state_names: Sequence[str] | None = None,
        input_names: Sequence[str] | None = None,
    ) -> None:
        self._set(_given=arguments.given(locals()))
        A, B, E = arguments.dynamics(A, B, E)
        (n, m), k = B.shape, E.shape[1]
        Q, R = arguments.weight("Q", Q, n), arguments.weight("R", R, m)
        u_min, u_max = arguments.input_limits(u_min, u_max, m)
        x_min, x_max = arguments.state_limits(x_min, x_max, n)
        if not isinstance(steady_input, bool | np.bool_):
            raise PlantError(f"steady_input is {steady_input!r} but must be true or false")
        self._set(A=A, B=B, Q=Q, R=R, E=E, n=n, m=m, k=k)
        self._set(p=n, last_input=-1, du_max=np.full(m, np.inf), has_rate_limits=False)
        self._set(u_min=u_min, u_max=u_max, x_min=x_min, x_max=x_max)
        self._set(
            Qf=None if Qf is None else arguments.weight("Qf", Qf, n),
            nominal=arguments.vector("nominal", nominal, k),
            drift=arguments.vector("drift", drift, n),
            reference=arguments.vector("reference", reference, n),
            dt=None if dt is None else arguments.seconds(dt),
            steady_input=bool(steady_input),
            state_names=arguments.names("state", state_names, n),
            input_names=arguments.names("input", input_names, m),
            has_input_limits=bool(np.isfinite([u_min, u_max]).any()),
            has_state_limits=bool(np.isfinite([x_min, x_max]).any()),
        )

        P, M, K, H = solve_riccati(A, B, Q, R)
        self._set(P=P, M=M, K=K, F=A - B @ K, H=H, Qf=P if Qf is None else self.Qf)
        self._set(S=steady_state(A, B, Q, R)[1] if steady_input else np.zeros((m, n)))

    @classmethod
    def from_state_space(
        cls,
        sys: Any,
        Q: ArrayLike,
        R: ArrayLike,
        *,
        dt: float | str | timedelta | None = None,
        **options: Any,
    ) -> Self:
        """Build a plant from a python-control or SciPy state-space model. C and D are ignored.

        To measure only the outputs, use `OutputSystem.from_state_space`.

        A continuous model, whose time is in seconds, needs `dt`. It is sampled with a zero-order
        hold, and so are `E` (by default I) and `drift`, which are then rates. Q and R are always
        costs for one step. `options` are the other arguments of `LinearSystem`.

        Examples
        --------
        >>> from scipy.signal import StateSpace
        >>> tank = LinearSystem.from_state_space(StateSpace(0, 2, 1, 0), Q=1, R=1, dt=0.25)
        >>> tank.B, tank.E
        (array([[0.5]]), array([[0.25]]))
        """
        return cls(Q=Q, R=R, **discrete_arguments(sys, dt, options))

    @property
    def has_limits(self) -> bool:
        """Whether any input or state has a limit."""
        return self.has_input_limits or self.has_state_limits

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that rebuild this plant exactly, with None for those left out."""
        return {name: self.stated(name) if given else None for name, given in self._given.items()}

    def stated(self, name: str) -> Any:
        """Return an argument in its full shape, or its default."""
        return getattr(self, name)

    def replace(self, **changes: Any) -> Self:
        """Return a plant with some arguments changed. A Qf that was left out follows the new P."""
        if unknown := changes.keys() - self._given.keys():
            raise PlantError(
                f"{min(unknown)} is not an argument of {type(self).__name__}; "
                f"choose from {', '.join(self._given)}"
            )
        kept = self.arguments()
        # Names do not outlive a change in the number of things that they name.
        for names, matrix in _NAMES.items():
            if names in kept and np.size(changes.get(matrix, kept[matrix])) != kept[matrix].size:
                kept[names] = None
        return type(self)(**(kept | changes))

    def __repr__(self) -> str:
        has_outputs = self.p < self.n
        notes = {
            f"order={len(self.stated('A'))}, p={self.p}" if has_outputs else f"n={self.n}": True,
            f"m={self.m}, k={self.k}": True,
            f"dt={self.dt or 0:g} s": self.dt is not None,
            "input limits": self.has_input_limits,
            "output limits" if has_outputs else "state limits": self.has_state_limits,
            "steady input": self.steady_input and not has_outputs,
        }
        return f"{type(self).__name__}({', '.join(note for note in notes if notes[note])})"

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            vars(self)[name] = read_only(value) if isinstance(value, np.ndarray) else value

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)  # Unpickled arrays would be writable.

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a plant cannot be changed; use system.replace({name}=...)")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a plant cannot be changed; use system.replace({name}=None)")


def require_plant(system: object) -> None:
    """Raise unless this is a plant."""
    if not isinstance(system, LinearSystem):
        raise PlantError(
            f"system must be a LinearSystem, not {type(system).__name__}; build one with "
            "LinearSystem(A, B, Q, R) or LinearSystem.from_state_space"
        )


def limited_states(system: LinearSystem) -> np.ndarray:
    """Return a mask, shape (n,), of the states that ever have a limit."""
    return np.asarray(np.isfinite([system.x_min, system.x_max]).any(axis=(0, 1)))


def state_bounds(system: LinearSystem) -> tuple[Matrix, Matrix]:
    """Return x_min and x_max, with the rate limits as limits on the last move."""
    if not system.has_rate_limits:
        return system.x_min, system.x_max
    low, high = system.x_min.copy(), system.x_max.copy()
    low[:, -system.m :], high[:, -system.m :] = -system.du_max, system.du_max
    return low, high


def first_difference(one: LinearSystem, other: LinearSystem, *names: str) -> str | None:
    """Return the first of these arguments, by default all but names, in which they differ."""
    if one is other:
        return None
    if one._given.keys() != other._given.keys():
        return "outputs"
    read = getattr if names else lambda plant, name: plant.stated(name)
    names = names or tuple(name for name in one._given if name not in _NAMES)
    return next((n for n in names if not np.array_equal(read(one, n), read(other, n))), None)


@lru_cache(maxsize=4)
def natural_units(system: LinearSystem) -> Scaled:
    """Return the plant in units of which one costs about 1."""
    return in_natural_units(system.A, system.B, system.Q, system.R)


def cost_scale(system: LinearSystem) -> Vector:
    """Return sqrt(P[i, i]) for each state, or its natural unit where the cost never sees it.

    Plans and the hindsight optimum both add up violations of state limits with these weights.
    """
    unit, weight = natural_units(system).state, np.sqrt(system.P.diagonal().clip(0))
    return np.where(weight > _UNSEEN * unit, weight, unit)
