import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from benchmarks.mixtures import hover_winds


def assert_disentangled_is_cheapest(scenarios):
    costs = [
        [
            tm.backtest(build(s.system), s.actual, s.forecast).cost
            for build in (tm.Disentangled, tm.LQR, tm.MPC, tm.SelfTuning)
        ]
        for s in scenarios
    ]
    ours, *theirs = np.median(costs, axis=0)
    assert ours < min(theirs)


def test_the_drone_is_disturbed_by_its_path_wind_and_rain():
    scenario, t = tm.scenarios.drone(noise=0), np.arange(241)
    angle = np.pi * t / 120
    path = 2.5 * np.c_[np.cos(angle), np.sin(angle)]
    path += 1.5 * np.c_[np.cos(5 * angle), -np.sin(5 * angle)]
    y = np.pad(path, [(0, 0), (0, 2)])
    wind = np.outer(np.sin(60 * t[:-1] / 999), [0.8, 1.6, 1.25, 0.75]) / 8
    w = y[:-1] @ scenario.system.A.T - y[1:] + wind
    assert_allclose(scenario.actual @ scenario.system.E.T, w, atol=1e-12)


@pytest.mark.parametrize("noise", [0.25, 1, 4])
def test_disentangled_flies_the_drone_cheapest(noise):
    assert_disentangled_is_cheapest(tm.scenarios.drone(noise=noise, seed=s) for s in range(11))


def test_disentangled_flies_cheapest_in_measured_wind(shared):
    winds = hover_winds(shared("data/drone_wind.csv"))
    assert_disentangled_is_cheapest(
        tm.scenarios.drone(steps=600, wind=wind, seed=seed) for wind in winds for seed in range(3)
    )


def test_measured_wind_is_forecast_from_its_past_only():
    scenario = tm.scenarios.drone(steps=5, wind=np.arange(9))
    assert_array_equal(scenario.actual[:, 2], range(5))
    assert_array_equal(scenario.forecast[:, :, 2].T, np.tile([np.nan, 0, 1, 2, 3], (24, 1)))
    assert_array_equal(scenario.forecast[1, :4, :2], scenario.actual[1:, :2])
    with pytest.raises(tm.TrustMPCError, match="steps=9"):
        tm.scenarios.drone(wind=np.arange(9))


def test_the_feeder_sums_the_lines_that_two_buses_share():
    B = tm.scenarios.voltage().system.B
    assert_array_equal(B[0], 2)
    assert_array_equal(B[8], [2, 4, 8, 4, 12, 8, 4, 4, 20, 12])


def test_trust_moves_from_solar_to_wind_on_the_feeder():
    scenarios = [tm.scenarios.voltage(seed=seed) for seed in range(9)]
    trusts = [tm.backtest(tm.Disentangled(s.system), s.actual, s.forecast).trust for s in scenarios]
    assert_allclose(np.median(trusts, axis=0)[[99, 199]], [[1, 0, 0], [0, 1, 0]], atol=0.2)
    assert_disentangled_is_cheapest(scenarios)
