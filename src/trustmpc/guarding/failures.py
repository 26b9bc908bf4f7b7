"""The record of what went wrong in a user's function."""

import logging
from typing import Any

from trustmpc.compiled import Part

_log = logging.getLogger("trustmpc")


class Failures(Part):
    """Keeps the last error of a function whose failure must not stop the control loop."""

    shared_by_copies = ("error",)

    def __init__(self, culprit: str) -> None:
        self.culprit, self.step = culprit, -1
        self.error: Exception | None = None

    def record(self, error: Exception, step: int) -> None:
        # Only the first is logged, as a broken function fails at every step.
        if self.error is None:
            message = "%s failed at step %d, so the fallback is played. Later failures set only "
            _log.warning(message + "Status.ADVICE_FAILED.", self.culprit, step, exc_info=error)
        self.error, self.step = error, step

    def reset(self) -> None:
        self.error, self.step = None, -1

    def __getstate__(self) -> dict[str, Any]:
        # Not every exception survives pickling.
        return super().__getstate__() | {"error": None, "step": -1}
