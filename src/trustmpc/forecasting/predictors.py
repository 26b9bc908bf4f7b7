"""Forecasts of each source from its own past.

A predictor is built from centred series (T, sources). It is called with their last `lags` rows,
oldest first, and returns the next `horizon` rows.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trustmpc.arrays import Matrix, Vector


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
