"""Fly a drone through wind and rain, with a forecast of each and then with none.

The second half needs scikit-learn: `pip install scikit-learn`.
"""

import trustmpc as tm

scenario = tm.scenarios.drone(steps=1000)
system, actual, forecast = scenario.system, scenario.actual, scenario.forecast

print("The path and the wind are forecast exactly, and the rain's forecast is garbage.")
controllers = [tm.LQR, tm.MPC, tm.SelfTuning, tm.Disentangled, tm.Adaptive]
print(tm.compare([build(system) for build in controllers], actual, forecast).round(2))
trust = tm.backtest(tm.Disentangled(system), actual, forecast).trust[-1]
for channel, value in zip(["path x", "path y", "wind", "rain"], trust, strict=True):
    print(f"trust in {channel}: {value:.2f}")

print("\nNow there is no forecast, and only the sum of the disturbances is seen.")
mixed_system, disturbances = system.replace(E=None), actual @ system.E.T
pipeline = tm.forecasting.Pipeline(tm.Disentangled(mixed_system))
print(tm.compare([tm.LQR(mixed_system), pipeline], disturbances).round(2))
