"""The file of finished runs, from which an interrupted sweep goes on."""

import json
from contextlib import suppress
from os import PathLike
from pathlib import Path

from trustmpc.errors import TrustMPCError
from trustmpc.sweeps.jobs import Outcome

_HEADER = b'{"trustmpc sweep journal": 1}\n'


class Journal:
    """One line of JSON for each finished run, under a hash of all that decided its result.

    Lines are only ever added, so a crash can spoil none but the last.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        try:
            self._file = Path(path).expanduser().open("a+b")
        except OSError as error:
            raise TrustMPCError(
                f"cannot open the journal {path}: {error.strerror}; check the path"
            ) from None
        self._file.seek(0)
        start = self._file.read(len(_HEADER))
        if not _HEADER.startswith(start):
            self.close()
            raise TrustMPCError(f"{path} exists and is not a sweep's journal; name another file")
        self._earlier: dict[str, Outcome] = {}
        line = b"\n"
        for line in self._file:
            with suppress(ValueError, TypeError):  # The run of a torn line is done again.
                key, *fields = json.loads(line)
                self._earlier[key] = Outcome(*fields)
        self._file.write(_HEADER[len(start) :] if line.endswith(b"\n") else b"\n")

    def find(self, key: str) -> Outcome | None:
        """Return what an earlier sweep found for a run."""
        return self._earlier.get(key)

    def add(self, key: str, outcome: Outcome) -> None:
        """Record a finished run at once."""
        record = [key, outcome.figures, outcome.notes, outcome.seal]
        self._file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()
