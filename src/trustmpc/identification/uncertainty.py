"""How far a fitted model's gains and step response may be off.

The parameters' covariance is s^2 (J'J)^-1, where J is the Jacobian of the residuals and s their
spread. It is carried over to any function of the model to first order (the delta method).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.identification.prediction_error import WARM_UP, Armax, delayed

# 90% limits lie 1.645 standard errors out if the model's structure is right. It was chosen on the
# same log and is never quite right, so more are needed: see benchmarks/gain_intervals.py.
STANDARD_ERRORS = 2.5
# The step of the finite differences. All parameters are of order 1 or less.
NUDGE = 1e-7


@dataclass(frozen=True)
class Uncertainty:
    """A model, and a square root of its parameters' covariance."""

    model: Armax
    root: Matrix

    @classmethod
    def of(cls, model: Armax, y: Vector, causes: Matrix) -> Self:
        # A pole that the fit has pushed against its limit cannot move, and would look certain.
        model = model.with_radius(2.0)
        late, steps = delayed(causes, model.delay), np.flatnonzero(np.isfinite(y))[WARM_UP:]
        jacobian = _jacobian(model, lambda moved: moved.residuals(y, late, steps))
        _, sizes, directions = np.linalg.svd(jacobian, full_matrices=False)
        # Some parameters have no effect, such as those of a channel that never varied.
        felt = sizes > 1e-9 * sizes[0]
        return cls(model, np.sqrt(model.misfit(y, causes)) * directions[felt].T / sizes[felt])

    def margin(self, function: Callable[[Armax], np.ndarray]) -> np.ndarray:
        """Return the half-width of the 90% interval of a function of the model."""
        root = _jacobian(self.model, function) @ self.root
        return STANDARD_ERRORS * np.linalg.norm(root, axis=-1)

    def gain_interval(self) -> Matrix:
        """Return the lower and upper limits of the steady gains.

        A gain is a ratio, whose denominator is small for a slow plant. If that is uncertain, the
        gain may be many times larger than it looks, so the limit away from zero lies further out.
        """
        gain, margin = self.model.gain, self.margin(lambda model: model.gain)
        denominator = self.margin(lambda model: model.steady)[-1] / self.model.steady[-1]
        relative = np.minimum(margin / (np.abs(gain) + 1e-300), denominator)
        with np.errstate(divide="ignore"):
            outward = margin / np.maximum(1 - relative, 0.0)
        below, above = np.where(gain > 0, [margin, outward], [outward, margin])
        return np.array([gain - below, gain + above])

    def step_band(self, steps: int) -> Cube:
        """Return the step response's lower limit, itself and its upper limit, (3, steps, m + k)."""
        response = _step_response(self.model, steps)
        margin = self.margin(lambda model: _step_response(model, steps))
        return np.array([response - margin, response, response + margin])


def _jacobian(model: Armax, function: Callable[[Armax], np.ndarray]) -> np.ndarray:
    """Return the derivatives by the parameters, along a new last axis."""

    def at(change: Vector) -> np.ndarray:
        return function(replace(model, parameters=model.parameters + change))

    nudges = NUDGE * np.eye(len(model.parameters))
    return np.stack([at(nudge) - at(-nudge) for nudge in nudges], axis=-1) / (2 * NUDGE)


def _step_response(model: Armax, steps: int) -> Matrix:
    from scipy.signal import lfilter

    A, B, _, _ = model.matrices
    unit = np.nan_to_num(delayed(np.ones((steps, B.shape[1])), model.delay))
    paths = zip(B.T, unit.T, strict=True)
    return np.column_stack([lfilter([0.0, *b], [1.0, *-A[:, 0]], u) for b, u in paths])
