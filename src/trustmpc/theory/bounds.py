"""Upper bounds on cost / OPT, from Li et al. (SIGMETRICS 2022)."""

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.checks import fraction
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.history import History
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import require_plant
from trustmpc.system.units import square_root
from trustmpc.theory.costate import costate, forecast_costate, require_plain, squares


class InfiniteBoundWarning(UserWarning):
    """A bound is infinite, and so says nothing. The message gives the reason."""


def cost_constant(system: LinearSystem) -> float:
    """Return C, half the least eigenvalue of D = P^-1 - F P^-1 F' - H.

    Under the assumptions of `confident_bound`, OPT >= 2 C sum |eta|^2. C is zero if Q or R is
    singular, since some disturbances then cost nothing to one who sees them coming.

    Examples
    --------
    >>> round(cost_constant(LinearSystem(A=0, B=1, Q=1, R=1)), 6)
    0.25
    """
    require_plant(system)
    P, root_Q, root_R = system.P, square_root(system.Q), square_root(system.R)
    if len(root_Q) < system.n or len(root_R) < system.m:
        return 0.0
    # D^-1 = P + P A Q^-1 A'P + P B R^-1 B'P is a sum, where the definition would cancel.
    scaled = np.linalg.solve(root_Q.T, system.A.T), np.linalg.solve(root_R.T, system.B.T)
    G = np.vstack(scaled) @ P
    return float(0.5 / np.linalg.eigvalsh(P + G.T @ G)[-1])


def confident_bound(
    system: LinearSystem,
    trust: float,
    actual: ArrayLike,
    forecast: ArrayLike | None,
    *,
    horizon: int | None = None,
    x0: ArrayLike | None = None,
) -> float:
    """Return the meta theorem's bound on the ratio of `Confident` with this trust.

    ::

        1 + 2 |H| min(trust^2 epsilon / OPT + (1 - trust)^2 / C,  1 / C + trust^2 W-bar / OPT)

    It assumes a plain plant: Qf = P, no limits, no `steady_input`, and at rest at its set-point.
    Any other raises `PlantError`. It is infinite, with an `InfiniteBoundWarning` that says why,
    if C = 0 and the trust is below 1, or if OPT = 0 and the forecast moves the input.

    Parameters
    ----------
    actual, forecast, x0
        As for `backtest`.
    horizon
        The controller's horizon. By default the bound is for one that sees the whole forecast,
        as in the theorem, and **does not hold for a shorter one**.

    Examples
    --------
    >>> system = LinearSystem(A=1, B=1, Q=1, R=1)
    >>> actual = np.sin(np.arange(200) / 5)
    >>> round(confident_bound(system, 1.0, actual, forecast=actual), 6)
    1.0
    >>> round(confident_bound(system, 0.5, actual, forecast=actual), 2)
    3.62
    """
    require_plain(system)
    trust, history = fraction("trust", trust), History.of(system, actual, forecast, x0)
    C, optimal_cost = cost_constant(system), _optimal_cost(history)
    expected = forecast_costate(history, horizon)
    epsilon = squares(trust * (costate(system, history.w) - expected)).sum()
    energy = squares(trust * expected).sum()
    excess = min(
        _over(epsilon, optimal_cost) + _over((1 - trust) ** 2, C),
        _over(1.0, C) + _over(energy, optimal_cost),
    )
    if excess == math.inf:
        _warn_infinite(optimal_cost, divides_by_zero_C=C == 0 and trust < 1)
        return math.inf
    return 1 + 2 * float(np.linalg.norm(system.H, 2)) * excess


def self_tuning_term(
    system: LinearSystem,
    actual: ArrayLike,
    forecast: ArrayLike | None,
    *,
    horizon: int | None = None,
    x0: ArrayLike | None = None,
) -> float:
    """Return 2 |H| epsilon / (OPT + C epsilon), the explicit term of the self-tuning bound.

    One plus this bounds the ratio of the best fixed trust in hindsight. It is **not a bound for
    `SelfTuning`**, which adds O((mu_VAR(w) + mu_VAR(forecast w))^2 / OPT) with no known constant.
    Where C = 0 it grows without limit as epsilon does. The assumptions and arguments are those
    of `confident_bound`.

    Examples
    --------
    >>> system = LinearSystem(A=0, B=1, Q=1, R=1)
    >>> round(self_tuning_term(system, actual=[2], forecast=[0]), 3)
    1.333
    """
    require_plain(system)
    history = History.of(system, actual, forecast, x0)
    optimal_cost = _optimal_cost(history)
    epsilon = squares(costate(system, history.w) - forecast_costate(history, horizon)).sum()
    # Divided through by epsilon, so that an error that overflows gives the limit 2 |H| / C.
    floor = _over(optimal_cost, epsilon) + cost_constant(system) if epsilon else math.inf
    if not floor:
        _warn_infinite(optimal_cost, divides_by_zero_C=True)
        return math.inf
    return 2 * float(np.linalg.norm(system.H, 2)) / floor


def _optimal_cost(history: History) -> float:
    assert history.optimum is not None  # Only limits can leave a history without one.
    if history.optimum.cost == math.inf:
        raise TrustMPCError("actual is so large that its cost overflows; use larger units")
    return history.optimum.cost if history.optimum.cost > history.negligible_cost else 0.0


def _over(top: float, bottom: float) -> float:
    """Divide, where a term that is absent stays absent whatever it would be divided by."""
    if not top:
        return 0.0
    return float(top) / float(bottom) if bottom else math.inf


def _warn_infinite(optimal_cost: float, *, divides_by_zero_C: bool) -> None:
    if divides_by_zero_C:
        reason = "C = 0: Q or R is singular, so some disturbances cost nothing in hindsight"
    elif optimal_cost:
        reason = "the forecast is so large that its error overflows"
    else:
        reason = "the optimum costs nothing, and acting on this forecast may cost something"
    warnings.warn(f"the bound is infinite because {reason}", InfiniteBoundWarning, stacklevel=3)
