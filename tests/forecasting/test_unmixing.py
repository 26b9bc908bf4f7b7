import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import FastICA

import trustmpc as tm
from benchmarks.mixtures import likeness, mixture
from trustmpc.forecasting import GaussTD, LinearICA, Pipeline


@pytest.mark.parametrize("unmixer", [LinearICA, GaussTD])
def test_sources_are_found_whatever_the_units_and_the_idle_channels(unmixer):
    sources, mixed = mixture(0)
    actual = np.c_[mixed * [1e-6, 1, 1e6], mixed[:, 1], np.full(len(mixed), 0.1)]
    fitted = unmixer().fit(actual)
    found = fitted.transform(actual)
    assert found.shape == sources.shape
    assert likeness(sources, found).max(axis=1).min() > 0.98
    error = np.abs(fitted.inverse_transform(found) - actual) / np.abs(actual).max(axis=0)
    assert np.quantile(error, 0.98) < 1e-9
    assert unmixer(sources=2).fit(actual).transform(actual).shape[1] == 2


@pytest.mark.parametrize("unmixer", [LinearICA, GaussTD])
def test_a_constant_record_has_no_sources(unmixer):
    actual = np.full((50, 2), 0.1)
    fitted = unmixer().fit(actual)
    assert_allclose(fitted.inverse_transform(np.empty((50, 0))), actual)


@pytest.mark.filterwarnings("ignore:FastICA did not converge")
@pytest.mark.parametrize("seed", range(5))
def test_gauss_td_separates_a_nonlinear_mixture_that_fastica_cannot(seed):
    sources, actual = mixture(seed, nonlinear=True)
    ours = GaussTD().fit(actual).transform(actual)
    theirs = FastICA(random_state=seed).fit_transform(actual)
    assert likeness(sources, ours).max(axis=1).min() > 0.98
    assert likeness(sources, theirs).max(axis=1).min() < 0.8


def test_without_scikit_learn_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    controller = tm.Disentangled(tm.plants.storage([0, 0, 0]))
    with pytest.raises(tm.TrustMPCError, match=r"trustmpc\[sklearn\]"):
        Pipeline(controller)
    assert tm.backtest(Pipeline(controller, GaussTD()), mixture(0, 100)[1]).trust[-1].min() > 0.3
