"""The best fixed trust in hindsight, and what a changing trust loses beside it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.errors import TrustMPCError
from trustmpc.system import LinearSystem
from trustmpc.system.checks import as_array, as_floats
from trustmpc.theory.assumptions import require_plain
from trustmpc.theory.outlook import forecast_outlook, history_of, outlook, root_of_H, squares


@dataclass(frozen=True)
class Regret:
    """A run's cost beside that of the best fixed trust.

    Attributes
    ----------
    regret
        The run's cost less the best fixed trust's, exactly. It may be negative.
    best_trust, best_excess
        That trust, and its cost less OPT.
    printed_bound
        |H| sum |(trust[t] - best_trust) eta[t](forecast)|^2, the regret lemma as printed. It
        drops a cross term, and **the regret may exceed it**.
    bound
        printed_bound + 2 sqrt(printed_bound best_excess), which the regret never exceeds.
    """

    regret: float
    best_trust: float
    best_excess: float
    printed_bound: float
    bound: float


def best_trust(
    system: LinearSystem,
    actual: ArrayLike,
    forecast: ArrayLike | None,
    *,
    horizon: int | None = None,
) -> float:
    """Return the fixed trust in [0, 1] that would have cost least, or 0 if all cost the same.

    It assumes a plain plant, as `confident_bound` does, and holds for any first state. For other
    plants use `trust_curve`. The arguments are as for `prediction_error`.

    Examples
    --------
    >>> round(best_trust(LinearSystem(A=1, B=1, Q=1, R=1), actual=[1, 2], forecast=[4, 8]), 6)
    0.25
    """
    require_plain(system)
    history, root = history_of(system, actual, forecast), root_of_H(system).T
    return _fit(outlook(system, history.w) @ root, forecast_outlook(history, horizon) @ root)


def static_regret(
    system: LinearSystem,
    trust: ArrayLike,
    actual: ArrayLike,
    forecast: ArrayLike | None,
    *,
    horizon: int | None = None,
) -> Regret:
    """Return what planning on trust[t] x forecast at each step t costs beyond the best fixed trust.

    It assumes a plain plant, as `confident_bound` does, and holds for any first state.

    Parameters
    ----------
    trust
        One trust for each step, shape (T,), or `run.trust` of a controller that only scales the
        forecast by one number: `Confident`, `SelfTuning`, `GAPS` or `Threshold`.
    actual, forecast, horizon
        As for `prediction_error`. Pass the horizon of the controller that made the run.

    Examples
    --------
    >>> system = LinearSystem(A=0, B=1, Q=1, R=1)
    >>> result = static_regret(system, trust=[0, 1], actual=[1, 0], forecast=[1, 1])
    >>> [round(x, 3) for x in (result.regret, result.printed_bound, result.bound)]
    [0.75, 0.25, 0.75]
    """
    require_plain(system)
    history, root = history_of(system, actual, forecast), root_of_H(system).T
    trusts = _one_for_each_step(trust, len(history.actual), system.k)
    expected = forecast_outlook(history, horizon)
    wanted, offered = outlook(system, history.w) @ root, expected @ root
    best = _fit(wanted, offered)
    # The run misses what is wanted by `miss - stray`, and the best fixed trust by `miss`.
    miss, stray = wanted - best * offered, (trusts - best)[:, None] * offered
    regret, excess = squares(stray).sum() - 2 * np.vdot(stray, miss), squares(miss).sum()
    printed = np.linalg.norm(system.H, 2) * squares((trusts - best)[:, None] * expected).sum()
    bound = printed + 2 * math.sqrt(printed) * math.sqrt(excess)
    return Regret(float(regret), best, float(excess), float(printed), float(bound))


def _fit(wanted: Matrix, offered: Matrix) -> float:
    """Return the multiple in [0, 1] of `offered` that is nearest to `wanted`."""
    energy = squares(offered).sum()
    if not 0 < energy < math.inf:
        return 0.0
    return float(np.clip(np.vdot(wanted, offered) / energy, 0.0, 1.0))


def _one_for_each_step(trust: ArrayLike, steps: int, channels: int) -> Vector:
    values = as_floats("trust", trust)
    if values.shape == (steps, channels):
        if np.ptp(values, axis=1).max() > 0:
            raise TrustMPCError("trust differs between channels; pass one trust for each step")
        values = values[:, 0]
    return as_array("trust", values, (steps,))
