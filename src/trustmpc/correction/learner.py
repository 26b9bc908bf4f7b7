"""The compiled corrector."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import dot, fill
from trustmpc.correction.past import Past
from trustmpc.correction.predictor import Predictor
from trustmpc.correction.screen import Screen
from trustmpc.correction.spikes import SpikeFilter
from trustmpc.correction.units import LARGEST, Units

# The columns of the table of paths. Each regression uses a run of them, so their order matters.
FORECAST, FORECAST_SLOPE, FORECAST_BEND = 0, 1, 2
ERROR_LEVEL, ACTUAL_LEVEL, ACTUAL_PERIODIC, ERROR_PERIODIC, END = 3, 7, 11, 16, 21

# The trust that regressions start from.
PRIOR_TRUST = 0.3
# However exact the predictions have been, a miss below this share of the peak is no outlier.
RESOLUTION = 0.01


class Learner(Part):
    """Predicts each channel twice: from its own past, and from that together with the forecast.

    The first prediction is used wherever the forecast is missing or rejected, and competes with
    the second everywhere else. Channels are learned separately, in time linear in their number.
    """

    saved = Saved("", actuals="actuals", errors="errors", advised="advised", unadvised="unadvised")

    mean: Matrix
    slopes: Matrix
    rejected: bool
    units: Units
    screen: Screen
    spikes: SpikeFilter
    actuals: Past
    errors: Past
    """Of actual - forecast."""
    unadvised: Predictor
    advised: Predictor
    step: Kept[int]
    from_past: Kept[Vector]
    """The unadvised prediction of the coming actuals."""
    paths: Matrix
    own: Vector
    joint: Vector
    every_lead: Vector
    cleaned: Vector

    def __init__(self, count: int, horizon: int, period: int | None) -> None:
        self.mean, self.slopes = np.zeros((horizon, count)), np.zeros((count, horizon))
        self.units = Units(count, horizon)
        self.screen, self.spikes = Screen(count, horizon), SpikeFilter(count)
        self.actuals, self.errors = Past(count, period or 0), Past(count, period or 0)

        # The unadvised prediction goes into one more column, after the paths.
        end = END if period else ACTUAL_PERIODIC
        own = range(ACTUAL_LEVEL, min(end, ERROR_PERIODIC))
        own_sizes = sorted({ACTUAL_PERIODIC - ACTUAL_LEVEL, len(own)})
        self.unadvised = Predictor(count, horizon, own, own_sizes, [], 0.0)
        sizes = sorted({1, ACTUAL_PERIODIC, end})
        self.advised = Predictor(
            count, horizon, range(end + 1), sizes, [FORECAST, end], PRIOR_TRUST
        )

        self.step, self.from_past = 0, np.zeros(count)
        self.paths, self.every_lead = np.zeros((horizon, end + 1)), np.ones(horizon)
        self.own, self.joint, self.cleaned = np.zeros(horizon), np.zeros(horizon), np.zeros(count)

    @kernel
    def predict(self, step: int, forecast: Matrix, known: Matrix) -> None:
        paths, own, joint = self.paths, self.own, self.joint
        self.step, rejected = step, False
        for c in range(len(self.cleaned)):
            self.units.convert(c, forecast)
            rejected |= self.screen.check(c, self.units.path, known)
            self.write_paths(c)
            self.unadvised.predict(c, paths, self.every_lead, own)
            for lead in range(len(paths)):
                paths[lead, paths.shape[1] - 1] = own[lead]
            self.advised.predict(c, paths, self.screen.teachable[c], joint)

            usable = self.screen.usable[c]
            for lead in range(len(paths)):
                self.mean[lead, c] = joint[lead] if usable[lead] else own[lead]
                self.slopes[c, lead] = self.units.scale[c] * self.advised.first_weights[lead]
            self.from_past[c] = own[0]
        self.rejected = rejected

    @kernel
    def write_paths(self, c: int) -> None:
        paths, forecast, usable = self.paths, self.units.path, self.screen.usable[c]
        for lead in range(len(paths)):
            value = forecast[lead, c] if usable[lead] else 0.0
            earlier = forecast[lead - 1, c] if lead > 0 and usable[lead - 1] else value
            later = forecast[lead + 1, c] if lead + 1 < len(paths) and usable[lead + 1] else value
            paths[lead, FORECAST] = value
            paths[lead, FORECAST_SLOPE] = later - earlier
            paths[lead, FORECAST_BEND] = later - 2.0 * value + earlier
        self.errors.write_level_paths(c, paths, ERROR_LEVEL)
        self.actuals.write_level_paths(c, paths, ACTUAL_LEVEL)
        if self.actuals.period:
            self.actuals.write_periodic_paths(c, self.step, paths, ACTUAL_PERIODIC)
            self.errors.write_periodic_paths(c, self.step, paths, ERROR_PERIODIC)

    @kernel
    def learn(self, actual: Vector, forecast: Vector, known: Vector) -> None:
        if dot(actual, actual) < LARGEST**2:
            for c in range(len(actual)):
                self.cleaned[c] = self.learn_channel(c, actual[c], forecast[c], known[c])
        else:
            for c in range(len(actual)):
                self.unadvised.learn(c, np.nan, 0.0)
                self.advised.learn(c, np.nan, 0.0)
                self.actuals.assume(c, self.step, self.from_past[c])
                self.errors.forget_last(c, self.step)
        self.unadvised.clock += 1
        self.advised.clock += 1

    @kernel
    def learn_channel(self, c: int, actual: float, given: float, known: float) -> float:
        """Learn from one actual, and return it without any spike."""
        screen, forecast = self.screen, self.units.path[0, c]
        resolution = RESOLUTION * screen.peak[c]
        self.unadvised.learn(c, actual, resolution)
        self.advised.learn(c, actual, resolution)

        advised = known > 0.0 and screen.judge(c, forecast, actual)
        from_forecast = forecast + self.errors.last[c] if advised else np.nan
        value = self.spikes.clean(c, actual, self.from_past[c], from_forecast, resolution)
        if known:
            wild = not screen.teachable[c, 0]
            self.units.learn(c, given, actual, wild, screen.samples[c])
        screen.add(c, value)
        self.actuals.add(c, self.step, value, self.spikes.jump)
        if advised:
            self.errors.add(c, self.step, value - forecast, self.spikes.jump)
        else:
            self.errors.forget_last(c, self.step)
        return value

    @kernel
    def restart(self) -> None:
        self.unadvised.restart()
        self.advised.restart()
        fill(self.spikes.side, 0.0)
        for c in range(len(self.cleaned)):
            self.actuals.forget_last(c, self.step)
