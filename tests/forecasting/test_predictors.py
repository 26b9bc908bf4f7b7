import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.linear_model import BayesianRidge, Ridge

from trustmpc.forecasting.sources import Autoregression, Regression, burg


def test_burg_recovers_an_autoregression_and_its_order():
    noise = np.random.default_rng(0).normal(size=5000)
    assert_allclose(burg(lfilter([1], [1, -1.2, 0.5], noise), 4), [0, 0, -0.5, 1.2], atol=0.03)
    assert not burg(noise, 4).any()


@pytest.mark.parametrize("series", [np.zeros(40), np.arange(40.0), (-1.0) ** np.arange(40)])
def test_burg_is_stable_on_series_without_noise(series):
    assert np.abs(np.roots(np.append(1, -burg(series, 6)[::-1]))).max(initial=0) < 1.001


@pytest.mark.parametrize("horizon", [1, 10])
@pytest.mark.parametrize("regressor", [None, Ridge(1e-6), BayesianRidge()])
def test_waves_are_continued(regressor, horizon):
    waves = np.sin(np.outer(np.arange(300 + horizon), [0.2, 0.7]))
    arguments = (waves[:300], 6, horizon)
    predictor = Regression(*arguments, regressor) if regressor else Autoregression(*arguments)
    assert_allclose(predictor(waves[294:300]), waves[300:], atol=0.02)
