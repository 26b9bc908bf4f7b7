"""Format 1, of trustmpc 0.1. It nested its recipe, and named each field by its attribute path.

Each function here converts the fields of one kind of part. It is given them by their old names,
and returns them by their names in format 2.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trustmpc.saving.migration import format_1_corrector
from trustmpc.saving.migration.renaming import Dropped, Fields, Names, renamed, take
from trustmpc.saving.state import State
from trustmpc.saving.values import decode

CLASSES = {"Custom": "controllers.Custom", "Pipeline": "forecasting.Pipeline"}
# These took their plant from the controller inside them.
WRAPPERS = ("Guard", "Mix", "Switching", "Projection", "Pipeline", "Custom")

RULES = {
    "MPC": "full_trust",
    "Confident": "fixed_trust",
    "SelfTuning": "self_tuning",
    "Disentangled": "disentangled",
    "OffsetFree": "offset_free",
    "GAPS": "gaps",
    "Threshold": "threshold",
}
# The group of the fields that a law kept by itself.
GROUPS = {"PI": "pi", "Policy": "policy", "Custom": "adapter", "Pipeline": "pipeline"}
GROUPS |= dict.fromkeys(("Mix", "Switching", "Projection"), "mix")
FIELDS = {"trusted": "corrected", "own_trust": "trust", "own_trusted": "corrected"}
PLANNER = {"met": "planner/met", "correction.side": "planner/active_set"}
LOOP: Names = {
    "x": "estimator/estimate",
    "running": "estimator/running",
    "target": "reference",
    "simulated_x": "paused_at",
    "now.step": "step",
    "now.measured": "estimator/measured",
    "last.error": "last_step/error",
    "last.u": "last_step/input",
    "last.w": Dropped("it is worked out again before it is used"),
    "last.steady_u": "last_step/steady_input",
}
GUARD: Names = {
    "proved": "guard/proved",
    "account.": "budget/",
    "lookout.": Dropped("it judged when to overdraw for a forecast, which is no longer done"),
    **{
        f"{old}.{name}": new if isinstance(new, Dropped) else f"{role}/{new}"
        for old, role in (("ours", "played"), ("theirs", "shadow"))
        for name in ("error", "u", "w", "steady_u")
        for new in [LOOP[f"last.{name}"]]
    },
}


def recipe(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the recipe as a list."""
    entries = [{"class": "LinearSystem", "with": arguments} for arguments in document["systems"]]

    def add(name: str, forms: dict[str, Any]) -> dict[str, int]:
        entries.append({"class": name, "with": forms})
        return {"object": len(entries) - 1}

    def argument(form: Any) -> Any:
        match form:
            case {"unmixer": name, "sources": sources}:
                return add(f"forecasting.{name}", {"sources": sources})
            case {"class": name, "system": number, "with": settings}:
                forms = {key: argument(setting) for key, setting in settings.items()}
                if name == "Custom":
                    forms["controller"] = forms["controller"] | {"plant": {"object": number}}
                elif name not in WRAPPERS:
                    forms["system"] = {"object": number}
                return add(CLASSES.get(name, name), forms)
        return form

    argument(document["controller"])
    return entries


def state(document: dict[str, Any], arrays: list[np.ndarray], fresh: State, system: Any) -> State:
    """Return what a file kept, named as in format 2. `fresh` is the state of a new controller."""
    old = {name: decode(form, arrays) for name, form in document["state"].items()}
    for prefix, form in document["memories"].items():
        if form is not None:
            old[f"{prefix}memory"] = decode(form, arrays)
    law = take(old, "law.")
    values = renamed(old, LOOP)
    values |= _law(document["controller"], law, dict(fresh.values), system)
    return State(values, dict.fromkeys(fresh.versions, 1))


def _law(described: dict[str, Any] | None, old: Fields, fresh: Fields, system: Any) -> Fields:
    """Convert a law with all that it held. None stands for the default baseline."""
    if described is None:
        return old
    name = described["class"]
    values: Fields = {}
    for attribute, role, inner in _inner_laws(described):
        converted = _law(inner, take(old, f"{attribute}."), take(fresh, f"{role}/"), system)
        values |= _within(role, converted)
    if name == "Guard" or (name == "Adaptive" and described["with"]["slack"] is not None):
        return values | _guard(old, system)

    values |= renamed(take(old, "planner."), PLANNER)
    if name == "Adaptive":
        values |= format_1_corrector.rule(take(old, "rule."), fresh)
    elif name in RULES:
        values |= _within(RULES[name], renamed(take(old, "rule."), FIELDS))
    return values | _within(GROUPS.get(name, name), renamed(old, FIELDS))


def _guard(old: Fields, system: Any) -> Fields:
    """Convert a guard's own fields, without those of its advice and its baseline."""
    return renamed(old, GUARD) | {
        "budget/surplus": old["account.credit"],
        "budget/mean": old["account.baseline_cost"] / max(old["account.steps"], 1),
        "shadow/estimator/estimate": old["theirs.error"] + system.reference,
        "shadow/estimator/running": old["account.steps"] > 0,
    }


def _inner_laws(described: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any] | None]]:
    """Yield the old attribute, the present role and the recipe of each law inside another."""
    name, settings = described["class"], described["with"]
    if name == "Pipeline":
        yield "inner", "pipeline/controller", settings["controller"]
    elif name == "Adaptive" and settings["slack"] is not None:
        yield "advice", "advice", {"class": name, "with": {"slack": None}}
        yield "baseline", "baseline", settings["baseline"]
    elif name in WRAPPERS and name != "Custom":
        yield "advice", "advice", settings["controller"]
        yield "baseline", "baseline", settings["baseline"]


def _within(group: str, values: Fields) -> Fields:
    return {f"{group}/{name}": value for name, value in values.items()}
