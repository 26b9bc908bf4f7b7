"""Scenarios of the net load, made from past days: an analog ensemble. Powers are in kW.

A peak depends on how high the load gets and on how long it stays there. Quantiles of errors keep
neither, and real days keep both. So scenario k is the load of k + 1 days ago, plus a shift:

    shift = skill x (forecast - past forecast) + (1 - skill) x fading x difference.

`difference` is how far today has lately run above that day, and `fading` falls with the lead. A
negative shift is multiplied by the skill once more. With a perfect forecast the skill is 1, and
every scenario is the forecast. A day's weight is higher the more it resembles today.
"""

import math

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.site import Battery
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import fill, inner_loop
from trustmpc.compiled.running import WILD, is_wild, running_peak, running_scale

DAYS = 32
# Three decay factors for one hour. FADING is that of today's difference from a past day, along the
# horizon. RECENT is that of the running mean of this difference, and MATCHING of its mean square.
FADING = 0.8
RECENT = 0.25
MATCHING = 0.5
COMPARED_HOURS = 5
# A day's weight is exp(-age / AGE_DAYS) / (LIKENESS + its distance / the mean distance)^2.
AGE_DAYS = 20.0
LIKENESS = 0.2
SKILL_DAYS = 7.0


class Analogs(Part):
    saved = Saved("analogs")

    hours: float
    power: float
    step: Kept[int]
    """The latest that scenarios were asked for."""
    opened: Kept[int]
    """The first step that has no place in `loads` yet."""
    newest: Kept[int]
    samples: Kept[int]
    """The latest step with an actual, and the number of such steps."""
    latest: Kept[float]
    largest: Kept[float]
    """The latest load, and the largest recent one."""
    loads: Kept[Matrix]
    """A row for each time of day, newest first. A missing load is that of the day before."""
    forecasts: Kept[Matrix]
    """What was predicted for each of `loads` when it came into the horizon."""
    pending: Kept[Vector]
    """The same for the steps to come, by time of day."""
    error: Kept[float]
    change: Kept[float]
    """The root mean square error of the forecast, and that of repeating the day before."""
    difference: Vector
    distance: Vector
    past_error: Vector
    """For each past day, running means over the last hours.

    They are of today's load minus that day's, of its square, and of that day's forecast error.
    """
    paths: Matrix
    """The scenarios, shape (leads, DAYS)."""
    weights: Vector

    def __init__(self, site: Battery, horizon: int) -> None:
        day, self.power, self.largest = site.steps_per_day, site.power, 0.0
        self.hours, self.step, self.opened, self.newest, self.samples = site.hours, 0, 0, -1, 0
        self.loads, self.forecasts = (np.full((day, DAYS + 1), np.nan) for _ in range(2))
        self.pending, self.paths = np.full(day, np.nan), np.zeros((min(horizon, day), DAYS))
        self.difference, self.distance, self.past_error = (np.zeros(DAYS) for _ in range(3))
        self.latest, self.error, self.change, self.weights = 0.0, 0.0, 0.0, np.zeros(DAYS)

    @kernel
    def days(self) -> int:
        """Return how many past days there are, counting one that has begun."""
        return min(-(-self.samples // len(self.loads)), DAYS)

    @kernel
    def skill(self) -> float:
        """Return the forecast's skill score against repeating the day before, in [0, 1]."""
        return max(1.0 - self.error / self.change, 0.0) if self.change else 0.0

    @kernel
    def open_until(self, end: int) -> None:
        """Make column 0 of `loads` ready for each step before `end`, by shifting the older days."""
        for step in range(max(self.opened, end - self.loads.size), end):
            phase = step % len(self.loads)
            loads = self.loads[phase]
            forecasts, pending = self.forecasts[phase], self.pending[phase]
            # Skill is scored a day late, when the load will no longer be revised.
            samples, gain = self.samples - 2 * len(self.loads), 1 / (SKILL_DAYS * len(self.loads))
            if samples > 0:
                self.error = running_scale(self.error, loads[0] - forecasts[0], samples, gain)
                self.change = running_scale(self.change, loads[0] - loads[1], samples, gain)
            for k in range(DAYS, 0, -1):
                loads[k], forecasts[k] = loads[k - 1], forecasts[k - 1]
            forecasts[0], self.pending[phase] = pending if pending == pending else loads[0], np.nan
        self.opened = max(self.opened, end)

    @kernel
    def learn(self, net: float, ago: int) -> None:
        step, day = self.step - ago, len(self.loads)
        wild = is_wild(net, self.largest + self.power, self.samples, WILD)
        self.largest = running_peak(self.largest, net, wild)
        if wild or ago >= day:
            return
        self.open_until(step + 1)
        loads, forecasts = self.loads[step % day], self.forecasts[step % day]
        if loads[0] != loads[0]:
            fill(loads, net)
            fill(forecasts, net)
        loads[0] = net
        if step >= self.newest:
            self.samples, self.newest, self.latest = self.samples + (step > self.newest), step, net

    @kernel
    def compare_recent_hours(self) -> None:
        """Write `difference`, `distance` and `past_error`, as exponential means."""
        difference, distance, past_error = self.difference, self.distance, self.past_error
        fast, slow, day = 1.0 - RECENT**self.hours, 1.0 - MATCHING**self.hours, len(self.loads)
        for means in (difference, distance, past_error):
            fill(means, 0.0)
        first = max(self.newest - int(COMPARED_HOURS / self.hours), self.opened - day, 0)
        for step in range(first, self.newest + 1):
            loads, forecasts = self.loads[step % day], self.forecasts[step % day]
            for k in range(DAYS if loads[0] == loads[0] else 0):
                above = loads[0] - loads[k + 1]
                difference[k] += fast * (above - difference[k])
                distance[k] += slow * (above * above - distance[k])
                past_error[k] += fast * (loads[k + 1] - forecasts[k + 1] - past_error[k])

    @kernel
    def predict(self, step: int, forecast: Vector) -> None:
        """Write `paths` and `weights`, given the forecast for each lead from this step."""
        paths, weights, day = self.paths, self.weights, len(self.loads)
        self.pending[(step + len(paths) - 1) % day] = forecast[len(paths) - 1]
        skill, fading = self.skill(), FADING**self.hours
        remaining = fading ** max(step - self.newest - 1, 0)
        difference, past_error = self.difference, self.past_error
        self.compare_recent_hours()
        fill(weights, 0.0)
        for lead in range(len(paths)):
            phase, path, remaining = (step + lead) % day, paths[lead], remaining * fading
            loads, forecasts, expected = self.loads[phase], self.forecasts[phase], forecast[lead]
            if loads[0] != loads[0]:
                fill(path, self.latest)
                continue
            for k in range(DAYS):
                # Today's forecast has been corrected for its recent error. To compare like with
                # like, the past forecast is corrected for that day's.
                forecast_change = expected - (forecasts[k] + remaining * past_error[k])
                shift = skill * forecast_change + (1.0 - skill) * remaining * difference[k]
                # A load that starts low may still end high, so a fall needs more evidence.
                path[k] = loads[k] + max(shift, skill * shift)
                weights[k] += (1.0 - fading) * remaining * forecast_change * forecast_change
        weigh(weights, self.distance, max(self.days(), 1))

    @kernel
    def high_load(self) -> float:
        """Return the mean of the scenarios in this step, plus their standard deviation."""
        mean = square = 0.0
        for k in range(DAYS):
            mean += self.weights[k] * self.paths[0, k]
            square += self.weights[k] * self.paths[0, k] ** 2
        return mean + math.sqrt(max(square - mean * mean, 0.0))


@inner_loop
def weigh(weights: Vector, recent: Vector, days: int) -> None:
    """Turn each day's distance from the forecast, plus its recent distance, into its weight."""
    mean, total, recency = 1e-300, 0.0, 1.0
    for k in range(days):
        weights[k] += recent[k]
        mean += weights[k] / days
    for k in range(DAYS):
        weights[k] = recency / (LIKENESS + weights[k] / mean) ** 2 if k < days else 0.0
        total, recency = total + weights[k], recency * math.exp(-1.0 / AGE_DAYS)
    for k in range(DAYS):
        weights[k] /= total
