"""Quantiles around a predicted path, learned from its errors at each lead and each phase."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp, is_finite
from trustmpc.correction.memory import max_delay_of
from trustmpc.errors import TrustMPCError
from trustmpc.system.checks import as_array, read_only

MAX_LEVELS = 100
# The spread holds a few numbers for each channel, phase, lead and level.
MAX_NUMBERS = 100_000_000

PHASE_GAIN = 0.07
PHASE_PRIOR = 3.0
POOLED_GAIN = 0.002
RECENT_GAIN = 0.05
RECENT_SHARE = 0.5
LEAD_RATE, PHASE_RATE = 0.01, 0.05
CLIP = 6.0

# The entries of a lead's summary and of a cell, before their quantiles.
COUNT, SIZE, RECENT_ERROR, RECENT_SIZE, BAND_MOMENT, BAND_SQUARES, LEAD_ENTRIES = range(7)
WIDTH, CELL_ENTRIES = 2, 3
# Those of a prediction that awaits its actual.
CENTRE, SCALE, BAND = range(3)


class NoSpread(Part):
    """What those get who ask for no quantiles."""

    saved = Saved("spread")

    quantiles: Kept[Cube]
    """Shape (Q, horizon, k), in the order of the levels."""
    widths: Matrix
    """The width of the band that came with the next path, or NaN, shape (horizon, k)."""

    def __init__(self, channels: int, horizon: int, levels: int = 0) -> None:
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
    """quantile = mean + scale x (shape of the lead + shape of the phase)."""

    levels: Vector
    order: Vector
    rates: Vector
    lower: Vector
    upper: Vector
    max_delay: int
    step: Kept[int]
    next_step: Kept[int]
    leads: Kept[Cube]
    cells: Kept[Cube]
    issued: Kept[Cube]
    sorted: Vector

    def __init__(
        self,
        channels: int,
        horizon: int,
        period: int | None,
        quantiles: ArrayLike,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
    ) -> None:
        levels, phases = as_levels(quantiles), period or 1
        self.max_delay = max_delay_of(period or 0)
        steps = self.max_delay + horizon
        if channels * horizon * (phases * (CELL_ENTRIES + len(levels)) + 3 * steps) > MAX_NUMBERS:
            raise TrustMPCError(
                f"quantiles for {channels:,} channel(s), a horizon of {horizon:,} and a period of "
                f"{phases:,} would take too much memory; shorten the horizon, or use longer steps"
            )
        super().__init__(channels, horizon, len(levels))
        self.order, levels = read_only(np.argsort(levels)), np.sort(levels)
        self.levels, normal = read_only(levels), ndtri(levels)
        self.rates = read_only(np.minimum(np.exp(0.5 * normal**2), 10.0))
        self.lower, self.upper = as_bounds(lower, upper, channels)
        self.step, self.next_step, self.sorted = -1, 0, np.zeros(len(levels))
        summary = np.append(np.zeros(LEAD_ENTRIES), np.sqrt(np.pi / 2) * normal)
        self.leads = np.tile(summary, (channels, horizon, 1))
        self.cells = np.zeros((channels * phases, horizon, CELL_ENTRIES + len(levels)))
        self.issued = np.full((channels * steps, horizon, 3), np.nan)

    @kernel
    def predict(self, mean: Matrix) -> None:
        step = self.step = self.next_step
        self.next_step += 1
        horizon, channels = mean.shape
        phases, steps = len(self.cells) // channels, len(self.issued) // channels
        values, cells, issues, quantiles = self.sorted, self.cells, self.issued, self.quantiles
        for c in range(channels):
            phase, row, known = step % phases, step % steps, 0
            for lead in range(horizon):
                known = lead if self.leads[c, lead, COUNT] else known
                summary, cell = self.leads[c, known], cells[c * phases + phase, lead]
                prior = PHASE_PRIOR * (1.0 - PHASE_GAIN) ** 0 / (1.0 + cell[COUNT]) ** 2
                size = (cell[COUNT] * cell[SIZE] + prior * summary[SIZE]) / (cell[COUNT] + prior)
                recent = (summary[RECENT_ERROR] + 0.1 * summary[SIZE] + 1e-300) / (
                    summary[RECENT_SIZE] + 0.1 * summary[SIZE] + 1e-300
                )
                scale = size * (1.0 + RECENT_SHARE * (recent - 1.0))

                issued = issues[c * steps + row, lead]
                issued[CENTRE], issued[SCALE], issued[BAND] = (
                    mean[lead, c],
                    scale,
                    self.widths[lead, c],
                )
                for i in range(len(values)):
                    value, j = summary[LEAD_ENTRIES + i] + cell[CELL_ENTRIES + i], i
                    while j and values[j - 1] > value:
                        values[j], j = values[j - 1], j - 1
                    values[j] = value
                for i in range(len(values)):
                    value = clamp(mean[lead, c] + scale * values[i], self.lower[c], self.upper[c])
                    quantiles[int(self.order[i]), lead, c] = value
                phase = phase + 1 if phase + 1 < phases else 0
                row = row + 1 if row + 1 < steps else 0

    @kernel
    def learn(self, actual: Vector, ago: int) -> None:
        step, channels, levels = self.step - ago, len(actual), self.levels
        if not 0 <= ago <= min(self.max_delay, self.step):
            return
        phases, steps = len(self.cells) // channels, len(self.issued) // channels
        for c in range(channels):
            issues, cells = (
                self.issued[c * steps + step % steps],
                self.cells[c * phases + step % phases],
            )
            for lead in range(len(issues)):
                issued, cell, summary = issues[lead], cells[lead], self.leads[c, lead]
                error, scale = actual[c] - issued[CENTRE], issued[SCALE]
                if not is_finite(error):
                    continue
                issued[CENTRE] = np.nan
                size = abs(error)
                if summary[COUNT] > 10:
                    size = min(size, CLIP * max(scale, summary[SIZE]) + 1e-3 * size)
                weight = min(1.0, scale / (summary[SIZE] + 1e-300))
                summary[COUNT] += 1.0
                cell[COUNT] += 1.0
                summary[RECENT_ERROR] += RECENT_GAIN * (size - summary[RECENT_ERROR])
                usual = cell[SIZE] if cell[COUNT] > 1 else size
                summary[RECENT_SIZE] += RECENT_GAIN * (usual - summary[RECENT_SIZE])
                summary[SIZE] += max(PHASE_GAIN / max(phases, 24), 2.0 / (1.0 + summary[COUNT])) * (
                    size - summary[SIZE]
                )
                cell[SIZE] += max(PHASE_GAIN / max(1.0, 24 / phases), 2.0 / (1.0 + cell[COUNT])) * (
                    size - cell[SIZE]
                )
                for i in range(len(levels)):
                    shape = summary[LEAD_ENTRIES + i] + cell[CELL_ENTRIES + i]
                    below = (error < scale * shape) + 0.5 * (error == scale * shape)
                    slope = self.rates[i] * (levels[i] - below) * (scale > 0.0)
                    summary[LEAD_ENTRIES + i] += LEAD_RATE * weight * slope
                    cell[CELL_ENTRIES + i] += PHASE_RATE * slope * (phases > 1)

    @kernel
    def resume(self, skipped: int) -> None:
        self.next_step += skipped


def as_levels(quantiles: ArrayLike) -> Vector:
    """Return the levels of some quantiles."""
    levels = as_array("quantiles", quantiles, ("Q",))
    if (
        len(levels) > MAX_LEVELS
        or len(set(levels)) < len(levels)
        or (abs(levels - 0.5) >= 0.5).any()
    ):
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
