"""What each fixed trust would have cost, the best of them, and a changing trust's regret."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array, as_floats, whole_number
from trustmpc.controllers import Confident
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.backtest import replay
from trustmpc.evaluation.history import History
from trustmpc.system import LinearSystem
from trustmpc.theory.costate import costate, forecast_costate, require_plain, root_of_H, squares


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
        |H| sum |(trust[t] - best_trust) eta_t(forecast)|^2, the regret lemma as printed. It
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
    history, root = History.of(system, actual, forecast), root_of_H(system).T
    return _fit(costate(system, history.w) @ root, forecast_costate(history, horizon) @ root)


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
    history, root = History.of(system, actual, forecast), root_of_H(system).T
    trusts = _one_for_each_step(trust, len(history.actual), system.k)
    expected = forecast_costate(history, horizon)
    wanted, offered = costate(system, history.w) @ root, expected @ root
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


@dataclass(frozen=True, eq=False)
class TrustCurve:
    """The cost of `Confident` against its trust.

    Attributes
    ----------
    trusts, costs
        Evenly spaced trusts from 0 to 1, and the cost of each, both of shape (points,).
    best_trust, best_cost
        The cheapest trust and its cost. With limits it is the cheapest of `trusts`.
    """

    trusts: Vector
    costs: Vector
    best_trust: float
    best_cost: float


def trust_curve(history: History, horizon: int = 24, *, points: int | None = None) -> TrustCurve:
    """Return the cost of `Confident` for each fixed trust. It needs no assumptions.

    Without limits the cost is a quadratic in the trust, so three backtests give all of it. With
    limits each point takes a backtest.

    Parameters
    ----------
    history
        `run.history` of any backtest on the data.
    points
        How many trusts. The default is 101, or 11 with limits.

    Examples
    --------
    >>> import trustmpc as tm
    >>> actual = np.sin(np.arange(200) / 5)
    >>> run = tm.backtest(tm.LQR(tm.LinearSystem(A=1, B=1, Q=1, R=1)), actual, 4 * actual)
    >>> round(trust_curve(run.history).best_trust, 3)
    0.25
    """
    if not isinstance(history, History):
        raise TrustMPCError(
            f"history must be a History, not {type(history).__name__}; pass `run.history`"
        )
    system = history.system
    if points is None:
        points = 11 if system.has_limits else 101
    trusts = np.linspace(0.0, 1.0, whole_number("points", points, 2, 10**6))

    def backtested(trusts: Vector) -> Vector:
        return np.array([replay(Confident(system, t, horizon), history).cost for t in trusts])

    if not system.has_limits and np.isfinite(nodes := backtested(np.array([0.0, 0.5, 1.0]))).all():
        best = _vertex(*nodes)
        return TrustCurve(trusts, _parabola(trusts, *nodes), best, float(_parabola(best, *nodes)))
    costs = backtested(trusts)
    return TrustCurve(trusts, costs, float(trusts[costs.argmin()]), float(costs.min()))


def _parabola(trust: Vector | float, none: float, half: float, full: float) -> Vector:
    """Return the costs in Lagrange's form, which is exact at 0 however dear full trust is."""
    ends = (1 - 2 * trust) * ((1 - trust) * none - trust * full)
    return np.maximum(ends + 4 * trust * (1 - trust) * half, 0.0)


def _vertex(none: float, half: float, full: float) -> float:
    """Return the trust in [0, 1] at which the parabola is least."""
    bend = (none - half) + (full - half)
    if bend <= 0:
        return float(full < none)
    return float(np.clip(0.5 + (none - full) / bend / 4, 0.0, 1.0))
