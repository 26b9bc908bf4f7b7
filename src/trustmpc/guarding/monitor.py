"""Tests on the plant whether the advice itself causes the disturbances that it answers."""

import math
from typing import Self

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import bilinear, combine, copy, dot, is_finite, multiply
from trustmpc.guarding.evidence import WILD, InputEvidence
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem

# Levels are averages with this gain. No sample counts for more than SPIKE times the roughness so
# far, since a glitch is brief and an oscillation lasts.
GAIN, SPIKE = 0.1, 5.0
# The gain with which the forecast's scale is found.
SCALE_GAIN = 0.02
# Roughness that we cause may cost this many times its size, as it can excite a resonance.
RESONANCE = 200.0
# A probe begins once the harm that may have been done adds up to this many of the baseline's steps.
PATIENCE = 20.0
# It runs in blocks of this many steps: two, and then more while each is below FALLING of the last.
BLOCK, FALLING = 20, 0.8
# The advice was the cause if the roughness was this many times the baseline's. One probe raises the
# reference by no more than that, since a plant that still rings would pass for a rougher world.
CAUSE = 1.5
# That is where the inputs explain a CLEAR share of the disturbance. Noisy sensors can make it
# EVIDENT, and then it takes a surge. After a cut, that much is presumed.
EVIDENT, CLEAR = 0.15, 0.4
# The authority is then cut by the same ratio, within these bounds.
LEAST_CUT, MOST_CUT = 2.0, 4.0
# It grows back by this share at each step, over the number of cuts.
RESTORE = 0.0005
# A surge is roughness beyond this many times its norm.
SURGE = 3.0
# The gain of that norm, and with which the reference follows the roughness down.
RELAX = 0.002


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
    """Their ratio is the scale at which the forecast's changes best explain those of w."""
    roughness: float
    """The change in w, less what the forecast explains."""
    own: float
    """The most of it that our departures from the baseline could cause, by arriving late."""
    foretold: Vector
    weighted: Vector

    def __init__(self, system: LinearSystem) -> None:
        self.E, self.P, self.input_effect = system.E, system.P, read_only(system.M - system.R)
        self.linked, self.w = False, np.zeros(system.n)
        self.forecast, self.departure = np.zeros(system.k), np.zeros(system.m)
        self.agreement = self.energy = self.roughness = self.own = 0.0
        self.foretold, self.weighted = np.zeros(system.n), np.zeros(system.n)

    @kernel
    def measure(self, last: Transition, forecast: Vector, departure: Vector, wild: float) -> bool:
        """Write `roughness` and `own`, and tell whether they are sound.

        A squared change in the forecast beyond `wild` says nothing of its scale.
        """
        linked, self.linked = self.linked and last.measured, last.measured
        combine(self.w, -1.0, last.w, self.w)
        combine(self.forecast, -1.0, forecast, self.forecast)
        combine(self.departure, -1.0, departure, self.departure)
        self.own = 4.0 * bilinear(self.departure, self.input_effect, self.departure)

        multiply(self.E, self.forecast, self.foretold)
        multiply(self.P, self.foretold, self.weighted)
        agreement, energy = dot(self.weighted, self.w), dot(self.weighted, self.foretold)
        if linked and energy < wild:
            self.agreement += SCALE_GAIN * (agreement - self.agreement)
            self.energy += SCALE_GAIN * (energy - self.energy)
        scale = self.agreement / self.energy if self.energy else 0.0
        whole, explained = (
            bilinear(self.w, self.P, self.w),
            scale * (2 * agreement - scale * energy),
        )
        self.roughness = max(whole - explained, 0.0) if explained > 0.0 else whole

        copy(last.w, self.w)
        copy(forecast, self.forecast)
        copy(departure, self.departure)
        return linked and self.roughness + self.own < np.inf


class StabilityMonitor(Part):
    """Withdraws the advice for a while when the plant gets rough, and sees whether it calms down.

    With a wrong model, our own input shows up as a disturbance. The shadow suffers it too, so the
    budget sees nothing while the plant diverges. The roughness is the level of the squared change
    in w from step to step, less what the forecast explains.
    """

    saved = Saved(
        "monitor", costs=("roughness", "norm", "reference", "before", "block", "own", "saving")
    )

    evidence: InputEvidence
    changes: Changes
    allowance: float
    share: Kept[float]
    """How much of the way to the proposal may be gone, outside a probe."""
    cuts: Kept[int]
    samples: Kept[int]
    roughness: Kept[float]
    norm: Kept[float]
    """Its level over the long run."""
    reference: Kept[float]
    """The roughness under the baseline, or 0 before the first probe."""
    own: Kept[float]
    saving: Kept[float]
    """What the budget believes that a step saves."""
    doubt: Kept[float]
    """The harm that may have been done since the last probe, as a share of the patience."""
    probing: Kept[int]
    """The number of the step within a probe, or 0."""
    before: Kept[float]
    block: Kept[float]
    """The roughness when the probe began, and in its present block."""
    known: Vector

    def __init__(self, system: LinearSystem, allowance: float) -> None:
        self.evidence, self.changes = InputEvidence(system), Changes(system)
        self.dynamics = read_only(np.hstack([system.A, system.B]))
        self.allowance, self.known = allowance, np.zeros(system.k)
        self.share, self.cuts, self.samples, self.probing = 1.0, 0, 0, 0
        self.roughness = self.norm = self.reference = self.own = self.saving = 0.0
        self.doubt = self.before = self.block = 0.0

    def take_over(self, old: Self) -> None:
        """What was found against one model says nothing of another."""
        if not np.array_equal(self.dynamics, old.dynamics):
            self.reset()

    @kernel
    def authority(self) -> float:
        return 0.0 if self.probing else self.share

    @kernel
    def observe(self, last: Transition, departure: Vector, saving: float, usual: float) -> None:
        """Note a step, in which our input left the baseline's by `departure`.

        `saving` is what the budget booked for it, and `usual` is the baseline's mean step.
        """
        known = self.known
        for c in range(len(known)):  # A measurement is the best forecast, and no input causes it.
            known[c] = last.actual[c] if is_finite(last.actual[c]) else last.forecast[c]
        if last.measured:
            self.evidence.add(last, known)
        changes = self.changes
        if changes.measure(last, known, departure, WILD**2 * self.evidence.peak):
            if self.probing:
                self.probe(changes.roughness)
            else:
                self.watch(changes.roughness, changes.own, saving, usual)

    @kernel
    def watch(self, roughness: float, own: float, saving: float, usual: float) -> None:
        self.samples += 1
        gain = max(GAIN, 1.0 / self.samples)
        if self.samples > SPIKE and self.roughness:
            roughness = min(roughness, SPIKE * self.roughness)
        self.roughness += gain * (roughness - self.roughness)
        self.own += gain * (own / self.share**2 - self.own)
        self.saving += gain * (saving - self.saving)
        self.reference += RELAX * min(self.roughness - self.reference, 0.0)
        self.share = min(self.share * (1.0 + RESTORE / max(self.cuts, 1)), 1.0)
        steady = min(self.roughness, SURGE * self.norm)
        steady = steady if self.samples > BLOCK and self.norm else self.roughness
        self.norm += max(RELAX, 1.0 / self.samples) * (steady - self.norm)

        harm = self.possible_harm() - max(self.saving, 0.0)
        self.doubt = max(self.doubt + harm / (self.allowance + PATIENCE * usual + 1e-300), 0.0)
        if self.doubt > 1.0:
            self.probing, self.before = 1, self.roughness

    @kernel
    def possible_harm(self) -> float:
        """Return what the roughness that we may be causing could cost in a step."""
        # Near a resonance that has been found, the smallest departure can cause any roughness.
        own = np.inf if self.share < 1.0 else self.own
        explained = self.explained()
        harm = RESONANCE * explained**2 * min(self.roughness - self.reference, own)
        if self.evidence.predicts and self.roughness > SURGE * self.norm > 0.0:
            # A learner's prediction hides what the inputs explain, so a surge needs less evidence.
            growth = self.roughness / (SURGE * self.norm)
            surge = min(self.roughness - SURGE * self.norm, own)
            harm = max(harm, growth * explained / EVIDENT * surge)
        return harm

    @kernel
    def explained(self) -> float:
        """Return the share of the disturbance that our own inputs are taken to explain."""
        return max(self.evidence.share, EVIDENT if self.share < 1.0 else 0.0)

    @kernel
    def probe(self, roughness: float) -> None:
        self.block += roughness / BLOCK
        blocks, within = divmod(self.probing, BLOCK)
        self.probing += 1
        if within:
            return
        earlier, self.roughness, self.block = self.roughness, self.block, 0.0
        if blocks == 1:
            # The average lags behind an oscillation that grows.
            self.before = max(self.before, self.roughness)
        elif self.roughness >= FALLING * earlier:
            self.conclude(0.5 * (earlier + self.roughness))

    @kernel
    def conclude(self, during: float) -> None:
        """Without evidence, a fall in roughness is the weather's or the forecast's doing."""
        # Many states average out the chance in a level.
        clear = self.evidence.share * math.sqrt(len(self.changes.w)) >= CLEAR
        if clear and self.reference:
            during = min(during, CAUSE * self.reference)
        if self.explained() >= EVIDENT and self.before > (CAUSE if clear else SURGE) * during:
            cut = min(max(self.before / during, LEAST_CUT), MOST_CUT)
            self.share, self.cuts = max(self.share / cut, 1e-6), self.cuts + 1
        self.norm = self.reference = during
        self.probing, self.doubt, self.own, self.saving = 0, 0.0, 0.0, 0.0
