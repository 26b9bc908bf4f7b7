"""Fit a model to each output of a log, and join the models into a plant."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from trustmpc.arrays import Cube, Matrix, Vector
from trustmpc.checks import whole_number
from trustmpc.errors import DataError
from trustmpc.identification.excitation import varied_on_its_own
from trustmpc.identification.log import MAX_STEPS, Log
from trustmpc.identification.prediction_error import Armax
from trustmpc.identification.selection import Search, likely_delay
from trustmpc.identification.uncertainty import Uncertainty
from trustmpc.system import OutputSystem
from trustmpc.system.arguments import seconds

LEAST_STEPS = 60
# Errors are shown up to LEADS steps ahead, for a fit to this share of the log, on the rest.
FITTED, LEADS = 2 / 3, 24
USUAL_ORDERS, MAX_ORDER = (1, 2, 3, 4), 8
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
    _models: list[Armax] = field(repr=False)
    _uncertainty: list[Uncertainty] = field(repr=False)

    def system(
        self, Q: ArrayLike = 1.0, R: ArrayLike | None = None, **options: Any
    ) -> OutputSystem:
        """Return the plant. `options` are the other arguments of `OutputSystem`.

        The set-point defaults to the outputs' means in the log. R defaults to a weight at which an
        input's logged spread costs a tenth of the outputs'.

        Raises
        ------
        DataError
            If an input's gain is not known within a factor of two.
        """
        self._require_known_gains()
        if R is None:
            weights = np.diag(np.eye(len(self.noise)) * np.asarray(Q, float))
            spread = weights @ np.nanvar(self._log.outputs, axis=0)
            R = 0.1 * spread / np.nanvar(self._log.inputs, axis=0)
        return OutputSystem(Q=Q, R=R, **(self._arguments() | options))

    @property
    def gain(self) -> Matrix:
        """How far each output settles for one unit of each input and channel, (p, m + k)."""
        return np.array([model.gain for model in self._models]) * self._units

    @property
    def gain_interval(self) -> Cube:
        """The lower and upper 90% limits of `gain`, shape (2, p, m + k). They may be infinite."""
        return np.stack([each.gain_interval() for each in self._uncertainty], axis=1) * self._units

    def step_response(self, steps: int) -> tuple[Cube, np.ndarray]:
        """Return how the outputs move after a unit step in each input and channel.

        The response has shape (steps, p, m + k), and is zero in row 0, where the step begins. Its
        lower and upper 90% limits follow, with shape (2, steps, p, m + k).
        """
        steps = whole_number("steps", steps, 1, MAX_STEPS)
        bands = np.stack([each.step_band(steps) for each in self._uncertainty], axis=2)
        return bands[1] * self._units, bands[::2] * self._units

    @property
    def time_constant(self) -> Vector:
        """Each output's slowest time constant in seconds, shape (p,)."""
        poles = [model.poles.max() for model in self._models]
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

    @property
    def _units(self) -> Matrix:
        """What turns a gain between scaled signals into one in the log's units."""
        return _spread(self._log.outputs)[:, None] / _spread(self._log.causes)

    def _require_known_gains(self) -> None:
        """Refuse unless each input's strongest gain is known within a factor of two.

        An input may have no effect on some outputs. So its other gains need only be known as well
        as that one, with each output measured by its spread in the log.
        """
        log, gain, (low, high) = self._log, self.gain, self.gain_interval
        outward = np.where(gain > 0, high - gain, gain - low)
        inward = np.where(gain > 0, gain - low, high - gain)
        doubt = np.maximum(outward, 2 * inward) / self._units
        for j, name in enumerate(log.input_names):
            i = int(doubt[:, j].argmax())
            if doubt[i, j] <= np.abs(gain / self._units)[:, j].max():
                continue
            hold = int(np.clip(3 * self.time_constant[i] / self.dt, 10, len(log.outputs)))
            shortcut = (
                ". Or, if with no input it would settle at a logged signal, as a house does at the "
                "outdoor temperature, name that signal as ambient"
            )
            raise DataError(
                f"the gain from {name} to {log.output_names[i]} is not known within a factor of "
                f"two: the log allows {low[i, j]:.3g} to {high[i, j]:.3g}, so no plant is made. "
                f"Log a step test: hold {name}, or the set-point, at two levels far apart, each "
                f"until {log.output_names[i]} has settled (at least {hold:,} steps)"
                f"{'' if self._models[0].ambient else shortcut}"
            )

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
            "A": block_diag(*blocks),
            "B": B,
            "C": block_diag(*(np.eye(1, len(A)) for A in blocks)),
            "drift": np.concatenate(drifts),
            "delay": common,
            "reference": means,
            "dt": self.dt,
            "noise": self.noise,
            "process_noise": block_diag(*noises) + white @ white.T,
            "wander": wander,
            "output_names": log.output_names,
            "input_names": log.input_names,
        }


def identify(
    outputs: ArrayLike,
    inputs: ArrayLike,
    actual: ArrayLike | None = None,
    *,
    dt: float | str | timedelta,
    order: int | None = None,
    ambient: int | str | None = None,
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
    ambient
        The number or the name of a column of `actual`. With no input, each output settles at it
        plus a constant, as a house does at the outdoor temperature. Its gain is then fixed at 1,
        which makes the inputs' gains far surer.

    Raises
    ------
    DataError
        If the log is too short, an input never varied on its own, or the plant is unstable.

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
    orders: tuple[int, ...] = USUAL_ORDERS
    if order is not None:
        orders = (whole_number("order", order, 1, MAX_ORDER),)
    log = Log.of(outputs, inputs, actual, dt)
    log.require_information(LEAST_STEPS)
    causes, m = _scaled(log.causes, log.causes), len(log.input_names)
    tied = None if ambient is None else m + log.channel("ambient", ambient)
    readings = _scaled(log.outputs, log.outputs).T.copy()
    delays = np.array([likely_delay(y, causes, m) for y in readings])
    if not (excited := _is_excited(log, delays.max(axis=0), tied)):
        # The weather still shows the gain, but nothing shows dead times or fine dynamics.
        delays, orders = 0 * delays, orders[:2]
    models, uncertainty, noise, errors = [], [], [], {}
    for i, name in enumerate(log.output_names):
        y, size, delay = readings[i], _spread(log.outputs)[i], delays[i]
        known_gain = None if tied is None else (tied, _spread(log.causes)[tied] / size)
        search = Search(y, causes, known_gain)
        model = search.best(orders, tuple(delay.tolist()), move_delays=excited)
        if pole := search.unstable_pole(model):
            raise DataError(
                f"the plant looks unstable: left alone, {name} grows by a factor of {pole:.3g} a "
                "step, and only stable plants are fitted. Keep the controller that holds it, step "
                "that controller's set-point, and give the set-point as the input"
            )
        known = np.flatnonzero(np.isfinite(y))
        split = int(known[int(FITTED * len(known))])
        early = Search(y[:split], causes[:split], known_gain).likeliest(model.order, model.delay)
        prefix = f"{name}: " if len(log.output_names) > 1 else ""
        predictions = early.predictions(y, causes, LEADS, split)
        errors[f"{prefix}model"] = size * _errors(y[split:], predictions)
        errors[f"{prefix}persistence"] = size * _errors(y[split:], y[split:, None])
        models.append(model)
        uncertainty.append(Uncertainty.of(model, y, causes))
        noise.append(size * model.sensor_noise(y, causes))
    table = pd.DataFrame(errors, index=pd.RangeIndex(1, LEADS + 1, name="lead"))
    sizes, delays = np.array([m.order for m in models]), np.array([m.delay for m in models])
    return Fit(table, sizes, delays, np.array(noise), dt, log, models, uncertainty)


def _is_excited(log: Log, delay: np.ndarray, ambient: int | None) -> bool:
    """Tell whether each input varied on its own. If not, refuse unless `ambient` is given."""
    signals, p = np.hstack([log.outputs, log.causes]), len(log.output_names)
    if ambient is not None and not np.nanstd(log.causes[:, ambient]) > 0:
        raise DataError("ambient never varied, so it tells nothing about the gains; leave it out")
    for j, name in enumerate(log.input_names):
        if varied_on_its_own(signals, p, p + j, int(delay[j])):
            continue
        if ambient is not None and len(delay) == 1:
            return False
        raise DataError(
            f"{name} never varied on its own: but for rounding and noise it follows from the other "
            "signals, as under a linear controller with a fixed set-point, so its effect cannot be "
            "told from theirs. Log again while stepping it or the set-point. For a house with one "
            "heater it is enough to name the outdoor temperature as ambient"
        )
    return True


def _errors(y: Vector, predictions: Matrix) -> Vector:
    """Return the root-mean-square error at each lead, or NaN where nothing can be compared."""
    future = np.lib.stride_tricks.sliding_window_view(np.r_[y[1:], np.full(LEADS, np.nan)], LEADS)
    squares = (future - predictions) ** 2
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.nansum(squares, axis=0) / np.isfinite(squares).sum(axis=0))


def _spread(columns: Matrix) -> Vector:
    varies = np.nanmax(columns, axis=0) > np.nanmin(columns, axis=0)
    return np.where(varies, np.nanstd(columns, axis=0), 1.0)


def _scaled(columns: Matrix, like: Matrix) -> Matrix:
    return (columns - np.nanmean(like, axis=0)) / _spread(like)
