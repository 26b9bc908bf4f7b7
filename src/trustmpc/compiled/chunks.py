"""How a compiled loop runs through a long history."""

from collections.abc import Callable
from typing import Any

# Compiled code cannot be interrupted. It returns this often, so that Ctrl-C and progress bars work.
CHUNK = 2048


def run_in_chunks(
    simulator: Any, steps: int, progress: Callable[[int], object] | None = None
) -> None:
    """Call `simulator.run(start, stop)` over all steps. `progress` is told each chunk's length."""
    for start in range(0, steps, CHUNK):
        stop = min(start + CHUNK, steps)
        simulator.run(start, stop)
        if progress:
            progress(stop - start)
