"""Any function or trained agent, as a controller."""

from collections.abc import Callable
from typing import Any

from trustmpc.arrays import Integers, Vector
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.horizon import check_horizon
from trustmpc.controllers.policy_adapter import PolicyAdapter
from trustmpc.errors import TrustMPCError
from trustmpc.guarding.failures import Failures
from trustmpc.stepping import Status
from trustmpc.system import LinearSystem


class Policy(Controller):
    """Plays u = fn(x), clipped to the limits. Put a `Shield` or a `Guard` around it.

    If the policy raises an exception, or returns anything but m finite numbers, the fallback is
    played (LQR, unless a guard or a combiner has its own) and `status` has `ADVICE_FAILED`. The
    first failure is logged, and `last_error` returns the latest. A backtest or a simulation in
    which it fails at every step raises an error.

    Parameters
    ----------
    fn
        A function of the state (n,), a PyTorch module, or an agent with Stable-Baselines3's
        `predict`. An agent is asked for deterministic actions, through the wrappers that scale its
        environment's observations and actions. If `step` is given an `observation`, `fn` gets
        that in place of the state. Copies of this controller share `fn`.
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
        law = PolicyAdapter(system, horizon, fn, observation_of)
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
    records = [part for part in controller.loop.walk() if isinstance(part, Failures)]
    return max(records, key=lambda record: record.step).error if records else None


def require_advice(controller: Controller, status: Integers) -> None:
    """Raise if a policy failed at every step of a run, whose cost is then only the fallback's."""
    error = last_error(controller)
    if error is not None and (status & Status.ADVICE_FAILED.value).all():
        raise TrustMPCError(
            f"the policy failed at every step, so the run shows nothing of it; fix its last "
            f"error, {type(error).__name__}: {error}"
        ) from error
