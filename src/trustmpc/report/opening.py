"""What was read from a meter, for the user to check against an invoice."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from trustmpc.errors import DataError
from trustmpc.io.meter import Meter
from trustmpc.io.unused import unused_note
from trustmpc.report.formats import joined
from trustmpc.timeline.steps import HOUR
from trustmpc.wording import counted, duration

# A battery holds from minutes to days of its site's mean load. A wrong unit is 1,000 times off.
_LEAST_HOURS, _LEAST_HOURS_WITHOUT_UNIT, _MOST_HOURS = 3 / 60, 10 / 60, 60 * 24


def totals(meter: Meter) -> dict[str, Any]:
    """Return the dates and the kWh. What was used and produced is None if only the net is known."""
    actual, hours = meter.series.actual, meter.series.grid.step / HOUR
    energy = np.asarray(actual)[~actual.interpolated.any(axis=1)] * hours
    load, solar = energy[:, 0], energy[:, 1:].sum(axis=1)
    is_net = actual.shape[1] == 1 and ("export" in meter.registers or (load < 0).any())
    return {
        "start": meter.starts[0].isoformat(),
        "end": (meter.starts[-1] + timedelta(hours=hours)).isoformat(),
        "steps": len(actual),
        "step_minutes": 60 * hours,
        "missing_steps": len(actual) - len(energy),
        "used_kwh": None if is_net else float(load.sum()),
        "produced_kwh": None if is_net else float(solar.sum()),
        "imported_kwh": float(np.maximum(load - solar, 0).sum()),
        "exported_kwh": float(np.maximum(solar - load, 0).sum()),
    }


def opening(meter: Meter) -> Iterator[str]:
    """Say what was read, and then what would make the bill differ from the invoice."""
    read, step = totals(meter), timedelta(microseconds=meter.series.grid.step)
    flows = ("used", "produced", "imported", "exported")
    known = [f"{kwh:,.1f} kWh {f}" for f in flows if (kwh := read[f"{f}_kwh"]) is not None]
    start, end = (read[key][:16].replace("T", " ") for key in ("start", "end"))
    yield (
        f"Read {counted(read['steps'], 'step')} of {duration(step)}, from {start} to {end}: "
        f"{joined(known)}, with no battery."
    )
    if gaps := read["missing_steps"]:
        yield f"These leave out {counted(gaps, 'step')} without a reading."
    bought, sold = (meter.registers.get(way, 0.0) for way in ("import", "export"))
    if bought and sold > 1.005 * read["exported_kwh"] and "charge" not in meter.registers:
        yield (
            f"The meter counted {bought:,.1f} kWh in and {sold:,.1f} kWh out. Where a step has "
            "both, only their difference is billed here."
        )
    if meter.unused:
        yield unused_note(meter.unused)
    if step > timedelta(hours=1):
        yield (
            f"Steps of {duration(step)} are too coarse to show a battery's worth, as they hide the "
            "surplus and the need within each. Use readings for each hour or less."
        )
    if meter.sell is not None and np.mean(meter.sell < 0) > 0.9:
        yield (
            "The selling price is negative throughout, so exports cost you money. If the file "
            "writes earnings as negative, turn the sign with a minus before its name in --sell."
        )


def check_size(meter: Meter, capacities: Sequence[float]) -> None:
    """Refuse a load that is absurd for batteries of these kWh, as a wrong unit makes it."""
    mean = float(np.abs(np.asarray(meter.series.actual)[:, 0]).mean())
    least = _LEAST_HOURS if meter.unit_is_stated else _LEAST_HOURS_WITHOUT_UNIT
    if mean and not (max(capacities) > least * mean and min(capacities) < _MOST_HOURS * mean):
        raise DataError(
            f"the mean load is {mean:,.4g} kW, which is absurd for a battery of "
            f"{max(capacities):g} kWh; give the right unit, such as W or kWh, in the header or, if "
            "that has none, in --unit; or give another --capacity"
        )
