"""Turns any law's action into one of the modes that the inverter has."""

import math

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.battery.commands import (
    CHARGE,
    DISCHARGE,
    HOLD,
    NO_CHARGE,
    NORMAL,
    exact_mode,
    write_mode,
)
from trustmpc.battery.law import Law, Scheduled, StepContext
from trustmpc.battery.model import (
    CAP,
    CHARGE_TO,
    FILL_TO,
    HOLD_ABOVE,
    SELL_TO,
    Model,
    after_rest,
    copy_figures,
    new_action,
    next_stored,
    self_consume,
    step_bill,
)
from trustmpc.battery.planned import Planned
from trustmpc.battery.planner import CELLS, EARLIER, MEAN, PATHS, Planner
from trustmpc.battery.site import MODES, Battery
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import clamp
from trustmpc.errors import TrustMPCError

# A change of command must save this share of a full battery at the buying price.
CHANGE_COST = 2e-4
# Prices within this share of each other count as equal.
EQUAL_PRICES = 1e-3
# A high load is remembered for between one and two spans of this many days.
SPAN_OF_DAYS = 28
# A power is a whole number of these parts of the most.
POWER_STEPS = 20
# A gentle charge starts early only if it stores this share of the usable energy. It costs as
# much as waiting does, so it needs a bonus, in changes of command, to win.
WORTH_STARTING, GENTLE_BONUS = 0.1, 3.0
# A saving below this share of a change is a tie, which goes to "normal".
TIE = 1e-3

COST, MODE, BEST_RATE, TARGET = range(4)


class InModes(Law):
    """Plays the mode that does what another law's levels ask for."""

    saved = Saved("modes")
    keeps_to_modes = True

    law: Law
    listed: Integers
    """1 for each of `MODES` that the inverter has."""
    most_rates: Vector
    """The most that each mode draws or delivers, in kWh a step."""
    highest_load: Kept[Matrix]
    """At each step of the day, in kWh, for this span of days and the one before. -inf for none."""
    next_step: Kept[int]
    mode: Kept[int]
    rate: Kept[float]
    target: Kept[float]
    """The command in force."""

    def __init__(self, site: Battery, law: Law) -> None:
        super().__init__(site, law.horizon)
        self.law, self.listed = law, np.array([site.can(mode) for mode in MODES], np.int64)
        self.most_rates = site.hours * np.array([0.0, 0.0, site.power, site.most_delivered, 0.0])
        self.highest_load, self.next_step = np.full((site.steps_per_day, 2), -np.inf), 0
        self.mode, self.rate, self.target = NORMAL, 0.0, 0.0

    def sources(self) -> tuple[str, ...]:
        return self.law.sources()

    def planner(self) -> Planner | None:
        return self.law.planner()

    def out_of_range(self) -> list[str]:
        return [] if self.mode < len(MODES) else ["mode"]

    @kernel
    def propose(self, now: StepContext, stored: float, action: Vector) -> int:
        status, self.next_step = self.law.propose(now, stored, action), now.step + 1
        room = np.inf
        if not self.model.keeps_cap:
            room = self.room_under(min(action[CAP], self.model.grid.most_import))
            action[CAP] = np.inf
        self.choose(now, stored, room, action)
        write_mode(self.model, self.mode, self.rate, self.target, action)
        return status

    @kernel
    def room_under(self, cap: float) -> float:
        """Return the energy that may be drawn for charging without passing an import cap.

        The load is taken to be `highest_load`. The result is negative if that alone passes the cap.
        Other methods call it `room`.
        """
        loads = self.highest_load[(self.next_step - 1) % len(self.highest_load)]
        highest = max(loads[0], loads[1])
        return cap - highest if highest > -np.inf else cap if cap == np.inf else 0.0

    @kernel
    def most_rate(self, mode: int, room: float) -> float:
        most, part = self.most_rates[mode], self.most_rates[mode] / POWER_STEPS
        return part * math.floor(max(room, 0.0) / part) if mode == CHARGE and room < most else most

    @kernel
    def allows(self, mode: int, room: float) -> bool:
        """Tell whether the inverter has a mode, and whether that mode keeps within the cap.

        "charge" needs some room under the cap. "hold" needs the load alone to stay below it.
        """
        fits = self.most_rate(mode, room) > 0.0 if mode == CHARGE else room >= 0.0 or mode != HOLD
        return fits and self.listed[mode] == 1

    @kernel
    def choose(self, now: StepContext, stored: float, room: float, action: Vector) -> None:
        """Set the command from the law's action, whose levels and rate it may overwrite."""
        model, mode = self.model, exact_mode(self.model, action)
        if mode < 0 or not self.allows(mode, room):
            if action[CHARGE_TO] > stored and self.allows(CHARGE, room):
                mode = CHARGE
            elif action[SELL_TO] < stored and self.allows(DISCHARGE, room):
                mode = DISCHARGE
            elif action[HOLD_ABOVE] >= stored > model.minimum and self.allows(HOLD, room):
                mode = HOLD
            elif action[FILL_TO] <= stored < model.capacity and self.allows(NO_CHARGE, room):
                mode = NO_CHARGE
            else:
                mode = NORMAL
        self.mode, self.rate = mode, self.most_rate(mode, room)
        self.target = action[CHARGE_TO if mode == CHARGE else SELL_TO]

    @kernel
    def learn(self, load: float, solar: float, ago: int) -> None:
        self.law.learn(load, solar, ago)
        day, at = divmod(self.next_step - 1 - ago, len(self.highest_load))
        loads, span = self.highest_load[at], day // SPAN_OF_DAYS % 2
        loads[span] = max(loads[span] if day % SPAN_OF_DAYS else -np.inf, load * self.model.hours)

    @kernel
    def resume(self, skipped: int) -> None:
        self.law.resume(skipped)
        self.next_step += skipped

    @kernel
    def adopt(self, learned: Model) -> None:
        copy_figures(learned, self.model)
        self.law.adopt(learned)


class PlannedModes(InModes):
    """Chooses the command by a plan, with hysteresis so that it seldom changes.

    A command's cost is this step's expected bill minus the worth of the energy that it leaves. The
    present command stays until its regret, the sum of its costs above the best command's, exceeds
    the cost of a change.
    """

    planned: Planned
    percent: float
    """Targets are whole multiples of this."""
    regret: Kept[float]
    best: Vector
    """The cost, mode, rate and target of the best command so far in this step."""
    trial: Vector
    values: Matrix
    """For each path, the worth of the energy in the lowest 0, 1, 2, ... of the planner's cells."""
    nets: Vector
    """Two likely net loads for each path. A mode cannot stop at a level, so the tails matter."""

    def __init__(self, site: Battery, law: Planned) -> None:
        super().__init__(site, law)
        self.planned, self.percent, self.regret = law, site.capacity / 100.0, 0.0
        self.best, self.trial, self.values = np.zeros(4), new_action(), np.zeros((PATHS, CELLS + 1))
        self.nets = np.zeros(2 * PATHS)

    @kernel
    def choose(self, now: StepContext, stored: float, room: float, action: Vector) -> None:
        model, plan, best = self.model, self.planned.solver, self.best
        if not self.planned.has_plan:
            self.mode, self.regret = NORMAL, 0.0
            return
        self.read_plan()
        change_cost = CHANGE_COST * model.usable * max(abs(plan.buy[0]), abs(plan.sell[0]))
        best[COST], self.trial[CAP] = np.inf, action[CAP]
        for mode in (NORMAL, HOLD, NO_CHARGE):
            if self.allows(mode, room):
                self.consider(stored, mode, 0.0, 0.0, TIE * change_cost * (mode == NORMAL))
        if self.allows(CHARGE, room):
            self.consider_charging(stored, room, action[CHARGE_TO], change_cost)
            if now.peaks.count and not model.keeps_cap and action[CHARGE_TO] > stored:
                self.consider_lower_powers(stored, room, action[CHARGE_TO])
        if self.allows(DISCHARGE, room) and action[SELL_TO] < stored:
            self.consider_spell(stored, DISCHARGE, room, action[SELL_TO], change_cost)

        if self.allows(self.mode, room) and self.rate <= self.most_rate(self.mode, room):
            lost = self.cost(stored, self.mode, self.rate, self.target) - best[COST]
            self.regret += max(lost, 0.0)
            if self.regret <= change_cost:
                return
        self.mode, self.rate, self.target = int(best[MODE]), best[BEST_RATE], best[TARGET]
        self.regret = 0.0

    @kernel
    def consider_charging(
        self, stored: float, room: float, charge_to: float, change_cost: float
    ) -> None:
        """Consider charging at full power as the plan asks, and starting earlier at a lower one.

        Where the price stays the same for several steps, the plan charges as late as it can. A
        steady charge over all of those steps costs the same, and has a lower peak.
        """
        model, plan = self.model, self.planned.solver
        if charge_to > stored:
            self.consider_spell(stored, CHARGE, room, charge_to, change_cost)
        price, steps, cells = plan.buy[0], 1, 0
        tolerance = EQUAL_PRICES * abs(price)
        while steps < len(plan.buy) and abs(plan.buy[steps] - price) <= tolerance:
            steps += 1
        # Energy that is worth its price is energy that the plan would buy later at the same price.
        for worth in plan.worth[0]:
            cells += worth * model.eta_in >= price - tolerance
        target = model.minimum + model.usable * cells / CELLS
        if self.mode != CHARGE and steps > 1 and target > stored + WORTH_STARTING * model.usable:
            part = self.most_rates[CHARGE] / POWER_STEPS
            rate = part * math.ceil((target - stored) / (model.eta_in * steps * part))
            rate = min(rate, self.most_rate(CHARGE, room))
            self.consider(stored, CHARGE, rate, target, GENTLE_BONUS * change_cost)

    @kernel
    def consider_lower_powers(self, stored: float, room: float, charge_to: float) -> None:
        """Consider charging at each lower power, as that is less likely to set a new peak."""
        for parts in range(1, POWER_STEPS):
            rate = parts * (self.most_rates[CHARGE] / POWER_STEPS)
            if rate <= room:
                self.consider(stored, CHARGE, rate, charge_to, 0.0)

    @kernel
    def consider_spell(
        self, stored: float, mode: int, room: float, level: float, change_cost: float
    ) -> None:
        """Consider charging or selling at full power, with either of two targets.

        One is this step's `level`. The other is where the plan's unbroken run of such steps ends.
        """
        model, plan, levels = self.model, self.planned.solver, self.planned.solver.followed
        rate, sign = self.most_rate(mode, room), 1.0 if mode == CHARGE else -1.0
        self.consider(stored, mode, rate, level, 0.0)
        last = level
        for lead in range(1, len(plan.buy)):
            self_consume(model, levels)
            plan.choose(lead, last, levels)
            further = levels[CHARGE_TO if mode == CHARGE else SELL_TO]
            if sign * (further - last) <= 0.0:
                break
            last = further
        if last != level:  # It spares a change in the next step.
            self.consider(stored, mode, rate, last, change_cost)

    @kernel
    def consider(self, stored: float, mode: int, rate: float, target: float, bonus: float) -> None:
        """Keep a command if it is the best so far, with a bonus taken off its cost."""
        model, best = self.model, self.best
        target = clamp(round(target / self.percent) * self.percent, model.minimum, model.capacity)
        cost = self.cost(stored, mode, rate, target) - bonus
        if cost < best[COST]:
            best[COST], best[MODE], best[BEST_RATE], best[TARGET] = cost, mode, rate, target

    @kernel
    def read_plan(self) -> None:
        """Write `values` and `nets`."""
        plan, cell, nets = self.planned.solver, self.model.usable / CELLS, self.nets
        net = plan.net[0]
        for path in range(PATHS):
            values, own = self.values[path], plan.table[path, EARLIER:MEAN]
            for i in range(CELLS):
                worth = plan.worth[0, i] + plan.persistence * (own[i] - plan.worth[0, i])
                values[i + 1] = values[i] + cell * worth
        for path in range(1, PATHS):
            quarter = (net[path] - net[path - 1]) / 4.0
            nets[2 * path - 1], nets[2 * path] = net[path - 1] + quarter, net[path] - quarter
        nets[0], nets[-1] = 2.0 * net[0] - net[1], 2.0 * net[-1] - net[-2]

    @kernel
    def cost(self, stored: float, mode: int, rate: float, target: float) -> float:
        """Return what a command is expected to add to the bill, minus the worth of the energy."""
        model, plan, total = self.model, self.planned.solver, 0.0
        write_mode(model, mode, rate, target, self.trial)
        for sample in range(2 * PATHS):
            net, values = self.nets[sample], self.values[sample // 2]
            after = next_stored(model, stored, self.trial, net)
            move = after - after_rest(model, stored)
            filled = (after - model.minimum) * CELLS / model.usable
            i = int(clamp(filled, 0.0, CELLS - 1.0))
            total += step_bill(model, move, net, plan.buy[0], plan.sell[0])
            total -= values[i] + (filled - i) * (values[i + 1] - values[i])
        return total / (2 * PATHS) + self.planned.planning.expected_charge(stored, self.trial)


def in_modes(site: Battery, law: Law) -> Law:
    """Return a law that keeps to the battery's modes, if it has any."""
    if site.modes is None or law.keeps_to_modes:
        return law
    return PlannedModes(site, law) if isinstance(law, Planned) else InModes(site, law)


def check_baseline(site: Battery, baseline: Law) -> None:
    """Refuse a schedule that the inverter could not play as it stands."""
    if isinstance(baseline, InModes) and isinstance(baseline.law, Scheduled):
        for levels in np.unique(baseline.law.rows, axis=0):
            mode = exact_mode.py_func(baseline.model, levels)
            if mode < 0 or not site.can(MODES[mode]):
                fix = "use the levels of a mode" if mode < 0 else f"add {MODES[mode]!r} to modes"
                raise TrustMPCError(
                    f"the baseline has the levels {levels.tolist()}, which none of the battery's "
                    f"modes plays; {fix}"
                )
