"""A guard's record of each recent step, from the action played to its entry in the accounts."""

from typing import Self

import numpy as np

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.battery.account import Account, UsualPrices
from trustmpc.battery.calibration import CHARGING, DISCHARGING, Calibration, beyond_tolerance
from trustmpc.battery.model import (
    ACTION,
    Model,
    after_rest,
    break_even,
    is_known,
    metered,
    next_stored,
    step_bill,
)
from trustmpc.battery.peak_reserve import PeakReserve
from trustmpc.battery.risk import CHEAPEST, DEAREST, EXPOSURE, EXTRA_IMPORT, IMPORT, LOWERED, RISK
from trustmpc.battery.site import Battery
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, copy, fill
from trustmpc.tariffs import BillingCalendar, Tariff

OURS, BASELINE, ADVICE = range(3)
# Columns of `Books.feeds`. STAND_IN is the net load that moves the models if the actual, NET, never
# comes. READING is the measured charge at the start. The last two are the step's modelled bills.
BUY, SELL, STAND_IN, NET, READING, OUR_BILL, THEIR_BILL, FEEDS = range(8)
# While the advice, played in full, would be saving money, this share of an allowance is moved from
# the savings to the balance each day.
RELEASE = 0.25


class Books(Part):
    """Modelled batteries that play our actions, the baseline's and the advice's, and two accounts.

    A step passes through three stages, in a ring that holds a day:

    - From `first` up to `end` it waits for its actual, and its worst case is held back. If that
      has not come within a day, or before a later step's, the worst case is written off.
    - From `final` up to `first` it is booked, but its actual may yet be revised.
    - Before `final` it has also been compared with the measured charge, and counts for the peaks.
    """

    saved = Saved("books", widest="widest", usual="usual")

    model: Model
    calibration: Calibration
    slack: float
    widest: Account
    """The account at the most extreme prices so far. The proof rests on this one."""
    usual: Account
    """The account at the usual recent prices, as one price spike loosens the other for good."""
    usual_prices: UsualPrices
    peaks: PeakReserve
    final: Kept[int]
    first: Kept[int]
    end: Kept[int]
    revision_lag: Kept[int]
    """By how many steps revised actuals have lately come after the first ones."""
    revised_at: Kept[int]
    actions: Kept[Cube]
    """Skipped steps have NaN."""
    feeds: Kept[Matrix]
    risks: Kept[Matrix]
    starts: Kept[Matrix]
    """The batteries' energy at the start of each step that is booked."""
    booked: Kept[Vector]
    """The energy in each of the three modelled batteries at the start of step `first`."""
    stored: Kept[Vector]
    """The same at the present step, with estimates for the actuals that have not come."""
    least_gap: float
    """The least that our energy minus the baseline's can be in the steps that are not final."""
    unmetered_gap: Kept[float]
    """The least that it can be at step `final`, after the latest steps with no actual."""
    advice_gain: Kept[float]
    """What the advice, played in full, would have saved over about the last day."""
    saving: Kept[float]
    """The baseline's modelled bill minus ours, without the demand charges of open periods."""
    guessed: Kept[bool]
    """Whether an estimate has ever replaced an actual for good, so that the gap is uncertain."""

    def __init__(
        self, site: Battery, model: Model, slack: float, allowance: float, tariff: Tariff | None
    ) -> None:
        self.model, self.calibration, self.slack = model, Calibration(site, model), slack
        self.widest, self.usual = (Account(Model(site), model, allowance) for _ in range(2))
        self.usual_prices, size = UsualPrices(site.steps_per_day), site.steps_per_day + 2
        self.peaks = PeakReserve(site, model, tariff)
        self.final = self.first = self.end = self.revision_lag = self.revised_at = 0
        self.actions, self.feeds = np.zeros((size, 3, ACTION)), np.zeros((size, FEEDS))
        self.risks, self.starts = np.zeros((size, RISK)), np.full((size, 3), np.nan)
        self.booked, self.stored = np.full(3, np.nan), np.zeros(3)
        self.unmetered_gap = 0.0
        self.advice_gain, self.saving, self.guessed = 0.0, 0.0, False

    def take_over(self, old: Self) -> None:
        """The new battery may be smaller."""
        self.calibration.write_model()
        levels = self.actions[..., :4]
        levels.clip(self.model.minimum, self.model.capacity, out=levels)
        for energies in self.booked, self.starts:
            energies.clip(0.0, self.model.capacity, out=energies)

    def out_of_range(self) -> list[str]:
        is_in_order = self.end - len(self.risks) <= self.final <= self.first <= self.end
        return [] if is_in_order else ["final", "first", "end"]

    @kernel
    def open_step(
        self, calendar: BillingCalendar, step: int, reading: float, buy: float, sell: float
    ) -> int:
        """Bring the accounts up to a step of the calendar, and return its place in the ring."""
        size, offset = len(self.risks), step - self.end
        self.write_off_until(self.end + 1 - size)
        if self.end - self.revised_at > size:
            self.revision_lag = 0
        unrevised = min(self.first, max(self.end - self.revision_lag, self.end + 1 - size))
        while self.final < unrevised:
            self.open_period(calendar, self.final + offset)
            self.finalise(calendar, self.final + offset, reading)
        self.open_period(calendar, self.final + offset)

        slot = self.end % size
        feeds, risk = self.feeds[slot], self.risks[slot]
        feeds[BUY], feeds[SELL], feeds[READING] = buy, sell, reading
        feeds[STAND_IN], feeds[NET], risk[DEAREST] = 0.0, np.nan, np.nan
        if is_known(buy) and is_known(sell):
            self.take_prices(buy, sell, risk)
        self.review()
        self.end += 1
        return slot

    @kernel
    def open_period(self, calendar: BillingCalendar, step: int) -> None:
        if len(self.peaks.prices):
            self.book(self.peaks.open(calendar, step))

    @kernel
    def book(self, saving: float) -> None:
        """Book a saving that belongs to no single step."""
        self.saving += saving
        self.widest.book(saving, 0.0)
        self.usual.book(saving, 0.0)

    @kernel
    def gap(self) -> float:
        """Return our stored energy minus the baseline's, at the start of step `first`."""
        return self.booked[OURS] - self.booked[BASELINE]

    @kernel
    def take_prices(self, buy: float, sell: float, risk: Vector) -> None:
        """Adjust the accounts to a step's prices, and write the slopes of its bill."""
        model, eta, gap = self.model, self.calibration.stated.eta_in, self.gap()
        a, b = max(buy, sell, 0.0) / eta, max(-buy, -sell, 0.0) / eta + model.wear
        self.widest.widen(a, b, np.nan if self.guessed else gap)
        self.usual_prices.add(a, b)
        a, b = self.usual_prices.level[0], self.usual_prices.level[1]
        if a != self.usual.a or b != self.usual.b:
            self.usual.rescale(a, b, gap)
        share = RELEASE / self.usual_prices.period if self.advice_gain > 0.0 else 0.0
        self.widest.rebalance(share, gap)
        self.usual.rebalance(share, gap)
        slopes = break_even(model, buy, sell)
        dearest, cheapest = max(slopes), min(slopes)
        if model.grid.most_export < np.inf:  # What would be curtailed is stored for nothing.
            dearest, cheapest = max(dearest, 0.0), min(cheapest, 0.0)
        risk[DEAREST], risk[CHEAPEST] = dearest, cheapest
        risk[EXPOSURE] = max(dearest, -cheapest) * (model.up + model.down)

    @kernel
    def review(self) -> None:
        """Run the models through the steps that wait, and hold their worst cases back."""
        doubtful = self.calibration.doubtful_bill(self.usual.a * self.model.usable)
        self.widest.start_holds(doubtful)
        self.usual.start_holds(doubtful)
        copy(self.booked, self.stored)
        self.least_gap = min(self.gap(), 0.0)
        for step in range(self.first, self.end):
            slot = step % len(self.risks)
            if self.advance(self.stored, slot):
                self.widest.hold(self.risks[slot])
                self.usual.hold(self.risks[slot])
                self.least_gap -= self.risks[slot, LOWERED]

    @kernel
    def advance(self, stored: Vector, slot: int) -> bool:
        """Move the batteries through a step, and tell whether it was played."""
        net, played = self.feeds[slot, NET], is_known(self.actions[slot, OURS, 0])
        net = net if is_known(net) else self.feeds[slot, STAND_IN]
        if played:
            for who in range(3):
                stored[who] = next_stored(self.model, stored[who], self.actions[slot, who], net)
        return played

    @kernel
    def settle(self, step: int, net: float) -> None:
        """Book a step with its actual, or book it again with a revised one."""
        size, gap = len(self.risks), self.gap()
        slot = step % size
        in_ring = max(self.end - size, 0) <= step < self.end
        if not (in_ring and is_known(self.actions[slot, OURS, 0])):
            return
        if step < self.first:
            known = is_known(self.feeds[slot, NET]) and is_known(self.starts[slot, OURS])
            if known and net != self.feeds[slot, NET]:
                self.revision_lag = max(self.revision_lag, self.end - 1 - step)
                self.feeds[slot, NET], self.revised_at = net, self.end
                self.final = min(self.final, step)
                self.rebook(step, gap)
            return
        self.write_off_until(step)
        gap, advised, self.feeds[slot, NET] = self.gap(), self.booked[ADVICE], net
        gain = self.play(slot)
        self.first += 1
        self.widest.settle(gain, gap, self.gap())
        self.usual.settle(gain, gap, self.gap())
        if gain == gain:
            earlier = self.advice_gain * (1.0 - 1.0 / self.usual_prices.period)
            move = self.booked[ADVICE] - after_rest(self.model, advised)
            gain = self.feeds[slot, THEIR_BILL] - self.bill(slot, move)
            most = self.usual.allowance()
            self.advice_gain = clamp(earlier + gain, -most, most)

    @kernel
    def play(self, slot: int) -> float:
        """Move the booked batteries through a step, and return its gain, or NaN if unknown."""
        model, feeds, risk = self.model, self.feeds[slot], self.risks[slot]
        copy(self.booked, self.starts[slot])
        self.advance(self.booked, slot)
        ours = self.booked[OURS] - after_rest(model, self.starts[slot, OURS])
        theirs = self.booked[BASELINE] - after_rest(model, self.starts[slot, BASELINE])
        feeds[OUR_BILL], feeds[THEIR_BILL] = self.bill(slot, ours), self.bill(slot, theirs)
        if is_known(feeds[NET]) and len(self.peaks.prices):
            risk[IMPORT] = metered(model, ours, feeds[NET], feeds[SELL])[0] / model.hours
            their_import = metered(model, theirs, feeds[NET], feeds[SELL])[0] / model.hours
            risk[EXTRA_IMPORT] = risk[IMPORT] - their_import
        if is_known(feeds[OUR_BILL]):
            self.saving += feeds[THEIR_BILL] - feeds[OUR_BILL]
        return self.gain(slot)

    @kernel
    def gain(self, slot: int) -> float:
        """Return what a booked step adds to the balance."""
        theirs = self.feeds[slot, THEIR_BILL]
        return theirs + self.slack * abs(theirs) - self.feeds[slot, OUR_BILL]

    @kernel
    def bill(self, slot: int, move: float) -> float:
        """Return a step's bill, or NaN if a price or the actual is unknown."""
        buy, sell, net = self.feeds[slot, BUY], self.feeds[slot, SELL], self.feeds[slot, NET]
        known = is_known(buy) and is_known(sell) and is_known(net)
        return step_bill(self.model, move, net, buy, sell) if known else np.nan

    @kernel
    def rebook(self, start: int, gap: float) -> None:
        """Play the booked steps again from `start` on, and book the difference.

        `gap` is the one that the accounts hold their reserves for.
        """
        size, more = len(self.risks), 0.0
        if start < self.first:
            copy(self.starts[start % size], self.booked)
        for step in range(start, self.first):
            slot = step % size
            before, feeds = self.gain(slot), self.feeds[slot]
            if before == before:
                self.saving -= feeds[THEIR_BILL] - feeds[OUR_BILL]
            after = self.play(slot)
            more += after - before if before == before else 0.0
        self.widest.settle(more, gap, self.gap())
        self.usual.settle(more, gap, self.gap())

    @kernel
    def finalise(self, calendar: BillingCalendar, step: int, latest_reading: float) -> None:
        """Count step `final` for the peaks, and compare it with the readings on either side."""
        size, model, calibration = len(self.risks), self.model, self.calibration
        slot, following = self.final % size, (self.final + 1) % size
        self.final += 1
        feeds, action, gap = self.feeds[slot], self.actions[slot, OURS], self.gap()
        ended = self.booked if self.final == self.first else self.starts[following]
        reading = latest_reading if self.final == self.end else self.feeds[following, READING]
        if is_known(action[0]) and len(self.peaks.prices):
            is_metered = is_known(feeds[NET])
            if is_metered:
                self.unmetered_gap = min(ended[OURS] - ended[BASELINE], 0.0)
            else:
                self.unmetered_gap -= self.risks[slot, LOWERED]
            self.peaks.record(calendar, step, self.risks[slot], is_metered, self.unmetered_gap)
        # A stand-in for the actual was worked out from the readings, so it must agree with them.
        if not is_known(reading) or (is_known(action[0]) and not is_known(feeds[NET])):
            self.note_billed(slot, ended)
            return

        calibration.note_baseline(self.starts[slot, BASELINE], ended[BASELINE])
        minimum, capacity = model.minimum, model.capacity
        is_comparable = is_known(feeds[NET]) and is_known(feeds[READING])
        if is_comparable:
            calibration.learn(feeds[READING], reading, action, feeds[NET])
        if not calibration.is_written:
            widest, usual = self.widest.reserve(gap), self.usual.reserve(gap)
            self.book(-calibration.reprice())
            self.widest.book(0.0, widest - self.widest.reserve(gap))
            self.usual.book(0.0, usual - self.usual.reserve(gap))
            # Earlier steps can only be priced again. This one can be played again, which is exact.
            if is_comparable:
                self.rebook(self.final - 1, gap)
                gap = self.gap()
        self.note_billed(slot, ended)
        has_narrowed = model.minimum > minimum or model.capacity < capacity
        if has_narrowed:
            for who in range(3):
                ended[who] = clamp(ended[who], model.minimum, model.capacity)
        if is_comparable:
            error = calibration.correction(reading, ended[OURS])
        else:
            error = beyond_tolerance(calibration.stated, reading - ended[OURS])
        if error != 0.0:
            self.correct(ended, error, is_comparable and not calibration.is_contradicted())
        if error != 0.0 or has_narrowed:
            self.rebook(self.final, gap)

    @kernel
    def note_billed(self, slot: int, ended: Vector) -> None:
        """Keep what the batteries added to the bills, which a new efficiency will price again."""
        feeds = self.feeds[slot]
        if not is_known(feeds[OUR_BILL]) or feeds[OUR_BILL] == feeds[THEIR_BILL]:
            return
        idle = self.bill(slot, 0.0)
        for who in (OURS, BASELINE):
            rises = ended[who] > after_rest(self.model, self.starts[slot, who])
            added = feeds[OUR_BILL] - idle if who == OURS else idle - feeds[THEIR_BILL]
            self.calibration.billed[CHARGING if rises else DISCHARGING] += added

    @kernel
    def correct(self, stored: Vector, error: float, under_advice: bool) -> None:
        """Move the modelled batteries by an error in ours.

        Under advice the error may be our own doing. Then the baseline's battery stays, and energy
        that we have gained counts as bought at the highest price. Otherwise both have the error.
        """
        model = self.model
        for who in range(3):
            if who != BASELINE or not under_advice:
                stored[who] = clamp(
                    stored[who] + error, min(stored[who], model.minimum), model.capacity
                )
        if under_advice and error > 0.0:
            self.widest.book(-self.widest.reserve(-error), 0.0)
            self.usual.book(-self.usual.reserve(-error), 0.0)

    @kernel
    def write_off_until(self, step: int) -> None:
        """Give up on the actuals before a step, and book the worst case for each."""
        while self.first < step:
            slot = self.first % len(self.risks)
            self.first += 1
            self.play(slot)
            if is_known(self.actions[slot, OURS, 0]):
                self.widest.write_off(self.risks[slot])
                self.usual.write_off(self.risks[slot])
                self.guessed = True

    @kernel
    def skip(self, steps: int) -> None:
        """Add steps that were not played, and so are on neither bill."""
        size = len(self.risks)
        self.write_off_until(min(self.end, self.end + steps - size))
        self.end += steps
        self.first, self.final = max(self.first, self.end - size), max(self.final, self.end - size)
        for step in range(max(self.end - steps, self.first), self.end):
            slot = step % size
            self.actions[slot, OURS, 0] = self.feeds[slot, NET] = self.feeds[slot, READING] = np.nan
            self.risks[slot, EXTRA_IMPORT] = 0.0

    @kernel
    def close(self) -> None:
        """End an episode. The gap is given up, and with it the reserve."""
        self.write_off_until(self.end)
        self.final = self.end
        self.widest.balance, self.usual.balance = self.widest.credit, self.usual.credit
        fill(self.booked, np.nan)
        for start in self.starts:
            fill(start, np.nan)
