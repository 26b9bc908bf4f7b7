"""Compiling on the first call, and on spare cores."""

import os
import subprocess
import sys

import pytest

from trustmpc.compiled import Part, kernel


def compiled_kernels(cls):
    return {each.name for each in cls.kernels() if "dispatcher" in vars(each)}


def counter():
    class Counter(Part):
        total: float = 0.0

        @kernel
        def add(self, amount: float) -> None:
            self.total += self.negated(amount) if amount < 0.0 else amount

        @kernel
        def negated(self, amount: float) -> float:
            return -amount

    return Counter()


def test_by_default_no_step_waits_for_the_compiler(monkeypatch):
    monkeypatch.delenv("TRUSTMPC_COMPILE", raising=False)
    assert compiled_kernels(type(counter())) == {"add", "negated"}


def test_a_lazy_kernel_is_compiled_when_another_first_calls_it(monkeypatch):
    monkeypatch.setenv("TRUSTMPC_COMPILE", "lazy")
    part = counter()
    other = type(part)()
    part.add(1.0)
    assert compiled_kernels(type(part)) == {"add"}
    for each in (part, other, type(part)()):
        each.add(-2.0)
    assert (part.total, other.total) == (3.0, 2.0)


def test_an_interrupt_while_compiling_reaches_the_caller(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setenv("TRUSTMPC_COMPILE", "lazy")
    part = counter()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Part, "_link", interrupt)
        part.add(-2.0)
    part.add(-2.0)
    assert part.total == 2.0


def test_a_helper_leaves_its_share_of_the_kernels_in_the_cache(tmp_path):
    from trustmpc.correction.memory import Queue

    subprocess.run(
        [sys.executable, "-m", "trustmpc.compiled.helpers", "1", "2"],
        input=b"trustmpc.correction.memory:Queue\n",
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        check=True,
    )
    cached = {path.name.split("-")[0] for path in tmp_path.rglob("*.nbc")}
    assert cached and cached == {f"memory.Queue.{each.name}" for each in Queue.kernels()[1::2]}
