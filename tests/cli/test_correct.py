import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import trustmpc as tm
from trustmpc import correct
from trustmpc.cli.app import app

STEPS = 600
TIMES = pd.date_range("2024-03-20", periods=STEPS, freq="h", tz="UTC")
WEATHER, ERROR, NOISE = np.random.default_rng(0).normal(size=(3, STEPS))
LOAD = np.round(100 + 20 * np.sin(np.arange(STEPS) * np.pi / 12) + 5 * WEATHER, 3)
GOOD, USELESS = np.round(LOAD + 10 + ERROR, 3), np.round(100 + 20 * NOISE, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(options="", command="correct", **columns):
    pd.DataFrame({"time": TIMES, **columns}).to_csv("d.csv", index=False)
    result = CliRunner().invoke(app, [command, "d.csv", *options.split()])
    assert result.exit_code == 0, result.stderr
    if "--json" in options:
        return json.loads(result.stdout, parse_constant=pytest.fail)
    return " ".join(result.stdout.split())


def test_the_errors_are_those_of_the_library_and_of_the_simple_rules():
    (found,) = run("--json --horizon 3", actual=LOAD, forecast=GOOD)["channels"]
    ours, unaided = (correct(LOAD, f, 3, 24, lower=0).error for f in (GOOD, None))
    assert found["saving"] == pytest.approx(1 - ours / unaided)
    by_lead = found["errors_by_lead"]
    assert by_lead["last_value"] == pytest.approx(
        [np.abs(LOAD[lead:] - LOAD[:-lead]).mean() for lead in (1, 2, 3)]
    )
    assert by_lead["last_period"][0] == pytest.approx(np.abs(LOAD[24:] - LOAD[:-24]).mean())
    as_it_is = found["sources"]["forecast"]["errors_by_lead"][0]
    assert as_it_is == pytest.approx(np.abs(GOOD - LOAD).mean())


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"forecast": GOOD}, "Lowers the error by"),
        ({"forecast_a": GOOD, "forecast_b": USELESS}, "forecast_a adds most to the others"),
        ({"forecast": np.where(np.arange(STEPS) < 300, GOOD, np.nan)}, "where it has a value."),
        ({}, "Past actuals alone predict actual"),
    ],
)
def test_the_words_and_the_page_agree(columns, said):
    assert said in run("--report r.html", actual=LOAD, **columns)
    assert said in Path("r.html").read_text("utf-8")


def test_a_useless_forecast_is_not_praised_for_what_the_past_predicts():
    said = run(actual=LOAD, forecast=USELESS)
    assert "worth: Adds next to nothing" in said or "worth: Raises the error" in said


def test_the_predictions_read_back_as_forecasts_by_issue_time():
    run("--out c.csv --horizon 4", actual=LOAD, forecast=GOOD)
    expected = correct(LOAD, GOOD, 4, 24, quantiles=(0.1, 0.9), lower=0)
    rows = pd.read_csv("c.csv").query("lead == 4")
    assert rows["corrected_p90"].to_numpy() == pytest.approx(expected.quantiles[1, :-3, 3, 0])
    series = tm.read_series("c.csv", forecast="corrected", horizon=4)
    assert series.sources["corrected"][:-3] == pytest.approx(expected.mean[:-3])


def test_solar_power_is_never_predicted_below_zero():
    solar = np.maximum(LOAD - 100, 0)
    for options, dips in (("", False), ("--lower -inf", True)):
        run(f"--out c.csv {options}", actual=solar, forecast=np.maximum(GOOD - 110, 0))
        assert (pd.read_csv("c.csv")["corrected_p10"].min() < 0) == dips


def test_each_channel_is_judged_in_its_own_unit_on_measured_actuals():
    gappy = np.where(np.arange(STEPS) % 7 == 3, np.nan, LOAD)
    columns = {"a": gappy, "a_forecast": LOAD + 1, "b": 1000 * LOAD, "b_forecast": 1000 * LOAD + 5}
    a, b = run("--json", **columns)["channels"]
    errors = [source["error"] for channel in (a, b) for source in channel["sources"].values()]
    assert errors == pytest.approx([1, 5])


def test_a_backtest_makes_the_same_comparison():
    columns = {"actual": LOAD, "forecast_a": GOOD, "forecast_b": USELESS}
    (alone,) = run("--json --lower -inf", **columns)["channels"]
    (within,) = run("--json", "backtest", **columns)["worth"]
    assert (within["errors"], within["sources"]) == (alone["errors"], alone["sources"])
    assert within["sources"]["forecast_a"]["weight"] > 0.9
    run("--report r.html", "backtest", **columns)
    assert "Repeating the last value" in Path("r.html").read_text("utf-8")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("command", ["correct", "backtest"])
@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ("--horizon 1", {"actual": LOAD, "forecast": GOOD}),
        ("", {"actual": LOAD[:3], "forecast": GOOD[:3]}),
        ("--period 24", {"actual": LOAD[:9], "forecast_a": GOOD[:9], "forecast_b": LOAD[:9]}),
        ("", {"actual": np.zeros(50), "forecast": np.zeros(50)}),
        ("", {"actual": LOAD, "forecast": LOAD}),
        ("--forecast corrected --forecast b", {"actual": LOAD, "corrected": GOOD, "b": USELESS}),
    ],
)
def test_data_at_the_edges_gets_an_answer(command, options, columns):
    pd.DataFrame(columns).to_csv("undated.csv", index=False)
    arguments = [command, "undated.csv", "--out", "c.csv", *options.split()]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.stderr
    assert not re.search(r"\b(nan|inf)\b", result.stdout.replace("-inf allows", ""))


def test_too_many_predictions_are_refused_before_any_work():
    pd.DataFrame({"actual": np.tile(LOAD, 5)}).to_csv("long.csv", index=False)
    result = CliRunner().invoke(app, ["correct", "long.csv", "--horizon", "9000", "--out", "c.csv"])
    assert result.exit_code == 1 and "27,000,000 predictions" in result.stderr


@pytest.mark.parametrize("origin", ["6", "06:00"])
def test_an_origin_is_scored_beside_the_plain_mean(origin):
    sources = {"forecast_a": GOOD, "forecast_b": USELESS}
    answer = run(f"--json --origin {origin} --out out.csv", actual=LOAD, **sources)
    errors = answer["channels"][0]["errors"]
    assert answer["settings"]["origin"] == 6
    ours = correct(LOAD, sources, 24, 24, origin=6, lower=0).error
    assert errors["corrected"] == pytest.approx(ours)
    assert errors["plain_mean"] == pytest.approx(np.abs((GOOD + USELESS) / 2 - LOAD)[6:].mean())
    assert set(pd.to_datetime(pd.read_csv("out.csv").cutoff).dt.hour) == {5}
    page = run(f"--origin {origin} --report out.html", actual=LOAD, **sources)
    assert "Plain mean of the sources" in page and "first at 2024-03-20 06:00" in page


@pytest.mark.parametrize(
    ("zone", "options", "step"),
    [("+01:00", "", 12), ("-05:00", "", 12), (None, "--stamps end", 13)],
)
def test_an_origin_is_the_local_time_at_which_a_step_starts(zone, options, step):
    times = pd.date_range("2024-01-01", periods=STEPS, freq="h", tz=zone)
    answer = run(f"--json --origin 12:00 {options}", time=times, actual=LOAD)
    assert answer["settings"]["origin"] == step


@pytest.mark.parametrize("options", ["--origin 24", "--origin 06:30", "--origin 0 --period 0"])
def test_an_origin_that_is_no_step_of_the_period_is_refused(options):
    run(actual=LOAD)
    result = CliRunner().invoke(app, ["correct", "d.csv", *options.split()])
    assert result.exit_code == 1 and "--origin is" in result.stderr
