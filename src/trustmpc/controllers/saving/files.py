"""What goes into a saved file."""

import os
from pathlib import Path

import numpy as np

from trustmpc.controllers.controller import Controller
from trustmpc.controllers.saving.archive import FORMAT, pack
from trustmpc.controllers.saving.memories import write_memories
from trustmpc.controllers.saving.recipe import Writer
from trustmpc.controllers.saving.replacing import replace_file
from trustmpc.controllers.saving.state import write_state


def save(controller: Controller, path: str | os.PathLike[str]) -> None:
    """Write a controller to a file. See `Controller.save`."""
    arrays: list[np.ndarray] = []
    document = {
        "format": FORMAT,
        **Writer(arrays).recipe(controller),
        "state": write_state(controller, arrays),
        "memories": write_memories(controller, arrays),
    }
    replace_file(Path(path), pack(document, arrays))
