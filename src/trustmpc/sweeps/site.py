"""A file of actuals and forecasts, which travels to the worker that reads it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from trustmpc.errors import DataError, TrustMPCError
from trustmpc.io.limits import check_size
from trustmpc.sweeps.benches import bench_for


class Site:
    """A file to sweep over, with its plant or battery and the options of its reader."""

    def __init__(self, path: str | PathLike[str], system: Any = None, **reading: Any) -> None:
        if not (system is None or callable(system) or hasattr(system, "arguments")):
            raise TrustMPCError(f"system is {system!r}; pass a plant, such as read_plant returns")
        if unknown := reading.keys() - bench_for(system).reading_options():
            raise TrustMPCError(f"{min(unknown)} is not an option of read_series; leave it out")
        self.path, self.system, self.reading = fspath(path), system, reading

    def load(self, horizon: int) -> "LoadedSite":
        """Take the files' bytes, so that the same ones are hashed and run."""
        files: list[tuple[str, bytes]] = []

        def numbered(path: Path) -> str:
            try:
                check_size(path.name, path.stat().st_size, "bytes")
                files.append((path.name, path.read_bytes()))
            except OSError as error:
                raise DataError(f"cannot open {path}: {error.strerror}; check it") from None
            return str(len(files) - 1)

        reading = _with_paths({**self.reading, "source": self.path}, numbered)
        return LoadedSite(self.system, reading, horizon, files, sum(len(f[1]) for f in files))


@dataclass(frozen=True)
class LoadedSite:
    """A site whose paths are the numbers of its `files`, each a name and bytes. A call reads it."""

    system: Any
    reading: dict[str, Any]
    horizon: int
    files: list[tuple[str, bytes]]
    size: int

    def __call__(self) -> Any:
        with TemporaryDirectory() as folder:
            paths = [Path(mkdtemp(dir=folder), name) for name, _ in self.files]
            for path, (_, content) in zip(paths, self.files, strict=True):
                path.write_bytes(content)
            reading = _with_paths(self.reading, lambda number: paths[int(number.name)])
            read = bench_for(self.system).read
            return read(system=self.system, least_horizon=self.horizon, **reading)


def _with_paths(reading: dict[str, Any], change: Callable[[Path], Any]) -> dict[str, Any]:
    """Return the options of a reader, with `change` applied to each path among them."""

    def each(given: Any) -> Any:
        if isinstance(given, Mapping):
            return {name: each(source) for name, source in given.items()}
        if isinstance(given, list | tuple):
            return list(map(each, given))
        return change(Path(given).expanduser()) if isinstance(given, str | PathLike) else given

    return {key: each(value) if key.endswith("source") else value for key, value in reading.items()}
