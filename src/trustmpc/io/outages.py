"""Point out values that look like outages. Nothing is changed: only the user can be sure."""

from collections.abc import Iterator

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.io.records import Track
from trustmpc.io.stamps import Ticks
from trustmpc.io.tables import Table
from trustmpc.io.wording import counted, option

_LEAST_VALUES = 20  # Fewer do not show what is usual.
_RESTING_SHARE = 0.2  # A series that is zero this often rests there, like solar power at night.


def outage_notes(table: Table, name: str, track: Track, day: int | None) -> Iterator[str]:
    """Describe a channel's runs of zeros and its wild values. `day` is a day's length in ticks."""
    values = track.values
    if np.count_nonzero(values) < _LEAST_VALUES:
        return
    starts, ends, resting = _dropouts(values, track.ticks, day)
    if starts.size:
        longest = np.argmax(ends - starts)
        mend = "empty those cells" if resting else f"give 0 as {option('missing')}"
        yield (
            f"{name!r} drops to 0 for {counted((ends - starts).sum(), 'value')} in "
            f"{counted(starts.size, 'run')}, the longest from row "
            f"{table.frame.index[track.rows[starts[longest]]]}; if these are outages, {mend}."
        )
    wild = _wild(values)
    if wild.any():
        worst = np.argmax(np.abs(values - np.median(values)) * wild)
        yield (
            f"{name!r} has {counted(wild.sum(), 'value')} far outside its usual "
            f"{values[~wild].min():g} to {values[~wild].max():g}, such as {values[worst]:g} in row "
            f"{table.frame.index[track.rows[worst]]}; if these are faults, give "
            f"{option('valid_range')}."
        )


def _dropouts(values: Vector, ticks: Ticks, day: int | None) -> tuple[Ticks, Ticks, bool]:
    """Return where suspect runs of zeros start and end, and whether zeros are usual."""
    zero = values == 0
    starts, ends = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2).T
    if not starts.size:
        return starts, ends, False
    lengths = ticks[ends - 1] - ticks[starts]
    resting = bool(zero.mean() > _RESTING_SHARE and starts.size > 2)
    if resting:
        # Only where rests are regular, as nights are, does a long one stand out.
        usual, long = np.quantile(lengths, [0.5, 0.75])
        suspect = (lengths > max(2 * usual, day or 0)) & (long <= 1.5 * usual) & (day is not None)
    else:
        # Calm wind fades to zero, whereas an outage jumps there.
        size, live = np.abs(np.r_[0.0, values, 0.0]), values[~zero]
        jump = np.maximum(size[starts], size[ends + 1])
        rarely_small = np.quantile(np.abs(live), 0.05) > 0.25 * np.median(np.abs(live))
        abrupt = jump > max(0.25 * np.median(np.abs(live)), 8 * np.median(np.abs(np.diff(live))))
        suspect = abrupt | (rarely_small and (live > 0).all())
    return starts[suspect], ends[suspect], resting


def _wild(values: Vector) -> np.ndarray:
    """Mark values beyond either of two fences: one for lone spikes, and one for long runs."""
    live = values != 0
    wild = np.zeros(len(values), dtype=bool)
    for tail, reach in ((0.01, 0.7), (0.1, 4.0)):
        low, high = np.quantile(values[live], [tail, 1 - tail])
        if high > low:
            wild |= (values < low - reach * (high - low)) | (values > high + reach * (high - low))
    return wild & live
