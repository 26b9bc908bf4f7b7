"""An inverter's modes, as actions and as the commands that users see.

mode        CHARGE_TO  HOLD_ABOVE  FILL_TO  SELL_TO
normal      empty      empty       full     full
hold        empty      full        full     full
charge      target     full        full     full       at a power, the action's RATE
discharge   empty      empty       empty    target     likewise
no_charge   empty      empty       empty    full
"""

import math
from typing import NamedTuple

from trustmpc.arrays import Vector
from trustmpc.battery.model import CHARGE_TO, FILL_TO, HOLD_ABOVE, RATE, SELL_TO, Model
from trustmpc.battery.site import MODES, Battery
from trustmpc.compiled.algebra import inner_loop

NORMAL, HOLD, CHARGE, DISCHARGE, NO_CHARGE = range(len(MODES))


class Command(NamedTuple):
    """What to tell the inverter for one step."""

    mode: str
    """One of the battery's `modes`. If it has none, "levels": those that `step` returned."""
    power: float | None
    """In kW, for "charge" and "discharge"."""
    target: float | None
    """The stored energy in kWh at which "charge" or "discharge" stops."""
    import_cap: float | None
    """In kW. The battery discharges to keep the import below it, whatever the mode."""


def command_for(site: Battery, action: Vector) -> Command:
    """Return the command that an action stands for."""
    charge_to, hold_above, fill_to, sell_to, cap, rate = action.tolist()
    cap = min(cap / site.hours, math.inf if site.import_limit is None else site.import_limit)
    import_cap = cap if cap < math.inf and site.can("cap") else None
    if site.modes is None:
        return Command("levels", None, None, import_cap)
    holds = hold_above > site.minimum
    if rate < math.inf:
        mode, target = ("charge", charge_to) if holds else ("discharge", sell_to)
        return Command(mode, round(rate / site.hours, 12), round(target, 12), import_cap)
    mode = "hold" if holds else "no_charge" if fill_to < site.capacity else "normal"
    return Command(mode, None, None, import_cap)


@inner_loop
def write_mode(model: Model, mode: int, rate: float, target: float, action: Vector) -> None:
    """Make an action play a mode. Its cap stays as it is."""
    empty, full = model.minimum, model.capacity
    action[CHARGE_TO] = target if mode == CHARGE else empty
    action[HOLD_ABOVE] = full if mode in (HOLD, CHARGE) else empty
    action[FILL_TO] = empty if mode in (DISCHARGE, NO_CHARGE) else full
    action[SELL_TO] = target if mode == DISCHARGE else full
    action[RATE] = rate if mode in (CHARGE, DISCHARGE) else math.inf


@inner_loop
def exact_mode(model: Model, levels: Vector) -> int:
    """Return the mode that plays four levels exactly, or -1 if none does."""
    empty, full = model.minimum, model.capacity
    if min(levels[HOLD_ABOVE], levels[FILL_TO], levels[SELL_TO]) >= full:
        return CHARGE if levels[CHARGE_TO] > empty else HOLD
    if max(levels[CHARGE_TO], levels[HOLD_ABOVE]) > empty:
        return -1
    if levels[FILL_TO] <= empty:
        return DISCHARGE if levels[SELL_TO] < full else NO_CHARGE
    return NORMAL if min(levels[FILL_TO], levels[SELL_TO]) >= full else -1
