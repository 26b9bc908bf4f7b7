"""Carbon-aware scheduling: run a data centre's jobs on renewable power, without long delays.

A round is an hour, and the action is the energy spent on jobs.

    state  = (backlog, the last action)
    seen   = (demand, renewable supply)
    hidden = (the share of the backlog that is withdrawn, the work done by a unit of energy)
"""

import numpy as np

from trustmpc.anytime.constraint import Sensitivity
from trustmpc.anytime.simulation import Episodes, Problem
from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import whole_number

HOURS = 24
MAX_BACKLOG = 15.0
NOMINAL_EFFICIENCY = 0.8
COST_FLOOR = 1.0

# These hold for the ranges in `generate`. A unit of energy moves the backlog x by at most 1, and
# the cost's slope is 2x + 1 <= 31. The prior leaves at most a quarter of backlog and demand
# undone, so each hour divides a gap by 4, with x <= 5.25 and a slope of at most 11.5.
SENSITIVITY = Sensitivity(immediate=31.0, delayed=11.5 / 4, decay=1 / 4)


def _step(
    state: Matrix, action: Matrix, seen: Matrix, hidden: Matrix
) -> tuple[Matrix, Vector, Vector]:
    backlog, last_energy = state.T
    demand, renewables = seen.T
    withdrawn, efficiency = hidden.T
    energy = np.maximum(action[:, 0], 0.0)
    work = efficiency * energy
    backlog = np.clip((1 - withdrawn) * backlog + demand - work, 0.0, MAX_BACKLOG)
    from_grid = np.maximum(energy - renewables, 0.0)
    reward = 16 * np.sqrt(work) - from_grid**2 - 0.1 * (energy - last_energy) ** 2
    return np.column_stack([backlog, energy]), backlog**2 + backlog + COST_FLOOR, reward


def _clear_backlog(state: Matrix, seen: Matrix) -> Matrix:
    return (state[:, :1] + seen[:, :1]) / NOMINAL_EFFICIENCY


PROBLEM = Problem(
    step=_step, prior=_clear_backlog, initial_state=(0.0, 4.0), action_min=0.0, action_max=10.0
)


def generate(days: int, *, seed: int = 0) -> Episodes:
    """Make up `days` episodes of 24 hours, with sun at noon and demand that peaks later.

    Examples
    --------
    >>> generate(days=100).seen.shape
    (24, 100, 2)
    """
    whole_number("days", days)
    rng = np.random.default_rng(seed)
    shape, hour = (HOURS, days), np.arange(HOURS)[:, None]
    daily_cycle = np.cos(2 * np.pi * (hour - rng.normal(16, 1.5, days)) / HOURS)
    demand = rng.normal(3.85, 0.3, days) + 0.8 * daily_cycle + rng.normal(0, 0.2, shape)
    sun = rng.uniform(1.5, 4, days) * np.maximum(np.cos(2 * np.pi * (hour - 12) / HOURS), 0)
    wind = rng.uniform(0.5, 2, days) + rng.normal(0, 0.12, shape).cumsum(axis=0)
    efficiency = NOMINAL_EFFICIENCY + rng.normal(0, 0.066, shape).clip(-0.2, 0.2)
    return Episodes(
        seen=np.dstack([demand.clip(2.3, 5.4), (sun + wind).clip(0.3, 5.5)]),
        hidden=np.dstack([rng.uniform(0, 0.1, shape), efficiency]),
    )
