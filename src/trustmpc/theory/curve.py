"""What each fixed trust would have cost, on any plant."""

from dataclasses import dataclass

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.controllers import Confident
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.backtest import replay
from trustmpc.evaluation.history import History
from trustmpc.system.scalars import whole_number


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
