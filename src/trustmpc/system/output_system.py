"""A plant that is known by its outputs."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array, read_only
from trustmpc.errors import PlantError
from trustmpc.system import arguments
from trustmpc.system.linear_system import LinearSystem
from trustmpc.system.noise import NoiseModel, noise_model
from trustmpc.system.state_space import output_arguments
from trustmpc.system.steady import steady_state

# By default an unmeasured load changes in one step by this share of its input's range.
WANDER = 0.002


class OutputSystem(LinearSystem):
    """A linear plant with a few noisy sensors, dead time and rate limits. It cannot be changed.

    With r the reference, and each input j acting `delay[j]` steps late::

        x[t+1] = A x[t] + B u[t - delay] + E (actual[t] - nominal) + drift
        y[t]   = C x[t]
        a step costs (y - r)'Q(y - r) + (u - steady u)'R(u - steady u) + move' move_weight move

    Controllers are given y plus noise. They estimate x and any lasting disturbance with a Kalman
    filter, so they hold a set-point with no offset.

    Parameters
    ----------
    A, B, C
        The dynamics and the p outputs: (order, order), (order, m) and (p, order).
    Q, R, move_weight
        Weights on the outputs, the inputs and the moves u[t] - u[t-1].
    E, nominal, drift, u_min, u_max, dt, input_names
        As for `LinearSystem`.
    noise
        Each sensor's standard deviation, (p,). The default is exact sensors.
    delay
        Each input's dead time in steps, (m,).
    reference
        The default set-point of the outputs, (p,).
    du_max
        The largest move of each input in one step, (m,). It is a hard limit.
    y_min, y_max
        Soft limits on the outputs: (p,), or a repeating schedule (rows, p).
    wander
        How far an unmeasured load at each input changes in one step, in the input's unit, (m,).
        Larger follows a disturbance sooner and lets more noise through. The default is 0.2% of the
        input's range. With 0 there is no such load, and there may be an offset.
    process_noise
        The covariance of a white disturbance on x, written like a weight. The default acts at the
        inputs, and is 15 times `wander`.
    measured
        Whether each channel is measured, (k,), so that a backtest passes it to `step` as `actual`.
        By default they are if E is stated.
    output_names
        What reports call each output, with its unit.

    Attributes
    ----------
    order, p
        The numbers of stated states and of outputs.
    A, B, C, E, Q, n, reference, ...
        Those of the `LinearSystem` that controllers work on, whose state is y, x, the inputs that
        have yet to act, the last input and the last move. `stated` gives an argument as stated.

    Examples
    --------
    >>> room = OutputSystem(A=0.9, B=0.5, C=1, Q=1, R=0.1, noise=0.1, delay=2, du_max=1)
    >>> room
    OutputSystem(order=1, p=1, m=1, k=1, input limits)
    >>> room.n, room.stated("B")
    (6, array([[0.5]]))
    """

    C: Matrix
    order: int
    noise: Vector
    measured: Vector
    output_names: tuple[str, ...]
    noise_model: NoiseModel
    rest_gain: Matrix
    """Takes (y, actual - nominal, 1) to the steady (state, input) whose outputs are nearest y."""
    lift: Matrix
    """Takes a change of the noise model's state, (x, loads), to that of the whole state."""
    load_entry: Matrix
    """What the loads add to the whole state in one step."""
    input_memory: Matrix
    """1 at [i, j] if state i is an earlier value of input j."""
    _values: dict[str, Any]

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        C: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        *,
        E: ArrayLike | None = None,
        nominal: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        delay: ArrayLike = 0,
        move_weight: ArrayLike = 0,
        reference: ArrayLike | None = None,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
        dt: float | str | timedelta | None = None,
        drift: ArrayLike | None = None,
        wander: ArrayLike | None = None,
        process_noise: ArrayLike | None = None,
        measured: ArrayLike | None = None,
        output_names: Sequence[str] | None = None,
        input_names: Sequence[str] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in _NOT_ARGUMENTS}
        values = _checked(given)
        order, (p, m) = len(values["A"]), (len(values["C"]), len(values["R"]))
        names = values["output_names"]

        A, B, lift, memory = _augmented(values)
        n, E, drift = len(A), lift @ values["E"], lift @ values["drift"]
        Q = np.pad(values["Q"], (0, n - p))
        last_input = n - 2 * m if _remembers_input(values) else -1
        if last_input >= 0:
            Q[-m:, -m:] = values["move_weight"]
        others = ((0, 0), (0, n - p))
        super().__init__(
            *(A, B, Q, values["R"], Q, E, values["nominal"], u_min, u_max),
            x_min=np.pad(values["y_min"], others, constant_values=-np.inf),
            x_max=np.pad(values["y_max"], others, constant_values=np.inf),
            dt=dt,
            drift=drift,
            steady_input=True,
            state_names=(*names, *(f"internal state {i}" for i in range(n - p))),
            input_names=input_names,
        )

        # Without two limits, the range is Bryson's: the inputs whose cost is below 1.
        span = self.u_max - self.u_min
        usual = WANDER * np.where(
            (span > 0) & (span < np.inf), span, 2 / np.sqrt(self.M.diagonal())
        )
        model = noise_model(values, usual)
        weights = np.diag(np.pad(model.output_size**-2.0, (0, n - p))), np.diag(usual**-2.0)
        target = np.eye(n, p)
        X, S = steady_state(A, B, *weights)
        rest = np.vstack([X, -S]) @ np.column_stack([A @ target - target, E, drift])
        rest[:n, :p] += target
        loads = model.A[:order, order:]
        self._set(lift=np.pad(lift, ((0, 0), (0, loads.shape[1]))), load_entry=lift @ loads)
        self._set(C=target.T, order=order, p=p, noise=values["noise"], output_names=names)
        self._set(measured=values["measured"], input_memory=memory)
        self._set(noise_model=model, rest_gain=rest, last_input=last_input, du_max=values["du_max"])
        self._set(
            reference=np.r_[values["reference"], self.at_rest(values["reference"])[p:]],
            has_rate_limits=bool(np.isfinite(self.du_max).any()),
            _stated={name: value is not None for name, value in given.items()},
            _values=values | {"dt": self.dt, "input_names": self.input_names},
        )
        self._set(has_input_limits=self.has_input_limits or self.has_rate_limits)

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
        """Build a plant from a python-control or SciPy model: state space or transfer functions.

        A continuous model needs `dt`, and is sampled as by `LinearSystem.from_state_space`. With
        transfer functions, `delay` may have an entry for each output and input, and `E` is another
        transfer function, from the channels to the outputs. It defaults to loads at the inputs.

        Examples
        --------
        >>> from scipy.signal import TransferFunction
        >>> OutputSystem.from_state_space(TransferFunction(2, [10, 1]), Q=1, R=1, dt=1, delay=3)
        OutputSystem(order=1, p=1, m=1, k=1, dt=1 s)
        """
        return cls(Q=Q, R=R, **output_arguments(sys, dt, options))

    def stated(self, name: str) -> Any:
        value = self._values[name]
        return read_only(value) if isinstance(value, np.ndarray) else value

    def at_rest(self, y: Vector, actual: Vector | None = None) -> Vector:
        """Return the whole steady state, (n,), whose outputs are nearest to y."""
        channels = np.zeros(self.k) if actual is None else actual - self.nominal
        return self.rest_gain[: self.n] @ np.r_[y, channels, 1.0]

    def _sizes(self) -> str:
        return f"order={self.order}, p={self.p}, m={self.m}, k={self.k}"

    def _notes(self) -> dict[str, bool]:
        return {"output limits": self.has_state_limits}


_NOT_ARGUMENTS = ("self", "__class__")


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments in their full shapes."""
    A = arguments.state_matrix(given["A"])
    order = len(A)
    B, E = arguments.input_matrix(given["B"], order), arguments.channel_matrix(given["E"], order)
    C = as_array("C", given["C"], ("p", order), error=PlantError)
    (p, m), noise = (len(C), B.shape[1]), given["process_noise"]
    arguments.check_size(p, "outputs")
    if not C.any(axis=1).all():
        raise PlantError(f"row {C.any(axis=1).argmin()} of C is zero, so it measures nothing")
    delay = arguments.delays(given["delay"], (m,))
    arguments.check_size(p + order + int(delay.sum()), "states, with its outputs and dead time,")
    u_min, u_max = arguments.input_limits(given["u_min"], given["u_max"], m)
    y_min, y_max = arguments.state_limits(given["y_min"], given["y_max"], p, "y")
    measured = given["E"] is not None if given["measured"] is None else given["measured"]
    return {
        "measured": 1.0 * (arguments.vector("measured", measured, E.shape[1]) != 0),
        **{"A": A, "B": B, "C": C, "E": E, "delay": delay},
        **{"u_min": u_min, "u_max": u_max, "y_min": y_min, "y_max": y_max},
        "Q": arguments.weight("Q", given["Q"], p),
        "R": arguments.weight("R", given["R"], m),
        "move_weight": arguments.weight("move_weight", given["move_weight"], m),
        "nominal": arguments.vector("nominal", given["nominal"], E.shape[1]),
        "drift": arguments.vector("drift", given["drift"], order),
        "reference": arguments.vector("reference", given["reference"], p),
        "noise": arguments.sizes("noise", given["noise"], p),
        "du_max": arguments.rate_limits(given["du_max"], m),
        "wander": None
        if given["wander"] is None
        else arguments.sizes("wander", given["wander"], m),
        "process_noise": None if noise is None else arguments.weight("process_noise", noise, order),
        "output_names": arguments.names("output", given["output_names"], p),
    }


def _remembers_input(values: dict[str, Any]) -> bool:
    return bool(values["move_weight"].any() or np.isfinite(values["du_max"]).any())


def _augmented(values: dict[str, Any]) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """Return A and B for the whole state, how a change of x enters it, and its `input_memory`."""
    (order, m), C, delay = values["B"].shape, values["C"], values["delay"].astype(int)
    p, remembers = len(C), _remembers_input(values)
    n = p + order + delay.sum() + 2 * m * remembers
    lift = np.pad(np.vstack([C, np.eye(order)]), ((0, n - p - order), (0, 0)))
    step = np.zeros((n, n + m))  # [A B]
    step[:, p : p + order] = lift @ values["A"]
    free, memory = p + order, np.zeros((n, m))
    for j in range(m):
        source = n + j
        for late in range(free, free + delay[j]):
            step[late, source], memory[late, j], source = 1.0, 1.0, late
        step[:, source] += lift @ values["B"][:, j]
        free += delay[j]
    if remembers:
        step[free:, n:] = np.vstack([np.eye(m), np.eye(m)])
        memory[free : free + m] = np.eye(m)
        step[free + m :, free : free + m] = -np.eye(m)
    return step[:, :n], step[:, n:], lift, memory
