"""Files that users already have must open, with all that was learned and earned."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.saving import pinned
from trustmpc.saving.archive import pack, unpack
from trustmpc.saving.migration import format_1, format_1_corrector, format_1_guard, learners
from trustmpc.saving.migration.renaming import Dropped, renamed
from trustmpc.saving.state import state_of
from trustmpc.saving.values import decode

NAMES = [name for name in pinned.NAMES if name not in pinned.OTHERS]
# The guard and the corrector are improved between versions. All else must go on exactly.
IMPROVED = ("Adaptive", "Guard")
TABLES = format_1_guard.LOOP, format_1_guard.GUARD, format_1_corrector.RULE
DROPPED = [f".{old}" for table in TABLES for old, new in table.items() if isinstance(new, Dropped)]


@pytest.fixture(scope="module")
def released():
    with pinned.unpacked(1) as found:
        yield found


def opened(folder, name):
    return tm.load(folder / f"{name}.tmpc", **pinned.given(name))


@pytest.mark.parametrize("name", NAMES)
def test_a_format_1_file_shows_what_it_did_and_goes_on(name, released, tmp_path):
    controller, then = opened(released[0], name), released[1][name]
    pinned.assert_shows(controller, then["shown"])
    controller.save(tmp_path / "again")
    again = tm.load(tmp_path / "again", **pinned.given(name))
    steps = np.array(then["x"]), pinned.SAVED_AT, pinned.STEPS
    inputs = pinned.run(controller, *steps)[0]
    assert_allclose(pinned.run(again, *steps)[0], inputs, rtol=0, atol=1e-9)

    if then["shown"]["guarantee"] and controller.system.has_state_limits:
        return  # The guard of format 1 overdrew on a forecast's word here, which is no longer done.
    if name.partition("/")[2].startswith(IMPROVED):
        # No further from the old run than a small share of what its inputs vary by.
        assert np.std(inputs - then["inputs"]) <= 0.1 * np.std(then["inputs"])
    else:
        assert_allclose(inputs, then["inputs"], rtol=0, atol=1e-6)  # Processors round differently.


@pytest.mark.parametrize("name", NAMES)
def test_every_field_of_format_1_is_carried_over_or_dropped_for_a_reason(name, released):
    controller = opened(released[0], name)
    document, arrays = unpack(released[0] / f"{name}.tmpc")
    controller.reset()
    fresh = state_of(controller._root)

    def migrated(state, arrays):
        found = format_1.state(document | {"state": state}, arrays, fresh, controller.system)
        return b"".join(
            np.asarray(v).tobytes() for n, v in found.values.items() if "memory" not in n
        )

    as_saved, lost = migrated(document["state"], arrays), []
    for field, form in document["state"].items():
        value = decode(form, arrays)
        other = not value if isinstance(value, bool) else np.nan_to_num(value, posinf=0) + 1
        changed = document["state"] | {field: {"array": len(arrays)}}
        if np.size(value) and migrated(changed, [*arrays, other]) == as_saved:
            lost.append(field)
    assert [field for field in lost if not any(old in f".{field}" for old in DROPPED)] == []


def test_a_learner_of_an_older_version_is_upgraded(tmp_path, monkeypatch):
    system, path = pinned.PLANTS["free"], tmp_path / "saved"
    controller = tm.Guard(tm.OffsetFree(system))
    _, x = pinned.run(controller, np.ones(2), 0, 20)
    controller.save(path)
    document, arrays = unpack(path)
    learner = document["learners"]["advice/offset_free"]
    learner["version"], learner["state"]["bias"] = 0, learner["state"].pop("offset")
    path.write_bytes(pack(document, arrays))

    def upgrade(fields):
        return renamed(fields, {"bias": "offset"})

    monkeypatch.setitem(learners.UPGRADES, ("offset_free", 0), upgrade)
    assert_allclose(pinned.run(tm.load(path), x, 20, 30)[0], pinned.run(controller, x, 20, 30)[0])
