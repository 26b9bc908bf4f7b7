"""Turn the arguments of `sweep` into numbered runs."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

from trustmpc.checks import whole_number
from trustmpc.controllers.horizon import USUAL_HORIZON
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.backtest import numbered
from trustmpc.scenarios import Scenario
from trustmpc.sweeps.site import Site

MAX_RUNS = 20_000_000
# A controller that takes one of these, and has no value for it, gets the scenario's.
IMPLIED = ("period", "sources")


class Variant(NamedTuple):
    """A controller with one choice of settings, for any plant."""

    number: int
    name: str
    build: Callable[..., Any]
    settings: dict[str, Any]
    implied: list[str]


class Family(NamedTuple):
    """A scenario with one choice of options. It makes a case for each seed, or one for None."""

    name: str
    source: Any
    options: dict[str, Any]
    seeds: Sequence[int | None]

    def case(self, seed: int | None, horizon: int) -> Any:
        """Return the scenario, or a function that makes it on the worker."""
        if callable(self.source):
            return partial(self.source, **self.options, **({} if seed is None else {"seed": seed}))
        return self.source.load(horizon) if isinstance(self.source, Site) else self.source


class ParameterGrid:
    """Every variant of a controller on every case."""

    def __init__(self, builders: Any, sources: Any, settings: Any, options: Any, seeds: Any):
        builders, sources = _named("controllers", builders), _named("scenarios", sources)
        self.settings, self.options = _axes("settings", settings), _axes("options", options)
        if "seed" in self.options:
            raise TrustMPCError("seed is among the options; pass its values as seeds=")
        self.seeds = None if seeds is None else _seeds(seeds)
        if odd := [build for build in builders.values() if not callable(build)]:
            raise TrustMPCError(f"{odd[0]!r} builds no controller; pass a class or a function")
        for name, source in sources.items():
            if isinstance(source, str | PathLike):
                sources[name] = Site(source)
            elif not (callable(source) or isinstance(source, Scenario | Site)):
                raise TrustMPCError(f"{name} is not a scenario; pass one, its function or a path")

        seeding = {} if self.seeds is None else {"seed": self.seeds}
        settings_of = _share_out("controller", builders, self.settings, given=1)
        options_of = _share_out("scenario", sources, self.options | seeding, given=0)
        cases = sum(math.prod(map(len, axes.values())) for axes in options_of.values())
        self.runs = cases * sum(math.prod(map(len, a.values())) for a in settings_of.values())
        if self.runs > MAX_RUNS:
            raise TrustMPCError(f"{self.runs:,} runs, and the limit is {MAX_RUNS:,}; split them")

        self.variants: list[Variant] = []
        for name, axes in settings_of.items():
            build, implied = builders[name], _implied(builders[name], axes)
            for chosen in _choices(axes):
                self.variants.append(Variant(len(self.variants), name, build, chosen, implied))
        self.families: list[Family] = []
        for name, axes in options_of.items():
            own_seeds = axes.pop("seed", [None])
            self.families += [Family(name, sources[name], c, own_seeds) for c in _choices(axes)]
        stated = ({**_bound(v.build), **v.settings}.get("horizon") for v in self.variants)
        self.horizon = max([USUAL_HORIZON, *(int(h) for h in stated if isinstance(h, Integral))])


def _named(argument: str, things: Any) -> dict[str, Any]:
    """Accept one, several or a mapping, and number those that share a name."""
    is_named = isinstance(things, Mapping)
    pairs = things.items() if is_named else [(_name_of(thing), thing) for thing in _values(things)]
    if not pairs:
        raise TrustMPCError(f"{argument} is empty; pass at least one")
    return numbered([(str(name), thing) for name, thing in pairs])


def _name_of(thing: Any) -> str:
    if isinstance(thing, partial):
        return _name_of(thing.func)
    if isinstance(thing, str | PathLike | Site):
        return thing.path if isinstance(thing, Site) else str(thing)
    name = thing.name if isinstance(thing, Scenario) else getattr(thing, "__name__", None)
    return (name or type(thing).__name__).strip("<>")


def _values(given: Any) -> Sequence[Any]:
    """Accept one value or several. A set has no order, so it is sorted."""
    if isinstance(given, set | frozenset):
        return sorted(given, key=str)
    single = isinstance(given, str | Mapping) or getattr(given, "ndim", 1) == 0
    if single or not isinstance(given, Iterable):
        return [given]
    return given if isinstance(given, range) else list(given)


def _axes(argument: str, grid: Any) -> dict[str, Sequence[Any]]:
    if not isinstance(grid, Mapping | None) or not all(isinstance(n, str) for n in grid or ()):
        raise TrustMPCError(f"{argument} is {grid!r}; pass a dict from names to lists of values")
    axes = {name: _values(values) for name, values in (grid or {}).items()}
    if empty := [name for name, values in axes.items() if not values]:
        raise TrustMPCError(f"{argument} has no values for {empty[0]}; give at least one")
    return axes


def _seeds(seeds: Any) -> Sequence[int]:
    if not isinstance(seeds, Iterable):
        return range(whole_number("seeds", seeds, 1, MAX_RUNS))
    whole_number("the number of seeds", len(values := _values(seeds)), 1, MAX_RUNS)
    return [whole_number("a seed", seed, 0, 2**63 - 1) for seed in values]


def _share_out(kind: str, makers: dict[str, Any], axes: dict[str, Any], given: int) -> dict:
    """Give each maker the axes that it takes, after its `given` positional arguments."""
    shares: dict[str, dict[str, Any]] = {name: {} for name in makers}
    for name, maker in makers.items():
        if not callable(maker):
            continue
        signature = inspect.signature(maker)
        takes_all = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        taken = (axes if takes_all else signature.parameters).keys() - _bound(maker).keys()
        shares[name] = {axis: values for axis, values in axes.items() if axis in taken}
        implied = _implied(maker, axes) if given else []
        try:
            signature.bind(*[None] * given, **dict.fromkeys([*shares[name], *implied]))
        except TypeError as error:
            call = ", ".join(["system"] * given + list(shares[name]))
            raise TrustMPCError(f"cannot call {name}({call}): {error}; give it a value") from None
    if unused := set(axes).difference(*shares.values()):
        raise TrustMPCError(f"no {kind} takes {min(unused)}; check its spelling, or leave it out")
    return shares


def _bound(maker: Any) -> dict[str, Any]:
    return maker.keywords if isinstance(maker, partial) else {}


def _implied(build: Any, axes: dict[str, Any]) -> list[str]:
    parameters = inspect.signature(build).parameters.values()
    wanted = (p for p in parameters if p.name in IMPLIED and p.name not in axes | _bound(build))
    return [p.name for p in wanted if p.default is None or p.default is p.empty]


def _choices(axes: dict[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
