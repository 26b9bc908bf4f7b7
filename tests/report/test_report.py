import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest

import trustmpc as tm
from trustmpc.report import formats, words
from trustmpc.report.drawing import decimate
from trustmpc.timeline.actuals import Actuals

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:matplotlib")

SYSTEM = tm.LinearSystem(A=1, B=1, Q=1, R=1)
ACTUAL, NOISE = np.random.default_rng(0).normal(size=(2, 600))
ODD_NAME = r"_<script>a</script> $\frac{$ 負荷"


@pytest.fixture(scope="module")
def report():
    times = pd.date_range("2024-03-20", periods=600, freq="h", tz="Europe/Berlin")
    study = tm.study(SYSTEM, ACTUAL, ACTUAL + 0.1 * NOISE)
    return tm.Report(study, title=ODD_NAME, channels=[ODD_NAME], times=times, notes=[ODD_NAME])


@pytest.fixture(scope="module")
def page(report):
    before = svg_settings()
    html = report.html()
    assert svg_settings() == before
    return html


def svg_settings():
    return dict(matplotlib.rcParams.find_all("^(svg|font|axes|text)"))


def verdicts(study):
    return {card.topic: card.verdict for card in words.cards(study)}


def strict(report):
    return json.loads(json.dumps(report.summary(), allow_nan=False))


def test_the_page_opens_with_the_answer_and_needs_nothing_else(report, page):
    saving = 1 - report.study.run.cost / report.study.runs["lqr"].cost
    assert f"<h1>Adaptive costs {saving:.1%} less than LQR" in page
    assert not re.search(r'\bsrc=|href="[^#]|url\([^#]|@import|<script|<link', page)
    assert page.count("&lt;script&gt;") >= 6


def test_a_browser_shows_every_chart_on_a_phone_and_a_desktop(report, page, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    (tmp_path / "probe.html").write_text("""
        <iframe src="report.html" width=360></iframe><iframe src="report.html" width=1280></iframe>
        <pre></pre><script>onload = () => document.querySelector("pre").textContent =
          JSON.stringify([...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
            const boxes = s => [...page.querySelectorAll(s)].map(e => e.getBoundingClientRect());
            const width = page.documentElement.clientWidth;
            return {
              charts: boxes("svg").filter(box => box.width > 280 && box.height > 90).length,
              overflow: page.documentElement.scrollWidth - width,
              cut: boxes("svg text").filter(box => box.left < 0 || box.right > width).length,
              type: Math.min(...boxes("svg text").map(box => box.height)),
              scripts: page.scripts.length,
            };
          }))</script>""")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/u"]
    dom = subprocess.check_output([*command, (tmp_path / "probe.html").as_uri()], timeout=90)
    phone, desktop = json.loads(re.search(rb"<pre>(.*?)</pre>", dom)[1])
    for seen in (phone, desktop):
        assert seen.pop("type") >= 9
        assert seen == {"charts": len(report.charts), "overflow": 0, "cut": 0, "scripts": 0}


def test_figures_hold_the_data_and_read_no_name_as_mathtext(report, tmp_path):
    figure = report.figure("forecast")
    assert figure.canvas.manager is None
    assert np.array_equal(figure.axes[0].lines[1].get_ydata(), ACTUAL)
    named = tm.Report({r"_a $\frac{$": report.study.run}, channels=[r"$\frac{$"])
    named.figure("trust").savefig(tmp_path / "trust.png")
    with pytest.raises(tm.TrustMPCError, match="choose from cost, forecast"):
        report.figure("pie")


def test_dates_are_drawn_at_their_steps_across_a_clock_change(report):
    axes = report.figure("forecast").axes[0]
    ticks = dict(
        zip((t.get_text() for t in axes.get_xticklabels()), axes.get_xticks(), strict=True)
    )
    assert len(ticks) >= 3
    for label, step in ticks.items():
        assert report.times[round(step)].strftime("%d %b %H") == f"{label} 00"


def test_the_last_trust_is_not_the_fading_at_the_end_of_the_data(report):
    assert report.summary()["channels"][0]["last_trust"] > 0.9


def test_the_corrected_error_stands_beside_that_of_the_last_value(report):
    found = report.summary()["channels"][0]["last_value_rmse"]
    assert found == pytest.approx(np.sqrt(np.mean(np.diff(ACTUAL) ** 2)))


def test_the_lectures_figures_are_those_of_the_study(report):
    epsilon = tm.theory.prediction_error(SYSTEM, ACTUAL, ACTUAL + 0.1 * NOISE, horizon=24)
    assert report.summary()["forecast"]["epsilon"] == epsilon
    ends = report.charts["fixed-trust"].panels[0].lines[0].y[[0, -1]]
    assert ends == pytest.approx([report.study.runs[name].cost for name in ("lqr", "mpc")])


def test_the_verdict_on_a_forecast(report):
    assert verdicts(report.study)["Forecast"].startswith("Saves a further")
    useless = tm.study(SYSTEM, np.cumsum(ACTUAL), NOISE)
    assert verdicts(useless)["Forecast"] == "Adds next to nothing"
    assert verdicts(tm.study(SYSTEM, ACTUAL))["Forecast"] == "None was given"


def test_a_million_steps_make_a_small_page_that_keeps_its_spikes():
    actual = np.random.default_rng(1).normal(size=1_000_000)
    actual[[123_457, 765_431]] = 90, -70
    report = tm.Report({"LQR": tm.backtest(tm.LQR(SYSTEM), actual)})
    assert len(report.html().encode()) < 1_000_000
    x, y = report.figure("forecast").axes[0].lines[0].get_data()
    assert (x[y.argmax()], y.max(), x[y.argmin()], y.min()) == (123_457, 90, 765_431, -70)


def test_a_crowded_line_is_pale_under_its_mean_and_a_smooth_one_stays_as_it_is():
    steps = np.arange(8760)
    season = 3 * np.sin(2 * np.pi * steps / 8760)
    report = tm.Report({"LQR": tm.backtest(tm.LQR(SYSTEM), season + np.sin(np.pi * steps / 12))})
    pale, mean = report.figure("forecast").axes[0].lines
    assert pale.get_alpha() < 0.3 and mean.get_alpha() is None
    assert mean.get_ydata() == pytest.approx(season[mean.get_xdata()], abs=0.15)
    assert "a mean of 219 steps." in report.html()
    assert not report.charts["cost"].note and len(report.figure("cost").axes[0].lines) == 1


def test_cost_curves_that_a_costly_controller_flattens_are_enlarged(report):
    whole, enlarged = report.charts["cost"].panels
    assert "LQR" in [line.label for line in whole.lines]
    assert [line.label for line in enlarged.lines] == ["MPC", "Self-tuning", "Adaptive"]
    assert len(tm.Report(tm.study(SYSTEM, ACTUAL)).charts["cost"].panels) == 1


def test_decimation_looks_past_gaps():
    y = np.full(5000, np.nan)
    y[[1001, 1002, 4998]] = 3, -3, 8
    assert {1001, 1002, 4998} <= set(decimate(y))


def test_a_zero_optimum_gives_no_ratio():
    house = tm.plants.building(resistance=5, capacitance=8, heater_power=9, outdoor=6, dt="1h")
    report = tm.Report(tm.study(house, 6 + ACTUAL[:100], 6 + ACTUAL[:100] + NOISE[:100]))
    assert strict(report)["controllers"]["lqr"]["ratio"] is None
    assert "would cost nothing" in report.page.context


def test_a_nonlinear_run_that_diverges_is_compared_with_the_baseline_only():
    def dynamics(x, u):
        return x + 0.1 * x**3 + u

    wild = tm.Policy(SYSTEM, lambda x: 3 * x)
    controllers = {"guarded": tm.Guard(wild), "wild": wild, "usual": tm.LQR(SYSTEM)}
    runs = {name: tm.simulate(c, dynamics, [0.5], 60) for name, c in controllers.items()}
    report = tm.Report(runs)
    assert "wild diverged." in report.page.context and "No optimum is known" in report.page.context
    assert verdicts(report.study)["Guard"] == "Guaranteed on the linear model only"
    assert strict(report)["controllers"]["wild"]["cost"] is None
    lost = tm.Report({"wild": runs["wild"], "usual": runs["usual"]}).html()
    assert "<h1>wild diverged." in lost and "Cost / optimum" not in lost


def test_a_forecast_that_overflows_is_still_drawn():
    forecast = np.r_[ACTUAL[:50], 1e308, -1e308, np.inf, np.nan, ACTUAL[54:80]]
    report = tm.Report(tm.study(SYSTEM, ACTUAL[:80], forecast))
    assert strict(report)["forecast"]["missing_values"] == 2
    assert "MPC diverged" in report.html() and "Wild values were set aside" in report.html()


def test_a_loss_is_called_a_loss():
    runs = {
        kind.__name__: tm.backtest(kind(SYSTEM), ACTUAL, -3 * ACTUAL) for kind in (tm.MPC, tm.LQR)
    }
    times = runs["MPC"].cost / runs["LQR"].cost
    assert tm.Report(runs).headline == f"MPC costs {times:.3g} times as much as LQR."


def test_broken_limits_come_before_the_saving():
    tight = SYSTEM.replace(x_min=-1, x_max=1)
    report = tm.Report(tm.study(tight, ACTUAL[:100], ACTUAL[:100] + NOISE[:100], horizon=3))
    broken = np.mean(np.abs(report.study.run.states[1:]) > 1 + 1e-5)
    assert report.headline.startswith(f"Adaptive broke the state limits in {broken:.1%} of the")
    furthest = np.abs(report.study.run.states).max() - 1
    assert report.page.cards[0].text.startswith(f"The most was {furthest:.3g}, for state.")


@pytest.mark.parametrize("allowance", [0, 5])
@pytest.mark.parametrize("baseline", [tm.LQR(SYSTEM), tm.FixedGain(SYSTEM, 0.5)], ids=repr)
def test_a_passed_bound_comes_before_the_saving(allowance, baseline):
    guard = tm.Guard(tm.MPC(SYSTEM), allowance=allowance, baseline=baseline)
    ours, theirs = (tm.backtest(c, ACTUAL, ACTUAL) for c in (guard, baseline))
    report = tm.Report({"ours": ours, "theirs": theirs}, baseline="theirs")
    assert report.headline.startswith("ours costs") and not report.study.guard.bound_passed
    # As if limits had forced one dear input on it early in the run.
    dear = replace(ours, inputs=ours.inputs + 10 * (np.arange(600) == 2)[:, None])
    report = tm.Report({"ours": dear, "theirs": theirs}, baseline="theirs")
    assert re.match("ours passed the bound of its guard. It costs .* less", report.headline)
    assert verdicts(report.study)["Guard"] == "Bound passed"


def test_a_suspect_model_is_a_verdict(report):
    run = report.study.run
    suspect = replace(run, status=run.status | tm.Status.MODEL_SUSPECT * (np.arange(600) < 7))
    assert verdicts(tm.Study({"ours": suspect}))["Model"] == "Suspect in 7 steps"


def test_a_saving_comes_with_the_store_and_the_ramps_that_it_takes():
    load = 100 + 30 * np.sin(np.arange(300) / 4)
    report = tm.Report(tm.study(tm.plants.storage(100, dt="15min"), load, load), channels="load")
    supply, stored = report.study.run.inputs[:, 0], report.study.run.states[:, 0]
    power, capacity = np.abs(supply - (load - 100)).max(), np.ptp(stored) / 4
    said = f"power of {power:.3g} in the unit of load, and a capacity of {capacity:.3g} in that"
    assert said in report.page.context and "not money" in report.page.context
    for name, unit in {"load (W)": "W", "kW": "kW", "actual_mw": "MW", "Load [GW]": "GW"}.items():
        said = f"power of {power:.3g} {unit}, and a capacity of {capacity:.3g} {unit}h."
        assert said in tm.Report(report.study, channels=name).page.context
    ramp = np.abs(np.diff(supply)).max()
    figures = {"lowest": supply.min(), "highest": supply.max(), "largest_ramp": ramp}
    assert report.summary()["inputs"] == [{"name": "supply above nominal", **figures}]
    assert report.charts["states"].panels[0].title == "stored energy"


def test_interpolated_actuals_are_in_no_score():
    filled = np.arange(600) % 10 == 3
    actual = Actuals.marked(np.where(filled, 50, ACTUAL), filled)
    run = tm.backtest(tm.LQR(SYSTEM.replace(x_max=40)), actual, ACTUAL + 1)
    x, u = run.states[:, 0], run.inputs[:, 0]
    assert run.cost == pytest.approx(
        (x[:-1] ** 2 + u**2)[~filled].sum() + SYSTEM.P.item() * x[-1] ** 2
    )
    assert run.violations == 0 < np.sum(x > 40)
    report = tm.Report({"LQR": run})
    assert report.summary()["channels"][0]["forecast_rmse"] == pytest.approx(1)
    assert "leaves out 60 steps" in report.page.context


def test_the_name_of_a_run_changes_nothing_that_is_said_of_it():
    runs = [tm.backtest(kind(SYSTEM), ACTUAL) for kind in (tm.MPC, tm.SelfTuning, tm.LQR)]
    named = tm.Report(dict(zip(["adaptive", "adaptive-no-forecast", "c"], runs, strict=True)))
    assert named.page.cards == [] and named.study.forecast_worth is None


def test_a_large_plant_shows_the_channels_that_matter_and_lists_all():
    system = tm.LinearSystem(0.5 * np.eye(200), np.eye(200, 3), 1, 1, E=np.eye(200, 50))
    actual = np.random.default_rng(2).normal(size=(40, 50)) * np.arange(1, 51)
    report = tm.Report({"MPC": tm.backtest(tm.MPC(system, 4), actual, actual)})
    assert all(len(chart.panels) <= 6 for chart in report.charts.values())
    assert all(int(panel.title[8:]) > 35 for panel in report.charts["trust"].panels)
    assert "Of 200 states" in report.charts["states"].caption
    assert len(report.summary()["channels"]) == 50


@pytest.mark.parametrize(
    ("value", "text"),
    [(9999.9, "10k"), (-0.0, "0"), (999_990, "1M"), (3e20, "3e+20"), (np.nan, "n/a")],
)
def test_numbers_at_the_edges(value, text):
    assert formats.number(value) == text


def test_a_controller_that_predicts_nothing_has_no_chart_of_its_predictions(report):
    assert "close-up" in report.charts
    assert "close-up" not in tm.Report({"ours": tm.backtest(tm.LQR(SYSTEM), ACTUAL)}).charts


def test_a_price_is_drawn_for_an_hour_as_a_tariff_states_it():
    run = tm.backtest(tm.LQR(SYSTEM.replace(dt="15min")), ACTUAL, price=np.full(600, 0.05))
    assert tm.Report({"ours": run}).figure("price").axes[0].lines[0].get_ydata()[0] == 0.2
