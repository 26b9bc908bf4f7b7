"""The compiled loop of a backtest."""

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import advance, combine, copy
from trustmpc.controllers import Controller
from trustmpc.controllers.nesting import unwrap
from trustmpc.controllers.policy import require_advice
from trustmpc.correction import Sources
from trustmpc.evaluation.history import History
from trustmpc.evaluation.run import Run
from trustmpc.guarding import Balance, guard_of
from trustmpc.stepping import Loop
from trustmpc.timeline.alignment import as_windows
from trustmpc.trust.panel import SourcePanel


class Simulator(Part):
    """Closes the loop around the linear plant, through the same kernel that `step` calls."""

    loop: Loop
    balance: Balance
    nominal: Vector
    A: Matrix
    B: Matrix
    drift: Vector
    w: Matrix
    noise: Matrix
    price: Matrix
    actual: Matrix
    """What the controller is told of each step once it has ended. These three may have no rows."""
    reading: Vector
    measured: Integers
    """0 for a step whose actual was interpolated, and 1 for the others."""
    reference: Matrix
    forecast: Matrix
    """This and the next two are from `as_windows`."""
    rows: int
    stride: int
    panel: SourcePanel
    has_sources: bool
    """If so, the forecast has them side by side, and reaches the loop through the panel."""
    states: Matrix
    inputs: Matrix
    trust: Matrix
    corrected_forecast: Matrix
    status: Integers
    credit: Vector
    """These six are the records of a `Run`."""

    def __init__(self, controller: Controller, history: History) -> None:
        loop, panel = controller.loop, controller._panel
        system, forecast, steps = history.system, history.forecast, len(history.actual)
        guard = guard_of(loop.law)
        self.loop, self.balance = loop, guard.budget if guard else Balance()
        self.nominal, self.w = system.nominal, history.w
        self.A, self.B, self.drift = history.plant.A, history.plant.B, history.plant.drift
        self.noise, self.reading = history.noise, np.zeros(system.p)
        self.price = np.empty((0, system.m)) if history.price is None else history.price
        told = getattr(system, "measured", np.zeros(system.k))
        self.actual = np.where(told, history.actual, np.nan) if told.any() else np.empty((0, 0))
        self.measured = history.measured.astype(np.int64)
        self.reference = np.empty((0, system.n)) if history.reference is None else history.reference
        self.panel, self.has_sources = panel or SourcePanel(Sources(None, system.k), 0), bool(panel)
        if panel:
            forecast = panel.layout.stack_history(history.sources or forecast, loop.law.horizon)
        width = self.panel.layout.width
        self.forecast, self.rows, self.stride = as_windows(forecast, loop.law.horizon, width)
        self.states = np.empty((steps + 1, history.plant.n))
        self.states[0] = history.x0
        self.inputs, self.trust = np.empty((steps, system.m)), np.empty((steps, system.k))
        self.corrected_forecast = np.empty((steps, system.k))
        self.status, self.credit = np.empty(steps, np.int64), np.empty(steps)

    @kernel
    def run(self, start: int, stop: int) -> None:
        loop, states = self.loop, self.states
        for t in range(start, stop):
            first, rows = t * self.stride, min(self.rows, len(self.w) - t)
            forecast = self.forecast[first : first + rows]
            if self.has_sources:
                forecast = self.panel.mean[: self.panel.take(forecast)]
            reading = states[t, : len(self.reading)]
            if len(self.noise):
                combine(reading, 1.0, self.noise[t], self.reading)
                reading = self.reading
            if len(self.actual) and t:
                loop.take_actual(self.actual[t - 1])
            if len(self.price):
                loop.take_price(self.price[t:])
            loop.step(reading, forecast, self.reference[t:])
            self.record(t)
            if not self.measured[t]:
                loop.disregard()
            following = states[t + 1]
            advance(self.A, states[t], self.B, loop.last.u, self.drift, following)
            combine(following, 1.0, self.w[t], following)

    @kernel
    def record(self, t: int) -> None:
        law = self.loop.law
        copy(self.loop.last.u, self.inputs[t])
        for c in range(len(self.nominal)):
            self.trust[t, c] = law.trust[c]
            self.corrected_forecast[t, c] = law.corrected[0, c] + self.nominal[c]
        self.status[t], self.credit[t] = self.loop.status, self.balance.credit

    def finish(self, controller: Controller, history: History, last: int) -> Run:
        """Return the run up to state number `last`. What comes later is NaN."""
        records = self.states, self.inputs, self.trust, self.corrected_forecast
        for record in (*records, self.credit):
            record[last + 1 :] = np.nan
        self.status[last + 1 :] = 0
        require_advice(controller, self.status[: last + 1])
        self.loop.pause(self.states[last, : history.system.p])
        return Run(unwrap(controller), history, *records, self.status, self.credit)
