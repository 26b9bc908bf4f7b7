"""A home battery on hourly prices: trained on half a year, and then run live for a day."""

import numpy as np

import trustmpc as tm
from trustmpc.battery.demo import generated_home

actual, buy, sell, forecast = generated_home(days=182)
site = tm.battery.Battery(capacity=10, power=5, efficiency=0.9, dt="1h")

today = 180 * 24
past = actual[:today], buy[:today], sell[:today]
rule = tm.battery.backtest(tm.battery.SelfConsumption(site), *past)
run = tm.battery.backtest(tm.battery.Adaptive(site), *past, forecast[:today], published=13)
print(f"Self-consumption {rule.bill:.2f}, Adaptive {run.bill:.2f}, best {run.optimal_bill:.2f}\n")

controller, stored = run.controller, run.stored[-1]
print("hour   buy  sell  stored  a kWh is worth  charge to  hold above  fill to  sell to")
for t in range(today, today + 24):
    known = slice(t, today + (48 if t % 24 >= 13 else 24))  # Tomorrow's prices come out at 13:00.
    levels = controller.step(stored, buy[known], sell[known], forecast[t : t + 24], actual[t - 1])
    prices = f"{t % 24:4} {buy[t]:5.2f} {sell[t]:5.2f}"
    print(f"{prices} {stored:7.1f} {controller.plan.value:15.2f}", *(f"{x:9.1f}" for x in levels))

    # In place of a real inverter, which would take the levels and report its charge.
    inverter = tm.battery.Schedule(site, np.array([levels]))
    stored = tm.battery.backtest(inverter, actual[[t]], buy[t], sell[t], stored=stored).stored[-1]
