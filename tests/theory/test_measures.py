"""Epsilon, W-bar and the variation against their definitions written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.builders import random_plant, random_series
from trustmpc import theory

SYSTEM = random_plant(0)
ACTUAL, FORECAST = random_series(1, SYSTEM, steps=25)


def disturbances(series):
    return np.where(np.isfinite(series), series - SYSTEM.nominal, 0.0) @ SYSTEM.E.T


def eta(w):
    return sum(np.linalg.matrix_power(SYSTEM.F.T, j) @ SYSTEM.P @ row for j, row in enumerate(w))


def epsilon(actual, windows):
    return sum(
        np.sum((eta(disturbances(actual[t:])) - eta(disturbances(f))) ** 2)
        for t, f in enumerate(windows)
    )


@pytest.mark.parametrize("horizon", [None, 1, 4, 25, 1000])
def test_prediction_error_with_missing_entries(horizon):
    forecast = FORECAST.copy()
    forecast[3], forecast[9, 0], forecast[12, 1] = np.nan, np.inf, np.nan
    expected = epsilon(ACTUAL, [forecast[t:][:horizon] for t in range(25)])
    found = theory.prediction_error(SYSTEM, ACTUAL, forecast, horizon=horizon)
    assert type(found) is float and found == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [None, 2, 9])
def test_prediction_error_by_issue_time(horizon):
    issued = np.random.default_rng(0).normal(size=(25, 5, 2))
    issued[4, 2:] = np.nan
    expected = epsilon(ACTUAL, [issued[t, : 25 - t][:horizon] for t in range(25)])
    found = theory.prediction_error(SYSTEM, ACTUAL, issued, horizon=horizon)
    assert found == pytest.approx(expected)


def test_a_perfect_forecast_has_no_error_and_none_counts_as_nominal():
    assert theory.prediction_error(SYSTEM, pd.DataFrame(ACTUAL), ACTUAL.tolist()) == 0.0
    assert theory.prediction_error(SYSTEM, ACTUAL, None) == pytest.approx(
        theory.forecast_energy(SYSTEM, ACTUAL)
    )


def test_forecast_energy():
    expected = sum(np.sum(eta(disturbances(FORECAST[t:])) ** 2) for t in range(25))
    assert theory.forecast_energy(SYSTEM, FORECAST) == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [None, 3])
def test_a_channels_error_is_that_of_the_plant_with_no_other_channel(horizon):
    alone = [SYSTEM.replace(E=SYSTEM.E[:, [c]], nominal=SYSTEM.nominal[c]) for c in range(2)]
    expected = [
        theory.prediction_error(plant, ACTUAL[:, c], FORECAST[:, c], horizon=horizon)
        for c, plant in enumerate(alone)
    ]
    assert_allclose(theory.channel_errors(SYSTEM, ACTUAL, FORECAST, horizon=horizon), expected)


def test_variation():
    w, T = disturbances(ACTUAL), len(ACTUAL)
    expected = sum(max(np.linalg.norm(w[t] - w[t + T - s]) for t in range(s)) for s in range(1, T))
    assert theory.variation(SYSTEM, ACTUAL) == pytest.approx(expected)
    assert theory.variation(SYSTEM, np.ones((9, 2))) == theory.variation(SYSTEM, ACTUAL[:1]) == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: theory.prediction_error("plant", ACTUAL, FORECAST), "LinearSystem"),
        (lambda: theory.prediction_error(SYSTEM, ACTUAL, FORECAST[:, :1]), "forecast has shape"),
        (lambda: theory.prediction_error(SYSTEM, ACTUAL, FORECAST, horizon=0), "horizon"),
        (lambda: theory.variation(SYSTEM, np.zeros((200_001, 2))), "at most 200,000"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(tm.TrustMPCError, match=cause):
        call()
