"""Arithmetic on named columns, such as "(spot + 0.14) * 1.21". A formula cannot run code."""

import ast
import operator
import re
import threading
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np
from simpleeval import InvalidExpression, SimpleEval  # type: ignore[import-untyped]

from trustmpc.errors import DataError

MAX_LENGTH = 500

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.divide,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS = {
    "min": lambda a, b: np.minimum(a, b),
    "max": lambda a, b: np.maximum(a, b),
    "abs": lambda a: np.abs(a),
}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Constant)
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_FORM = (
    "use numbers with a decimal point, names, + - * /, brackets, min, max and abs, as in "
    "'(spot + 0.14) * 1.21'"
)


class Formula:
    """A formula that has been checked, and can be evaluated on numbers or arrays.

    Parameters
    ----------
    known
        The names that it may use, which may hold spaces, units and signs. Without them any single
        word is a name. Text in quotes is always one.
    what
        What to call the formula in an error, such as "--buy".
    aliases
        Other spellings of the known names, each with the name that it stands for.

    Attributes
    ----------
    names
        The names that it uses, in the order in which they first appear.

    Examples
    --------
    >>> net = Formula("Import (kWh) - 2 * Export (kWh)", known=["Import (kWh)", "Export (kWh)"])
    >>> net({"Import (kWh)": np.array([3.0, 1.0]), "Export (kWh)": 1.0})
    array([ 1., -1.])
    """

    def __init__(
        self,
        text: str,
        known: Iterable[str] | None = None,
        what: str = "the formula",
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        if len(text) > MAX_LENGTH:
            raise DataError(f"{what} has {len(text):,} characters; keep it within {MAX_LENGTH}")
        known = None if known is None else [name for name in known if name.strip()]
        spellings = {**(aliases or {}), **{name: name for name in known or []}}
        self.text, (source, self.names) = text, _with_plain_names(text, spellings)
        self._variables = {f"x{place}": name for place, name in enumerate(self.names)}
        if known is not None and (unknown := [name for name in self.names if name not in known]):
            nearest = get_close_matches(unknown[0], known, n=8, cutoff=0.0)
            raise DataError(
                f"{what} is {text!r}, but there is no column {unknown[0]!r}; "
                f"use one of {', '.join(map(repr, nearest))}"
            )
        try:
            self._tree = ast.parse(source, mode="eval").body
            if re.search(r"[^\w\s.,()*/+-]", source):
                raise SyntaxError(source)
            float(self(dict.fromkeys(self.names, 1.0)))
        except (SyntaxError, InvalidExpression, TypeError, RecursionError):
            raise DataError(f"{what} is {text!r}, which is not a formula; {_FORM}") from None

    def __call__(self, columns: Mapping[str, Any]) -> Any:
        """Return its value. A division by zero gives inf or NaN."""
        evaluator = _evaluator(threading.get_ident())
        evaluator.names = {variable: columns[name] for variable, name in self._variables.items()}
        with np.errstate(all="ignore"):
            return evaluator.eval(self.text, previously_parsed=self._tree)

    @property
    def unit_factor(self) -> str | None:
        """The part that looks like a change of unit, such as "/ 1000", if there is one."""
        found = re.search(r"[/*]\s*(1000?(\.0*)?|0?\.00?1|1e-?[23])(?![\d.])", self.text)
        return found[0] if found else None

    def refuse_scaling(self, what: str, unit: str) -> None:
        """Refuse to convert once more what a reader has already converted to `unit`."""
        if factor := self.unit_factor:
            raise DataError(
                f"{what} is {self.text!r}, but its columns state their unit and are already "
                f"converted to {unit}; leave out {factor!r}, and write any number in that unit"
            )

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"


@lru_cache
def _evaluator(thread: int) -> SimpleEval:
    """Return a thread's own evaluator. Building one takes longer than a controller's step."""
    evaluator = SimpleEval(_OPERATORS, _FUNCTIONS)
    evaluator.nodes = {kind: evaluator.nodes[kind] for kind in _SYNTAX}
    return evaluator


def _with_plain_names(text: str, spellings: dict[str, str]) -> tuple[str, tuple[str, ...]]:
    """Return the text with x0, x1, ... in place of its names, and those names."""
    spelled = [name for name in spellings if name.strip() and not re.fullmatch(_NUMBER, name)]
    spelled.sort(key=len, reverse=True)
    token = re.compile(
        r"""(?P<quote>["'`])(?P<quoted>.*?)(?P=quote)"""
        rf"|(?P<known>{'|'.join(map(re.escape, spelled)) or '(?!)'})(?![\w(])"
        rf"|(?P<number>{_NUMBER})(?!\w)"
        rf"|(?P<function>{'|'.join(_FUNCTIONS)})(?=\s*\()"
        r"|(?P<word>\w+)"
    )
    names: dict[str, int] = {}

    def rewritten(match: re.Match[str]) -> str:
        if match["function"] or match["number"]:
            return match["function"] or repr(float(match["number"]))
        name = match["known"] or match["word"] or match["quoted"]
        return f" x{names.setdefault(spellings.get(name, name), len(names))} "

    source = re.sub("[\N{EN DASH}\N{MINUS SIGN}]", "-", token.sub(rewritten, text))
    return " ".join(source.split()), tuple(names)
