"""Files that users already have must go on loading."""

import difflib
import json

import numpy as np
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.saving.cases import rough_run
from tests.saving.fixture import FOLDER, GIVEN, SAVED_AT, STEPS, present_layout

ADVICE = """If this format has been released, raise FORMAT in saving/archive.py, convert older
documents in `unpack`, and keep the old fixture under test (see docs/saved-format.md).
Then, or if it has not been released, run: python -m tests.saving.fixture"""


def test_settings_and_kept_fields_are_those_of_the_format():
    kept, present = (FOLDER / "layout.txt").read_text().splitlines(), present_layout()
    changes = "\n".join(difflib.unified_diff(kept, present, "kept", "present", n=0, lineterm=""))
    assert not changes, (
        f"Older files will not load, as what is saved has changed.\n{ADVICE}\n{changes}"
    )


def test_the_kept_file_continues_as_it_did_when_written():
    expected = json.loads((FOLDER / "continuation.json").read_text())
    controller = tm.load(FOLDER / "controller.tmpc", **GIVEN)
    rows, _ = rough_run(controller, np.array(expected["x"]), SAVED_AT, STEPS)
    message = f"A saved state now leads to other inputs. Has a field's meaning changed?\n{ADVICE}"
    # Another processor may round otherwise.
    assert_allclose(rows, expected["rows"], rtol=1e-6, atol=1e-6, err_msg=message)
