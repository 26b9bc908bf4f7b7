"""Learns a battery's efficiency and usable range from its measured charge.

Most steps draw a known energy: the battery follows the meter, or runs at a set power. Each way, the
gain is the measured change of charge over that energy, summed over the last cycles. The rounding of
successive readings cancels in the sums. The two ways are learned apart, so the charge may be a
percentage times a capacity that is wrong.
"""

import math
from typing import Self

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.model import (
    CAP,
    CHARGE_TO,
    FILL_TO,
    HOLD_ABOVE,
    RATE,
    SELL_TO,
    Model,
    after_rest,
    drawn_for,
    move_for,
    move_range,
    next_stored,
)
from trustmpc.battery.site import Battery
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, inner_loop

# These four are shares of the stated capacity. The first is how far a reading may be off by
# rounding, and the second is the largest reading that is believed.
TOLERANCE, LARGEST_READING = 0.03, 1.25
# Steps are judged in batches of this much energy. The gains remember this much.
BATCH, MEMORY = 0.1, 10.0
# A batch whose gain is off the stated one by more than this factor is a fault, and is left out.
IMPLAUSIBLE = 2.0
# A battery that stalls this near the middle of its stated range is stuck, and not full or empty.
MIDDLE = 0.1
# Readings contradict the model while it has missed this share of the capacity in about a day.
CONTRADICTION = 0.15
# Until a way has been measured, its gain may be worse than modelled by this share: an efficiency
# of 0.7 in place of 0.95, in a battery that is a tenth larger. Later the doubt is this many
# standard errors of the measured gain.
FIRST_DOUBT, STANDARD_ERRORS = 0.3, 3.0
# Until it has been full, a battery may be larger than stated by this share.
UNTRIED_ROOM = 0.1
# An error below the first share is that of floating point. A larger one shows that the readings
# are rounded, which is taken to be by at least the second share of the capacity.
ROUNDING, LEAST_ERROR = 1e-9, 0.005

CHARGING, DISCHARGING = range(2)
# Columns of `Calibration.sums`: the energy drawn and the measured move, as positive numbers, and
# the squares of the model's errors in the batches' moves.
DRAWN, MOVED, SQUARED_ERROR = range(3)


class Calibration(Part):
    """Each array has a row for charging and one for discharging."""

    saved = Saved("calibration")

    stated: Model
    model: Model
    """Where `write_model` puts what has been learned."""
    powers: Vector
    """The most energy drawn, and delivered, in a step."""
    forgetting: float
    is_written: bool
    """Whether `model` is up to date. It is not saved, so a loaded part writes it again."""
    writes: int
    limits: Kept[Vector]
    """The readings at which the battery is full, and empty."""
    furthest: Kept[Vector]
    """The highest reading so far, and minus the lowest."""
    sums: Kept[Matrix]
    batch: Kept[Matrix]
    latest: Kept[Matrix]
    """The latest step's energy drawn and move.

    A full or empty battery may have cut that step short. So it is not counted until some reading
    has gone beyond `latest_end`, the charge at which it ended.
    """
    latest_end: Kept[Vector]
    stalled: Kept[float]
    """How far the charge should have moved since it last did."""
    error: Kept[float]
    """The latest reading minus the modelled charge, beyond the tolerance."""
    unexplained: Kept[float]
    """The sum of recent errors' sizes."""
    has_been_full: Kept[bool]
    """Whether the charge has stayed at the top while the battery was told to go on."""
    untried: Kept[float]
    """The usable capacities that the baseline may have stored in room that ours has never tried."""
    billed: Kept[Vector]
    """What charging, and discharging, added to our modelled bill beyond the baseline's."""

    def __init__(self, site: Battery, model: Model) -> None:
        self.site, self.stated, self.model = site, Model(site), model
        self.powers = site.hours * np.array([site.power, site.most_delivered])
        self.forgetting = math.exp(-1.0 / site.steps_per_day)
        self.limits, self.furthest = np.array([site.capacity, site.minimum]), np.full(2, -np.inf)
        self.sums, self.batch, self.latest = np.zeros((2, 3)), np.zeros((2, 2)), np.zeros((2, 2))
        self.latest_end, self.billed = np.zeros(2), np.zeros(2)
        self.stalled = self.error = self.unexplained = self.untried = 0.0
        self.has_been_full = False

    def take_over(self, old: Self) -> None:
        """Whoever states other figures knows better, or has another battery."""
        figures = ("capacity", "minimum", "efficiency", "power", "discharge_power")
        if any(getattr(old.site, name) != getattr(self.site, name) for name in figures):
            self.restore(self.first_values())

    def reset(self) -> None:
        super().reset()
        self.is_written = False

    @kernel
    def write_model(self) -> None:
        """Write the learned efficiencies and limits into `model`, if they have changed."""
        if self.is_written:
            return
        self.is_written, self.writes = True, self.writes + 1
        model, stated, sums = self.model, self.stated, self.sums
        model.capacity, model.minimum = self.limits[CHARGING], self.limits[DISCHARGING]
        model.usable = model.capacity - model.minimum
        charging, discharging = sums[CHARGING], sums[DISCHARGING]
        eta_in = charging[MOVED] / charging[DRAWN] if charging[DRAWN] else stated.eta_in
        # A way that has not been measured is taken to be no better than the other one suggests.
        if discharging[DRAWN]:
            model.eta_out = discharging[DRAWN] / discharging[MOVED]
        else:
            model.eta_out = stated.eta_out * min(stated.eta_in / eta_in, 1.0)
        if not charging[DRAWN]:
            eta_in = min(eta_in, model.eta_out)
        model.eta_in = min(eta_in, 1.0 / model.eta_out)
        model.up = min(self.powers[CHARGING] * model.eta_in, model.capacity)
        model.down = min(self.powers[DISCHARGING] / model.eta_out, model.capacity)

    @kernel
    def read(self, reading: float) -> float:
        """Widen the limits to a reading, and return it as far as it is believed. It may be NaN."""
        reading = clamp(reading, 0.0, LARGEST_READING * self.stated.capacity)
        if reading == reading:
            usable = max(reading, self.stated.minimum)
            if not self.limits[DISCHARGING] <= usable <= self.limits[CHARGING]:
                self.limits[CHARGING if usable > self.limits[CHARGING] else DISCHARGING] = usable
                self.is_written = False
            self.furthest[CHARGING] = max(self.furthest[CHARGING], reading)
            self.furthest[DISCHARGING] = max(self.furthest[DISCHARGING], -reading)
        return reading

    @kernel
    def learn(self, before: float, after: float, action: Vector, net: float) -> None:
        """Learn from the readings before and after a step."""
        model, tolerance = self.model, TOLERANCE * self.stated.capacity
        drawn = drawn_unless_stopped(model, after_rest(model, before), action, net)
        if not self.has_been_full and after <= before and before >= model.capacity - tolerance:
            self.notice_full(action, net)
        for each in range(2):
            is_passed = self.latest_end[each] + tolerance <= self.furthest[each]
            if is_passed and self.latest[each, DRAWN] > 0.0:
                self.count_latest(each)
        if drawn == 0.0:
            self.stalled = 0.0
        else:
            self.take_step(before, after, action, net, drawn)

    @kernel
    def notice_full(self, action: Vector, net: float) -> None:
        """Take a step in which the charge stayed at the top, and see if it was told to rise."""
        capacity, full = self.stated.capacity, min(self.model.capacity, self.stated.capacity)
        is_filling = action[FILL_TO] >= full and -net > TOLERANCE * capacity / 2.0
        if action[SELL_TO] >= full and (is_filling or action[CHARGE_TO] >= full):
            self.has_been_full = True
            self.untried *= clamp((self.model.capacity / capacity - 1.0) / UNTRIED_ROOM, 0.0, 1.0)

    @kernel
    def reprice(self) -> float:
        """Write the model, and return what its new gains add to our bill beyond the baseline's."""
        model = self.model
        eta_in, eta_out = model.eta_in, model.eta_out
        self.write_model()
        charging = self.billed[CHARGING] * (eta_in / model.eta_in - 1.0)
        discharging = self.billed[DISCHARGING] * (model.eta_out / eta_out - 1.0)
        self.billed[CHARGING] += charging
        self.billed[DISCHARGING] += discharging
        return charging + discharging

    @kernel
    def take_step(
        self, before: float, after: float, action: Vector, net: float, drawn: float
    ) -> None:
        """Keep a step as a sample if it did draw this energy, and notice if the charge stalls."""
        model, tolerance = self.model, TOLERANCE * self.stated.capacity
        way, sign = (CHARGING, 1.0) if drawn > 0.0 else (DISCHARGING, -1.0)
        rested = after_rest(model, before)
        # A battery that ends near a level may have stopped early, and then the energy is unknown.
        is_short = drawn == drawn_unless_stopped(model, after + sign * tolerance, action, net)
        # A planned charge usually ends near its level. It counts if the model does not reach that
        # either, as an early stop then errs on the safe side.
        almost_move = (1.0 - ROUNDING) * move_for(model, drawn)
        is_planned = way == CHARGING and drawn == drawn_unless_stopped(
            model, rested + almost_move, action, net
        )
        if is_short or is_planned:
            self.latest[way, DRAWN], self.latest[way, MOVED] = abs(drawn), sign * (after - rested)
            self.latest_end[way] = sign * after
            if way == CHARGING and after - rested >= almost_move:  # No limit has cut it short.
                self.count_latest(way)
        expected = next_stored(model, before, action, net) - before
        has_stalled = is_short and abs(after - before) * IMPLAUSIBLE**2 < abs(expected)
        self.stalled = self.stalled + expected if has_stalled else 0.0
        if sign * self.stalled > 2.0 * tolerance:
            self.take_limit(way, sign, after)

    @kernel
    def count_latest(self, way: int) -> None:
        """Add the latest step to the batch, and a full batch to the sums if it is plausible."""
        latest, batch, sums = self.latest[way], self.batch[way], self.sums[way]
        capacity = self.stated.capacity
        for column in range(2):
            batch[column] += latest[column]
            latest[column] = 0.0
        if batch[DRAWN] < BATCH * capacity:
            return
        drawn = batch[DRAWN] if way == CHARGING else -batch[DRAWN]
        if 1.0 / IMPLAUSIBLE < batch[MOVED] / abs(move_for(self.stated, drawn)) < IMPLAUSIBLE:
            kept = math.exp(-batch[DRAWN] / (MEMORY * capacity))
            error = abs(batch[MOVED] - abs(move_for(self.model, drawn)))
            # A rounded reading is only near by chance. An error past the tolerance is that of the
            # old gain, which this batch corrects.
            if error > ROUNDING * capacity:
                error = clamp(error, LEAST_ERROR * capacity, TOLERANCE * capacity)
            sums[SQUARED_ERROR] = kept * sums[SQUARED_ERROR] + error**2
            self.billed[way] *= kept
            self.is_written = False
            for column in range(2):
                sums[column] = kept * sums[column] + batch[column]
        batch[DRAWN] = batch[MOVED] = 0.0

    @kernel
    def take_limit(self, way: int, sign: float, reading: float) -> None:
        """Take the reading at which the battery has stalled for full, or for empty."""
        stated, self.stalled = self.stated, 0.0
        if sign * ((reading - stated.minimum) / stated.usable - 0.5) > MIDDLE:
            self.limits[way], self.furthest[way] = reading, sign * reading
            self.is_written = False

    @kernel
    def correction(self, reading: float, modelled: float) -> float:
        """Return what to add to the modelled charge.

        That is the part of the error, beyond the tolerance, on which this reading and the last
        agree. So a single bad reading changes nothing.
        """
        capacity, earlier = self.stated.capacity, self.error
        error = beyond_tolerance(self.stated, reading - modelled)
        agreed = clamp(error, min(earlier, 0.0), max(earlier, 0.0))
        self.error = error - agreed
        total = self.forgetting * self.unexplained + abs(agreed)
        self.unexplained = min(total, math.e * CONTRADICTION * capacity)  # It then ends in a day.
        return agreed

    @kernel
    def note_baseline(self, before: float, after: float) -> None:
        """Take a step of the baseline's battery. If that fills up, the real one might go on."""
        nearly_full = self.model.capacity - TOLERANCE * self.stated.capacity
        if before < nearly_full <= after and not self.has_been_full:
            self.untried += UNTRIED_ROOM

    @kernel
    def doubtful_bill(self, full_charge: float) -> float:
        """Return how much more than modelled our true bill may have gained on the baseline's.

        Charging may have cost more, or discharging have saved less. The baseline may also have
        used room that the model lacks. `full_charge` is the price of filling the battery.
        """
        charging = self.doubt(CHARGING) * self.billed[CHARGING]
        discharging = self.doubt(DISCHARGING) * -self.billed[DISCHARGING]
        return max(charging, discharging, 0.0) + self.untried * full_charge

    @kernel
    def doubt(self, way: int) -> float:
        """Return the share by which the true gain of one way may be worse than the model's."""
        sums = self.sums[way]
        if sums[MOVED] == 0.0:
            return FIRST_DOUBT
        return min(STANDARD_ERRORS * math.sqrt(sums[SQUARED_ERROR]) / sums[MOVED], FIRST_DOUBT)

    @kernel
    def doubtful_energy(self, rise: float, rate: float) -> float:
        """Return how much more than modelled the battery may draw in a step, to rise this far."""
        drawn, most = max(rise, 0.0) / self.model.eta_in, min(self.powers[CHARGING], rate)
        return min(drawn * (1.0 + self.doubt(CHARGING)), most) - min(drawn, most)

    @kernel
    def needs_probe(self) -> bool:
        """Tell whether the charging efficiency is still uncertain. Exact readings settle it."""
        return self.doubt(CHARGING) > ROUNDING

    @kernel
    def is_contradicted(self) -> bool:
        return self.unexplained > CONTRADICTION * self.stated.capacity


@inner_loop
def beyond_tolerance(stated: Model, error: float) -> float:
    """Return an error after a dead band of TOLERANCE times the capacity."""
    return error - clamp(error, -TOLERANCE * stated.capacity, TOLERANCE * stated.capacity)


@inner_loop
def drawn_unless_stopped(model: Model, stored: float, action: Vector, net: float) -> float:
    """Return the energy drawn in a step during which the charge crosses none of the levels."""
    follows = stored > action[HOLD_ABOVE] if net > 0.0 else stored < action[FILL_TO]
    drawn = -net if follows else 0.0
    if stored < action[CHARGE_TO]:
        drawn = max(drawn, action[RATE])
    if stored > action[SELL_TO]:
        drawn = min(drawn, -action[RATE])
    least, most = move_range(model, net, action[CAP])
    move = clamp(move_for(model, drawn), least, most if model.keeps_cap else model.up)
    is_at_limit = stored >= model.capacity if move > 0.0 else stored <= model.minimum
    return 0.0 if is_at_limit else drawn_for(model, move)
