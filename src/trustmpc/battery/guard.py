"""Limits how far advice departs from a baseline, so that the bill stays near the baseline's.

Each step, the baseline and the advice propose an action. The advice's is played if the credit
covers its worst case over all loads. If not, it is moved towards the baseline's until the credit
does. docs/battery-theory.md has the bound and its proof.
"""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.battery.books import ADVICE, BASELINE, OURS, STAND_IN, Books
from trustmpc.battery.calibration import IMPLAUSIBLE
from trustmpc.battery.law import Law, StepContext
from trustmpc.battery.model import (
    CAP,
    CHARGE_TO,
    HOLD_ABOVE,
    RATE,
    SELL_TO,
    Model,
    after_rest,
    copy_figures,
    drawn_for,
    is_known,
    new_action,
    self_consume,
)
from trustmpc.battery.modes import check_baseline, in_modes
from trustmpc.battery.peak_reserve import free_import
from trustmpc.battery.planned import Planned
from trustmpc.battery.planner import Planner
from trustmpc.battery.risk import (
    EXTRA_IMPORT,
    IMPORT,
    LOWERED,
    RAISED,
    departure,
    difference_of_moves,
)
from trustmpc.battery.site import Battery
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import clamp, copy, fill
from trustmpc.stepping import Status
from trustmpc.tariffs import Tariff

# `clip` restricts the advice by three limits: the highest import cap, and how far its levels may
# lie above and below the baseline's. Each is found by bisection, with HALVINGS steps.
HIGHEST_CAP, ABOVE, BELOW = range(3)
HALVINGS = 12
NEARLY_FULL_POWER = 0.9
# Actuals that are later than this share of a day may never come.
OUTAGE = 0.125
# A shortfall of credit below this share of the allowance is a rounding error.
ROUNDING = 1e-9

# With any of these flags the baseline's action is played.
HELD_BACK = Status.PRICE_MISSING.value | Status.ADVICE_FAILED.value | Status.MODEL_MISMATCH.value


class Guarded(Law):
    """Plays the advice's action as far as the credit in its `Books` covers the worst case."""

    saved = Saved("guard", advice="advice", baseline="baseline")
    keeps_to_modes = True

    advice: Law
    baseline: Law
    books: Books
    has_modes: bool
    may_probe: bool
    """Whether the advice is a planner's free levels, which `probe` may change."""
    is_inside_guard: bool
    """Whether another guard holds it. The real battery then does not play its actions."""
    shared_writes: int
    """The value of `calibration.writes` when the advice and the baseline last got the model."""
    measured: Kept[float]
    """The stored energy at the start of the latest step, unless steps were skipped since."""
    overloaded: Kept[bool]
    """Whether the load has ever passed the import limit."""
    in_debt: Kept[bool]
    """Whether the credit is below what the proof needs, as after a correction of the model."""
    held: Kept[float]
    """The credit that was kept back before the latest step. See `held_back`."""
    advised: Vector
    limits: Vector

    def __init__(
        self,
        site: Battery,
        advice: Law,
        baseline: Law,
        slack: float,
        allowance: float,
        tariff: Tariff | None,
    ) -> None:
        super().__init__(site, max(advice.horizon, baseline.horizon))
        self.advice, self.baseline = in_modes(site, advice), in_modes(site, baseline)
        check_baseline(site, self.baseline)
        self.may_probe = isinstance(self.advice, Planned)
        self.books = Books(site, self.model, slack, allowance, tariff)
        self.has_modes = site.modes is not None
        self.advised, self.limits = new_action(), np.zeros(3)
        self.measured, self.overloaded, self.in_debt, self.held = np.nan, False, False, 0.0

    def sources(self) -> tuple[str, ...]:
        return self.advice.sources()

    def planner(self) -> Planner | None:
        return self.advice.planner()

    @kernel
    def propose(self, now: StepContext, stored: float, action: Vector) -> int:
        books, model, reading = self.books, self.model, np.nan
        if not self.is_inside_guard:
            reading = books.calibration.read(now.reading)
            books.calibration.write_model()
        stored = clamp(reading if is_known(reading) else stored, 0.0, model.capacity)
        status = self.measure(stored)
        slot = books.open_step(now.calendar, now.step, reading, now.buy[0], now.sell[0])
        self.share_model()
        if books.calibration.is_contradicted():
            status |= Status.MODEL_MISMATCH.value

        baseline = books.actions[slot, BASELINE]
        self_consume(model, baseline)
        self.baseline.propose(now, books.stored[BASELINE], baseline)
        self.to_learned_range(baseline)
        self_consume(model, action)
        status |= self.advice.propose(now, min(stored, model.capacity), action)
        self.to_learned_range(action)
        if self.may_probe and books.calibration.needs_probe():
            self.probe(stored, action)
        if not now.is_priced():
            status |= Status.PRICE_MISSING.value
        if status & HELD_BACK:
            copy(baseline, action)
        copy(action, books.actions[slot, ADVICE])
        self.review_credit(now, baseline)
        if not self.is_covered(now, slot, action) and not status & HELD_BACK:
            self.clip(now, slot, action)
            status |= Status.GUARD_ACTIVE.value
        copy(action, books.actions[slot, OURS])
        self.to_stated_range(action)
        return status

    @kernel
    def probe(self, stored: float, action: Vector) -> None:
        """Let a charge at nearly full power run for the whole step, so that its energy is known."""
        model = self.model
        has_room = stored + model.up < min(model.capacity, action[SELL_TO])
        if has_room and action[CHARGE_TO] - stored > NEARLY_FULL_POWER * model.up:
            further = min(stored + IMPLAUSIBLE * model.up, model.capacity, action[SELL_TO])
            action[CHARGE_TO] = max(action[CHARGE_TO], further)

    @kernel
    def share_model(self) -> None:
        calibration = self.books.calibration
        if not self.is_inside_guard:
            calibration.write_model()
            if self.shared_writes != calibration.writes:
                self.shared_writes = calibration.writes
                self.advice.adopt(self.model)
                self.baseline.adopt(self.model)

    @kernel
    def adopt(self, learned: Model) -> None:
        self.is_inside_guard = True
        copy_figures(learned, self.model)
        self.advice.adopt(learned)
        self.baseline.adopt(learned)

    @kernel
    def to_learned_range(self, action: Vector) -> None:
        """A level at the stated capacity means full, whatever the battery turns out to hold."""
        model, stated = self.model, self.books.calibration.stated
        for i in range(4):
            is_full = action[i] >= min(model.capacity, stated.capacity)
            action[i] = model.capacity if is_full else max(action[i], model.minimum)

    @kernel
    def to_stated_range(self, action: Vector) -> None:
        """Turn levels at the learned limits into the stated ones, for the inverter.

        The battery is then free to go past the learned limits, which shows if its range has grown.
        """
        model, stated = self.model, self.books.calibration.stated
        for i in range(4):
            if action[i] >= min(model.capacity, stated.capacity):
                action[i] = stated.capacity
            elif action[i] <= model.minimum:
                action[i] = stated.minimum

    @kernel
    def measure(self, stored: float) -> int:
        """Take the measured energy, and start the modelled batteries from the first such reading.

        If the last step's actual has not come, estimate its net load from the change of energy.
        """
        books, model, before = self.books, self.model, self.measured
        self.measured = stored
        if not is_known(books.booked[OURS]):
            fill(books.booked, stored)
        if books.first == books.end or not is_known(before):
            return Status.OK.value
        move = stored - after_rest(model, before)
        books.feeds[(books.end - 1) % len(books.feeds), STAND_IN] = -drawn_for(model, move)
        return Status.ACTUAL_MISSING.value

    @kernel
    def review_credit(self, now: StepContext, baseline: Vector) -> None:
        """Grant the allowance for demand charges, and write `held` and `in_debt`."""
        books, peaks, account, needed = self.books, self.books.peaks, self.books.widest, 0.0
        if len(peaks.prices):
            peaks.baseline_buys |= baseline[CHARGE_TO] > self.model.minimum
            books.widest.allow_for_peaks(peaks.allowance())
            books.usual.allow_for_peaks(peaks.allowance())
            needed = peaks.needed(books.gap())
        self.held = self.held_back(now, 1, books.least_gap)
        self.in_debt = account.credit + account.savings < needed - ROUNDING * account.allowance()

    @kernel
    def held_back(self, now: StepContext, left_out: int, gap: float) -> float:
        """Return the credit kept for demand charges.

        It covers the steps that are not final, except the last `left_out`. `gap` is a lower bound
        on our stored energy minus the baseline's during them.
        """
        books, count, held = self.books, self.books.end - self.books.final, 0.0
        if len(books.peaks.prices):
            slot, step = books.final % len(books.risks), now.step + 1 - count
            held += books.peaks.held(now.calendar, step, books.risks, slot, count - left_out, gap)
            # An outage of the meter must not use up the credit that the next months' peaks need.
            if books.end - books.first > 1 + OUTAGE * books.peaks.steps_per_day:
                held += books.widest.for_peaks
        return held

    @kernel
    def is_covered(self, now: StepContext, slot: int, action: Vector) -> bool:
        """Write an action's risk, and tell whether both accounts cover its worst case."""
        books, model, peaks = self.books, self.model, self.books.peaks
        baseline, risk, stored = books.actions[slot, BASELINE], books.risks[slot], books.stored
        risk[RAISED], risk[LOWERED] = departure(model, action, baseline)
        if self.overloaded and risk[LOWERED] > 0.0:
            return False
        doubtful = 0.0
        if action[CHARGE_TO] > max(stored[OURS], baseline[CHARGE_TO]) and now.buy[0] > 0.0:
            rise = action[CHARGE_TO] - stored[OURS]
            doubtful = now.buy[0] * books.calibration.doubtful_energy(rise, action[RATE])
        # Without demand charges, the quickest test is usually enough.
        if not len(peaks.prices) and self.accounts_cover(
            risk, np.inf, np.inf, self.held + doubtful
        ):
            return True
        least_gap, buys = books.least_gap - risk[LOWERED], action[CHARGE_TO] > model.minimum
        # With every earlier actual in, both batteries' energy is known, and less can go wrong.
        if books.final == books.end - 1:
            ours, theirs = stored[OURS], stored[BASELINE]
            least, most, extra = difference_of_moves(model, ours, action, theirs, baseline)
            gap = after_rest(model, ours) - after_rest(model, theirs)
            widest = books.widest.exact_worst_case(risk, gap, least, most)
            usual = books.usual.exact_worst_case(risk, gap, least, most)
            least_gap = max(least_gap, min(gap + least, books.least_gap))
        else:
            widest, usual, most = np.inf, np.inf, risk[RAISED]
            extra = peaks.excess_from(books.least_gap) + most / (model.eta_in * model.hours)
            extra = min(extra, peaks.discharging_power + (peaks.charging_power if buys else 0.0))
        cap = min(action[CAP], model.grid.most_import) if model.keeps_cap else np.inf
        risk[EXTRA_IMPORT], risk[IMPORT] = extra, cap / model.hours
        held = self.held_back(now, 0, least_gap) + doubtful
        return self.accounts_cover(risk, widest, usual, held)

    @kernel
    def accounts_cover(self, risk: Vector, widest: float, usual: float, held: float) -> bool:
        """Tell whether both accounts cover a step.

        `widest` and `usual` are their exact worst cases, or inf. `held` is kept back after the
        step.
        """
        if not self.books.widest.covers(risk, widest, self.held, held):
            return False
        return self.books.usual.covers(risk, usual, self.held, held)

    @kernel
    def clip(self, now: StepContext, slot: int, action: Vector) -> None:
        """Move an action towards the baseline's, no further than the credit needs.

        A lower cap is tried first, since that keeps the energy which the advice has stored.
        """
        books, model, limits = self.books, self.model, self.limits
        copy(action, self.advised)
        limits[ABOVE] = limits[BELOW] = np.inf
        limits[HIGHEST_CAP] = free_import(books.peaks.theirs, now.calendar, now.step) * model.hours
        if model.keeps_cap and limits[HIGHEST_CAP] < action[CAP] and self.fits(now, slot, action):
            self.loosen(now, slot, HIGHEST_CAP, model.up + model.down, action)
            return
        limits[HIGHEST_CAP], limits[ABOVE], limits[BELOW] = np.inf, 0.0, 0.0
        if self.has_modes:  # Nothing lies between two modes.
            copy(books.actions[slot, BASELINE], self.advised)
            self.fits(now, slot, action)
            return
        self.loosen(now, slot, ABOVE, model.usable, action)
        if not self.overloaded:
            self.loosen(now, slot, BELOW, model.usable, action)

    @kernel
    def loosen(self, now: StepContext, slot: int, limit: int, width: float, action: Vector) -> None:
        """Raise one limit as far as the credit covers, and write the action within the limits.

        The limit is lifted altogether if possible. Otherwise bisection raises it by at most
        `width`.
        """
        limits, covered = self.limits, self.limits[limit]
        limits[limit] = np.inf
        if self.fits(now, slot, action):
            return
        for _ in range(HALVINGS):
            width /= 2.0
            limits[limit] = covered + width
            covered += width if self.fits(now, slot, action) else 0.0
        limits[limit] = covered
        self.fits(now, slot, action)

    @kernel
    def fits(self, now: StepContext, slot: int, action: Vector) -> bool:
        """Write the advice within the limits, and tell whether that is covered."""
        model, advised, baseline = self.model, self.advised, self.books.actions[slot, BASELINE]
        above, below = self.limits[ABOVE], self.limits[BELOW]
        copy(advised, action)
        for i in range(4):
            action[i] = clamp(advised[i], baseline[i] - below, baseline[i] + above)
        cap = min(advised[CAP], self.limits[HIGHEST_CAP], baseline[CAP] + above * model.eta_out)
        # A lower cap than the baseline's matters only as far as the baseline holds energy back.
        if max(baseline[CHARGE_TO], baseline[HOLD_ABOVE]) - model.minimum > below:
            cap = max(cap, baseline[CAP] - below * model.eta_out)
        action[CAP] = cap
        return self.is_covered(now, slot, action)

    @kernel
    def learn(self, load: float, solar: float, ago: int) -> None:
        self.share_model()
        self.advice.learn(load, solar, ago)
        self.baseline.learn(load, solar, ago)
        net = (load - solar) * self.model.hours
        self.overloaded |= net > self.model.grid.most_import
        self.books.settle(self.books.end - 1 - ago, net)

    @kernel
    def resume(self, skipped: int) -> None:
        self.share_model()
        self.advice.resume(skipped)
        self.baseline.resume(skipped)
        self.measured = np.nan
        if skipped:
            self.books.skip(skipped)
        else:
            self.books.close()

    @kernel
    def is_proved(self) -> bool:
        return self.books.peaks.is_proved and not self.in_debt

    @kernel
    def credit(self) -> float:
        books = self.books
        return max(min(books.widest.free_credit, books.usual.free_credit) - self.held, 0.0)

    @kernel
    def saving(self) -> float:
        peaks = self.books.peaks
        return self.books.saving + peaks.theirs.accrued() - peaks.ours.accrued()
