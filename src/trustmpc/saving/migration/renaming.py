"""Give fields their new names, and lose none by accident."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Fields = dict[str, Any]


@dataclass(frozen=True)
class Dropped:
    """Stands in a table for a field that is not carried over, and says why nothing is lost."""

    reason: str


Names = Mapping[str, str | Dropped]


def renamed(old: Fields, table: Names) -> Fields:
    """Return fields by the names in a table. An entry that ends in a dot renames a whole group.

    A field that is not listed keeps its name, with slashes for dots. `load` refuses a name that
    no part has, so a field that has gone must be listed as `Dropped`.
    """
    values = {}
    for name, value in old.items():
        listed = (key for key in table if key == name or (key[-1] == "." and name.startswith(key)))
        key = max(listed, key=len, default="")
        if not isinstance(new := table.get(key, ""), Dropped):
            values[new + name.removeprefix(key).replace(".", "/")] = value
    return values


def renamed_anywhere(old: Fields, table: Names) -> Fields:
    """Return fields by the names in a table, whichever controller or learner they lie inside.

    The entry "budget/cap" thus also renames "advice/budget/cap". One that ends in a slash renames
    a whole group. Where several entries fit a name, the longest counts.
    """
    values = {}
    for name, value in old.items():
        key = max((key for key in table if is_listed(key, name)), key=len, default="")
        if not key:
            values[name] = value
        elif not isinstance(new := table[key], Dropped):
            scope, _, rest = f"/{name}".rpartition(f"/{key}")
            values[f"{scope}/{new}{rest}"[1:]] = value
    return values


def is_listed(key: str, name: str) -> bool:
    """Tell whether an entry of a table for `renamed_anywhere` applies to a field."""
    return f"/{key.removesuffix('/')}/" in f"/{name}/"


def take(values: Fields, prefix: str) -> Fields:
    """Remove the values whose names begin with a prefix, and return them named without it."""
    names = [name for name in values if name.startswith(prefix)]
    return {name.removeprefix(prefix): values.pop(name) for name in names}
