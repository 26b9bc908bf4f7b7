"""Files that users already have must open, with all that was learned and earned."""

import json
import zipfile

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

NAMES = [(plant, case) for plant in pinned.PLANTS for case in pinned.CASES]
# The guard and the corrector are improved between versions. All else must go on exactly.
IMPROVED = ("Adaptive", "Guard")
TABLES = format_1_guard.LOOP, format_1_guard.GUARD, format_1_corrector.RULE
DROPPED = [f".{old}" for table in TABLES for old, new in table.items() if isinstance(new, Dropped)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with zipfile.ZipFile(pinned.FOLDER / "format_1.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def opened(folder, plant, case):
    return tm.load(folder / plant / f"{case}.tmpc", **pinned.given(case, pinned.PLANTS[plant]))


def assert_shows(controller, then):
    now = pinned.shown(controller)
    for name, value in then.items():
        if value is None or isinstance(value, str):
            assert now[name] == value, name
        else:
            assert_allclose(now[name], value, rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(("plant", "case"), NAMES)
def test_a_format_1_file_shows_what_it_did_and_goes_on(plant, case, folder, expected, tmp_path):
    controller, then = opened(folder, plant, case), expected[f"{plant}/{case}"]
    assert_shows(controller, then["shown"])
    controller.save(tmp_path / "again")
    again = tm.load(tmp_path / "again", **pinned.given(case, pinned.PLANTS[plant]))
    steps = np.array(then["x"]), pinned.SAVED_AT, pinned.STEPS
    inputs = pinned.run(controller, *steps)[0]
    assert_allclose(pinned.run(again, *steps)[0], inputs, rtol=0, atol=1e-9)

    if then["shown"]["guarantee"] and controller.system.has_state_limits:
        return  # The guard of format 1 overdrew on a forecast's word here, which is no longer done.
    if case.startswith(IMPROVED):
        # No further from the old run than a small share of what its inputs vary by.
        assert np.std(inputs - then["inputs"]) <= 0.1 * np.std(then["inputs"])
    else:
        assert_allclose(inputs, then["inputs"], rtol=0, atol=1e-6)  # Processors round differently.


@pytest.mark.parametrize(("plant", "case"), NAMES)
def test_every_field_of_format_1_is_carried_over_or_dropped_for_a_reason(plant, case, folder):
    controller = opened(folder, plant, case)
    document, arrays = unpack(folder / plant / f"{case}.tmpc")
    controller.reset()
    fresh = state_of(controller._root)

    def migrated(state, arrays):
        found = format_1.state(document | {"state": state}, arrays, fresh, controller.system)
        return b"".join(
            np.asarray(v).tobytes() for n, v in found.values.items() if "memory" not in n
        )

    as_saved, lost = migrated(document["state"], arrays), []
    for name, form in document["state"].items():
        value = decode(form, arrays)
        other = not value if isinstance(value, bool) else np.nan_to_num(value, posinf=0) + 1
        changed = document["state"] | {name: {"array": len(arrays)}}
        if np.size(value) and migrated(changed, [*arrays, other]) == as_saved:
            lost.append(name)
    assert [name for name in lost if not any(old in f".{name}" for old in DROPPED)] == []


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
