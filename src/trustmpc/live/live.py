"""A saved controller that answers messages, and the one file in which all its state lasts."""

import copy
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from trustmpc import saving
from trustmpc.base import BaseController
from trustmpc.errors import DataError, TrustMPCError
from trustmpc.live.clock import Clock, as_time
from trustmpc.live.feeds import Feed
from trustmpc.live.jumps import SMALL, Jump, after_step
from trustmpc.live.lock import StateLock
from trustmpc.live.messages import Message
from trustmpc.live.player import Player
from trustmpc.live.schedules import Timetable, timetables
from trustmpc.saving.locks import new_lock
from trustmpc.timeline.steps import SECOND, usual_stride
from trustmpc.timeline.zones import as_zone

VERSION = 2
LOCK_SECONDS = 10.0


class Live:
    """Runs the controller that is saved in a file by the clock, and keeps all state in that file.

    Parameters
    ----------
    path
        A saved controller, whose plant or battery has a `dt`.
    timezone
        The local clock, such as "Europe/Berlin", for schedules and for stamps with no offset. The
        default is the one saved, or else that of the messages.
    given
        Your own functions and objects, as for `load`.

    Examples
    --------
    >>> import tempfile
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1, dt="1h")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tm.MPC(system).save(f"{folder}/state.tmpc")
    ...     live = tm.Live(f"{folder}/state.tmpc")
    ...     answer = live.update("2025-03-30T06:20Z", [0.0], forecast={"2025-03-30T06:00Z": 1.0})
    >>> answer["time"], round(answer["input"][0], 3), answer["status"]
    ('2025-03-30T06:00:00+00:00', -0.618, ['FORECAST_SHORT'])
    """

    _step: int | None
    """That of the latest message."""
    _answer: dict[str, Any]
    _jump: Jump | None
    _version: tuple[int, ...] | None

    def __init__(
        self, path: str | os.PathLike[str], timezone: str | None = None, **given: Any
    ) -> None:
        self.path, self._given = Path(path).expanduser().resolve(strict=True), given
        self._zone = None if timezone is None else as_zone(timezone).key
        self._file_lock, self._thread_lock = StateLock(self.path, LOCK_SECONDS), new_lock()
        self._undo_path = Path(f"{self.path}.undo")
        self._load()

    @property
    def controller(self) -> Any:
        """A copy of the controller, as the latest message left it."""
        with self._thread_lock:
            return self._player.controller.copy()

    def update(self, time: Any, state: Any = None, **series: Any) -> dict[str, Any]:
        """Take a message, and return its answer once the file holds both.

        A message that is refused raises `TrustMPCError`, and changes nothing.

        Parameters
        ----------
        time
            Now. Another message in the same step gets the same answer, and its series are kept.
        state
            The state or the outputs now, or a series of late readings. For a battery, the kWh.
        series
            `forecast` and `actual`; for a plant `applied`, `reference` and `price`; for a battery
            `buy` and `sell`, or the prices that its tariff names. A series is a pandas object or a
            dict, from the starts of steps. A price is for an hour of one unit, as for a kWh, and
            may be "07:00=0.3,22:00=0.1".

        Returns
        -------
        dict
            `time`, the step's start; `input`, or a battery's `command`, `levels` and `plan`;
            `status`; and `guarantee`.
        """
        return self.answer({"time": time, "state": state, **series})

    def answer(self, message: Any) -> dict[str, Any]:
        """Do as `update` does, for a message that is one dict."""
        if not isinstance(message, dict) or "time" not in message:
            raise TrustMPCError(
                'the message has no time; send an object such as {"time": "2025-03-30T06:00Z", ...}'
            )
        now = as_time("time", message["time"])
        with self.locked():
            if self._version != _version_of(self.path):
                self._load()
            undone = self._undo_jump(now)
            clock, step, checked = self._check(now, {n: message[n] for n in message if n != "time"})
            self._version = None  # Until the file has it too, what is in memory does not count.
            player, repeated = self._player, step == self._step
            if not repeated:
                self._note_jump(clock.grid(step, 1).start, undone)
            starts, player.clock = player.clock.origin is None, clock
            if starts:
                player.timetables = timetables(player.controller, clock)
            elif not repeated and step < self._due:
                step = player.set_back(step, self._due)
            player.take(checked, step, repeated)
            if not repeated:
                self._step = step
                self._answer = {"time": clock.stamp(step, now), **player.decide(step)}
            self._write()
            return copy.deepcopy(self._answer)

    def replace(self, **changes: Any) -> None:
        """Change the controller as its own `replace` does, and keep the clock and the series."""
        with self.editing() as controller:
            player = self._player
            player.controller = controller = controller.replace(**changes)
            if _clock_for(controller).dt != player.clock.dt:
                raise TrustMPCError("the new plant has another dt; save a new controller for it")
            if player.clock.origin is not None:
                kept = [each for each in player.timetables if each.argument not in changes]
                written = changes.get("system", changes.get("baseline"))
                fresh = timetables(controller, player.clock, written)
                player.timetables = kept + [each for each in fresh if each.argument in changes]

    @contextmanager
    def editing(self) -> Iterator[Any]:
        """Lend the controller between two messages, as for `resume()`, and then save it."""
        with self.locked():
            self._load()
            self._version = None
            yield self._player.controller
            self._jump = self._jump and self._jump.settled()  # An undo would lose this change.
            self._write()
            self._version = None  # A new tariff brings new fields, so the next message reads anew.

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from the file. Each message does so while it lasts."""
        with self._thread_lock, self._file_lock.held():
            yield

    @property
    def _due(self) -> int:
        """The step that the next message is expected for."""
        return self._player.next_step if self._step is None else self._step + 1

    def _is_on_time(self) -> bool:
        """Tell whether this computer's clock confirms the time that the controller has reached."""
        clock = self._player.clock
        return clock.is_now(clock.grid(self._due, 1).start)

    def _undo_jump(self, now: datetime) -> bool:
        """Go back to the state before the latest jump, if this time shows that it was wrong."""
        jump, clock = self._jump, self._player.clock
        if not (jump and jump.is_undone_by(clock.ticks(now), clock.dt)) or self._is_on_time():
            return False
        with suppress(OSError, DataError):  # Without that file, the clock is set back.
            self._load(self._undo_path)
            return True
        return False

    def _note_jump(self, start: int, undone: bool) -> None:
        """Follow the time to the start of a new step. Before a jump, keep a copy of the file."""
        clock = self._player.clock
        before = None if clock.origin is None else clock.grid(self._due - 1, 1).start
        self._jump = after_step(self._jump, before, start, clock.dt)
        if self._jump and self._jump.steps == 1 and not undone:
            self._undo_path.unlink(missing_ok=True)
            shutil.copy(self.path, self._undo_path)

    def _check(self, now: datetime, given: dict[str, Any]) -> tuple[Clock, int, Message]:
        """Return the clock after a message, its step and its content, and change nothing."""
        player, clock = self._player, copy.copy(self._player.clock)
        clock.follow(now)
        ticks, due, jump = clock.ticks(now), self._due, self._jump
        is_confirmed = self._step is not None and not (jump and jump.steps == 1)
        clock.check_leap(ticks, due, running=is_confirmed)
        message = Message.of(given, player.adapter, clock, ticks)
        if clock.origin is None:
            stamps = [series.ticks for series in message.series.values() if ticks in series.ticks]
            strides = (usual_stride(each[1:] - each[:-1], clock.dt) for each in stamps)
            clock.start(ticks, due, on_a_step=clock.dt in strides)
        earliest = due - (self._step is not None)
        if (step := clock.step_at(ticks)) < earliest:
            # The hour in which the clocks go back comes twice.
            step = clock.step_at(clock.ticks(now.replace(fold=1))) if not now.tzinfo else step
        was_skipped = jump and jump.passed_over(ticks, clock.dt) and not self._is_on_time()
        was_wrong = clock.is_now(ticks) or was_skipped
        if step < earliest and not (was_wrong and step <= earliest - SMALL):
            raise TrustMPCError(
                f"time is {now.isoformat()}, but the controller has reached "
                f"{clock.stamp(earliest, now)}; send no older message"
            )
        message.check_ended(clock, step, step == self._step)
        return clock, step, message

    def _load(self, earlier: Path | None = None) -> None:
        """Read the file, or an earlier copy of it. That counts only once it has been written."""
        self._version, version = None, None if earlier else _version_of(self.path)
        controller, extra = saving.read(earlier or self.path, **self._given)
        self._player, kept = Player(controller, _clock_for(controller)), (extra or {}).get("live")
        self._step, self._answer, self._jump = None, {}, None
        if kept:
            if kept["version"] > VERSION:
                raise DataError(f"{self.path} is from a newer trustmpc; upgrade this one")
            self._step, self._answer = kept["step"], kept["answer"]
            if kept.get("jump"):
                self._jump = Jump(**kept["jump"]).settled() if earlier else Jump(**kept["jump"])
            self._player = Player(
                controller,
                Clock(**kept["clock"]),
                [Timetable(**each) for each in kept["timetables"]],
                {name: Feed(**each) for name, each in kept["feeds"].items()},
                kept["stamped_states"],
            )
        if self._zone:
            self._player.clock.set_zone(self._zone)
        self._version = version

    def _write(self) -> None:
        _write(self.path, self._player, self._step, self._answer, self._jump)
        self._version = _version_of(self.path)
        if not (self._jump and self._jump.can_be_undone):
            self._undo_path.unlink(missing_ok=True)


def save(controller: Any, path: str | os.PathLike[str], time: Any, *, schedule: Any = None) -> None:
    """Save a controller for `Live`, with the time at which its next step starts.

    `schedule` is the plant, or the battery's `Schedule`, as you wrote it with row 0 at midnight,
    if the controller has one whose rows were turned to fit a history.
    """
    now, clock = as_time("time", time), _clock_for(controller)
    clock.follow(now)
    clock.start(clock.ticks(now), controller.steps, on_a_step=True)
    _write(path, Player(controller, clock, timetables(controller, clock, schedule)), None, {})


def _clock_for(controller: Any) -> Clock:
    is_controller = isinstance(controller, BaseController)
    if not is_controller or (dt := controller.live_adapter(controller).plant.dt) is None:
        raise TrustMPCError(
            "running by the clock needs a controller whose plant has a dt; build the plant with "
            'one, such as dt="15min", and save the controller again'
        )
    return Clock(round(dt * SECOND))


def _write(
    path: Any, player: Player, step: int | None, answer: dict[str, Any], jump: Jump | None = None
) -> None:
    kept = {
        "version": VERSION,
        "step": step,
        "answer": answer,
        "jump": jump and vars(jump),
        "clock": vars(player.clock),
        "timetables": [vars(timetable) for timetable in player.timetables],
        "feeds": {name: vars(feed) for name, feed in player.feeds.items()},
        "stamped_states": player.stamped_states,
    }
    saving.save(player.controller, path, extra={"live": kept})


def _version_of(path: Path) -> tuple[int, ...]:
    """Return what tells this file from any that has replaced it."""
    found = path.stat()
    return found.st_ino, found.st_mtime_ns, found.st_size
