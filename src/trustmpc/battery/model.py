"""One step of a battery and its bill. The planner, the guard and the backtest all use this one.

Energies are in kWh a step. `net` is load minus solar, and a `move` is a change of stored energy.
"""

import math

from trustmpc.arrays import Vector
from trustmpc.battery.site import Battery
from trustmpc.compiled import Part
from trustmpc.compiled.algebra import clamp, inner_loop

CHARGE_TO, HOLD_ABOVE, FILL_TO, SELL_TO = range(4)
# A price or a power past this is a feed's code for "unknown", and products of them would overflow.
LARGEST = 1e15
TRACE = 1e-100


class Model(Part):
    """A battery's figures, for one step."""

    minimum: float
    capacity: float
    usable: float
    hours: float
    eta: float
    """The efficiency one way."""
    up: float
    down: float
    """The most that the stored energy can rise, and fall."""
    retained: float
    """The share that self-discharge leaves."""
    wear: float
    most_import: float
    most_export: float
    curtail: bool

    def __init__(self, site: Battery) -> None:
        self.minimum, self.capacity, self.usable = site.minimum, site.capacity, site.usable
        self.hours, self.eta = site.hours, math.sqrt(site.efficiency)
        delivered = site.power if site.discharge_power is None else site.discharge_power
        self.up = min(site.power * site.hours * self.eta, site.capacity)
        self.down = min(delivered * site.hours / self.eta, site.capacity)
        self.retained = (1.0 - site.self_discharge) ** site.hours
        self.wear, self.curtail = site.wear, site.curtail
        self.most_import, self.most_export = (
            math.inf if limit is None else limit * site.hours
            for limit in (site.import_limit, site.export_limit)
        )


@inner_loop
def is_known(value: float) -> bool:
    return abs(value) < LARGEST


@inner_loop
def known_or_nan(value: float) -> float:
    return value if is_known(value) else math.nan


@inner_loop
def self_consume(model: Model, levels: Vector) -> None:
    levels[CHARGE_TO] = levels[HOLD_ABOVE] = model.minimum
    levels[FILL_TO] = levels[SELL_TO] = model.capacity


@inner_loop
def move_for(model: Model, drawn: float) -> float:
    """Return the move when the battery draws this energy, which is negative if it delivers."""
    # The planner calls this in its inner loop, where a branch and a division cost a tenth.
    return min(drawn * model.eta, drawn * (1.0 / model.eta))


@inner_loop
def drawn_for(model: Model, move: float) -> float:
    return move / model.eta if move > 0.0 else move * model.eta


@inner_loop
def after_rest(model: Model, stored: float) -> float:
    """Return what self-discharge leaves. It is taken at the start of a step."""
    return stored - (1.0 - model.retained) * max(stored - model.minimum, 0.0)


@inner_loop
def move_range(model: Model, net: float) -> tuple[float, float]:
    """Return the least and the most move that the power and the grid's limits allow."""
    least = clamp(move_for(model, -model.most_export - net), -model.down, model.up)
    return least, clamp(move_for(model, model.most_import - net), -model.down, model.up)


@inner_loop
def next_stored(model: Model, stored: float, levels: Vector, net: float) -> float:
    """Return the stored energy after a step, for levels between the minimum and the capacity.

    The guard's proof needs this to rise with `stored` and each level, and never faster than they.
    """
    s = after_rest(model, stored)
    if net > 0.0:
        wanted = max(s - net / model.eta, min(s, levels[HOLD_ABOVE]))
    else:
        wanted = min(s - net * model.eta, max(s, levels[FILL_TO]))
    wanted = min(max(wanted, levels[CHARGE_TO]), levels[SELL_TO])
    least, most = move_range(model, net)
    return clamp(wanted, min(s + least, model.capacity), max(s + most, min(s, model.minimum)))


@inner_loop
def metered(model: Model, move: float, net: float, sell: float) -> tuple[float, float]:
    """Return the energy taken from the grid, which is negative for export, and that curtailed."""
    grid = net + drawn_for(model, move)
    allowed = 0.0 if model.curtail and sell < 0.0 else model.most_export
    curtailed = clamp(-grid - allowed, 0.0, max(-net, 0.0))
    return grid + curtailed, curtailed


@inner_loop
def step_bill(model: Model, move: float, net: float, buy: float, sell: float) -> float:
    grid, _ = metered(model, move, net, sell)
    return grid * (buy if grid > 0.0 else sell) + model.wear * model.eta * max(-move, 0.0)


@inner_loop
def break_even(model: Model, buy: float, sell: float) -> tuple[float, float, float, float]:
    """Return what a stored kWh costs or earns in the use that each of the four levels governs."""
    eta, wear = model.eta, model.wear
    surplus = max(sell, 0.0) if model.curtail else sell
    return buy / eta, (buy - wear) * eta, surplus / eta, (sell - wear) * eta


@inner_loop
def convex_slopes(
    slopes: tuple[float, float, float], edges: tuple[float, float, float, float]
) -> tuple[float, float, float]:
    """Return the slopes of the convex envelope of three linear pieces between four edges."""
    p, q, r = slopes
    if p <= q <= r:
        return slopes
    # A piece of no length gets a trace of one, so that it takes its neighbour's slope.
    a, b, c = edges[1] - edges[0] + TRACE, edges[2] - edges[1] + TRACE, edges[3] - edges[2] + TRACE
    left, right = (a * p + b * q) / (a + b), (b * q + c * r) / (b + c)
    whole = (a * p + b * q + c * r) / (a + b + c)
    return min(p, left, whole), max(min(left, whole), min(q, right)), max(r, right, whole)


@inner_loop
def bill_pieces(
    model: Model, net: float, prices: tuple[float, float, float, float]
) -> tuple[tuple[float, float, float], tuple[float, float, float, float]]:
    """Return a step's bill against the move, as three slopes between four edges.

    From the least move to the most, the battery sells, follows the meter, and buys. `prices` is
    from `break_even`.
    """
    least, most = move_range(model, net)
    follow = move_for(model, -net)
    low, high = clamp(min(follow, 0.0), least, most), clamp(max(follow, 0.0), least, most)
    middle = prices[HOLD_ABOVE] if net > 0.0 else prices[FILL_TO]
    return (prices[SELL_TO], middle, prices[CHARGE_TO]), (least, low, high, most)
