import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from trustmpc import LinearSystem, plant_template, plants, read_plant, scenarios
from trustmpc.errors import DataError, PlantError

STORE = "A = 1\nB = 1\nQ = 0.1\nR = 1\nnominal = 500\n"
HOUSE = {"resistance": 5, "capacitance": 3, "heater_power": 8, "outdoor": 6, "dt": 900}
SYSTEMS = [
    plants.storage(500),
    plants.storage([1 / 3, 2e-300], Qf=[[2, 1], [1, 2]], x_min=[[0, 1], [2, 3]]),
    plants.battery(capacity=40, power=10, nominal=50, dt=900, self_discharge=0.01),
    plants.building(**HOUSE, comfort_min=[17, 20, 20], solar_aperture=3),
    scenarios.tracking().system,
    LinearSystem(np.eye(2), np.eye(2), [1, 2], 1, E=np.diag([1, 2])),
    LinearSystem(np.eye(2), np.eye(2), 1, 1, E=np.eye(2, 3)),
]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "plant.toml").write_bytes(text.encode(encoding))
        return read_plant(tmp_path / "plant.toml")

    return read


@pytest.mark.parametrize("system", SYSTEMS, ids=repr)
def test_a_template_reads_back_exactly(read, system):
    twin = read(plant_template(system))
    for name in [*system.arguments(), "P", "S"]:
        assert_array_equal(getattr(twin, name), getattr(system, name), strict=True)


@pytest.mark.parametrize("system", SYSTEMS, ids=repr)
def test_a_template_shows_every_key_ready_to_use(read, system):
    opened = read(re.sub(r"(?m)^# (\w+ = )", r"\1", plant_template(system)))
    assert all(value is not None for value in opened.arguments().values())
    assert_array_equal(opened.K, system.K)


def test_a_file_saved_on_windows_with_text_for_dt_and_inf_for_a_limit(read):
    text = STORE + 'dt = "15min"\nu_min = -inf\nu_max = 1_000\n'
    system = read(text.replace("\n", "\r\n"), "utf-8-sig")
    assert (system.dt, system.u_min, system.u_max) == (900, -np.inf, 1000)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (STORE.replace("nominal = 500", ""), PlantError, "must also state nominal"),
        ("", PlantError, "A, B, Q, R, nominal"),
        (STORE.replace("Q", "q"), PlantError, r"did you mean Q\?"),
        (STORE + "umax = 1", PlantError, r"did you mean u_max\?"),
        (STORE + "colour = 1", PlantError, "use A, B"),
        ("[plant]\n" + STORE, PlantError, "top level"),
        (STORE.replace("500", '"500 MW"'), PlantError, "plant.toml: nominal has text"),
        (STORE + "dt = 00:15:00", PlantError, "dt"),
        (STORE.replace("0.1", "0,1"), DataError, "line 3.*Q = 0,1"),
        (STORE + "E = [1,", DataError, "not valid TOML"),
    ],
)
def test_a_faulty_file_names_the_cause(read, text, error, message):
    with pytest.raises(error, match=message):
        read(text)


def test_unreadable_files(read, tmp_path, monkeypatch):
    with pytest.raises(DataError, match="cannot read"):
        read_plant(tmp_path / "absent.toml")
    with pytest.raises(DataError, match="UTF-8"):
        read(STORE, "utf-16")
    monkeypatch.setattr("trustmpc.io.plant_file.MAX_BYTES", 10)
    with pytest.raises(DataError, match="too large"):
        read(STORE)
