"""The heat balance of a house, for one step that ends at the indoor temperature T.

    heat = (H1 + H2) T + sum_k C_k (M_k' - M_k) / hours + load        M_k' = M_k + a_k (T - M_k)
    load = -H1 outdoor - H2 (outdoor, lagged) - S1 solar - S2 (solar, lagged) - gains

Seen from the air, any network of thermal resistances and capacities is a sum of such masses M_k,
each with its own time constant (Foster's form). With those fixed, the balance is linear in its
coefficients, so fitting it is a regression. All but the gains are at least zero. Heat is in kW,
and is negative when the house is cooled.
"""

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import clamp

# The masses' time constants in hours. The first is the air itself, so M_0 is the last T.
MASS_HOURS = np.array([1e-9, 2.0, 8.0, 32.0])
# The lags of the outdoor temperature through the walls, and of sunshine through the floor.
WEATHER_HOURS = np.array([16.0, 6.0])
# The C_k come first. Where (H1, H2), (S1, S2) and the gains begin, and the number of coefficients.
LOSS, SUN, GAINS, COEFFICIENTS = 4, 6, 8, 9


class Balance(Part):
    """The coefficients. Its callers hold the masses' temperatures and the lagged weather."""

    saved = Saved("house")

    coefficients: Kept[Vector]
    hours: float
    sign: float
    """1 for heating and -1 for cooling."""
    rates: Vector
    """a_k: the share of the way to T that each mass goes in a step."""
    weather_rates: Vector

    def __init__(self, coefficients: Vector, dt: float, cooling: bool) -> None:
        self.coefficients, self.hours = np.array(coefficients), dt / 3600
        self.sign = -1.0 if cooling else 1.0
        self.rates = read_only(-np.expm1(-self.hours / MASS_HOURS))
        self.weather_rates = read_only(-np.expm1(-self.hours / WEATHER_HOURS))

    @kernel
    def loss(self) -> float:
        return self.coefficients[LOSS] + self.coefficients[LOSS + 1]

    @kernel
    def conductance(self) -> float:
        """Return the kW that it takes to end a step one kelvin warmer."""
        total = self.loss()
        for k in range(LOSS):
            total += self.coefficients[k] * self.rates[k] / self.hours
        return total

    @kernel
    def heat(self, masses: Vector, load: float, temperature: float) -> float:
        """Return the heat that ends a step at this temperature."""
        c = self.coefficients
        total = load + self.loss() * temperature
        for k in range(LOSS):
            total += c[k] * self.rates[k] * (temperature - masses[k]) / self.hours
        return total

    @kernel
    def load(self, lagged: Vector, outdoor: float, solar: float) -> float:
        """Move the lagged weather on by a step, and return that step's load."""
        c = self.coefficients
        lagged[0] += self.weather_rates[0] * (outdoor - lagged[0])
        lagged[1] += self.weather_rates[1] * (solar - lagged[1])
        free = c[SUN] * solar + c[SUN + 1] * lagged[1] + c[GAINS]
        return -c[LOSS] * outdoor - c[LOSS + 1] * lagged[0] - free

    @kernel
    def advance(self, masses: Vector, temperature: float) -> None:
        for k in range(LOSS):
            masses[k] += self.rates[k] * (temperature - masses[k])

    @kernel
    def thermostat(self, masses: Vector, load: float, setpoint: float, most: float) -> float:
        """Run a step under an ideal thermostat. Return the kW of heat or cold, up to `most`."""
        wanted = self.sign * self.heat(masses, load, setpoint)
        given = clamp(wanted, 0.0, most)
        self.advance(masses, setpoint + self.sign * (given - wanted) / self.conductance())
        return given
