"""The backup controllers of a shield, and the rollout of each as a table.

A backup is linear feedback u = u* - K z, where z = x - x* and (x*, u*) is the steady state that
is nearest to the plant's reference. With F = A - BK, a limited input or state that is c'z now
will be c'F^j z after j steps. So a whole rollout is one product of z with a table of the c'F^j.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.errors import PlantError, TrustMPCError
from trustmpc.system import LinearSystem
from trustmpc.system.doubling import lyapunov
from trustmpc.system.linear_system import state_bounds
from trustmpc.system.riccati import solve_riccati
from trustmpc.system.steady import steady_state

# A strong gain saturates the input in states that a good policy visits and that are quite safe.
# So LQR with R times each of these is a backup too.
GENTLER = (30.0, 1000.0)
BACKUPS = 1 + len(GENTLER)
# A table is read in blocks of this many steps. It ends when the slowest mode is down to DECAYED.
BLOCK, DECAYED = 32, 1e-3
# The most numbers in the table of one backup, which then takes 160 MB.
MAX_ENTRIES = 20_000_000


@dataclass(frozen=True)
class Limits:
    """The steady state (u*, x*), and the limits of (u, x) as distances from it, all (m + n,)."""

    steady: Vector
    below: Vector
    above: Vector
    names: list[str]

    @classmethod
    def of(cls, system: LinearSystem) -> "Limits":
        """Take the tightest row of a schedule, since a backup must be safe at any time."""
        X, S = steady_state(system.A, system.B, system.Q, system.R)
        push = system.drift + system.A @ system.reference - system.reference
        steady = np.r_[-S @ push, system.reference + X @ push]
        x_min, x_max = state_bounds(system)
        low, high = np.r_[system.u_min, x_min.max(axis=0)], np.r_[system.u_max, x_max.min(axis=0)]
        names = [f"u[{i}]" for i in range(system.m)] + [f"x[{i}]" for i in range(system.n)]
        limits = cls(steady, steady - low, high - steady, names)
        if not len(limits.limited):
            raise TrustMPCError(
                "a shield keeps the plant's limits, and this plant has none; state them with "
                "system.replace(x_min=..., x_max=..., u_min=..., u_max=...)"
            )
        if limits.room.min() <= 0.0:
            i = limits.room.argmin()
            raise TrustMPCError(
                f"a shield steers back to the plant's reference, where {names[i]} rests at "
                f"{steady[i]:.6g}, but its limits are {low[i]:g} and {high[i]:g}; give the plant "
                "a reference that lies inside all limits, or widen them"
            )
        return limits

    @property
    def room(self) -> Vector:
        """The distance to the nearer limit."""
        return np.minimum(self.below, self.above)

    @property
    def limited(self) -> np.ndarray:
        """The indices of the entries that have a limit."""
        return np.flatnonzero(np.isfinite(self.room))


@dataclass(frozen=True)
class Backup:
    """One backup's rollout, for the q limited entries of (u, x).

    Attributes
    ----------
    responses
        Shape (q, steps, n). Row j is c'F^j.
    tails
        Shape (q, blocks, n, n). z' tails[i, b] z is the sum of squares of entry i from block b on,
        for ever. Its root therefore bounds that entry at every later step.
    growth
        Shape (q, steps). How far disturbances can have moved the entry by step j, on a scale from
        0 (one disturbance) to 1 (all of them, for ever).
    first, lasting
        Shape (q,). Those two ends, for disturbances within the bound. Zero if there is no bound.
    """

    responses: Cube
    tails: np.ndarray
    growth: Matrix
    first: Vector
    lasting: Vector


def backup_gains(system: LinearSystem, baseline_gain: Matrix | None) -> Cube:
    """Return the baseline's gain, or LQR's if that does not stabilise, and the gentler ones."""
    is_usable = baseline_gain is not None and _radius(system, baseline_gain) < 1.0
    can_saturate = system.has_input_limits or system.has_rate_limits
    gains = np.array([baseline_gain if is_usable else system.K] * BACKUPS)
    for i, factor in enumerate(GENTLER if can_saturate else (), start=1):
        with suppress(PlantError):
            gains[i] = solve_riccati(system.A, system.B, system.Q, factor * system.R).K
    return gains


def roll_out(
    system: LinearSystem, K: Matrix, limits: Limits, bound: Vector | None
) -> Backup | None:
    """Return the table of a backup, or None if it settles too slowly to be tabled."""
    n, F = system.n, system.A - system.B @ K
    outputs = np.vstack([-K, np.eye(n)])[limits.limited]
    settling = 2 * n + math.log(DECAYED) / math.log(max(_radius(system, K), DECAYED))
    blocks = 1 + math.ceil(settling / BLOCK)
    if len(outputs) * blocks * n * (BLOCK + n) > MAX_ENTRIES:
        return None
    gramians = np.array([lyapunov(F, np.outer(c, c)) for c in outputs])

    *powers, over_a_block = accumulate([F] * BLOCK, np.matmul, initial=np.eye(n))
    *starts, over_the_table = accumulate([over_a_block] * blocks, np.matmul, initial=np.eye(n))
    at_blocks = np.array(starts)
    first_block = (outputs @ np.array(powers)).swapaxes(0, 1)
    responses = (first_block[:, None] @ at_blocks).reshape(len(outputs), -1, n)
    tails = at_blocks.swapaxes(1, 2) @ gramians[:, None] @ at_blocks

    if bound is None:  # Independent disturbances add up as squares.
        spread = np.sqrt(((responses @ system.E) ** 2).sum(axis=2).cumsum(axis=1))
        first = lasting = np.zeros(len(outputs))
        growth = _from_zero_to_one(spread, spread[:, -1])
    else:  # The worst ones add up in size.
        pushes = system.E * bound
        spread = np.abs(responses @ pushes).sum(axis=2).cumsum(axis=1)
        first, lasting = spread[:, 0], spread[:, -1].copy()
        negligible = np.finfo(float).eps * np.abs(pushes).max()
        while np.abs(pushes := over_the_table @ pushes).max() > negligible:
            lasting += np.abs(responses @ pushes).sum(axis=(1, 2))
        growth = _from_zero_to_one(spread, lasting)
    return Backup(responses, tails, growth, first, lasting)


def _from_zero_to_one(spread: Matrix, end: Vector) -> Matrix:
    rise, total = spread - spread[:, :1], end[:, None] - spread[:, :1]
    return np.divide(rise, total, out=np.ones_like(rise), where=total > 0.0)


def _radius(system: LinearSystem, K: Matrix) -> float:
    return float(np.abs(np.linalg.eigvals(system.A - system.B @ K)).max())
