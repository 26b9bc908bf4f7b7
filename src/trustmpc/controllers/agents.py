"""Trained agents, played as they were in training. No library of theirs is imported here.

An agent's `predict` leaves out the wrappers that scaled its observations and actions in training.
They are found through the environment that the agent holds. Where they are known to have existed
but cannot be found, the agent is refused, as it would otherwise be played wrongly in silence.
"""

import copy
import gc
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from trustmpc.errors import TrustMPCError
from trustmpc.system import LinearSystem

OBSERVATION_SCALERS = ("NormalizeObservation", "RescaleObservation")
ACTION_SCALERS = ("RescaleAction",)
AS_A_FUNCTION = "pass a function that scales as training did and calls the agent's predict"


class Agent:
    """An object with Stable-Baselines3's `predict`, inside the scaling that it was trained with."""

    def __init__(
        self, agent: Any, system: LinearSystem, observation_of: Callable[..., Any] | None
    ) -> None:
        self.agent = _owner_of(agent) if _is_a(agent, "BasePolicy") else agent
        env = self.agent.get_env() if hasattr(self.agent, "get_env") else None
        wrappers = _wrappers_in(env)
        self.observation_wrappers = _around(wrappers, OBSERVATION_SCALERS, "ObservationWrapper")
        # The plant of a `GuardActions` is in the units of the actions that it is given.
        guards = [i for i, wrapper in enumerate(wrappers) if _is_a(wrapper, "GuardActions")]
        outside = wrappers[guards[-1] + 1 :] if guards else wrappers
        self.action_wrappers = _around(outside, ACTION_SCALERS, "ActionWrapper")[::-1]
        self._check_actions(system, has_env=env is not None)
        if observation_of is not None:
            self._check_unscaled(observation_of, system)
        elif self._normaliser() is None and _was_normalised(self.agent):
            raise TrustMPCError(
                "this agent was trained behind VecNormalize but loaded without it; load it with "
                "env=VecNormalize.load(...), or pass an observation_of that scales as training "
                "did (with norm_obs=False, that is lambda x: x)"
            )

    def predict(self, observation: Any, memory: Any) -> tuple[Any, Any]:
        """Return the action, and the state that a recurrent agent wants back in the next step."""
        recalled = {} if memory is None else {"state": memory}
        action, memory = self.agent.predict(
            self.scaled(observation), deterministic=True, **recalled
        )
        for wrapper in self.action_wrappers:
            action = wrapper.action(action)
        return action, memory

    def scaled(self, observation: Any) -> Any:
        """Return a raw observation as the agent saw those of its training."""
        for wrapper in self.observation_wrappers:
            if getattr(wrapper, "update_running_mean", False):
                wrapper = copy.copy(wrapper)  # Playing the agent must not change its statistics.
                wrapper.update_running_mean = False
            observation = wrapper.observation(np.asarray(observation))
        normaliser = self._normaliser()
        return observation if normaliser is None else normaliser.normalize_obs(observation)

    def _normaliser(self) -> Any:
        agent = self.agent
        return agent.get_vec_normalize_env() if hasattr(agent, "get_vec_normalize_env") else None

    def _check_actions(self, system: LinearSystem, has_env: bool) -> None:
        """Refuse an agent whose range of actions shows that they are not in the plant's units."""
        space, limits = getattr(self.agent, "action_space", None), (system.u_min, system.u_max)
        if np.size(getattr(space, "low", ())) != system.m or not np.isfinite(limits).all():
            return
        low, high = space.low.ravel(), space.high.ravel()  # type: ignore[union-attr]
        fits = np.allclose((low, high), limits)
        if self.action_wrappers:
            inner = self.action_wrappers[-1].env.action_space
            if fits and not np.allclose((inner.low.ravel(), inner.high.ravel()), limits):
                raise TrustMPCError(
                    "this agent was trained behind RescaleAction, and the plant's input limits "
                    f"are those of the rescaled actions; state the plant in the units of {inner}, "
                    f"or {AS_A_FUNCTION}"
                )
        elif not (has_env or fits) and np.isin(low, (-1, 0)).all() and (high == 1).all():
            raise TrustMPCError(
                f"this agent's actions run from {low.min():g} to 1, as behind RescaleAction, but "
                f"the plant's inputs run from {system.u_min} to {system.u_max}; load the agent "
                f"with env=, wrapped as in training, or {AS_A_FUNCTION}"
            )

    def _check_unscaled(self, observation_of: Callable[..., Any], system: LinearSystem) -> None:
        """Refuse an `observation_of` that has done the scaling already.

        That shows if it turns some entry of the state into just what the scaling would. Entries
        that the scaling leaves as they are, or clips, prove nothing.
        """
        if not self.observation_wrappers and self._normaliser() is None:
            return
        offsets = np.outer([1.0, -1.7], 0.01 / np.sqrt(np.arange(2, system.p + 2)))
        states, twice = system.reference[: system.p] + offsets, False
        with suppress(TypeError, ValueError):  # An observation may be a dictionary or an image.
            seen = np.array([observation_of(x.copy()) for x in states], dtype=float)
            for values in states.T:
                raw = np.multiply.outer(values, np.ones(seen.shape[1:]))
                scaled = np.array([self.scaled(observation) for observation in raw], dtype=float)
                telling = ~np.isclose(scaled, raw).all(axis=0) & (scaled[0] != scaled[1])
                twice |= (telling & np.isclose(scaled, seen, 1e-4, 1e-6).all(axis=0)).any()
        if twice:
            raise TrustMPCError(
                "observation_of scales the observation, and so does the environment that this "
                "agent holds, so it would be scaled twice; have observation_of return it raw"
            )


def is_agent(fn: Any) -> bool:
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


def _is_a(instance: Any, *names: str) -> bool:
    """Tell whether an object derives from a class of one of these names."""
    return any(cls.__name__ in names for cls in type(instance).__mro__)


def _owner_of(policy: Any) -> Any:
    """Return the model of a `model.policy`, as only the model knows how observations were scaled.

    A policy keeps no reference to its model, so the model is looked for among all live objects.
    """
    objects = gc.get_objects()
    examples = {type(instance): instance for instance in objects}
    models = {cls for cls, instance in examples.items() if _is_a(instance, "BaseAlgorithm")}
    for model in (instance for instance in objects if type(instance) in models):
        if policy is getattr(model, "policy", None) or policy is getattr(model, "actor", None):
            return model
    raise TrustMPCError(
        "this policy has lost its model, which alone knows how observations were scaled in "
        f"training; pass the model in place of model.policy, or {AS_A_FUNCTION}"
    )


def _wrappers_in(vector_env: Any) -> list[Any]:
    """Return the Gymnasium wrappers of the first of an agent's environments, innermost first."""
    if vector_env is None:
        return []
    if not hasattr(vector_env.unwrapped, "envs"):  # They run in other processes.
        for name in (*OBSERVATION_SCALERS, *ACTION_SCALERS):
            if f"<{name}<" in vector_env.env_method("__str__", indices=0)[0]:
                raise TrustMPCError(
                    f"this agent was trained behind {name}, in another process; give it a "
                    f"DummyVecEnv with those wrappers and their statistics, or {AS_A_FUNCTION}"
                )
        return []
    wrappers, env = [], vector_env.unwrapped.envs[0]
    while env is not env.unwrapped:
        wrappers.append(env)
        env = env.env
    return wrappers[::-1]


def _around(wrappers: list[Any], scalers: tuple[str, ...], kind: str) -> list[Any]:
    """Return the innermost scaler and the wrappers of a kind around it, such as one that clips.

    Wrappers further in are part of the plant as the user observes and drives it.
    """
    first = next((i for i, each in enumerate(wrappers) if _is_a(each, *scalers)), len(wrappers))
    return [wrapper for wrapper in wrappers[first:] if _is_a(wrapper, kind)]


def _was_normalised(agent: Any) -> bool:
    """Tell from its last observations whether an agent may have had them scaled by VecNormalize."""
    raw, seen = getattr(agent, "_last_original_obs", None), getattr(agent, "_last_obs", None)
    if raw is None:
        return False
    if isinstance(raw, np.ndarray) and isinstance(seen, np.ndarray):
        # VecNormalize returns single precision, clipped to 10, and ignores the observation space.
        if seen.dtype != np.float32 or np.array_equal(raw, seen):
            return False
        space = agent.observation_space
        is_outside = ((seen < space.low) | (seen > space.high)).any()
        if raw.dtype != np.float32 or is_outside:
            return True
        if np.abs(seen).max() > 10.0:
            return False
    # On-policy agents keep a raw observation only behind VecNormalize. The others always do.
    return hasattr(agent, "rollout_buffer")
