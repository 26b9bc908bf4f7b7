"""How much each state of a plant matters, in terms that do not depend on its unit."""

from functools import lru_cache

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.system.linear_system import LinearSystem
from trustmpc.system.units import Scaled, in_natural_units

# The cost does not see a state whose weight is below this, in natural units.
_UNSEEN = 1e-6


@lru_cache(maxsize=4)
def natural_units(system: LinearSystem) -> Scaled:
    """Return the plant in units of which one costs about 1."""
    return in_natural_units(system.A, system.B, system.Q, system.R)


def cost_scale(system: LinearSystem) -> Vector:
    """Return sqrt(P[i, i]) for each state, or its natural unit where the cost never sees it.

    Plans and the hindsight optimum both add up violations of state limits with these weights.
    """
    unit, weight = natural_units(system).state, np.sqrt(system.P.diagonal().clip(0))
    return np.where(weight > _UNSEEN * unit, weight, unit)
