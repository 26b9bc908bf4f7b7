"""`backtest` and `compare` as users call them."""

import math

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from tests.builders import advance, drive, random_plant, random_series
from trustmpc.compiled.chunks import CHUNK
from trustmpc.evaluation.backtest import replay

SYSTEM = random_plant(1)
SCALAR = tm.LinearSystem(A=1, B=1, Q=1, R=1)
ACTUAL, FORECAST = random_series(2, SYSTEM, steps=30)
X0 = np.array([1.0, -0.5, 0.2])
HOURS = pd.date_range("2024-01-01", periods=30, freq="h")


@pytest.mark.parametrize("Qf", [None, 0, 100, [3, 0, 0.1]], ids=str)
@pytest.mark.parametrize(("steps", "x0"), [(1, X0), (30, X0), (30, None)])
def test_the_cost_follows_its_definition_and_the_optimum_is_cvxpys(Qf, steps, x0):
    system = SYSTEM.replace(Qf=Qf)
    run = tm.backtest(tm.SelfTuning(system), ACTUAL[:steps], FORECAST[:steps], x0)
    x, u = cp.Variable((steps + 1, 3)), cp.Variable((steps, 2))
    cost = cp.quad_form(x[-1], system.Qf) + sum(
        cp.sum_squares(z @ np.linalg.cholesky(weight))
        for z, weight in ((x[:-1], system.Q), (u, system.R))
    )
    w = (ACTUAL[:steps] - system.nominal) @ system.E.T
    dynamics = [
        x[0] == (0 if x0 is None else x0),
        x[1:] == x[:-1] @ system.A.T + u @ system.B.T + w,
    ]
    optimum = cp.Problem(cp.Minimize(cost), dynamics).solve(cp.CLARABEL)
    x.value, u.value = run.states, run.inputs
    assert all(equation.value(1e-10) for equation in dynamics)
    assert_allclose([run.cost, run.optimal_cost], [cost.value, optimum], rtol=1e-7)
    assert run.ratio == pytest.approx(cost.value / optimum)


def test_a_run_has_the_documented_shapes():
    run = tm.backtest(tm.Confident(SYSTEM, 0.25), ACTUAL, FORECAST)
    shapes = [array.shape for array in (run.states, run.inputs, run.trust, run.stage_costs)]
    assert shapes == [(31, 3), (30, 2), (30, 2), (31,)]
    assert_allclose(run.corrected_forecast, 0.25 * FORECAST + 0.75 * SYSTEM.nominal)
    assert_array_equal(run.steps_with(tm.Status.FORECAST_SHORT), np.arange(30) > 6)


@pytest.mark.parametrize("rows", [1, 4, 9])
def test_forecasts_by_issue_time_reach_the_controller_as_they_were_issued(rows):
    issued = np.random.default_rng(0).normal(size=(30, rows, 2))
    issued[7], issued[11, 0, 1] = np.nan, np.inf
    run = tm.backtest(tm.SelfTuning(SYSTEM, 4), ACTUAL, issued, X0)
    controller, x = tm.SelfTuning(SYSTEM, 4), X0
    for t in range(30):
        u = controller.step(x, issued[t, : 30 - t])
        assert_allclose(run.inputs[t], u, atol=1e-10)
        x = advance(SYSTEM, x, u, ACTUAL[t])


def test_a_series_equals_its_own_windows_by_issue_time():
    forecast = FORECAST[:, 0]
    windows = np.lib.stride_tricks.sliding_window_view(np.append(forecast, [9.0] * 3), 4)
    expected = tm.backtest(tm.SelfTuning(SCALAR, 4), ACTUAL[:, 0], forecast).inputs
    for issued in (windows, windows[..., None]):
        run = tm.backtest(tm.SelfTuning(SCALAR, 4), ACTUAL[:, 0], issued)
        assert_array_equal(run.inputs, expected)


@pytest.mark.parametrize("forecast", [None, [], np.full((30, 2), np.nan), np.empty((30, 0, 2))])
def test_no_advice_makes_mpc_lqr(forecast):
    run = tm.backtest(tm.MPC(SYSTEM), ACTUAL, forecast)
    assert_array_equal(run.inputs, tm.backtest(tm.LQR(SYSTEM), ACTUAL).inputs)
    assert run.steps_with(tm.Status.FORECAST_MISSING).all()


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.masked_invalid,
        lambda a: np.where(np.isnan(a), None, a).tolist(),
        lambda a: pd.DataFrame(a, HOURS, ["load", "sun"]),
    ],
)
def test_lists_and_tables_give_the_same_run(convert):
    forecast = FORECAST.copy()
    forecast[4, 1] = np.nan
    expected = tm.backtest(tm.SelfTuning(SYSTEM), ACTUAL, forecast, X0)
    run = tm.backtest(tm.SelfTuning(SYSTEM), convert(ACTUAL), convert(forecast), pd.Series(X0))
    assert_array_equal(run.inputs, expected.inputs)


def test_one_channel_may_be_flat():
    expected = tm.backtest(tm.MPC(SCALAR), [[1.0], [2.0]], [[1.0], [np.nan]], [3.0]).cost
    for convert in (list, tuple, pd.Series, lambda values: pd.Series(values, dtype="Int64")):
        assert tm.backtest(tm.MPC(SCALAR), convert([1, 2]), convert([1, None]), 3).cost == expected


def test_tables_whose_labels_disagree_are_not_paired_by_position():
    actual, forecast = (pd.DataFrame(a, HOURS, ["load", "sun"]) for a in (ACTUAL, FORECAST))
    expected = tm.backtest(tm.MPC(SYSTEM), ACTUAL, FORECAST).cost
    for muddled in (forecast[["sun", "load"]], forecast[::-1]):
        assert tm.backtest(tm.MPC(SYSTEM), actual, muddled).cost == expected
    for unrelated in (forecast.add_suffix(" forecast"), forecast.reset_index(drop=True)):
        assert tm.backtest(tm.MPC(SYSTEM), actual, unrelated).cost == expected
    in_berlin = forecast.tz_localize("UTC").tz_convert("Europe/Berlin")
    assert tm.backtest(tm.MPC(SYSTEM), actual.tz_localize("UTC"), in_berlin).cost == expected


def test_later_changes_to_the_callers_arrays_do_not_reach_the_run():
    given = [ACTUAL.copy(), FORECAST.copy(), X0.copy()]
    run = tm.backtest(tm.MPC(SYSTEM), *given)
    for array, original in zip(given, (ACTUAL, FORECAST, X0), strict=True):
        assert_array_equal(array, original)
        array[:] = 0.0
    assert run.ratio == tm.backtest(tm.MPC(SYSTEM), ACTUAL, FORECAST, X0).ratio


@pytest.mark.parametrize(
    "options", [{}, {"reference": 21.3, "A": 0.7, "drift": 21.3 * 0.3}], ids=str
)
def test_a_zero_optimum_gives_no_false_ratio(options):
    system, rest = SCALAR.replace(**options), np.zeros(10)
    assert tm.backtest(tm.SelfTuning(system), rest, rest).ratio == 1.0
    assert tm.backtest(tm.MPC(system), rest, rest + 1e-3).ratio == math.inf


@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e9, 1e100])
def test_the_ratio_does_not_depend_on_the_units(unit):
    expected = tm.backtest(tm.LQR(SCALAR), ACTUAL[:, 0]).ratio
    assert tm.backtest(tm.LQR(SCALAR), unit * ACTUAL[:, 0]).ratio == pytest.approx(expected)


def test_an_optimum_that_overflows_gives_no_ratio():
    assert math.isnan(tm.backtest(tm.LQR(SCALAR), 1e200 * ACTUAL[:, 0]).ratio)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"actual": ACTUAL[:, :1]}, r"actual has shape \(30, 1\)"),
        ({"actual": ACTUAL.T}, r"actual has shape \(2, 30\)"),
        ({"actual": np.empty((0, 2))}, "actual is empty"),
        ({"actual": np.where(ACTUAL[3, 1] == ACTUAL, np.nan, ACTUAL)}, r"actual\[3, 1\] is NaN"),
        ({"actual": ACTUAL.astype(str)}, "actual has text"),
        ({"actual": None}, "actual"),
        ({"forecast": FORECAST[:, :1]}, "forecast has shape"),
        ({"forecast": np.zeros((31, 2))}, "forecast has shape"),
        ({"forecast": np.zeros((30, 2, 4))}, "forecast has shape"),
        ({"forecast": 1.0}, "forecast has shape"),
        ({"x0": [1, 2]}, "x0 has shape"),
        ({"x0": [1, np.inf, 2]}, "x0.* is infinite"),
        ({"reference": np.zeros((7, 3))}, "reference has 7 rows"),
        ({"reference": np.zeros((0, 3))}, "reference has 0 rows"),
        ({"controller": tm.MPC}, "not a controller"),
        ({"controller": SYSTEM}, "not a controller"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    good = {"controller": tm.MPC(SYSTEM), "actual": ACTUAL, "forecast": FORECAST}
    with pytest.raises(tm.TrustMPCError, match=cause):
        tm.backtest(**(good | arguments))


def test_a_long_run_is_seamless_and_its_controller_goes_on_live():
    actual, forecast = random_series(3, SYSTEM, steps=CHUNK + 60)
    expected, _ = drive(tm.SelfTuning(SYSTEM, 1), actual, forecast, X0)
    run = tm.backtest(tm.SelfTuning(SYSTEM, 1), actual[:-10], forecast[:-10], X0)
    live, _ = drive(run.controller, actual, forecast, run.states[-1], start=CHUNK + 50)
    assert_allclose(np.vstack([run.inputs, live]), expected, atol=1e-9)
    reported = []
    replay(tm.LQR(SYSTEM), run.history, reported.append)
    assert reported == [CHUNK, 50]


class OneStepAhead:
    """MPC with horizon 1, as a user would write it."""

    horizon, trust = 1, 1.0

    def __init__(self, system):
        self.system, self.calls = system, 0

    def reset(self):
        self.calls = 0

    def step(self, x, forecast):
        system, self.calls = self.system, self.calls + 1
        (row,) = forecast - system.nominal
        return -system.K @ x - np.linalg.solve(system.M, system.B.T @ system.P @ system.E @ row)


def test_a_plain_python_controller_backtests_on_a_reset_copy():
    mine = OneStepAhead(SYSTEM)
    mine.calls = 7
    run, expected = (tm.backtest(c, ACTUAL, FORECAST, X0) for c in (mine, tm.MPC(SYSTEM, 1)))
    assert_allclose(run.inputs, expected.inputs, atol=1e-10)
    assert_array_equal(run.trust, expected.trust)
    assert (mine.calls, type(run.controller), run.controller.calls) == (7, OneStepAhead, 30)


def test_a_plain_controllers_mistakes_are_not_hidden():
    mine = OneStepAhead(SYSTEM)
    with pytest.raises(TypeError, match="NoneType"):
        tm.backtest(mine, ACTUAL, forecast=None)
    mine.step = lambda x, forecast: np.zeros(5)
    with pytest.raises(tm.TrustMPCError, match="result of step has shape"):
        tm.backtest(mine, ACTUAL)
    mine.step = lambda x, forecast: np.full(2, np.nan)
    run = tm.backtest(mine, ACTUAL)
    assert run.steps_with(tm.Status.ADVICE_FAILED).all()
    assert run.cost == tm.backtest(tm.LQR(SYSTEM), ACTUAL).cost


def test_compare_holds_a_row_for_each_backtest():
    controllers = [tm.LQR(SYSTEM), tm.MPC(SYSTEM, 2), tm.MPC(random_plant(1)), OneStepAhead(SYSTEM)]
    table = tm.compare(iter(controllers), ACTUAL, FORECAST, X0)
    assert list(table.index) == ["LQR", "MPC 1", "MPC 2", "OneStepAhead"]
    for controller, row in zip(controllers, table.itertuples(), strict=True):
        run = tm.backtest(controller, ACTUAL, FORECAST, X0)
        assert (row.cost, row.optimal_cost, row.ratio) == (run.cost, run.optimal_cost, run.ratio)
        assert (row.excess, row.violations) == (run.cost - run.optimal_cost, 0)
    assert list(tm.compare({"mine": controllers[0]}, ACTUAL).index) == ["mine"]


@pytest.mark.parametrize(
    ("controllers", "cause"),
    [
        (lambda: [], "nothing to compare"),
        (lambda: tm.LQR(SYSTEM), "list"),
        (lambda: [tm.LQR(SYSTEM), tm.LQR(SYSTEM.replace(Qf=1))], "different plants"),
        (lambda: [tm.LQR(SYSTEM.replace(u_max=1)), tm.LQR(SYSTEM)], "different plants"),
    ],
)
def test_compare_refuses_what_cannot_be_compared(controllers, cause):
    with pytest.raises(tm.TrustMPCError, match=cause):
        tm.compare(controllers(), ACTUAL)


def test_violations_count_the_steps_that_end_outside_the_limits():
    system = tm.LinearSystem(A=0, B=1, Q=1, R=1, x_min=0, x_max=[5, 1])
    assert tm.backtest(tm.LQR(system), [2, 2, 1, 6, -1, 0]).violations == 3
    assert tm.backtest(tm.LQR(system), [0, -1e-17, 1]).violations == 0


def test_the_worst_ratio_to_a_baseline_is_over_all_steps():
    mpc, lqr = (tm.backtest(c(SYSTEM), ACTUAL, FORECAST, X0) for c in (tm.MPC, tm.LQR))
    ratios = np.cumsum(mpc.stage_costs) / np.cumsum(lqr.stage_costs)
    assert mpc.worst_ratio_to(lqr) == pytest.approx(ratios.max())


def test_a_whole_scenario_is_told_to_be_taken_apart():
    case = tm.scenarios.white_noise()
    with pytest.raises(tm.TrustMPCError, match=r"its \.actual"):
        tm.backtest(tm.LQR(case.system), case)
