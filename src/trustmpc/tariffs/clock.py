"""Tie a controller's steps to the date and time, and keep a tariff's calendar around them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from typing import TYPE_CHECKING, Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.checks import as_array
from trustmpc.compiled import Kept, Part, Saved
from trustmpc.errors import TrustMPCError
from trustmpc.tariffs.calendar import SECONDS_A_DAY, BillingCalendar
from trustmpc.tariffs.tariff import Tariff, is_dated, on_steps
from trustmpc.timeline.steps import JITTER, SECOND
from trustmpc.timeline.zones import zone_name

if TYPE_CHECKING:  # pandas is slow to load, and a battery with no tariff does without it.
    import pandas as pd

# Filling the calendar takes pandas a millisecond or two, so it is done for this many steps at once.
BLOCK = 1024
_EPOCH = datetime(1970, 1, 1)
_LAST_SECOND = (datetime(2201, 1, 1) - _EPOCH).total_seconds()


class TariffClock(Part):
    """Its calendar reaches from two days before the current step to a day past the horizon.

    Attributes
    ----------
    zone
        The name of the local clock's zone, or its offset in seconds. It is None if the times have
        none, and are then read as they stand.
    """

    saved = Saved("clock")
    shared_by_copies = ("tariff",)

    calendar: BillingCalendar
    origin: Kept[float]
    """The start of step 0 in seconds since 1970, which are in UTC if there is a zone."""

    def __init__(self, tariff: Tariff | None, dt: float, horizon: int) -> None:
        self.tariff, self.dt, self.horizon = tariff, dt, horizon
        day = math.ceil(SECONDS_A_DAY / dt)
        self.behind, self.ahead = 2 * day + 2, horizon + day + 1
        self.calendar, self.origin = BillingCalendar(tariff, dt), math.nan
        self.zone: str | float | None = None
        self.ready = range(0)  # The steps around which the calendar is filled.

    def remembered(self) -> Any:
        return None if math.isnan(self.origin) else [self.zone, self.ready.start]

    def recall(self, memory: Any) -> None:
        self.zone = memory[0]
        if self.tariff is not None:
            if self.zone is not None:
                self.zone = self.tariff.timezone or self.zone
            self._fill(memory[1])

    def take_over(self, old: Self) -> None:
        if self.tariff is None or old.dt != self.dt:
            self.origin = math.nan
        elif (memory := old.remembered()) is not None:
            self.recall(memory)

    def reset(self) -> None:
        super().reset()
        self.zone, self.ready = None, range(0)

    def move_to(self, step: int, time: datetime | None) -> int:
        """Take the time of what would be step number `step`. Return how many steps were skipped.

        With no time, the step follows the last. A time that is too early sets the clock back.
        """
        origin, skipped = self.origin, 0
        if time is not None:
            seconds, zone = self._read(time)
            offset = 0.0 if zone == self.zone and origin == origin else self._offset(seconds, zone)
            if origin != origin:  # Steps start at whole multiples of dt on the local clock.
                origin = ((seconds + offset) / self.dt + JITTER) // 1 * self.dt - offset
                origin -= step * self.dt
            elif (zone is None) != (self.zone is None):
                origin += self._offset(seconds, self.zone) - offset
            skipped = math.floor((seconds - origin) / self.dt + JITTER) - step
            if skipped < 0 or origin != self.origin or zone != self.zone:
                self.origin, self.zone = origin + min(skipped, 0) * self.dt, zone
                self.ready, skipped = range(0), max(skipped, 0)
        elif origin != origin:
            raise TrustMPCError("a tariff needs the time; pass time=, the start of this step")
        if step + skipped not in self.ready:
            self._fill(step + skipped)
        return skipped

    def lay_out(self, step: int, times: "pd.DatetimeIndex") -> None:
        """Fill the calendar for a whole history, whose first step has the number `step`."""
        from trustmpc.timeline.clocks import to_ticks

        assert self.tariff is not None
        ticks, stride = to_ticks(times), self.calendar.step_ticks
        before, after = np.arange(-self.behind, 0), np.arange(1, self.ahead + 1)
        starts = np.r_[ticks[0] + stride * before, ticks, ticks[-1] + stride * after]
        self.calendar.cover(step - self.behind, starts, times.tz and (self.tariff.zone or times.tz))

    def end_at(self, step: int, time: datetime) -> None:
        """Go on from the last step of a history, and drop the calendar of the rest."""
        seconds, self.zone = self._read(time)
        self.origin = seconds - step * self.dt
        self._fill(step)

    def check_prices(self, prices: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return the prices that the tariff names, as dated series or as rows from this step on."""
        assert self.tariff is not None
        self.tariff.check_names(prices)
        named = {}
        for name in self.tariff.names:
            rows = prices[name]  # type: ignore[index]
            if type(rows) is not np.ndarray or rows.dtype != float or rows.ndim != 1:
                values = as_array(name, rows, ("rows",), allow_nan=True, allow_inf=True)
                rows = rows if is_dated(rows) and len(rows) > 1 else values
            named[name] = rows
        return named

    def prices(self, step: int, named: dict[str, Any]) -> tuple[Vector, Vector]:
        """Return what a kWh costs and earns over the horizon: NaN where it is not published."""
        padded = {}
        for name, rows in named.items():
            if type(rows) is not np.ndarray:
                starts = self.origin + self.dt * np.arange(step, step + self.horizon)
                import pandas as pd

                times = pd.to_datetime(starts, unit="s", utc=self.zone is not None)
                rows = on_steps(name, rows, times, self.calendar.step_ticks)
            padded[name] = np.full(self.horizon, np.nan)
            padded[name][: len(rows)] = rows[: self.horizon]
        return self.calendar.prices(step, self.horizon, padded)

    def _read(self, time: datetime) -> tuple[float, str | float | None]:
        """Return a time in seconds, and the zone to follow. A named one beats a bare offset."""
        if (own := time.tzinfo) is None:
            return (time - _EPOCH).total_seconds(), None
        assert self.tariff is not None
        name = self.tariff.timezone or zone_name(own)
        if name is None or name == "UTC" != self.tariff.timezone:
            offset = (time.utcoffset() or timedelta()).total_seconds()
            return time.timestamp(), self.zone if isinstance(self.zone, str) else offset
        return time.timestamp(), name

    def _offset(self, seconds: float, zone: str | float | None) -> float:
        offset = zone is not None and datetime.fromtimestamp(seconds, _as_zone(zone)).utcoffset()
        return offset.total_seconds() if offset else 0.0

    def _fill(self, step: int) -> None:
        if not self.origin + step * self.dt < _LAST_SECOND:
            raise TrustMPCError(
                f"step {step:,} is out of range, as it falls after the year 2200; check what was "
                "passed to resume, or load an earlier copy of the controller"
            )
        steps = np.arange(step - self.behind, step + BLOCK + self.ahead)
        starts = round(self.origin * SECOND) + self.calendar.step_ticks * steps
        self.calendar.cover(int(steps[0]), starts, _as_zone(self.zone))
        self.ready = range(step, step + BLOCK)


def as_time(time: Any) -> datetime | None:
    """Return a caller's time, checked."""
    if isinstance(time, str | np.datetime64):
        with suppress(ValueError):
            time = datetime.fromisoformat(str(time))
    if time is None or (isinstance(time, datetime) and 1970 <= time.year < 2200):
        return time
    raise TrustMPCError(f"time is {time!r}; pass a datetime, or text such as '2025-06-01T12:00Z'")


def _as_zone(zone: str | float | None) -> tzinfo | None:
    if zone is None:
        return None
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
