"""Quantiles: their coverage, their order, and what they follow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import trustmpc as tm
from benchmarks import correction

STEPS = 12_000


def noise(distribution=stats.norm):
    return distribution.rvs(size=STEPS, random_state=np.random.default_rng(0))


def test_the_band_covers_real_data_and_beats_elias(shared):
    cases = list(correction.with_bands(lambda name: shared(f"data/{name}")))
    for name, arguments, lower in cases[:4] + cases[7:10]:
        result = tm.correct(*arguments, quantiles=correction.BAND, lower=lower)
        assert result.band_coverage.between(0.77, 0.83).all(), name
        if name == "Elia load":
            assert correction.pinball_over_elias(result, arguments[1]) < 0.9


@pytest.mark.parametrize("distribution", [stats.norm, stats.expon, stats.t(3), stats.uniform])
@pytest.mark.parametrize("period", [None, 24])
def test_they_find_the_quantiles_of_any_distribution(distribution, period):
    levels = (0.9, 0.05, 0.5)
    result = tm.correct(noise(distribution), None, 3, period, quantiles=levels)
    assert_allclose(result.coverage, np.tile(levels, (3, 1)), atol=0.02)
    found, expected = result.quantiles[:, -4000:].mean(axis=(1, 2, 3)), distribution.ppf(levels)
    assert_allclose(found, expected, atol=0.06 * np.ptp(expected))


def test_they_never_cross_and_leave_the_mean_alone():
    actual = noise(stats.t(1.5))[:3000]
    result = tm.correct(actual, None, 4, 7, quantiles=(0.01, 0.49, 0.5, 0.501, 0.99))
    assert (np.diff(result.quantiles, axis=0) >= 0).all()
    assert_array_equal(result.mean, tm.correct(actual, None, 4, 7).mean)


def test_they_follow_the_time_of_day():
    sizes = np.where(np.arange(STEPS) % 24 < 8, 0.1, 1.0)
    low, high = tm.correct(sizes * noise(), None, 6, 24, quantiles=(0.1, 0.9)).quantiles
    widths = (high - low)[-4800:, 5, 0].reshape(-1, 24).mean(axis=0)
    assert_allclose(widths, 2 * stats.norm.ppf(0.9) * np.roll(sizes, -5)[:24], rtol=0.2)


@pytest.mark.parametrize(("informative", "most"), [(True, 0.85), (False, 1.02)])
def test_a_sources_band_is_believed_as_far_as_it_foretells_the_errors(informative, most):
    sizes = np.random.default_rng(1).lognormal(0, 0.7, STEPS)
    actual, half = sizes * noise(), sizes if informative else sizes[::-1]
    plain = {"a": np.zeros(STEPS)}
    losses = [
        correction.pinball(
            actual, tm.correct(actual, f, 1, quantiles=(0.1, 0.9)).quantiles[..., 0, 0]
        )
        for f in (plain | {"a_p10": -half, "a_p90": half}, plain)
    ]
    assert losses[0] < most * losses[1]
