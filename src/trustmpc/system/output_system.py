"""A plant that is known by its outputs."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.checks import read_only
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
    _as_stated: dict[str, Any]
    """The arguments that no attribute holds, as those are of the longer state."""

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
        given = arguments.given(locals())
        A, B, E = arguments.dynamics(A, B, E)
        (order, m), C = B.shape, arguments.output_matrix(C, len(A))
        p, delay = len(C), arguments.delays(delay, (m,))
        arguments.check_size(
            p + order + int(delay.sum()), "states, with its outputs and dead time,"
        )
        Q = arguments.weight("Q", Q, p)
        move_weight = arguments.weight("move_weight", move_weight, m)
        y_min, y_max = arguments.state_limits(y_min, y_max, p, "y")
        du_max, drift = arguments.rate_limits(du_max, m), arguments.vector("drift", drift, order)
        reference = arguments.vector("reference", reference, p)
        noise = arguments.sizes("noise", 0.0 if noise is None else noise, p)
        wander = None if wander is None else arguments.sizes("wander", wander, m)
        if process_noise is not None:
            process_noise = arguments.weight("process_noise", process_noise, order)
        measured = given["E"] if measured is None else measured
        measured = 1.0 * (arguments.vector("measured", measured, E.shape[1]) != 0)
        names = arguments.names("output", output_names, p)
        stated = {"A": A, "B": B, "C": C, "Q": Q, "E": E, "drift": drift, "reference": reference}
        stated |= {"delay": delay, "move_weight": move_weight, "y_min": y_min, "y_max": y_max}
        self._set(_as_stated=stated | {"wander": wander, "process_noise": process_noise})

        has_rate_limits = bool(np.isfinite(du_max).any())
        remembers_input = has_rate_limits or bool(move_weight.any())
        step, lift, memory = _longer_state(A, B, C, delay.astype(int), remembers_input)
        n = len(step)
        Q = np.pad(Q, (0, n - p))
        if remembers_input:
            Q[-m:, -m:] = move_weight
        others = ((0, 0), (0, n - p))
        super().__init__(
            *(step[:, :n], step[:, n:], Q, R, Q, lift @ E, nominal, u_min, u_max),
            x_min=np.pad(y_min, others, constant_values=-np.inf),
            x_max=np.pad(y_max, others, constant_values=np.inf),
            dt=dt,
            drift=lift @ drift,
            steady_input=True,
            state_names=(*names, *(f"internal state {i}" for i in range(n - p))),
            input_names=input_names,
        )
        self._set(_given=given, C=np.eye(p, n), order=order, p=p, output_names=names)
        self._set(noise=noise, measured=measured, du_max=du_max, has_rate_limits=has_rate_limits)
        self._set(has_input_limits=self.has_input_limits or has_rate_limits)
        self._set(input_memory=memory, last_input=n - 2 * m if remembers_input else -1)

        # Without two limits, an input's range is Bryson's: the values whose cost is below 1.
        span = self.u_max - self.u_min
        span = np.where((span > 0) & (span < np.inf), span, 2 / np.sqrt(self.M.diagonal()))
        model = noise_model(A, B, C, E, noise, process_noise, wander, usual=WANDER * span)
        loads = model.A[:order, order:]
        self._set(lift=np.pad(lift, ((0, 0), (0, loads.shape[1]))), load_entry=lift @ loads)
        self._set(noise_model=model, rest_gain=self._rest_gain(model.output_size, WANDER * span))
        self._set(reference=np.r_[reference, self.at_rest(reference)[p:]])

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
        value = self._as_stated[name] if name in self._as_stated else getattr(self, name)
        return read_only(value) if isinstance(value, np.ndarray) else value

    @property
    def held_in(self) -> Integers:
        """For each input, the state that holds it in the step in which it acts, or -1 if none."""
        delay = self.stated("delay")
        return np.where(delay > 0, self.p + self.order + np.cumsum(delay, dtype=int) - 1, -1)

    def at_rest(self, y: Vector, actual: Vector | None = None) -> Vector:
        """Return the whole steady state, (n,), whose outputs are nearest to y."""
        channels = np.zeros(self.k) if actual is None else actual - self.nominal
        return self.rest_gain[: self.n] @ np.r_[y, channels, 1.0]

    def _rest_gain(self, output_size: Vector, input_size: Vector) -> Matrix:
        """Return `rest_gain`. Errors and inputs are measured in these sizes, and not by Q and R."""
        n, p, target = self.n, self.p, self.C.T
        Q, R = np.diag(np.pad(output_size**-2.0, (0, n - p))), np.diag(input_size**-2.0)
        X, S = steady_state(self.A, self.B, Q, R)
        rest = np.vstack([X, -S]) @ np.column_stack([self.A @ target - target, self.E, self.drift])
        rest[:n, :p] += target
        return rest


def _longer_state(
    A: Matrix, B: Matrix, C: Matrix, delay: Integers, remembers_input: bool
) -> tuple[Matrix, Matrix, Matrix]:
    """Return [A B] for the whole state, how a change of x enters it, and its `input_memory`."""
    p, (order, m) = len(C), B.shape
    n = p + order + delay.sum() + 2 * m * remembers_input
    lift = np.pad(np.vstack([C, np.eye(order)]), ((0, n - p - order), (0, 0)))
    step, memory = np.zeros((n, n + m)), np.zeros((n, m))
    step[:, p : p + order] = lift @ A
    row = p + order
    for j in range(m):
        source = n + j  # The input passes through a state for each step of its dead time.
        for _ in range(delay[j]):
            step[row, source] = memory[row, j] = 1.0
            source, row = row, row + 1
        step[:, source] += lift @ B[:, j]
    if remembers_input:
        step[row:, n:] = np.vstack([np.eye(m), np.eye(m)])
        memory[row : row + m] = np.eye(m)
        step[row + m :, row : row + m] = -np.eye(m)
    return step, lift, memory
