"""Ready-made plants, built from physical parameters."""

from datetime import timedelta
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Vector
from trustmpc.checks import as_array, at_least_zero, finite, positive
from trustmpc.errors import PlantError
from trustmpc.system.arguments import check_size, seconds
from trustmpc.system.linear_system import LinearSystem
from trustmpc.system.state_space import zero_order_hold

__all__ = ["battery", "building", "storage", "storage_nominal"]

_HOUR = 3600.0
_WEEK = 168 * _HOUR

_finite = partial(finite, error=PlantError)
_at_least_zero = partial(at_least_zero, error=PlantError)
_positive = partial(positive, error=PlantError)


def storage(
    nominal: ArrayLike, *, Q: ArrayLike = 0.1, R: ArrayLike = 1.0, **options: Any
) -> LinearSystem:
    """Return one ideal store for each channel: x[t+1] = x[t] + u[t] - (actual[t] - nominal).

    x is the stored energy above its target, in the load's unit times one step, and u is the grid
    draw above `nominal`. The store makes up the difference, so a limit on u limits the grid
    connection; to limit a battery's own power use `battery`. `options` go to `LinearSystem`.

    Examples
    --------
    >>> storage([500, 120])
    LinearSystem(n=2, m=2, k=2)
    """
    nominal = as_array("nominal", nominal, ("k",), error=PlantError)
    check_size(len(nominal), "channels")
    identity = np.eye(len(nominal))
    names = storage_names([""] if len(nominal) == 1 else [f" {c}" for c in range(len(nominal))])
    return LinearSystem(identity, identity, Q, R, E=-1, nominal=nominal, **(names | options))


def storage_names(endings: list[str]) -> dict[str, Any]:
    """Return the names of the states and inputs of stores, which `endings` tell apart."""
    return {
        "state_names": [f"stored energy{ending}" for ending in endings],
        "input_names": [f"supply above nominal{ending}" for ending in endings],
    }


def storage_nominal(actual: ArrayLike, *, dt: float | str | timedelta = _HOUR) -> Vector:
    """Return each channel's mean over the first 168 hours of `actual`, (T,) or (T, k).

    `dt` is the length of a step. Missing values are skipped.

    Examples
    --------
    >>> storage_nominal([10, 20, 90], dt="84h")
    array([15.])
    """
    rows = max(1, round(_WEEK / seconds(dt)))
    week = as_array("actual", actual, ("T", "k"), allow_nan=True, copy=False)[:rows]
    if np.isnan(week).all(axis=0).any():
        raise PlantError("a channel of actual has no value in its first 168 hours; state nominal")
    return np.nanmean(week, axis=0)


def battery(
    *,
    capacity: float,
    power: float,
    nominal: float,
    dt: float | str | timedelta,
    smooths: Literal["load", "generation"] = "load",
    self_discharge: float = 0.0,
    recovery_hours: float | None = None,
    wear: float = 0.0,
) -> LinearSystem:
    """Return a battery that holds a site's exchange with the grid near `nominal`.

    The input is the battery's own power, positive when charging. It is set at the start of a step,
    before the load is known, and the grid takes the rest. The states are the stored energy and the
    last step's exchange: the import `load + u`, or the export `generation - u`. A step costs::

        (exchange - nominal)^2 + ((energy - capacity / 2) / recovery_hours)^2 + wear u^2

    Losses in charging and discharging are not modelled.

    Parameters
    ----------
    capacity, power
        Usable energy and the limit on power, in matching units such as MWh and MW.
    nominal
        The usual load or generation, which is also the exchange to aim for.
    dt
        The length of a step, in seconds or as text such as "15min".
    smooths
        Whether the channel is a load or generation, such as a wind farm's.
    self_discharge
        The share of its energy that the battery loses in a day.
    recovery_hours
        About how long the battery takes to return to half full; by default capacity / power.
        Longer smooths more and meets the energy limits more often.
    wear
        The weight on the battery's power.

    Examples
    --------
    >>> battery(capacity=40, power=10, nominal=55, dt="15min", smooths="generation").B
    array([[ 0.25],
           [-1.  ]])
    """
    capacity, power = _positive("capacity", capacity), _positive("power", power)
    recovery = _positive(
        "recovery_hours", capacity / power if recovery_hours is None else recovery_hours
    )
    step, level = seconds(dt), as_array("nominal", nominal, (1,), error=PlantError)[0]
    if smooths not in ("load", "generation"):
        raise PlantError(f'smooths is {smooths!r} but must be "load" or "generation"')
    if _at_least_zero("self_discharge", self_discharge) >= 1:
        raise PlantError(
            f"self_discharge is {self_discharge} but must be below 1; 2% a day is written 0.02"
        )
    kept, charged = zero_order_hold(np.array([[np.log1p(-self_discharge) / 24]]), step / _HOUR)
    return LinearSystem(
        A=np.diag([kept.item(), 0.0]),
        B=[charged.item(), 1.0 if smooths == "load" else -1.0],
        Q=[recovery**-2, 1.0],
        R=_at_least_zero("wear", wear),
        E=[0.0, 1.0],
        nominal=level,
        u_min=-power,
        u_max=power,
        x_min=[0.0, -np.inf],
        x_max=[capacity, np.inf],
        dt=step,
        drift=[0.0, level],
        reference=[capacity / 2, level],
        state_names=["stored energy", "grid import" if smooths == "load" else "grid export"],
        input_names=["charging power"],
    )


def building(
    *,
    resistance: float,
    capacitance: float,
    heater_power: float,
    outdoor: float,
    dt: float | str | timedelta,
    set_point: float = 21.0,
    comfort_min: ArrayLike = -np.inf,
    comfort_max: ArrayLike = np.inf,
    cooler_power: float = 0.0,
    solar_aperture: float | None = None,
    irradiance: float = 0.0,
    mass_resistance: float | None = None,
    mass_capacitance: float | None = None,
    effort: float = 1.0,
) -> LinearSystem:
    """Return one heated zone as a resistor-capacitor model, in degrees Celsius and kilowatts.

    The state is the indoor temperature, the input is the heat delivered, and the channel is the
    outdoor temperature. The input is weighed around the heat that holds the set-point::

        capacitance dT/dt = (outdoor - T) / resistance + u + solar gain + heat from the mass
        cost of a step    = (T - set_point)^2 + effort ((u - steady heat) / heater_power)^2

    Parameters
    ----------
    resistance, capacitance
        Of the envelope in K/kW, and of the zone in kWh/K. Their product is the time constant.
    heater_power, cooler_power
        The most heat that can be added and removed, in kW.
    outdoor, irradiance
        The channels' usual values, assumed where the forecast is absent or not believed.
    dt
        The length of a step, in seconds or as text such as "15min".
    set_point
        The indoor temperature to hold.
    comfort_min, comfort_max
        Limits on the indoor temperature: a number, or a repeating list with one for each step.
    solar_aperture
        Effective window area in m². It adds a second channel, the irradiance in W/m².
    mass_resistance, mass_capacitance
        Together they add a second state, the temperature of walls and floor that exchange heat
        with the zone, in K/kW and kWh/K.
    effort
        What a whole heater's power away from the steady heat costs, in squared degrees.

    Examples
    --------
    >>> house = building(resistance=5, capacitance=8, heater_power=9, outdoor=6, dt="1h")
    >>> d = house.A @ house.reference + house.drift - house.reference
    >>> (-house.S @ d).round(6)  # The steady heat: (21 - 6) / 5 kW.
    array([3.])
    """
    step, heater_power = seconds(dt), _positive("heater_power", heater_power)
    loss = 1 / _positive("resistance", resistance)
    flows, capacities = np.array([[-loss]]), [_positive("capacitance", capacitance)]
    if mass_resistance is not None and mass_capacitance is not None:
        exchange = 1 / _positive("mass_resistance", mass_resistance)
        flows = np.array([[-loss - exchange, exchange], [exchange, -exchange]])
        capacities.append(_positive("mass_capacitance", mass_capacitance))
    elif mass_resistance is not None or mass_capacitance is not None:
        raise PlantError("give both mass_resistance and mass_capacitance, or neither")
    A, hold = zero_order_hold(flows / np.array(capacities)[:, None], step / _HOUR)
    B = hold[:, :1] / capacities[0]  # All heat enters through the zone.

    gains, usual = [loss], [_finite("outdoor", outdoor)]
    if solar_aperture is not None:
        gains.append(_positive("solar_aperture", solar_aperture) / 1000)
        usual.append(_at_least_zero("irradiance", irradiance))
    elif irradiance:
        raise PlantError("irradiance has no effect without solar_aperture; give both")
    E, zone = B * gains, np.arange(len(A)) == 0
    return LinearSystem(
        A=A,
        B=B,
        Q=1.0 * zone,
        R=_at_least_zero("effort", effort) / heater_power**2,
        E=E,
        nominal=usual,
        u_min=0.0 - _at_least_zero("cooler_power", cooler_power),
        u_max=heater_power,
        x_min=np.where(zone, _column("comfort_min", comfort_min), -np.inf),
        x_max=np.where(zone, _column("comfort_max", comfort_max), np.inf),
        dt=step,
        drift=E @ usual,
        reference=_finite("set_point", set_point),
        steady_input=True,
        state_names=["indoor temperature (deg C)", "mass temperature (deg C)"][: len(A)],
        input_names=["heat (kW)"],
    )


def _column(name: str, value: ArrayLike) -> Vector:
    return as_array(name, value, ("steps", 1), error=PlantError, allow_inf=True)
