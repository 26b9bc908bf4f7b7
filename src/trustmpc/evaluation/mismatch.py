"""How a controller fares when the plant is not as its model says."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix
from trustmpc.checks import at_least_zero, positive, whole_number
from trustmpc.controllers import LQR
from trustmpc.controllers.nesting import AnyController, as_controller
from trustmpc.evaluation.backtest import replay
from trustmpc.evaluation.history import History
from trustmpc.system import LinearSystem, OutputSystem
from trustmpc.system.arguments import MAX_SIZE
from trustmpc.system.steady import steady_state
from trustmpc.timeline.alignment import Forecasts

if TYPE_CHECKING:
    import pandas as pd


def robustness(
    controller: AnyController,
    actual: ArrayLike,
    forecast: Forecasts = None,
    *,
    gains: ArrayLike = (0.7, 1.0, 1.3),
    lags: ArrayLike = (0, 2),
    delays: ArrayLike = (0, 1, 2),
    baseline: AnyController | None = None,
    plant: LinearSystem | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """Backtest a controller and a baseline on plants whose inputs act otherwise than modelled.

    Returns a row for each combination, with `cost`, `baseline_cost`, their `ratio`, and the steps
    with `violations` and `baseline_violations`. All runs meet the same noise.

    Parameters
    ----------
    gains
        Factors on the effect of every input.
    lags, delays
        Time constants and dead times, in steps, that are added to every input.
    baseline
        By default the controller's own, or else `LQR`.
    plant, options
        The plant to vary, and the other arguments of `backtest`.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=0.9, B=1, Q=1, R=1)
    >>> actual = np.sin(np.arange(200) / 5)
    >>> robustness(tm.MPC(system), actual, actual, gains=[1], lags=[0])["ratio"].round(1).tolist()
    [0.3, 0.3, 0.4]
    """
    import pandas as pd

    stepped = as_controller(controller)
    system, rows = stepped.system, []
    baseline = baseline or stepped.settings.get("baseline") or LQR(system)
    cases = product(
        [positive("a gain", gain) for gain in np.ravel(gains).tolist()],
        [at_least_zero("a lag", lag) for lag in np.ravel(lags).tolist()],
        [whole_number("a delay", delay, 0, MAX_SIZE) for delay in np.ravel(delays).tolist()],
    )
    for gain, lag, delay in cases:
        true = with_actuator(plant or system, gain, lag, delay)
        history = History.of(system, actual, forecast, plant=true, **options)
        ours, theirs = replay(controller, history), replay(baseline, history)
        with np.errstate(all="ignore"):
            # Prices can make a cost negative, and then a ratio says nothing.
            ratio = np.divide(ours.cost, theirs.cost) if theirs.cost >= 0 else np.nan
        rows.append(
            {"gain": gain, "lag": lag, "delay": delay, "cost": ours.cost}
            | {"baseline_cost": theirs.cost, "ratio": ratio, "violations": ours.violations}
            | {"baseline_violations": theirs.violations}
        )
    return pd.DataFrame(rows)


def with_actuator(system: LinearSystem, gain: float, lag: float, delay: int) -> LinearSystem:
    """Return the plant behind an actuator with this gain, first-order lag and dead time."""
    A, B = system.stated("A"), gain * system.stated("B")
    if lag:
        kept = np.exp(-1 / lag)
        A, B = _behind(A, B, kept, through=1 - kept)
    if isinstance(system, OutputSystem):
        more = (0, len(A) - system.order)
        return system.replace(
            **{"A": A, "B": B, "delay": system.stated("delay") + delay, "process_noise": None},
            C=np.pad(system.stated("C"), ((0, 0), more)),
            E=np.pad(system.stated("E"), (more, (0, 0))),
            drift=np.pad(system.stated("drift"), more),
            measured=system.measured,
        )

    for _ in range(delay):
        A, B = _behind(A, B, kept=0.0, through=0.0)
    more = (0, len(A) - system.n)
    Q, drift, reference = (
        np.pad(part, more) for part in (system.Q, system.drift, system.reference)
    )
    at_rest = steady_state(A, B, Q, system.R)[0] @ (A @ reference - reference + drift)
    reference[system.n :] = at_rest[system.n :]
    return system.replace(
        **{"A": A, "B": B, "Q": Q, "Qf": np.pad(system.Qf, more)},
        **{"E": np.pad(system.E, (more, (0, 0))), "drift": drift, "reference": reference},
        x_min=np.pad(system.x_min, ((0, 0), more), constant_values=-np.inf),
        x_max=np.pad(system.x_max, ((0, 0), more), constant_values=np.inf),
    )


def _behind(A: Matrix, B: Matrix, kept: float, through: float) -> tuple[Matrix, Matrix]:
    """Add a state a+ = kept a + (1 - kept) u for each input. The plant gets a mix of a and u."""
    one = np.eye(B.shape[1])
    longer = np.block([[A, (1 - through) * B], [0 * B.T, kept * one]])
    return longer, np.vstack([through * B, (1 - kept) * one])
