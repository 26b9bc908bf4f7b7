"""One output's model, fitted by maximum likelihood of its Kalman filter's errors.

    x[t+1] = A x + B inputs + load d + g noise        d[t+1] = d + noise        y = x[0] + noise

A is in observer form. Since the noise has a model of its own, the fit stays right when a thermostat
chose the inputs (Ljung, System Identification, section 13.4). All signals here have unit spread.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numba import njit

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled.algebra import affine, dot
from trustmpc.compiled.caching import cached

# The first state is unknown: its variance is this many times the sensor's.
DIFFUSE = 1e8
# The errors of this many readings serve to find it, and are not counted.
WARM_UP = 9
# A missing input is held, with this variance in the same unit.
UNKNOWN = 1e4
# The covariance is left alone once a step changes it by less than this share.
CONVERGED = 1e-12
# The load wanders so that the filter settles on it in about this many steps. A controller
# needs that to leave no offset. It is not fitted, since a quicker load would stand in for the
# plant's slow pole.
SETTLING_STEPS = 40
# Beside an ambient temperature the load is almost constant, so that the slow changes of the
# weather inform the fit.
AMBIENT_SETTLING_STEPS = 1000


@dataclass(frozen=True)
class Armax:
    """`parameters` holds the poles, B and g. Noises are over the sensor's."""

    order: int
    delay: tuple[int, ...]
    """For each input. The channels follow the inputs, and have none."""
    radius: float
    """No pole lies further out."""
    parameters: Vector
    ambient: tuple[int, float] | None = None
    """A column of B and its steady gain, if that is known. Its first entry is then not fitted."""

    @cached_property
    def matrices(self) -> tuple[Matrix, Matrix, Matrix, float]:
        """A, B, the covariance of the noise on x, and the step of a load at the first state."""
        n, values, polynomial = self.order, self.parameters, [1.0]
        for reflection in np.tanh(values[:n]).tolist():  # Levinson's recursion keeps it stable.
            longer = [*polynomial, 0.0]
            polynomial = [a + reflection * b for a, b in zip(longer, longer[::-1], strict=True)]
        A, B = np.eye(n, k=1), values[n:-n].reshape(n, -1).copy()
        A[:, 0] = [-polynomial[i] * self.radius**i for i in range(1, n + 1)]
        # A step at the first state moves the output by 1 / settled in the end.
        g, settled = values[-n:], 1.0 - A[:, 0].sum()
        if self.ambient:
            column, gain = self.ambient
            B[0, column] = gain * settled - B[1:, column].sum()
        return A, B, g[:, None] * g, float(np.hypot(settled, g.sum()) / SETTLING_STEPS)

    @property
    def poles(self) -> Vector:
        """The sizes of the poles."""
        return np.abs(np.linalg.eigvals(self.matrices[0]))

    @property
    def steady(self) -> Vector:
        """The numerator of each steady gain, followed by their common denominator."""
        A, B, _, _ = self.matrices
        return np.append(B.sum(axis=0), 1.0 - A[:, 0].sum())

    @property
    def gain(self) -> Vector:
        """How far the output settles for one unit of each cause."""
        steady = self.steady
        return steady[:-1] / steady[-1]

    def run(self, y: Vector, inputs: Matrix) -> tuple[Vector, Vector, Matrix, Matrix, Matrix]:
        """Return the errors, their variances, the estimates of (x, d), its A, and B inputs."""
        n, step = self.order, self.matrices[3]
        A, B, W = np.eye(n + 1), np.zeros((n + 1, inputs.shape[1])), np.eye(n + 1)
        A[:n, :n], B[:n], W[:n, :n], A[0, n] = self.matrices
        if self.ambient:
            W[n, n] = (SETTLING_STEPS / AMBIENT_SETTLING_STEPS) ** 2
        prior = DIFFUSE * np.eye(n + 1)
        prior[n, n] *= 1e-2 / max(step**2, 1e-8)
        errors, variances, estimates = _filter(A, B, W, prior, y, inputs)
        return errors, variances, estimates, A, B

    def residuals(self, y: Vector, late: Matrix, steps: np.ndarray) -> Vector:
        """Return the errors at these steps, scaled so that the least squares are the likeliest."""
        errors, variances = (part[steps] for part in self.run(y, late)[:2])
        scaled = errors * np.sqrt(np.exp(np.log(variances).mean()) / variances)
        return np.where(np.isfinite(scaled), scaled, 1e3)

    def misfit(self, y: Vector, inputs: Matrix, held: np.ndarray | None = None) -> float:
        """Return the mean square of the `residuals`, at all steps or those that `held` marks."""
        steps = np.flatnonzero(np.isfinite(y))[WARM_UP:]
        steps = steps if held is None else steps[held[steps]]
        with np.errstate(all="ignore"):
            return float(np.mean(self.residuals(y, delayed(inputs, self.delay), steps) ** 2))

    def fitted(self, y: Vector, inputs: Matrix, effort: int) -> Self:
        """Return the likeliest model near this one, after at most `effort` iterations."""
        from scipy.optimize import least_squares

        late = delayed(inputs, self.delay)
        counted = np.flatnonzero(np.isfinite(y))[WARM_UP:]

        def residuals(parameters: Vector) -> Vector:
            return replace(self, parameters=parameters).residuals(y, late, counted)

        with np.errstate(all="ignore"):
            found = least_squares(
                residuals, self.parameters, x_scale="jac", ftol=1e-5, max_nfev=effort
            )
        return replace(self, parameters=found.x)

    def sensor_noise(self, y: Vector, inputs: Matrix) -> float:
        errors, variances = self.run(y, delayed(inputs, self.delay))[:2]
        return float(np.sqrt(np.nanmean(errors**2 / variances)))

    def mean_load(self, y: Vector, inputs: Matrix) -> float:
        """Return what the load adds to the first state in a step, on average over the log."""
        loads = self.run(y, delayed(inputs, self.delay))[2][np.isfinite(y), -1]
        return float(loads[len(loads) // 4 :].mean()) * self.matrices[3]

    def predictions(self, y: Vector, inputs: Matrix, leads: int, start: int = 0) -> Matrix:
        """Return what each step from `start` on predicts of the next, NaN past a missing input."""
        late = delayed(inputs, self.delay)
        _, _, estimates, A, B = self.run(y, late)
        forcing = np.pad(late[start:-1] @ B.T, ((0, leads), (0, 0)), constant_values=np.nan)
        states, paths = estimates[start:], np.empty((len(y) - start, leads))
        for lead in range(leads):
            states = states @ A.T + forcing[lead : lead + len(states)]
            paths[:, lead] = states[:, 0]
        return paths

    def with_delay(self, j: int, steps: int) -> Self:
        return replace(self, delay=(*self.delay[:j], steps, *self.delay[j + 1 :]))

    def with_radius(self, radius: float) -> Self:
        """Return the same model, with parameters that allow poles up to a larger radius."""
        polynomial = np.r_[1.0, -self.matrices[0][:, 0]] / radius ** np.arange(self.order + 1)
        parameters = np.r_[_pole_parameters(polynomial), self.parameters[self.order :]]
        return replace(self, radius=radius, parameters=parameters)

    @classmethod
    def guessed(
        cls,
        y: Vector,
        inputs: Matrix,
        order: int,
        delay: tuple[int, ...],
        smooth: float,
        radius: float,
        ambient: tuple[int, float] | None,
    ) -> Self:
        """Return the ARX model of the signals, once smoothed so that noise biases it less."""
        from scipy.signal import lfilter

        signals = filled(np.column_stack([y, delayed(inputs, delay)]))
        for _ in range(order):
            signals = lfilter([1 - smooth], [1, -smooth], signals, axis=0)
        weights = regression(signals[:, 0], signals, order)[0].reshape(order, -1)
        poles = np.roots(np.r_[1.0, -weights[:, 0]]) / max(radius, 1.0)
        polynomial = np.poly(poles / np.maximum(np.abs(poles) / 0.999, 1.0)).real
        parameters = np.r_[_pole_parameters(polynomial), weights[:, 1:].ravel(), np.eye(order)[0]]
        return cls(order, delay, radius, parameters, ambient)


def _pole_parameters(polynomial: np.ndarray) -> Vector:
    """Undo the recursion in `Armax.matrices`, for a polynomial with roots in the unit circle."""
    reflections: list[float] = []
    for _ in polynomial[1:]:
        reflections.insert(0, last := polynomial[-1])
        polynomial = (polynomial - last * polynomial[::-1])[:-1] / (1 - last**2)
    return np.arctanh(np.clip(reflections, -0.99999, 0.99999))


def delayed(inputs: Matrix, delay: tuple[int, ...]) -> Matrix:
    """Return the inputs as they reach the plant. Those from before the log are unknown."""
    late = inputs.copy()
    for j, steps in enumerate(delay):
        late[:, j] = np.r_[np.full(steps, np.nan), inputs[:, j]][: len(inputs)]
    return late


def filled(signals: Matrix) -> Matrix:
    """Return the columns with their gaps interpolated."""
    known = pd.DataFrame(signals).where(np.isfinite(signals))
    return known.interpolate(limit_direction="both").fillna(0.0).to_numpy().copy(order="C")


def regression(target: Vector, signals: Matrix, lags: int) -> tuple[Vector, float]:
    """Return the weights of target[t] on signals[t-1] to signals[t-lags], and the squared error."""
    steps = len(target) - lags
    past = np.hstack(
        [signals[lags - 1 - lag :][:steps] for lag in range(lags)] + [np.ones((steps, 1))]
    )
    weights = np.linalg.lstsq(past.T @ past, past.T @ target[lags:], rcond=1e-14)[0]
    return weights[:-1].astype(float), float(np.mean((target[lags:] - past @ weights) ** 2))


@cached
@njit(error_model="numpy")
def _filter(
    A: Matrix, B: Matrix, W: Matrix, P: Matrix, y: Vector, inputs: Matrix
) -> tuple[Vector, Vector, Matrix]:
    """Run a Kalman filter on the first state, with unit sensor noise. P is the prior."""
    steps, n = len(y), len(A)
    errors, variances, estimates = np.empty(steps), np.empty(steps), np.empty((steps, n))
    x, gain, forcing, held = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(inputs.shape[1])
    P, after, AP, variance, steady = P.copy(), np.empty((n, n)), np.empty((n, n)), 1.0, False
    for t in range(steps):
        errors[t], complete = y[t] - x[0], np.isfinite(y[t])
        for j in range(len(held)):
            complete &= np.isfinite(inputs[t, j])
            held[j] = inputs[t, j] if np.isfinite(inputs[t, j]) else held[j]
        if not (steady and complete):
            variance, steady = P[0, 0] + 1.0, complete
            for a in range(n):
                gain[a] = P[a, 0] / variance if np.isfinite(y[t]) else 0.0
                for b in range(n):
                    after[a, b] = P[a, b] - gain[a] * P[0, b]
            for a in range(n):
                for b in range(n):
                    AP[a, b] = dot(A[a], after[b])
            for a in range(n):
                for b in range(a + 1):
                    value = dot(AP[a], A[b]) + W[a, b]
                    for j in range(len(held)):
                        if not np.isfinite(inputs[t, j]):  # It could have been anything.
                            value += UNKNOWN * B[a, j] * B[b, j]
                    steady &= abs(value - P[a, b]) <= CONVERGED * abs(value)
                    P[a, b] = P[b, a] = value
        variances[t] = variance
        for a in range(n):
            estimates[t, a] = x[a] + gain[a] * errors[t] if np.isfinite(y[t]) else x[a]
            forcing[a] = dot(B[a], held)
        affine(A, estimates[t], forcing, x)
    return errors, variances, estimates
