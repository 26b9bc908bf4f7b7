"""A real building's error a day ahead, for models fitted on the start of its log.

Each model predicts from every later step, given the heat and the outdoor temperature. The rivals
are at their best in hindsight: ARX of any order, and an RC model from several starts.
"""

import numpy as np
import pandas as pd
from scipy.linalg import expm, solve_discrete_are
from scipy.optimize import least_squares
from scipy.signal import lfilter, ss2tf

from benchmarks.timing import best_time, data_file, table
from trustmpc.identification import identify

LEADS = 24


def errors(y, split, predict):
    """Return the error by lead of predict(t), which gives y[t+1] to y[t+LEADS]."""
    misses = [predict(t) - y[t + 1 : t + LEADS + 1] for t in range(split, len(y) - LEADS)]
    return np.sqrt(np.mean(np.square(misses), axis=0))


def our_errors(y, causes, split):
    fit = identify(y[:split], causes[:split, 0], causes[:split, 1], dt="1h")
    paths = fit.predict(y, causes[:, 0], causes[:, 1], LEADS)
    return errors(y, split, lambda t: paths[t, :, 0])


def arx_errors(y, causes, split, order):
    def past(signals, t):
        return np.append(signals[t - order + 1 : t + 1], 1.0)

    log = np.column_stack([y, causes])
    rows = [past(log, t) for t in range(order - 1, split - 1)]
    weights = np.linalg.lstsq(rows, y[order:split], rcond=None)[0]

    def predict(start):
        signals = log.copy()
        for t in range(start, start + LEADS):
            signals[t + 1, 0] = past(signals, t) @ weights
        return signals[start + 1 : start + LEADS + 1, 0]

    return errors(y, split, predict)


def rc_model(values):
    """Return A and B of air, envelope and heater, for the heat and the outdoor temperature."""
    air, wall, heater, inner, outer, radiator = np.exp(values[:6])
    flows = np.zeros((5, 5))
    flows[0, :3] = np.array([-inner - radiator, inner, radiator]) / air
    flows[1] = np.array([inner, -inner - outer, 0, 0, outer]) / wall
    flows[2] = np.array([radiator, 0, -radiator, 1, 0]) / heater
    return np.hsplit(expm(flows)[:3], [3])


def rc_errors(y, causes, split, seed):
    """Fit by simulation error, with the first state free. Predict behind a Kalman filter."""

    def misses(values):
        A, B = rc_model(values)
        forcing = np.column_stack([causes[:split], np.arange(split) == 0])
        B, C = np.column_stack([B, A @ [y[0], *values[6:]]]), np.eye(1, 3)
        parts = [lfilter(*_siso(A, B, C, j), forcing[:, j]) for j in range(3)]
        return (sum(parts) - y[:split])[1:]

    start = np.log([100, 300, 20, 30, 3, 10]) + 0.5 * np.random.default_rng(seed).normal(size=6)
    values = least_squares(misses, np.r_[start, y[0], y[0]], max_nfev=200).x
    (A, B), best = rc_model(values), np.full(LEADS, np.inf)
    for process in (0.01, 1, 100):
        P = solve_discrete_are(A.T, np.eye(3, 1), process * np.eye(3), 1)
        x, estimates = np.r_[y[0], values[6:]], []
        for reading, row in zip(y, causes, strict=True):
            estimates.append(x + P[0] / (P[0, 0] + 1) * (reading - x[0]))
            x = A @ estimates[-1] + B @ row

        def predict(t, estimates=estimates):
            x = estimates[t]
            return np.array([(x := A @ x + B @ row)[0] for row in causes[t : t + LEADS]])

        best = min(best, errors(y, split, predict), key=lambda found: found[-1])
    return best


def _siso(A, B, C, j):
    top, bottom = ss2tf(A, B, C, np.zeros((1, 3)), j)
    return top[0], bottom


def main():
    log = pd.read_csv(data_file("darkgreybox_building.csv"))
    y, causes, rows = log.Ti.to_numpy(), log[["Ph", "Ta"]].to_numpy(), []
    for split in (480, 2 * len(y) // 3, 600):
        found = {
            "identify": [our_errors(y, causes, split)],
            "ARX": [arx_errors(y, causes, split, order) for order in range(1, 25)],
            "three-state RC": [rc_errors(y, causes, split, seed) for seed in range(4)],
            "persistence": [errors(y, split, lambda t: y[t])],
        }
        for name, tries in found.items():
            at_end, over_all = min(e[-1] for e in tries), min(np.sqrt(np.mean(e**2)) for e in tries)
            rows.append(
                {"hours fitted": split, "model": name, "at 24 h": at_end, "1 to 24 h": over_all}
            )
    table("Root-mean-square error of the indoor temperature, K", rows)
    seconds = best_time(lambda: identify(y, causes[:, 0], causes[:, 1], dt="1h"), repeats=1)
    print(f"\nA fit to all {len(y)} hours takes {seconds:.1f} s.")


if __name__ == "__main__":
    main()
