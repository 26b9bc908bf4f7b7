"""Any function or trained agent, as a controller."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import in_python, kernel
from trustmpc.compiled.algebra import all_finite, copy
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.settings import check_horizon
from trustmpc.errors import TrustMPCError
from trustmpc.guarding.failures import Failures
from trustmpc.stepping import Law, Moment, Status
from trustmpc.system import LinearSystem
from trustmpc.system.checks import as_floats


class BlackBox(Law):
    """Takes each input from Python code that may fail, and writes NaN when it does."""

    failures: Failures
    x: Vector
    u: Vector

    def __init__(self, system: LinearSystem, horizon: int) -> None:
        super().__init__(system, horizon, learns=False)
        self.failures = Failures("The policy")
        self.x, self.u = np.zeros(system.n), np.zeros(system.m)

    def act(self, now: Moment) -> Any:
        """Return the input for the state in `self.x`."""
        raise NotImplementedError

    @kernel
    def propose(self, now: Moment, x: Vector, forecast: Matrix, u: Vector) -> int:
        copy(x, self.x)
        self.ask(now)
        copy(self.u, u)
        if all_finite(u):
            return Status.OK.value
        self.explain(now)
        return Status.ADVICE_FAILED.value

    @in_python
    def ask(self, now: Moment) -> None:
        u = self.u
        try:
            action = self.act(now)
            if type(action) is np.ndarray and action.shape == u.shape and action.dtype.kind == "f":
                u[...] = action
            elif isinstance(action, float) and len(u) == 1:
                u[0] = action
            else:
                u[...] = _as_input(action, len(u))
        except Exception as error:
            self.failures.record(error, now.step)
            u.fill(np.nan)

    @in_python
    def explain(self, now: Moment) -> None:
        if self.failures.step != now.step:
            error = TrustMPCError(f"the policy returned {self.u}; it must return finite numbers")
            self.failures.record(error, now.step)


class Consulted(BlackBox):
    """Asks a user's function, or an agent with `predict`."""

    shared_by_copies = ("fn", "observation_of")

    def __init__(
        self, system: LinearSystem, horizon: int, fn: Any, observation_of: Callable[..., Any] | None
    ) -> None:
        super().__init__(system, horizon)
        self.fn, self.observation_of, self.is_agent = fn, observation_of, _is_agent(fn)
        self.on_shadow = False
        self.memory: Any = None

    def act(self, now: Moment) -> Any:
        seen = now.observation
        if seen is None or self.on_shadow:
            seen = self.x.copy()
            if self.observation_of is not None:
                seen = self.observation_of(seen)
        elif isinstance(seen, np.ndarray):
            seen = seen.copy()
        if not self.is_agent:
            return self.fn(seen)
        # Only a recurrent agent returns a state, and it wants that back.
        recalled = {} if self.memory is None else {"state": self.memory}
        action, self.memory = self.fn.predict(seen, deterministic=True, **recalled)
        return action

    @kernel
    def restart(self) -> None:
        self.forget()

    @in_python
    def forget(self) -> None:
        self.memory = None

    def reset(self) -> None:
        super().reset()
        self.forget()


class Policy(Controller):
    """Plays u = fn(x), clipped to the limits. Put a `Guard` around it to make it safe to try.

    If the policy raises an exception, or returns anything but m finite numbers, the fallback is
    played (LQR, unless a guard or a combiner has its own) and `status` has `ADVICE_FAILED`. The
    first failure is logged, and `last_error` returns the latest.

    Parameters
    ----------
    fn
        A function of the state (n,), or an agent with Stable-Baselines3's `predict`, which is
        asked for deterministic actions. If `step` is given an `observation`, it gets that
        instead. Copies of this controller share it.
    observation_of
        Makes the policy's observation from a state. It is used wherever there is no real one: in
        backtests, in simulations, and as a guard's baseline.
    horizon
        How far the fallback looks along a reference trajectory.

    Examples
    --------
    >>> policy = Policy(LinearSystem(A=1, B=1, Q=1, R=1), lambda x: -0.5 * x)
    >>> policy.step([2.0])
    array([-1.])
    """

    def __init__(
        self,
        system: LinearSystem,
        fn: Any,
        *,
        observation_of: Callable[[Vector], Any] | None = None,
        horizon: int = 24,
    ) -> None:
        horizon = check_horizon(system, horizon)
        if not (observation_of is None or callable(observation_of)):
            raise TrustMPCError(f"observation_of is {observation_of!r}; pass a function of x")
        law = Consulted(system, horizon, fn, observation_of)
        super().__init__(system, law, fn=fn, observation_of=observation_of, horizon=horizon)


def last_error(controller: Controller) -> Exception | None:
    """Return the latest failure of a policy or Q-function anywhere inside a controller, or None.

    Examples
    --------
    >>> import trustmpc as tm
    >>> guard = tm.Guard(Policy(LinearSystem(A=1, B=1, Q=1, R=1), lambda x: {}["gain"]))
    >>> u = guard.step([1.0])
    >>> last_error(guard)
    KeyError('gain')
    """
    records = [part for _, part in controller.loop.walk() if isinstance(part, Failures)]
    return max(records, key=lambda record: record.step).error if records else None


def on_shadow(law: Law) -> Law:
    """Make the policies in a guard's baseline ignore observations, which are of the real plant."""
    for _, part in law.walk():
        if isinstance(part, Consulted):
            part.on_shadow = True
    return law


def _is_agent(fn: Any) -> bool:
    """Tell an agent from a function, and refuse what is neither."""
    if hasattr(getattr(fn, "action_space", None), "n"):
        raise TrustMPCError(
            "this agent's actions are discrete choices, not inputs; pass a function that calls "
            "its predict and returns the input that the choice stands for"
        )
    if not isinstance(fn, type):
        if hasattr(fn, "predict"):
            parameters = inspect.signature(fn.predict).parameters.values()
            if any(p.name == "deterministic" or p.kind is p.VAR_KEYWORD for p in parameters):
                return True
        if callable(fn):
            return False
    raise TrustMPCError(
        f"fn is {fn!r}; pass a function of the state, such as lambda x: model.predict([x])[0], or "
        "an agent with predict(observation, deterministic=True)"
    )


def _as_input(action: Any, m: int) -> Vector:
    values = as_floats("the policy's result", action, copy=False)
    if values.size != m or values.squeeze().ndim > 1:
        raise TrustMPCError(f"the policy returned shape {values.shape}; it must return ({m},)")
    return values.reshape(m)
