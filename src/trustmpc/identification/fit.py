"""Choose each output's order and dead times on held-out data, and join the models into a plant."""

from dataclasses import dataclass, field
from datetime import timedelta
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.checks import whole_number
from trustmpc.errors import DataError
from trustmpc.identification.log import Log
from trustmpc.identification.prediction_error import Model, delayed, filled, regression
from trustmpc.system import OutputSystem
from trustmpc.system.arguments import seconds

LEAST_STEPS = 60
# Blocks of the log are dealt out to folds, so that each fold sees all its seasons.
BLOCKS, FOLDS = 15, 3
# Errors are shown up to LEADS steps ahead, for a fit to this share of the log, on the rest.
FITTED, LEADS = 2 / 3, 24
USUAL_ORDERS, MAX_ORDER, MAX_DELAY = (1, 2, 3, 4), 8, 60
# The likelihood has several peaks, so each order starts from signals smoothed by each of these.
SMOOTHINGS = (0.0, 0.5, 0.8)
EFFORT, REFIT_EFFORT = 50, 15
# A higher order must lower the held-out error by this factor. Another dead time need only lower it,
# and raise twice the log-likelihood by more than chance would.
WORTH, SIGNIFICANT = 0.985, 10.0
# A model whose error is below this share of the output's spread cannot be bettered.
EXACT = 1e-4
# In use, the model's errors disturb it too, and the fit has not seen them. So the filter gets twice
# the fitted load, one of this share of each input's range, and white noise this many times that.
LEAST_WANDER, LEAST_WHITE = 0.003, 8.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A stable model of a logged plant.

    Attributes
    ----------
    errors
        The root-mean-square error on the last third of the log, by lead, of a model of the chosen
        order and dead times that was fitted on the rest. Beside it is that of persistence.
    order, noise
        Each output's number of states, and its sensor's standard deviation, shape (p,).
    delay
        The dead time in steps from each input to each output, shape (p, m).
    """

    errors: pd.DataFrame = field(repr=False)
    order: np.ndarray
    delay: np.ndarray
    noise: Vector
    dt: float
    _log: Log = field(repr=False)
    _models: list[Model] = field(repr=False)

    def system(
        self, Q: ArrayLike = 1.0, R: ArrayLike | None = None, **options: Any
    ) -> OutputSystem:
        """Return the plant. `options` are the other arguments of `OutputSystem`.

        The set-point defaults to the outputs' means in the log. R defaults to a weight at which an
        input's logged spread costs a tenth of the outputs'.
        """
        if R is None:
            weights = np.diag(np.eye(len(self.noise)) * np.asarray(Q, float))
            spread = weights @ np.nanvar(self._log.outputs, axis=0)
            R = 0.1 * spread / np.nanvar(self._log.inputs, axis=0)
        return OutputSystem(Q=Q, R=R, **(self._arguments() | options))

    @property
    def gain(self) -> Matrix:
        """How far each output settles for one unit of each input and channel, (p, m + k)."""
        gains = [
            np.linalg.solve(np.eye(m.order) - m.matrices[0], m.matrices[1])[0] for m in self._models
        ]
        return np.array(gains) * _spread(self._log.outputs)[:, None] / _spread(self._log.causes)

    @property
    def time_constant(self) -> Vector:
        """Each output's slowest time constant in seconds, shape (p,)."""
        poles = [np.abs(np.linalg.eigvals(model.matrices[0])).max() for model in self._models]
        return -self.dt / np.log(np.maximum(poles, 1e-300))

    def predict(
        self,
        outputs: ArrayLike,
        inputs: ArrayLike,
        actual: ArrayLike | None = None,
        horizon: int = LEADS,
    ) -> Cube:
        """Return predictions on another log, shape (T, horizon, p), NaN past its end.

        Entry [t, j] predicts outputs[t + j + 1] from the outputs up to t, given all the inputs.
        """
        log, ours = Log.of(outputs, inputs, actual, self.dt), self._log
        for name in ("outputs", "inputs", "actual"):
            if (wanted := getattr(ours, name).shape[1]) != getattr(log, name).shape[1]:
                raise DataError(f"{name} must have {wanted} column(s), as in the fitted log")
        y, causes = _scaled(log.outputs, ours.outputs), _scaled(log.causes, ours.causes)
        horizon = whole_number("horizon", horizon, 1, len(y))
        paths = [m.predictions(y[:, i].copy(), causes, horizon) for i, m in enumerate(self._models)]
        return np.stack(paths, axis=2) * _spread(ours.outputs) + np.nanmean(ours.outputs, axis=0)

    def _arguments(self) -> dict[str, Any]:
        """Return the model in the log's units, with each output as the first state of its block."""
        log, m, common = self._log, self.delay.shape[1], self.delay.min(axis=0)
        means, centre = np.nanmean(log.outputs, axis=0), np.nanmean(log.causes, axis=0)
        y, causes = _scaled(log.outputs, log.outputs), _scaled(log.causes, log.causes)
        blocks, rows, drifts, noises, loads = [], [], [], [], []
        for i, (model, size) in enumerate(zip(self._models, _spread(log.outputs), strict=True)):
            A, B, W, step = model.matrices
            loads.append(self.noise[i] * step / (1 - A[:, 0].sum()))
            B = B * size / _spread(log.causes)
            drift = means[i] * (np.eye(len(A)) - A)[:, 0] - B[:, :m] @ centre[:m]
            drift[0] += size * model.mean_load(y[:, i].copy(), causes)
            for j in np.repeat(np.arange(m), self.delay[i] - common):  # This path's own dead time.
                A = np.pad(np.column_stack([A, B[:, j]]), ((0, 1), (0, 0)))
                B = np.pad(B, ((0, 1), (0, 0)))
                B[:, j] = np.eye(len(B))[-1]
            blocks.append(A)
            rows.append(B)
            drifts.append(np.pad(drift, (0, len(A) - len(drift))))
            noises.append(np.pad(W, (0, len(A) - len(W))) * self.noise[i] ** 2)
        B, E = np.hsplit(np.vstack(rows), [m])
        steady = np.linalg.pinv(self.gain[:, :m] * _spread(log.inputs) / np.array(loads)[:, None])
        wander = _spread(log.inputs) * np.linalg.norm(steady, axis=1).clip(1e-4, 1.0)
        least = LEAST_WANDER * (np.nanmax(log.inputs, axis=0) - np.nanmin(log.inputs, axis=0))
        wander, white = np.hypot(2 * wander, least), LEAST_WHITE * B * least
        channels = {"E": E, "nominal": centre[m:]} if E.size else {"E": B, "measured": False}
        return channels | {
            **{
                "A": block_diag(*blocks),
                "B": B,
                "C": block_diag(*(np.eye(1, len(A)) for A in blocks)),
            },
            **{"drift": np.concatenate(drifts), "delay": common, "reference": means, "dt": self.dt},
            **{
                "noise": self.noise,
                "process_noise": block_diag(*noises) + white @ white.T,
                "wander": wander,
            },
            **{"output_names": log.output_names, "input_names": log.input_names},
        }


def identify(
    outputs: ArrayLike,
    inputs: ArrayLike,
    actual: ArrayLike | None = None,
    *,
    dt: float | str | timedelta,
    order: int | None = None,
) -> Fit:
    """Fit a stable model to a log, choosing its order and dead times on held-out data.

    Row t holds the outputs read at the start of step t, and the inputs and actuals during it.
    NaN is a missing value. Pandas objects with time stamps are paired by them.

    Parameters
    ----------
    outputs, inputs, actual
        Shapes (T, p), (T, m) and (T, k). `actual` is any measured disturbance.
    dt
        The length of a step: seconds, a timedelta, or text such as "15min".
    order
        The number of states for each output, up to 8. By default the best of 1 to 4.

    Raises
    ------
    DataError
        If the log is too short, or an input never varied on its own.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> rng = np.random.default_rng(0)
    >>> u = rng.choice([0.0, 1.0], 100).repeat(5)
    >>> y = lfilter([0, 0, 0, 0.4], [1, -0.8], u) + 0.05 * rng.normal(size=500)
    >>> fit = identify(y, u, dt="1min")
    >>> fit.order, fit.delay, fit.gain.round(1), fit.noise.round(2)
    (array([1]), array([[2]]), array([[2.]]), array([0.05]))
    """
    dt = seconds(dt)
    orders = USUAL_ORDERS if order is None else (whole_number("order", order, 1, MAX_ORDER),)
    log = Log.of(outputs, inputs, actual, dt)
    log.require_information(LEAST_STEPS)
    causes, m = _scaled(log.causes, log.causes), len(log.input_names)
    models, noise, errors = [], [], {}
    for name, column in zip(log.output_names, log.outputs.T, strict=True):
        size, y = np.nanstd(column), _scaled(column, column)
        known = np.flatnonzero(np.isfinite(y))
        model, split = _chosen(y, causes, m, orders), int(known[int(FITTED * len(known))])
        early = _likeliest(y[:split], causes[:split], model.order, model.delay)
        prefix = f"{name}: " if len(log.output_names) > 1 else ""
        errors[f"{prefix}model"] = size * _errors(
            y[split:], early.predictions(y, causes, LEADS, split)
        )
        errors[f"{prefix}persistence"] = size * _errors(y[split:], y[split:, None])
        models.append(model)
        noise.append(size * model.sensor_noise(y, causes))
    table = pd.DataFrame(errors, index=pd.RangeIndex(1, LEADS + 1, name="lead"))
    sizes, delays = np.array([m.order for m in models]), np.array([m.delay for m in models])
    return Fit(table, sizes, delays, np.array(noise), dt, log, models)


def _likeliest(y: Vector, causes: Matrix, order: int, delay: tuple[int, ...]) -> Model:
    starts = (Model.guessed(y, causes, order, delay, smooth) for smooth in SMOOTHINGS)
    peaks = (start.fitted(y, causes, EFFORT) for start in starts)
    return min(peaks, key=lambda model: model.misfit(y, causes))


def _chosen(y: Vector, causes: Matrix, m: int, orders: tuple[int, ...]) -> Model:
    """Return the simplest model that no other beats clearly in cross-validation.

    Models are judged one step ahead. Further ahead, a thermostat's later inputs would give the
    disturbances away, and favour a wrong model.
    """
    readings = np.isfinite(y).cumsum()
    fold = (readings - 1) * BLOCKS // readings[-1] % FOLDS

    def judged(model: Model) -> tuple[float, Model]:
        squares = 0.0
        for held in fold == np.arange(FOLDS)[:, None]:
            blind = model.fitted(np.where(held, np.nan, y), causes, REFIT_EFFORT)
            squares += blind.misfit(y, causes, held) / FOLDS
        return np.sqrt(squares) + EXACT, model

    delay, best = _likely_delay(y, causes, m), None
    for order in orders:
        error, model = judged(_likeliest(y, causes, order, delay))
        # A lag passes for dead time in a model that is too simple, so each order looks again.
        for j, change in product(range(m), (-1, 1)):
            while 0 <= (steps := model.delay[j] + change) <= min(MAX_DELAY, len(y) // 8):
                moved = model.with_delay(j, steps).fitted(y, causes, EFFORT)
                evidence = readings[-1] * np.log(
                    model.misfit(y, causes) / (moved.misfit(y, causes) + 1e-300) + 1e-300
                )
                if not (evidence > SIGNIFICANT and error > 2 * EXACT):
                    break
                if not (tried := judged(moved))[0] < error:
                    break
                error, model = tried
        if best is None or error < WORTH * best[0]:
            best, delay = (error, model), model.delay
    assert best is not None
    return best[1]


def _likely_delay(y: Vector, causes: Matrix, m: int) -> tuple[int, ...]:
    """Return the dead times at which one lag of each input best helps a long autoregression."""
    signals = filled(np.column_stack([y, causes]))
    lags = min(8, len(y) // 20)
    past = delayed(np.tile(signals[:, :1], lags), tuple(range(lags)))
    delay = [0] * m
    for j in [*range(m)] * min(m, 2):
        errors = []
        for delay[j] in range(min(MAX_DELAY, len(y) // 8) + 1):
            late = np.nan_to_num(np.hstack([past, delayed(signals[:, 1:], tuple(delay))]))
            errors.append(regression(signals[:, 0], late, 1)[1])
        delay[j] = int(np.argmin(errors))
    return tuple(delay)


def _errors(y: Vector, predictions: Matrix) -> Vector:
    """Return the root-mean-square error at each lead, or NaN where nothing can be compared."""
    future = np.lib.stride_tricks.sliding_window_view(np.r_[y[1:], np.full(LEADS, np.nan)], LEADS)
    squares = (future - predictions) ** 2
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.nansum(squares, axis=0) / np.isfinite(squares).sum(axis=0))


def _spread(columns: Matrix) -> Vector:
    return np.where(
        np.nanmax(columns, axis=0) > np.nanmin(columns, axis=0), np.nanstd(columns, axis=0), 1.0
    )


def _scaled(columns: Matrix, like: Matrix) -> Matrix:
    return (columns - np.nanmean(like, axis=0)) / _spread(like)
