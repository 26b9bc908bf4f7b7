"""The protocol of everything that proposes inputs, and what it is told."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import bilinear, combine, copy, inner_loop, is_finite
from trustmpc.system import LinearSystem


class StepContext(Part):
    """What is known at step t besides the state and the forecast."""

    step: Kept[int]
    """t, which sets the phase of schedules and daily patterns."""
    measured: bool
    """Whether all of the state was measured."""
    sensor_stuck: bool
    """Whether a reading was set aside, because it stays put although the plant must have moved."""
    missing: Vector
    """If not: NaN for each entry that was filled from the model, and 0 for the others."""
    noise: Kept[float]
    """With `steady_input`: how surely quick changes of w are the sensors' noise, from 0 to 1."""
    sources: Matrix
    """The forecast's named sources side by side, NaN where absent. Empty if none are named."""
    weighted_forecast: Vector
    """forecast - nominal for this step, by the learned weights of its sources. Else NaN."""
    reference: Matrix
    """Row j is the reference for x[t+j]. Row 0 is always valid."""
    reference_rows: int
    """How many rows the caller gave; the last is held. With 0 the plant's set-point applies."""
    price: Matrix
    priced: bool
    """Whether a unit of u[t+j] costs price[j]. If so, all rows are valid."""
    actual: Vector
    """What was measured of the step just ended, less its nominal, and NaN elsewhere."""
    assumed: Vector
    level: Vector
    """What a filter took that to be, and what it expects of the next with no forecast."""
    offset: Vector
    """The disturbance that a filter expects to last, if there is no forecast."""
    surprise: Vector
    """The recent root mean square of the filter's errors in predicting each reading."""
    residual: Vector
    """The outputs as read less their estimates. These five are empty where there is no filter."""

    def __init__(self, system: LinearSystem, horizon: int, actual: Vector, sources: Matrix) -> None:
        self.step, self.measured, self.missing = 0, False, np.zeros(system.n)
        self.reference = np.tile(system.reference, (horizon + 1, 1))
        self.reference_rows, self.noise = 0, 0.0
        self.price, self.priced = np.zeros((horizon, system.m)), False
        self.actual, self.sources, self.sensor_stuck = actual, sources, False
        n, p, k = (system.n, system.p, system.k) if system.p < system.n else (0, 0, 0)
        self.assumed, self.level, self.offset = np.zeros(k), np.zeros(k), np.zeros(n)
        self.surprise, self.residual = np.zeros(p) + getattr(system, "noise", 0.0), np.zeros(p)
        self.weighted_forecast = np.full(system.k, np.nan)
        self.observation: Any = None

    @kernel
    def add_noise(self, outputs: Vector) -> None:
        """Turn estimated outputs into those that were read. The estimate fills a gap."""
        for i in range(len(self.residual)):
            outputs[i] += self.residual[i] if is_finite(self.residual[i]) else 0.0


class Transition(Part):
    """What happened in the step that has just ended."""

    saved = Saved("last_step", u="input", steady_u="steady_input")

    error: Kept[Vector]
    """x - reference at its start."""
    u: Kept[Vector]
    """The input that was really applied."""
    given: Kept[Vector]
    """The input that was given to the actuator."""
    forecast: Kept[Vector]
    """The user's forecast of actual - nominal, shape (k,), and zero where there was none."""
    expected: Vector
    """The corrected forecast of the same."""
    known: Vector
    """The same as measured, and as forecast where it was not. No input can have changed it."""
    w: Vector
    """The disturbance, E (actual - nominal), recovered from the states."""
    observed: Vector
    """w itself, or with a filter also the part of the readings that it did not believe."""
    lasting: Vector
    """w itself, or with a filter what is left of it without the part that will not recur."""
    actual: Vector
    has_actual: bool
    """Whether `actual` holds measurements, less their nominal. Any entry may be NaN."""
    channels: Vector
    revealed: bool
    """Whether `channels` holds actual - nominal. Then rules learn from that, and not from w."""
    measured: bool
    """Whether w is sound. If not, it is a guess or an outlier, and nothing may be learned."""
    outlier: bool
    """Whether w is far larger than anything seen or forecast, as a wild reading makes it."""
    steady_u: Kept[Vector]
    """The value around which the input is weighed: zero unless the plant has `steady_input`."""
    steady_noise: Kept[Vector]
    """The part of `steady_u` that is put down to noise in the sensors."""
    effort: Vector

    def __init__(self, system: LinearSystem) -> None:
        self.error, self.w = np.zeros(system.n), np.zeros(system.n)
        # A filter guesses the input before its first step, unless it is told.
        self.u = np.full(system.m, np.nan if system.p < system.n else 0.0)
        self.effort = np.zeros(system.m)
        self.steady_u, self.steady_noise, self.given = (np.zeros(system.m) for _ in range(3))
        self.forecast, self.expected = np.zeros(system.k), np.zeros(system.k)
        self.measured, self.outlier, self.known = False, False, np.zeros(system.k)
        self.observed = np.zeros(system.n) if system.p < system.n else self.w
        self.lasting = np.zeros(system.n) if system.p < system.n else self.w
        self.channels = np.zeros(system.k)
        self.actual, self.has_actual, self.revealed = np.full(system.k, np.nan), False, False

    @kernel
    def cost(self, Q: Matrix, R: Matrix) -> float:
        """Return the stage cost of the step."""
        combine(self.u, -1.0, self.steady_u, self.effort)
        return bilinear(self.error, Q, self.error) + bilinear(self.effort, R, self.effort)


@inner_loop
def copy_disturbance(source: Transition, out: Transition) -> None:
    """Copy all that a step shows of the world, which is the same whatever was played."""
    copy(source.w, out.w)
    copy(source.observed, out.observed)
    copy(source.forecast, out.forecast)
    copy(source.expected, out.expected)
    copy(source.steady_u, out.steady_u)
    copy(source.steady_noise, out.steady_noise)
    copy(source.actual, out.actual)
    copy(source.channels, out.channels)
    copy(source.known, out.known)
    out.measured, out.outlier, out.revealed = source.measured, source.outlier, source.revealed


class Law(Part):
    """A way to choose inputs. Laws nest: a guard is a law around two others.

    Each step calls `observe` for the step before, if there was one, and then `propose` once.
    """

    horizon: int
    """How many steps of forecast and reference it reads."""
    learns: bool
    """Whether it needs `observe`."""
    trust: Vector
    """The weight that it gives each channel's forecast, shape (k,)."""
    corrected: Matrix
    """What it expects of actual - nominal, shape (horizon, k)."""

    def __init__(self, system: LinearSystem, horizon: int, *, learns: bool) -> None:
        self.horizon, self.learns = horizon, learns
        self.trust, self.corrected = np.zeros(system.k), np.zeros((horizon, system.k))

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        """Write an input into u, and return `Status` flags.

        The forecast is as the user gave it, with any number of rows. The caller clips u, and
        plays a fallback if u is not finite.
        """
        raise NotImplementedError

    @kernel
    def observe(self, last: Transition) -> None:
        """Learn from the step that has just ended."""

    @kernel
    def restart(self) -> None:
        """Begin a new episode from an unrelated state, and keep what has been learned."""


def layers(law: Law) -> Iterator[Law]:
    """Yield a law, then the `inner` one whose inputs it passes on, if any, and so on inwards."""
    yield law
    if hasattr(law, "inner"):
        yield from layers(law.inner)
