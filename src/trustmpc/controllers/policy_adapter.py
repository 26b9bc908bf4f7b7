"""Laws that take each input from Python code that may fail."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_floats
from trustmpc.compiled import Saved, in_python, kernel
from trustmpc.compiled.algebra import all_finite, copy
from trustmpc.controllers.agents import Agent, is_agent
from trustmpc.controllers.networks import Network, is_network, without_tensors
from trustmpc.errors import TrustMPCError
from trustmpc.guarding.failures import Failures
from trustmpc.stepping import Law, Status, StepContext
from trustmpc.system import LinearSystem


class BlackBox(Law):
    """Takes each input from Python code that may fail, and writes NaN when it does."""

    failures: Failures
    x: Vector
    u: Vector

    def __init__(self, system: LinearSystem, horizon: int) -> None:
        super().__init__(system, horizon, learns=False)
        self.failures = Failures("The policy")
        self.x, self.u = np.zeros(system.p), np.zeros(system.m)

    def act(self, now: StepContext) -> Any:
        """Return the input for the state, or the outputs as read, in `self.x`."""
        raise NotImplementedError

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        copy(x[: len(self.x)], self.x)
        now.add_noise(self.x)
        self.ask(now)
        copy(self.u, u)
        if all_finite(u):
            return Status.OK.value
        self.explain(now)
        return Status.ADVICE_FAILED.value

    @in_python
    def ask(self, now: StepContext) -> None:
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
    def explain(self, now: StepContext) -> None:
        if self.failures.step != now.step:
            error = TrustMPCError(f"the policy returned {self.u}; it must return finite numbers")
            self.failures.record(error, now.step)


class PolicyAdapter(BlackBox):
    """Asks a user's function, a PyTorch module, or an agent with `predict`."""

    saved = Saved("policy")
    shared_by_copies = ("fn", "observation_of", "agent", "function")

    def __init__(
        self, system: LinearSystem, horizon: int, fn: Any, observation_of: Callable[..., Any] | None
    ) -> None:
        super().__init__(system, horizon)
        self.fn, self.observation_of = fn, observation_of
        self.agent = Agent(fn, system, observation_of) if is_agent(fn) else None
        self.function = Network(fn) if is_network(fn) else fn
        self.on_shadow = False
        self.memory: Any = None

    def act(self, now: StepContext) -> Any:
        seen = now.observation
        if seen is None or self.on_shadow:
            seen = self.x.copy()
            if self.observation_of is not None:
                seen = self.observation_of(seen)
        elif isinstance(seen, np.ndarray):
            seen = seen.copy()
        if self.agent is None:
            return self.function(seen)
        action, self.memory = self.agent.predict(seen, self.memory)
        return action

    @kernel
    def restart(self) -> None:
        self.forget()

    @in_python
    def forget(self) -> None:
        self.memory = None

    def remembered(self) -> Any:
        return self.memory

    def recall(self, memory: Any) -> None:
        self.memory = memory

    def take_over(self, old: Self) -> None:
        self.memory = old.memory if self.fn is old.fn else None

    def reset(self) -> None:
        super().reset()
        self.forget()


def _as_input(action: Any, m: int) -> Vector:
    values = as_floats("the policy's result", without_tensors(action), copy=False)
    if values.size != m or values.squeeze().ndim > 1:
        raise TrustMPCError(f"the policy returned shape {values.shape}; it must return ({m},)")
    return values.reshape(m)
