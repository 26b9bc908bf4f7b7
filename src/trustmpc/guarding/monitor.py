"""Tests on the plant whether the advice itself causes the disturbances that it answers.

With a wrong model, our own input shows up in the recovered disturbance w. The shadow suffers that
too, so the budget sees nothing while the plant diverges. The monitor follows the *variation* of w,

    variation = |change in w - c E (change in the forecast)|^2,    |y|^2 = y'Py,

where the changes are from one step to the next, and c is fitted by least squares. When the advice
may be causing it, the advice is withdrawn for a while. The verdict weighs how far the variation
then falls with how much of w our inputs explain.

Here w is `Transition.observed`, since a slow filter would hide a wrong model from the monitor.
"""

import math
from typing import Self

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import bilinear, combine, copy, dot, multiply
from trustmpc.compiled.running import OUTLIER, WILD, is_wild, running_mean, wild_limit
from trustmpc.guarding.evidence import InputEvidence
from trustmpc.guarding.recent import GAIN
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem, OutputSystem
from trustmpc.system.doubling import lyapunov

# The gain of the mean variation, which must keep up with an oscillation that grows.
QUICK_GAIN = 0.1
# Variation that we cause may cost this many times its size, as it can excite a resonance.
RESONANCE = 200.0
# A test begins once the possible harm adds up to this many of the baseline's mean steps.
PATIENCE = 30.0
# It runs in blocks of this many steps: two, and more while each is below FALLING times the last.
BLOCK, FALLING = 20, 0.8
# The advice was the cause if explained sqrt(readings) (variation before) / (variation in the test)
# is over VERDICT. After that, its inputs are presumed to explain at least the share PRESUMED.
VERDICT, PRESUMED = 0.5, 0.2
# Its authority is then divided by CUT. That grows back by the share RESTORE at each step.
CUT, RESTORE = 4.0, 0.0005


class Changes(Part):
    """The squared changes in the disturbance and in our own input, from one step to the next."""

    saved = Saved("changes", costs=("agreement", "energy"))

    E: Matrix
    P: Matrix
    input_effect: Matrix
    """B'PB."""
    linked: Kept[bool]
    """Whether the three fields below are of the step just before."""
    w: Kept[Vector]
    forecast: Kept[Vector]
    departure: Kept[Vector]
    agreement: Kept[float]
    energy: Kept[float]
    """Running means of f'P (change in w) and of f'P f, for f = E (change in the forecast).

    Their ratio is the least-squares c.
    """
    variation: float
    own: float
    """|2 B (change in the departure)|^2: the most variation that our input could have caused.

    The departure is our input minus the baseline's.
    """
    foretold: Vector
    weighted: Vector

    def __init__(self, system: LinearSystem) -> None:
        self.E, self.P, self.input_effect = system.E, system.P, read_only(system.M - system.R)
        self.linked, self.w = False, np.zeros(system.n)
        self.forecast, self.departure = np.zeros(system.k), np.zeros(system.m)
        self.agreement = self.energy = self.variation = self.own = 0.0
        self.foretold, self.weighted = np.zeros(system.n), np.zeros(system.n)

    @kernel
    def measure(self, last: Transition, departure: Vector, peak: float) -> bool:
        """Write `variation` and `own`, and tell whether they are sound. `peak` is that of |w|."""
        linked, self.linked = self.linked and last.measured, last.measured
        combine(self.w, -1.0, last.observed, self.w)
        combine(self.forecast, -1.0, last.known, self.forecast)
        combine(self.departure, -1.0, departure, self.departure)
        self.own = 4.0 * bilinear(self.departure, self.input_effect, self.departure)

        multiply(self.E, self.forecast, self.foretold)
        multiply(self.P, self.foretold, self.weighted)
        agreement, energy = dot(self.weighted, self.w), dot(self.weighted, self.foretold)
        wild = is_wild(math.sqrt(energy), peak, np.inf, WILD)
        if linked and peak and energy < np.inf and not wild:
            self.agreement += GAIN * (agreement - self.agreement)
            self.energy += GAIN * (energy - self.energy)
        c = self.agreement / self.energy if self.energy else 0.0
        whole, explained = bilinear(self.w, self.P, self.w), c * (2 * agreement - c * energy)
        self.variation = max(whole - explained, 0.0) if explained > 0.0 else whole

        copy(last.observed, self.w)
        copy(last.known, self.forecast)
        copy(departure, self.departure)
        return linked and self.variation + self.own < np.inf


class StabilityMonitor(Part):
    """Decides when to test, and how much authority the advice has. With means over recent steps,

        possible harm = RESONANCE explained^2 min(variation - reference, own) - saving,

    where `explained` is the share of w that `InputEvidence` puts down to our inputs. Once the
    advice has been found to shake the plant, `own` is left out of that minimum.

    The reference counts as at least `noise_floor`. Our inputs answer the sensors' noise, and so
    they foretell how the filter will take its corrections back, even when the model is right.
    """

    saved = Saved(
        "monitor",
        costs=("variation", "reference", "before", "block", "own", "saving"),
        variation="roughness",
        testing="probing",
        cusum="doubt",
    )

    evidence: InputEvidence
    changes: Changes
    allowance: float
    readings: int
    noise_floor: float
    """The variation up to which the stated noise of the sensors may be the only cause."""
    share: Kept[float]
    """The authority: how much of the way to the proposal may be gone, outside a test."""
    samples: Kept[int]
    variation: Kept[float]
    reference: Kept[float]
    """The variation without the advice, or 0 before the first test."""
    own: Kept[float]
    saving: Kept[float]
    """What the budget believes that a step saves."""
    cusum: Kept[float]
    """A cumulative sum (CUSUM) of the possible harm, scaled so that a test starts above 1."""
    testing: Kept[int]
    """The number of the step within a test, or 0."""
    before: Kept[float]
    block: Kept[float]
    """The variation when the test began, and in its present block."""

    def __init__(self, system: LinearSystem, allowance: float) -> None:
        self.evidence, self.changes = InputEvidence(system), Changes(system)
        self.dynamics = read_only(np.hstack([system.A, system.B]))
        self.allowance, self.share, self.samples, self.testing = allowance, 1.0, 0, 0
        self.variation = self.reference = self.own = self.saving = 0.0
        self.cusum = self.before = self.block = 0.0
        self.readings, self.noise_floor = system.p, OUTLIER * noise_variation(system)

    def take_over(self, old: Self) -> None:
        """What was found against one model says nothing of another."""
        if not np.array_equal(self.dynamics, old.dynamics):
            self.reset()

    @kernel
    def observe(self, last: Transition, departure: Vector, saving: float, usual: float) -> None:
        """Note a step, in which our input differed from the baseline's by `departure`.

        `saving` is what the budget booked for it, and `usual` is the baseline's mean step cost.
        """
        if last.measured:
            self.evidence.add(last)
        if self.changes.measure(last, departure, math.sqrt(self.evidence.peak)):
            if self.testing:
                self.test(self.changes.variation)
            else:
                self.watch(saving, usual)

    @kernel
    def watch(self, saving: float, usual: float) -> None:
        """Outside a test: update the running means, and start a test if the harm has added up."""
        self.samples += 1
        samples, own = self.samples, self.changes.own
        # A glitch is brief and an oscillation lasts, so no single step may count for much.
        limit = wild_limit(max(self.variation, usual / RESONANCE), samples, OUTLIER)
        variation = min(self.changes.variation, limit)
        self.variation = running_mean(self.variation, variation, samples, QUICK_GAIN)
        self.own = running_mean(self.own, own, samples, QUICK_GAIN)
        self.saving = running_mean(self.saving, saving, samples, QUICK_GAIN)
        self.share = min(self.share * (1.0 + RESTORE), 1.0)

        # Near a resonance that has been found, the smallest departure can cause any variation.
        rise = self.variation - max(self.reference, self.noise_floor)
        ours = min(rise, np.inf if self.share < 1.0 else self.own)
        harm = RESONANCE * self.explained() ** 2 * ours - max(self.saving, 0.0)
        self.cusum = max(self.cusum + harm / (self.allowance + PATIENCE * usual + 1e-300), 0.0)
        if self.cusum > 1.0:
            self.testing, self.before = 1, self.variation

    @kernel
    def explained(self) -> float:
        return max(self.evidence.share, PRESUMED if self.share < 1.0 else 0.0)

    @kernel
    def test(self, variation: float) -> None:
        """During a test: average the variation over blocks, until it has stopped falling."""
        self.block += variation / BLOCK
        blocks, within = divmod(self.testing, BLOCK)
        self.testing += 1
        if within:
            return
        earlier, self.variation, self.block = self.variation, self.block, 0.0
        if blocks == 1:
            # The running mean lags behind an oscillation that grows.
            self.before = max(self.before, self.variation)
        elif self.variation >= FALLING * earlier:
            self.conclude(0.5 * (earlier + self.variation))

    @kernel
    def conclude(self, during: float) -> None:
        """End a test, given the variation during it. Cut the authority if the advice was the cause.

        Strong evidence from the regression is enough even if the variation has not fallen, as a
        plant near instability keeps oscillating long after the cause is gone.
        """
        # Many readings average out chance, so the same share is stronger evidence.
        if self.explained() * math.sqrt(self.readings) * self.before > VERDICT * during:
            self.share = max(self.share / CUT, 1e-6)
        self.reference, self.testing, self.cusum, self.own, self.saving = during, 0, 0.0, 0.0, 0.0


def noise_variation(system: LinearSystem) -> float:
    """Return the mean variation that white noise v in the sensors causes through a filter.

    The filter's error is s[t+1] = F s - H v, and its innovation is e = C s + v. That adds G e to w,
    and the outputs' rows show all of e.
    """
    if not isinstance(system, OutputSystem):
        return 0.0
    model, V = system.noise_model, np.diag(system.noise**2)
    C, G, H = model.C, system.lift @ model.L, model.A @ model.L
    G[: system.p] = np.eye(system.p)
    F = model.A - H @ C
    if (errors := lyapunov(F.T, H @ V @ H.T)) is None:
        return 0.0
    covariance, lagged = C @ errors @ C.T + V, C @ (F @ errors @ C.T - H @ V)
    return float(2 * np.trace(system.P @ G @ (covariance - lagged) @ G.T))
