"""What every controller offers, whether it runs a linear plant, a battery or a house."""

from functools import cached_property
from typing import Any, ClassVar, Literal, TypeVar

from numpy.typing import ArrayLike

from trustmpc.base.messages import LiveAdapter
from trustmpc.checks import whole_number
from trustmpc.compiled import Part
from trustmpc.saving import Saveable
from trustmpc.stepping import Status

T = TypeVar("T")


class overridable(cached_property[T]):
    """A property whose name is so common that a user's subclass may keep its own value there."""

    def __get__(self, controller: Any, owner: type | None = None) -> Any:
        return self if controller is None else self.func(controller)


class BaseController(Saveable):
    """The base of each kind of controller.

    A kind adds its own `step`, since the kinds take and return different things. It also sets the
    two class attributes, and fills in `_learn`, `_resume`, `credit` and `_is_proved`.

    Attributes
    ----------
    settings
        The arguments that built it, but for the plant.
    loop
        Its compiled parts. The outermost has `status`, `now.step` and `law.horizon`.
    """

    plant_name: ClassVar[str]
    """The name of the argument, and of the attribute, that holds what it controls."""
    live_adapter: ClassVar[type[LiveAdapter]]
    """Which fields its live messages have, and how they become a call of `step`."""

    loop: Any

    def __init__(self, plant: Any, loop: Part, /, **settings: Any) -> None:
        setattr(self, self.plant_name, plant)
        super().__init__(loop, **settings)

    def _attach(self) -> None:
        self.loop = self._root

    def arguments(self) -> dict[str, Any]:
        # A wrapper has no plant among its arguments: it takes that of the controller inside.
        if "controller" in self.settings:
            return super().arguments()
        return super().arguments() | {self.plant_name: getattr(self, self.plant_name)}

    def learn(self, actual: ArrayLike, ago: int = 0) -> None:
        """Take an actual that comes late, for the step `ago` steps before the latest `step`.

        `actual` is as for `step`, and skipped steps count in `ago`. Pass several oldest first, and
        before the next `step`. Pass a revised value in the same way: the newest wins. An entry is
        ignored if it is NaN, or is more than three periods and 200 steps late.
        """
        ago = whole_number("ago", ago, 0, 2**53)
        with self._lock:
            self._learn(actual, ago)

    def resume(self, *, skipped: int = 0) -> None:
        """Go on from any state, after a pause or in a new episode.

        What was learned and the guard's credit are kept, and the jump to the next state is not
        taken for a disturbance. `skipped` counts the steps that passed with no call of `step`,
        which keeps daily patterns and schedules in phase.
        """
        skipped = whole_number("skipped", skipped, 0, 2**53)
        with self._lock:
            self._resume(skipped)

    @property
    def horizon(self) -> int:
        """How many steps ahead it looks."""
        return self.loop.law.horizon

    @overridable
    def steps(self) -> int:
        """How many steps have begun, skipped ones included. This is the number of the next."""
        return self.loop.now.step

    @overridable
    def sources(self) -> tuple[str, ...] | None:
        """The names of the forecast's sources, if it has several."""
        return None

    @property
    def status(self) -> Status:
        """What happened in the last step."""
        return Status(self.loop.status)

    @property
    def credit(self) -> float | None:
        """The cost that the guard may still risk on advice. None if there is no guard."""
        return None

    @property
    def guarantee(self) -> Literal["guaranteed", "monitored"] | None:
        """Whether the guard's bound is proved for the real plant. None if there is no guard."""
        if self.credit is None:
            return None
        is_proved = self._is_proved() and Status.FEED_REJECTED not in self.status
        return "guaranteed" if is_proved else "monitored"

    def _learn(self, actual: ArrayLike, ago: int) -> None:
        """Check an actual, and then pass it to the parts that learn."""
        raise NotImplementedError

    def _resume(self, skipped: int) -> None:
        self.loop.resume(skipped)

    def _is_proved(self) -> bool:
        """Tell whether the assumptions of the guard's proof hold."""
        return Status.MODEL_MISMATCH not in self.status


Kind = TypeVar("Kind", bound=BaseController)


def starting_copy(controller: Kind, warm_start: bool) -> Kind:
    """Return the copy of a controller that a backtest runs.

    By default it has forgotten everything, so that it is never scored on data that it has seen.
    With `warm_start` it keeps what it has learned, its credit and its count of steps.
    """
    runner = controller.copy()
    if warm_start:
        runner.resume()
    else:
        runner.reset()
    return runner
