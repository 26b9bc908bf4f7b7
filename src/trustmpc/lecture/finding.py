"""What an experiment returns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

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
    """Write a value to three figures, or whole from 100 to a million.

    Examples
    --------
    >>> [number(value) for value in (0.012345, 1.0, 12345.6, 2e9, float("inf"))]
    ['0.0123', '1.00', '12,346', '2.00e+09', '∞']
    """
    if value == np.inf:
        return "∞"
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e6 else f"{value:#.3g}"


def numbers(values: Iterable[float]) -> str:
    return ", ".join(map(number, values))


def named(values: pd.Series) -> str:
    """Write each value after its label."""
    return "; ".join(f"{name}: {number(value)}" for name, value in values.items())
