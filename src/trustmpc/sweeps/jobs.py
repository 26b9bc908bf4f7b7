"""What goes to a worker, and what comes back."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from trustmpc.errors import TrustMPCError
from trustmpc.evaluation import Run
from trustmpc.scenarios import Scenario

FIGURES = ("steps", "cost", "optimal_cost", "excess", "ratio", "violations", "mean_trust")


class Variant(NamedTuple):
    """A controller with one choice of settings, for any plant."""

    number: int
    name: str
    build: Callable[..., Any]
    settings: dict[str, Any]
    takes_period: bool


class Outcome(NamedTuple):
    """The result of a run: `FIGURES` and then the user's measures, or else an error."""

    figures: list[float]
    notes: str = ""
    seal: str = ""
    """A hash of the scenario and the controller as users' code built them, perhaps from files."""
    error: str = ""

    @classmethod
    def failure(cls, error: BaseException) -> Self:
        kind = "" if isinstance(error, TrustMPCError) else f"{type(error).__name__}: "
        return cls([], error=f"{kind}{error}")


class Task(NamedTuple):
    """One run. With a journal it has a `key`, and is `sealed` if users' code builds part of it."""

    row: int
    variant: Variant
    key: str = ""
    sealed: bool = False
    earlier: Outcome | None = None


class Job(NamedTuple):
    """Runs that share a scenario. `losses` counts the workers that died while they held it."""

    case: int
    scenario: Scenario | Callable[[], Scenario]
    tasks: list[Task]
    losses: int = 0


class Batch(NamedTuple):
    """The jobs that a worker gets at one time."""

    sweep_id: str
    measures: Mapping[str, Callable[[Run], float]]
    jobs: list[Job]
