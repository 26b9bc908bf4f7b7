"""The outermost part of a battery's controller: it reads the feeds and keeps the time."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.billing import GridMeter
from trustmpc.battery.law import Law, StepContext
from trustmpc.battery.model import (
    CHARGE_TO,
    SELL_TO,
    Model,
    after_rest,
    is_known,
    known_or_nan,
    new_action,
    next_stored,
    self_consume,
    trading_levels,
)
from trustmpc.battery.scales import ScaleCheck
from trustmpc.battery.site import Battery
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, copy
from trustmpc.stepping import Status
from trustmpc.tariffs import Tariff, TariffClock


class Loop(Part):
    """Checks each step's inputs, calls the law, and follows the site's meter."""

    saved = Saved("battery")

    law: Law
    model: Model
    """The battery as it was stated."""
    clock: TariffClock
    meter: GridMeter
    scales: ScaleCheck
    now: StepContext
    stored: Kept[float]
    """At the start of the latest step. NaN before the first."""
    action: Kept[Vector]
    levels: Vector
    """The action as four levels, with its rate taken into account."""
    status: Kept[int]
    skipped: Kept[int]
    """Steps skipped since the latest. The law hears of them at the next."""

    def __init__(self, site: Battery, law: Law, tariff: Tariff | None) -> None:
        self.clock, self.meter = TariffClock(tariff, site.dt, law.horizon), GridMeter(site, tariff)
        self.model, self.scales = Model(site), ScaleCheck(site, strict=len(self.meter.played) > 0)
        self.law, sources = law, max(len(law.sources()), 1)
        self.now = StepContext(law.horizon, sources, self.clock.calendar, self.meter.peaks)
        self.stored, self.levels, self.status = np.nan, np.zeros(4), 0
        self.action, self.skipped = new_action(), 0

    @kernel
    def step(
        self, stored: float, buy: Vector, sell: Vector, forecast: Matrix, load: float, solar: float
    ) -> None:
        """Write `action`. `load` and `solar` are those of the step just ended, or NaN."""
        now, model, status = self.now, self.model, Status.OK.value
        skipped, self.skipped = self.skipped, 0
        if skipped:
            now.step += skipped
            now.actual[0] = now.actual[1] = np.nan
            self.law.resume(skipped)
        else:
            self.learn(load, solar, 0)
        now.reading = known_or_nan(stored)
        if not is_known(stored):
            stored, status = self.modelled_stored(), Status.MEASUREMENT_MISSING.value
        self.stored = clamp(stored, 0.0, model.capacity)
        now.read(buy, sell, forecast)
        if self.scales.screen(now.buy, now.sell):
            status |= Status.FEED_REJECTED.value
        now.peaks.open(now.calendar, now.step)
        if self.meter.tiers.count:
            self.meter.tiers.reprice(now.calendar, now.step, now.buy, now.sell)
        self_consume(model, self.action)
        self.status = status | self.law.propose(now, self.stored, self.action)
        self.meter.play(now.step, self.stored, self.action)
        copy(self.action[:4], self.levels)
        rested = after_rest(model, self.stored)
        self.levels[CHARGE_TO], self.levels[SELL_TO] = trading_levels(model, rested, self.action)
        now.actual[0] = now.actual[1] = np.nan
        now.step += 1
        if skipped:
            self.learn(load, solar, 1)

    @kernel
    def learn(self, load: float, solar: float, ago: int) -> None:
        is_usable = is_known(load) and is_known(solar) and ago < self.now.step
        if is_usable and self.scales.accepts(load, solar):
            self.law.learn(load, solar, ago)
            self.meter.report(ago, load - solar)
            self.meter.settle(self.law.model, self.now.calendar)
            if ago == 0:
                self.now.actual[0], self.now.actual[1] = load, solar

    @kernel
    def modelled_stored(self) -> float:
        """Return the model's estimate of the stored energy, for when the reading is missing."""
        model, net = self.model, self.now.actual[0] - self.now.actual[1]
        if not is_known(self.stored):
            return model.minimum
        return next_stored(
            model, self.stored, self.action, net * model.hours if net == net else 0.0
        )

    @kernel
    def resume(self, skipped: int) -> None:
        self.skipped += skipped
        if not skipped:
            self.law.resume(0)
