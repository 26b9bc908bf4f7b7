"""Files as a release wrote them, with what each controller showed and how it went on.

`python -m tests.saving.pinned` writes `format_N.zip` for the trustmpc that it imports. Never
write one again once its format is released. The cases use public names only, and share nothing
with other tests, so that they mean the same under every version.
"""

import json
import tempfile
import zipfile
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np

import trustmpc as tm

FOLDER = Path(__file__).parent
HORIZON, SAVED_AT, STEPS = 4, 150, 180

DYNAMICS = {"A": [[0.9, 0.3], [-0.1, 0.8]], "B": [[1.0], [0.4]], "Q": [1.0, 0.5], "R": 0.7}
TWO_CHANNELS = {"E": [[1.0, 0.2], [-0.3, 0.6]], "nominal": [2.0, -1.0]}
PLANTS = {
    "free": tm.LinearSystem(**DYNAMICS, **TWO_CHANNELS, dt="1h"),
    "limited": tm.LinearSystem(
        **DYNAMICS, **TWO_CHANNELS, u_min=-1.5, u_max=1.8, x_max=[[1.0, 3.0], [2.0, 3.0]]
    ),
    "wide and steady": tm.LinearSystem(
        **DYNAMICS,
        E=[[1.0, 0.2, 0.5], [-0.3, 0.6, 0.1]],
        nominal=[2.0, -1.0, 0.5],
        drift=0.2,
        reference=[0.3, -0.1],
        steady_input=True,
    ),
}


def policy(system, x):
    return -0.9 * system.K @ x


def q_function(system, x, u):
    ahead = system.A @ x + system.B @ u
    return x @ system.Q @ x + u @ system.R @ u + ahead @ system.P @ ahead


class Recurrent:
    def __init__(self, system):
        self.K = system.K

    def predict(self, x, state=(0.0,), deterministic=False):
        smooth = 0.3 * state[0] + 0.7 * x
        return -self.K @ smooth, (smooth.astype(np.float32),)


class Plain:
    def __init__(self, system):
        self.system, self.total, self.recent = system, np.zeros(system.n), deque(maxlen=2)

    def step(self, x, forecast, reference=None, applied=None):
        self.total = 0.9 * self.total + x
        self.recent.append({"x": x, 0: np.inf})
        return -self.system.K @ (x + 0.02 * self.total + 0.05 * self.recent[0]["x"])


def pi(system):
    return tm.PI(system, system.K, 0.02 * system.K, horizon=HORIZON)


def pipeline(controller):
    unmixer = tm.forecasting.GaussTD()
    return tm.forecasting.Pipeline(controller, unmixer, lags=3, window=24, refit_every=7)


# Each takes a plant, and by keyword what `load` must be given again.
CASES = {
    "LQR": lambda s: tm.LQR(s, HORIZON),
    "MPC": lambda s: tm.MPC(s, HORIZON),
    "MPC with an error bound": lambda s: tm.MPC(s, HORIZON, error_bound=0.01),
    "Confident": lambda s: tm.Confident(s, 0.6, HORIZON),
    "SelfTuning": lambda s: tm.SelfTuning(s, HORIZON),
    "Disentangled": lambda s: tm.Disentangled(s, HORIZON),
    "OffsetFree": lambda s: tm.OffsetFree(s, HORIZON),
    "GAPS": lambda s: tm.GAPS(s, HORIZON),
    "Threshold": lambda s: tm.Threshold(s, HORIZON, threshold=110.0),
    "TubeMPC": lambda s: tm.TubeMPC(s, 0.02, HORIZON),
    "FixedGain": lambda s: tm.FixedGain(s, 0.9 * s.K, 0.05, horizon=HORIZON),
    "PI": pi,
    "Policy": lambda s, policy: tm.Policy(s, policy, horizon=HORIZON),
    "Recurrent agent": lambda s, policy: tm.Policy(s, policy, horizon=HORIZON),
    "Mix": lambda s: tm.Mix(tm.SelfTuning(s, HORIZON), tm.OffsetFree(s, HORIZON)),
    "Mix of a plain controller": lambda s, controller: tm.Mix(controller),
    "Switching": lambda s: tm.Switching(tm.MPC(s, HORIZON), fade=0.002),
    "Projection": lambda s, q_function: tm.Projection(
        tm.MPC(s, HORIZON), q_function=q_function, caution=1e-4
    ),
    "Projection by trust": lambda s: tm.Projection(tm.MPC(s, HORIZON), trust=0.7),
    "Pipeline": lambda s: pipeline(tm.Disentangled(s, HORIZON)),
    "Adaptive": lambda s: tm.Adaptive(s, HORIZON, period=5),
    "Adaptive unguarded": lambda s: tm.Adaptive(s, HORIZON, slack=None),
    "Adaptive against a plain controller": lambda s, baseline: tm.Adaptive(s, 2, baseline=baseline),
    "Guard": lambda s: tm.Guard(tm.SelfTuning(s, HORIZON), allowance=2.0),
    "Guard against PI": lambda s: tm.Guard(tm.MPC(s, HORIZON), baseline=pi(s), strict=True),
    "Guard of a plain controller": lambda s, controller: tm.Guard(controller),
    "Guard of a pipeline": lambda s: tm.Guard(pipeline(tm.MPC(s, HORIZON))),
    "Guards nested": lambda s: tm.Guard(
        tm.Guard(tm.GAPS(s, HORIZON), slack=0.3), baseline=tm.Guard(pi(s))
    ),
}


def given(case, system):
    """Return the user's own objects in a case."""
    objects = {
        "policy": Recurrent(system) if case == "Recurrent agent" else partial(policy, system),
        "q_function": partial(q_function, system),
        "controller": Plain(system),
        "baseline": Plain(system),
    }
    code = CASES[case].__code__
    return {name: objects[name] for name in code.co_varnames[1 : code.co_argcount]}


def series(system):
    """Return actuals with a period of 5, and a forecast with a wrong scale and a bias."""
    t = np.arange(STEPS + 24)[:, None] * np.ones(system.k)
    phase = np.arange(system.k)
    # Squares modulo a prime stand in for noise, as a generator's stream may change.
    noise, error = ((((t + shift + 17 * phase) ** 2 * 37) % 101) / 101 - 0.5 for shift in (0, 29))
    wave = np.sin(2 * np.pi * t / 5 + phase) + 0.6 * np.sin(t / 7 + 2 * phase) + noise
    return system.nominal + wave, system.nominal + 1.4 * wave + 0.2 + 0.3 * error


def run(controller, x, start, stop):
    """Return the inputs of these steps, and the last state. Some forecasts are short or missing."""
    system, inputs = controller.system, []
    actual, forecast = series(system)
    for t in range(start, stop):
        window = None if t % 23 == 20 else forecast[t : t + (2 if t % 9 == 4 else HORIZON)]
        inputs.append(controller.step(x, window))
        w = system.E @ (actual[t] - system.nominal)
        x = system.A @ x + system.B @ inputs[-1] + w + system.drift
    return np.array(inputs), x


def shown(controller):
    """Return what a user can read from a controller."""
    names = ("trust", "corrected_forecast", "credit", "worst_ratio", "guarantee", "status")
    names += ("integral", "feasible", "sources", "source_trust")
    found = {name: getattr(controller, name) for name in names if hasattr(controller, name)}
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def pin():
    files, expected = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "saved")
        for plant, system in PLANTS.items():
            for case, build in CASES.items():
                controller, name = build(system, **given(case, system)), f"{plant}/{case}"
                _, x = run(controller, np.ones(system.n), 0, SAVED_AT)
                controller.save(path)
                files[f"{name}.tmpc"] = path.read_bytes()
                expected[name] = {"x": x.tolist(), "shown": shown(controller)}
                expected[name]["inputs"] = run(controller, x, SAVED_AT, STEPS)[0].tolist()
        with zipfile.ZipFile(path) as archive:
            version = json.loads(archive.read("trustmpc.json"))["format"]
    with zipfile.ZipFile(FOLDER / f"format_{version}.zip", "w") as archive:
        for name, data in (files | {"expected.json": json.dumps(expected)}).items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    pin()
