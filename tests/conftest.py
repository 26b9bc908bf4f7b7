import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("TRUSTMPC_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def shared():
    """Return a function that finds a public data file, or skips the test where it is absent."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"{name} is absent; set TRUSTMPC_SHARED to the folder that holds it")
        return SHARED / name

    return find
