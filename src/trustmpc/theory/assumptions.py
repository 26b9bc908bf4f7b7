"""The plants for which the cost identity, and so every bound, is proved."""

import numpy as np

from trustmpc.errors import PlantError
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import require_plant
from trustmpc.system.units import with_unit_diagonal

# Two values this near, relatively, differ only by rounding, as when Qf is another solver's P.
ROUNDING = 1e-9


def require_plain(system: LinearSystem) -> None:
    """Raise unless the plant has Qf = P, no limits, no steady input, and no push but w."""
    require_plant(system)
    size = with_unit_diagonal(system.P)[1]
    known_push = system.A @ system.reference - system.reference + system.drift
    terms = np.abs(system.A) @ np.abs(system.reference) + np.abs(system.drift)
    faults = {
        "has input limits; leave out u_min and u_max": system.has_input_limits,
        "has state limits; leave out x_min and x_max": system.has_state_limits,
        "weighs the input around a steady value; leave out steady_input": system.steady_input,
        "has a terminal weight other than P; leave out Qf": (
            np.abs(system.Qf - system.P) > ROUNDING * np.outer(size, size)
        ).any(),
        "does not rest at its set-point; leave out drift and reference": (
            np.abs(known_push) > 1e-14 * terms
        ).any(),
    }
    for fault, found in faults.items():
        if found:
            raise PlantError(f"this result is not proved for a plant that {fault}")
