"""Put one controller inside another."""

from trustmpc.controllers.controller import Controller
from trustmpc.errors import TrustMPCError
from trustmpc.stepping import Law, Regulator
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import first_difference


def law_of(controller: Controller, system: LinearSystem) -> Law:
    """Return a copy of a controller's law, ready to start an episode inside another controller."""
    if name := first_difference(system, controller.system, "A", "B", "E", "nominal", "drift"):
        raise TrustMPCError(
            f"the two controllers are for plants with different {name}; build both for one"
        )
    twin = controller.copy()
    twin.resume()
    return twin.loop.law


def baseline_law(baseline: Controller | None, system: LinearSystem, horizon: int) -> Law:
    """Return the same for a baseline, which is LQR unless one is given."""
    return Regulator(system, horizon) if baseline is None else law_of(baseline, system)
