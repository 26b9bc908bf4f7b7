"""A battery behind a meter, and the four levels that steer it."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple, Self

from trustmpc.checks import at_least_zero, positive
from trustmpc.errors import PlantError, TrustMPCError
from trustmpc.system.arguments import seconds

HOUR, DAY = 3600.0, 86400.0
# A plan looks a day ahead, so its size grows as the step shrinks. Meters settle no faster.
SHORTEST_STEP = 60.0
# Real batteries fill at full power in minutes to days. A rating in W or Wh is 1,000 times off.
FASTEST_FILL, SLOWEST_FILL = 0.01, 300.0  # In hours.
MODES = ("normal", "hold", "charge", "discharge", "no_charge")


class Levels(NamedTuple):
    """What a battery does during one step, as four levels of stored energy in kWh.

    Self-consumption is (empty, empty, full, full). A fixed power is four equal levels.
    """

    charge_to: float
    """Charge from the grid up to this."""
    hold_above: float
    """Cover the load only down to this."""
    fill_to: float
    """Store surplus solar power only up to this."""
    sell_to: float
    """Sell to the grid down to this."""


@dataclass(frozen=True, init=False)
class Battery:
    """A battery and its connection to the grid. Powers are measured on the meter's side.

    Parameters
    ----------
    capacity
        The most that it stores, in kWh.
    power
        The most that it draws when charging, in kW.
    efficiency
        Of a round trip. Each way has its square root.
    dt
        The length of a step: text such as "15min", a timedelta, or seconds. It is kept as seconds.
    minimum
        The energy in kWh that is never used, such as a reserve for outages.
    discharge_power
        The most that it delivers, in kW. The default is `power`.
    wear
        The cost of each kWh that it delivers.
    self_discharge
        The share of the energy above `minimum` that is lost in an hour.
    import_limit
        In kW. To keep it the battery discharges past `hold_above`. The rest is imported anyway.
    export_limit
        In kW. To keep it the battery charges past `fill_to`. The rest is curtailed.
    curtail
        Whether surplus solar power is curtailed, not exported, while the selling price is negative.
    modes
        The commands that the inverter takes: "normal", and any of "hold", "charge", "discharge" and
        "no_charge". Add "cap" if it can also keep an import cap. With None it takes any `Levels`.

    Examples
    --------
    >>> Battery(capacity=6.4, power=5, dt="15min", minimum=0.4).usable
    6.0
    """

    capacity: float
    power: float
    efficiency: float
    dt: float
    minimum: float
    discharge_power: float | None
    wear: float
    self_discharge: float
    import_limit: float | None
    export_limit: float | None
    curtail: bool
    modes: tuple[str, ...] | None

    def __init__(
        self,
        capacity: float,
        power: float,
        efficiency: float = 0.9,
        dt: float | str | timedelta = "1h",
        *,
        minimum: float = 0.0,
        discharge_power: float | None = None,
        wear: float = 0.0,
        self_discharge: float = 0.0,
        import_limit: float | None = None,
        export_limit: float | None = None,
        curtail: bool = False,
        modes: Iterable[str] | None = None,
    ) -> None:
        if curtail not in (True, False):
            raise PlantError(f"curtail is {curtail!r}; pass True or False")
        vars(self).update(
            capacity=positive("capacity", capacity, PlantError),
            power=positive("power", power, PlantError),
            efficiency=positive("efficiency", efficiency, PlantError),
            dt=seconds(dt),
            minimum=at_least_zero("minimum", minimum, PlantError),
            discharge_power=_limit("discharge_power", discharge_power),
            wear=at_least_zero("wear", wear, PlantError),
            self_discharge=at_least_zero("self_discharge", self_discharge, PlantError),
            import_limit=None if import_limit == math.inf else _limit("import_limit", import_limit),
            export_limit=None if export_limit == math.inf else _limit("export_limit", export_limit),
            curtail=bool(curtail),
            modes=None if modes is None else _modes(modes),
        )
        if self.efficiency > 1.0:
            raise PlantError(f"efficiency is {efficiency}; pass a share up to 1, such as 0.9")
        if self.self_discharge >= 1.0:
            raise PlantError(f"self_discharge is {self_discharge}; pass a share below 1, an hour")
        if self.usable <= 0.0:
            raise PlantError(f"minimum is {minimum}; pass kWh below the capacity of {capacity}")
        if not SHORTEST_STEP <= self.dt <= DAY:
            raise PlantError(
                f"dt is {self.dt:g} seconds; pass a step from a minute to a day, as text such as "
                '"15min" or "1h"'
            )

    @property
    def usable(self) -> float:
        """The energy between the minimum and the capacity, in kWh."""
        return self.capacity - self.minimum

    @property
    def most_delivered(self) -> float:
        """The most that it delivers, in kW."""
        return self.power if self.discharge_power is None else self.discharge_power

    @property
    def hours(self) -> float:
        """The length of a step in hours."""
        return self.dt / HOUR

    @property
    def steps_per_day(self) -> int:
        """The number of steps in a day, rounded."""
        return round(DAY / self.dt)

    @property
    def self_consumption(self) -> Levels:
        """The levels that store every surplus, cover every load, and never trade with the grid."""
        return Levels(self.minimum, self.minimum, self.capacity, self.capacity)

    def can(self, mode: str) -> bool:
        """Tell whether the inverter has a mode, or "cap". One that takes levels has them all."""
        return self.modes is None or mode in self.modes

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that build this battery again."""
        return asdict(self)

    def replace(self, **changes: Any) -> Self:
        """Return a battery with some arguments changed."""
        return replace(self, **changes)


def _limit(name: str, value: float | None) -> float | None:
    return None if value is None else at_least_zero(name, value, PlantError)


def _modes(given: Iterable[str]) -> tuple[str, ...]:
    """Return the modes in a fixed order, so that the order given does not tell batteries apart."""
    known = (*MODES, "cap")
    words = given.split(",") if isinstance(given, str) else given
    listed = words if isinstance(words, Iterable) else [words]
    names = {str(word).strip().lower().replace("-", "_") for word in listed}
    if unknown := sorted(names.difference(known)):
        raise PlantError(f"modes has {unknown[0]!r}; choose from {', '.join(known)}")
    if "normal" not in names:
        raise PlantError("modes lacks 'normal'; add it, as the battery falls back to that mode")
    return tuple(mode for mode in known if mode in names)


def check_site(site: Battery) -> Battery:
    if not isinstance(site, Battery):
        raise TrustMPCError(f"site is {site!r}; pass a battery.Battery(capacity, power)")
    return site


def check_ratings(site: Battery) -> Battery:
    """Refuse a real battery's ratings if one is plainly in W or Wh. A model may have any."""
    for name, power in (("power", site.power), ("discharge power", site.discharge_power)):
        if power and not FASTEST_FILL < site.capacity / power < SLOWEST_FILL:
            raise PlantError(
                f"a {name} of {power:g} kW is absurd for a capacity of {site.capacity:g} kWh; "
                "give them in kW and kWh, not in W or Wh"
            )
    return site
