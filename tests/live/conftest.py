import os

import pytest

import trustmpc as tm


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return a function that saves a controller and opens it live, with no wait for the disk."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)

    def opened(controller, **options):
        controller.save(tmp_path / "state.tmpc")
        return tm.Live(tmp_path / "state.tmpc", **options)

    return opened
