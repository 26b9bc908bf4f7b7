"""Step a controller from the feeds, however late or sparse they are."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.base import BaseController, Field, LiveAdapter, Role
from trustmpc.live.clock import Clock
from trustmpc.live.feeds import Feed
from trustmpc.live.messages import Message
from trustmpc.live.schedules import Timetable
from trustmpc.stepping import Status
from trustmpc.timeline.resampling import Kind
from trustmpc.timeline.schedules import WEEK
from trustmpc.timeline.steps import DAY

# The steps that are kept behind the present one, and ahead of it: about two days, and a week.
BEHIND, AHEAD = (200, 1500), (200, 2100)
# The most steps for which a controller waits for a late reading.
MAX_WAIT = 100
# An actual that has changed by less than this share was only averaged in another order.
ROUNDING = 1e-9


@dataclass
class Player:
    """A controller, with all that has been heard about the steps around the present one.

    A late actual goes to the controller's `learn`. But a controller cannot take back a step, so
    where readings of the state come late it waits for them, and a copy runs ahead on the model to
    give the present input.

    Attributes
    ----------
    feeds
        Those of the messages, and "input" for the answers, "learned" for the actuals passed on, and
        "played/<price>" for the prices that were used, guessed ones included.
    stamped_states
        Whether readings of the state have come with stamps of their own.
    first, end
        The window of steps that the feeds hold.
    """

    controller: Any
    clock: Clock
    timetables: list[Timetable] = field(default_factory=list)
    feeds: dict[str, Feed] = field(default_factory=dict)
    stamped_states: bool = False
    first: int = 0
    end: int = 0

    @property
    def next_step(self) -> int:
        return int(self.controller.steps)

    @property
    def horizon(self) -> int:
        return int(self.controller.horizon)

    @property
    def adapter(self) -> LiveAdapter:
        return self.controller.live_adapter(self.controller)

    @cached_property
    def fields(self) -> dict[str, Field]:
        return self.adapter.fields()

    def take(self, message: Message, step: int, repeated: bool) -> None:
        """Put a message of a step into the feeds."""
        self.controller = message.successor or self.controller
        self.first = step - int(np.clip(2 * DAY // self.clock.dt, *BEHIND))
        self.end = step + max(int(np.clip(7 * DAY // self.clock.dt, *AHEAD)), 2 * self.horizon)
        for name, feed in self.feeds.items():
            feed.move_to(self.first)
            if not repeated and self._role(name) is Role.PRICE:
                feed.age(step)
        for name, row in message.values.items():
            role = self._role(name)
            if role in (Role.PRICE, Role.REFERENCE):
                self._feed(name, len(row)).hold(step, row)
            elif not repeated:
                self._feed(name, len(row)).put(step - (role is Role.APPLIED), row[None])
        for name, tariff in message.tariffs.items():
            self._feed(name, 1).follow(step, tariff)
        for name, series in message.series.items():
            feed = self._feed(name, series.values.shape[1])
            role = self._role(name)
            if role is Role.STATE:
                feed.add_readings(series, self.clock, step)
                self.stamped_states = True
            elif role is Role.MEASURED:
                feed.add_past(series, self.clock, step)
            else:
                kind: Kind = "level" if role is Role.FORECAST else "mean"
                feed.add_ahead(series, self.clock, step, kind)

    def set_back(self, step: int, due: int) -> int:
        """Renumber the steps so that an earlier one comes at or after `due`, and return it.

        A controller's steps only count upwards. So it skips to where the week and its own period
        are at the right phase. What was heard of the past had the wrong times, and is dropped.
        """
        cycle = _period_of(self.controller)
        if not WEEK % self.clock.dt:
            cycle = math.lcm(cycle, WEEK // self.clock.dt)
        shift = math.ceil((due - step) / cycle) * cycle
        self.clock.origin = self.clock.grid(-shift, 1).start
        ahead = (Role.FORECAST, Role.PRICE, Role.REFERENCE)
        self.feeds = {name: feed for name, feed in self.feeds.items() if self._role(name) in ahead}
        for feed in self.feeds.values():
            feed.first += shift
        return step + shift

    def decide(self, step: int) -> dict[str, Any]:
        """Bring the controller up to a step, and return the fields of the answer."""
        guessed = Status.PRICE_MISSING * (self.adapter.needs_prices and self._guess_prices(step))
        if not self.adapter.takes_late_readings:
            action = self._play(self._advance(step), step, self._row("learned", step - 1))
            return _answer(self.controller, guessed, action)
        unread = Status.MEASUREMENT_MISSING * bool(np.isnan(self._rows("state", step)[0]).any())
        inputs, settled = self._feed("input", self.fields["applied"].widths[0]), self._settled(step)
        for past in range(max(self.next_step, self.first + 1), settled + 1):
            if past == step or np.isfinite(inputs.since(past)[0, 0]):  # Others had no call.
                action = self._play(self._advance(past), past, self._row("learned", past - 1))
        ahead = self.controller
        if settled < step:
            ahead = ahead.copy()
            for past in range(max(self.next_step, step - MAX_WAIT), step + 1):
                _skip_to(ahead, past)
                action = self._play(ahead, past, self._row("actual", past - 1))
        inputs.put(step, np.array([action["input"]]))
        return _answer(ahead, unread | guessed, action)

    def _role(self, name: str) -> Role | None:
        found = self.fields.get(name.partition("/")[0])
        return found and found.role

    def _guess_prices(self, step: int) -> bool:
        """Repeat the last day of each price that is unknown now, and tell whether any is."""
        guessed, day = False, max(DAY // self.clock.dt, 1)
        for name in [name for name in self.feeds if self._role(name) is Role.PRICE]:
            feed = self.feeds[name]
            played = self._feed(f"played/{name}", feed.rows.shape[1])
            rows = feed.prices(self.clock, step, self.horizon)
            played.hold(step, np.full_like(played.constant, np.nan))
            if not len(rows) or np.isnan(rows[0]).any():
                guessed, past = True, played.rows[: step - self.first]
                played.put(step, _day_repeated(past, day, self.horizon))
            played.put(step, rows)
        return guessed

    def _settled(self, step: int) -> int:
        """Return the latest step of whose state no more will be heard."""
        start = max(self.next_step - 1, step - MAX_WAIT - 1)
        states = self._rows("state", start)[: step + 1 - start]
        heard: Any = np.isfinite(states).all(axis=1)
        if not self.stamped_states and (heard[-1] or "actual" not in self.feeds):
            return step
        actual = None
        if not self.stamped_states:
            actual = self._rows("actual", start - 1)[: len(states)]
            heard |= np.isfinite(actual).all(axis=1)
        self.adapter.fill_states(states, [self._applied(s) for s in range(start, step)], actual)
        heard[:-1] &= np.isfinite(self._rows("input", start)[: len(heard) - 1, 0])
        return start + int(np.flatnonzero(heard).max(initial=0))

    def _advance(self, step: int) -> Any:
        """Teach the controller its late and revised actuals, skip missed steps, and return it."""
        latest = self.next_step - 1
        if "actual" in self.feeds:
            actual, start = self.feeds["actual"].rows, max(self.first, 0)
            learned = self._feed("learned", actual.shape[1]).rows
            new: Any = (
                np.isfinite(actual) & ~(abs(actual - learned) <= ROUNDING * abs(actual))
            ).any(axis=1)
            for row in np.flatnonzero(new[: max(latest + 1 - self.first, 0)]).tolist():
                learned[row] = actual[row]
                # That of the step just ended goes in with the state.
                if start <= self.first + row < step - 1:
                    self.controller.learn(actual[row], ago=latest - self.first - row)
        _skip_to(self.controller, step)
        for timetable in self.timetables:
            self.controller = timetable.keep(self.controller, self.clock)
        return self.controller

    def _play(self, controller: Any, step: int, actual: Vector | None) -> dict[str, Any]:
        """Step a controller on all that is known, and return what it asks for."""
        given = {name: self._given(name, step) for name in self.fields} | {"actual": actual}
        given = {name: value for name, value in given.items() if value is not None}
        adapter = controller.live_adapter(controller)
        if adapter.takes_late_readings and (answered := self._answered(step - 1)) is not None:
            adapter.note_answered(answered)
        return adapter.step(self.clock.start_of(step), given)

    def _given(self, name: str, step: int) -> Any:
        """Return what is known of a field at a step, in the form that its role says, or None."""
        match self.fields[name].role:
            case Role.STATE:
                return self._rows(name, step)[0]
            case Role.FORECAST:
                return self._forecast(step)
            case Role.MEASURED:
                return self._row(name, step - 1)
            case Role.CORRECTION:
                return self._row(name, step)
            case Role.APPLIED:
                return self._applied(step - 1)
            case Role.PRICE if name in self.feeds:
                known = self.feeds[name].prices(self.clock, step, self.horizon)
                if f"played/{name}" in self.feeds and (not len(known) or np.isnan(known[0]).any()):
                    return self.feeds[f"played/{name}"].prices(self.clock, step, self.horizon)
                return known
            case Role.REFERENCE if name in self.feeds:
                return self._rows(name, step)[: self.horizon + 1]
        return None

    def _row(self, name: str, step: int) -> Vector | None:
        if name not in self.feeds or np.isnan(row := self._rows(name, step)[0]).all():
            return None
        return row

    def _answered(self, step: int) -> Vector | None:
        """Return the latest input that was answered up to a step."""
        answers = self._rows("input", self.first)[: step + 1 - self.first]
        known = np.flatnonzero(np.isfinite(answers[:, 0]))
        return answers[known[-1]] if len(known) else None

    def _applied(self, step: int) -> Vector | None:
        """Return the input of a step: as reported, or else as answered."""
        row, answered = self._rows("applied", step)[0], self._answered(step)
        row = row if answered is None else np.where(np.isnan(row), answered, row)
        return row if np.isfinite(row).all() else None

    def _forecast(self, step: int) -> Any:
        names = [name for name in self.feeds if name.startswith("forecast")]
        by_source = {
            name.partition("/")[2]: self._rows(name, step)[: self.horizon] for name in names
        }
        return by_source.get("", by_source or None)

    def _rows(self, name: str, step: int) -> Matrix:
        if name not in self.feeds:
            self._feed(name, self.fields[name].widths[0])
        return self.feeds[name].since(step)

    def _feed(self, name: str, width: int) -> Feed:
        if name not in self.feeds or self.feeds[name].rows.shape[1] != width:
            self.feeds[name] = Feed.empty(self.first, self.end - self.first, width)
        return self.feeds[name]


def _day_repeated(past: Matrix, day: int, count: int) -> Matrix:
    """Return the next rows if the last day repeats. The mean stands in for an unknown row."""
    known = past[np.isfinite(past).all(axis=1)]
    if not len(known):
        return known
    rows = past[np.arange(count) % day - day] if day <= len(past) else np.full((count, 1), np.nan)
    return np.where(np.isnan(rows), known.mean(axis=0), rows)


def _period_of(controller: Any) -> int:
    """Return a number of steps after which every pattern that a controller learns repeats."""
    inner = [each for each in controller.settings.values() if isinstance(each, BaseController)]
    return math.lcm(controller.settings.get("period") or 1, *map(_period_of, inner))


def _skip_to(controller: Any, step: int) -> None:
    if skipped := step - controller.steps:
        controller.resume(skipped=skipped)


def _answer(controller: Any, flags: int, action: dict[str, Any]) -> dict[str, Any]:
    status = [flag.name for flag in Status if flag & (controller.status | flags)]
    guarantee = controller.guarantee
    if guarantee and flags & Status.PRICE_MISSING:  # The guard has counted with guessed prices.
        guarantee = "monitored"
    return {**action, "status": status, "guarantee": guarantee}
