import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from trustmpc import plants
from trustmpc.errors import PlantError
from trustmpc.evaluation.optimum import hindsight_optimum

BATTERY = {"capacity": 40, "power": 10, "nominal": 50, "dt": "30min"}
HOUSE = {"resistance": 5, "capacitance": 3, "heater_power": 8, "outdoor": 6, "dt": "1h"}


def step(system, x, u, actual):
    return system.A @ x + system.B @ u + system.E @ (actual - system.nominal) + system.drift


def test_a_store_makes_up_the_difference_between_draw_and_load():
    assert_allclose(step(plants.storage([100, 10]), [5, 0], [20, 0], [130, 9]), [-5, 1])


def test_the_storage_nominal_is_the_first_weeks_mean():
    load = np.arange(1000.0)
    assert plants.storage_nominal(load) == load[:168].mean()
    assert plants.storage_nominal(load, dt="30min") == load[:336].mean()
    assert_array_equal(plants.storage_nominal([[1, np.nan], [3, 8]]), [2, 8])
    with pytest.raises(PlantError, match="no value"):
        plants.storage_nominal([np.nan])


@pytest.mark.parametrize(("smooths", "exchange"), [("load", 64), ("generation", 56)])
def test_a_battery_conserves_energy(smooths, exchange):
    system = plants.battery(**BATTERY, smooths=smooths)
    assert_allclose(step(system, [20, 0], [4], [60]), [22, exchange])


def test_self_discharge_is_a_share_per_day():
    assert_allclose(plants.battery(**BATTERY, self_discharge=0.02).A[0, 0] ** 48, 0.98)


def test_a_battery_smooths_within_its_power_and_energy():
    system = plants.battery(**BATTERY, recovery_hours=100)
    swing = 14 * np.sin(np.arange(200)[:, None] / 4)
    best = hindsight_optimum(system, swing @ system.E.T, system.reference)
    energy, exchange = best.states[1:].T
    assert_allclose([energy.min(), energy.max(), abs(best.inputs).max()], [0, 40, 10], atol=1e-5)
    assert exchange.std() < 0.4 * swing.std()


def test_a_building_follows_its_heat_balance():
    system = plants.building(**HOUSE, solar_aperture=4, mass_resistance=0.5, mass_capacitance=20)

    def rates(_, x):
        from_mass = (x[1] - x[0]) / 0.5
        return [((-3 - x[0]) / 5 + 2 + 4 * 0.3 + from_mass) / 3, -from_mass / 20]

    exact = solve_ivp(rates, (0, 1), [19, 22], rtol=1e-11, atol=1e-11).y[:, -1]
    assert_allclose(step(system, [19, 22], [2], [-3, 300]), exact)


def test_a_building_holds_its_set_point_without_offset():
    system = plants.building(**HOUSE, mass_resistance=1, mass_capacitance=9, comfort_min=[17, 20])
    best = hindsight_optimum(system, np.full((50, 1), -4 - 6) @ system.E.T, [21, 21])
    assert_allclose(best.states, 21)
    assert_allclose(best.inputs, (21 + 4) / 5)
    assert_array_equal(system.x_min, [[17, -np.inf], [20, -np.inf]])


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (plants.battery, BATTERY | {"capacity": 0}, "capacity"),
        (plants.battery, BATTERY | {"self_discharge": 2}, "0.02"),
        (plants.battery, BATTERY | {"smooths": "wind"}, "generation"),
        (plants.building, HOUSE | {"mass_resistance": 1}, "both"),
        (plants.building, HOUSE | {"irradiance": 100}, "solar_aperture"),
        (plants.building, HOUSE | {"cooler_power": -1}, "cooler_power"),
    ],
)
def test_bad_parameters_are_named(make, arguments, message):
    with pytest.raises(PlantError, match=message):
        make(**arguments)
