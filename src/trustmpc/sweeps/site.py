"""A file of actuals and forecasts, as a scenario."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from trustmpc import io
from trustmpc.errors import DataError, TrustMPCError
from trustmpc.io.limits import check_size
from trustmpc.scenarios import Scenario


class Site:
    """A file to sweep over. Its bytes travel to the worker, which need not see the file.

    `system` is the plant, or a function from the file's `Series` to one. The default is an ideal
    store. `reading` has options of `read_series`, whose `horizon` defaults to the sweep's longest.
    """

    def __init__(self, path: str | PathLike[str], system: Any = None, **reading: Any) -> None:
        if not (system is None or callable(system) or hasattr(system, "arguments")):
            raise TrustMPCError(f"system is {system!r}; pass a plant, such as read_plant returns")
        if unknown := reading.keys() - inspect.signature(io.read_series).parameters.keys():
            raise TrustMPCError(f"{min(unknown)} is not an option of read_series; leave it out")
        self.path, self.system, self.reading = fspath(path), system, reading

    def load(self, horizon: int) -> "LoadedSite":
        """Take the files' bytes, so that the same ones are hashed and run."""
        reading = {"horizon": horizon, **self.reading, "source": self.path}
        files: list[_File] = []

        def loaded(given: Any) -> Any:
            if not isinstance(given, str | PathLike):
                return given
            path = Path(given).expanduser()
            try:
                check_size(path.name, path.stat().st_size, "bytes")
                files.append(_File(path.name, path.read_bytes()))
            except OSError as error:
                raise DataError(f"cannot open {path}: {error.strerror}; check it") from None
            return files[-1]

        reading = _with_sources(reading, loaded)
        return LoadedSite(self.system, reading, sum(len(file.content) for file in files))


@dataclass(frozen=True)
class _File:
    name: str
    content: bytes


def _with_sources(reading: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """Change each table among the reader's options, where one option may hold several."""

    def each(given: Any) -> Any:
        if isinstance(given, Mapping):
            return {name: change(source) for name, source in given.items()}
        return [*map(change, given)] if isinstance(given, list | tuple) else change(given)

    return {key: each(value) if key.endswith("source") else value for key, value in reading.items()}


@dataclass(frozen=True)
class LoadedSite:
    """A site with the name and the bytes of each file. Calling it reads them."""

    system: Any
    reading: dict[str, Any]
    size: int

    def __call__(self) -> Scenario:
        from trustmpc.io.plant_choice import choose_plant  # Other sweeps need no pandas.

        with TemporaryDirectory() as folder:

            def written(given: Any) -> Any:
                if not isinstance(given, _File):
                    return given
                path = Path(mkdtemp(dir=folder), given.name)
                path.write_bytes(given.content)
                return path

            reading = _with_sources(self.reading, written)
            series = io.read_series(**reading)
        given = self.system(series) if callable(self.system) else self.system
        system, plant_notes = choose_plant(series, given, reading["horizon"])
        name, notes = reading["source"].name, "\n".join([*series.notes, *plant_notes])
        data = series.actual, series.forecast
        return Scenario(name, system, *data, period=series.period, notes=notes)
