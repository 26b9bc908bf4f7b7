import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from trustmpc.forecasting import Pipeline

STORE = tm.plants.storage(10.0, dt="15min")


def load(steps, seed=0):
    """Return a daily load with lasting noise, and a biased forecast of it."""
    rng, day = np.random.default_rng(seed), 2 * np.pi * np.arange(steps) / 96
    wander = np.convolve(rng.normal(size=steps + 30), np.ones(31) / 31**0.5, "valid")
    actual = 10 + 4 * np.sin(day) + 0.5 * wander
    return actual, actual + 1.5 + 0.2 * rng.normal(size=steps)


def times(steps, start="2025-03-29", step="15min"):
    return pd.date_range(start, periods=steps, freq=step, tz="Europe/Berlin")


def advance(system, x, u, actual):
    return system.A @ x + system.B @ u + system.drift + system.E @ (actual - system.nominal)


@pytest.mark.parametrize("reopen", [False, True])
def test_a_replayed_history_equals_its_backtest(start, reopen):
    controller, (actual, forecast), at = tm.Adaptive(STORE, period=96), load(130), times(130)
    run, live = tm.backtest(controller, actual, forecast), start(controller)
    for t in range(130):
        live = tm.Live(live.path) if reopen and t % 20 == 0 else live
        # Forecasts come once in a while, and reach past the horizon.
        issued = pd.Series(forecast, at)[t : t + 40] if t % 16 == 0 else None
        answer = live.update(at[t] + pd.Timedelta(seconds=t), run.states[t], forecast=issued)
        assert answer["input"] == run.inputs[t].tolist() and answer["time"] == at[t].isoformat()
    assert answer["guarantee"] == "guaranteed" and answer["status"] == ["FORECAST_SHORT"]


def test_missed_calls_are_skipped_steps(start):
    controller, (_, forecast), at = tm.Adaptive(STORE, period=96), load(400), times(400)
    live, last = start(controller), -1
    for t in [0, 1, 2, 5, 6, 120, 121, 390]:
        if t > last + 1:
            controller.resume(skipped=t - last - 1)
        wanted, last = controller.step([t % 3], forecast[t : t + 24]), t
        answer = live.update(at[t], [t % 3], forecast=pd.Series(forecast, at)[t : t + 24])
        assert answer["input"] == wanted.tolist()


def test_the_newest_value_for_a_step_wins_and_null_is_none(start):
    live, at = start(tm.MPC(STORE, 3)), times(4)
    live.update(at[0], [0], forecast=dict(zip(at, [1, 2, 3, 4], strict=True)))
    live.update(at[0], [0], forecast={at[2].isoformat(): 7, at[3].isoformat(): None})
    live.update(at[1], [0], forecast={at[1].tz_convert("UTC"): 5})
    assert live.controller.corrected_forecast.ravel().tolist() == [5, 7, 4]


@pytest.mark.parametrize("step", ["5min", "1h"])
def test_a_forecast_at_another_step_is_placed_as_the_reader_does(start, step):
    theirs, ours = times(40, step=step), times(12)
    forecast = pd.Series(np.random.default_rng(0).normal(size=40), theirs)
    series = tm.read_series(
        pd.DataFrame({"time": ours, "actual": np.arange(12.0)}),
        forecast_source=pd.DataFrame({"time": theirs, "forecast": forecast.to_numpy()}),
    )
    live = start(tm.MPC(STORE, 12))
    live.update(ours[0], [0], forecast=forecast)
    assert_allclose(live.controller.corrected_forecast, series.forecast)


def test_overrides_and_references_reach_the_controller(start):
    controller, at = tm.OffsetFree(STORE, 4), times(3)
    live = start(controller)
    assert live.update(at[0], 1, reference=2)["input"] == controller.step(1, reference=2).tolist()
    answer = live.update(at[1], 3, applied=[0.5], reference={at[2]: 5})
    assert answer["input"] == controller.step(3, None, [2, 5, 2], applied=[0.5]).tolist()


def test_outputs_with_actuals_and_prices_equal_their_backtest(start):
    house = tm.OutputSystem(A=0.9, B=0.5, C=1, Q=1, R=0.1, E=0.1, delay=1, du_max=1, dt="15min")
    controller, (actual, forecast), at = tm.Adaptive(house, 8), load(60), times(60)
    price = pd.Series(np.arange(60.0) % 5, at)
    run, live = tm.backtest(controller, actual, forecast, price=price.values), start(controller)
    for t in range(60):  # A message's price is for an hour, which is four steps.
        news = {"forecast": pd.Series(forecast, at), "price": 4 * price} if t == 0 else {}
        answer = live.update(at[t], run.outputs[t], actual=pd.Series(actual, at)[:t], **news)
        assert_allclose(answer["input"], run.inputs[t], atol=1e-8)


@pytest.mark.parametrize("wrap", [tm.Adaptive.copy, Pipeline])
def test_sources_are_kept_apart(start, wrap):
    controller = wrap(tm.Adaptive(STORE, sources=("a", "b")))
    (actual, forecast), at = load(50), times(50)
    run, live = tm.backtest(controller, actual, {"a": forecast, "b": actual}), start(controller)
    for t in range(50):
        given = {"b": pd.Series(actual, at)} | ({} if t else {"a": pd.Series(forecast, at)})
        assert live.update(at[t], run.states[t], forecast=given)["input"] == run.inputs[t].tolist()
    for forecast, message in [({"c": {at[49]: 1}}, "is no source"), ({at[49]: 1}, "names no")]:
        with pytest.raises(tm.TrustMPCError, match=message):
            live.update(at[49], [0], forecast=forecast)


def test_late_actuals_teach_a_controller_that_cannot_see_its_whole_state(start):
    """A store smooths what a site draws, and the meter of that reports an hour late."""
    system = tm.LinearSystem(
        A=[[1, 0], [0, 0]],
        B=[[0.25], [1]],
        E=[[0], [1]],
        Q=[0.02, 1],
        R=0.01,
        nominal=10,
        dt="15min",
    )
    (actual, forecast), at, calls = load(500), times(500), np.random.default_rng(1).random(500)
    lqr, on_time = (
        tm.backtest(controller, actual, forecast).stage_costs[200:-1].sum()
        for controller in (tm.LQR(system), tm.Adaptive(system, period=96))
    )
    live, x, cost = start(tm.Adaptive(system, period=96)), np.zeros(2), 0.0
    for t in range(500):
        if not t or calls[t] > 0.02:
            news = {"actual": {at[s]: actual[s] for s in range(max(t - 8, 0), t - 4)}}
            news |= {"forecast": pd.Series(forecast, at)[t : t + 48]} if t % 8 < 2 else {}
            u = np.array(live.update(at[t], [x[0], None], **news)["input"])
        cost += (t >= 200) * float(x @ system.Q @ x + u @ system.R @ u)
        x = advance(system, x, u, actual[t])
    assert lqr - cost > 0.8 * (lqr - on_time)


def cost_with(live, steps, delay=0, every=1, missed=0.0):
    """Run a store whose level is read so many steps late, at every so many steps."""
    (actual, forecast), at = load(steps), times(steps)
    calls, states, u, cost = np.random.default_rng(1).random(steps), [np.zeros(1)], None, 0.0
    for t in range(steps):
        if t == 0 or calls[t] >= missed:
            known = range(max(t - delay - 2 * every, 0), t - delay + 1)
            readings = {at[s]: states[s] for s in known if s % every == 0}
            issued = dict(zip(at[t : t + 48], forecast[t:], strict=False)) if t % 8 < 2 else None
            u = np.array(live.update(at[t], readings, forecast=issued)["input"])
        cost += float(states[t] @ STORE.Q @ states[t] + u @ u) * (t >= steps // 3)
        states.append(advance(STORE, states[t], u, actual[t]))
    return cost


@pytest.mark.parametrize("meter", [{"delay": 4, "missed": 0.02}, {"every": 4}])
def test_late_and_coarse_readings_keep_most_of_the_saving(start, meter):
    (actual, forecast), steps = load(500), 500
    on_time = [
        tm.backtest(controller, actual, forecast).stage_costs[steps // 3 : -1].sum()
        for controller in (tm.LQR(STORE), tm.Adaptive(STORE, period=96))
    ]
    late = cost_with(start(tm.Adaptive(STORE, period=96)), steps, **meter)
    assert on_time[0] - late > 0.8 * (on_time[0] - on_time[1])


NIGHT_SETBACK = tm.LinearSystem(
    A=0.5, B=1, Q=1, R=1, x_min=np.where(np.arange(24) == 7, 5.0, -9.0)[:, None], dt="1h"
)


@pytest.mark.parametrize("first", ["2025-03-28 13:00", "2025-10-24 13:00"])
@pytest.mark.parametrize("spelling", ["zone", "offset", "UTC", "naive"])
def test_a_schedule_follows_the_local_clock(start, first, spelling):
    timezone = "Europe/Berlin" if spelling in ("UTC", "naive") else None
    live, heated = start(tm.MPC(NIGHT_SETBACK, 6), timezone=timezone), []
    for now in times(92, first, "1h").delete([20, 21, 22]):
        written = {"offset": now.isoformat(), "UTC": now.tz_convert("UTC"), "zone": now}
        answer = live.update(written.get(spelling, now.tz_localize(None)), [0.0])
        heated += [now.hour] * (answer["input"][0] > 4)
    assert heated == [6] * 4
