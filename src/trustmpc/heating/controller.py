"""The heating controller that users build."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.base import BaseController
from trustmpc.checks import as_floats, at_least_zero, positive
from trustmpc.errors import TrustMPCError
from trustmpc.heating.comfort import FIRST_MONDAY, Comfort
from trustmpc.heating.house import DAY, House
from trustmpc.heating.loop import Loop
from trustmpc.heating.messages import HeatingAdapter
from trustmpc.stepping import Status
from trustmpc.tariffs import Tariff
from trustmpc.tariffs.clock import TariffClock, as_time
from trustmpc.timeline.zones import zone_name

MOST_ABOVE = 10.0


@dataclass(frozen=True, eq=False)
class Plan:
    """For each step of the next day: the indoor temperature at its end, and the kW at the meter."""

    indoor: Vector
    used: Vector


class Adaptive(BaseController):
    """Gives a thermostat the set-points that buy heat when it is cheap, and learns the house.

    The set-point is never below the user's own. On the modelled house, for any forecast,

        bill <= (1 + slack) x the bill under the user's own set-points + allowance,

    where the allowance is the cost of warming the house by `above` once, at the highest price.

    Parameters
    ----------
    comfort
        The user's own set-point in degrees Celsius: a number, text such as "06:00=21,22:00=18", or
        a value for each step of a day or a week. With no `time`, step 0 begins a Monday.
    above
        How many kelvins warmer than that the house may be made. For cooling, how many colder.
    power
        The most that the heater draws, in kW. The default is the most that has been seen.
    tariff
        Where the prices come from. `step` then needs `time`.
    slack
        A share, zero or more. With None there is no guard.
    cooling
        The default is that of the house.

    Examples
    --------
    >>> controller = Adaptive(House(loss=0.2, power=9, dt="1h"), comfort=21, above=2)
    >>> controller.step(21.0, price=[0.1] * 24, forecast=[0.0] * 24)
    21.0
    >>> controller.step(21.0, price=[0.1, 0.1, 0.4, 0.4, 0.4, 0.1], forecast=[0.0] * 24)
    22.0
    """

    plant_name, live_adapter = "house", HeatingAdapter
    shared_by_copies = ("settings", "house", "_comfort")
    house: House
    loop: Loop

    def __init__(
        self,
        house: House,
        comfort: float | str | ArrayLike = 21.0,
        above: float = 2.0,
        *,
        power: float | None = None,
        tariff: Tariff | None = None,
        slack: float | None = 0.02,
        cooling: bool | None = None,
    ) -> None:
        if not isinstance(house, House):
            raise TrustMPCError(f"house is {house!r:.60}; pass what heating.identify returns")
        if not isinstance(tariff, Tariff | None):
            raise TrustMPCError(f"tariff is {tariff!r:.60}; pass Tariff.read(path)")
        if (above := at_least_zero("above", above)) > MOST_ABOVE:
            raise TrustMPCError(f"above is {above:g}; pass a difference in kelvins, such as 2")
        power = None if power is None else positive("power", power)
        slack = None if slack is None else at_least_zero("slack", slack)
        model = house if cooling is None else house.replace(cooling=cooling)
        self._comfort = Comfort(comfort, model.dt, model.cooling)
        # With no tariff, a free one lets the same clock place the comfort schedule.
        clock = TariffClock(tariff or Tariff(buy=0.0), house.dt, round(DAY / house.dt))
        loop = Loop(model, above, power, slack, clock)
        options = {"power": power, "tariff": tariff, "slack": slack, "cooling": cooling}
        super().__init__(house, loop, comfort=comfort, above=above, **options)

    def _attach(self) -> None:
        super()._attach()
        self.tariff = self.settings["tariff"]
        self._step, self._report = self.loop.entry_point("step"), self.loop.entry_point("learn")
        self._columns = 1 + bool(self.house.brightest)

    def step(
        self,
        indoor: float | None,
        price: ArrayLike | None = None,
        forecast: ArrayLike | None = None,
        actual: ArrayLike | None = None,
        used: float | None = None,
        *,
        time: datetime | str | None = None,
        prices: Mapping[str, ArrayLike | None] | None = None,
    ) -> float:
        """Return the set-point for this step. Any value may be None or NaN.

        Parameters
        ----------
        indoor
            The temperature now.
        price
            Of a kWh at the meter, from this step on, as far as it is published.
        forecast
            The outdoor temperature from this step on, and a column of sunshine if the house has it.
        actual, used
            The same in the step just ended, and the heater's mean kW. It needs both to learn.
        time
            The start of this step, on the local clock.
        prices
            With a tariff, the rows of each price that its formulas name.
        """
        indoor, used = _number("indoor", indoor), _number("used", used)
        forecast, actual = self._weather("forecast", forecast), self._actual(actual)
        if price is not None if self.tariff else prices is not None:
            wanted = "a tariff, so leave out price" if self.tariff else "no tariff, so pass price"
            raise TrustMPCError(f"this controller has {wanted}")
        price = as_floats("price", () if price is None else price, copy=False).ravel()
        time, loop, clock = as_time(time), self.loop, self.loop.clock
        with self._lock:
            named = clock.check_prices(prices)
            if self.tariff or time or not math.isnan(clock.origin):
                if skipped := clock.move_to(loop.steps, time):
                    loop.resume(skipped)
                walls = clock.calendar.wall[loop.steps - clock.calendar.first :][: self.horizon]
                walls = walls + _ahead_of_tariff(time, self.tariff)
            else:
                walls = FIRST_MONDAY + self._comfort.dt * (loop.steps + np.arange(self.horizon))
            if self.tariff:
                price = clock.prices(loop.steps, named)[0]
            loop.planner.comfort[:] = self._comfort.at(walls)
            self._report(*actual, 0)
            return self._step(indoor, used, np.ascontiguousarray(price), forecast)

    def _weather(self, name: str, given: Any) -> Matrix:
        rows = as_floats(name, () if given is None else given, copy=False)
        rows = rows.reshape(-1, 1) if rows.ndim < 2 else rows
        if rows.ndim > 2 or not 1 <= rows.shape[1] <= self._columns:
            sun = " and the sunshine" if self._columns > 1 else " alone, as the house has no solar"
            raise TrustMPCError(f"{name} has shape {rows.shape}; pass the outdoor temperature{sun}")
        return rows

    def _actual(self, actual: Any) -> list[float]:
        if isinstance(actual, float | None):
            return [math.nan if actual is None else actual, math.nan]
        row = self._weather("actual", as_floats("actual", actual, copy=False).reshape(1, -1))[0]
        return [*row.tolist(), math.nan][:2]

    def _learn(self, actual: ArrayLike, ago: int) -> None:
        self._report(*self._actual(actual), ago)

    def _is_proved(self) -> bool:
        # The bound is on the price of energy, and sees no demand charge, tier or minimum bill.
        unseen = self.tariff is not None and (self.tariff.demand or not self.tariff.is_additive)
        return not (unseen or self.status & (Status.PRICE_MISSING | Status.MEASUREMENT_MISSING))

    @property
    def horizon(self) -> int:
        """How many steps ahead it looks, which is a day."""
        return len(self.loop.rows)

    @property
    def steps(self) -> int:
        """How many steps have begun, skipped ones included."""
        return self.loop.steps

    @property
    def comfort_now(self) -> float:
        """The user's own set-point in the latest step."""
        return self.loop.guard.comfort

    @property
    def credit(self) -> float | None:
        """The money that the guard may still risk on warming ahead. None if there is no guard."""
        return self.loop.guard.credit() if self.loop.guarded else None

    @property
    def saving(self) -> float:
        """The modelled bill under the user's own set-points so far, less the one under ours."""
        return self.loop.guard.baseline_bill - self.loop.guard.bill

    @property
    def plan(self) -> Plan | None:
        """What the last step expected. None if it made no plan."""
        with self._lock:
            planner = self.loop.planner
            if not self.loop.has_plan:
                return None
            return Plan(planner.temperature.copy(), self.loop.power * planner.heat / planner.most)

    @property
    def learned_house(self) -> House:
        """The house as it is known by now, from its log and from running."""
        with self._lock:
            return self.loop.house.replace(
                loss=self.loop.balance.loss(), power=self.loop.power, moments=self.loop.moments()
            )


def _ahead_of_tariff(time: datetime | None, tariff: Tariff | None) -> int:
    """Return the seconds by which the house's clock is ahead of its tariff's.

    A tariff may keep a clock of its own, such as one with no summer time. The house's is known only
    from a time in a named zone. UTC or a bare offset may be just a way to write the time.
    """
    if time is None or tariff is None or not tariff.timezone or time.tzname() == "UTC":
        return 0
    if not zone_name(time.tzinfo):
        return 0
    on_tariff = time.astimezone(tariff.zone)
    return round((time.replace(tzinfo=None) - on_tariff.replace(tzinfo=None)).total_seconds())


def _number(name: str, value: Any) -> float:
    if isinstance(value, float | None):
        return math.nan if value is None else value
    if (values := as_floats(name, value)).size != 1:
        raise TrustMPCError(f"{name} has shape {values.shape}; pass one number, or None")
    return values.item()
