"""`trustmpc identify`, and the backtest of the plant that it writes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import trustmpc as tm
from tests.identification.test_identify import room_log
from trustmpc.cli.app import app

COLUMNS = "--output room --input heat --actual outdoor --order 1"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times = pd.date_range("2024-01-01", periods=300, freq="h", name="time")
    table = pd.DataFrame(
        np.column_stack(room_log(0, 2, steps=300)), times, ["room", "heat", "outdoor"]
    )
    table.drop(times[100:110]).to_csv("log.csv")
    return table


def trustmpc(line):
    return CliRunner().invoke(app, line.split())


def test_a_log_becomes_a_plant_file_that_can_be_backtested(log):
    result = trustmpc(f"identify log.csv {COLUMNS} room.toml --json --report fit.html")
    found = json.loads(result.stdout)["outputs"]["room"]
    assert found["delay"] == {"heat": 2}
    low, high = found["gain_interval"]["heat"]
    assert low < found["gain"]["heat"] < high
    assert "Step response" in Path("fit.html").read_text("utf-8")
    log.iloc[100:110] = np.nan
    fit = tm.identify(log.room, log.heat, log.outdoor, dt="1h", order=1)
    assert found["errors"] == pytest.approx(fit.errors["model"].tolist(), rel=1e-4)
    system = tm.read_plant("room.toml")
    assert (system.output_names, system.dt, system.u_max) == (("room",), 3600, log.heat.max())
    result = trustmpc(
        "backtest log.csv --actual outdoor --forecast none --system room.toml --report run.html"
    )
    assert result.exit_code == 0, result.output


def test_refusals_name_the_cause_and_write_nothing(log, tmp_path):
    log.assign(heat=3.0).to_csv("flat.csv")
    log.to_csv("undated.csv", index=False)
    log.assign(heat=log.heat.to_numpy()[::-1]).to_csv("unrelated.csv")
    for line, message in [
        (f"unrelated.csv {COLUMNS} room.toml", "not known within a factor of two"),
        (f"flat.csv {COLUMNS} room.toml", "heat never varied"),
        (f"undated.csv {COLUMNS} room.toml", "has no dates; give --dt"),
        ("log.csv --output room --input room room.toml", "named twice"),
        (f"room.toml {COLUMNS} log.csv", "the log comes first"),
    ]:
        result = trustmpc(f"identify {line}")
        assert result.exit_code == 1 and message in result.output
    assert not (tmp_path / "room.toml").exists()


def test_the_next_command_works_as_it_is_printed():
    hint = trustmpc(f"identify log.csv {COLUMNS} room.toml").stdout.splitlines()[-1]
    result = trustmpc(hint.partition(": trustmpc ")[2])
    assert "\nEnergy. Energy is an input times hours.\n" in result.stdout


def test_ambient_is_a_channel_whose_gain_is_one():
    result = trustmpc("identify log.csv --output room --input heat --ambient outdoor a.toml --json")
    gain = json.loads(result.stdout)["outputs"]["room"]["gain"]
    assert gain == pytest.approx({"heat": 4, "outdoor": 1}, rel=0.05)


def test_the_log_of_an_unstable_plant_is_refused(shared):
    log = shared("cases/meters/unstable_plant.csv")
    result = trustmpc(f"identify {log} --output angle --input torque --order 2 plant.toml")
    assert result.exit_code == 1 and "looks unstable" in result.output
