"""Where a robust plan must end, so that LQR could keep the limits from there for ever."""

import daqp
import numpy as np

from trustmpc.arrays import Cube, Vector
from trustmpc.errors import TrustMPCError
from trustmpc.planning.limited import Tail
from trustmpc.planning.solver import OPTIMAL
from trustmpc.planning.stages import (
    free_response,
    natural_sizes,
    stage_columns,
    stage_limits,
    stage_names,
)
from trustmpc.planning.tightening import Tightening
from trustmpc.stepping import Regulator
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import natural_units

# The resting point keeps the first of these shares of its margin to spare that it can.
SPARE = (0.25, 0.02, 1e-4)
# For that, a margin counts as at least this share of the extent: on a limit, no tail would end.
LEAST_MARGIN = 1e-3
# A missing limit is put this many extents away, which also makes the tail finite.
FAR = 1e6
# The tail is proved by dense linear programmes with up to this many rows.
MAX_ROWS = 6000


def safe_tail(tightening: Tightening) -> Tail:
    """Return enough stages of LQR about a safe resting point to imply all the later ones.

    A plan that keeps them can then be shifted by a step, and keep them for any disturbance.
    """
    system, horizon = tightening.system, tightening.horizon
    columns = stage_columns(system)
    low, high = stage_limits(system)
    low, high = low.max(axis=0), high.min(axis=0)
    feedforward, rest = _resting_point(system, low, high, tightening.widest[columns])
    size = np.minimum(rest - low, high - rest)
    limited = np.isfinite(size)
    size = np.where(limited & (size > 0), size, natural_sizes(system))
    far = FAR * np.maximum(size, _extent(system, low, high))
    low = np.where(limited & np.isinf(low), rest - far, low)
    high = np.where(limited & np.isinf(high), rest + far, high)

    unit = np.diag(1 / natural_units(system).state)
    stages, most = 1, MAX_ROWS // len(low)
    while stages <= most:
        rows = free_response(system, unit, stages + 1, system.K)
        rows = rows[:, columns[limited]] / size[limited, None]
        ahead = tightening.margins(horizon + stages + 1)[horizon:]
        room = np.array([high - rest - ahead, rest - low - ahead]) / size
        if _last_is_implied(rows / (np.abs(rows).max() or 1.0), room[..., limited]):
            return Tail(stages, feedforward, low, high)
        stages += 1 + stages // 2
    raise TrustMPCError(
        f"the plant settles so slowly under LQR that proving its limits takes more than "
        f"{MAX_ROWS:,} constraints; use longer steps or a larger Q"
    )


def _resting_point(
    system: LinearSystem, low: Vector, high: Vector, margin: Vector
) -> tuple[Vector, Vector]:
    """Return the feedforward and the stage of the safe steady state nearest to LQR's own."""
    usual = Regulator(system, 1).set_point_u
    forcing = np.column_stack([system.B, system.B @ usual + system.drift])
    x = np.linalg.solve(np.eye(system.n) - system.F, forcing)
    u = np.column_stack([np.eye(system.m), usual]) - system.K @ x
    steady, natural = np.vstack([u, x])[stage_columns(system)], natural_sizes(system)
    gain, rest = steady[:, :-1] * natural[: system.m], steady[:, -1]
    for spare in SPARE:
        inset = margin + spare * np.maximum(margin, LEAST_MARGIN * _extent(system, low, high))
        above, below = (high - inset - rest) / natural, (low + inset - rest) / natural
        excess = np.maximum(below, -above)
        scale = excess.max()
        if scale <= 0:
            return usual, rest
        change, _, flag, _ = daqp.solve(
            np.eye(system.m),
            np.zeros(system.m),
            gain / natural[:, None],
            above / scale,
            below / scale,
            primal_tol=1e-11,
        )
        if flag == OPTIMAL:
            return usual + scale * change * natural[: system.m], rest + scale * gain @ change
    worst = excess.argmax()
    raise TrustMPCError(
        f"disturbance_bound leaves no room: no steady state keeps its margin from every limit at "
        f"every step ({stage_names(system)[worst]} needs {margin[worst]:.4g} and rests at "
        f"{rest[worst]:.4g}); lower the bound or widen the limits"
    )


def _extent(system: LinearSystem, low: Vector, high: Vector) -> Vector:
    """Return the distance between two limits, or the size of a lone one, or a natural size."""
    lone = np.nan_to_num(np.minimum(np.abs(low), np.abs(high)), posinf=0.0)
    return np.where(high - low < np.inf, high - low, np.where(lone, lone, natural_sizes(system)))


def _last_is_implied(rows: Cube, room: Cube) -> bool:
    """Tell whether the last of -room[1, j] <= rows[j] e <= room[0, j] follows from the rest."""
    from scipy.optimize import linprog

    sides = np.array([rows, -rows])
    known, limits = sides[:, :-1].reshape(-1, rows.shape[-1]), room[:, :-1].ravel()
    for row, limit in zip(np.vstack([rows[-1], -rows[-1]]), room[:, -1].ravel(), strict=True):
        worst = linprog(-row, known, limits, bounds=(None, None))
        if not worst.success or -worst.fun > limit:
            return False
    return True
