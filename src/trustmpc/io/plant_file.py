"""Plant files: TOML whose top-level keys are the arguments of `LinearSystem` or `OutputSystem`."""

import difflib
import inspect
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from trustmpc.arrays import Array
from trustmpc.errors import DataError, PlantError
from trustmpc.system import LinearSystem, OutputSystem

# Every matrix of the largest plant, written out in full, takes about 150 MB.
MAX_BYTES = 200_000_000

_REQUIRED = ("A", "B", "C", "Q", "R", "nominal")

_HEADER = """\
# A plant for trustmpc, with states x (n = {n}), inputs u (m = {m}) and channels of data (k = {k}):
#
#     x[t+1] = A x[t] + B u[t] + E (actual[t] - nominal) + drift
#     cost   = the sum of e'Qe + u'Ru over the steps, where e = x - reference
#
# A matrix is a list of rows. For Q, R, Qf and E, one number means that multiple of the identity.
# For a weight, a flat list is its diagonal. For a vector, one number fills it.
# A, B, Q, R and nominal are required. To use another key, remove the # before it.
"""
_COMMENTS = {
    "A": "How the state carries over from one step to the next (n x n).",
    "B": "How the inputs move the state (n x m).",
    "Q": "The weight on the state's distance from the reference (n x n).",
    "R": "The weight on the inputs (m x m). Larger means gentler control.",
    "nominal": "Each channel's usual value (k), in the data's units. It stands in for a forecast\n"
    "# that is not believed.",
    "E": "How the channels disturb the state (n x k). The default is the identity.",
    "dt": 'The length of a step, in seconds or as text such as "15min". It must match the data.',
    "u_min": "Hard lower limits on the inputs (m). -inf is no limit.",
    "u_max": "Hard upper limits on the inputs (m). inf is no limit.",
    "x_min": "Lower limits on the states (n), met whenever they can be. Several rows make a\n"
    "# schedule that repeats, one row for each step.",
    "x_max": "Upper limits on the states, written as for x_min.",
    "reference": "The set-point of the state (n).",
    "drift": "A known constant disturbance on the state in each step (n).",
    "steady_input": "Whether to weigh the inputs around the steady values that hold the\n"
    "# set-point, and not around zero.",
    "Qf": "The weight on the last state (n x n). The default is the cost of running on for ever.",
    "state_names": 'What reports call the states (n), with their units, as in "level (m)".',
    "input_names": "What reports call the inputs (m).",
}
_OUTPUT_HEADER = """\
# A plant for trustmpc, with outputs y (p = {p}), inputs u (m = {m}), channels of data (k = {k})
# and states x (n = {n}):
#
#     x[t+1] = A x[t] + B u[t - delay] + E (actual[t] - nominal) + drift        y[t] = C x[t]
#
# The cost weighs y - reference by Q, the inputs around their steady values by R, and their moves
# by move_weight. A matrix is a list of rows. For a weight or E, one number means that multiple of
# the identity. For a weight, a flat list is its diagonal. For a vector, one number fills it.
# A, B, C, Q, R and nominal are required. To use another key, remove the # before it.
"""
# The keys that a user will edit come first.
_OUTPUT_COMMENTS = {
    "reference": "The set-point of the outputs (p).",
    "Q": "The weight on the outputs' distance from the reference (p x p).",
    "R": _COMMENTS["R"],
    "move_weight": "The weight on the inputs' moves from step to step (m x m).",
    **{key: _COMMENTS[key] for key in ("u_min", "u_max")},
    "du_max": "The largest move of each input in one step (m). inf is no limit.",
    "y_min": _COMMENTS["x_min"].replace("states (n)", "outputs (p)"),
    "y_max": "Upper limits on the outputs, written as for y_min.",
    "output_names": 'What reports call the outputs (p), as in ["indoor temperature (°C)"].',
    **{key: _COMMENTS[key] for key in ("input_names", "dt", "A", "B")},
    "C": "How the outputs follow from the state (p x n).",
    **{key: _COMMENTS[key] for key in ("E", "nominal", "drift")},
    "measured": "1 for each channel that is measured as it happens, and 0 for the others (k).",
    "delay": "Each input's dead time, in steps (m).",
    "noise": "Each sensor's standard deviation (p).",
    "wander": "How far an unmeasured load at each input changes in a step (m). Larger follows\n"
    "# disturbances sooner, and lets more noise through. The default is 0.2% of its range.",
    "process_noise": "The covariance of a white disturbance on the state (n x n).",
}
_EXAMPLES = {"dt": '"1h"', "Qf": "1.0", "wander": "0.1", "process_noise": "0.01"}
_EXAMPLES |= {"x_min": "-inf", "x_max": "inf", "y_min": "-inf", "y_max": "inf"}


def read_plant(path: str | os.PathLike[str]) -> LinearSystem:
    """Read a plant from a TOML file whose top-level keys are the arguments of `LinearSystem`.

    If it states C, they are those of `OutputSystem`. It must state `nominal`,
    since a silent zero would mean no load, or 0 degrees.

    Raises
    ------
    DataError
        If the file cannot be read as TOML.
    PlantError
        If a key is unknown or missing, or the plant cannot be used.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "plant.toml"
    >>> _ = path.write_text("A = 1\\nB = 1\\nQ = 0.1\\nR = 1\\nnominal = 500\\ndt = '15min'")
    >>> read_plant(path)
    LinearSystem(n=1, m=1, k=1, dt=900 s)
    """
    table = _read_toml(Path(path))
    try:
        kind = OutputSystem if "C" in table else LinearSystem
        _check_keys(table, tuple(inspect.signature(kind).parameters))
        return kind(**table)
    except PlantError as error:
        raise PlantError(f"{path}: {error}") from None


def plant_template(system: LinearSystem) -> str:
    """Return the text of a commented plant file that reads back to exactly this plant.

    Optional keys that the plant does not use are shown as comments.

    Examples
    --------
    >>> text = plant_template(LinearSystem(A=1, B=1, Q=0.1, R=1, nominal=500))
    >>> [line for line in text.splitlines() if line and not line.startswith("#")]
    ['A = 1.0', 'B = 1.0', 'Q = 0.1', 'R = 1.0', 'nominal = 500.0']
    """
    given = system.arguments()
    has_outputs, sizes = "C" in given, {"n": len(given["A"]), "m": system.m, "k": system.k}
    entries = [(_OUTPUT_HEADER if has_outputs else _HEADER).format(p=system.p, **sizes)]
    for key, comment in (_OUTPUT_COMMENTS if has_outputs else _COMMENTS).items():
        is_used = key in _REQUIRED or (given[key] is not None and given[key] is not False)
        value = _EXAMPLES[key] if key in _EXAMPLES and not is_used else _value(system, key)
        entries.append(f"# {comment}\n{'' if is_used else '# '}{key} = {value}\n")
    return "\n".join(entries)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a plant file")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"cannot read the plant file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DataError(
            f"{path} is not UTF-8 text, which TOML requires; save it as UTF-8"
        ) from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n") if place else text.rstrip().split("\n")
        line = lines[int(place[1]) - 1 if place else -1]
        raise DataError(
            f"{path} is not valid TOML: {error} in {line[:80]!r}; state each key once, and write "
            'values as in Q = 0.5, A = [[1, 0.1], [0, 1]], u_max = inf and dt = "15min"'
        ) from None


def _check_keys(table: dict[str, Any], keys: tuple[str, ...]) -> None:
    spellings = {key.lower(): key for key in keys}
    for key, value in table.items():
        if isinstance(value, dict):
            raise PlantError(
                f"[{key}] is a table, but every key must be at the top level; remove it"
            )
        if key not in keys and key in (_OUTPUT_COMMENTS | _COMMENTS):
            kind = "with C, use y_min, y_max and output_names" if "C" in keys else "state C too"
            which = "without" if "C" in keys else "with"
            raise PlantError(f"{key!r} is only for a plant {which} outputs; {kind}")
        if key not in keys:
            near = difflib.get_close_matches(key.lower(), spellings, n=1)
            fix = f"did you mean {spellings[near[0]]}?" if near else f"use {', '.join(keys)}"
            raise PlantError(f"{key!r} is not a key of a plant file; {fix}")
    if missing := [key for key in _REQUIRED if key in keys and key not in table]:
        why = ", each channel's usual value (write 0 if it is zero)" if "nominal" in missing else ""
        raise PlantError(f"the file must also state {', '.join(missing)}{why}")


def _value(system: LinearSystem, key: str) -> str:
    """Write one argument in the shortest form that reads back to it."""
    value = system.stated(key)
    if isinstance(value, tuple):
        return json.dumps(value, ensure_ascii=False)
    if key in ("delay", "measured"):
        value = value.astype(int)
    if not isinstance(value, np.ndarray):
        return repr(value).lower()
    may_be_short = key in ("Q", "R", "Qf", "E", "move_weight")
    if may_be_short and np.array_equal(value, np.diag(value.diagonal())):
        if (value.diagonal() == value[0, 0]).all():
            return repr(float(value[0, 0]))
        if key != "E":
            value = value.diagonal()
    elif key in ("x_min", "x_max", "y_min", "y_max") and 1 in value.shape:
        value = value.ravel()
    return _array(value)


def _array(value: Array) -> str:
    if value.size == 1:
        return repr(value.item())
    if value.ndim == 1:
        return repr(value.tolist())
    return "[\n" + "".join(f"    {row},\n" for row in value.tolist()) + "]"
