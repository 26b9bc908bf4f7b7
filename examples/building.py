"""Heat an office for four winter weeks, with a night setback, guarded against its present PI."""

import numpy as np
from scipy.signal import lfilter

import trustmpc as tm

hours = np.arange(28 * 24)
rng = np.random.default_rng(0)
fronts = lfilter([0.6], [1, -0.98], rng.normal(size=len(hours)))
outdoor = 4 + fronts + 3 * np.cos(2 * np.pi * (hours - 15) / 24)
# The forecast is for an airfield two degrees colder, and its feed is down for a day.
forecast = outdoor - 2 + lfilter([0.3], [1, -0.9], rng.normal(size=len(hours)))
forecast[14 * 24 : 15 * 24] = np.nan

occupied = (hours % 24 >= 7) & (hours % 24 < 19)
set_point = np.where(occupied, 21.0, 17.0)
system = tm.plants.building(
    resistance=2,
    capacitance=6,
    heater_power=24,
    outdoor=4,
    dt="1h",
    comfort_min=set_point[:24] - 1,
)
present = tm.PI(system, kp=4, ki=0.8, offset=7)
adaptive = tm.Adaptive(system, period=24, baseline=present)
runs = {
    "PI": tm.backtest(present, outdoor, reference=set_point),
    "Adaptive": tm.backtest(adaptive, outdoor, forecast, reference=set_point),
}

print(f"{'':10}{'cost':>6}{'heat':>12}{'miss by day (rms)':>20}{'below comfort':>16}")
for name, run in runs.items():
    miss = run.states[:-1, 0] - set_point
    by_day, cold = np.sqrt(np.mean(miss[occupied] ** 2)), np.maximum(-1 - miss, 0).sum()
    print(f"{name:10}{run.cost:6.0f}{run.inputs.sum():8.0f} kWh{by_day:18.2f} K{cold:12.1f} K h")
guarantee = runs["Adaptive"].controller.guarantee
print(f'The guard says "{guarantee}": comfort limits come before its bound.')
