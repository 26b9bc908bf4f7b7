import copy
import pickle

import numpy as np
import pytest

from trustmpc.arrays import Vector
from trustmpc.compiled import Kept, Part, in_python, kernel


class Tally(Part):
    total: Kept[float]
    counts: Kept[Vector]

    def __init__(self):
        self.total, self.counts = 1.0, np.zeros(2)

    @kernel
    def add(self, amount: float) -> None:
        self.total += amount
        self.counts[1] += 1


class Fussy(Tally):
    @kernel
    def add(self, amount: float) -> None:
        self.total += 10 * amount
        self.complain()

    @in_python
    def complain(self) -> None:
        if self.total > 100:
            raise KeyError("too much")


class Twice(Part):
    tally: Tally

    def __init__(self, tally):
        self.tally = tally

    @kernel
    def add(self, amount: float) -> None:
        self.tally.add(amount)
        self.tally.add(amount)


def test_a_kernel_calls_the_subclass_that_it_holds():
    plain, fussy = Twice(Tally()), Twice(Fussy())
    plain.add(2.0)
    fussy.add(2.0)
    assert (plain.tally.total, fussy.tally.total) == (5.0, 41.0)


def test_an_error_in_python_passes_through_kernels():
    with pytest.raises(KeyError, match="too much"):
        Twice(Fussy()).add(50.0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda part: pickle.loads(pickle.dumps(part))])
def test_copies_are_independent_and_reset_to_the_first_values(clone):
    part = Twice(Tally())
    part.add(1.0)
    twin = clone(part)
    twin.add(1.0)
    assert (part.tally.counts[1], twin.tally.counts[1], twin.tally.total) == (2, 4, 5.0)
    twin.reset()
    assert (part.tally.total, twin.tally.counts[1], twin.tally.total) == (3.0, 0, 1.0)


@pytest.mark.parametrize("array", [np.zeros(2, int), np.zeros((2, 1)), np.zeros(4)[::2]])
def test_an_array_that_kernels_would_misread_is_refused(array):
    with pytest.raises(TypeError, match="counts"):
        Tally().counts = array


def test_an_override_that_is_not_compiled_is_refused():
    with pytest.raises(TypeError, match="decorator"):

        class Careless(Tally):
            def add(self, amount):
                pass


def test_a_default_in_the_class_is_a_first_value():
    class Preset(Part):
        gain: float = 0.5
        total: Kept[float] = 2.0
        count: Kept[int]

    part = Preset()
    part.check_complete()
    part.total, part.count = 7.0, 3
    part.reset()
    assert (part.gain, part.total, part.count) == (0.5, 2.0, 0)
