"""Quantiles around a predicted path, learned from its errors at each lead and each phase."""

from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.checks import as_array, read_only
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import clamp, fill, inner_loop
from trustmpc.compiled.running import WILD, running_mean, wild_limit
from trustmpc.correction.constants import FAST, LARGEST, SLOW, TINY
from trustmpc.correction.memory import max_delay_of
from trustmpc.errors import TrustMPCError

MAX_LEVELS = 100
# The spread holds a few numbers for each channel, phase, lead and level.
MAX_NUMBERS = 100_000_000

# A cell, which is one phase at one lead, remembers about this many periods.
MEMORY = 28.0
# While it has few samples, its scale is drawn towards that of all phases with this weight.
PRIOR = 3.0
# The step sizes of quantile tracking: for the shapes of lead 0, and for those of cells.
LEAD_RATE, CELL_RATE = 0.005, 0.04
# If recent errors are 10% larger than expected, the scale of lead 0 grows by FOLLOWING x 10%.
FOLLOWING = 0.6
# The errors of lead j are known j steps late, so they count 1 / (1 + j / HALVING_LEADS) as much.
HALVING_LEADS = 10.0
# Recent errors below this share of the mean of all phases, as at night, say little about the day.
NEGLIGIBLE = 0.2

# The entries of a lead's summary, and of a cell, before their shapes. SIZE is a mean absolute
# error. RECENT_ERROR is the recent one, and RECENT_SIZE what had been expected of it.
COUNT, SIZE, RECENT_ERROR, RECENT_SIZE, BAND_MOMENT, BAND_SQUARES, LEAD_ENTRIES = range(7)
WIDTH, CELL_ENTRIES = 2, 3
# The entries of a prediction that awaits its actual. BAND is there only if sources have bands.
CENTRE, SCALE, BAND = range(3)


class NoSpread(Part):
    """Stands in for `Spread` when no quantiles are asked for."""

    saved = Saved("spread")

    quantiles: Kept[Cube]
    """Shape (Q, horizon, k), in the order of the levels."""
    widths: Matrix
    """The width of the band that came with the next path, or NaN, shape (horizon, k)."""
    provisional: Vector
    """1 for each channel that has had no actual yet, so that its errors are not learned."""

    def __init__(self, channels: int, horizon: int, levels: int = 0) -> None:
        self.provisional = np.zeros(channels)
        self.quantiles = np.zeros((levels, horizon, channels))
        self.widths = np.full((horizon, channels), np.nan)

    @kernel
    def predict(self, mean: Matrix) -> None:
        """Begin a step, and write `quantiles` around a path of shape (horizon, k)."""

    @kernel
    def learn(self, actual: Vector, ago: int) -> None:
        """Take the actuals of the step `ago` before the last, NaN where unknown."""

    @kernel
    def resume(self, skipped: int) -> None:
        """Pass over some steps."""


class Spread(NoSpread):
    """quantile = mean + scale x (the lead's shape + the cell's shape), sorted and within bounds.

    The scale is the mean absolute error at that phase and lead, times two factors. One follows
    the recent errors, and the other a source's band, as far as its width has predicted them.
    The shapes are learned by quantile tracking, as in online conformal prediction:
    shape += rate x (level - [actual < quantile]). So the errors may have any distribution.
    """

    levels: Vector
    """In rising order, and `places` says where each goes in `quantiles`."""
    places: Integers
    rates: Vector
    """One over the normal density at each level, by which the tails move faster."""
    lower: Vector
    upper: Vector
    max_delay: int
    phases: int
    step: Kept[int]
    next_step: Kept[int]
    leads: Kept[Cube]
    """For each channel and lead."""
    cells: Kept[Cube]
    """For each channel and phase of the period, and each lead."""
    issued: Kept[Cube]
    """For each channel and predicted step, in a ring, and each lead."""
    shapes: Vector

    def __init__(
        self,
        channels: int,
        horizon: int,
        period: int | None,
        quantiles: ArrayLike,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        bands: bool = False,
    ) -> None:
        levels, phases = as_levels(quantiles), period or 1
        self.max_delay = max_delay_of(period or 0)
        steps = self.max_delay + horizon
        per_lead = phases * (CELL_ENTRIES + len(levels)) + (BAND + bands) * steps
        if channels * horizon * per_lead > MAX_NUMBERS:
            raise TrustMPCError(
                f"quantiles for {channels:,} channel(s), a horizon of {horizon:,} and a period of "
                f"{phases:,} would take too much memory; shorten the horizon, or use longer steps"
            )
        super().__init__(channels, horizon, len(levels))
        self.places, self.levels = np.argsort(levels).astype(np.int64), read_only(np.sort(levels))
        normal = np.array([NormalDist().inv_cdf(level) for level in self.levels])
        self.rates = read_only(np.minimum(np.exp(0.5 * normal**2), WILD))
        self.lower, self.upper = as_bounds(lower, upper, channels)
        self.step, self.next_step, self.phases = -1, 0, phases

        # The shapes start as a normal distribution's, and a band's width counts by half.
        summary = np.append(np.zeros(LEAD_ENTRIES), np.sqrt(np.pi / 2) * normal)
        summary[[BAND_MOMENT, BAND_SQUARES]] = 0.5, 1.0
        self.leads, self.shapes = np.tile(summary, (channels, horizon, 1)), np.zeros(len(levels))
        self.cells = np.zeros((channels * phases, horizon, CELL_ENTRIES + len(levels)))
        self.issued = np.full((channels * steps, horizon, BAND + bands), np.nan)

    def take_over(self, old: Self) -> None:
        if not np.array_equal(self.levels, old.levels):  # The shapes are those of the old levels.
            first = self.first_values()
            self.restore({name: first[name] for name in ("quantiles", "leads", "cells", "issued")})

    def out_of_range(self) -> list[str]:
        return [] if self.step < self.next_step else ["step"]

    @kernel
    def predict(self, mean: Matrix) -> None:
        self.clear(self.step + len(mean), self.next_step + len(mean))
        self.step = self.next_step
        self.next_step += 1
        leads, cells, issues, widths = self.leads, self.cells, self.issued, self.widths
        shapes, places, quantiles = self.shapes, self.places, self.quantiles
        for c in range(mean.shape[1]):
            phases, steps = self.phases, len(issues) // len(leads)
            lower, upper = self.lower[c], self.upper[c]
            phase, row, known = self.step % phases, self.step % steps, 0
            for lead in range(len(mean)):
                # A lead without samples borrows from a nearer one.
                known = lead if leads[c, lead, COUNT] else known
                summary, cell = leads[c, known], cells[c * phases + phase, lead]
                size = expected_size(summary, cell, widths[lead, c])
                floor = NEGLIGIBLE * summary[SIZE] + TINY
                excess = summary[RECENT_ERROR] - summary[RECENT_SIZE]
                usual = (summary[RECENT_SIZE] + floor) * (1.0 + lead * (1.0 / HALVING_LEADS))
                centre, scale = mean[lead, c], size * (1.0 + FOLLOWING * excess / usual)
                issued = issues[c * steps + row, lead]
                issued[CENTRE], issued[SCALE] = np.nan if self.provisional[c] else centre, scale
                if len(issued) > BAND:
                    issued[BAND] = widths[lead, c]

                for i in range(len(shapes)):  # An insertion sort, so that quantiles never cross.
                    shape, j = summary[LEAD_ENTRIES + i] + cell[CELL_ENTRIES + i], i
                    while j and shapes[j - 1] > shape:
                        shapes[j], j = shapes[j - 1], j - 1
                    shapes[j] = shape
                for i in range(len(shapes)):
                    quantiles[places[i], lead, c] = clamp(centre + scale * shapes[i], lower, upper)
                phase = phase + 1 if phase + 1 < phases else 0
                row = row + 1 if row + 1 < steps else 0

    @kernel
    def learn(self, actual: Vector, ago: int) -> None:
        if not 0 <= ago <= min(self.max_delay, self.step):
            return
        step, phases, levels, rates = self.step - ago, self.phases, self.levels, self.rates
        lead_gain = 1.0 / (MEMORY * phases) if phases > 1 else SLOW
        cell_rate = CELL_RATE if phases > 1 else 0.0
        for c in range(len(actual)):
            steps = len(self.issued) // len(actual)
            issues = self.issued[c * steps + step % steps]
            cells = self.cells[c * phases + step % phases]
            for lead in range(len(issues)):
                issued, cell, summary = issues[lead], cells[lead], self.leads[c, lead]
                error, scale = actual[c] - issued[CENTRE], issued[SCALE]
                if not abs(error) < LARGEST:
                    continue
                issued[CENTRE] = np.nan
                weight = min(1.0, scale / (summary[SIZE] + TINY))
                learn_size(summary, cell, issued, abs(error), weight, lead_gain, phases)
                lead_rate = LEAD_RATE * weight / (1.0 + lead * (1.0 / HALVING_LEADS))
                for i in range(len(levels) if scale else 0):
                    quantile = scale * (summary[LEAD_ENTRIES + i] + cell[CELL_ENTRIES + i])
                    slope = rates[i] * (
                        levels[i] - 0.5 * (error < quantile) - 0.5 * (error <= quantile)
                    )
                    summary[LEAD_ENTRIES + i] += lead_rate * slope
                    cell[CELL_ENTRIES + i] += cell_rate * slope

    @kernel
    def resume(self, skipped: int) -> None:
        self.next_step += skipped

    @kernel
    def clear(self, start: int, stop: int) -> None:
        """Make room in the ring for the steps that come into view: from `start` up to `stop`."""
        steps = len(self.issued) // len(self.leads)
        for c in range(len(self.leads)):
            for step in range(max(start, stop - steps), stop):
                fill(flat(self.issued[c * steps + step % steps]), np.nan)


@inner_loop
def expected_size(summary: Vector, cell: Vector, width: float) -> float:
    """Return the mean absolute error to expect in a cell.

    It is the cell's own mean, shrunk towards that of all phases while it has few samples. If the
    source gave a band of this `width`, it is multiplied by 1 + slope (width / the usual width - 1),
    where the slope is fitted in `learn_size`.
    """
    count = cell[COUNT]
    size = cell[SIZE] + (summary[SIZE] - cell[SIZE]) * PRIOR / (count * (1.0 + count) ** 2 + PRIOR)
    if width >= 0.0 and cell[WIDTH] > 0.0:
        slope = clamp(summary[BAND_MOMENT] / summary[BAND_SQUARES], 0.0, 1.0)
        size *= 1.0 + slope * min(width / cell[WIDTH] - 1.0, WILD)
    return size


@inner_loop
def learn_size(
    summary: Vector,
    cell: Vector,
    issued: Vector,
    miss: float,
    weight: float,
    gain: float,
    phases: int,
) -> None:
    """Average an absolute error into a lead's summary, with `gain`, and into its cell."""
    width = issued[BAND] if len(issued) > BAND else np.nan
    expected = expected_size(summary, cell, width) or miss
    count, in_cell, usual = summary[COUNT] + 1.0, cell[COUNT] + 1.0, cell[SIZE]
    miss = min(miss, wild_limit(max(issued[SCALE], summary[SIZE]), count, WILD))
    summary[COUNT], cell[COUNT] = count, in_cell
    # With half the count, early samples weigh less, so that the untrained predictor's errors fade.
    in_cell, cell_gain = (1.0 + in_cell) / 2.0, gain * phases
    cell[SIZE] = running_mean(usual, miss, in_cell, cell_gain)
    summary[SIZE] = running_mean(summary[SIZE], miss, (1.0 + count) / 2.0, gain)
    summary[RECENT_ERROR] += FAST * (miss - summary[RECENT_ERROR])
    summary[RECENT_SIZE] += FAST * (expected - summary[RECENT_SIZE])
    if width >= 0.0:
        if cell[WIDTH] > 0.0 and usual > 0.0:
            # A regression of the relative size of the error on the relative width of the band.
            x, y = min(width / cell[WIDTH] - 1.0, WILD), min(miss / usual - 1.0, WILD)
            summary[BAND_MOMENT] += weight * x * y - gain * summary[BAND_MOMENT]
            summary[BAND_SQUARES] += weight * x * x - gain * summary[BAND_SQUARES] + TINY
        cell[WIDTH] = running_mean(cell[WIDTH] or width, width, in_cell, cell_gain)


def as_levels(quantiles: ArrayLike) -> Vector:
    """Return the levels of some quantiles."""
    levels = as_array("quantiles", quantiles, ("Q",))
    repeated, outside = len(set(levels)) < len(levels), (abs(levels - 0.5) >= 0.5).any()
    if repeated or outside or len(levels) > MAX_LEVELS:
        raise TrustMPCError(
            f"quantiles is {levels.tolist()[:12]}; pass up to {MAX_LEVELS} different levels "
            "between 0 and 1, such as (0.1, 0.5, 0.9)"
        )
    return levels


def as_bounds(
    lower: ArrayLike | None, upper: ArrayLike | None, channels: int
) -> tuple[Vector, Vector]:
    """Return each channel's bounds, with infinities where there is none."""
    low = as_array("lower", -np.inf if lower is None else lower, (channels,), allow_inf=True)
    high = as_array("upper", np.inf if upper is None else upper, (channels,), allow_inf=True)
    if ((low > high) | (low == np.inf) | (high == -np.inf)).any():
        raise TrustMPCError(
            f"lower is {low} and upper is {high}, which leaves no value; swap or correct them"
        )
    return read_only(low), read_only(high)
