"""From the user's channels to ones whose actuals the states reveal, and back."""

import math

import numpy as np
from scipy.linalg import qr

from trustmpc.arrays import Integers, Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import bilinear, copy, dot, multiply
from trustmpc.correction.past import FAST
from trustmpc.correction.ridge import FORGETTING
from trustmpc.correction.screen import PEAK_DECAY
from trustmpc.stepping import Forecast
from trustmpc.system import LinearSystem
from trustmpc.system.checks import read_only

# Columns of E that are this nearly dependent cannot be told apart in measured states.
DEPENDENT = 1e-6
# A blended entry counts as missing if it would push this many times harder than all have so far.
IMPLAUSIBLE = 30.0
# Entries up to this many times larger still are sound if their sum is plausible.
CANCELLING = 100.0


class Channels(Part):
    """The user's own channels, when the columns of E are independent."""

    saved = Saved("channels")

    unmix: Matrix
    """Gives the actuals from the push."""
    path: Kept[Matrix]
    known: Kept[Matrix]
    corrected: Matrix
    trust: Vector

    def __init__(
        self, E: Matrix, path: Matrix, known: Matrix, corrected: Matrix, trust: Vector
    ) -> None:
        sizes = np.linalg.norm(E, axis=0)
        self.E, self.unmix = E, read_only(np.linalg.pinv(E / sizes) / sizes[:, None])
        self.path, self.known, self.corrected, self.trust = path, known, corrected, trust

    @kernel
    def gather(self) -> bool:
        """Fill `path` and `known` from the user's forecast. Tell whether any was set aside."""
        return False

    @kernel
    def scatter(self) -> None:
        """Give the user's channels their shares of `corrected` and `trust`."""

    @kernel
    def learn(self, actual: Vector, unclipped: Vector) -> None:
        """Learn how to gather, from the actuals without their spikes and with them."""


class BlendedChannels(Channels):
    """Fewer channels than the user has, when only sums of those can be observed.

    With E = E[:, basis] C, the blended forecast is C (weights x forecast). The weights are a
    least-squares fit on departures from recent averages, which a bias does not disturb.
    """

    forecast: Forecast
    user_corrected: Matrix
    user_trust: Vector
    C: Matrix
    spread: Matrix
    """The pseudo-inverse of C, which shares a correction among the user's channels."""
    membership: Matrix
    """Row c averages over the blended channels that the user's channel c enters."""
    metric: Matrix
    pull: Matrix
    overlap: Matrix
    weights: Kept[Vector]
    gram: Kept[Matrix]
    moment: Kept[Vector]
    samples: Kept[float]
    peak: Kept[float]
    recent_forecast: Kept[Vector]
    recent_actual: Kept[Vector]
    present: Kept[Matrix]
    values: Matrix
    blend: Vector
    blended_trust: Vector
    departure: Vector
    residual: Vector

    def __init__(
        self, system: LinearSystem, basis: Integers, forecast: Forecast, out: Matrix, trust: Vector
    ) -> None:
        E, horizon, k, r = system.E[:, basis], len(out), system.k, len(basis)
        path, known, corrected = (np.zeros((horizon, r)) for _ in range(3))
        super().__init__(E, path, known, corrected, np.zeros(r))
        self.forecast, self.user_corrected, self.user_trust = forecast, out, trust
        C = self.unmix @ system.E
        sizes = np.linalg.norm(system.E, axis=0)
        enters = np.abs(C) * sizes[basis, None] > DEPENDENT * sizes
        self.C, self.spread = read_only(C * enters), read_only(np.linalg.pinv(C * enters))
        self.membership = read_only((enters / np.maximum(enters.sum(axis=0), 1)).T)
        self.metric = read_only(E.T @ system.P @ E)
        self.pull = read_only(self.C.T @ self.metric)
        self.overlap = read_only(self.pull @ self.C)

        self.weights, self.gram, self.moment = np.ones(k), np.zeros((k, k)), np.zeros(k)
        self.samples = self.peak = 0.0
        self.recent_forecast, self.recent_actual = np.zeros(k), np.zeros(r)
        self.values, self.present = np.zeros((horizon, k)), np.zeros((horizon, k))
        self.blend, self.blended_trust = np.zeros(r), np.zeros(k)
        self.departure, self.residual = np.zeros(k), np.zeros(r)

    @kernel
    def gather(self) -> bool:
        rejected = False
        for lead in range(len(self.path)):
            values, present = self.values[lead], self.present[lead]
            rejected |= self.mark_present(lead)
            for c in range(len(values)):
                value = self.forecast.path[lead, c] if present[c] else self.recent_forecast[c]
                values[c] = self.weights[c] * value
            for i in range(len(self.C)):
                self.path[lead, i] = dot(self.C[i], values)
                share = 0.0
                for c in range(len(values)):
                    share += present[c] * self.membership[c, i]
                self.known[lead, i] = share > 0.0
        return rejected and self.samples > 0.0

    @kernel
    def mark_present(self, lead: int) -> bool:
        """Mark the entries of one lead that are known and plausible. Tell whether any is not."""
        row, known = self.forecast.path[lead], self.forecast.known[lead]
        limit, largest = IMPLAUSIBLE * self.peak, 0.0
        for c in range(len(row)):
            push = math.sqrt(self.overlap[c, c]) * abs(row[c])
            self.present[lead, c], largest = known[c] * (push <= limit), max(largest, push)
        if limit < largest <= CANCELLING * limit:
            # Large entries that cancel, as a load and the plant that follows it do, are sound.
            multiply(self.C, row, self.blend)
            if bilinear(self.blend, self.metric, self.blend) <= limit**2:
                copy(known, self.present[lead])
                return False
        return largest > limit

    @kernel
    def scatter(self) -> None:
        blended_trust = self.blended_trust
        for c in range(len(self.weights)):
            blended_trust[c] = dot(self.membership[c], self.trust)
            self.user_trust[c] = self.weights[c] * blended_trust[c] * self.present[0, c]
        for lead in range(len(self.path)):
            corrected = self.user_corrected[lead]
            for c in range(len(corrected)):
                corrected[c] = blended_trust[c] * self.values[lead, c]
            for i in range(len(self.C)):
                self.residual[i] = self.corrected[lead, i] - dot(self.C[i], corrected)
            for c in range(len(corrected)):
                corrected[c] += dot(self.spread[c], self.residual)

    @kernel
    def learn(self, actual: Vector, unclipped: Vector) -> None:
        departure, weights, gram = self.departure, self.weights, self.gram
        self.samples = FORGETTING * self.samples + 1.0
        gain = max(FAST, 1.0 / self.samples)
        for i in range(len(actual)):
            self.residual[i] = (1.0 - gain) * (actual[i] - self.recent_actual[i])
            self.recent_actual[i] = actual[i] - self.residual[i]
        for c in range(len(weights)):
            departure[c] = 0.0
            if self.present[0, c]:
                value = self.forecast.path[0, c]
                departure[c] = (1.0 - gain) * (value - self.recent_forecast[c])
                self.recent_forecast[c] = value - departure[c]
        self.peak = max(
            PEAK_DECAY * self.peak, math.sqrt(abs(bilinear(unclipped, self.metric, unclipped)))
        )

        # One Gauss-Seidel sweep a step follows the fit in quadratic time.
        for c in range(len(weights)):
            for other in range(len(weights)):
                product = departure[c] * self.overlap[c, other] * departure[other]
                gram[c, other] = FORGETTING * gram[c, other] + product
            self.moment[c] *= FORGETTING
            self.moment[c] += departure[c] * dot(self.pull[c], self.residual)
            pull_to_one = gram[c, c] / self.samples
            if pull_to_one > 1e-200:
                slope = self.moment[c] - dot(gram[c], weights) + pull_to_one * (1.0 - weights[c])
                weights[c] = max(weights[c] + slope / (gram[c, c] + pull_to_one), 0.0)


def channels_for(system: LinearSystem, forecast: Forecast, out: Matrix, trust: Vector) -> Channels:
    """Return channels that read `forecast` and write into `out` and `trust`."""
    # Rows and columns are scaled, so that the rank does not depend on their units.
    scaled = system.E
    for axis in (0, 1, 0):
        sizes = np.linalg.norm(scaled, axis=axis, keepdims=True)
        scaled = scaled / np.where(sizes > 0.0, sizes, 1.0)
    triangle, order = qr(scaled, mode="r", pivoting=True)
    rank = int(np.sum(np.abs(np.diag(triangle)) > DEPENDENT))
    if rank == system.k:
        return Channels(system.E, forecast.path, forecast.known, out, trust)
    return BlendedChannels(system, np.sort(order[:rank]), forecast, out, trust)
