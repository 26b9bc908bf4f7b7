"""How far inside its limits a plan must stay, for pushes that are known only within a bound.

Under LQR feedback the gap between the plant and its plan obeys e[j+1] = F e[j] + E error[j]. So a
quantity a'x is off, after j steps, by at most the sum over i < j of |a' F^i E| bound.
"""

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.errors import TrustMPCError
from trustmpc.planning.stages import (
    free_response,
    impulse_response,
    stage_columns,
    stage_limits,
    stage_names,
)
from trustmpc.system import LinearSystem
from trustmpc.system.checks import as_array, read_only

# Bounds are widened by this share, so that rounding cannot carry the worst case past a limit.
LEEWAY = 1e-8
# The endless sum stops once its terms have shrunk by exp(-DECAYS), and is taken in blocks.
DECAYS, BLOCK = 30.0, 64


def as_bound(name: str, value: ArrayLike, system: LinearSystem) -> Vector:
    """Return a bound for each channel, shape (k,)."""
    bound = as_array(name, value, (system.k,))
    if (bound < 0).any():
        raise TrustMPCError(f"{name} holds {bound.min():g}; pass sizes, which are 0 or more")
    return read_only(bound)


def margins(system: LinearSystem, bound: Vector, stages: int) -> Matrix:
    """Return the most by which errors within the bound move each stage, (stages, width)."""
    no_input = np.zeros((system.m, system.k))
    response = impulse_response(system, no_input, _pushes(system, bound), stages)
    return np.abs(response[:, stage_columns(system)]).sum(axis=2).cumsum(axis=0)


def final_margin(system: LinearSystem, bound: Vector) -> Vector:
    """Return the most by which errors within the bound can ever move (u, x), shape (m + n,)."""
    radius = max(np.abs(np.linalg.eigvals(system.F)).max(), 0.1)
    terms = 2 * system.n + DECAYS / -np.log(radius)
    # An error that is BLOCK steps older acts as one pushed through F^BLOCK.
    pushes, leap = _pushes(system, bound), np.linalg.matrix_power(system.F, BLOCK)
    response = free_response(system, np.eye(system.n), BLOCK)
    total = np.pad(np.abs(pushes).sum(axis=1), (system.m, 0))
    for _ in range(int(terms / BLOCK) + 1):
        total += np.abs(response @ pushes).sum(axis=(0, 2))
        pushes = leap @ pushes
    return total


def check_room(name: str, system: LinearSystem, margin: Vector) -> None:
    """Refuse a bound whose margin, taken from both sides, leaves nothing between two limits."""
    low, high = stage_limits(system)
    spans = (high - low).min(axis=0)
    for quantity, span, needed in zip(stage_names(system), spans, margin, strict=True):
        if 2 * needed > span:
            raise TrustMPCError(
                f"{name} leaves no room: {quantity} must stay {needed:.4g} inside each of its "
                f"limits, which are {span:.4g} apart; scale the bound by {span / (2 * needed):.3g} "
                "or less, widen the limits, or change Q and R, which set the feedback"
            )


def _pushes(system: LinearSystem, bound: Vector) -> Matrix:
    return system.E * bound * (1 + LEEWAY)
