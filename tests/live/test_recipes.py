"""The commands of docs/clock.md work as they are printed there."""

import json
import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import trustmpc as tm
from trustmpc.cli.app import app

PAGE = (Path(__file__).parents[2] / "docs/clock.md").read_text("utf-8")
needs_sh = pytest.mark.skipif(os.name != "posix", reason="the recipes are shell scripts")


def block(having):
    return next(b for b in re.findall(r"^```\w+\n(.*?)^```", PAGE, re.M | re.S) if having in b)


def run(command, message=None):
    result = CliRunner().invoke(app, shlex.split(command)[1:], input=message)
    assert result.exit_code == 0, result.output
    return result.stdout


def history(path, start, step, length, **columns):
    times = pd.date_range(start, periods=length, freq=step, tz="Europe/Berlin")
    wave = np.sin(2 * np.pi * times.hour / 24) ** 2
    pd.DataFrame(
        {"time": times.tz_localize(None)} | {n: a + b * wave for n, (a, b) in columns.items()}
    ).to_csv(path, index=False)
    return times


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Be in an empty home folder, with trustmpc installed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (programs := tmp_path / ".local/bin").mkdir(parents=True)
    (programs / "trustmpc").write_text(f'#!/bin/sh\n"{sys.executable}" -m trustmpc "$@"\n')
    (programs / "trustmpc").chmod(0o755)


@needs_sh
def test_cron(monkeypatch):
    Path("heating").mkdir()
    monkeypatch.chdir("heating")
    Path("plant.toml").write_text(
        'A = 0.9\nB = 0.2\nE = 0.1\nQ = 1\nR = 0.1\nnominal = 0\ndt = "1h"\n'
    )
    history("history.csv", "2025-01-01", "h", 100, actual=(2, 5), forecast=(3, 5))
    run(block("--system plant.toml"))
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    forecast = {(hour + timedelta(hours=lead)).isoformat(): 4.0 for lead in range(30)}
    Path("forecast.json").write_text(json.dumps(forecast, indent=1))
    Path("temperature.txt").write_text("3.5\n")
    Path("step.sh").write_text(block("temperature.txt"))
    subprocess.run(block("* * *").split(maxsplit=5)[5], shell=True, cwd="/", check=True)
    answer = json.loads(Path("answer.json").read_text())
    assert answer["input"][0] < 0 and "FORECAST_MISSING" not in answer["status"]


def test_the_first_example():
    history("home.csv", "2025-03-01", "15min", 96 * 7, load_kw=(1, 1), price=(0.3, 0))
    training, first = block("--capacity 6.4").replace("\\\n", "").split("\n", 1)
    run(training)
    assert "command" in json.loads(run(first.split("|")[1], shlex.split(first)[1]))


@pytest.mark.parametrize("first", ["2025-03-28 13:00", "2025-03-10 13:00"])
def test_a_saved_backtest_goes_on_as_a_longer_one_does(first):
    rows = ", ".join("[9]" if hour == 7 else "[-99]" for hour in range(24))
    Path("plant.toml").write_text(f"A = 0.5\nB = 1\nQ = 1\nR = 1\nnominal = 0\nx_min = [{rows}]\n")
    options = "--system plant.toml --timezone Europe/Berlin"
    history("start.csv", first, "h", 60, actual=(2, 5))
    times = history("all.csv", first, "h", 120, actual=(2, 5))
    run(f"trustmpc backtest start.csv {options} --save state.tmpc")
    run(f"trustmpc backtest all.csv {options} --out steps.csv")
    steps, live = pd.read_csv("steps.csv"), tm.Live("state.tmpc")
    states, inputs = (steps.filter(like=name).iloc[:, 0] for name in ("state", "input"))
    for t in range(60, 120):
        assert live.update(times[t], states[t])["input"] == pytest.approx([inputs[t]], abs=1e-6)


def test_a_saved_charging_schedule_stays_on_the_local_clock():
    history("home.csv", "2025-03-28 13:00", "h", 100, load_kw=(1, 1), price=(0.3, 0))
    options = "--capacity 6 --power 3 --timezone Europe/Berlin --charge 04:00-05:00"
    run(f"trustmpc battery home.csv {options} --save home.tmpc")
    live = tm.Live("home.tmpc")
    for now in ("2025-04-10T04:00+02:00", "2025-11-10T04:00+01:00"):
        assert live.update(now, 0.0)["levels"]["charge_to"] == 6  # With no price, the baseline.
