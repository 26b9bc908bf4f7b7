import math

import numpy as np
import pytest

import trustmpc as tm

SYSTEM = tm.LinearSystem(A=1, B=1, Q=1, R=1)
ACTUAL, NOISE = np.random.default_rng(0).normal(size=(2, 1500))


def test_each_run_is_the_backtest_that_its_name_says():
    forecast, settings = ACTUAL + NOISE, {"horizon": 6, "period": 5, "slack": 0.2, "allowance": 3}
    study = tm.study(SYSTEM, ACTUAL, forecast, x0=2, **settings)
    expected = {
        "adaptive": (tm.Adaptive(SYSTEM, **settings), forecast),
        "self-tuning": (tm.SelfTuning(SYSTEM, 6), forecast),
        "mpc": (tm.MPC(SYSTEM, 6), forecast),
        "lqr": (tm.LQR(SYSTEM), forecast),
        "adaptive-no-forecast": (tm.Adaptive(SYSTEM, **settings), None),
        "adaptive-no-guard": (tm.Adaptive(SYSTEM, 6, 5, None), forecast),
    }
    cost = {name: tm.backtest(c, ACTUAL, f, x0=2).cost for name, (c, f) in expected.items()}
    assert [(name, score.cost) for name, score in study.scores.items()] == list(cost.items())
    saved, lead = cost["lqr"] - cost["adaptive"], study.scores["adaptive"]
    assert lead.saving == pytest.approx(saved / cost["lqr"])
    assert lead.share_of_possible == pytest.approx(saved / (cost["lqr"] - study.optimal_cost))
    assert study.forecast_worth.saving == pytest.approx(
        1 - cost["adaptive"] / cost["adaptive-no-forecast"]
    )
    assert study.guard.cost == cost["adaptive"] - cost["adaptive-no-guard"]
    assert study.guard.worst_ratio == pytest.approx(study.run.worst_ratio_to(study.runs["lqr"]))


def test_a_useless_forecast_gets_no_credit_for_what_the_past_predicts():
    study = tm.study(SYSTEM, np.cumsum(ACTUAL), NOISE)
    assert study.scores["adaptive"].saving > 0.5
    assert abs(study.forecast_worth.saving) < 0.01


@pytest.mark.parametrize("slack", [0.1, None])
def test_savings_are_against_the_users_baseline(slack):
    present = tm.Confident(SYSTEM, 0.2)
    study = tm.study(SYSTEM, ACTUAL, ACTUAL, baseline=present, slack=slack)
    assert study.scores["baseline"].cost == tm.backtest(present, ACTUAL, ACTUAL).cost
    assert study.scores["baseline"].saving == 0 > study.scores["lqr"].saving
    assert study.guard.worst_ratio <= 1.1 if slack else study.guard is None


def test_the_worst_ratio_leaves_out_a_terminal_cost_that_the_bound_does_not_cover():
    forecast = np.r_[ACTUAL[:-1], ACTUAL[-1] + 5]
    study = tm.study(SYSTEM.replace(Qf=1e9), ACTUAL, forecast)
    assert study.run.worst_ratio_to(study.runs["lqr"]) > 1.1 >= study.guard.worst_ratio
    assert not study.guard.includes_terminal_cost


def test_nothing_to_save_gives_no_share():
    score = tm.study(SYSTEM, np.zeros(30), np.zeros(30)).scores["adaptive"]
    assert score.cost == 0 and math.isnan(score.saving) and math.isnan(score.share_of_possible)


def test_progress_rises_to_the_end():
    shares = []
    tm.study(SYSTEM, np.tile(ACTUAL, 3), progress=lambda doing, share: shares.append(share))
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1) and len(shares) > 10


def test_runs_that_cannot_be_compared_are_refused():
    one, other = (tm.backtest(tm.LQR(SYSTEM), actual) for actual in (ACTUAL, NOISE))
    with pytest.raises(tm.TrustMPCError, match="different actuals"):
        tm.Study({"a": one, "b": other})
    with pytest.raises(tm.TrustMPCError, match="baseline is 'b'"):
        tm.Study({"a": one}, "b")
    with pytest.raises(tm.TrustMPCError, match="map names to runs"):
        tm.Study([one])
