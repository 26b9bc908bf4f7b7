"""Each verdict follows the numbers: tables that fit every claim are spoilt one entry at a time."""

import numpy as np
import pandas as pd
import pytest

from trustmpc.lecture import balancing, black_boxes, noise, paths, sources, worst_cases
from trustmpc.lecture.contenders import FIXED, LEARNERS

INF = np.inf
ALL = FIXED + LEARNERS
WAYS = ["LQR", "Policy alone", "Mix", "Switching", "Guard"]


def table(columns, rows, index=None):
    return pd.DataFrame(rows, index=index, columns=columns, dtype=float)


def twice(names, part):
    return pd.concat(dict.fromkeys(names, part))


NOISY = [[9, 6, 3, 2, 1, 1, 1, 1], [9, 10, 30, 50, 101, 9, 2, 2], [9, 20, 90, 99, 401, 9, 2, 2]]
TABLES = {
    worst_cases.judge: table(
        FIXED + [f"{name}, bound" for name in FIXED],
        [[9, 6, 3, 2, 1, 50, 50, 50, 50, 1], [9, 10, 11, 12, 13, 50, 50, 50, 50, 50]],
    ),
    noise.judge: twice(["Gaussian", "Binomial"], table(ALL, NOISY).assign(ε=[0.0, 1.0, 4.0])),
    balancing.judge: table(ALL, NOISY),
    paths.judge_mpc: table(["LQR", "MPC"], [[9, 1], [9, 20]]),
    paths.judge_paths: table(["LQR", "MPC", "Self-tuning"], [[5, 1, 1.09], [5, 20, 5.4]]),
    paths.judge_trust: table(
        ["best", "early gap", "late gap"], [[0.95, 0.05, 0.01], [0.5, 0.3, 0.05], [0.05, 0.2, 0.01]]
    ),
    black_boxes.judge_mix: table(["last state"], [[0], [0], [1e4], [0], [0]], WAYS),
    black_boxes.judge_policies: twice(["good", "bad"], table(WAYS, [[1] * 5, [2] * 5, [INF] * 5])),
    sources.judge: table(
        ["LQR", "Self-tuning", "Disentangled", *sources.CHANNELS],
        [[8, 1, 1, 1, 1, 1, 0.3], [8, 3, 2, 1, 1, 1, 0], [8, 12, 6, 1, 1, 0.8, 0]],
        [0.0, 1.0, 4.0],
    ),
}


@pytest.mark.parametrize("judge", TABLES)
def test_numbers_that_fit_bear_out_every_claim(judge):
    assert {verdict.holds for verdict in judge(TABLES[judge])} == {True}


@pytest.mark.parametrize(
    ("judge", "row", "column", "value", "failing"),
    [
        (worst_cases.judge, 0, "λ = 0.5", 7, [0]),
        (worst_cases.judge, 1, "MPC", 11.5, [0]),
        (worst_cases.judge, 1, "λ = 0.2, bound", 9.99, [1]),
        (noise.judge, ("Binomial", 2), "MPC", 201, [0]),
        (noise.judge, ("Gaussian", 2), "MPC", 901, [0]),
        (noise.judge, ("Gaussian", 0), "Self-tuning", 7, [1]),
        (noise.judge, ("Binomial", 2), "Self-tuning", 11, [2]),
        (balancing.judge, 2, "Self-tuning", INF, [0, 1]),
        (balancing.judge, 0, "Self-tuning", 7, [1]),
        (paths.judge_mpc, 0, "MPC", 1.01, [0]),
        (paths.judge_mpc, 1, "MPC", 8, [1]),
        (paths.judge_paths, 0, "Self-tuning", 1.11, [0]),
        (paths.judge_paths, 1, "Self-tuning", 5.6, [0]),
        (paths.judge_trust, 0, "best", 0.85, [0]),
        (paths.judge_trust, 1, "best", 0.95, [0]),
        (paths.judge_trust, 1, "best", 0.05, [0]),
        (paths.judge_trust, 2, "best", 0.15, [0]),
        (paths.judge_trust, 1, "late gap", 0.15, [1]),
        (paths.judge_trust, 0, "late gap", 0.06, [1]),
        (black_boxes.judge_mix, "Mix", "last state", 1, [0]),
        (black_boxes.judge_mix, "Switching", "last state", 1, [0]),
        (black_boxes.judge_mix, "Policy alone", "last state", 1, [0]),
        (black_boxes.judge_policies, ("good", 1), "Switching", 2.3, [0]),
        (black_boxes.judge_policies, ("bad", 0), "Switching", INF, [1]),
        (sources.judge, 1.0, "Disentangled", 3.5, [0]),
        (sources.judge, 1.0, "wind", 0.8, [1]),
        (sources.judge, 1.0, "rain", 0.2, [1]),
        (sources.judge, 0.0, "Disentangled", 1.2, [2]),
        (sources.judge, 4.0, "Disentangled", 9, [2]),
    ],
)
def test_one_contrary_number_fails_just_its_claim(judge, row, column, value, failing):
    spoilt = TABLES[judge].copy()
    spoilt.loc[row, column] = value
    assert [i for i, verdict in enumerate(judge(spoilt)) if not verdict.holds] == failing


def test_the_evidence_gives_the_numbers():
    assert paths.judge_mpc(TABLES[paths.judge_mpc])[1].evidence.endswith("MPC: 20; LQR: 9.")
    assert "Gaussian: 1;" in noise.judge(TABLES[noise.judge])[0].evidence


def test_no_start_to_judge_bears_nothing_out():
    fallen = twice(["good", "bad"], table(WAYS, [[INF] * 5]))
    assert [verdict.holds for verdict in black_boxes.judge_policies(fallen)] == [False, False]
