"""One fit of the pipeline's model: how the sources mix, and how each goes on.

A predictor is built from centred series (T, sources). It is called with their last `lags` rows,
oldest first, and returns the next `horizon` rows.
"""

import copy
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import linear_sum_assignment

from trustmpc.arrays import Matrix, Vector
from trustmpc.errors import TrustMPCError
from trustmpc.forecasting.unmixing import Unmixer


class SourceModel:
    """An unmixer and a predictor, fitted to a record (T, k).

    Attributes
    ----------
    series
        The sources over the record, centred and of unit spread, shape (T, sources).
    level
        The actuals when every source is at its mean, shape (k,).
    """

    def __init__(
        self, record: Matrix, unmixer: Unmixer, regressor: Any, lags: int, horizon: int
    ) -> None:
        self.record = record
        self.unmixer: Any = unmixer
        if hasattr(unmixer, "fit"):
            self.unmixer = copy.deepcopy(unmixer)
            self.unmixer.fit(record.copy())
        found = np.asarray(self.unmixer.transform(record.copy()), dtype=float)
        if found.ndim != 2 or len(found) != len(record) or found.shape[1] > record.shape[1]:
            raise TrustMPCError(
                f"the unmixer turned actuals of shape {record.shape} into {found.shape}; it must "
                "return one row for each, with no more sources than channels"
            )
        self.mean, spread = found.mean(axis=0), found.std(axis=0)
        self.spread = np.where(spread > 0, spread, 1.0)
        self.series, self.lags = (found - self.mean) / self.spread, lags
        self.level = self.mix(np.zeros((1, len(spread))))[0]
        self.predictor = (
            Autoregression(self.series, lags, horizon)
            if regressor is None
            else Regression(self.series, lags, horizon, regressor)
        )

    def forecast(self, record: Matrix) -> Matrix:
        """Return the sources that follow a record of actuals, shape (horizon, sources)."""
        recent = np.asarray(self.unmixer.transform(record[-self.lags :].copy()))
        return self.predictor((recent - self.mean) / self.spread)

    def mix(self, sources: Matrix) -> Matrix:
        """Return the actuals, shape (rows, k), that these sources give."""
        return np.asarray(self.unmixer.inverse_transform(self.mean + self.spread * sources))

    def mix_with_shares(self, ahead: Matrix, trust: Vector) -> tuple[Matrix, Matrix]:
        """Return the mixture of trust x ahead, and each source's share of its first row.

        A share is what changes as that source's trust goes from 0 to 1 and the others stay.
        """
        weighted, count, own = trust * ahead, len(trust), np.eye(len(trust), dtype=bool)
        full, none = np.where(own, ahead[0], weighted[0]), np.where(own, 0.0, weighted[0])
        mixed = self.mix(np.concatenate([full, none, weighted]))
        return mixed[2 * count :], mixed[:count] - mixed[count : 2 * count]


def match(series: Matrix, earlier: Matrix) -> np.ndarray:
    """Return for each column of `series` its own column of `earlier`, the most alike overall."""
    return linear_sum_assignment(np.abs(series.T @ earlier), maximize=True)[1]


class Autoregression:
    """A stable autoregression for each source, unrolled over the horizon."""

    def __init__(self, series: Matrix, lags: int, horizon: int) -> None:
        weights = np.array([burg(source, lags) for source in series.T]).reshape(-1, 1, lags)
        # Row j of a source's table gives step j as weights on the first `lags` steps.
        tables = np.tile(np.eye(lags + horizon, lags), (len(weights), 1, 1))
        for j in range(horizon):
            tables[:, [lags + j]] = weights @ tables[:, j : lags + j]
        self.gains = tables[:, lags:]

    def __call__(self, recent: Matrix) -> Matrix:
        return (self.gains @ recent.T[:, :, None])[:, :, 0].T


class Regression:
    """A copy of a scikit-learn regressor for each source, which predicts all leads at once."""

    def __init__(self, series: Matrix, lags: int, horizon: int, regressor: Any) -> None:
        from sklearn.base import clone
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.utils import get_tags

        # A short record has few examples of the far leads, which are left at zero.
        self.horizon, self.leads = horizon, min(horizon, (len(series) - lags) // 2)
        if not get_tags(regressor).target_tags.multi_output and self.leads > 1:
            regressor = MultiOutputRegressor(regressor)
        self.models = []
        for source in series.T:
            rows = sliding_window_view(source, lags + self.leads)
            self.models.append(clone(regressor).fit(rows[:, :lags], rows[:, lags:].squeeze()))

    def __call__(self, recent: Matrix) -> Matrix:
        ahead = np.zeros((self.horizon, len(self.models)))
        for source, model in enumerate(self.models):
            ahead[: self.leads, source] = np.ravel(model.predict(recent[None, :, source]))
        return ahead


def burg(series: Vector, lags: int) -> Vector:
    """Return the weights on the last `lags` values, oldest first, that predict the next.

    Burg's method gives a stable model. Its order is chosen by the Bayesian information criterion,
    so white noise is mostly forecast as zero.
    """
    forward, backward, weights = series[1:], series[:-1], np.zeros(0)
    best, score, best_score = weights, 0.0, 0.0
    for _ in range(lags):
        energy = forward @ forward + backward @ backward
        reflection = float(2 * forward @ backward / energy) if energy else 0.0
        if abs(reflection) >= 1:  # The series repeats exactly.
            reflection = np.copysign(1 - 1e-12, reflection)
        weights = np.append(reflection, weights - reflection * weights[::-1])
        forward, backward = (
            (forward - reflection * backward)[1:],
            (backward - reflection * forward)[:-1],
        )
        score += len(series) * np.log1p(-(reflection**2)) + np.log(len(series))
        if score < best_score:
            best, best_score = weights, score
    return np.append(np.zeros(lags - len(best)), best)
