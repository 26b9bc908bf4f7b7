"""Draw the README's picture from the demo: python examples/demo_picture.py docs/demo.png"""

import sys
from dataclasses import replace

import trustmpc as tm
from trustmpc.report.drawing import Chart

scenario = tm.scenarios.storage()
study = tm.study(scenario.system, scenario.actual, scenario.forecast, period=scenario.period)
runs = {name: study.runs[name] for name in ("adaptive", "self-tuning", "mpc", "lqr")}
charts = tm.Report(runs).charts

load = charts["forecast"].panels[0]
# MPC has the forecast's colour in a report, where the two never share a legend.
load = replace(load, lines=[replace(load.lines[0], colour="#7fb0e0"), load.lines[1]])
panels = [
    replace(load, title="Load in MW. The forecast is good, biased, then broken"),
    replace(charts["cost"].panels[0], title="Cost so far, above the hindsight optimum"),
]
figure = Chart("", "", panels, x_label="hour").figure()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "demo.png", dpi=120)
