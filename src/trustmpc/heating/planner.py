"""The cheapest temperatures for the next day, as a linear program.

    minimise sum_j price_j heat_j
    0 <= heat_j <= most_j        comfort_j <= T_j <= comfort_j + room_j        T_j - T_j-1 <= rise_j

The user's own thermostat is simulated first. Where the heater is too weak or the sun too strong
for these limits, they are moved to what that thermostat reaches. So its plan is always feasible,
and the simplex method starts from it and can only improve on it. The plant planners do not serve
here, since they factor the plant once and the house is learned anew all the time.
"""

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import combine, copy, fill
from trustmpc.heating.balance import LOSS, Balance

# The heat counts as fixed while the thermostat's house is this many kelvins too cold, or coasts
# within as many of the upper limit. Then it may coast up to FAR kelvins warmer.
MARGIN, FAR = 0.5, 10.0
# Smaller entries of the tableau, and smaller gaps to a bound, count as zero.
TINY = 1e-9
# The method stops after this many pivots for each step of the horizon. It needs about two.
PIVOTS = 10


class Planner(Part):
    """The caller fills the first six fields. For cooling, read "colder" for "warmer"."""

    price: Vector
    """Of a kWh of heat."""
    load: Vector
    most: Vector
    comfort: Vector
    room: Vector
    """How far past the comfort temperature each step may end."""
    rise: Vector
    """By how much each step may end warmer than the one before."""
    temperature: Vector
    heat: Vector

    balance: Balance
    masses: Vector
    response: Vector
    """The change in heat, j steps after one step is ended a kelvin warmer."""
    # The variables are the changes from the thermostat's plan: in temperature, heat and rise.
    value: Vector
    low: Vector
    high: Vector
    tableau: Matrix
    """The derivatives of the basic variables by the others. The last row is that of the cost."""
    basic: Integers
    nonbasic: Integers

    def __init__(self, balance: Balance, horizon: int) -> None:
        self.balance, self.masses = balance, np.zeros(LOSS)
        self.price, self.load, self.most, self.comfort = (np.zeros(horizon) for _ in range(4))
        self.room, self.rise, self.response = (np.zeros(horizon) for _ in range(3))
        self.temperature, self.heat = np.zeros(horizon), np.zeros(horizon)
        self.value, self.low, self.high = (np.zeros(3 * horizon) for _ in range(3))
        self.tableau = np.zeros((2 * horizon + 1, horizon))
        self.basic, self.nonbasic = np.zeros(2 * horizon, np.int64), np.zeros(horizon, np.int64)

    @kernel
    def plan(self, masses: Vector) -> None:
        """Write `temperature` and `heat`, from these temperatures of the masses."""
        self.set_bounds(masses)
        self.set_tableau()
        horizon = len(self.heat)
        for _ in range(PIVOTS * horizon):
            if not self.improve():
                break
        combine(self.temperature, self.balance.sign, self.value[:horizon], self.temperature)
        combine(self.heat, 1.0, self.value[horizon:], self.heat)

    @kernel
    def set_bounds(self, masses: Vector) -> None:
        balance, low, high, horizon = self.balance, self.low, self.high, len(self.heat)
        copy(masses, self.masses)
        for j in range(horizon):
            heat = balance.thermostat(self.masses, self.load[j], self.comfort[j], self.most[j])
            self.heat[j], self.temperature[j] = heat, self.masses[0]
            short = balance.sign * (self.comfort[j] - self.masses[0])
            low[j], high[j] = min(short, 0.0), max(short + self.room[j], 0.0)
            low[horizon + j], high[horizon + j] = -heat, self.most[j] - heat
            if short > MARGIN:  # No set-point that we may send turns the heat down.
                low[horizon + j] = 0.0
            elif heat == 0.0 and high[j] < MARGIN:  # Nor does one turn it on, or cool the house.
                high[j], high[horizon + j] = FAR, 0.0
            rise = balance.sign * (self.masses[0] - self.temperature[j - 1]) if j else -np.inf
            low[2 * horizon + j], high[2 * horizon + j] = -np.inf, max(self.rise[j] - rise, 0.0)

    @kernel
    def set_tableau(self) -> None:
        balance, response, tableau = self.balance, self.response, self.tableau
        horizon, costs = len(response), tableau[len(tableau) - 1]
        # Heat that is still stored at the end saves buying heat later, while any is needed.
        later = 0.0
        for j in range(horizon):
            later += self.price[j] * (self.heat[j] > 0.0) / horizon
        fill(response, 0.0)
        fill(costs, 0.0)
        for k in range(LOSS):
            stored = balance.coefficients[k] * balance.rates[k] / balance.hours
            for j in range(horizon):
                costs[horizon - 1 - j] -= later * stored
                if j + 1 < horizon:
                    response[j + 1] -= balance.rates[k] * stored
                stored *= 1.0 - balance.rates[k]
        response[0] = balance.conductance()
        for j in range(horizon):
            self.nonbasic[j] = j
            self.basic[j], self.basic[horizon + j] = horizon + j, 2 * horizon + j
            for i in range(horizon):
                tableau[j, i] = response[j - i] if i <= j else 0.0
                tableau[horizon + j, i] = (i == j) - (i == j - 1)
            combine(costs, self.price[j], tableau[j], costs)
        fill(self.value, 0.0)

    @kernel
    def improve(self) -> bool:
        """Take one step of the simplex method for bounded variables. Tell whether there was one."""
        tableau, value, low, high, basic = self.tableau, self.value, self.low, self.high, self.basic
        rows, column, steepest, length = len(basic), -1, TINY, 0.0
        for i in range(len(self.nonbasic)):
            v, slope = self.nonbasic[i], tableau[rows, i]
            free = high[v] - value[v] if slope < 0.0 else value[v] - low[v]
            if abs(slope) > steepest and free > TINY:
                column, steepest, length = i, abs(slope), free
        if column < 0:
            return False

        direction, row = -np.sign(tableau[rows, column]), -1
        for j in range(rows):
            v, rate = basic[j], direction * tableau[j, column]
            free = max(high[v] - value[v] if rate > 0.0 else value[v] - low[v], 0.0)
            if abs(rate) > TINY and free < length * abs(rate):
                row, length = j, free / abs(rate)
        value[self.nonbasic[column]] += direction * length
        for j in range(rows):
            value[basic[j]] += direction * length * tableau[j, column]
        if row < 0:
            return True

        basic[row], self.nonbasic[column] = self.nonbasic[column], basic[row]
        pivot, solved = tableau[row, column], tableau[row]
        solved[column] = -1.0
        for i in range(len(solved)):
            solved[i] /= -pivot
        for j in range(rows + 1):
            share = tableau[j, column]
            if j != row and share != 0.0:
                tableau[j, column] = 0.0
                combine(tableau[j], share, solved, tableau[j])
        return True
