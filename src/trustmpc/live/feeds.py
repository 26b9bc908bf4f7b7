"""Values by step, kept from one message to the next in a fixed amount of memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_floats
from trustmpc.errors import TrustMPCError
from trustmpc.live.clock import LEAP, Clock
from trustmpc.timeline.resampling import Blend, Kind
from trustmpc.timeline.schedules import step_means
from trustmpc.timeline.steps import JITTER, NO_TIME, Grid, Ticks, periods, usual_stride

MAX_STAMPS = 100_000
# A feed's latest stamps show its own step, even if each message brings only one.
RECENT = 128
# A plain price is meant to stand. But one that has changed this often while it came with every
# message is a feed of present prices, and has stopped if it then misses this many messages.
CHANGES_OF_A_FEED = MISSED_BY_A_STOPPED_FEED = 3


class Stamped(NamedTuple):
    """Values (N, width) at sorted, distinct ticks."""

    ticks: Ticks
    values: Matrix


def is_series(given: Any) -> bool:
    """Tell stamped values from plain ones, such as a pandas Series of a state's entries."""
    index = getattr(given, "index", None)
    return isinstance(given, Mapping) or getattr(getattr(index, "dtype", None), "kind", "") == "M"


def as_series(name: str, given: Any, widths: tuple[int, ...], clock: Clock, now: int) -> Stamped:
    """Check a mapping from stamps to rows, or a pandas object with dates for its index."""
    if not is_series(given):
        raise TrustMPCError(
            f'{name} has no stamps; map each to its value, as {{"2025-03-30T06:00+02:00": 3.5}}'
        )
    if len(given) > MAX_STAMPS:
        raise TrustMPCError(f"{name} has {len(given):,} stamps; send at most {MAX_STAMPS:,}")
    if isinstance(given, Mapping):
        stamps, rows = list(given), list(given.values())
    else:
        stamps, rows = given.index.to_pydatetime(), given.to_numpy(object, na_value=None).tolist()
    ticks = clock.read(name, stamps)
    if len(ticks) and ticks.max() > now + LEAP:
        raise TrustMPCError(f"{name} has a stamp a year or more ahead of time; check its date")
    return _newest(ticks, as_steps(name, rows, widths))


def as_steps(name: str, rows: list[Any], widths: tuple[int, ...]) -> Matrix:
    """Check a number, or a list with one for each channel, for each step. None is NaN."""
    present = [row is not None for row in rows]
    values = as_floats(name, [row for row in rows if row is not None])
    width = values[0].size if len(values) else widths[0]
    if values.ndim > 2 or width not in widths:
        wanted = " or ".join(map(str, widths))
        raise TrustMPCError(f"{name} has {width} numbers for a step; pass {wanted}")
    filled = np.full((len(rows), width), np.nan)
    filled[present] = values.reshape(-1, width)
    return np.where(np.isfinite(filled), filled, np.nan)


def _newest(ticks: Ticks, values: Matrix) -> Stamped:
    """Sort by stamp, and keep the last row of each."""
    distinct, last = np.unique(ticks[::-1], return_index=True)
    return Stamped(distinct, values[::-1][last])


@dataclass
class Feed:
    """A row for each step of a window that moves with the clock. NaN is unknown.

    Attributes
    ----------
    first
        The step of row 0.
    constant
        What a step holds until a series says otherwise.
    tariff
        Or else, unless it is empty, the price of each minute of the local day.
    stamps, stamped
        The latest ticks that came and their rows, after any that are still `NO_TIME`.
    missed, changes
        How many steps' messages have come since `constant` was last sent, and how often it has
        changed while it came with every one.
    """

    first: int
    rows: Matrix
    constant: Vector
    tariff: Vector = field(default_factory=lambda: np.zeros(0))
    stamps: Ticks = field(default_factory=lambda: np.zeros(0, np.int64))
    stamped: Matrix = field(default_factory=lambda: np.zeros((0, 0)))
    missed: int = 0
    changes: int = 0

    @classmethod
    def empty(cls, first: int, length: int, width: int) -> "Feed":
        return cls(first, np.full((length, width), np.nan), np.full(width, np.nan))

    def move_to(self, first: int) -> None:
        """Move the window, forwards or back."""
        rows, shift = np.tile(self.constant, (len(self.rows), 1)), first - self.first
        kept = self.rows[shift:] if shift >= 0 else self.rows[:shift]
        rows[max(-shift, 0) :][: len(kept)] = kept
        self.first, self.rows = first, rows

    def since(self, step: int) -> Matrix:
        """Return a view of the rows from a step on."""
        return self.rows[step - self.first :]

    def put(self, step: int, rows: Matrix) -> None:
        """Write the known entries of some rows, from a step on."""
        np.copyto(self.since(step)[: len(rows)], rows, where=rows == rows)

    def hold(self, step: int, row: Vector) -> None:
        """Set a value for a step and all after it."""
        changed = np.isfinite(self.constant + row).all() and (self.constant != row).any()
        self.changes = min(self.changes + int(changed), CHANGES_OF_A_FEED) * (self.missed <= 1)
        self.since(step)[:] = self.constant = row
        self.tariff, self.missed = np.zeros(0), 0

    def age(self, step: int) -> None:
        """Count a new step's message. Forget a plain price if its feed has stopped."""
        self.missed = min(self.missed + 1, MISSED_BY_A_STOPPED_FEED)
        if self.missed == MISSED_BY_A_STOPPED_FEED and self.changes == CHANGES_OF_A_FEED:
            self.hold(step, np.full_like(self.constant, np.nan))

    def follow(self, step: int, tariff: Vector) -> None:
        """Set a tariff for a step and all after it."""
        self.hold(step, np.full(1, np.nan))
        self.tariff = tariff

    def prices(self, clock: Clock, step: int, count: int) -> Matrix:
        """Return some steps' prices, without the unknown ones at their end."""
        rows = self.since(step)[:count]
        if self.tariff.size:  # It is placed only now, since the clocks may have changed.
            usual = step_means(self.tariff, clock.walls(step, len(rows)), clock.dt)
            rows = np.where(np.isnan(rows), usual[:, None], rows)
        return rows[: np.flatnonzero(np.isfinite(rows).any(axis=1)).max(initial=-1) + 1]

    def add_ahead(self, series: Stamped, clock: Clock, step: int, kind: Kind) -> None:
        """Take forecasts or prices, for the steps from the present one on."""
        self.changes = 0
        recent, grid = self._remember(series), clock.grid(step, len(self.since(step)))
        stride = usual_stride(
            np.diff((series if len(series.ticks) > 1 else recent).ticks), clock.dt
        )
        self.put(step, _placed(series, periods(series.ticks, stride, False), grid, kind))

    def add_past(self, series: Stamped, clock: Clock, step: int) -> None:
        """Take measured means, for the steps that they complete before the present one."""
        recent = self._remember(series)
        lengths = periods(recent.ticks, usual_stride(np.diff(recent.ticks), clock.dt), False)
        reach = int(recent.ticks[-1] + (1 + JITTER) * lengths[-1].clip(max=clock.dt))
        end = min(clock.step_at(reach + max(int(lengths[-1]) - clock.dt, 0)), step)
        if end > self.first:
            rows = _placed(recent, lengths, clock.grid(self.first, end - self.first), "mean")
            # The step of the oldest stamp may have had earlier ones, which are forgotten by now.
            # Its mean without them would pass for a revision.
            oldest = clock.step_at(int(recent.ticks[0])) - self.first
            if recent.ticks[0] < series.ticks[0] and len(recent.ticks) >= RECENT and oldest >= 0:
                rows[: oldest + 1] = np.nan
            self.put(self.first, rows)

    def add_readings(self, series: Stamped, clock: Clock, step: int) -> None:
        """Take values at instants, for the steps up to the present one that start at them."""
        grid = clock.grid(self.first, step + 1 - self.first)
        steps = grid.nearest(series.ticks)
        miss = np.abs(series.ticks - grid.stamp(steps))
        for i in np.argsort(-miss, kind="stable"):  # The nearest is written last.
            if 0 <= steps[i] < grid.length and miss[i] <= JITTER * clock.dt:
                self.put(self.first + steps[i], series.values[i : i + 1])

    def _remember(self, series: Stamped) -> Stamped:
        """Return a series together with the recent ones."""
        known, width = self.stamps != NO_TIME, self.rows.shape[1]
        ticks = np.concatenate([self.stamps[known], series.ticks])
        values = np.concatenate([self.stamped[known].reshape(-1, width), series.values])
        nulls_first = np.argsort(np.isfinite(values).any(axis=1), kind="stable")
        both = _newest(ticks[nulls_first], values[nulls_first])
        self.stamps = np.concatenate([np.full(RECENT, NO_TIME), both.ticks])[-RECENT:]
        self.stamped = np.concatenate([np.zeros((RECENT, width)), both.values])[-RECENT:]
        return both


def _placed(series: Stamped, lengths: Ticks, grid: Grid, kind: Kind) -> Matrix:
    steps, off = np.divmod(series.ticks - grid.start, grid.step)
    if not off.any() and (lengths == grid.step).all():  # The usual case needs no blending.
        rows = np.full((grid.length, series.values.shape[1]), np.nan)
        inside = (steps >= 0) & (steps < grid.length)
        rows[steps[inside]] = series.values[inside]
        return rows
    blend = Blend(series.ticks, lengths, grid, (False, False), kind)
    return np.column_stack([blend(column[blend.targets]) for column in series.values.T])
