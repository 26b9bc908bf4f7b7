"""What the controllers of plants and of batteries tell in different ways."""

from typing import Any

import numpy as np


def runs_battery(controller: Any) -> bool:
    return hasattr(controller, "site")  # Asking for its class would import the package.


def plant_of(controller: Any) -> Any:
    """Return its battery or its plant, or None if it has neither, as a `Corrector`."""
    return controller.site if runs_battery(controller) else getattr(controller, "system", None)


def steps_of(controller: Any) -> int:
    """Return how many steps a controller has begun or skipped, which is the number of its next."""
    return int(controller.steps if runs_battery(controller) else controller.loop.now.step)


def sources_of(controller: Any) -> tuple[str, ...]:
    sources = controller.sources
    if isinstance(sources, np.ndarray):  # A `Pipeline` means other sources by that name.
        return sources_of(controller.settings["controller"])
    return tuple(sources or ())


def widths_of(controller: Any) -> dict[str, tuple[int, ...]]:
    """Return the fields of a controller's messages, with how many numbers a step may have."""
    if runs_battery(controller):
        return {"state": (1,), "forecast": (2, 1), "actual": (2, 1), "buy": (1,), "sell": (1,)}
    system = controller.system
    read, channels, inputs = (system.p,), (system.k,), (system.m,)
    of_channels = {"forecast": channels, "actual": channels}
    return {"state": read, **of_channels, "applied": inputs, "reference": read, "price": inputs}
