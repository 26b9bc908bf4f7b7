"""A file of actuals and forecasts, as a scenario."""

import inspect
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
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
        reading, files = {"horizon": horizon, **self.reading, "source": self.path}, {}
        for option in [o for o in reading if o.endswith("source")]:
            if isinstance(reading[option], str | PathLike):
                path = Path(reading.pop(option)).expanduser()
                try:
                    check_size(path.name, path.stat().st_size, "bytes")
                    files[option] = path.name, path.read_bytes()
                except OSError as error:
                    raise DataError(f"cannot open {path}: {error.strerror}; check it") from None
        return LoadedSite(files, self.system, reading, sum(len(f[1]) for f in files.values()))


@dataclass(frozen=True)
class LoadedSite:
    """A site with the name and the bytes of each file. Calling it reads them."""

    files: dict[str, tuple[str, bytes]]
    system: Any
    reading: dict[str, Any]
    size: int

    def __call__(self) -> Scenario:
        from trustmpc.io.plant_choice import choose_plant  # Other sweeps need no pandas.

        with TemporaryDirectory() as folder:
            reading = dict(self.reading)
            for option, (name, content) in self.files.items():
                path = reading[option] = Path(folder, option, name)
                path.parent.mkdir()
                path.write_bytes(content)
            series = io.read_series(**reading)
        given = self.system(series) if callable(self.system) else self.system
        system, plant_notes = choose_plant(series, given, reading["horizon"])
        name, notes = self.files["source"][0], "\n".join([*series.notes, *plant_notes])
        data = series.actual, series.forecast
        return Scenario(name, system, *data, period=series.period, notes=notes)
