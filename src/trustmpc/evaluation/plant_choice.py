"""The plant for a user's data, with sentences that say what was chosen."""

import math

import numpy as np
import pandas as pd

from trustmpc.errors import PlantError
from trustmpc.system import LinearSystem, OutputSystem, plants
from trustmpc.timeline.clocks import to_ticks
from trustmpc.timeline.schedules import WEEK, first_row_at, follows_clock, in_turn, rows_at
from trustmpc.timeline.series import Series
from trustmpc.timeline.steps import DAY
from trustmpc.wording import counted, duration, listing


def choose_plant(
    series: Series, given: LinearSystem | None, horizon: int = 24
) -> tuple[LinearSystem, list[str]]:
    """Return the given plant, checked against the data and set to its clock, or the default."""
    if given is None:
        return _default(series)
    _check_match(given, series)
    read = "output" if isinstance(given, OutputSystem) else "state"
    sizes = f"{counted(given.p, read)} and {counted(given.m, 'input')}"
    notes = [f"Your plant has {sizes}, and starts at its set-point."]
    if given.k > 1:
        notes.append(f"Its channels are, in order, {listing(series.channels)}.")
    if given.dt is not None and series.step is None:
        notes.append(f"The data has no dates, so its step is taken as the plant's {given.dt:g} s.")
    if len(given.x_min) == 1:
        return given, notes
    timed, note = _on_the_clock(given, series, horizon)
    return timed, [*notes, note]


def _default(series: Series) -> tuple[LinearSystem, list[str]]:
    nominal = plants.storage_nominal(series.actual, dt=series.step or "1h")
    span = "week" if series.step else "168 steps"
    shown = ", ".join(f"{value:.6g}" for value in nominal[:4]) + ", ..." * (len(nominal) > 4)
    note = (
        "Used the default plant, an ideal store for each channel (A = B = R = 1, Q = 0.1, E = -1), "
        f"with the mean of the first {span} as nominal: {shown}. Give your own with --system."
    )
    names = plants.storage_names([f" ({channel})" for channel in series.channels])
    return plants.storage(nominal, dt=series.step, **names), [note]


def _check_match(plant: LinearSystem, series: Series) -> None:
    if plant.k != len(series.channels):
        raise PlantError(
            f"the plant has {counted(plant.k, 'channel')} but the data has {len(series.channels)} "
            f"({listing(series.channels)}); choose with --actual, or give E a column for each"
        )
    dt, step = plant.dt, series.step
    if dt and step and not math.isclose(dt, step.total_seconds(), rel_tol=1e-6, abs_tol=1e-6):
        raise PlantError(
            f"the plant's dt is {duration(pd.Timedelta(seconds=dt))} but the data's step is "
            f"{duration(step)}; build the plant for that step, or resample the data"
        )


def _on_the_clock(plant: LinearSystem, series: Series, horizon: int) -> tuple[LinearSystem, str]:
    """Turn a schedule of limits so that its row 0 falls at midnight, or on Monday for a week's."""
    rows, step = len(plant.x_min), series.step
    span = rows * series.grid.step
    says = f"Row 0 of its {rows:,}-row schedule of limits applies at"
    if series.times is None or step is None or not follows_clock(span):
        return plant, f"{says} the first step, as the schedule or the data has no tie to the clock."
    # x[t] is the state when step t starts, and plans look past the last step.
    first, count = series.times[0] - int(series.ending) * step, len(series.times) + horizon + 1
    starts = to_ticks(pd.date_range(first, periods=count, freq=step).tz_localize(None))
    phases = rows_at(starts, first_row_at(int(starts[0]), span), series.grid.step, rows)
    when = "midnight of the first day" if DAY % span else "midnight"
    when = "the start of Monday" if span == WEEK else when
    # Across a clock change the rows stop repeating, and each step needs its own.
    if in_turn(phases, rows):
        phases = (phases[0] + np.arange(rows)) % rows
    zone = f"in {series.times.tz}" if series.times.tz else "on the file's clock"
    hint = "; --timezone sets another clock" if str(series.times.tz) == "UTC" else ""
    limits = ("y_min", "y_max") if isinstance(plant, OutputSystem) else ("x_min", "x_max")
    timed = plant.replace(**{name: plant.stated(name)[phases] for name in limits})
    marks = f"Stamps mark the {'end' if series.ending else 'start'} of their step (--stamps)."
    return timed, f"{says} {when} {zone}{hint}. {marks}"
