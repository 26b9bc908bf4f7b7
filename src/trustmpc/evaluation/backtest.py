"""Run one controller, or several side by side, over a recorded history."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from trustmpc.base import starting_copy
from trustmpc.compiled.chunks import run_in_chunks
from trustmpc.controllers.nesting import AnyController, as_controller
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.history import History
from trustmpc.evaluation.run import Run
from trustmpc.evaluation.simulator import Simulator
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import first_difference
from trustmpc.timeline.alignment import Forecasts

if TYPE_CHECKING:
    import pandas as pd


def backtest(
    controller: AnyController,
    actual: ArrayLike,
    forecast: Forecasts = None,
    x0: ArrayLike | None = None,
    *,
    reference: ArrayLike | None = None,
    price: ArrayLike | None = None,
    plant: LinearSystem | None = None,
    seed: int = 0,
    warm_start: bool = False,
) -> Run:
    """Run a copy of a controller over a history. The controller itself is not changed.

    Parameters
    ----------
    controller
        A built-in controller, or any object with `system` and `step(x, forecast)`.
    actual
        What happened, shape (T, k).
    forecast
        Shape (T, k), taken as known `horizon` steps ahead. Or (T, horizon, k), where forecast[t]
        is what was known at step t. NaN entries, and those past step T, are no advice. Several
        forecasts are {source: ...}: a controller that names no `sources` gets their plain mean.
    x0
        The first state, shape (n,). The default is the reference, or zero if there is none.
        For an `OutputSystem` it is the stated state, or the outputs at which the plant rests.
    reference
        A set-point (n,), or a trajectory with T or T+1 rows.
    price
        Shape (T, m): what a unit of each input costs at each step, known `horizon` steps ahead.
    plant
        The true plant, if it differs from the controller's model. Its dynamics, noise, weights and
        limits give the run and its cost. If it has more channels, `actual` may have their columns
        last, and the controller never hears of them.
    seed
        For the noise of an `OutputSystem`'s sensors.
    warm_start
        Whether the copy goes on with what the controller has learned, its credit and its count of
        steps. By default it starts afresh.

    Examples
    --------
    >>> import numpy as np
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    >>> actual = np.sin(np.arange(200) / 5)
    >>> round(tm.backtest(tm.MPC(system), actual, forecast=actual).ratio, 3)
    1.0
    """
    system = as_controller(controller).system
    history = History.of(system, actual, forecast, x0, reference, price, plant, seed)
    return replay(controller, history, warm_start=warm_start)


def replay(
    controller: AnyController,
    history: History,
    progress: Callable[[int], object] | None = None,
    *,
    warm_start: bool = False,
) -> Run:
    """Backtest on a checked history. `progress` is told how many steps each chunk has added."""
    runner = starting_copy(as_controller(controller), warm_start)
    if first_difference(runner.system, history.system):
        raise TrustMPCError("the controllers are for different plants; build all for the same one")
    simulator = Simulator(runner, history)
    run_in_chunks(simulator, len(history.actual), progress)
    return simulator.finish(runner, history, len(history.actual))


def compare(
    controllers: Mapping[str, AnyController] | Iterable[AnyController],
    actual: ArrayLike,
    forecast: Forecasts = None,
    x0: ArrayLike | None = None,
    *,
    reference: ArrayLike | None = None,
    price: ArrayLike | None = None,
    plant: LinearSystem | None = None,
    seed: int = 0,
) -> "pd.DataFrame":
    """Backtest several controllers of one plant, and return a row for each.

    The columns are `cost`, `optimal_cost`, `excess` (their difference), `ratio` and `violations`,
    and with a price `money`.
    Rows are named by the keys of a mapping, or else after the controllers. The other arguments
    are as for `backtest`.

    Examples
    --------
    >>> import numpy as np
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    >>> actual = np.sin(np.arange(200) / 5)
    >>> tm.compare([tm.LQR(system), tm.MPC(system)], actual, actual)["ratio"].round(2).to_dict()
    {'LQR': 3.62, 'MPC': 1.0}
    """
    import pandas as pd

    if not isinstance(controllers, Iterable):
        raise TrustMPCError(f"controllers is {controllers!r}; pass a list or a dict of controllers")
    if isinstance(controllers, Mapping):
        named = dict(controllers)
    else:
        named = numbered([(type(controller).__name__, controller) for controller in controllers])
    if not named:
        raise TrustMPCError("there is nothing to compare; pass at least one controller")
    system = as_controller(next(iter(named.values()))).system
    history = History.of(system, actual, forecast, x0, reference, price, plant, seed)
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
    } | ({} if run.history.price is None else {"money": run.money})


def numbered(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return things by their names, with a number after each name that several share."""
    uses, named = Counter(name for name, _ in pairs), {}
    last: Counter[str] = Counter()
    for name, thing in pairs:
        label = name
        while label in named or uses[label] > (label == name):
            last[name] += 1
            label = f"{name} {last[name]}"
        named[label] = thing
    return named
