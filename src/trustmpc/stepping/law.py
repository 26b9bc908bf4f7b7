"""The protocol of everything that proposes inputs, and what it is told."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Kept, Part, Saved, kernel
from trustmpc.compiled.algebra import bilinear, combine
from trustmpc.system import LinearSystem


class StepContext(Part):
    """What is known at step t besides the state and the forecast."""

    step: Kept[int]
    """t, which sets the phase of schedules and daily patterns."""
    measured: bool
    """Whether all of the state was measured."""
    missing: Vector
    """If not: NaN for each entry that was filled from the model, and 0 for the others."""
    noise: Kept[float]
    """With `steady_input`: how surely quick changes of w are the sensors' noise, from 0 to 1."""
    reference: Matrix
    """Row j is the reference for x[t+j]. Row 0 is always valid."""
    reference_rows: int
    """How many rows the caller gave; the last is held. With 0 the plant's set-point applies."""

    def __init__(self, system: LinearSystem, horizon: int) -> None:
        self.step, self.measured, self.missing = 0, False, np.zeros(system.n)
        self.reference = np.tile(system.reference, (horizon + 1, 1))
        self.reference_rows, self.noise = 0, 0.0
        self.observation: Any = None


class Transition(Part):
    """What happened in the step that has just ended."""

    saved = Saved("last_step", u="input", steady_u="steady_input")

    error: Kept[Vector]
    """x - reference at its start."""
    u: Kept[Vector]
    """The input that was really applied."""
    forecast: Kept[Vector]
    """The user's forecast of actual - nominal, shape (k,), and zero where there was none."""
    expected: Vector
    """The corrected forecast of the same."""
    w: Vector
    """The disturbance, E (actual - nominal), recovered from the states."""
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
        self.u, self.effort = np.zeros(system.m), np.zeros(system.m)
        self.steady_u, self.steady_noise = np.zeros(system.m), np.zeros(system.m)
        self.forecast, self.expected = np.zeros(system.k), np.zeros(system.k)
        self.measured, self.outlier = False, False

    @kernel
    def cost(self, Q: Matrix, R: Matrix) -> float:
        """Return the stage cost of the step."""
        combine(self.u, -1.0, self.steady_u, self.effort)
        return bilinear(self.error, Q, self.error) + bilinear(self.effort, R, self.effort)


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
