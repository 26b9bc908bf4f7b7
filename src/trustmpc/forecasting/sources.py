"""One fit of the pipeline's model: how the sources mix, and how each goes on."""

import copy
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from trustmpc.arrays import Matrix, Vector
from trustmpc.errors import TrustMPCError
from trustmpc.forecasting.predictors import Autoregression, Regression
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
        trusted, count, own = trust * ahead, len(trust), np.eye(len(trust), dtype=bool)
        full, none = np.where(own, ahead[0], trusted[0]), np.where(own, 0.0, trusted[0])
        mixed = self.mix(np.concatenate([full, none, trusted]))
        return mixed[2 * count :], mixed[:count] - mixed[count : 2 * count]


def match(series: Matrix, earlier: Matrix) -> np.ndarray:
    """Return for each column of `series` its own column of `earlier`, the most alike overall."""
    return linear_sum_assignment(np.abs(series.T @ earlier), maximize=True)[1]
