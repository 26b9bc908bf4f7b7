"""Planning on a filter's estimate, with a forecast that the filter has not heard."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Saved, kernel
from trustmpc.compiled.algebra import (
    add_product,
    all_finite,
    clamp,
    combine,
    copy,
    fill,
    is_finite,
    multiply,
)
from trustmpc.compiled.running import WILD, running_peak, wild_limit
from trustmpc.planning.limited import LimitedPlanner
from trustmpc.planning.planner import ClosedForm, Planner
from trustmpc.stepping import StepContext
from trustmpc.system import OutputSystem

# The gain of the mean error of a measured channel's forecast.
ERROR_GAIN = 0.2


class OffsetFreePlanner(Planner):
    """Gives a planner the state and the lasting disturbance that go with its own forecast.

    The filter puts an unmeasured channel down to its loads, and the forecast would then count it
    twice. But the filter is linear, so `shift` is just how (x, d) would differ had it been told
    what was expected. Of a measured channel, what lasts is the recent mean error of the forecast.

    With `trust`, it plans on trust x forecast + (1 - trust) x the filter's own prediction, on which
    LQR acts. So no forecast, or no trust, gives LQR's input.
    """

    saved = Saved("offset_free", modelled=("shift",))

    inner: Planner
    offset: Vector
    """The lasting disturbance that `inner` plans for."""
    decay: Matrix
    entry: Matrix
    lift: Matrix
    load_entry: Matrix
    E: Matrix
    shift: Kept[Vector]
    missed: Kept[Vector]
    expected: Kept[Vector]
    """Row 0 of the last corrected forecast, or NaN at the start of an episode."""
    size: Kept[Vector]
    """Each channel's recent peak. A forecast that is wild beside it is cut, to leave no trace."""
    known: Matrix
    """Where the forecast has advice."""
    trust: Vector
    """Empty if the corrected forecast is a whole prediction, as that of `Adaptive` is."""
    held: Matrix
    unheard: Vector
    earlier: Vector
    x: Vector

    def __init__(
        self,
        system: OutputSystem,
        inner: ClosedForm | LimitedPlanner,
        known: Matrix,
        trust: Vector | None,
    ) -> None:
        model, k = system.noise_model, system.k
        size = len(model.A)
        corrected = np.eye(size) - model.L @ model.C
        self.inner, self.offset, self.E = inner, inner.offset, system.E
        self.decay = read_only(corrected @ model.A)
        self.entry = read_only(corrected[:, : system.order] @ system.stated("E"))
        self.lift, self.load_entry = system.lift, system.load_entry
        self.shift, self.missed, self.expected = np.zeros(size), np.zeros(k), np.full(k, np.nan)
        self.known, self.held = known, np.zeros_like(known)
        self.size, self.trust = np.zeros(k), np.zeros(0) if trust is None else trust
        self.unheard, self.earlier, self.x = np.zeros(k), np.zeros(size), np.zeros(system.n)

    @kernel
    def plan(self, now: StepContext, x: Vector, corrected: Matrix, u: Vector) -> int:
        shift, missed, unheard, offset = self.shift, self.missed, self.unheard, self.offset
        self.complete_forecast(now, corrected)
        if all_finite(self.expected):
            for c in range(len(missed)):
                error = now.assumed[c] - self.expected[c]
                measured = is_finite(now.actual[c])
                unheard[c] = 0.0 if measured else -error
                missed[c] += ERROR_GAIN * (error * measured - missed[c])
            copy(shift, self.earlier)
            multiply(self.decay, self.earlier, shift)
            add_product(1.0, self.entry, unheard, shift)
        if not (all_finite(shift) and all_finite(missed)):
            self.forget()
        for c in range(len(missed)):
            forecast, size = self.held[0, c], max(self.size[c], abs(now.assumed[c]))
            limit = wild_limit(size, np.inf, WILD)
            self.expected[c] = clamp(forecast, -limit, limit)
            self.size[c] = running_peak(size, forecast, abs(forecast) > limit)

        combine(missed, -1.0, now.level, unheard)
        for c in range(len(self.trust)):
            if self.trust[c] * self.known[0, c] == 0.0 and corrected[0, c] == 0.0:
                unheard[c] = -now.level[c]  # No forecast is followed, so there is none to correct.
        copy(now.offset, offset)
        add_product(1.0, self.E, unheard, offset)
        add_product(1.0, self.load_entry, shift[len(shift) - self.load_entry.shape[1] :], offset)
        copy(x, self.x)
        add_product(1.0, self.lift, shift, self.x)
        return self.inner.plan(now, self.x, self.held, u)

    @kernel
    def complete_forecast(self, now: StepContext, corrected: Matrix) -> None:
        """Write `held`, the forecast to plan on."""
        held, known, trust = self.held, self.known, self.trust
        for lead in range(len(held)):
            for c in range(held.shape[1]):
                value, advised = corrected[lead, c], known[lead, c]
                blank = value == 0.0 and not advised
                if len(trust) and (advised or blank):
                    value += (1 - advised * trust[c]) * now.level[c]
                # A short forecast is held, as its return to nominal is a step that never comes.
                held[lead, c] = held[lead - 1, c] if blank and lead else value

    @kernel
    def allows(self, now: StepContext, x: Vector, u: Vector) -> bool:
        return self.inner.allows(now, self.x, u)

    @kernel
    def restart(self) -> None:
        self.forget()
        self.inner.restart()

    @kernel
    def forget(self) -> None:
        fill(self.shift, 0.0)
        fill(self.missed, 0.0)
        fill(self.size, 0.0)
        fill(self.expected, np.nan)
