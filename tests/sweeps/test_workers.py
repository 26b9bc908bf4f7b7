import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import loky
import pandas as pd
import pytest
from threadpoolctl import threadpool_info
from typer.testing import CliRunner

import trustmpc as tm
from trustmpc.cli.app import app
from trustmpc.scenarios import white_noise
from trustmpc.sweeps import dispatch, worker

CONTROLLERS = {"own": lambda system: tm.Confident(system, 0.4), "tuned": tm.SelfTuning}
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def sweep(scenario=white_noise, **options):
    return tm.sweep(CONTROLLERS, {"noise": scenario}, seeds=30, **options)


@pytest.fixture(scope="module")
def alone():
    return sweep(workers=1)


@pytest.fixture
def fork():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    return multiprocessing.get_context("fork")


@pytest.fixture
def quick_workers(monkeypatch, fork, alone):
    """Fork the sweep's processes, which spares each its imports."""
    monkeypatch.setattr(
        loky, "ProcessPoolExecutor", partial(loky.ProcessPoolExecutor, context=fork)
    )


def killing_once(marker):
    def scenario(seed):
        if seed == 17 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return white_noise(seed=seed)

    return scenario


def test_a_killed_worker_loses_nothing(alone, tmp_path, quick_workers):
    scenario = killing_once(tmp_path / "killed")
    assert sweep(scenario, workers=2, journal=tmp_path / "log").equals(alone)
    assert (tmp_path / "killed").exists()
    assert sweep(scenario, workers=1, journal=tmp_path / "log").attrs["reused"] == 60


def test_only_a_run_that_always_kills_its_worker_is_blamed(alone, quick_workers):
    runs = sweep(lambda seed: os._exit(1) if seed == 17 else white_noise(seed=seed), workers=2)
    fatal = runs["seed"] == 17
    assert runs["error"][fatal].str.contains("died").tolist() == [True, True]
    assert runs[~fatal].equals(alone[~fatal])


def test_a_sweep_whose_workers_all_die_gives_up(quick_workers):
    with pytest.raises(tm.TrustMPCError, match="every worker dies"):
        sweep(lambda seed: os._exit(1), workers=2)


def test_a_broken_executor_is_replaced(alone, tmp_path, fork, quick_workers):
    with ProcessPoolExecutor(2, fork) as pool, pytest.warns(UserWarning, match="going on locally"):
        assert sweep(killing_once(tmp_path / "killed"), executor=pool).equals(alone)


def test_few_batches_are_in_flight_and_cut_ones_are_finished(alone, monkeypatch):
    class Counting(ThreadPoolExecutor):
        def submit(self, *arguments):
            unfinished.append(sum(not future.done() for future in futures))
            futures.append(super().submit(*arguments))
            return futures[-1]

    futures, unfinished = [], []
    monkeypatch.setattr(worker, "REPORT_AFTER", 0.0)
    with Counting(2) as pool:
        assert sweep(executor=pool).equals(alone)
    assert len(futures) == 60 and max(unfinished) < 4


def test_processes_start_only_when_they_would_gain(quick_workers, monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    measures = {
        "process": lambda run: os.getpid(),
        "threads": lambda run: max(pool["num_threads"] for pool in threadpool_info()),
    }
    assert set(sweep(measures={"process": measures["process"]})["process"]) == {os.getpid()}
    monkeypatch.setattr(dispatch, "TRIAL_SECONDS", 0.0)
    monkeypatch.setattr(dispatch, "WORTH_PROCESSES", 1e-6)
    runs = sweep(lambda seed: time.sleep(0.02) or white_noise(seed=seed), measures=measures)
    assert runs["process"].nunique() == 2 and set(runs["threads"]) == {1}


def test_work_that_cannot_be_sent_is_done_here_by_default(alone, monkeypatch, quick_workers):
    lock = threading.Lock()

    def locked(seed):
        with lock:
            time.sleep(0.02)
            return white_noise(seed=seed)

    with pytest.raises(tm.TrustMPCError, match="cannot pickle"):
        sweep(locked, workers=2)
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(dispatch, "TRIAL_SECONDS", 0.0)
    monkeypatch.setattr(dispatch, "WORTH_PROCESSES", 1e-6)
    with pytest.warns(UserWarning, match="one core"):
        assert sweep(locked).equals(alone)


def test_a_worker_with_another_trustmpc_is_refused(monkeypatch):
    monkeypatch.setattr(dispatch, "SOURCE", "another")
    with ThreadPoolExecutor(1) as pool, pytest.raises(tm.TrustMPCError, match="same version"):
        sweep(executor=pool)


def test_a_script_needs_no_main_guard_and_leaves_no_worker_if_it_dies(alone, tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, trustmpc as tm\n"
        "TRUST = 0.4\n"
        "build = lambda system: tm.Confident(system, TRUST)\n"
        "die = lambda done, total: os._exit(0)\n"
        "tm.sweep(build, tm.scenarios.white_noise, workers=2, journal='log', progress=die)\n"
    )
    # This returns only when no process holds the script's output open.
    subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, check=True, timeout=300
    )
    assert repr(float(alone["cost"][0])) in (tmp_path / "log").read_text()


def test_a_dask_cluster_needs_none_of_the_callers_files_and_survives_a_kill(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path / "dask",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        # The workers have started, so they share neither this folder nor this import path.
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        Path("own_rules.py").write_text("import trustmpc\ndef rule(s): return trustmpc.MPC(s, 3)")
        pd.DataFrame({"actual": [1, 5, 2], "forecast": [1, 4, 2]}).to_csv("site.csv", index=False)
        rule = importlib.import_module("own_rules").rule
        grid = [rule, tm.Adaptive], [killing_once(tmp_path / "killed"), "site.csv"]
        runs = tm.sweep(*grid, seeds=20, executor=client)
        command = ["sweep", "site.csv", "--scheduler", cluster.scheduler_address]
        with distributed.get_task_stream(client) as stream:
            assert CliRunner().invoke(app, command).exit_code == 0
        assert stream.data and pd.read_csv("sweep.csv")["cost"][0] == pytest.approx(
            runs["cost"][41]
        )
    assert (tmp_path / "killed").exists() and runs["error"].isna().all()
    assert runs.equals(tm.sweep(*grid, seeds=20, workers=1))
