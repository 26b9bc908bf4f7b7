"""Run a heating controller on a modelled house, beside the user's own thermostat."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trustmpc.arrays import Integers, Vector
from trustmpc.base import starting_copy
from trustmpc.battery.history import published_until
from trustmpc.checks import as_array, as_floats, whole_number
from trustmpc.errors import DataError
from trustmpc.heating.balance import LOSS, Balance
from trustmpc.heating.controller import Adaptive
from trustmpc.heating.house import House, read_log
from trustmpc.heating.observer import SMOOTHING
from trustmpc.identification.prediction_error import filled
from trustmpc.timeline.clocks import to_ticks
from trustmpc.timeline.steps import SECOND


@dataclass(frozen=True, eq=False)
class Run:
    """What happened in each of T steps.

    Attributes
    ----------
    indoor
        The temperature at the end of the step.
    used
        The mean power at the meter, in kW.
    controller
        The copy that ran, with all that it has learned.
    thermostat
        The run under the user's own set-points. In that run it is None.
    """

    setpoint: Vector = field(repr=False)
    indoor: Vector = field(repr=False)
    used: Vector = field(repr=False)
    price: Vector = field(repr=False)
    status: Integers = field(repr=False)
    controller: Adaptive
    thermostat: "Run | None" = field(repr=False)

    @property
    def energy(self) -> float:
        """The kWh at the meter."""
        return float(self.used.sum() * self.controller.house.dt / 3600)

    @property
    def bill(self) -> float:
        """What that energy cost, with no fixed or demand charges."""
        return float(self.price @ self.used * self.controller.house.dt / 3600)

    @property
    def discomfort(self) -> float:
        """The kelvin-hours below the user's own set-points, or for cooling above them."""
        balance, comfort = self.controller.loop.balance, (self.thermostat or self).setpoint
        return float((balance.sign * (comfort - self.indoor)).clip(0).sum() * balance.hours)


def backtest(
    controller: Adaptive,
    actual: ArrayLike,
    price: ArrayLike | None = None,
    forecast: ArrayLike | None = None,
    *,
    prices: Any = None,
    published: int | None = None,
    gains: ArrayLike = 0.0,
    plant: House | None = None,
    warm_start: bool = False,
) -> Run:
    """Run a copy of a controller over T steps, on a house with an ideal thermostat.

    Parameters
    ----------
    actual
        The outdoor temperature (T,), or with the sunshine (T, 2). A DatetimeIndex places the
        comfort schedule and the tariff. The house meets gaps as straight lines.
    price, prices
        The price of a kWh in each step, or with a tariff a frame of those that its formulas name.
    forecast
        Like `actual`, or with an axis for the lead after the first. With none, it predicts its own.
    published
        The step of the day at which the next day's prices come out. By default prices are known a
        day ahead.
    gains
        Heat in kW that the house gets and the controller is not told of, shape (T,).
    plant
        The true house, if it differs from the controller's.
    warm_start
        Whether the copy goes on with what the controller has learned.

    Examples
    --------
    >>> controller = Adaptive(House(loss=0.2, power=9, dt="1h"))
    >>> run = backtest(controller, [0.0] * 720, price=([0.1] * 17 + [0.3] * 4 + [0.1] * 3) * 30)
    >>> round(run.thermostat.bill), run.bill < 320, round(run.discomfort)
    (346, True, 0)
    """
    controller, house = starting_copy(controller, warm_start), plant or controller.house
    if house.dt != controller.house.dt:
        raise DataError("the true house has another dt than the controller's; give both one")
    weather, times = _weather(actual, house), getattr(actual, "index", None)
    steps, day, tariff = len(weather), controller.horizon, controller.tariff
    times = _dates(times, house.dt) if isinstance(times, pd.DatetimeIndex) else None
    if tariff is None:
        if price is None:
            raise DataError("price is absent; pass that of a kWh, or give the controller a tariff")
        named, paid = {}, as_array("price", price, (steps,))
    elif times is None or price is not None:
        raise DataError("with a tariff, give actual a DatetimeIndex and leave out price")
    else:
        paid = tariff.prices(times, house.dt, prices)[0]
        named = tariff.named_prices(prices, times, round(house.dt * SECOND))
        if np.isnan(paid).any():
            raise DataError(
                f"the tariff has no price at {times[np.isnan(paid).argmax()]}; give one"
            )
    rows = as_floats("forecast", np.empty((steps, 0)) if forecast is None else forecast)
    if rows.shape[:1] != (steps,):
        raise DataError(f"forecast has shape {rows.shape}; pass a row for each of {steps:,} steps")
    by_lead = rows.ndim > np.ndim(actual) or forecast is None

    ends = np.arange(steps) + day
    if published is not None:
        on_clock = np.arange(steps)
        if times is not None:
            on_clock = to_ticks(times.tz_localize(None)) // round(house.dt * SECOND)
        days, phase = np.divmod(on_clock, day)
        ends = published_until(days, phase, whole_number("published", published, 0, day))
    stamps = [None] * steps if times is None else times.to_pydatetime()
    ours, own = (_Simulated(house, controller, weather, gains) for _ in range(2))
    status, indoor, last, used = np.zeros(steps, np.int64), np.nan, None, None
    for t, end in enumerate(ends.tolist()):
        setpoint = controller.step(
            indoor,
            None if tariff else paid[t:end],
            None if forecast is None else rows[t] if by_lead else rows[t : t + day],
            last,
            used,
            time=stamps[t],
            prices={name: values[t:end] for name, values in named.items()} if tariff else None,
        )
        comfort, status[t], last = controller.comfort_now, controller.loop.status, weather[t]
        own.step(t, comfort, comfort)
        indoor, used = ours.step(t, setpoint, comfort)
    thermostat = own.run(paid, np.zeros_like(status), controller, None)
    return ours.run(paid, status, controller, thermostat)


def replay_log(
    controller: Adaptive, log: pd.DataFrame, prices: pd.DataFrame, published: int | None
) -> Run:
    """Backtest on a log's weather, with the heat of people and appliances that the log implies.

    `log` has the columns that `identify` takes. Without a tariff, `prices` has the column "buy".
    """
    house = controller.house
    read = read_log(log["indoor"], log["used"], log["outdoor"], log.get("solar"), house.dt)
    # Within an hour or two, the errors are the real thermostat's swings, and not heat.
    window = 2 * round(SMOOTHING * 3600 / house.dt / 2) + 1
    gains = pd.Series(house.observed(read)[1]).rolling(window, 1, center=True).mean().fillna(0.0)
    price = None if controller.tariff else prices["buy"]
    weather = pd.DataFrame(read.actual, log.index)
    return backtest(controller, weather, price, prices=prices, published=published, gains=gains)


class _Simulated:
    """The true house, which starts at the user's first set-point."""

    def __init__(self, house: House, controller: Adaptive, weather: Any, gains: ArrayLike) -> None:
        self.balance = Balance(house.coefficients, house.dt, controller.loop.house.cooling)
        outdoor, *sun = filled(weather).T
        solar = sun[0] / house.brightest if sun and house.brightest else 0 * outdoor
        lagged, self.cop = np.array([outdoor[0], 0.0]), house.cop_at(outdoor)
        loads = [self.balance.load(lagged, *row) for row in zip(outdoor, solar, strict=True)]
        self.load = loads - as_array("gains", gains, (len(outdoor),))
        self.most = self.cop * (controller.settings["power"] or house.power)
        self.masses, self.records = np.zeros(LOSS), np.zeros((3, len(outdoor)))

    def step(self, t: int, setpoint: float, comfort: float) -> tuple[float, float]:
        if not t:
            self.masses[:] = comfort
        used = (
            self.balance.thermostat(self.masses, self.load[t], setpoint, self.most[t]) / self.cop[t]
        )
        self.records[:, t] = setpoint, self.masses[0], used
        return self.masses[0], used

    def run(self, price: Vector, status: Integers, controller: Adaptive, own: Run | None) -> Run:
        setpoint, indoor, used = self.records
        return Run(setpoint, indoor, used, price, status, controller, own)


def _weather(actual: Any, house: House) -> Any:
    weather = as_floats("actual", actual, error=DataError)
    weather = weather[:, None] if weather.ndim == 1 else weather
    if weather.ndim != 2 or not weather.size or not np.isfinite(weather[:, 0]).any():
        raise DataError(f"actual has shape {weather.shape} or no values; pass a row for each step")
    if house.brightest and weather.shape[1] < 2:
        raise DataError("the house has solar; pass the sunshine as a second column of actual")
    return weather


def _dates(times: pd.DatetimeIndex, dt: float) -> pd.DatetimeIndex:
    if ((times[1:] - times[:-1]).total_seconds() != dt).any():
        raise DataError(
            f"the stamps of actual are not {dt:g} s apart; resample it to the house's dt"
        )
    return times
