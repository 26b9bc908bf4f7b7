"""A house with its heater, and how one is found from a log."""

from dataclasses import dataclass, fields, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array, as_finite, at_least_zero, positive, read_only
from trustmpc.errors import DataError, PlantError
from trustmpc.heating.balance import COEFFICIENTS, GAINS, LOSS, SUN, Balance
from trustmpc.heating.observer import INDOOR, OUTDOOR, Observer
from trustmpc.heating.regression import best_fit, mass_shown
from trustmpc.identification.log import Log
from trustmpc.system.arguments import seconds

DAY = 86400.0
SHORTEST_STEP, LONGEST_STEP = 300.0, 7200.0
# A log needs this many hours in which all is known and the heater is in use.
LEAST_HOURS = 72
# A meter's reading above this many times its 99th percentile is a fault.
SPIKE = 3.0


@dataclass(frozen=True, eq=False, init=False, repr=False)
class House:
    """A house and its heater. `identify` finds one from a log; without one it has a typical mass.

    Parameters
    ----------
    loss
        The heat that it loses, in kW for each kelvin that it is warmer than outdoors.
    power
        The most that the heater draws at the meter, in kW.
    dt
        The length of a step, from 5 minutes to 2 hours. It is kept as seconds.
    cop
        The heat for each kWh at the meter: a number, or its value at 0 °C outdoors and its rise
        for each kelvin. A line is not followed below 1.
    cooling
        Whether the equipment cools.
    brightest
        The most sunshine that was logged, in the unit of the forecasts. With 0 there are none.
    moments
        All that the regression keeps of the log.
    """

    loss: float
    power: float
    dt: float
    cop: tuple[float, float]
    cooling: bool
    brightest: float
    moments: Matrix

    def __init__(
        self,
        loss: float,
        power: float,
        *,
        dt: float | str | timedelta,
        cop: ArrayLike = 1.0,
        cooling: bool = False,
        brightest: float = 0.0,
        moments: ArrayLike | None = None,
    ) -> None:
        dt, line, size = seconds(dt), as_finite("cop", cop).ravel(), COEFFICIENTS + 1
        if DAY % dt or not SHORTEST_STEP <= dt <= LONGEST_STEP:
            raise PlantError(
                f"dt is {dt:g} s; use steps of 5 minutes to 2 hours that divide a day, such as '1h'"
            )
        if len(line) not in (1, 2) or not line[0] > 0:
            raise PlantError(
                f"cop is {cop!r}; pass a number above zero, or its value at 0 °C and its rise for "
                "each kelvin, such as (3, 0.07)"
            )
        moments = np.zeros((size, size)) if moments is None else moments
        vars(self).update(
            loss=positive("loss", loss, PlantError),
            power=positive("power", power, PlantError),
            dt=dt,
            cop=(*line.tolist(), 0.0)[:2],
            cooling=bool(cooling),
            brightest=at_least_zero("brightest", brightest, PlantError),
            moments=read_only(as_array("moments", moments, (size, size))),
        )

    @cached_property
    def coefficients(self) -> Vector:
        """Those of the heat balance, with sunshine as a share of `brightest`."""
        return read_only(best_fit(self.moments, self.loss))

    @property
    def capacity(self) -> float:
        """The kWh of heat that warm all of it by one kelvin."""
        return float(self.coefficients[:LOSS].sum())

    @property
    def mass_shown(self) -> float:
        """How much the data has shown of its mass: from 0, where it is only assumed, to 1."""
        return mass_shown(self.moments)

    def cop_at(self, outdoor: ArrayLike) -> Vector:
        """Return the heat for each kWh at these outdoor temperatures."""
        at_zero, rise = self.cop
        return np.maximum(at_zero + rise * np.asarray(outdoor), min(at_zero, 1.0))

    def observed(self, log: Log) -> tuple[Matrix, Vector]:
        """Return a log's moments, and the kW of heat that each step got from unknown sources."""
        outdoor, used = log.actual[:, 0], log.inputs[:, 0]
        solar = log.actual[:, 1] / self.brightest if self.brightest else np.zeros(len(used))
        heat = (-1 if self.cooling else 1) * self.cop_at(outdoor) * used
        observer = Observer(Balance(self.coefficients, self.dt, self.cooling))
        errors = np.full(len(used), np.nan)
        observer.replay(np.column_stack([log.outputs[:, 0], heat, outdoor, solar]), errors)
        return observer.moments, -errors

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that build it afresh."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def replace(self, **changes: Any) -> Self:
        """Return a house with some arguments changed."""
        return replace(self, **changes)

    def __repr__(self) -> str:
        size = f"{self.loss:.3g} kW/K, {self.capacity:.3g} kWh/K, {self.power:.3g} kW"
        return f"House({size}, dt={self.dt:g}{', cooling' * self.cooling})"


def identify(
    indoor: ArrayLike,
    used: ArrayLike,
    outdoor: ArrayLike,
    solar: ArrayLike | None = None,
    *,
    dt: float | str | timedelta,
    cop: ArrayLike = 1.0,
    cooling: bool = False,
) -> House:
    """Find a house from a log that was made under any thermostat or controller.

    Row t holds the indoor temperature at the start of step t, and the means of the rest during it.
    NaN is a missing value. Pandas objects with time stamps are paired by them.

    Parameters
    ----------
    indoor, outdoor
        In degrees Celsius.
    used
        The heater's mean power at the meter, in kW.
    solar
        The sunshine, in any unit.
    dt, cop, cooling
        As for `House`.

    Raises
    ------
    DataError
        If the log has under four days of heating, or more was used in milder weather.

    Examples
    --------
    >>> outdoor = 5 * np.sin(np.arange(500) / 30)
    >>> house = identify(np.full(500, 21.0), 0.2 * (18 - outdoor) / 3, outdoor, dt="1h", cop=3)
    >>> round(house.loss, 2), round(house.mass_shown, 2)
    (0.2, 0.0)
    """
    log = read_log(indoor, used, outdoor, solar, seconds(dt))
    sign, used = -1 if cooling else 1, log.inputs[:, 0]
    brightest = 0.0 if solar is None else float(np.nanmax(log.actual[:, 1], initial=0.0))
    if solar is not None and not brightest:
        raise DataError("solar is never above zero; leave it out")
    house = House(1.0, np.nanmax(used), dt=dt, cop=cop, cooling=cooling, brightest=brightest)
    # The typical house is scaled by the loss. A first guess at that is refined twice.
    difference = np.nanmean(np.abs(log.outputs[:, 0] - log.actual[:, 0]))
    loss = np.nanmean(house.cop_at(log.actual[:, 0]) * used) / np.fmax(difference, 1.0)
    house = house.replace(loss=loss if loss > 0 else 1.0)
    for _ in range(2):
        house = house.replace(moments=house.observed(log)[0])
        house = house.replace(loss=house.coefficients[LOSS:SUN].sum())

    moments = house.moments
    if (hours := moments[GAINS, GAINS]) < LEAST_HOURS - 6:  # Smoothing takes off the first hours.
        raise DataError(
            f"the log has only {hours:.0f} hours, after its first day, in which all is known and "
            "the heater is in use; log at least four days of the season, and better four weeks"
        )
    centred = moments - np.outer(moments[GAINS], moments[GAINS]) / hours
    if centred[LOSS, -1] < -0.3 * np.sqrt(abs(centred[LOSS, LOSS] * centred[-1, -1])):
        raise DataError(
            f"more is used when it is {'warmer' if sign > 0 else 'colder'} outdoors; check the "
            f"columns, or {'say that this is' if sign > 0 else 'leave out'} cooling"
        )
    if not cooling and np.nansum(used * np.sign(log.actual[:, 0] - log.outputs[:, 0])) > 0.0:
        raise DataError(
            "the heater mostly runs while it is warmer outdoors than indoors; pass the outdoor "
            "temperature in degrees Celsius, or say that this is cooling"
        )
    return house


def read_log(indoor: Any, used: Any, outdoor: Any, solar: Any, dt: float) -> Log:
    """Return the columns on common steps, with NaN for each value that cannot be true."""
    given = {"indoor": indoor, "used": used, "outdoor": outdoor}
    log = Log.named(given | ({} if solar is None else {"solar": solar}), dt)
    ranges = (("indoor", log.outputs[:, 0], INDOOR), ("outdoor", log.actual[:, 0], OUTDOOR))
    for name, values, (low, high) in ranges:
        if np.isnan(values).all():
            raise DataError(f"{name} has no values; pass its temperature in each step")
        if not low < (usual := np.nanmedian(values)) < high:
            raise DataError(f"{name} is usually {usual:g}; pass temperatures in degrees Celsius")
        values[(values <= low) | (values >= high)] = np.nan
    power = log.inputs[:, 0]
    if not (power > 0).any():
        raise DataError("used is never above zero; pass the heater's mean power in kW")
    power[(power < 0) | (power > SPIKE * np.quantile(power[power > 0], 0.99))] = np.nan
    return log
