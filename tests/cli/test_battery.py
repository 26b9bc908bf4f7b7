import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import trustmpc as tm
from trustmpc.battery.demo import generated_home
from trustmpc.battery.study import recent_mean
from trustmpc.cli.app import app

ACTUAL, BUY, SELL, FORECAST = generated_home(20)
TIMES = pd.date_range("2024-03-20", periods=len(BUY), freq="h", name="time")
SITE = tm.battery.Battery(6, 3)
SIZE = ["--capacity", "6", "--power", "3"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRUSTMPC_DEBUG", raising=False)
    table = pd.DataFrame({"load_kwh": ACTUAL[:, 0], "solar_kwh": ACTUAL[:, 1], "price": BUY}, TIMES)
    table.to_csv("home.csv")
    return table


def run(*arguments):
    return CliRunner().invoke(app, ["battery", *arguments])


def summary(*arguments, file="home.csv"):
    result = run(file, *SIZE, "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_json_the_steps_and_the_saved_controller_match_a_backtest():
    found = summary("--sell", "0.05", "--published", "13:00", "--out", "s.csv", "--save", "s.tmpc")
    expected = tm.battery.backtest(tm.battery.Adaptive(SITE), ACTUAL, BUY, 0.05, published=13)
    net, bills = ACTUAL @ [1, -1], {name: c["bill"] for name, c in found["controllers"].items()}
    assert list(bills) == ["none", "self-consumption", "best-rule", "mpc", "adaptive"]
    assert bills["none"] == pytest.approx(net @ np.where(net > 0, BUY, 0.05))
    assert bills["adaptive"] == pytest.approx(expected.bill)
    assert found["optimal_bill"] == pytest.approx(expected.optimal_bill)
    assert sum(month["adaptive"] for month in found["months"].values()) == pytest.approx(
        expected.bill
    )
    assert found["guard"]["worst_loss"] < found["guard"]["bound"]
    assert pd.read_csv("s.csv").grid_kw.to_numpy() == pytest.approx(expected.grid)
    assert tm.load("s.tmpc").step(1.0, BUY, 0.05) == expected.controller.step(1.0, BUY, 0.05)


def test_several_capacities_are_each_backtested():
    sizes = summary("--capacity", "2")["sizes"]
    small = tm.battery.backtest(tm.battery.Adaptive(SITE.replace(capacity=2)), ACTUAL, BUY, 0)
    assert [size["capacity"] for size in sizes] == [2, 6]
    assert sizes[0]["adaptive"] == pytest.approx(small.bill)


def test_a_tariff_gives_the_whole_bill_and_is_saved_with_the_real_peaks(home, tmp_path):
    text = '[[buy]]\nprice = "spot + 0.1"\n[[demand]]\nprice = 9'
    (tmp_path / "mine.toml").write_text(f"fixed = 5\n{text}")
    home.rename(columns={"price": "spot"}).to_csv("spot.csv")
    found = summary("--tariff", "mine.toml", "--cost", "400", "--save", "s.tmpc", file="spot.csv")
    tariff, net = tm.battery.Tariff.read("mine.toml"), pd.Series(ACTUAL @ [1, -1], TIMES)
    controller = tm.battery.Adaptive(SITE, tariff=tariff)
    run = tm.battery.backtest(controller, pd.DataFrame(ACTUAL, TIMES), prices={"spot": BUY})
    before, after = (tariff.bill(g, {"spot": BUY}) for g in (net, pd.Series(run.grid, TIMES)))
    assert found["controllers"]["none"]["bill"] == pytest.approx(before.total.sum())
    assert found["controllers"]["adaptive"]["parts"] == pytest.approx(dict(after.sum()[:4]))
    # The data has 12 days of March and 8 of April, each month with a whole demand charge.
    saved = before - after
    yearly = saved.energy.sum() * 365 / 20 + 12 * np.average(
        saved.demand, weights=[12 / 31, 8 / 30]
    )
    assert found["saving_a_year"] == pytest.approx(yearly)
    assert found["payback_years"] == pytest.approx(6 * 400 / yearly)
    assert any("understated" in note for note in found["notes"])
    loaded = tm.load("s.tmpc")
    assert loaded.tariff == tariff
    assert loaded.peaks == pytest.approx((net["2024-04-01":].max(),))


def test_a_timer_takes_most_of_a_night_tariff():
    found = summary("--buy", "00:00=0.3,01:00=0.08,05:00=0.3", "--solar", "none")
    rule, bills = found["controllers"]["best-rule"], found["controllers"]
    assert (rule["rule"], rule["settings"]) == ("timer", {"hours": "01:00-05:00", "share": 1.0})
    assert rule["saving"] > 0.95 * bills["adaptive"]["saving"]
    assert found["added_a_year"] == pytest.approx(
        (rule["bill"] - bills["adaptive"]["bill"]) * 365 / 20
    )


def test_tariffs_by_sizes_are_the_single_answers():
    rows = summary("--capacity", "2", "--tariff", "night", "--tariff", "business")["sizes"]
    assert [(row["tariff"][:5], row["capacity"]) for row in rows] == [
        (name, size) for name in ("Night", "Busin") for size in (2, 6)
    ]
    alone = summary("--tariff", "business")
    assert rows[3] == alone["sizes"][0]
    assert alone["controllers"]["best-rule"]["rule"] == "peak-limit"


def test_modes_are_written_as_commands():
    summary("--modes", "normal,hold,charge", "--out", "s.csv")
    steps = pd.read_csv("s.csv")
    assert set(steps["mode"]) <= {"normal", "hold", "charge"}
    assert steps.power_kw.notna().equals(steps["mode"] == "charge")
    assert {"target_kwh", "import_cap_kw"} < set(steps)


def test_a_schedule_follows_the_clock_and_becomes_the_baseline(home):
    home[5:].to_csv("late.csv")
    found = summary("--charge", "23:00-02:00", file="late.csv")
    rows = [[6] * 4 if hour in (23, 0, 1) else [0, 0, 6, 6] for hour in TIMES.hour[5:29]]
    expected = tm.battery.backtest(tm.battery.Schedule(SITE, rows), ACTUAL[5:], BUY[5:], 0)
    assert found["controllers"]["schedule"]["bill"] == pytest.approx(expected.bill)
    assert found["guard"]["baseline"] == "schedule"


def test_a_gap_in_the_readings_is_not_billed(home):
    home.loc[TIMES[100:130], "load_kwh"] = np.nan
    home.to_csv("gap.csv")
    found, kept = summary(file="gap.csv"), np.r_[:100, 130 : len(BUY)]
    expected = tm.battery.backtest(tm.battery.SelfConsumption(SITE), ACTUAL[kept], BUY[kept], 0)
    assert found["controllers"]["self-consumption"]["bill"] == pytest.approx(expected.bill)
    assert found["optimal_bill"] == pytest.approx(expected.optimal_bill)


def test_the_report_opens_with_money_and_says_what_the_forecast_added(home, tmp_path):
    home.assign(solar_forecast_kwh=FORECAST[:, 1]).to_csv("<b>.csv")
    assert run("<b>.csv", *SIZE, "--report", "bill.html").exit_code == 0
    page = (tmp_path / "bill.html").read_text("utf-8")
    topics = ["a year", "simple rule", "could have been lost", "Without it", "bill by month"]
    topics += ["Months", "Monthly peaks", "day of the highest peak", "worst week"]
    assert sorted(topics, key=page.index) == topics
    assert "&lt;b&gt;.csv" in page


def test_the_demo_needs_no_file():
    assert "A battery of 10 kWh saves" in run("--demo").stdout


def test_the_mean_of_recent_days_was_known_a_horizon_before():
    steps = np.arange(20.0)[:, None]
    assert recent_mean(steps, 4, 4, 2)[[3, 4, 19], 0] == pytest.approx([np.nan, 0, 13], nan_ok=True)
    assert recent_mean(steps, 4, 5, 2)[19, 0] == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "or --demo"),
        (["home.csv"], "--capacity 10 --power 5"),
        (["home.csv", *SIZE, "--efficiency", "90"], "share up to 1"),
        (["home.csv", *SIZE, "--published", "1pm"], "such as 13:00"),
        (["home.csv", *SIZE, "--charge", "02:00"], "such as 23:30-05:30"),
        (["home.csv", *SIZE, "--tariff", "nite"], "one of business, flanders, night"),
        (["home.csv", *SIZE, "--tariff", "night", "--buy", "0.3"], "leave out --buy"),
        (["home.csv", *SIZE, "--tariff", "norway"], "spot"),
        (["home.csv", *SIZE, "--cost", "0"], "such as 500"),
        (["home.csv", *SIZE, "--out", "home.csv"], "one of the inputs"),
    ],
)
def test_errors_name_the_fix(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 1 and message in result.stderr


def test_selling_from_the_battery_is_pointed_out():
    def said(*prices):
        return " ".join(run("home.csv", *SIZE, "--out", "s.csv", *prices).stdout.split())

    assert "from the battery to the grid" not in said("--buy", "0.3", "--sell", "0.05")
    text, steps = said("--buy", "0=0.05,5=0.3", "--sell", "0.2"), pd.read_csv("s.csv")
    delivered = (steps.load_kw - steps.solar_kw - steps.grid_kw).clip(lower=0)
    sold = np.minimum(delivered, -steps.grid_kw).clip(lower=0).sum()
    assert f"sells {sold:.0f} kWh from the battery to the grid" in text


def test_the_answer_starts_with_what_was_read(home):
    home.assign(ev_kwh=0.5).to_csv("car.csv")
    text = " ".join(run("car.csv", *SIZE).stdout.split())
    assert text.startswith("- Read 480 steps") and "Not used: 'ev_kwh'" in text
    read = summary("--load", "load_kwh", "--load", "ev_kwh", file="car.csv")["read"]
    assert read["used_kwh"] == pytest.approx(ACTUAL[:, 0].sum() + 240)
    assert "absurd" in run("home.csv", *SIZE, "--load", "1000 * load_kwh").stderr


@pytest.mark.parametrize(("capacity", "power"), [(2, 0.8), (5, 5), (13.5, 2.5), (60, 11)])
def test_a_rating_in_watts_or_watt_hours_is_refused(capacity, power):
    size = {"--capacity": capacity, "--power": power, "--discharge-power": power}
    for wrong in size:
        words = [f"{flag}={value * (1000 if flag == wrong else 1)}" for flag, value in size.items()]
        result = run("home.csv", *words)
        assert result.exit_code and "not in W or Wh" in " ".join(result.stderr.split())


def test_a_repeated_option_is_refused():
    result = run("home.csv", *SIZE, "--buy", "0.3", "--buy", "0.2")
    assert result.exit_code and "--buy is given more than once" in result.stderr


def test_messages_name_the_flag_alone(home):
    home.drop(columns="price").to_csv("unpriced.csv")
    assert "give --buy as a price" in run("unpriced.csv", *SIZE).stderr


def test_a_tariff_may_not_convert_a_price_a_second_time(home, tmp_path):
    home.assign(price=1000 * BUY).rename(columns={"price": "spot (EUR/MWh)"}).to_csv("mwh.csv")
    (tmp_path / "mine.toml").write_text('buy = "spot / 1000 + 0.1"')
    result = run("mwh.csv", *SIZE, "--tariff", "mine.toml")
    assert result.exit_code and "leave out '/ 1000'" in " ".join(result.output.split())


@pytest.mark.parametrize(
    ("modes", "warned"), [("normal,charge", True), ("normal,charge,cap", False)]
)
def test_under_a_demand_charge_the_answer_says_if_cap_is_missing(modes, warned):
    answer = run("home.csv", *SIZE, "--tariff", "business", "--modes", modes).stdout
    assert ("cannot hold the peak down" in " ".join(answer.split())) == warned


def test_a_unit_that_the_file_overrules_is_named():
    assert any("was not used, as each column" in note for note in summary("--unit", "W")["notes"])
