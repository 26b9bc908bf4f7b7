"""The kept file of the present format. `python -m tests.saving.fixture` writes it anew."""

import json
from functools import partial
from pathlib import Path

import numpy as np

import trustmpc as tm
from tests.builders import lqr_q_function
from tests.saving.cases import PLANTS, SAVEABLE, rough_run
from trustmpc.controllers.saving.archive import FORMAT
from trustmpc.controllers.saving.state import layout, parts_of

FOLDER = Path(__file__).parent / f"format_{FORMAT}"
SYSTEM = PLANTS["limited"]
GIVEN = {"policy": partial(np.dot, -0.9 * SYSTEM.K), "q_function": partial(lqr_q_function, SYSTEM)}
SAVED_AT, STEPS = 45, 60


def everything():
    """Return one controller in which every rule, planner and combiner has a say."""
    kinds = ("Adaptive", "Pipeline", "SelfTuning", "GAPS", "Threshold", "OffsetFree", "TubeMPC")
    members = [SAVEABLE[kind](SYSTEM) for kind in (*kinds, "Switching", "FixedGain")]
    policy = tm.Policy(SYSTEM, GIVEN["policy"], horizon=2)
    mixture = tm.Projection(policy, q_function=GIVEN["q_function"], caution=1e-4)
    for count, member in enumerate(members, start=2):
        mixture = tm.Mix(mixture, member, trust=1 - 1 / count)
    return tm.Guard(mixture, allowance=5.0, baseline=SAVEABLE["PI"](SYSTEM))


def present_layout():
    """Return a line for each setting, and for each lasting field with its type and shape."""
    lines = set()
    for plant, system in PLANTS.items():
        for build in SAVEABLE.values():
            controller = build(system)
            lines.add(f"{type(controller).__name__}({', '.join(sorted(controller.settings))})")
            for prefix, part in parts_of(controller):
                for name, value in part.kept().items():
                    lines.add(f"{plant}: {prefix}{name} {layout(value)}")
    return sorted(lines)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    controller = everything()
    _, x = rough_run(controller, np.ones(SYSTEM.n), 0, SAVED_AT)
    controller.save(FOLDER / "controller.tmpc")
    rows, _ = rough_run(controller, x, SAVED_AT, STEPS)
    continuation = {"x": x.tolist(), "rows": rows.tolist()}
    (FOLDER / "continuation.json").write_text(json.dumps(continuation) + "\n")
    (FOLDER / "layout.txt").write_text("\n".join(present_layout()) + "\n")
