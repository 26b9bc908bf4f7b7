"""Houses found from the logs of houses that have another structure."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.houses import HOUSES, live_in, people
from examples.house import made_up_weather
from trustmpc import heating
from trustmpc.errors import DataError, PlantError

TRUE = HOUSES["brick, air heat pump"]
SETBACK = np.where((np.arange(24) >= 6) & (np.arange(24) < 22), 21.0, 18.0)


def logged(house=TRUE, schedule=SETBACK, days=28):
    """Return indoor, used, outdoor and solar."""
    weather = made_up_weather(24 * days)
    causes = np.column_stack([weather, people(len(weather), 0)])
    indoor, used, *_ = live_in(house, causes, lambda t, *_: schedule[t % len(schedule)])
    return indoor, used.round(1), *weather.T.copy()


@pytest.mark.parametrize("true", HOUSES.values(), ids=HOUSES)
@pytest.mark.parametrize("schedule", [SETBACK, [21.0]], ids=["setback", "fixed"])
def test_the_loss_is_found_and_the_mass_only_if_the_temperature_moved(true, schedule):
    house = heating.identify(*logged(true, schedule), dt="1h", cop=true.cop)
    assert house.loss == pytest.approx(true.loss, rel=0.1)
    assert (house.mass_shown > 0.8) == (len(schedule) > 1)


def test_gaps_and_failed_readings_change_little():
    clean, log = heating.identify(*logged(), dt="1h", cop=TRUE.cop), logged()
    log[0][100:130], log[0][[200, 300]], log[1][400], log[2][500] = np.nan, [85, 0], 900, -999
    times = pd.date_range("2024-01-01", periods=len(log[0]), freq="h")
    series = [pd.Series(each, times).drop(times[600:610]) for each in log]
    house = heating.identify(*series, dt="1h", cop=TRUE.cop)
    assert (house.loss, house.power) == pytest.approx((clean.loss, clean.power), rel=0.03)
    assert house.capacity == pytest.approx(clean.capacity, rel=0.15)


def test_cooling_is_heating_in_a_mirror():
    indoor, used, outdoor, _ = logged()
    heated = heating.identify(indoor, used, outdoor, dt="1h")
    cooled = heating.identify(44 - indoor, used, 44 - outdoor, dt="1h", cooling=True)
    assert cooled.loss == pytest.approx(heated.loss, rel=0.05)


def test_a_log_that_cannot_be_right_is_refused():
    indoor, used, outdoor, _ = logged()
    for log, message in [
        ((indoor * 1.8 + 32, used, outdoor), "degrees Celsius"),
        ((indoor, 0 * used, outdoor), "never above zero"),
        ((indoor[:70], used[:70], outdoor[:70]), "at least four days"),
        ((indoor, used, outdoor[1:]), "672 rows but outdoor has 671"),
        ((indoor, used, np.full(672, np.nan)), "outdoor has no values"),
        ((44 - indoor, used, 44 - outdoor), "this is cooling"),
    ]:
        with pytest.raises(DataError, match=message):
            heating.identify(*log, dt="1h")
    for options in ({"dt": "1min"}, {"dt": "1h", "cop": 0}, {"dt": "1h", "cop": [3, 0, 1]}):
        with pytest.raises(PlantError):
            heating.identify(indoor, used, outdoor, **options)


def test_an_outdoor_temperature_in_fahrenheit_is_refused():
    indoor, used, outdoor, *sun = logged()
    with pytest.raises(DataError, match="outdoor temperature in degrees Celsius"):
        heating.identify(indoor, used, 1.8 * outdoor + 32, *sun, dt="1h")
