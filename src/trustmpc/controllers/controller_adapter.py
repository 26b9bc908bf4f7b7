"""Laws that ask a controller written in Python for each input."""

import copy
import inspect
from typing import Any, Protocol

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array
from trustmpc.compiled import Kept, Saved, flat, in_python, kernel
from trustmpc.compiled.algebra import copy as copy_into
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.horizon import USUAL_HORIZON, check_horizon
from trustmpc.errors import TrustMPCError
from trustmpc.saving.adapter import ControllerState
from trustmpc.stepping import Law, Loop, Status, StepContext, Transition
from trustmpc.system import LinearSystem


class PlainController(Protocol):
    """The least that a user's controller needs.

    It may also have `horizon` (default 24), `trust`, `reset()` and `resume()`, and its `step` may
    take the keywords `reference`, `applied`, `actual` and `price`. For an `OutputSystem` it is
    given the sensors' readings, with the estimate in place of any that is missing.
    """

    system: LinearSystem

    def step(self, x: Any, forecast: Any, /) -> Any: ...


class ControllerAdapter(ControllerState, Law):
    """Asks a plain Python controller for each input."""

    saved = Saved("adapter", own_trust="trust", loop="controller")
    shared_by_copies = ("as_given",)

    x: Vector
    u: Vector
    forecast: Matrix
    rows: int
    status: int
    applied: Kept[Vector]
    running: Kept[bool]
    own_trust: Kept[Vector]
    """`trust` again: no part inside keeps it."""

    def __init__(self, controller: PlainController) -> None:
        system = controller.system
        horizon = check_horizon(system, getattr(controller, "horizon", USUAL_HORIZON))
        super().__init__(system, horizon, learns=True)
        self.controller: Any = copy.deepcopy(controller)
        self.as_given, self.own_trust, self.status = controller, self.trust, Status.OK
        self.keywords = set(inspect.signature(controller.step).parameters)
        self.x, self.u, self.applied = np.zeros(system.p), np.zeros(system.m), np.zeros(system.m)
        self.forecast, self.rows, self.running = np.zeros((horizon, system.k)), 0, False

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        self.rows = min(len(forecast), self.horizon)
        copy_into(flat(forecast[: self.rows]), flat(self.forecast))
        copy_into(x[: len(self.x)], self.x)
        now.add_noise(self.x)
        self.ask(now)
        copy_into(self.u, u)
        return self.status

    @in_python
    def ask(self, now: StepContext) -> None:
        self.call_step(self.forecast[: self.rows].copy(), self.options(now))

    def options(self, now: StepContext) -> dict[str, Any]:
        """Return the keywords to call `step` with."""
        options = {}
        if now.reference_rows:
            if "reference" not in self.keywords:
                raise TrustMPCError("this controller's step needs a `reference` keyword to get one")
            options["reference"] = now.reference[: now.reference_rows, : len(self.x)].copy()
        if self.running and "applied" in self.keywords:
            options["applied"] = self.applied.copy()
        if "actual" in self.keywords and not np.isnan(now.actual).all():
            options["actual"] = now.actual + self.controller.system.nominal
        if "price" in self.keywords and now.priced:
            options["price"] = now.price.copy()
        return options

    def call_step(self, forecast: Any, options: dict[str, Any]) -> None:
        u = self.controller.step(self.x.copy(), forecast if self.rows else None, **options)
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


class SubclassAdapter(ControllerAdapter):
    """Asks a subclass of a built-in controller that has its own `step`.

    Whatever that `step` takes, the loop behind it is told the time and what a guard played, and
    its expectations and promises are passed on.
    """

    loop: Loop

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.loop = self.controller.loop
        self.corrected = self.loop.law.corrected
        if inspect.getfullargspec(controller.step).varkw:
            self.keywords |= {"reference", "observation"}

    @in_python
    def ask(self, now: StepContext) -> None:
        inner, options = self.loop, self.options(now)
        if self.running and (self.applied != self.u).any():
            inner.last.u[:] = self.applied
        else:
            options.pop("applied", None)  # Left alone, it must do just what it would do live.
        if now.observation is not None and "observation" in self.keywords:
            options["observation"] = now.observation
        inner.now.step = now.step
        if "actual" not in options and not np.isnan(now.actual).all():
            inner.take_actual(now.actual + inner.nominal)
        if "price" not in options and now.priced:
            inner.take_price(now.price)
        self.x[: len(now.residual)][~np.isfinite(now.residual)] = np.nan  # It has a filter too.
        forecast: Any = self.forecast[: self.rows].copy()
        if panel := self.controller._panel:
            blocks = np.hsplit(now.sources[: self.rows], panel.layout.count)
            forecast = panel.layout.named(np.array(blocks))
        self.call_step(forecast, options)
        # Only the outermost loop knows whether the input that is played lies at a limit.
        self.status = inner.status & ~Status.INPUT_LIMIT.value

    @property
    def inner(self) -> Law:
        return self.loop.law
