"""Backtests on a plant that differs from the model, and the two examples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import trustmpc as tm
from benchmarks.outputs import column_rows, house_rows
from tests.outputs.plants import channels, output_plant
from trustmpc.evaluation.mismatch import with_actuator


def test_noise_follows_the_seed_and_the_true_plant():
    system, actual = output_plant(0), channels(0, 500)
    noisy = system.replace(noise=[0.1, 0.4])
    runs = [tm.backtest(tm.LQR(system), actual, plant=noisy, seed=seed) for seed in (0, 0, 1)]
    assert runs[0].cost == runs[1].cost != runs[2].cost
    assert_allclose(runs[0].history.noise.std(axis=0), [0.1, 0.4], rtol=0.1)


def test_the_true_plants_further_channels_act_but_are_not_told():
    system, actual = output_plant(0), channels(0, 30)
    plant = system.replace(E=np.hstack([system.stated("E")] * 2))
    run = tm.backtest(
        tm.FixedGain(system, 0), np.hstack([actual, actual]), None, np.zeros(3), plant=plant
    )
    assert_allclose(run.outputs, tm.backtest(run.controller, 2 * actual, x0=np.zeros(3)).outputs)
    assert_array_equal(run.history.actual, actual)


@pytest.mark.parametrize(
    "system", [tm.LinearSystem(0.8, 1, 1, 1), tm.OutputSystem(0.8, 1, 1, 1, 1)]
)
def test_an_actuator_adds_its_gain_lag_and_dead_time(system):
    plant, kept = with_actuator(system, gain=1.3, lag=2, delay=3), np.exp(-1 / 2)
    run = tm.backtest(tm.FixedGain(system, 0, offset=1), np.zeros(20), plant=plant)
    acting = lfilter([0, 0, 0, 1.3 * (1 - kept)], [1, -kept], np.ones(21))
    assert_allclose(run.outputs[:, 0], lfilter([0, 1], [1, -0.8], acting), atol=1e-12)


def test_robustness_has_a_row_for_each_plant():
    system, actual = output_plant(4, noise=0.05), channels(0, 100)
    table = tm.robustness(tm.MPC(system), actual, actual, gains=[1, 1.2], lags=0, delays=range(2))
    assert table[["gain", "delay"]].to_numpy().tolist() == [[1, 0], [1, 1], [1.2, 0], [1.2, 1]]
    assert table.cost[0] == pytest.approx(tm.backtest(tm.MPC(system), actual, actual).cost)
    assert table.baseline_cost[0] == pytest.approx(tm.backtest(tm.LQR(system), actual).cost)


def test_money_energy_and_discomfort_are_told_apart():
    room = tm.OutputSystem(0, 1, 1, Q=1, R=1, y_min=3, dt="30min", measured=False)
    times = pd.date_range("2024-01-01", periods=4, freq="30min")
    price = pd.Series([4.0, 3, 2, 1], times[::-1])
    run = tm.backtest(
        tm.FixedGain(room, 0, offset=2), pd.Series([0, 0, 0, 1.0], times), price=price
    )
    assert (run.money, run.energy, run.discomfort) == (20, [4], [1.5])
    assert run.history.price.ravel().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"price": [1, 2, 3]}, r"price has shape \(3,\)"),
        ({"price": np.full((5, 2), np.nan)}, "price.* is NaN"),
        ({"plant": tm.LinearSystem(1, 1, 1, 1)}, "plant has 1 input"),
        ({"x0": np.zeros(4)}, r"x0 has shape \(4,\) but must have shape \(3,\)"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(tm.TrustMPCError, match=message):
        tm.backtest(tm.LQR(output_plant(0)), np.zeros((5, 2)), **options)


def test_the_house_beats_pi_in_error_and_in_money(shared):
    weather = pd.read_csv(shared("data/weather_vermont_2018.csv"))[["temp_c", "ghi"]].to_numpy()
    pi, steady, thrifty = house_rows(weather[: 60 * 24])[1:]
    assert abs(steady["offset"]) < 0.02
    assert steady["error"] < pi["error"] and steady["travel"] <= pi["travel"]
    assert thrifty["bill"] < 0.82 * pi["bill"] and thrifty["discomfort"] < 0.1


def test_the_column_beats_pi_on_plants_that_differ_from_its_model():
    for row in column_rows():
        assert row["MPC over PI"] < 0.5 and row["largest move"] <= 0.05


@pytest.mark.parametrize("noise", [None, 0.0, 0.05])
@pytest.mark.parametrize("error", [0.2, 1.0, np.nan])
def test_prices_do_not_drive_adaptive_through_its_limits(noise, error):
    rng, hours = np.random.default_rng(0), np.arange(800)
    outdoor = 5 + 4 * np.sin(hours / 3.82) + lfilter([0.3], [1, -0.9], rng.normal(size=800))
    forecast = outdoor + lfilter([error], [1, -0.7], rng.normal(size=800))
    house = {"A": 0.9, "B": 0.5, "E": 0.1, "Q": 2e-3, "R": 2e-5, "reference": 21.5, "u_min": 0}
    if noise is None:
        system = tm.LinearSystem(**house, x_min=20, x_max=23, steady_input=True)
    else:
        system = tm.OutputSystem(**house, C=1, noise=noise, y_min=20, y_max=23)
    record = {"x0": [21.5], "price": np.where(hours % 24 >= 17, 0.3, 0.1)}
    run = tm.backtest(tm.Adaptive(system, period=24), outdoor, forecast, **record)
    assert run.violations <= 0.03 * len(hours)
    assert run.money < 0.9 * tm.backtest(tm.LQR(system), outdoor, **record).money
