"""The least peaks that a battery could have held on one day, with hindsight. Powers are in kW."""

import numpy as np

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.battery.model import Model
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import fill, inner_loop

# The search lowers a cap by this share of its range at first, and halves that so many times.
FIRST_STRIDE, HALVINGS = 1 / 16, 4


class LeastPeaks(Part):
    """Its caller writes `load`, `windows`, `prices` and the first `count` of `charges`."""

    model: Model
    load: Vector
    windows: Matrix
    """For each demand charge, 1 at the steps of the day that count."""
    prices: Vector
    charges: Integers
    count: int
    """The charges whose windows open on this day, and their number."""
    caps: Vector
    floors: Vector
    """The lowest cap of each charge that the discharge power could hold."""
    step_caps: Vector
    cost: float
    """The cap of each step, and what all caps cost, as of the last `capacity_needed`."""

    def __init__(self, model: Model, day: int, charges: int) -> None:
        self.model, self.load, self.step_caps = model, np.zeros(day), np.zeros(day)
        self.windows, self.charges = np.zeros((charges, day)), np.zeros(charges, np.int64)
        self.prices, self.caps, self.floors = (np.zeros(charges) for _ in range(3))

    @kernel
    def search(self) -> None:
        """Write `caps`, by a greedy search that starts from the load's own peaks.

        Each round lowers the cap that saves the most money for each further kWh of capacity that it
        needs. When none can be lowered, the stride is halved.
        """
        model, caps, floors = self.model, self.caps, self.floors
        charges = self.charges[: self.count]
        # An inverter that keeps no cap is not counted on to lower any peak.
        stride, power = 0.0, model.down * model.eta_out / model.hours if model.keeps_cap else 0.0
        for c in charges:
            caps[c] = highest_within(self.windows[c], self.load)
            floors[c] = max(caps[c] - power, 0.0)
            stride = max(stride, FIRST_STRIDE * (caps[c] - floors[c]))
        energy, halvings = self.capacity_needed(), 0
        while halvings <= HALVINGS:
            best, best_ratio, cost = -1, 0.0, self.cost
            for c in charges:
                cap, caps[c] = caps[c], max(caps[c] - stride, floors[c])
                needed = self.capacity_needed() if caps[c] < cap else np.inf
                ratio = (cost - self.cost) / (max(needed - energy, 0.0) + 1e-9 * model.usable)
                if needed <= model.usable and ratio > best_ratio:
                    best, best_ratio = c, ratio
                caps[c] = cap
            if best < 0:
                stride, halvings = stride / 2.0, halvings + 1
            else:
                caps[best] = max(caps[best] - stride, floors[best])
            energy = self.capacity_needed()
            for c in charges:  # A window inside another shares its cap.
                caps[c] = highest_within(self.windows[c], self.step_caps)

    @kernel
    def capacity_needed(self) -> float:
        """Return the capacity that `caps` need if the day repeats."""
        step_caps, load, self.cost = self.step_caps, self.load, 0.0
        fill(step_caps, np.inf)
        for c in self.charges[: self.count]:
            window, cap = self.windows[c], self.caps[c]
            for t in range(len(load)):
                step_caps[t] = min(step_caps[t], cap if window[t] else np.inf)
        for c in self.charges[: self.count]:
            self.cost += self.prices[c] * highest_within(self.windows[c], step_caps)
        rates, reserve, most = reserve_rates(self.model), 0.0, 0.0
        for _ in range(2):
            for t in range(len(load) - 1, -1, -1):
                reserve = reserve_before(reserve, load[t], step_caps[t], rates)
                most = max(most, reserve)
        return most


@inner_loop
def highest_within(window: Vector, values: Vector) -> float:
    highest = 0.0
    for t in range(len(values)):
        highest = max(highest, values[t] if window[t] else 0.0)
    return highest


@inner_loop
def reserve_rates(model: Model) -> tuple[float, float, float, float]:
    """Return the constants of `reserve_before`, so that loops read them only once.

    They are the kWh that a kW takes from the store in a step, the kWh that a kW adds to it, the
    most that a step can add, and the most power that may be bought for charging.
    """
    bought = np.inf if model.may_buy else 0.0
    return model.hours / model.eta_out, model.hours * model.eta_in, model.up, bought


@inner_loop
def reserve_before(
    after: float, load: float, cap: float, rates: tuple[float, float, float, float]
) -> float:
    """Return the least energy from which a step can keep a cap, and leave the energy `after`."""
    taken_per_kw, stored_per_kw, most_stored, most_bought = rates
    excess = max(load - cap, min(load, 0.0) - most_bought)
    return max(after + max(excess * taken_per_kw, max(excess * stored_per_kw, -most_stored)), 0.0)
