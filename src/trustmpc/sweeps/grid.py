"""Turn the arguments of `sweep` into numbered runs."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

from trustmpc.controllers.horizon import USUAL_HORIZON
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.comparison import numbered
from trustmpc.scenarios import Scenario
from trustmpc.sweeps.jobs import Variant
from trustmpc.sweeps.site import Site
from trustmpc.system.scalars import whole_number

MAX_RUNS = 20_000_000


class Family(NamedTuple):
    """A scenario with one choice of options. It makes a case for each seed, or one for None."""

    name: str
    source: Scenario | Site | Callable[..., Scenario]
    options: dict[str, Any]
    seeds: Sequence[int | None]


class Grid:
    """Every variant of a controller on every case. Run `row` is case x variants + variant."""

    def __init__(
        self, controllers: Any, scenarios: Any, settings: Any, options: Any, seeds: Any
    ) -> None:
        builders, sources = _named("controllers", controllers), _named("scenarios", scenarios)
        self.settings, self.options = _axes("settings", settings), _axes("options", options)
        if "seed" in self.options:
            raise TrustMPCError("seed is among the options; pass its values as seeds=")
        self.seeds = _seeds(seeds)
        for build in builders.values():
            if not callable(build):
                raise TrustMPCError(
                    f"{build!r} cannot build a controller; pass a class, such as SelfTuning, or a "
                    "function from a plant to a controller, such as lambda system: MPC(system, 12)"
                )
        for name, source in sources.items():
            if isinstance(source, str | PathLike):
                sources[name] = Site(source)
            elif not (callable(source) or isinstance(source, Scenario | Site)):
                raise TrustMPCError(
                    f"a {type(source).__name__} is not a scenario; pass a Scenario, a function "
                    "that returns one, a Site or the path of a file"
                )

        seeding = {} if self.seeds is None else {"seed": self.seeds}
        settings_of = _share_out("controller", builders, self.settings, given=1)
        options_of = _share_out("scenario", sources, self.options | seeding, given=0)
        self.cases = sum(math.prod(map(len, axes.values())) for axes in options_of.values())
        self.runs = self.cases * sum(math.prod(map(len, a.values())) for a in settings_of.values())
        if self.runs > MAX_RUNS:
            raise TrustMPCError(
                f"the sweep has {self.runs:,} runs and the limit is {MAX_RUNS:,}; split it"
            )

        self.variants: list[Variant] = []
        for name, axes in settings_of.items():
            takes_period = "period" not in axes and _wants_period(builders[name])
            for chosen in _choices(axes):
                number = len(self.variants)
                self.variants.append(Variant(number, name, builders[name], chosen, takes_period))
        self.families: list[Family] = []
        for name, axes in options_of.items():
            own_seeds = axes.pop("seed", [None])
            self.families += [Family(name, sources[name], c, own_seeds) for c in _choices(axes)]

    @property
    def horizon(self) -> int:
        """The furthest that any controller is known to look."""
        stated = ({**_bound(v.build), **v.settings}.get("horizon") for v in self.variants)
        return max([USUAL_HORIZON, *(int(h) for h in stated if isinstance(h, Integral))])


def _named(argument: str, things: Any) -> dict[str, Any]:
    """Accept one, several or a mapping, and number those that share a name."""
    if isinstance(things, Mapping):
        pairs = [(str(name), thing) for name, thing in things.items()]
    else:
        pairs = [(_name_of(thing), thing) for thing in _values(things)]
    if not pairs:
        raise TrustMPCError(f"{argument} is empty; pass at least one")
    return numbered(pairs)


def _name_of(thing: Any) -> str:
    if isinstance(thing, str | PathLike | Site):
        return thing.path if isinstance(thing, Site) else str(thing)
    if isinstance(thing, Scenario):
        return thing.name
    if isinstance(thing, partial):
        return _name_of(thing.func)
    return getattr(thing, "__name__", type(thing).__name__).strip("<>")


def _values(given: Any) -> Sequence[Any]:
    """Accept one value or several. A set has no order, so it is sorted."""
    if isinstance(given, set | frozenset):
        return sorted(given, key=str)
    single = isinstance(given, str | Mapping) or getattr(given, "ndim", 1) == 0
    if single or not isinstance(given, Iterable):
        return [given]
    return given if isinstance(given, range) else list(given)


def _axes(argument: str, grid: Any) -> dict[str, Sequence[Any]]:
    if grid is None:
        return {}
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
        raise TrustMPCError(f"{argument} is {grid!r}; pass a dict from names to lists of values")
    axes = {name: _values(values) for name, values in grid.items()}
    for name, values in axes.items():
        if not values:
            raise TrustMPCError(f"{argument} has no values for {name}; give at least one")
    return axes


def _seeds(seeds: Any) -> Sequence[int] | None:
    if seeds is None:
        return None
    if not isinstance(seeds, Iterable):
        return range(whole_number("seeds", seeds, 1, MAX_RUNS))
    values = _values(seeds)
    if not 0 < len(values) <= MAX_RUNS:
        raise TrustMPCError(f"there are {len(values):,} seeds; pass from 1 to {MAX_RUNS:,}")
    return [whole_number("a seed", seed, 0, 2**63 - 1) for seed in values]


def _share_out(
    kind: str, makers: dict[str, Any], axes: dict[str, Sequence[Any]], given: int
) -> dict[str, dict[str, Any]]:
    """Give each maker the axes that it takes, after its `given` positional arguments."""
    shares: dict[str, dict[str, Any]] = {name: {} for name in makers}
    for name, maker in makers.items():
        if not callable(maker):
            continue
        signature = inspect.signature(maker)
        takes_all = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        for axis, values in axes.items():
            if (takes_all or axis in signature.parameters) and axis not in _bound(maker):
                shares[name][axis] = values
        implied = ["period"] if given and _wants_period(maker) else []
        try:
            signature.bind(*[None] * given, **dict.fromkeys([*shares[name], *implied]))
        except TypeError as error:
            call = ", ".join(["system"] * given + list(shares[name]))
            raise TrustMPCError(
                f"the {kind} {name} cannot be called as {name}({call}): {error}; change its "
                "arguments, or give values for them"
            ) from None
    for axis in axes:
        if not any(axis in share for share in shares.values()):
            raise TrustMPCError(f"no {kind} takes {axis}; check its spelling, or leave it out")
    return shares


def _bound(maker: Any) -> dict[str, Any]:
    return maker.keywords if isinstance(maker, partial) else {}


def _wants_period(build: Any) -> bool:
    period = inspect.signature(build).parameters.get("period")
    unset = period is not None and (period.default is None or period.default is period.empty)
    return unset and "period" not in _bound(build)


def _choices(axes: dict[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
