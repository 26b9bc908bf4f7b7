"""Files as meters export them give the right energy, or a refusal whose advice works."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.io.exports import (
    DAY,
    EXPORT,
    IMPORT,
    LOAD,
    NET,
    PLAIN_HOMES,
    SOLAR,
    SOLAR_HOMES,
    TIMES,
    TOTALS,
    csv,
    green_button,
    long,
    nem12,
    net_kwh,
    total,
)
from trustmpc.errors import DataError
from trustmpc.io import read_meter
from trustmpc.io.limits import LIMITS
from trustmpc.report.opening import check_size, opening, totals


@pytest.mark.parametrize("layout", SOLAR_HOMES | PLAIN_HOMES | TOTALS)
def test_each_layout_gives_the_energy_of_each_step(read, layout):
    text = (SOLAR_HOMES | PLAIN_HOMES | TOTALS)[layout]
    if layout in TOTALS:
        with pytest.raises(DataError, match="--cumulative"):
            read(text)
    meter = read(text, re.sub("[:/]", "", layout), cumulative=layout in TOTALS or None)
    error = net_kwh(meter) - (LOAD if layout in PLAIN_HOMES else NET)
    # Where a history has no row for a step or two, its energy is shared with the next.
    assert np.sum(np.abs(error) > 2e-3) <= 3 * (layout == "history") and abs(error.sum()) < 1e-6
    assert (meter.starts == TIMES).all() and (meter.index.tz_localize(None) == TIMES).all()


def test_the_published_meters(shared):
    cases = json.loads(shared("cases/meters/expected.json").read_text("utf-8"))
    for name, case in cases.items():
        if case["command"] != "battery":
            continue
        given = dict(re.findall(r"--(buy|sell|price-file) (\S+)", " ".join(case["options"])))
        if "price-file" in given:
            given["price_source"] = shared(f"cases/meters/{given.pop('price-file')}")
        right = case["right"]
        if name == "feed_in_negative.csv":
            given["sell"] = "-feed-in price"
            right = {"bill_no_battery": right["bill_no_battery_with_the_sign_turned"]}
        running = name in ("two_registers.csv", "total_with_dips.csv") or None
        meter = read_meter(shared(f"cases/meters/{name}"), cumulative=running, **given)
        found = totals(meter)
        net = np.asarray(meter.series.actual) @ [1, -1][: len(meter.series.channels)]
        bill = np.where(net > 0, meter.buy, meter.sell) @ net * found["step_minutes"] / 60
        assert bill == pytest.approx(right["bill_no_battery"], abs=1e-4), name
        for ours, theirs in [
            ("imported_kwh", "import_kwh"),
            ("used_kwh", "load_kwh"),
            ("steps",) * 2,
        ]:
            assert found[ours] == pytest.approx(right.get(theirs, found[ours])), name
    log = tm.read_series(shared("cases/meters/bms_zone_names.csv"), actual="Supply")
    assert (len(log.actual), log.times[0]) == (400, pd.Timestamp("2025-01-06 06:00Z"))


TWO_SITES = csv(
    long({"north": LOAD, "south": 2 * LOAD}, time=TIMES).rename(columns={"value": "load_kwh"})
)


@pytest.mark.parametrize(
    ("file", "advice", "followed", "right"),
    [
        ({"load": LOAD}, "--unit.*'kWh'", {"unit": "kWh"}, LOAD),
        ({"load_kwh": LOAD, "pv": 2000 * SOLAR}, "for 'pv'.*--unit", {"unit": "W"}, NET),
        ({"Peak rate kWh": LOAD}, "--load", {"load": "Peak rate kWh", "unit": "kWh"}, LOAD),
        ({"max_load": 2 * LOAD}, "--load", {"load": "max_load", "unit": "kW"}, LOAD),
        (
            {"load_l1_kwh": LOAD / 2, "load_l2_kwh": LOAD / 2, "load_total_kwh": LOAD},
            r"such as 'load_l1_kwh \+ load_l2_kwh'",
            {"load": "load_l1_kwh + load_l2_kwh"},
            LOAD,
        ),
        ({"gas_kwh": LOAD}, "--load.*'gas_kwh'", {"load": "gas_kwh"}, LOAD),
        (csv({"time": TIMES, "kWh": LOAD}, "Resource,Gas\n\n"), "--load", {"load": "kWh"}, LOAD),
        ({"A (kWh)": LOAD / 2, "B (kWh)": LOAD / 2}, "--load.*sum", {"load": "A + b"}, LOAD),
        ({"a_kwh": LOAD / 2, "b_kwh": LOAD / 2}, "--load", {"load": ["a_kwh", "b_kwh"]}, LOAD),
        ({"ev_kwh": LOAD, "pv_kwh": SOLAR}, "--load", {"load": "ev_kwh"}, NET),
        (TWO_SITES, "'north load_kwh'.*--load", {"load": "north load_kwh"}, LOAD),
        (
            {"import_kwh": IMPORT, "generation_kwh": EXPORT},
            r"as 'import_kwh', with .*--solar\) as 'generation_kwh'",
            {"load": "import_kwh", "solar": "generation_kwh"},
            NET,
        ),
        (
            {"usage_kwh": IMPORT, "export_kwh": EXPORT, "pv_kwh": SOLAR},
            "'usage_kwh - export_kwh \\+ pv_kwh'",
            {"load": "usage_kwh - export_kwh + pv_kwh"},
            NET,
        ),
        (
            {"grid_kwh": NET - 0.1, "pv_kwh": SOLAR, "battery_kwh": 0.1},
            "'grid_kwh \\+ pv_kwh \\+ battery_kwh'",
            {"load": "grid_kwh + pv_kwh + battery_kwh"},
            NET,
        ),
        (
            {"grid_kwh": -NET, "pv_kwh": SOLAR},
            "'- grid_kwh \\+ pv_kwh'",
            {"load": "- grid_kwh + pv_kwh"},
            NET,
        ),
        (
            {"grid_kwh": IMPORT, "export_kwh": EXPORT},
            "'grid_kwh - export_kwh'",
            {"load": "grid_kwh - export_kwh"},
            NET,
        ),
        ({"load_kwh": -LOAD}, "'- load_kwh'", {"load": "- load_kwh"}, LOAD),
        (
            {"import_kwh": IMPORT, "export_kwh": EXPORT, "export_total_kwh": EXPORT},
            "'import_kwh - export_kwh'",
            {"load": "import_kwh - export_kwh"},
            NET,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_following_a_refusal_works(read, file, advice, followed, right):
    with pytest.raises(DataError, match=advice):
        read(file)
    assert_allclose(net_kwh(read(file, **followed)), right, atol=1e-9)


def test_no_column_of_energy_vanishes(read):
    meter = read({"load_kwh": LOAD, "ev_kwh": LOAD, "hot water (kWh)": LOAD, "temperature": 4})
    assert [*opening(meter)][1].startswith("Not used: 'ev_kwh', 'hot water (kWh)'.")
    pair = {"T1 kWh": IMPORT * DAY, "T2 kWh": IMPORT * ~DAY, "Export kWh": EXPORT}
    assert_allclose(net_kwh(read(pair, load="T1 + T2")), NET, atol=1e-9)
    assert "'Export kWh'" in [*opening(read(pair, load="T1 + T2", solar="none"))][1]
    netted = read({"load_kwh": LOAD, "pv_kwh": SOLAR}, load="load_kwh - pv_kwh")
    assert_allclose(net_kwh(netted), NET)


def test_the_opening_has_the_dates_and_the_energies(read):
    meter = read({"load_kwh": LOAD, "pv_kwh": SOLAR})
    used, made, bought, sold = (f"{flow.sum():.1f} kWh" for flow in (LOAD, SOLAR, IMPORT, EXPORT))
    assert [*opening(meter)] == [
        f"Read 192 steps of 30 minutes, from 2025-02-13 00:00 to 2025-02-17 00:00: {used} used, "
        f"{made} produced, {bought} imported and {sold} exported, with no battery."
    ]
    days = pd.DataFrame({"import_kwh": IMPORT, "export_kwh": EXPORT}, TIMES).resample("D").sum()
    said = " ".join([*opening(read_meter(days, buy=0.3, sell=-0.1))])
    assert f"counted {bought} in and {sold} out" in said
    assert "too coarse" in said and "negative throughout" in said


@pytest.mark.parametrize("capacity", [3, 10, 20])
@pytest.mark.parametrize("homes", [1, 3, 10])
def test_a_load_in_the_wrong_unit_is_refused(homes, capacity):
    hours = pd.date_range("2025-01-01", periods=192, freq="h")
    watts = pd.DataFrame({"load": 1000 * homes * LOAD}, hours)
    with pytest.raises(DataError, match=r"absurd.*--unit"):
        check_size(read_meter(watts, buy=1), [capacity])
    check_size(read_meter(watts, buy=1, unit="W"), [capacity])
    with pytest.raises(DataError, match="absurd"):
        check_size(read_meter(watts / 1000 / homes, buy=1, unit="Wh"), [capacity])


@pytest.mark.parametrize(
    ("columns", "above", "options"),
    [
        ({"price (EUR/Wh)": 0.0002}, "", {}),
        ({"price_eur_per_wh": 0.0002}, "", {}),
        ({"price": 0.0002}, "", {"price_unit": "Wh"}),
        ({"price": 200}, "Unit: EUR/MWh\n", {}),
        ({"price": 20, "unit": "ct/kWh"}, "", {}),
        ({"Spot (EUR/MWh)": 60}, "", {"buy": "(spot + 0.04) * 2"}),
        ({"a": 0.3, "b": 0.1}, "", {"buy": "max(a - b, 0)"}),
    ],
)
def test_the_unit_of_a_price_counts_wherever_it_is_stated(read, columns, above, options):
    prices = csv({"time": TIMES, "load_kwh": LOAD, **columns}, above)
    assert_allclose(read(prices, **{"buy": None, **options}).buy, 0.2)


def test_a_price_is_not_converted_twice_or_never(read):
    with pytest.raises(DataError, match="leave out '/1000'"):
        read({"load_kwh": LOAD, "spot (EUR/MWh)": 80}, buy="spot/1000 + 0.1")
    with pytest.raises(DataError, match="--price-unit"):
        read({"load_kwh": LOAD, "price": 0.0002}, buy=None)
    with pytest.raises(DataError, match="not a formula"):
        read({"load_kwh": LOAD}, load="load_kwh ** 2")


@pytest.mark.parametrize("start", ["2025-01-10", "2025-03-29", "2025-07-01", "2025-10-25"])
@pytest.mark.parametrize(
    ("header", "zone"),
    [
        *[(name, "Europe/Berlin") for name in ("MTU (CET/CEST)", "time_cet", "Europe/Berlin")],
        *[("Time (UTC+01:00)", "Etc/GMT-1"), ("start (EST)", "Etc/GMT+5"), ("UTC", "UTC")],
    ],
)
def test_a_zone_in_a_header_is_honoured(start, header, zone):
    times = pd.date_range(start, periods=72, freq="h", tz="Europe/Helsinki")
    local = times.tz_convert(zone).tz_localize(None).astype(str)
    prices = pd.DataFrame({header: local, "Spot (EUR/kWh)": LOAD[:72]})
    load = pd.DataFrame({"time": times.tz_localize(None), "load_kwh": 1.0})
    with pytest.raises(DataError, match="--timezone"):
        read_meter(load, price_source=prices, prices=["spot"])
    meter = read_meter(load, price_source=prices, prices=["spot"], timezone="Europe/Helsinki")
    assert meter.buy is None and (meter.prices.index == times).all()
    assert_allclose(meter.prices.spot, LOAD[:72])


def test_labelled_rows_keep_the_hour_that_comes_twice(read):
    times = pd.date_range("2025-10-24", periods=192, freq="30min", tz="Europe/Brussels")
    rows = long({"Import (kWh)": IMPORT, "Export (kWh)": EXPORT}, time=times.tz_localize(None))
    for order in (rows, rows[::-1], rows.sort_values("label", kind="stable")):
        assert_allclose(net_kwh(read(csv(order))), NET, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fault", ["dips", "gaps", "dropouts", "spikes", "resets"])
def test_a_total_loses_no_energy(fault, seed):
    readings = total(LOAD, 7000)
    places = np.random.default_rng(seed).choice(np.arange(3, 186, 6), 3 + 6 * seed, replace=False)
    if fault == "resets":  # At each midnight.
        readings = np.r_[0, LOAD.reshape(4, 48).cumsum(axis=1).ravel()]
    elif fault == "gaps":
        readings[np.r_[places, 60 : 70 + 20 * seed]] = np.nan
    elif fault == "dips":
        readings[places] = readings[places - 1] - 0.1
    else:
        readings[places[:4]] = 0 if fault == "dropouts" else 99_999
    frame = pd.DataFrame({"load_kwh": readings}, pd.date_range(TIMES[0], periods=193, freq="30min"))
    with pytest.raises(DataError, match="--cumulative"):
        read_meter(frame, buy=1)
    found = read_meter(frame, buy=1, cumulative=True)
    assert totals(found)["used_kwh"] == pytest.approx(LOAD.sum())
    assert found.series.actual.max() <= 2 * LOAD.max() + 1e-9
    assert np.sum(tm.read_series(frame, cumulative=True).actual) == pytest.approx(LOAD.sum())


def test_a_long_pause_in_a_total_is_a_question():
    times = TIMES[:96].append(TIMES[96:] + pd.Timedelta(days=20))
    frame = pd.DataFrame({"load_kwh": total(LOAD)[1:]}, times)
    with pytest.raises(DataError, match="--max-gap"):
        read_meter(frame, buy=1, cumulative=True)
    found = totals(read_meter(frame, buy=1, cumulative=True, max_gap="21D"))
    assert found["used_kwh"] == pytest.approx(LOAD[1:].sum())


def test_a_value_with_a_row_at_each_change_holds_until_the_next():
    seconds = np.r_[0, np.sort(np.random.default_rng(0).choice(86_400, 3000, replace=False))[1:]]
    watts, times = np.resize(1000 * LOAD, 3000), TIMES[0] + pd.to_timedelta(seconds, "s")
    frame = pd.DataFrame({"entity_id": "sensor.load_w", "state": watts, "last_changed": times})
    held = (
        pd.Series(watts, times).reindex(pd.date_range(TIMES[0], periods=86_400, freq="s")).ffill()
    )
    assert_allclose(
        read_meter(frame, buy=1).series.actual[:, 0], held.resample("15min").mean() / 1000
    )


def test_faulty_and_huge_files_of_the_meters_own_formats(read, monkeypatch):
    entities = '<!DOCTYPE f [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><feed>&b;</feed>'
    for text in (entities, "<feed/>", green_button()[:5000], "time,load"):
        with pytest.raises(DataError, match="Green Button"):
            read(text, "a.xml")
    lines = nem12().split("\n")
    with pytest.raises(DataError, match=r"row 3: .*delete"):
        read("\n".join([*lines[:2], lines[2][:150], *lines[3:]]))
    assert_allclose(net_kwh(read("\n".join(lines[:2] + lines[3:]))), NET, atol=1e-9)
    for unit, text, name in (("bytes of XML", green_button(), "a.xml"), ("readings", nem12(), "a")):
        monkeypatch.setitem(LIMITS, unit, 100)
        with pytest.raises(DataError, match=f"{unit} and the limit"):
            read(text, name)


@pytest.mark.parametrize(
    "name", ["Einspeisevergütung (ct/kWh)", "terugleverprijs", "Injection price", "exportprice"]
)
def test_a_feed_in_price_is_neither_the_buying_price_nor_an_energy(read, name):
    file = {"load_kwh": LOAD, name: 8 if "ct/" in name else 0.08}
    with pytest.raises(DataError, match="--buy"):
        read(file, buy=None)
    meter = read(file | {"price": 0.3}, buy=None)
    assert_allclose([meter.buy, meter.sell, net_kwh(meter)], np.broadcast_arrays(0.3, 0.08, LOAD))


@pytest.mark.parametrize("load", ["grid_kwh", "import_kwh - export_kwh", "import_kwh"])
@pytest.mark.parametrize("solar", [None, "pv_kwh"])
def test_solar_power_is_not_taken_off_a_net_load_again(read, load, solar):
    file = {"grid_kwh": NET, "import_kwh": IMPORT, "export_kwh": EXPORT, "pv_kwh": SOLAR}
    assert_allclose(net_kwh(read(file, load=load, solar=solar)), NET, atol=1e-9)


METERED = {"import_kwh": IMPORT, "export_kwh": EXPORT}


@pytest.mark.parametrize(
    ("file", "load"),
    [
        (METERED, None),
        (METERED, "import - export"),
        (METERED, "import - export + pv"),
        ({"grid_kwh": NET}, None),
        ({"grid_kwh": NET}, "grid"),
        ({"load_kwh": LOAD, **METERED}, None),
        ({"grid_kwh": NET + 0.1, "to battery kWh": 0.3, "from battery kWh": 0.2}, None),
    ],
)
@pytest.mark.parametrize(
    ("solar", "kilowatts"),
    [("2*pv", 4 * SOLAR), ("pv/2", SOLAR), ("0*pv", 0), ("min(pv, 0.5)", (2 * SOLAR).clip(0, 0.5))],
)
def test_other_panels_leave_the_load_as_it_was(read, file, load, solar, kilowatts):
    actual = read(file | {"pv_kwh": SOLAR}, load=load, solar=solar).series.actual
    assert_allclose(actual.T, np.broadcast_arrays(2 * LOAD, kilowatts), atol=1e-9)


@pytest.mark.parametrize(
    ("panels", "solar"),
    [
        ({"pv_kwh": -SOLAR}, "2*pv"),
        ({"pv_kwh": -SOLAR}, "-2*pv"),
        ({"roof_kwh": -SOLAR}, "2*roof"),
        ({"roof_kwh": SOLAR / 2, "shed_kwh": SOLAR / 2}, "3*roof + shed"),
        ({"both_kwh": 3 * SOLAR, "theirs_kwh": 2 * SOLAR}, "2*(both - theirs)"),
    ],
)
def test_the_columns_of_a_solar_formula_are_what_was_measured(read, panels, solar):
    actual = read(METERED | panels, solar=solar).series.actual
    assert_allclose(actual.T, [2 * LOAD, 4 * SOLAR], atol=1e-9)


@pytest.mark.parametrize(("name", "solar"), [("pv", "pv/1000"), ("ghi", "0.5*ghi/500")])
def test_a_solar_formula_that_may_itself_be_the_measurement_is_a_question(name, solar):
    hours = pd.date_range("2025-01-01", periods=192, freq="h")
    frame = pd.DataFrame(METERED | {name: 1000 * SOLAR}, hours)
    load = f"import_kwh - export_kwh + {solar}"
    with pytest.raises(DataError, match=re.escape(f"(--load) as {load!r}")):
        read_meter(frame, buy=1, solar=solar)
    actual = read_meter(frame, buy=1, load=load, solar=solar).series.actual
    assert_allclose(actual.T, [LOAD, SOLAR], atol=1e-9)


def test_solar_power_that_divides_by_zero_is_refused(read):
    with pytest.raises(DataError, match=r"divides by zero.*--solar"):
        read({"load_kwh": LOAD, "pv_kwh": SOLAR}, solar="1/pv")


@pytest.mark.parametrize("buy", [30, "30", "07:00=30,22:00=10"])
def test_a_price_unit_that_would_be_ignored_is_refused(read, buy):
    with pytest.raises(DataError, match=r"--price-unit.*0\.30 for 30 cents"):
        read({"load_kwh": LOAD}, buy=buy, price_unit="cents")
