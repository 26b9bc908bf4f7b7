"""What an experiment returns."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from trustmpc.report import formats

# What "about" and "near" mean in every criterion: 10% of a cost, or 0.1 of trust.
NEAR = 0.1


@dataclass(frozen=True)
class Verdict:
    """A claim, the criterion that tests it, whether the run meets that, and the numbers."""

    claim: str
    criterion: str
    holds: bool
    evidence: str


@dataclass(frozen=True, eq=False)
class Finding:
    """The outcome of one experiment.

    Attributes
    ----------
    method
        What was run.
    table
        The numbers that the verdicts are computed from.
    remark
        How `Adaptive` did, of which the lecture makes no claim.
    """

    title: str
    method: str
    figure: Figure
    table: pd.DataFrame
    verdicts: list[Verdict]
    remark: str


def number(value: float) -> str:
    """Write a value to three figures."""
    return formats.number(value, 3).replace("inf", "∞")


def numbers(values: Iterable[float]) -> str:
    return ", ".join(map(number, values))


def named(values: pd.Series) -> str:
    """Write each value after its label."""
    return "; ".join(f"{name}: {number(value)}" for name, value in values.items())
