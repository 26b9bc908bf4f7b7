"""Laws that plan: MPC on the forecast as it is, and `Adaptive` on a corrected one.

Each writes a few equally likely paths of the net load, which `Planner` turns into levels.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.climatology import Climatology
from trustmpc.battery.demand.capping import Capping
from trustmpc.battery.demand.planning import EnergyPlanning, PeakPlanning
from trustmpc.battery.demand.pricing import PeakPricing
from trustmpc.battery.law import Law, StepContext
from trustmpc.battery.model import CAP, is_known, self_consume
from trustmpc.battery.planner import PATHS, Planner
from trustmpc.battery.prices import Prices
from trustmpc.battery.site import Battery
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.correction import Learner, Spread
from trustmpc.saving.handover import hand_over
from trustmpc.stepping import Status
from trustmpc.tariffs import Tariff

# The paths are the quantiles 0.1, 0.3, ..., 0.9, each of which stands for a fifth of the outcomes.
QUANTILES = (np.arange(PATHS) + 0.5) / PATHS
# The chance that an error keeps its quantile for an hour. From 0.5 to 0.8 bills barely change.
PERSISTENCE = 0.7


class Planned(Law):
    """Plans on the paths of the net load that `write_paths` gives, or plays self-consumption."""

    saved = Saved("plan", buy="buy", sell="sell")

    buy: Prices
    sell: Prices
    solver: Planner
    planning: EnergyPlanning
    has_plan: bool

    def __init__(
        self, site: Battery, horizon: int, persistence: float, tariff: Tariff | None
    ) -> None:
        super().__init__(site, horizon)
        self.buy, self.sell = (Prices(horizon, site.steps_per_day) for _ in range(2))
        self.solver = Planner(self.model, self.buy.path, self.sell.path, persistence)
        if tariff is None or not tariff.demand:
            self.planning = EnergyPlanning()
        elif site.can("cap"):
            self.planning = Capping(site, self.model, horizon, tariff, trusting=not persistence)
        else:
            self.planning = PeakPricing(site, self.model, horizon, tariff)

    def planner(self) -> Planner | None:
        return self.solver if self.has_plan else None

    def reset(self) -> None:
        super().reset()
        self.has_plan = False

    def take_over(self, old: Self) -> None:
        """The past loads are saved under other names with a cap than without, but serve both."""
        if isinstance(old.planning, PeakPlanning) and isinstance(self.planning, PeakPlanning):
            hand_over(old.planning.analogs, self.planning.analogs, (), None)

    @kernel
    def write_paths(self, now: StepContext, net: Matrix) -> int:
        """Write net loads in kWh, or NaN at lead 0 if there are none. Return `Status` flags."""
        raise NotImplementedError

    @kernel
    def propose(self, now: StepContext, stored: float, action: Vector) -> int:
        self.buy.update(now.buy)
        self.sell.update(now.sell)
        self.planning.begin(now.step)
        status = now.forecast_status(self.horizon) | self.write_paths(now, self.solver.net)
        self.has_plan = now.is_priced() and is_known(self.solver.net[0, 0])
        if self.has_plan:
            action[CAP] = self.planning.solve(now, stored, self.solver, self.buy, self.sell)
            self.solver.choose(0, stored, action)
        else:
            self_consume(self.model, action)
        return status if now.is_priced() else status | Status.PRICE_MISSING.value

    @kernel
    def learn(self, load: float, solar: float, ago: int) -> None:
        self.planning.learn(load - solar, ago)
        self.learn_paths(load, solar, ago)

    @kernel
    def learn_paths(self, load: float, solar: float, ago: int) -> None:
        """Let a subclass learn from the mean powers of the step `ago` before the latest."""
        pass

    @kernel
    def resume(self, skipped: int) -> None:
        self.buy.resume(skipped)
        self.sell.resume(skipped)
        self.resume_paths(skipped)

    @kernel
    def resume_paths(self, skipped: int) -> None:
        pass


class AsForecast(Planned):
    """Every path is the forecast. Past its end, or in a gap, the net load is taken to be zero.

    The planner rounds each path's moves differently, so several equal paths beat a single one.
    """

    forecast: Matrix

    def __init__(self, site: Battery, horizon: int, tariff: Tariff | None) -> None:
        super().__init__(site, horizon, 0.0, tariff)
        self.forecast = np.zeros((horizon, 2))

    @kernel
    def write_paths(self, now: StepContext, net: Matrix) -> int:
        now.write_net(self.forecast)
        informed = False
        for lead in range(len(net)):
            known = lead < now.rows and is_known(self.forecast[lead, 0])
            informed |= known
            for path in range(net.shape[1]):
                net[lead, path] = self.forecast[lead, 0] * self.model.hours if known else 0.0
        if not informed:
            net[0, 0] = np.nan
        return Status.OK.value


class Corrected(Planned):
    """Its paths are the corrected forecast plus the quantiles of that forecast's errors.

    Load and solar power are corrected as two channels where both are known. Otherwise the first
    channel is the net load, and the second is zero.
    """

    saved = Saved("plan", buy="buy", sell="sell", learner="powers", spread="net_load")

    learner: Learner
    spread: Spread
    climatology: Climatology
    has_solar: Kept[bool]
    """Whether an actual has had any solar power."""
    net_forecast: Kept[bool]
    """Whether the latest forecast was of the net load."""
    netted: Matrix
    """The forecast as net loads, for when load and solar power are not corrected apart."""
    mean: Matrix
    actual: Vector

    def __init__(
        self, site: Battery, horizon: int, sources: Sequence[str] | None, tariff: Tariff | None
    ) -> None:
        super().__init__(site, horizon, PERSISTENCE**site.hours, tariff)
        day = site.steps_per_day
        self.learner = Learner(2, horizon, day, sources=sources)
        self.spread = Spread(1, horizon, day, QUANTILES)
        self.climatology = Climatology(day)
        self.has_solar = self.net_forecast = False
        self.netted = np.full((horizon, self.learner.sources.width), np.nan)
        self.mean, self.actual = np.zeros((horizon, 1)), np.zeros(2)

    def sources(self) -> tuple[str, ...]:
        return tuple(self.learner.sources.names)

    @kernel
    def is_split(self) -> bool:
        """Tell whether load and solar power are corrected as two channels."""
        return self.has_solar and not self.net_forecast

    @kernel
    def write_paths(self, now: StepContext, net: Matrix) -> int:
        learner, rows = self.learner, min(now.rows, len(net))
        self.learn_spread()
        if rows:
            self.net_forecast = not now.paired
        if self.is_split():
            learner.predict(now.forecast[:rows])
        else:
            now.write_net(self.netted)
            learner.predict(self.netted[:rows])
        powers, mean, split = learner.mean, self.mean, self.is_split()
        for lead in range(len(net)):
            mean[lead, 0] = powers[lead, 0] - (max(powers[lead, 1], 0.0) if split else 0.0)
        self.spread.predict(mean)
        quantiles, hours = self.spread.quantiles, self.model.hours
        for lead in range(len(net)):
            for path in range(PATHS):
                net[lead, path] = quantiles[path, lead, 0] * hours
        self.climatology.shrink(learner.step, net)
        return Status.FORECAST_REJECTED.value if learner.rejected else Status.OK.value

    @kernel
    def learn_paths(self, load: float, solar: float, ago: int) -> None:
        actual = self.actual
        self.has_solar |= solar != 0.0
        actual[0] = load - solar
        if ago <= self.learner.max_delay:
            self.climatology.learn(self.learner.step - ago, actual[0] * self.model.hours)
        actual[0], actual[1] = (load, solar) if self.is_split() else (load - solar, 0.0)
        self.learner.learn(actual, ago)

    @kernel
    def learn_spread(self) -> None:
        """Teach the spread the new net loads, once the learner no longer awaits their revision."""
        learner, first = self.learner, max(self.learner.first_arrived, 0)
        learner.catch_up()
        for step in range(max(first, learner.step - learner.max_delay), learner.step + 1):
            self.actual[0] = learner.log.settled(step, 0) - learner.log.settled(step, 1)
            self.spread.learn(self.actual[:1], learner.step - step)

    @kernel
    def resume_paths(self, skipped: int) -> None:
        self.learn_spread()
        self.learner.resume(skipped)
        self.spread.resume(skipped)
