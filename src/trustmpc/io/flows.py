"""Decide how a site's load and solar power follow from a meter's columns.

    load = import - export + solar + a battery's discharge - its charge

The solar power in this balance is what the panels produced while the meter counted. A formula such
as "2 * pv" changes the solar power that is billed, and leaves the load as it was.

A column is used only for what the file states it to be. Any doubt is a question to the user.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.columns import ColumnFormula
from trustmpc.io.tables import Table
from trustmpc.timeline.labels import UNITS, says, vocabulary, words
from trustmpc.wording import listing, option

Terms: TypeAlias = dict[str | ColumnFormula, int]
"""A sum of columns and of the user's formulas, each with its sign."""

_GRID_SIDE = {"import", "export", "net"}
_SIGNS = {"export": -1, "charge": -1}
# Utilities call their import "consumption" or "usage", but never by these words.
_BEHIND_METER = vocabulary("load home house household demand total gesamt")
_VALUE = vocabulary("value values reading volume quantity energy power state valeur wert kwh")


@dataclass(frozen=True)
class Flows:
    """The sums that give the load and the solar power. With no `solar`, the load may be net."""

    load: Terms
    solar: Terms

    @property
    def columns(self) -> list[str]:
        """All that are used."""
        named = ([t] if isinstance(t, str) else t.names for t in (*self.load, *self.solar))
        return [*dict.fromkeys(column for columns in named for column in columns)]


def written(terms: Terms) -> str:
    """Write a sum as `load=` takes it."""
    parts = (f"{'-' if sign < 0 else '+'} {term}" for term, sign in terms.items())
    return " ".join(parts).removeprefix("+ ")


def choose_flows(
    table: Table,
    roles: dict[str, str | None],
    load: ColumnFormula | None,
    solar: list[ColumnFormula] | None,
) -> Flows:
    """Complete what the user said with what the `roles` of the other columns say."""
    taken = {column for formula in (load, *(solar or ())) if formula for column in formula.names}
    if load and len(load.names) > 1:  # As in "import - export + pv", where pv is still solar.
        taken -= {c for c in load.names if roles.get(c) == "solar" and load.sign_of(c) > 0}

    def free(*wanted: str | None) -> list[str]:
        return [column for column, role in roles.items() if role in wanted and column not in taken]

    def summed(*wanted: str) -> Terms:
        return {c: _SIGNS.get(r, 1) for r in wanted for c in _registers(table, free(r), r)}

    solars: Terms = summed("solar") if solar is None else dict.fromkeys(solar, 1)
    exports, metered = free("export"), free("import", "net")
    own = [*load.names] if load else free("load")
    behind = any(says(column, _BEHIND_METER) for column in own)
    if load:
        kinds = named = {roles.get(column) for column in own}
        # A register that is added to the grid's is the grid's too, unless it is the solar power.
        if kinds & _GRID_SIDE and not (solar and {*own} & {*solar[0].names}):
            others = [c for c in own if roles.get(c) in (None, "part", "price")]
            kinds = kinds - {None, "part", "price"}
            kinds |= {"net" for column in others if load.sign_of(column) < 0}
        at_meter = kinds <= _GRID_SIDE or (exports and not (solars or behind))
        # Imports less exports are net of the panels, whether those were found or named.
        is_net = (exports and kinds == {"import"}) or kinds & {"net", "export"}
        panels = any(roles.get(c) != "export" for formula in solar or () for c in formula.names)
        if not at_meter or (solar is not None and not (panels and is_net)):
            return Flows({load: 1}, solars)
        grid: Terms = {load: 1} | ({} if named & {"export", "net"} else summed("export"))
        whole = bool(exports or kinds - {"import"})
    elif own and (not exports or (solars and (metered or behind))):
        return Flows(summed("load"), solars)
    elif free("net") and not (exports and (free("import") or not own)):
        grid, whole = summed("net"), True
    elif free("import") or (own and not (solars or behind)):
        grid, whole = summed("import" if metered else "load", "export"), bool(exports)
        if solar and {roles.get(column) for column in solar[0].names} == {"export"}:
            return Flows(grid, solars)
    elif own := own or metered:
        example = written(summed("load", "net", "export") | solars)
        raise DataError(
            f"{table.name} has exports but no imports; give {option('load')} as {own[0]!r} if that "
            f"is all that the site used or its net, or as {example!r} if it is what it imported"
        )
    else:
        return Flows({_only_column(table, roles, free(None, "part"), solar): 1}, solars)

    if solars and not whole:
        raise DataError(
            f"{table.name} has imports and {written(solars)!r}, but no exports, so the load is "
            f"unknown; give {option('load')} as {written(grid)!r}, with {option('solar')} as "
            f"{written(solars)!r} if that is what was exported, or else as 'none'"
        )
    battery = free("battery", "charge", "discharge")
    clear = not free("battery") and bool(free("charge")) == bool(free("discharge"))
    if not (clear or load):
        example = written({**grid, **solars, battery[0]: 1})
        raise DataError(
            f"{table.name} has a battery's own flow in {listing(battery, 4)}, which the load must "
            f"not include; give {option('load')}, such as {example!r} if discharging is positive"
        )
    own_battery = summed("discharge", "charge") if clear else {}
    produced = _produced(table, solar[0], grid | own_battery) if solar else solars
    return Flows(grid | produced | own_battery, solars)


def _produced(table: Table, solar: ColumnFormula, rest: Terms) -> Terms:
    """Return the measured solar power behind a formula: its columns, without factors or limits.

    `rest` is the rest of the load, for the error.
    """
    signs: Terms = {column: solar.sign_of(column) or 1 for column in solar.names}
    probe = {column: np.array([-1e6, 1.0, 1e6]) * n for n, column in enumerate(solar.names, 1)}
    if np.array_equal(solar(probe), sum(signs[c] * values for c, values in probe.items())):
        return {solar: 1}
    for name in map(table.described, solar.names):
        is_power = names.unit(name) or names.role(name) == "solar" or len(signs) == 1
        # In "pv / 1000" the factor may be a change of unit, which holds for the load too.
        may_convert = not names.unit(name) and solar.unit_factor
        if may_convert or not is_power or says(name, names.WEATHER):
            raise DataError(
                f"the load of {table.name} needs the solar power that was measured, which "
                f"{solar.text!r} may not be; give {option('load')} as "
                f"{written(rest | {solar: 1})!r} if it is, and else with the measured one in its "
                "place"
            )
    return {ColumnFormula(written(signs), [table], "solar"): 1}


def _stem(name: str) -> frozenset[str]:
    return frozenset(words(name)) - UNITS - {"energy", "power", "usage", "demand"}


def _counted(table: Table, columns: list[str]) -> list[str]:
    """Of a flow's energy and its power, keep the energy, which is what the meter counted."""
    energies = [name for name in columns if names.is_energy(table.described(name))]
    return [name for name in columns if name in energies or _stem(name) not in map(_stem, energies)]


def _registers(table: Table, columns: list[str], role: str) -> list[str]:
    """Return the columns of one flow, if there is one or if they are registers that add up."""
    columns = _counted(table, [name for name in columns if not says(name, names.MODEL)] or columns)
    if len(columns) < 2:
        return columns
    common = frozenset.intersection(*map(_stem, columns))
    marks = [_stem(name) - common for name in columns]
    numbered = names.are_marks(frozenset().union(*marks))
    # One with no mark of its own may be their sum, unless it is "peak" beside "off peak".
    distinct = (all(marks) or "peak" in common) and len(set(marks)) == len(marks)
    if numbered and distinct and all(says(name, names.MARKS) for name in columns):
        return columns
    parts = [name for name in columns if says(name, names.MARKS)] or columns  # Not their total.
    keyword, example = "solar" if role == "solar" else "load", " + ".join(parts[:3])
    if role not in ("solar", "load", "import", "net"):
        imports = [name for name in table.kinds if names.role(name) in ("import", "load")]
        example = f"{(imports or ['0'])[0]} - {columns[0]}"
    raise DataError(
        f"cannot tell which of {listing(columns, 40)} of {table.name} is the {role}; give "
        f"{option(keyword)} as a column or as a sum, such as {example!r}"
    )


def _only_column(
    table: Table, roles: dict[str, str | None], unnamed: list[str], solar: object
) -> str:
    """A column that is not called the load is taken only if no other holds electric energy."""
    stated = [n for n in unnamed if names.unit(table.described(n)) or says(n, _VALUE)] or unnamed
    rivals = {"export", "battery", "charge", "discharge", *["solar"] * (solar is None)}
    about = {names.role(cell) for row in table.preamble for cell in row}
    is_foreign = about & {"solar", "fuel"} and "load" not in about
    stated = _counted(table, stated)
    if len(stated) == 1 and not is_foreign and rivals.isdisjoint(roles.values()):
        return stated[0]
    offered = [name for name, role in roles.items() if role not in ("price", "other")]
    if not offered:
        raise DataError(
            f"{table.name} has no column of electric energy or power among {listing(table.kinds)}; "
            f"write its numbers without units, and name it in {option('load')}"
        )
    raise DataError(
        f"{table.name} does not say which column is the load; give {option('load')} as a column or "
        f"as a sum, from {listing(offered, 40)}"
    )
