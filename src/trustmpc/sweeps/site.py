"""A file of actuals and forecasts, as a scenario."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from trustmpc.errors import DataError, TrustMPCError
from trustmpc.io.limits import check_size
from trustmpc.scenarios import Scenario
from trustmpc.system import LinearSystem

if TYPE_CHECKING:
    from trustmpc.io.series import Series

PlantChoice: TypeAlias = "LinearSystem | Callable[[Series], LinearSystem] | None"


class Site:
    """A file to sweep over. Its bytes travel to the worker, which need not see the file.

    Parameters
    ----------
    path
        A file that `read_series` can read.
    system
        The plant, or a function from the file's `Series` to a plant. The default is one ideal
        store for each channel, resting at its first week's mean.
    reading
        Options of `read_series`. `horizon` defaults to the longest in the sweep's settings.

    Examples
    --------
    >>> Site("north.csv", actual="load")
    Site('north.csv')
    """

    def __init__(
        self, path: str | PathLike[str], system: PlantChoice = None, **reading: Any
    ) -> None:
        from trustmpc.io.reader import read_series

        if not (system is None or isinstance(system, LinearSystem) or callable(system)):
            raise TrustMPCError(f"system is {system!r}; pass a plant, such as read_plant returns")
        if unknown := reading.keys() - inspect.signature(read_series).parameters.keys():
            raise TrustMPCError(f"{min(unknown)} is not an option of read_series; leave it out")
        self.path, self.system, self.reading = fspath(path), system, reading

    def load(self, horizon: int) -> "LoadedSite":
        """Take the files' bytes, so that the same ones are hashed and run."""
        reading = {"horizon": horizon, **self.reading, "source": self.path}
        files = {
            option: _load(Path(reading.pop(option)).expanduser())
            for option in ("source", "forecast_source")
            if isinstance(reading.get(option), str | PathLike)
        }
        return LoadedSite(files, self.system, reading)

    def __repr__(self) -> str:
        return f"Site({self.path!r})"


@dataclass(frozen=True, eq=False, repr=False)
class SiteScenario(Scenario):
    """A scenario with what the reader took, assumed and mended."""

    notes: str = ""

    def check_leads(self, horizon: int) -> None:
        """Refuse a controller that looks further than the forecasts were read."""
        if self.forecast.ndim == 3 and horizon > self.forecast.shape[1]:
            raise TrustMPCError(
                f"the controller looks {horizon} steps ahead but {self.forecast.shape[1]} leads "
                f"were read; pass Site(path, horizon={horizon})"
            )


@dataclass(frozen=True)
class LoadedSite:
    """A site with the name and the bytes of each file. Calling it reads them."""

    files: dict[str, tuple[str, bytes]]
    system: PlantChoice
    reading: dict[str, Any]

    def __call__(self) -> SiteScenario:
        from trustmpc.io.plant_choice import choose_plant
        from trustmpc.io.reader import read_series

        with TemporaryDirectory() as folder:
            reading = dict(self.reading)
            for role, (name, content) in self.files.items():
                path = reading[role] = Path(folder, role, name)
                path.parent.mkdir()
                path.write_bytes(content)
            series = read_series(**reading)
        given = self.system(series) if callable(self.system) else self.system
        system, plant_notes = choose_plant(series, given, reading["horizon"])
        name, notes = self.files["source"][0], "\n".join([*series.notes, *plant_notes])
        return SiteScenario(
            name, system, series.actual, series.forecast, period=series.period, notes=notes
        )


def _load(path: Path) -> tuple[str, bytes]:
    try:
        check_size(path.name, path.stat().st_size, "bytes")
        return path.name, path.read_bytes()
    except OSError as error:
        raise DataError(f"cannot open {path}: {error.strerror}; check the path") from None
