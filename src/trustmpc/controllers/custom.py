"""Controllers that users write in plain Python."""

import copy
import inspect
from typing import Any, Protocol, TypeAlias

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, flat, in_python, kernel
from trustmpc.compiled.algebra import copy as copy_into
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.settings import check_horizon
from trustmpc.errors import TrustMPCError
from trustmpc.stepping import Law, Moment, Status, Transition
from trustmpc.system import LinearSystem
from trustmpc.system.checks import as_array


class PlainController(Protocol):
    """The least that a user's controller needs.

    It may also have `horizon` (default 24), `trust`, `reset()` and `resume()`, and its `step` may
    take the keywords `reference` and `applied`.
    """

    system: LinearSystem

    def step(self, x: Any, forecast: Any, /) -> Any: ...


AnyController: TypeAlias = Controller | PlainController


class Delegated(Law):
    """Asks a plain Python controller for each input."""

    shared_by_copies = ("as_given",)

    x: Vector
    u: Vector
    forecast: Matrix
    rows: int
    applied: Kept[Vector]
    running: Kept[bool]
    own_trust: Kept[Vector]
    """`trust` again: no part inside keeps it."""

    def __init__(self, controller: PlainController) -> None:
        system = controller.system
        horizon = check_horizon(system, getattr(controller, "horizon", 24))
        super().__init__(system, horizon, learns=True)
        self.controller: Any = copy.deepcopy(controller)
        self.as_given, self.own_trust = controller, self.trust
        self.keywords = set(inspect.signature(controller.step).parameters)
        self.x, self.u, self.applied = np.zeros(system.n), np.zeros(system.m), np.zeros(system.m)
        self.forecast, self.rows, self.running = np.zeros((horizon, system.k)), 0, False

    @kernel
    def propose(self, now: Moment, x: Vector, forecast: Matrix, u: Vector) -> int:
        self.rows = min(len(forecast), self.horizon)
        copy_into(flat(forecast[: self.rows]), flat(self.forecast))
        copy_into(x, self.x)
        self.ask(now)
        copy_into(self.u, u)
        return Status.OK.value

    @in_python
    def ask(self, now: Moment) -> None:
        options = {}
        if now.reference_rows:
            if "reference" not in self.keywords:
                raise TrustMPCError("this controller's step needs a `reference` keyword to get one")
            options["reference"] = now.reference[: now.reference_rows].copy()
        if self.running and "applied" in self.keywords:
            options["applied"] = self.applied.copy()
        forecast = self.forecast[: self.rows].copy() if self.rows else None
        u = self.controller.step(self.x.copy(), forecast, **options)
        self.u[:] = as_array("the result of step", u, self.u.shape, allow_nan=True, allow_inf=True)
        self.trust[:] = getattr(self.controller, "trust", 0.0)

    @kernel
    def observe(self, last: Transition) -> None:
        copy_into(last.u, self.applied)
        self.running = True

    @kernel
    def restart(self) -> None:
        self.running = False
        self.pass_on_restart()

    @in_python
    def pass_on_restart(self) -> None:
        if hasattr(self.controller, "resume"):
            self.controller.resume()

    def reset(self) -> None:
        super().reset()
        if hasattr(self.controller, "reset"):
            self.controller.reset()


class Custom(Controller):
    """A private copy of a plain Python controller, with all that a `Controller` offers."""

    def __init__(self, controller: PlainController) -> None:
        super().__init__(controller.system, Delegated(controller), controller=controller)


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


def unwrap(controller: Controller) -> AnyController:
    """Return the user's own object if `as_controller` wrapped one, else the controller."""
    law = controller.loop.law
    return law.controller if isinstance(law, Delegated) else controller
