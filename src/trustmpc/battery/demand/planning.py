"""What every way of planning under demand charges shares. Powers are in kW."""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.battery.demand.analogs import Analogs
from trustmpc.battery.demand.outlook import NOVELTY, Outlook, interpolate
from trustmpc.battery.law import StepContext
from trustmpc.battery.model import Model
from trustmpc.battery.planner import PATHS, Planner
from trustmpc.battery.prices import Prices
from trustmpc.battery.site import Battery
from trustmpc.compiled import Part, kernel
from trustmpc.tariffs import Peaks, Tariff

# The mean size of the noise on a scenario, as a share of the highest recent load, if the forecast
# has no skill. With a perfect one it is LEAST_NOISE.
NOISE = 0.06
LEAST_NOISE = 0.005


class EnergyPlanning(Part):
    """Runs the planner for the energy bill alone, as there is no demand charge."""

    @kernel
    def solve(
        self, now: StepContext, stored: float, solver: Planner, buy: Prices, sell: Prices
    ) -> float:
        """Solve the planner's problem, and return this step's import cap in kWh."""
        solver.solve()
        return np.inf

    @kernel
    def expected_charge(self, stored: float, action: Vector) -> float:
        """Return what an action in this step is expected to add to the demand charges.

        It is zero wherever a cap decides the peak, and not the action.
        """
        return 0.0

    @kernel
    def begin(self, step: int) -> None:
        """Move on to a step, whether or not it will have a plan."""

    @kernel
    def learn(self, net: float, ago: int) -> None:
        """Take the net load of the step `ago` before the latest."""


class PeakPlanning(EnergyPlanning):
    """Keeps scenarios of the load, and what a higher peak would cost."""

    model: Model
    analogs: Analogs
    outlook: Outlook
    low: Vector
    """For each charge, the import that costs nothing: the peak so far, or the outlook's target."""
    forecast: Vector
    noise: float
    """The mean size of the Laplace noise on a scenario, which allows for days unlike any."""

    def __init__(self, site: Battery, model: Model, horizon: int, tariff: Tariff) -> None:
        peaks = Peaks(tariff, site.dt)
        self.model, self.analogs = model, Analogs(site, horizon)
        self.outlook = Outlook(model, site.steps_per_day, peaks)
        self.low, self.forecast = np.zeros(peaks.count), np.zeros(len(self.analogs.paths))

    @kernel
    def begin(self, step: int) -> None:
        self.analogs.step = step
        self.analogs.open_until(step)

    @kernel
    def learn(self, net: float, ago: int) -> None:
        self.analogs.learn(net, ago)

    @kernel
    def look_ahead(self, now: StepContext, solver: Planner, buy: Prices, sell: Prices) -> None:
        """Write `low` and `noise`, and build the scenarios around the planner's median path."""
        analogs, outlook, forecast = self.analogs, self.outlook, self.forecast
        outlook.update(now, analogs, buy, sell)
        for c in range(len(self.low)):
            self.low[c] = max(now.peaks.free(c), outlook.target[c])
        for lead in range(len(forecast)):
            forecast[lead] = solver.net[lead, PATHS // 2] / self.model.hours
        analogs.predict(now.step, forecast)
        days = 1.0 + analogs.samples / len(analogs.loads)
        share = (NOISE + NOVELTY / days) * (1.0 - analogs.skill())
        self.noise = (LEAST_NOISE + share) * outlook.scale

    @kernel
    def charging_cap(self, now: StepContext, lead: int) -> float:
        """Return the import up to which the battery may charge from the grid at a lead.

        It is zero in a later period. That has no peak yet, so the battery should fill up before it.
        """
        cap, step = np.inf, now.step + lead
        for c in range(len(self.low)):
            if now.calendar.counts(step, c):
                cap = min(cap, self.low[c] if step < now.calendar.period_end(now.step, c) else 0.0)
        return cap

    @kernel
    def allowed(self, now: StepContext, cap: float) -> float:
        """Return the import in this step that keeps each open metering interval within a cap."""
        allowed = np.inf
        for c in range(len(self.low)):
            if now.calendar.counts(now.step, c):
                power = max(cap, self.low[c])
                allowed = min(allowed, now.peaks.allowed(now.calendar, now.step, c, power))
        return max(allowed, 0.0)

    @kernel
    def slope(self, now: StepContext, cap: float, stride: float) -> float:
        """Return the cost of each kW from `cap` to `cap + stride`, in the windows now open."""
        total, spacing = 0.0, self.outlook.spacing()
        for c in range(len(self.low)):
            if now.calendar.counts(now.step, c) and cap + stride > self.low[c]:
                costs, above = self.outlook.costs[c], max(cap, self.low[c]) - self.outlook.target[c]
                total += interpolate(costs, (above + stride) / spacing)
                total -= interpolate(costs, above / spacing)
        return total / stride
