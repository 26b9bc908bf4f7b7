"""Put one controller inside another, also one that a user wrote in plain Python."""

from collections.abc import Callable
from typing import Any, TypeAlias

from trustmpc.controllers.controller import Controller
from trustmpc.controllers.controller_adapter import (
    ControllerAdapter,
    PlainController,
    SubclassAdapter,
)
from trustmpc.errors import TrustMPCError
from trustmpc.stepping import Law, Regulator
from trustmpc.system import LinearSystem
from trustmpc.system.linear_system import first_difference

AnyController: TypeAlias = Controller | PlainController


class Custom(Controller):
    """A private copy of a plain Python controller, with all that a `Controller` offers."""

    def __init__(self, controller: PlainController) -> None:
        law: ControllerAdapter
        if isinstance(controller, Controller):
            law = SubclassAdapter(controller)
        else:
            law = ControllerAdapter(controller)
        super().__init__(controller.system, law, controller=controller)
        if isinstance(law, SubclassAdapter):
            self.loop.now.step = law.loop.now.step

    def resume(self, *, skipped: int = 0) -> None:
        if not self.loop.estimator.running:
            self.loop.law.restart()  # The controller may have run before it was wrapped.
        super().resume(skipped=skipped)


class Wrapper(Controller):
    """Plays `combine(system, advice, baseline)`, on copies of the laws of two controllers.

    The two are the settings `controller` and `baseline`. It goes on from the first one's step.
    """

    def __init__(self, combine: Callable[[LinearSystem, Law, Law], Law], **settings: Any) -> None:
        controller = settings["controller"] = own_copy(settings["controller"])
        if settings["baseline"] is not None:
            settings["baseline"] = own_copy(settings["baseline"])
        system = controller.system
        advice = law_of(controller, system)
        baseline = baseline_law(settings["baseline"], system, advice.horizon)
        super().__init__(system, combine(system, advice, baseline), **settings)
        self.loop.now.step = controller.loop.now.step


def as_controller(controller: AnyController) -> Controller:
    """Return a built-in controller as it is, and wrap any other."""
    if isinstance(controller, Controller) and type(controller).step is Controller.step:
        return controller
    if isinstance(controller, type) or not (
        hasattr(controller, "step") and hasattr(controller, "system")
    ):
        raise TrustMPCError(
            f"{controller!r} is not a controller; pass one such as LQR(system), any object with "
            "`system` and `step(x, forecast)`, or Policy(system, function)"
        )
    return Custom(controller)


def own_copy(controller: AnyController) -> Controller:
    """Return a `Controller` that can be stepped without changing the one given."""
    return as_controller(controller).copy()


def unwrap(controller: Controller) -> AnyController:
    """Return the user's own object if `as_controller` wrapped one, else the controller."""
    law = controller.loop.law
    return law.controller if isinstance(law, ControllerAdapter) else controller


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
