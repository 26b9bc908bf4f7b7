"""From time stamps to a controller's steps, and back. Ticks are microseconds since 1970."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from trustmpc.errors import TrustMPCError
from trustmpc.timeline.steps import DAY, HOUR, SECOND, Grid, Ticks
from trustmpc.timeline.zones import zone_name

_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
# These are surely wrong dates: one that far ahead of this computer's clock and of the last message,
# and one that leaps that far from the last message unless this computer's clock agrees.
LEAP_INTO_FUTURE, LEAP = 3 * DAY, 360 * DAY


def as_time(name: str, stamp: Any) -> datetime:
    """Return a stamp in ISO 8601, or one of Python's, NumPy's or pandas', as a datetime."""
    if isinstance(stamp, np.datetime64):
        stamp = stamp.astype("datetime64[us]").item()
    try:
        found = stamp if isinstance(stamp, datetime) else datetime.fromisoformat(stamp)
        if 1900 < found.year < 9000:
            return found if type(found) is datetime else datetime.combine(found, found.timetz())
    except (TypeError, ValueError):
        pass
    raise TrustMPCError(
        f"{name} has the stamp {stamp!r:.60}; write it in ISO 8601, as 2025-03-30T06:00:00+02:00"
    )


@dataclass
class Clock:
    """Steps are `dt` ticks apart in UTC, or on the local clock if they are whole days.

    Attributes
    ----------
    origin
        The start of the controller's step 0, or None until the first message.
    zone
        The name of the local clock. Without one, that follows the offsets of the messages.
    offset
        The latest of those offsets, in ticks, or None while stamps have had none.
    """

    dt: int
    origin: int | None = None
    zone: str | None = None
    offset: int | None = None

    def follow(self, now: datetime) -> None:
        """Take the local clock from a message's time."""
        if (offset := now.utcoffset()) is None or self.zone:
            return
        if self.offset is None and self.origin is not None and self.dt % DAY:
            self.origin -= offset // _TICK  # The stamps so far were local.
        # Clocks change by an hour. Any other offset is another way to write the same clock's time.
        if self.offset is None or abs(offset // _TICK - self.offset) <= HOUR:
            self.offset = offset // _TICK
            self.zone = zone_name(now.tzinfo)

    def set_zone(self, zone: str) -> None:
        if self.zone is None and self.offset is None and self.origin is not None:
            local = _EPOCH + self.origin * _TICK
            self.follow(local.replace(tzinfo=ZoneInfo(zone)))
        self.zone = zone

    def ticks(self, stamp: datetime) -> int:
        """Place a stamp. One with no offset is on the local clock."""
        if self.dt % DAY:
            return (stamp.replace(tzinfo=stamp.tzinfo or self._local) - _UTC_EPOCH) // _TICK
        local = stamp.astimezone(self._local) if stamp.tzinfo else stamp
        return (local.replace(tzinfo=None) - _EPOCH) // _TICK

    def read(self, name: str, stamps: Iterable[Any]) -> Ticks:
        """Check and place the stamps of a series."""
        place = _placer(name, self.dt, self.zone, self.offset)
        ticks = [place(s) if type(s) is str else self.ticks(as_time(name, s)) for s in stamps]
        return np.array(ticks, np.int64)

    def start(self, ticks: int, step: int, on_a_step: bool) -> None:
        """Let a step be the one that holds a time. Steps that fill a day count from midnight."""
        on_a_step = on_a_step or DAY % self.dt != 0
        early = 0 if on_a_step else (self.wall(ticks) + self._early) % self.dt - self._early
        self.origin = ticks - early - step * self.dt

    def step_at(self, ticks: int) -> int:
        assert self.origin is not None
        return (ticks - self.origin + self._early) // self.dt

    def grid(self, step: int, length: int) -> Grid:
        assert self.origin is not None
        return Grid(self.origin + step * self.dt, self.dt, length)

    def stamp(self, step: int, like: datetime) -> str:
        """Write the start of a step, on the clock of another stamp."""
        ticks = self.grid(step, 1).start
        if like.tzinfo is None or not self.dt % DAY:
            local = _EPOCH + self.wall(ticks) * _TICK
            return local.replace(tzinfo=like.tzinfo and self._local).isoformat()
        return (_UTC_EPOCH + ticks * _TICK).astimezone(like.tzinfo).isoformat()

    def start_of(self, step: int) -> datetime:
        """Return the start of a step, on the local clock. It has no zone if no stamp had one."""
        ticks = self.grid(step, 1).start
        if self.zone is None and self.offset is None:
            return _EPOCH + ticks * _TICK
        if self.dt % DAY:
            return (_UTC_EPOCH + ticks * _TICK).astimezone(self._local)
        return (_EPOCH + ticks * _TICK).replace(tzinfo=self._local)

    def wall(self, ticks: int) -> int:
        """Return what the local clock shows at a time, as ticks."""
        offset = (_UTC_EPOCH + ticks * _TICK).astimezone(self._local).utcoffset()
        return ticks + offset // _TICK if offset and self.dt % DAY else ticks

    def walls(self, step: int, count: int) -> Ticks:
        """Return what it shows at the starts of some steps."""
        ticks = self.grid(step, count).ticks
        first, last = int(ticks[0]), int(ticks[-1])
        if last - first < 30 * DAY and self.wall(last) - last == self.wall(first) - first:
            return ticks + (self.wall(first) - first)
        return np.array([self.wall(tick) for tick in ticks.tolist()])

    def is_now(self, ticks: int) -> bool:
        """Tell whether a time is within a step of this computer's clock."""
        return abs(ticks - time.time() * SECOND) <= self.dt

    def check_leap(self, ticks: int, step: int, running: bool) -> None:
        """Refuse a time that is too far past the start of the next step."""
        today = int(time.time() * SECOND)
        due = today if self.origin is None else self.grid(step, 1).start
        if ticks - max(due, today) > LEAP_INTO_FUTURE:
            raise TrustMPCError("time lies days in the future; check the date, and this computer's")
        if running and ticks - due > LEAP and not self.is_now(ticks):
            raise TrustMPCError(
                "time is a year or more after the last message; check the date, or after such a "
                "pause set the clock again with trustmpc.live.save"
            )

    @property
    def _early(self) -> int:
        """A timer that fires this early still means the coming step."""
        return min(self.dt // 100, SECOND // 2)

    @property
    def _local(self) -> tzinfo:
        return ZoneInfo(self.zone) if self.zone else timezone((self.offset or 0) * _TICK)


@lru_cache(maxsize=32)
def _placer(name: str, dt: int, zone: str | None, offset: int | None) -> Callable[[str], int]:
    """Return a function from text to ticks that remembers, as messages repeat most stamps."""
    clock = Clock(dt, None, zone, offset)
    return lru_cache(maxsize=1024)(lambda text: clock.ticks(as_time(name, text)))
