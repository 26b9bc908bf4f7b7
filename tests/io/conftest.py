import pytest

from tests.io.exports import TIMES, csv
from trustmpc.io import read_meter


@pytest.fixture
def read(tmp_path):
    def read(text, name="meter.csv", **options):
        text = text if isinstance(text, str) else csv({"time": TIMES, **text})
        (tmp_path / name).write_text(text, "utf-8")
        return read_meter(tmp_path / name, **{"buy": 0.3, **options})

    return read
