"""Plant files: TOML whose top-level keys are the arguments of `LinearSystem`."""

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
from trustmpc.system import LinearSystem

# Every matrix of the largest plant, written out in full, takes about 150 MB.
MAX_BYTES = 200_000_000

_KEYS = tuple(inspect.signature(LinearSystem).parameters)
_REQUIRED = ("A", "B", "Q", "R", "nominal")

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
    "# that is not trusted.",
    "E": "How the channels push the state (n x k). The default is the identity.",
    "dt": 'The length of a step, in seconds or as text such as "15min". It must match the data.',
    "u_min": "Hard lower limits on the inputs (m). -inf is no limit.",
    "u_max": "Hard upper limits on the inputs (m). inf is no limit.",
    "x_min": "Lower limits on the states (n), met whenever they can be. Several rows make a\n"
    "# schedule that repeats, one row for each step.",
    "x_max": "Upper limits on the states, written as for x_min.",
    "reference": "The set-point of the state (n).",
    "drift": "A known constant push on the state in each step (n).",
    "steady_input": "Whether to weigh the inputs around the steady values that hold the\n"
    "# set-point, and not around zero.",
    "Qf": "The weight on the last state (n x n). The default is the cost of running on for ever.",
    "state_names": 'What reports call the states (n), with their units, as in "level (m)".',
    "input_names": "What reports call the inputs (m).",
}


def read_plant(path: str | os.PathLike[str]) -> LinearSystem:
    """Read a plant from a TOML file whose top-level keys are the arguments of `LinearSystem`.

    The file must state `nominal`, since a silent zero would mean no load, or 0 degrees.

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
        _check_keys(table)
        return LinearSystem(**table)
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
    examples = {"dt": '"1h"', "Qf": "1.0", "x_min": "-inf", "x_max": "inf"}
    entries = [_HEADER.format(n=system.n, m=system.m, k=system.k)]
    for key, comment in _COMMENTS.items():
        if key in _REQUIRED or (given[key] is not None and given[key] is not False):
            line = f"{key} = {_value(system, key)}"
        else:
            example = examples.get(key) or _value(system, key)
            line = f"# {key} = {example}"
        entries.append(f"# {comment}\n{line}\n")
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


def _check_keys(table: dict[str, Any]) -> None:
    spellings = {key.lower(): key for key in _KEYS}
    for key, value in table.items():
        if isinstance(value, dict):
            raise PlantError(
                f"[{key}] is a table, but every key must be at the top level; remove it"
            )
        if key not in _KEYS:
            near = difflib.get_close_matches(key.lower(), spellings, n=1)
            mend = f"did you mean {spellings[near[0]]}?" if near else f"use {', '.join(_KEYS)}"
            raise PlantError(f"{key!r} is not a key of a plant file; {mend}")
    if missing := [key for key in _REQUIRED if key not in table]:
        why = ", each channel's usual value (write 0 if it is zero)" if "nominal" in missing else ""
        raise PlantError(f"the file must also state {', '.join(missing)}{why}")


def _value(system: LinearSystem, key: str) -> str:
    """Write one argument in the shortest form that reads back to it."""
    value = getattr(system, key)
    if isinstance(value, tuple):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, np.ndarray):
        return repr(value).lower()
    if key in ("Q", "R", "Qf", "E") and np.array_equal(value, np.diag(value.diagonal())):
        if (value.diagonal() == value[0, 0]).all():
            return repr(float(value[0, 0]))
        if key != "E":
            value = value.diagonal()
    elif key in ("x_min", "x_max") and 1 in value.shape:
        value = value.ravel()
    return _array(value)


def _array(value: Array) -> str:
    if value.size == 1:
        return repr(value.item())
    if value.ndim == 1:
        return repr(value.tolist())
    return "[\n" + "".join(f"    {row},\n" for row in value.tolist()) + "]"
