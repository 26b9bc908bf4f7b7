"""A bad cache is a miss, and old machine code never runs."""

import importlib.util
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from trustmpc.compiled import caching


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return what gives a function as a new process would see it, with a callee of some value."""
    folder = tmp_path / "trustmpc"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "callee").mkdir()  # As an upgrade leaves it, where a package has become a module.
    (folder / "caller.py").write_text(
        "'''\nfrom trustmpc import callee\n'''\ndef entry(x, i): return x[i] + VALUE\n"
    )
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(caching, "_ROOT", tmp_path)
    for name in ("_file", "_read", "fingerprint"):
        monkeypatch.setattr(caching, name, getattr(caching, name).__wrapped__)

    def start(value=1):
        (folder / "callee.py").write_text(f"VALUE = {value}\n")
        spec = importlib.util.spec_from_file_location("trustmpc.caller", folder / "caller.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        module.VALUE = value
        return caching.cached(numba.njit(**caching.OPTIONS)(module.entry))

    return start


def outcome(function):
    """Return what a function gives, and whether its code came from the cache."""
    return function(np.zeros(1), 0), bool(function.stats.cache_hits)


def test_a_damaged_file_is_a_miss_and_is_written_again(start, tmp_path):
    assert outcome(start()) == (1, False)
    (file,) = tmp_path.rglob("*.nb?")
    whole = file.read_bytes()
    for spoilt in (b"", whole[: len(whole) // 2], whole[:600] + bytes(64) + whole[664:]):
        file.write_bytes(spoilt)
        assert outcome(start()) == (1, False)
        assert outcome(start()) == (1, True)


def test_a_failed_write_after_an_upgrade_neither_raises_nor_leaves_old_code(start, tmp_path):
    def full_disk(*_):
        raise OSError("No space left on device")

    outcome(start(1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "write_bytes", full_disk)
        assert outcome(start(2)) == (2, False)
    assert outcome(start(2)) == (2, False)
    assert outcome(start(2)) == (2, True)
    assert len(list(tmp_path.rglob("*.nb?"))) == 1


def test_bounds_are_checked_on_a_warm_cache(start, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    outcome(start())
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        start()(np.zeros(2)[:1], 1)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    assert outcome(start()) == (1, True)


def test_a_function_compiles_where_no_cache_can_be_kept():
    nowhere = {}
    exec(compile("def twice(x): return 2 * x", "<no file>", "exec"), nowhere)
    assert caching.cached(numba.njit(nowhere["twice"]))(2) == 4
