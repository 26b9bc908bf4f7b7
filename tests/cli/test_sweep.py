import json
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from trustmpc.cli.app import app
from trustmpc.scenarios import storage


def run(*arguments):
    return CliRunner().invoke(app, list(arguments))


@pytest.fixture(autouse=True)
def fleet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hours = pd.date_range("2024-01-01", periods=200, freq="h")
    for seed, name in enumerate(["north.csv", "=1+1 & co.csv"]):
        site = storage(steps=200, seed=seed)
        columns = {"time": hours, "actual": site.actual[:, 0], "forecast": site.forecast[:, 0]}
        pd.DataFrame(columns).to_csv(name, index=False)


@pytest.mark.parametrize(
    "options", [[], ["--horizon", "6", "--slack", "0.5", "--period", "0"], ["--no-guard"]]
)
def test_a_site_costs_what_its_backtest_does(options):
    assert run("sweep", "north.csv", *options).exit_code == 0
    single = json.loads(run("backtest", "north.csv", "--json", *options).stdout)["controllers"]
    rows = pd.read_csv("sweep.csv").set_index("controller")
    assert list(rows.index) == ["adaptive", "self-tuning", "mpc", "lqr"]
    for name, row in rows.iterrows():
        assert row["cost"] == pytest.approx(single[name]["cost"], rel=1e-12)
        assert row["saving"] == pytest.approx(single[name]["saving"])


def test_a_site_with_two_sources_costs_what_its_backtest_does():
    table = pd.read_csv("north.csv").rename(columns={"forecast": "forecast_a"})
    table.assign(forecast_b=table["actual"] + 1).to_csv("north.csv", index=False)
    test_a_site_costs_what_its_backtest_does([])


def test_a_plant_with_outputs_and_prices_costs_what_its_backtest_does():
    Path("p.toml").write_text("A = 0.5\nB = 1\nC = 1\nE = 0.1\nQ = 1\nR = 1\nnominal = 0\n")
    options = ["--system", "p.toml", "--price", "06:00=0.2,17:00=0.6"]
    test_a_site_costs_what_its_backtest_does(options)


def test_a_fleet_with_a_bad_file_and_several_settings():
    Path("bad.csv").write_text("nothing\n")
    command = "sweep", ".", "--slack", "0.1", "--slack", "0.3", "--report", "fleet.html"
    result = run(*command)
    assert result.exit_code == 3 and "bad.csv has no row" in result.stderr
    assert "median of 2 sites, Adaptive (slack 0.1)" in result.stdout
    rows, first = pd.read_csv("sweep.csv"), Path("sweep.csv").read_bytes()
    counts = rows.groupby("site")["cost"].count().to_dict()
    assert counts == {"'=1+1 & co.csv": 5, "bad.csv": 0, "north.csv": 5}
    page = Path("fleet.html").read_text("utf-8")
    assert "=1+1 &amp; co.csv" in page and "<svg" in page and "bad.csv has no row" in page

    assert "Took 10 of 15 runs" in run(*command).stderr
    assert Path("sweep.csv").read_bytes() == first


def test_a_sweep_in_which_everything_fails_still_reports():
    result = run("sweep", "absent.csv", "--report", "fleet.html")
    assert result.exit_code == 1 and "cannot open absent.csv" in result.stderr
    assert "cannot open absent.csv" in Path("fleet.html").read_text("utf-8")


def test_files_of_one_name_stay_apart():
    for folder in ("a", "b"):
        Path(folder).mkdir()
        Path(folder, "site.csv").write_bytes(Path("north.csv").read_bytes())
    assert run("sweep", "a", "b", "a/site.csv").exit_code == 0
    assert list(pd.read_csv("sweep.csv")["site"]) == ["a/site.csv"] * 4 + ["b/site.csv"] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "north.csv"], "one of the inputs"),
        (["--journal", "north.csv"], "one of the inputs"),
        (["--report", "north.csv"], "one of the inputs"),
        (["--out", "=1+1 & co.csv"], "not a sweep's results"),
        (["--journal", "=1+1 & co.csv"], "not a sweep's journal"),
        (["--journal", "sweep.csv"], "share a name"),
        (["--out", "results.xlsx"], "end its name with .csv"),
        (["--horizon", "0"], "horizon is 0"),
        (["--no-guard", "--slack", "0.2"], "leaves no guard"),
    ],
)
def test_a_mistake_is_refused_and_changes_no_file(options, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run("sweep", "north.csv", *options)
    assert result.exit_code == 1 and message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
