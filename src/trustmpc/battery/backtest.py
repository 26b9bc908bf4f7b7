"""Run a battery's controller over a history, and count the bill."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Array, Integers, Matrix, Vector
from trustmpc.base import starting_copy
from trustmpc.battery.commands import Command, command_for
from trustmpc.battery.connection import Connection
from trustmpc.battery.controller import Controller, as_controller
from trustmpc.battery.controllers import SelfConsumption
from trustmpc.battery.history import History
from trustmpc.battery.loop import Loop
from trustmpc.battery.model import Model, after_rest, metered, new_action, next_stored, step_bill
from trustmpc.battery.site import Battery
from trustmpc.checks import whole_number
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import clamp, copy, fill
from trustmpc.compiled.chunks import run_in_chunks
from trustmpc.correction import Sources
from trustmpc.errors import TrustMPCError
from trustmpc.stepping import Status
from trustmpc.timeline.alignment import Forecasts, as_windows, plain_mean


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What a battery did over T steps, and what that cost.

    Attributes
    ----------
    controller
        The copy that ran, with all that it learned. It can go on live.
    history
        The true battery, the actuals, the prices and the forecast.
    bills
        Of each step: the whole bill, with wear. A demand charge falls in the steps that raise it.
    stored
        In kWh at the start of each step, and at the end. Shape (T+1,).
    grid, curtailed
        Mean powers in kW, shape (T,). Export is negative.
    levels
        Shape (T, 4), in the order of `Levels`.
    actions
        The levels with their import cap and rate, as `commands` reads them. Shape (T, 6).
    status
        The `Status` flags of each step, as integers.
    credit
        The guard's credit at each step. NaN if there is no guard.
    """

    controller: Controller
    history: History
    bills: Vector
    stored: Vector
    grid: Vector
    curtailed: Vector
    levels: Matrix
    actions: Matrix
    status: Integers
    credit: Vector

    @property
    def bill(self) -> float:
        return float(self.bills.sum())

    @cached_property
    def parts(self) -> dict[str, Vector]:
        """The energy, demand, fixed and minimum charges of each step. Wear makes up the rest."""
        return self.history.itemise(self.grid)

    @property
    def optimal_bill(self) -> float:
        """The least bill with hindsight, or a lower bound of it: see `optimum_is_exact`."""
        return self.history.optimum.bill

    @property
    def optimum_is_exact(self) -> bool:
        """False where a bill is not convex: negative prices, sell above buy, or an overload."""
        return self.history.optimum.exact

    @cached_property
    def cycles(self) -> float:
        """The energy taken out of the battery, in usable capacities."""
        return float(np.maximum(-np.diff(self.stored), 0.0).sum() / self.history.site.usable)

    @property
    def peak_import(self) -> float:
        """The largest mean power from the grid in kW, or 0 if it only exported."""
        return max(float(self.grid.max()), 0.0)

    @property
    def violations(self) -> int:
        """The number of steps whose import passed the limit."""
        limit = self.history.site.import_limit
        return 0 if limit is None else int(np.sum(self.grid > limit + 1e-9 * (1.0 + limit)))

    @cached_property
    def commands(self) -> list[Command]:
        """What the inverter was told in each step."""
        return [command_for(self.controller.site, action) for action in self.actions]

    def steps_with(self, flag: Status) -> np.ndarray:
        """Return a mask, shape (T,), of the steps whose status has this flag."""
        return (self.status & flag.value) != 0

    def __repr__(self) -> str:
        return f"Run({self.controller!r}, steps={len(self.bills)}, bill={self.bill:.6g})"


def backtest(
    controller: Controller,
    actual: ArrayLike,
    buy: ArrayLike | None = None,
    sell: ArrayLike | None = None,
    forecast: Forecasts = None,
    stored: float | None = None,
    *,
    prices: Any = None,
    published: int | None = None,
    plant: Battery | None = None,
    late: int = 0,
    warm_start: bool = False,
) -> Run:
    """Run a copy of a controller over T steps. It sees no actual before its step has ended.

    Parameters
    ----------
    actual
        Mean powers in kW: load and solar power (T, 2), or the net load (T,). With a tariff
        they need a DatetimeIndex with the start of each step.
    buy, sell
        The prices of a kWh: a number, or shape (T,). With a tariff, leave them out.
    prices
        A frame or a dict with each price that the tariff's formulas name.
    forecast
        Like `actual`, or with an axis for the lead after the first, as in (T, rows, 2). NaN is no
        forecast. With sources it is {source: such an array}.
    stored
        The energy at the start, in kWh. The default is the minimum.
    published
        The step of the day at which the next day's prices come out, where step 0 begins a day. By
        default prices are known a horizon ahead.
    plant
        The true battery, if it differs from the controller's.
    late
        By how many steps each actual comes late.
    warm_start
        Whether the copy goes on with what the controller has learned, its credit and its count of
        steps. By default it starts afresh.

    Examples
    --------
    >>> import trustmpc as tm
    >>> site = tm.battery.Battery(capacity=6, power=3)
    >>> load, buy = [1.0] * 24 * 30, ([0.1] * 6 + [0.4] * 18) * 30
    >>> run = backtest(tm.battery.Adaptive(site), load, buy, sell=0.0)
    >>> round(backtest(tm.battery.SelfConsumption(site), load, buy, 0.0).bill)
    234
    >>> round(run.optimal_bill), run.bill < 190
    (185, True)
    """
    controller = as_controller(controller)
    site = controller.site if plant is None else plant
    pricing = {"published": published, "tariff": controller.tariff, "prices": prices}
    history = History.of(site, actual, buy, sell, forecast, stored, **pricing)
    return replay(controller, history, late=late, warm_start=warm_start)


def replay(
    controller: Controller,
    history: History,
    progress: Callable[[int], object] | None = None,
    *,
    late: int = 0,
    warm_start: bool = False,
) -> Run:
    """Run a copy of a controller over a history that has been checked."""
    controller, steps = starting_copy(as_controller(controller), warm_start), len(history.actual)
    if history.site.dt != controller.site.dt:
        raise TrustMPCError("the true battery has another dt than the controller's; give both one")
    run = _blank_run(controller, history)
    simulator = Simulator(run, whole_number("late", late, 0, 2**53))
    if controller.tariff != history.tariff:
        raise TrustMPCError("the history has another tariff than the controller; give both one")
    if history.tariff is None or (times := history.times) is None:
        run_in_chunks(simulator, steps, progress)
        return run
    loop, clock = controller.loop, controller.loop.clock
    if warm_start and (skipped := clock.move_to(controller.steps, times[0])):
        loop.resume(skipped)
    clock.lay_out(controller.steps, times)
    run_in_chunks(simulator, steps, progress)
    clock.end_at(controller.steps - 1, times[-1])
    return _billed_in_full(run)


def _billed_in_full(run: Run) -> Run:
    """Bring the bills from energy at the first tier, and wear, to all that the tariff charges."""
    run.bills[:] += sum(run.parts.values()) - run.history.energy_bills(run.grid)
    return run


def without_battery(history: History) -> Run:
    """Return the run of a history's load and solar power on the same connection, alone."""
    site, measured = history.site, history.measured
    run = _blank_run(SelfConsumption(site), history)
    net = np.where(measured, history.actual[:, 0] - history.actual[:, 1], 0.0) * site.hours
    Connection(site).without_battery(net, history.sell, run.grid, run.curtailed)
    run.grid[:] /= site.hours
    run.curtailed[:] /= site.hours
    run.bills[:] = sum(run.parts.values())
    return run


def _blank_run(controller: Controller, history: History) -> Run:
    steps = len(history.actual)
    return Run(
        controller,
        history,
        stored=np.full(steps + 1, history.stored),
        levels=np.zeros((steps, 4)),
        actions=np.tile([*controller.site.self_consumption, np.inf, np.inf], (steps, 1)),
        status=np.zeros(steps, np.int64),
        credit=np.full(steps, np.nan),
        **{name: np.zeros(steps) for name in ("bills", "grid", "curtailed")},
    )


class Simulator(Part):
    """The true battery and the feeds. It drives a controller as a user would."""

    loop: Loop
    plant: Model
    late: int
    told: int
    """The first step whose actual has not been reported."""
    actual: Matrix
    buy: Vector
    sell: Vector
    priced: Integers
    forecast: Matrix
    """This and the next two are from `as_windows`."""
    rows: int
    stride: int
    bills: Vector
    stored: Vector
    grid: Vector
    curtailed: Vector
    levels: Matrix
    actions: Matrix
    status: Integers
    credit: Vector
    settable: Vector

    def __init__(self, run: Run, late: int) -> None:
        history = run.history
        self.loop, self.plant, self.late = run.controller.loop, Model(history.site), late
        self.actual, self.priced = history.reported, history.priced
        self.buy, self.sell, self.settable = history.buy, history.sell, new_action()
        forecast = _forecast_for(run.controller, history)
        horizon, width = run.controller.horizon, 1 if forecast is None else forecast.shape[-1]
        self.forecast, self.rows, self.stride = as_windows(forecast, horizon, width)
        for name in ("bills", "stored", "grid", "curtailed", "levels", "status", "credit"):
            setattr(self, name, getattr(run, name))
        self.actions = run.actions

    @kernel
    def run(self, start: int, end: int) -> None:
        loop, plant, action = self.loop, self.plant, self.settable
        for t in range(start, end):
            net = (self.actual[t, 0] - self.actual[t, 1]) * plant.hours
            if net != net:
                self.rest(t)
                continue
            forecast = self.forecast[t * self.stride : t * self.stride + self.rows]
            stored, priced = self.stored[t], self.priced[t]
            loop.step(stored, self.buy[t:priced], self.sell[t:priced], forecast, np.nan, np.nan)
            self.status[t], self.credit[t] = loop.status, loop.law.credit()
            copy(loop.levels, self.levels[t])
            copy(loop.action, self.actions[t])
            copy(loop.action, action)
            for i in range(4):  # A battery that is told to fill up does so, whatever its size.
                level = np.inf if action[i] >= loop.model.capacity else action[i]
                action[i] = clamp(level, plant.minimum, plant.capacity)

            self.stored[t + 1] = next_stored(plant, stored, action, net)
            move = self.stored[t + 1] - after_rest(plant, stored)
            grid, curtailed = metered(plant, move, net, self.sell[t])
            self.grid[t], self.curtailed[t] = grid / plant.hours, curtailed / plant.hours
            self.bills[t] = step_bill(plant, move, net, self.buy[t], self.sell[t])
            while self.told <= t - self.late:
                loop.learn(self.actual[self.told, 0], self.actual[self.told, 1], t - self.told)
                self.told += 1

    @kernel
    def rest(self, t: int) -> None:
        """Pass over a step that was not measured."""
        self.loop.resume(1)
        self.stored[t + 1], self.credit[t] = self.stored[t], self.loop.law.credit()
        self.status[t] = Status.MEASUREMENT_MISSING.value
        fill(self.levels[t], self.stored[t])


def _forecast_for(controller: Controller, history: History) -> Array | None:
    """Return the forecast with the columns that a controller's loop takes."""
    if (forecast := history.forecast) is None:
        return None
    if not controller.sources:
        return plain_mean(forecast)
    first = next(iter(forecast.values())) if isinstance(forecast, dict) else forecast
    return Sources(controller.sources, first.shape[-1]).stack_history(forecast, controller.horizon)
