"""Run controllers over a recorded history."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.controllers.custom import AnyController, as_controller, unwrap
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.history import History
from trustmpc.evaluation.run import Run
from trustmpc.evaluation.simulator import Simulator
from trustmpc.system import LinearSystem

if TYPE_CHECKING:
    import pandas as pd

# The compiled loop returns this often, so that Ctrl-C and progress bars work.
CHUNK = 2048


def backtest(
    controller: AnyController,
    actual: ArrayLike,
    forecast: ArrayLike | None = None,
    x0: ArrayLike | None = None,
    *,
    reference: ArrayLike | None = None,
) -> Run:
    """Run a reset copy of a controller over a history. The controller itself is not changed.

    Parameters
    ----------
    controller
        A built-in controller, or any object with `system` and `step(x, forecast)`.
    actual
        What happened, shape (T, k).
    forecast
        Shape (T, k), taken as known `horizon` steps ahead. Or (T, horizon, k), where forecast[t]
        is what was known at step t. NaN entries, and those past step T, are no advice.
    x0
        The first state. The default is the reference, which is zero unless one is given.
    reference
        A set-point (n,), or a trajectory with T or T+1 rows.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    >>> actual = np.sin(np.arange(200) / 5)
    >>> round(tm.backtest(tm.MPC(system), actual, forecast=actual).ratio, 3)
    1.0
    """
    system = as_controller(controller).system
    return replay(controller, History.of(system, actual, forecast, x0, reference))


def replay(
    controller: AnyController, history: History, progress: Callable[[int], object] | None = None
) -> Run:
    """Backtest on a checked history. `progress` is told how many steps each chunk has added."""
    runner = as_controller(controller).copy()
    runner.reset()
    if not _same_plant(runner.system, history.system):
        raise TrustMPCError("the controllers are for different plants; build all for the same one")
    simulator, steps = Simulator(runner.loop, history), len(history.actual)
    for start in range(0, steps, CHUNK):
        stop = min(start + CHUNK, steps)
        simulator.run(start, stop)
        if progress:
            progress(stop - start)
    runner.loop.simulated_x[:] = simulator.states[-1]
    return Run(unwrap(runner), history, simulator.states, *simulator.recorder.records())


def compare(
    controllers: Mapping[str, AnyController] | Iterable[AnyController],
    actual: ArrayLike,
    forecast: ArrayLike | None = None,
    x0: ArrayLike | None = None,
    *,
    reference: ArrayLike | None = None,
) -> "pd.DataFrame":
    """Backtest several controllers of one plant, and return a row for each.

    The columns are `cost`, `optimal_cost`, `excess` (their difference), `ratio` and `violations`.
    Rows are named by the keys of a mapping, or else after the controllers. The other arguments
    are as for `backtest`.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    >>> actual = np.sin(np.arange(200) / 5)
    >>> tm.compare([tm.LQR(system), tm.MPC(system)], actual, actual)["ratio"].round(2).to_dict()
    {'LQR': 3.62, 'MPC': 1.0}
    """
    import pandas as pd

    if not isinstance(controllers, Iterable):
        raise TrustMPCError(f"controllers is {controllers!r}; pass a list or a dict of controllers")
    named = dict(controllers) if isinstance(controllers, Mapping) else _named(list(controllers))
    if not named:
        raise TrustMPCError("there is nothing to compare; pass at least one controller")
    system = as_controller(next(iter(named.values()))).system
    history = History.of(system, actual, forecast, x0, reference)
    rows = [scores(replay(controller, history)) for controller in named.values()]
    return pd.DataFrame(rows, index=pd.Index(list(named), name="controller"))


def scores(run: Run) -> dict[str, float]:
    """Return the figures by which runs are compared."""
    return {
        "cost": run.cost,
        "optimal_cost": run.optimal_cost,
        "excess": run.cost - run.optimal_cost,
        "ratio": run.ratio,
        "violations": run.violations,
    }


def _named(controllers: list[AnyController]) -> dict[str, AnyController]:
    """Name each controller after its class, and number those that share one."""
    names = [type(controller).__name__ for controller in controllers]
    seen: Counter[str] = Counter()
    named = {}
    for name, controller in zip(names, controllers, strict=True):
        seen[name] += 1
        named[name if names.count(name) == 1 else f"{name} {seen[name]}"] = controller
    return named


def _same_plant(one: LinearSystem, other: LinearSystem) -> bool:
    return one is other or all(
        np.array_equal(getattr(one, name), getattr(other, name)) for name in one.arguments()
    )
