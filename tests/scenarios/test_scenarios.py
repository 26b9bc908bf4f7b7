import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trustmpc import TrustMPCError, scenarios
from trustmpc.evaluation.optimum import hindsight_optimum

NAMES = [
    "tracking",
    "ev_charging",
    "storage",
    "improving_forecast",
    "white_noise",
    "mixed_channels",
]


def optimal_and_lqr_cost(scenario):
    system, x, cost = scenario.system, np.zeros(scenario.system.n), 0.0
    for w in scenario.actual:
        u = -system.K @ x
        cost += x @ system.Q @ x + u @ system.R @ u
        x = system.A @ x + system.B @ u + w
    return hindsight_optimum(system, scenario.actual, 0).cost, cost + x @ system.P @ x


@pytest.mark.parametrize(
    ("weight", "costs"),
    [(0, (0.0335256, 18.9164)), (0.01, (0.796350, 53.6845)), (1, (43.0879, 334.786))],
)
def test_tracking_gives_the_reference_costs(weight, costs):
    assert_allclose(optimal_and_lqr_cost(scenarios.tracking(input_weight=weight)), costs, rtol=5e-6)


def test_ev_charging_gives_the_reference_costs():
    optimal, lqr = optimal_and_lqr_cost(scenarios.ev_charging())
    assert_allclose([optimal, lqr / optimal], [4613.85, 12.91604], rtol=2e-6)


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_fixes_the_data(name):
    make = getattr(scenarios, name)
    first, again, other = (make(steps=30, seed=seed) for seed in (1, 1, 2))
    assert first.actual.shape == first.forecast.shape == (30, first.system.k)
    assert_array_equal([first.actual, first.forecast], [again.actual, again.forecast])
    assert not np.array_equal(first.forecast, other.forecast)
    with pytest.raises(TrustMPCError, match="steps"):
        make(steps=0)
    with pytest.raises(TrustMPCError, match="noise"):
        make(noise=np.nan)


@pytest.mark.parametrize(("kind", "moments"), [("gaussian", (0, 2)), ("binomial", (10, 10**0.5))])
def test_noise_has_the_stated_mean_and_spread(kind, moments):
    scenario = scenarios.ev_charging(steps=2000, noise=2, noise_kind=kind)
    errors = scenario.forecast - scenario.actual
    assert_allclose([errors.mean(), errors.std()], moments, atol=0.06)


def test_the_storage_forecast_is_good_then_biased_then_broken():
    scenario = scenarios.storage()
    errors = (scenario.forecast - scenario.actual).reshape(3, -1)
    assert_allclose(errors.mean(axis=1), [0, 100, 0], atol=5)
    assert_allclose(errors[:2].std(axis=1), 10, rtol=0.2)
    assert errors[2].std() > scenario.actual.std()


def test_the_improving_forecast_improves_after_a_quarter():
    scenario = scenarios.improving_forecast()
    errors = abs(scenario.forecast - scenario.actual)
    assert_allclose([errors[:100].max(), errors[100:].max()], [2, 0.02], rtol=0.1)
