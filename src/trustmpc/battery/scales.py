"""Find a price or a load whose scale contradicts the rest, as one in the wrong unit does.

A price spike and a price in cents look alike in any one step. But a spike passes, and a wrong unit
stays. So prices are only doubted if they contradict each other for most of the time.

A backtest refuses such a history, since its bill would be wrong. A running controller must go on,
so it sets the values aside as if they were missing, and says so with `Status.FEED_REJECTED`.
"""

import math

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.battery.site import Battery
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import fill, inner_loop
from trustmpc.compiled.running import WILD, is_wild, running_mean, running_peak
from trustmpc.errors import TrustMPCError

# The most generous feed-in tariffs pay about three times the buying price.
MOST_SELL_OVER_BUY = 5.0
# Exports may earn very little. So a buying price is only doubted if it is this many times the
# selling price, and also above what a kWh usually costs in euros, dollars or pounds.
MOST_BUY_OVER_SELL, DEAREST_KWH = 40.0, 2.0
# Prices that contradict each other for more than half of this many hours are no spike.
SPIKE_HOURS = 12.0
# A load of this many times the site's largest stated power is probably in watts.
MOST_LOAD_OVER_RATING = 50.0


@inner_loop
def contradict(buy: float, sell: float, usual_buy: float, usual_sell: float) -> bool:
    """Tell whether either price is far too large for the other, now and at its usual size."""
    buy_scale, sell_scale = max(abs(buy), usual_buy), max(abs(sell), usual_sell)
    if sell > MOST_SELL_OVER_BUY * buy_scale > 0.0:
        return True
    return buy > DEAREST_KWH and buy > MOST_BUY_OVER_SELL * sell_scale > 0.0


class ScaleCheck(Part):
    """Watches the prices and the actuals of a running controller."""

    saved = Saved("scales")

    rating: float
    strict: bool
    """Whether one load can change the prices of the whole month, by a demand charge or tiers."""
    day: int
    spike_steps: float
    priced_steps: Kept[int]
    usual_buy: Kept[float]
    usual_sell: Kept[float]
    """The recent peaks of the prices, in which a spike hardly counts."""
    contradicting: Kept[float]
    """The share of recent steps whose prices contradicted each other."""
    usual_load: Kept[float]
    doubt_load: Kept[int]
    """For this many more actuals, a wild load is taken to be in the wrong unit."""
    load_rejected: Kept[bool]
    """Whether an actual has been set aside since the last step."""

    def __init__(self, site: Battery, strict: bool) -> None:
        self.strict = strict
        self.rating, self.day = largest_rating(site), site.steps_per_day
        self.spike_steps = max(SPIKE_HOURS / site.hours, 2.0)
        self.priced_steps, self.contradicting = 0, 0.0
        self.usual_buy = self.usual_sell = self.usual_load = 0.0
        self.doubt_load, self.load_rejected = 0, False

    @kernel
    def screen(self, buy: Vector, sell: Vector) -> bool:
        """Blank a step's prices if they contradict each other. Tell whether any feed is doubted."""
        load_rejected, self.load_rejected = self.load_rejected, False
        known, buy_sum, sell_sum = 0, 0.0, 0.0
        while known < len(buy) and buy[known] == buy[known] and sell[known] == sell[known]:
            buy_sum, sell_sum = buy_sum + abs(buy[known]), sell_sum + abs(sell[known])
            known += 1
        if not known:
            return load_rejected
        usual_buy = max(self.usual_buy, buy_sum / known)
        usual_sell = max(self.usual_sell, sell_sum / known)
        ahead = 0
        for lead in range(known):
            ahead += contradict(buy[lead], sell[lead], usual_buy, usual_sell)
        self.priced_steps += 1
        now = 1.0 if contradict(buy[0], sell[0], usual_buy, usual_sell) else 0.0
        gain = 1.0 / self.spike_steps
        self.contradicting = running_mean(self.contradicting, now, self.priced_steps, gain)
        # A price in the wrong unit may dip for some hours, and still be wrong.
        still = ahead > 0 or sell[0] > usual_buy
        if 2 * ahead > max(known, self.spike_steps) or (still and self.contradicting > 0.5):
            fill(buy, np.nan)
            fill(sell, np.nan)
            return True
        self.usual_buy = running_peak(self.usual_buy, buy[0], _leaps(buy[0], self.usual_buy))
        self.usual_sell = running_peak(self.usual_sell, sell[0], _leaps(sell[0], self.usual_sell))
        return load_rejected

    @kernel
    def accepts(self, load: float, solar: float) -> bool:
        """Tell whether an actual can be in kW.

        One that is only far above the usual is believed, as a car's charger must be. But once one
        has been absurd for the site too, all above twice the usual are set aside for a day.

        If it is `strict`, a wild load is set aside until it has come a few times. A false peak
        would make every real one look free, while a missed peak costs little.
        """
        size, usual = max(abs(load), abs(solar)), max(self.usual_load, self.rating)
        wild = _leaps(size, usual)
        if wild and size > MOST_LOAD_OVER_RATING * self.rating:
            self.doubt_load = self.day
        elif self.doubt_load > 0:
            self.doubt_load -= 1
        if self.doubt_load > 0 and size > 2.0 * usual:
            self.load_rejected = True
            return False
        wild &= self.usual_load > 0.0  # The first load has nothing to be compared with.
        self.usual_load, doubted = running_peak(usual, size, wild), wild and self.strict
        self.load_rejected |= doubted
        return not doubted


@inner_loop
def _leaps(value: float, usual: float) -> bool:
    return is_wild(value, usual, np.inf, WILD)


def largest_rating(site: Battery) -> float:
    """Return the largest power in kW that is stated of the battery or its connection."""
    powers = site.power, site.discharge_power, site.import_limit, site.export_limit
    return max(power for power in powers if power is not None and math.isfinite(power))


def check_scales(site: Battery, actual: Matrix, buy: Vector, sell: Vector) -> None:
    """Refuse a history in which a load or a price has the wrong unit most of the time."""
    load, rating = float(np.median(np.abs(actual).max(axis=1))), largest_rating(site)
    if load > MOST_LOAD_OVER_RATING * rating:
        raise TrustMPCError(
            f"the load is usually {load:g} kW, but the battery has {site.power:g} kW; give the "
            "load in kW, or state the site's import limit if it really is that large"
        )
    middle = float(np.median(buy)), float(np.median(sell))
    # A price that often lies near zero, as a spot price may, is judged by its higher values.
    usual = (float(np.quantile(np.abs(prices), 0.9)) for prices in (buy, sell))
    if contradict.py_func(*middle, *usual):
        hint = ", or sell at 0 if exports earn next to nothing" * (middle[0] > middle[1])
        raise TrustMPCError(
            f"a kWh usually costs {middle[0]:g} and sells for {middle[1]:g}, so one price seems "
            f"to be in cents or for a MWh; give both in the same money for a kWh{hint}"
        )
