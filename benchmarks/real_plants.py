"""The default guard under wrong models, failing sensors and actuators, and false forecasts.

Every ratio is of true costs, against LQR on the same true plant with the same noise.
"""

import json
from dataclasses import dataclass
from itertools import count, islice, product

import numpy as np

import trustmpc as tm
from benchmarks import faults
from benchmarks.faults import gusts, house, weather
from benchmarks.timing import data_file, table
from trustmpc.evaluation.mismatch import with_actuator
from trustmpc.evaluation.trajectory import stage_costs

FACTORS = (-1000, -50, -10, -3, -1, 0, 2, 5, 10, 50, 1000)
FAULTS = tm.Status.SENSOR_STUCK | tm.Status.ACTUATOR_FAULT
SUSPECT = tm.Status.MODEL_SUSPECT
GUARDED = {"Adaptive": tm.Adaptive, "Guard(MPC)": lambda system: tm.Guard(tm.MPC(system))}


def random_plant(rng, radii, **limits):
    n = rng.integers(1, 6)
    A = rng.normal(size=(n, n))
    A = A if rng.random() < 0.5 else np.eye(n) + 0.2 * A
    A *= rng.uniform(*radii) / np.abs(np.linalg.eigvals(A)).max()
    B = rng.normal(size=(n, rng.integers(1, n + 1)))
    E = None if rng.random() < 0.6 else rng.normal(size=(n, rng.integers(1, n + 1)))
    return tm.LinearSystem(A, B, 1, 10 ** rng.uniform(-1, 2), E=E, **limits)


def quadrotor(*, limited, find=data_file):
    model = json.loads(find("crazyflie.json").read_text())
    return tm.LinearSystem(**{k: v for k, v in model.items() if limited or not k.startswith("u_")})


def tank():
    def dynamics(level, inflow):
        return level + 0.1 * (inflow - np.sqrt(level))

    return tm.linearise(dynamics, x=[4.0], u=[2.0], Q=1, R=1, u_min=0, u_max=5)


@dataclass
class WrongModel:
    system: tm.LinearSystem
    plant: tm.LinearSystem
    actual: np.ndarray
    forecast: np.ndarray | None

    @property
    def radius(self):
        """The spectral radius of the true plant under the model's LQR."""
        K = np.pad(self.system.K, ((0, 0), (0, self.plant.n - self.system.n)))
        return np.abs(np.linalg.eigvals(self.plant.A - self.plant.B @ K)).max()

    def run(self, controller):
        return tm.backtest(controller, self.actual, self.forecast, plant=self.plant)

    def ratio(self, controller):
        return self.run(controller).cost / self.run(tm.LQR(self.system)).cost


def random_actuator(rng):
    """Return a gain, a lag and a dead time."""
    return rng.uniform(0.5, 1.6), rng.choice([0, rng.uniform(0, 3)]), rng.integers(3)


def wrong_model(seed, system=None, actuator=None, steps=2000):
    """Return a plant behind a random actuator, in gusts with no, an exact or a noisy forecast."""
    rng = np.random.default_rng(seed)
    sizes = 1.0 if system is None else 0.003 * np.repeat([0, 0, 1, seed % 2], 3)
    system = system or random_plant(rng, (0.5, 1.1))
    drawn = random_actuator(rng)
    plant = with_actuator(system, *(actuator or drawn))
    actual = sizes * gusts(rng, steps, system.k, rng.choice([0, 0.8, 0.95, 0.99]))
    noisy = actual + 0.5 * sizes * rng.normal(size=actual.shape)
    return WrongModel(system, plant, actual, [None, actual, noisy][rng.integers(3)])


def wrong_models(cases, first_seed, **options):
    """Return so many cases in which the baseline is stable."""
    drawn = (wrong_model(seed, **options) for seed in count(first_seed))
    return list(islice((case for case in drawn if case.radius < 1), cases))


def filtered_model(seed, actuator=None, steps=3000):
    """Return a room or a random plant behind noisy sensors, and by default a random actuator."""
    rng = np.random.default_rng(seed)
    options = {"noise": rng.choice([0.01, 0.03, 0.1, 0.3]), "measured": rng.random() < 0.6}
    options |= {"delay": rng.integers(3), "move_weight": rng.choice([0, 0.1])}
    actual, forecast = faults.changing_weather(rng, steps, 24)
    if seed % 3 == 0:
        system = faults.room(**options)
    elif seed % 3 == 1:
        air = house(60, capacitance=rng.choice([2, 4, 8]))
        system = faults.filtered(air, R=rng.choice([0.001, 0.01, 0.1]), **options)
    else:
        whole, k = random_plant(rng, (0.5, 0.98)), rng.integers(1, 3)
        C, E = (
            rng.normal(size=(rng.integers(1, whole.n + 1), whole.n)),
            rng.normal(size=(whole.n, k)),
        )
        system = tm.OutputSystem(whole.A, whole.B, C, 1, whole.R, E=E, **options)
        actual = gusts(rng, steps, k, rng.choice([0, 0.8, 0.95, 0.99]))
        forecast = actual + 0.5 * rng.normal(size=actual.shape)
    plant = with_actuator(system, *(actuator or random_actuator(rng)))
    return WrongModel(system, plant, actual, [None, actual, forecast][seed // 3 % 3])


def with_sensor_error(controller, actual, forecast, errors, applied=lambda u: None):
    """Step on readings that are off by `errors`. Return the true stage costs and the inputs."""
    system, horizon = controller.system, controller.horizon
    w = (np.reshape(actual, (len(actual), -1)) - system.nominal) @ system.E.T
    states, inputs = [system.reference], []
    for t in range(len(w)):
        window = None if forecast is None else forecast[t : t + horizon]
        read_back = applied(inputs[-1]) if t else None
        inputs.append(controller.step(states[-1] + errors[t], window, applied=read_back))
        states.append(system.A @ states[-1] + system.B @ inputs[-1] + system.drift + w[t])
    return stage_costs(system, w, np.array(states), np.array(inputs))[:-1], np.array(inputs)


def under_noise(system, actual, noise, seed, period=None):
    """Return Adaptive's cost and actuator travel over LQR's, with an exact forecast."""
    errors = noise * np.random.default_rng(seed).normal(size=len(actual))
    ours, theirs = (
        with_sensor_error(controller, actual, actual, errors)
        for controller in (tm.Adaptive(system, period=period), tm.LQR(system))
    )
    travel = [np.abs(np.diff(inputs, axis=0)).sum() for _, inputs in (ours, theirs)]
    return ours[0].sum() / theirs[0].sum(), travel[0] / travel[1]


def limited_cases(seed, steps=600):
    """Return plants whose limits LQR keeps, some only just, each with its actuals."""
    rng = np.random.default_rng(seed)
    white = rng.uniform(-0.5, 0.5, steps)
    wave = np.sin(np.arange(steps) / 4) + 0.2 * rng.normal(size=steps)
    cart = {"A": [[1, 0.2], [0, 1]], "B": [0, 0.2], "E": [0, 0.2], "Q": 1, "R": 1}

    def within(share, actual, **plant):
        states = tm.backtest(tm.LQR(tm.LinearSystem(**plant)), actual).states
        limit = np.append(share * np.abs(states[:, 0]).max(), [np.inf] * (states.shape[1] - 1))
        return tm.LinearSystem(**plant, x_min=-limit, x_max=limit), actual

    return {
        "A = 0.9, states within 3": (tm.LinearSystem(0.9, 1, 1, 1, x_min=-3, x_max=3), white),
        "the same, 1.2 x LQR's range": within(1.2, white, A=0.9, B=1, Q=1, R=1),
        "a store, 1.2 x LQR's range": within(1.2, wave, A=1, B=1, Q=0.1, R=1),
        "a cart, 1.5 x LQR's range": within(1.5, wave, **cart),
        "the house": (house(60), weather(steps, 24) + 2 * gusts(rng, steps, 1, 0.97)[:, 0]),
        "A = 1.2, inputs within 1": (tm.LinearSystem(1.2, 1, 1, 1, u_min=-1, u_max=1), white),
    }


def unstable_case(seed, most):
    """Return a random unstable plant, and gusts in which LQR asks for up to `most` of its limit."""
    rng = np.random.default_rng(seed)
    system = random_plant(rng, (1.02, 1.4))
    actual = gusts(rng, 500, system.k, rng.choice([0, 0.9]))
    largest = np.abs(tm.backtest(tm.LQR(system), actual).inputs).max()
    return system.replace(u_min=-1, u_max=1), actual * rng.uniform(0.2, most) / largest


def false_forecasts(actual, onsets, factors=FACTORS):
    """Yield forecasts that are multiplied from a step on, or that hold one false value."""
    for onset, factor in product(onsets, factors):
        steps = np.arange(len(actual)).reshape(-1, *[1] * (actual.ndim - 1))
        yield np.where(steps >= onset, factor * actual, actual)
        yield np.where(steps == onset, factor, actual)


def rooms():
    """Return heated rooms whose state is read whole, and others behind a Kalman filter."""
    heavy = house(60, capacitance=2, mass_resistance=1, mass_capacitance=20)
    return {
        "house, 60 min": house(60),
        "house, 15 min": house(15),
        "light house, 60 min": house(60, capacitance=4),
        "filtered house, 60 min": faults.filtered(house(60), noise=0.1),
        "filtered house, 15 min": faults.filtered(house(15), noise=0.1),
        "filtered house with walls": faults.filtered(heavy, noise=0.1),
        "filtered room": faults.room(noise=0.1, du_max=3, y_min=20, y_max=23),
        "filtered room, weather not measured": faults.room(noise=0.1, measured=False),
    }


def sensor_fault(system, build, seed, sensor, hours=0, value=None, **options):
    """Return two weeks in which a `sensor`, (noise, resolution), fails for so many hours."""
    day, rng = round(86400 / system.dt), np.random.default_rng(seed)
    actual, forecast = faults.changing_weather(rng, 14 * day, day)
    onset = rng.integers(3 * day, 8 * day)
    reading = faults.thermometer(seed, *sensor, range(onset, onset + hours * day // 24), value)
    return faults.run_on_plant(build(system), actual, forecast, sensor=reading, **options)


def stuck_actuator(seed, build, reports=False):
    """Return a run whose actuator sticks for 120 of 1,000 steps, and its cost over LQR's."""
    case, rng = wrong_model(seed, actuator=(1, 0, 0), steps=1000), np.random.default_rng(seed)
    system, onset, value = case.system, rng.integers(100, 700), [None, 0.0][seed % 2]
    runs = [
        faults.run_on_plant(
            *(controller, case.actual, case.forecast),
            actuator=faults.stuck(range(onset, onset + 120), value),
            reports=reports,
        )
        for controller in (build(system), tm.LQR(system))
    ]
    ours, theirs = (
        np.sum(run.states @ system.Q * run.states) + np.sum(run.inputs @ system.R * run.inputs)
        for run in runs
    )
    return runs[0], ours / theirs


def priced_room(seed):
    """Return a random room with a band of 20 to 23 degrees, and weights small beside prices."""
    rng = np.random.default_rng(seed)
    kept, rise = rng.uniform(0.8, 0.98), rng.uniform(25, 60)
    model = {"A": kept, "B": rise / 12 * (1 - kept), "E": 1 - kept}
    usual = {"Q": rng.choice([2e-4, 2e-3, 2e-2]), "R": rng.choice([2e-5, 1e-3]), "reference": 21}
    usual |= {"u_min": 0, "u_max": 12, "dt": "1h"}
    if seed % 3 == 0:
        outdoor = {"nominal": 6, "drift": 6 * model["E"], "steady_input": True}
        return tm.LinearSystem(**model, **usual, **outdoor, x_min=20, x_max=23)
    usual |= {"y_min": 20, "y_max": 23, "noise": rng.choice([0, 0.1]), "delay": rng.integers(3)}
    usual |= {"move_weight": rng.choice([0, 2e-4]), "du_max": rng.choice([3, np.inf])}
    usual |= {"measured": rng.random() < 0.7}
    return tm.OutputSystem(**model, C=1, **usual) if seed % 3 == 1 else faults.room(**usual)


def fahrenheit(celsius):
    return 1.8 * celsius + 32


def false_forecast_under_prices(seed, build, spoil=fahrenheit):
    """Return our run and LQR's, with a forecast that is spoiled from a random step on."""
    system, rng = priced_room(seed), np.random.default_rng(seed)
    actual, forecast = faults.changing_weather(rng, 600, 24)
    forecast = forecast if rng.random() < 0.5 else actual
    steps, onset = np.arange(600), rng.integers(100, 400)
    windows = np.stack([forecast[np.minimum(steps + lead, 599)] for lead in range(24)], axis=1)
    # The change comes either in all rows at once, or from the far end of the horizon.
    spoiled = steps[:, None] + seed % 2 * np.arange(24) >= onset
    windows = np.where(spoiled[..., None], spoil(windows), windows)
    spot = 0.2 + 0.1 * gusts(rng, 600, 1, 0.8)[:, 0]
    price = spot if rng.random() < 0.5 else np.where(steps % 24 >= 17, 0.30, 0.10)
    return [tm.backtest(c(system), actual, windows, price=price) for c in (build, tm.LQR)]


def further_past_the_band(ours, theirs):
    """Return by how many kelvin we pass 20 or 23 degrees more than the baseline does."""
    return max(
        max(np.max(sign * (ours.states[:, 0] - limit)), 0)
        - max(np.max(sign * (theirs.states[:, 0] - limit)), 0)
        for sign, limit in ((-1, 20), (1, 23))
    )


def summary(name, ratios):
    ratios = np.array(ratios)
    return {
        "Case": name,
        "Runs": len(ratios),
        "Median": np.median(ratios),
        "Over 1.25": int(np.sum(~(ratios <= 1.25))),
        "Worst": f"{ratios.max():.3g}",
    }


def wrong_model_rows():
    families = {"random plants": wrong_models(400, 10_000)}
    families["other random plants"] = wrong_models(400, 30_000)
    for limited in (True, False):
        name, system = (
            f"quadrotor {'with' if limited else 'without'} limits",
            quadrotor(limited=limited),
        )
        families[name] = wrong_models(40, 10_000, system=system)
    for (name, cases), (kind, build) in product(families.items(), GUARDED.items()):
        yield summary(f"{kind}, {name}", [case.ratio(build(case.system)) for case in cases])
    cases = families["random plants"]
    unguarded = [case.ratio(tm.Adaptive(case.system, slack=None)) for case in cases]
    yield summary("Adaptive with no guard, random plants", unguarded)


def filtered_rows(seeds=range(40_000, 40_400)):
    for name, actuator in {"right model": (1, 0, 0), "wrong actuator": None}.items():
        found = {kind: [] for kind in GUARDED}
        for case in (filtered_model(seed, actuator) for seed in seeds):
            baseline = case.run(tm.LQR(case.system)).cost
            on_the_model = tm.backtest(tm.LQR(case.system), case.actual).cost
            for kind, build in GUARDED.items() if baseline < 10 * on_the_model else ():
                run = case.run(build(case.system))
                found[kind].append((run.cost / baseline, run.steps_with(SUSPECT).any()))
        for kind, pairs in found.items():
            ratios, suspected = zip(*pairs, strict=True)
            yield summary(f"{kind}, {name}", ratios) | {"Suspected": sum(suspected)}


def noise_rows():
    cases = {"tank, 0.02": (tank(), np.zeros(2000), 0.02, None)}
    for minutes, noise in product((60, 15, 5), (0.1, 0.3)):
        day = 1440 // minutes
        cases[f"house, {minutes} min, {noise} K"] = (
            house(minutes),
            weather(14 * day, day),
            noise,
            day,
        )
    for name, (system, actual, noise, period) in cases.items():
        cost, travel = np.max([under_noise(system, actual, noise, s, period) for s in range(5)], 0)
        yield {"Case": name, "Cost": cost, "Actuator travel": travel}


def false_forecast_rows():
    for name, (kind, build) in product(limited_cases(0), GUARDED.items()):
        ratios, broken = [], 0
        for seed in range(5):
            system, actual = limited_cases(seed)[name]
            controller, baseline = build(system), tm.backtest(tm.LQR(system), actual)
            for forecast in false_forecasts(actual, (0, 3, 30, 150 + seed, 400 + 7 * seed)):
                run = tm.backtest(controller, actual, forecast)
                ratios.append(run.cost / baseline.cost)
                broken += run.violations > baseline.violations
        yield summary(f"{kind}, {name}", ratios) | {"Runs that break a limit": broken}


def unstable_rows():
    ratios = {kind: [] for kind in GUARDED}
    for seed in range(10_000, 10_150):
        system, actual = unstable_case(seed, most=1.3)
        baseline = tm.backtest(tm.LQR(system), actual).cost
        free = tm.backtest(tm.LQR(system.replace(u_min=None, u_max=None)), actual).cost
        for kind, build in GUARDED.items() if baseline < 5 * free else ():
            for forecast in false_forecasts(actual, [300], (-1000, -10, 30)):
                ratios[kind].append(tm.backtest(build(system), actual, forecast).cost / baseline)
    return [summary(kind, found) for kind, found in ratios.items()]


SENSORS = {"exact": (0, 0), "noise 0.1 K": (0.1, 0), "steps of 0.1 K": (0.05, 0.1)}
SENSORS |= {"steps of 0.5 K": (0, 0.5), "noise 0.3 K": (0.3, 0)}


def sensor_rows(seeds=range(100, 104)):
    for name, sensor in SENSORS.items():
        errors, alarms, missed = [], 0, 0
        for system, seed in product(rooms().values(), seeds):
            build = [*GUARDED.values()][seed % 2]
            healthy, zero, frozen = (
                sensor_fault(system, build, seed, sensor, *fault) for fault in ((), (6, 0.0), (72,))
            )
            errors.append(
                [np.abs(run.states - healthy.states)[:, 0].max() for run in (zero, frozen)]
            )
            alarms += healthy.flagged(FAULTS).any()
            missed += not zero.flagged(tm.Status.SENSOR_STUCK).any()
        zero, frozen = np.transpose(errors)
        yield {
            "Sensor": name,
            "Runs": len(zero),
            "False alarms": alarms,
            "Zeros missed": missed,
        } | {
            **{"Zero: worst, K": zero.max(), "over 2 K": np.sum(zero > 2)},
            **{"Frozen: worst, K": frozen.max(), "over 5 K": np.sum(frozen > 5)},
        }


def stuck_actuator_rows():
    systems = {seed: wrong_model(seed, steps=1).system for seed in range(1000, 1130)}
    stable = [seed for seed, s in systems.items() if np.abs(np.linalg.eigvals(s.A)).max() < 1]
    for (kind, build), reports in product(GUARDED.items(), (False, True)):
        runs = [stuck_actuator(seed, build, reports) for seed in stable]
        wrongly = sum(run.guarantee == "guaranteed" and ratio > 1.25 for run, ratio in runs)
        name = f"{kind}, {'reported' if reports else 'not reported'}"
        yield summary(name, [ratio for _, ratio in runs]) | {'Of those, "guaranteed"': wrongly}


def on_off_rows():
    for name, system in rooms().items():
        if not system.has_rate_limits:
            heaters = (faults.on_off(system, threshold) for threshold in (0.1, 0.5, 0.8))
            runs = [
                sensor_fault(system, tm.Adaptive, 0, (0.1, 0), actuator=heater, reports=True)
                for heater in heaters
            ]
            yield {
                "Case": name,
                "Worst mean error, K": max(abs(run.states[:, 0].mean() - 21) for run in runs),
                "Steps flagged": np.mean([run.flagged(FAULTS) for run in runs]),
            }


def price_rows():
    spoiled = {"sound": lambda c: c, "Fahrenheit": fahrenheit, "30 K too cold": lambda c: c - 30}
    for (kind, build), (name, spoil) in product(GUARDED.items(), spoiled.items()):
        runs = [false_forecast_under_prices(seed, build, spoil) for seed in range(1000, 1060)]
        further = np.array([further_past_the_band(*pair) for pair in runs])
        yield {"Case": f"{kind}, {name}", "Over 0.5 K": np.sum(further > 0.5)} | {
            "Worst, K": further.max(),
            "Bill": np.mean([ours.money / theirs.money for ours, theirs in runs]),
        }


def main():
    table("Wrong gains, lags and delays: cost / LQR's", list(wrong_model_rows()))
    table("The same behind a filter: cost / LQR's", list(filtered_rows()))
    table("Sensor noise: Adaptive / LQR, worst of 5 seeds", list(noise_rows()))
    table("False forecasts under limits: cost / LQR's", list(false_forecast_rows()))
    table("False forecasts on random unstable plants: cost / LQR's", unstable_rows())
    table("Failed sensors: distance from the healthy run", list(sensor_rows()))
    table("Stuck actuators: cost / LQR's", list(stuck_actuator_rows()))
    table("On-off heaters", list(on_off_rows()))
    table("Spoiled forecasts under prices: further past the band than LQR", list(price_rows()))


if __name__ == "__main__":
    main()
