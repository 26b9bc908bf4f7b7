"""Run a controller on a user's own dynamics function."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.base import starting_copy
from trustmpc.checks import whole_number
from trustmpc.controllers.nesting import AnyController, as_controller
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.history import MAX_STEPS, History
from trustmpc.evaluation.run import Run
from trustmpc.evaluation.simulator import Simulator
from trustmpc.system.linearise import Dynamics, as_next_state
from trustmpc.timeline.alignment import Forecasts

# Once the state is this many times its first size, a numerical error in `dynamics` is put down to
# divergence. Before that it is a fault, which the user should see.
RUNAWAY = 1e6


def simulate(
    controller: AnyController,
    dynamics: Dynamics,
    x0: ArrayLike | None = None,
    steps: int | None = None,
    *,
    actual: ArrayLike | None = None,
    forecast: Forecasts = None,
    reference: ArrayLike | None = None,
) -> Run:
    """Run a reset copy of a controller on `next x = dynamics(x, u) + E (actual - nominal)`.

    The controller knows only its own linear model, whose weights also give the cost. No optimum is
    known, so the run's `optimal_cost` and `ratio` are NaN: compare it with a run of the baseline.
    If the plant diverges, the rest of the run is NaN and its cost is infinite.

    Parameters
    ----------
    dynamics
        Returns the next state (n,) from the state (n,) and the input (m,).
    x0
        The first state, shape (n,). The default is the reference.
    steps
        The length of a run without disturbances. Leave it out with `actual`.
    actual, forecast, reference
        As for `backtest`.

    Examples
    --------
    >>> import trustmpc as tm
    >>> def tank(level, inflow):
    ...     return level + 0.1 * (inflow - np.sqrt(level))
    >>> system = tm.linearise(tank, x=[4.0], u=[2.0], Q=1, R=1)
    >>> run = simulate(tm.LQR(system), tank, x0=[1.0], steps=200)
    >>> run.states[-1].round(3), run.inputs[-1].round(3), run.ratio
    (array([4.]), array([2.]), nan)
    """
    runner = starting_copy(as_controller(controller), warm_start=False)
    system = runner.system
    if system.p < system.n:
        raise TrustMPCError(
            "simulate needs a plant whose state is read whole; for an OutputSystem, use "
            "backtest(..., plant=), or call step in a loop of your own"
        )
    if not callable(dynamics):
        raise TrustMPCError(f"dynamics is {dynamics!r}; pass a function of x and u")
    if actual is None:
        actual = np.tile(system.nominal, (whole_number("steps", steps, 1, MAX_STEPS), 1))
    history = History.of(system, actual, forecast, x0, reference)
    if steps not in (None, len(history.actual)):
        raise TrustMPCError(f"steps is {steps} but actual has {len(history.actual)}; leave it out")

    simulator = Simulator(runner, history)
    return replace(simulator.finish(runner, history, _run(simulator, dynamics)), has_optimum=False)


def _run(simulator: Simulator, dynamics: Dynamics) -> int:
    """Step until the end or until the plant diverges. Return the index of the last finite state."""
    states, inputs, w = simulator.states, simulator.inputs, simulator.w
    step, n = simulator.entry_point("run"), states.shape[1]
    runaway = RUNAWAY * max(np.abs(states[0]).max(), 1.0)
    with np.errstate(all="ignore"):
        for t in range(len(w)):
            step(t, t + 1)  # Leaves the linear model's next state, which is replaced below.
            try:
                x = as_next_state(dynamics(states[t].copy(), inputs[t].copy()), n)
            except (ArithmeticError, ValueError) as error:
                if isinstance(error, OverflowError) or np.abs(states[t]).max() > runaway:
                    return t
                raise
            x += w[t]
            if not x.dot(x) < np.inf:
                return t
            states[t + 1] = x
    return len(w)
