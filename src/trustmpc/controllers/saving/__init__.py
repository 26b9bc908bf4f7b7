"""Save a controller with all that it has learned. `trustmpc.io.saved` loads it again."""

from trustmpc.controllers.saving.files import save

__all__ = ["save"]
