"""For each source of a disturbance, the trust that would have been best so far."""

import math

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Kept, Part, Saved, flat, kernel
from trustmpc.compiled.algebra import bilinear, clamp, copy, dot, fill, multiply
from trustmpc.stepping import Transition
from trustmpc.system import LinearSystem
from trustmpc.system.preview import Preview
from trustmpc.trust.rule import TrustRule
from trustmpc.trust.self_tuning import extend_S

# Evidence fades over about this many steps, unless the user says otherwise.
MEMORY = 1000
# Each fit starts from the last, so a few sweeps a step keep up with the exact solution.
SWEEPS, SETTLED = 8, 1e-6
# A step of more energy than this could overflow the sums.
MAX_ENERGY = 1e280
# A trial lasts this many steps at least, and as long as this many of the loop's time constants.
TRIAL_STEPS, TRIAL_TIME_CONSTANTS = 20, 5
# The challengers' margin, a log-likelihood ratio, at which the past is dropped.
CONVINCING = 5.0
# A trial counts as from this many to TRIAL_STEPS independent samples.
FEWEST_SAMPLES = 4.0
# Any win will do after a huge value: when the past's advice or disturbances outweigh, by this
# factor, both the other and the trial's.
SWOLLEN = 10.0


class Evidence(Part):
    """The excess cost that fixed trusts would have had, as the form z' gram z in z = (trusts, -1).

    It is the recursion of `SelfTuningTrust` for every pair of rows of b, which holds each source's
    forecast disturbance and then the real disturbance, all times P:

        gram += b h' + h b'   with   h = g + b S / 2,        g <- (g + b S) F'
    """

    saved = Saved(costs=("gram",), modelled=("g",))

    gram: Kept[Matrix]
    g: Kept[Matrix]
    steps: Kept[float]
    h: Matrix
    scratch: Vector

    def __init__(self, rows: int, size: int) -> None:
        self.gram, self.g, self.steps = np.zeros((rows, rows)), np.zeros((rows, size)), 0.0
        self.h, self.scratch = np.zeros((rows, size)), np.zeros(size)

    @kernel
    def add(self, b: Matrix, bS: Matrix, F: Matrix) -> None:
        gram, g, h, total = self.gram, self.g, self.h, self.scratch
        for c in range(len(b)):
            for i in range(len(total)):
                h[c, i], total[i] = g[c, i] + 0.5 * bS[c, i], g[c, i] + bS[c, i]
            multiply(F, total, g[c])
            for d in range(c + 1):
                gram[c, d] += dot(b[c], h[d]) + dot(h[c], b[d])
                gram[d, c] = gram[c, d]
        self.steps += 1.0

    @kernel
    def minimise(self, z: Vector) -> None:
        """Move the trusts in z to the best in [0, 1], by coordinate descent."""
        gram = self.gram
        for _ in range(SWEEPS):
            moved = 0.0
            for c in range(len(z) - 1):
                if gram[c, c] > 0.0:
                    # Summed without its own term, which would drown a tiny trust in rounding.
                    before, z[c] = z[c], 0.0
                    z[c] = clamp(0.0 - dot(gram[c], z) / gram[c, c], 0.0, 1.0)
                    moved = max(moved, abs(z[c] - before) - SETTLED * z[c])
            if moved <= 0.0:
                break

    @kernel
    def advice_energy(self) -> float:
        """Return the mean energy of a step's advice, summed over the sources."""
        total = 0.0
        for c in range(len(self.gram) - 1):
            total += self.gram[c, c]
        return total / self.steps

    @kernel
    def fade(self, share: float) -> None:
        """Keep this share of the weight of all that was seen."""
        gram, g, root = flat(self.gram), flat(self.g), math.sqrt(share)
        for i in range(len(gram)):
            gram[i] *= share
        for i in range(len(g)):
            g[i] *= root
        self.steps *= share


class TrustFit(Part):
    """Learns a trust for each source of a disturbance, by least squares in the cost's metric.

    A long memory gives steady trusts but is slow to see a change. So time is cut into trials, and
    the trusts that were best in one trial challenge the long-run ones on the next. Once the
    challengers' margin is convincing, all that came before the last trial is dropped.
    """

    saved = Saved(
        "fit",
        modelled=("S", "root", "converged", "error", "error_energy", "error_overlap"),
        margin="lead",
        past="fit/past",
        trial="fit/trial",
    )

    F: Matrix
    P: Matrix
    S: Kept[Matrix]
    root: Kept[Matrix]
    converged: Kept[bool]
    past: Evidence
    trial: Evidence
    trial_steps: int
    """0 if nothing is ever forgotten."""
    retained: float
    """The share of the past's weight that outlasts a trial."""
    z: Kept[Vector]
    """The trusts, and then -1."""
    challenger: Kept[Vector]
    margin: Kept[float]
    error: Kept[Vector]
    """The latest error of the corrected forecast, times P."""
    error_energy: Kept[float]
    error_overlap: Kept[float]
    """Sums over this trial of each error times itself, and times the one before."""
    b: Matrix
    bS: Matrix

    def __init__(
        self, system: LinearSystem, sources: int, initial_trust: float, memory: int | None
    ) -> None:
        preview = Preview.of(system)
        rows, size = sources + 1, len(preview.decay)
        self.F, self.P = read_only(preview.decay.T), read_only(preview.entry)
        self.S, self.converged = np.zeros((size, size)), False
        self.root = np.ascontiguousarray(np.linalg.cholesky(system.M).T @ preview.readout)
        self.past, self.trial = Evidence(rows, size), Evidence(rows, size)
        self.trial_steps, self.retained = 0, 1.0
        if memory is not None:
            time_constant = 1 / (1 - np.abs(np.linalg.eigvals(system.F)).max())
            steps = max(TRIAL_STEPS, 2 * sources, math.ceil(TRIAL_TIME_CONSTANTS * time_constant))
            self.trial_steps = min(steps, memory)
            self.retained = math.exp(-self.trial_steps / memory)
        self.z = np.append(np.full(sources, initial_trust), -1.0)
        self.challenger, self.margin = self.z.copy(), 0.0
        self.error, self.error_energy, self.error_overlap = np.zeros(size), 0.0, 0.0
        self.b, self.bS = np.zeros((rows, size)), np.zeros((rows, size))

    @kernel
    def learn(self, advice: Matrix, w: Vector, measured: bool) -> None:
        """Learn from the disturbance w (n,), and each source's forecast share (sources, n)."""
        b, bS, energy = self.b, self.bS, 0.0
        if not self.converged:
            self.converged = extend_S(self.S, self.root, self.F, b[0])
        for c in range(len(b)):
            multiply(self.P, advice[c] if c < len(advice) else w, b[c])
            multiply(self.S, b[c], bS[c])
            energy += abs(dot(b[c], bS[c]))
        if not (measured and energy < MAX_ENERGY):
            fill(flat(b), 0.0)
            fill(flat(bS), 0.0)

        self.past.add(b, bS, self.F)
        self.past.minimise(self.z)
        if self.trial_steps:
            self.trial.add(b, bS, self.F)
            self.track_error()
            if self.trial.steps >= self.trial_steps:
                self.judge()

    @kernel
    def track_error(self) -> None:
        b, bS, z, error = self.b, self.bS, self.z, self.error
        for i in range(len(error)):
            plain = weighed = 0.0
            for c in range(len(z)):
                plain, weighed = plain + z[c] * b[c, i], weighed + z[c] * bS[c, i]
            self.error_energy += weighed * plain
            self.error_overlap += weighed * error[i]
            error[i] = plain

    @kernel
    def judge(self) -> None:
        """End a trial, and begin the next."""
        past, trial = self.past, self.trial
        advised, disturbed = past.advice_energy(), past.gram[-1, -1] / past.steps
        lately = trial.advice_energy() + trial.gram[-1, -1] / trial.steps
        swollen = max(advised, disturbed) > SWOLLEN * max(min(advised, disturbed), lately)
        held = bilinear(self.z, trial.gram, self.z)
        challenged = abs(bilinear(self.challenger, trial.gram, self.challenger))
        if held > 0.0 and self.error_energy > 0.0:
            # Errors that persist make lucky wins common, so they count as fewer samples.
            correlation = self.error_overlap / self.error_energy
            samples = clamp(trial.steps * (1.0 - correlation), FEWEST_SAMPLES, TRIAL_STEPS)
            self.margin = max(0.0, self.margin - samples / 2 * math.log(challenged / held))
        if self.margin > CONVINCING or (swollen and held > challenged):
            copy(flat(trial.gram), flat(past.gram))
            copy(flat(trial.g), flat(past.g))
            past.steps, self.margin = trial.steps, 0.0
            past.minimise(self.z)
        copy(self.z, self.challenger)
        trial.minimise(self.challenger)
        past.fade(self.retained)
        trial.fade(0.0)
        self.error_energy = self.error_overlap = 0.0

    @kernel
    def restart(self) -> None:
        """Drop what links the next disturbance to the last one."""
        fill(flat(self.past.g), 0.0)
        fill(flat(self.trial.g), 0.0)


class DisentangledTrust(TrustRule):
    """Takes each channel for a source, and E for the mixing matrix."""

    saved = Saved("disentangled")

    fit: TrustFit
    E: Matrix
    advice: Matrix

    def __init__(
        self, system: LinearSystem, horizon: int, initial_trust: float, memory: int | None
    ) -> None:
        super().__init__(system, horizon, initial_trust)
        self.fit = TrustFit(system, system.k, initial_trust, memory)
        self.E, self.advice = system.E, np.zeros((system.k, system.n))

    @kernel
    def learn(self, last: Transition) -> None:
        advice, E, forecast = self.advice, self.E, self.forecast.path[0]
        for c in range(len(advice)):
            for i in range(len(E)):
                advice[c, i] = E[i, c] * forecast[c]
        self.fit.learn(advice, last.w, last.measured)
        copy(self.fit.z[:-1], self.trust)

    @kernel
    def restart(self) -> None:
        self.fit.restart()
