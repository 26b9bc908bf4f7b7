"""A column that may be a register is counted or asked about. What is plainly none is neither."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.io.exports import (
    DAY,
    EXPORT,
    IMPORT,
    LOAD,
    NET,
    SOLAR,
    TIMES,
    csv,
    green_button,
    long,
    nem12,
    net_kwh,
    only,
    total,
)
from trustmpc.errors import DataError

BY_DAY, BY_NIGHT = IMPORT * DAY, IMPORT * ~DAY
ADD, SUBTRACT, LEAVE = range(3)
NAMES = (
    *("Boost kWh", "Boost", "T2 (kWh)", "Controlled load kWh", "Heating kWh", "Hot water kWh"),
    *(
        "Index HC (kWh)",
        "Lower floor kWh",
        "MPAN 2 kWh",
        "Night usage kWh",
        "Night rate kWh",
        "Night heat kWh",
    ),
)


def follow(read, file, choice, **options):
    """Be refused, and give the load as the message says."""
    with pytest.raises(DataError, match=r"belongs in the bill.*--load") as refusal:
        read(file, **options)
    return read(file, load=re.findall(r" as '(.+?)'", str(refusal.value))[choice], **options)


@pytest.mark.parametrize("name", NAMES)
def test_an_unknown_register_is_a_question_whose_answers_work(read, name):
    file = {"Import kWh": LOAD * DAY, name: LOAD * ~DAY}
    unit = "kWh" if name in ("Boost", "Night rate kWh") else None
    if name == "Night usage kWh":  # Without exports that is the load, and the import is in doubt.
        assert_allclose(net_kwh(follow(read, file, ADD)), LOAD)
        file |= {"Export kWh": 0}
    assert_allclose(net_kwh(follow(read, file, ADD, unit=unit)), LOAD)
    assert_allclose(net_kwh(follow(read, file, LEAVE, unit=unit)), LOAD * DAY)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("solar", [{}, {"PV kWh": SOLAR}])
def test_exports_and_solar_power_still_count_after_the_answer(read, solar, sign):
    file = {"Import kWh": BY_DAY, "Boost kWh": BY_NIGHT, "Export kWh": sign * EXPORT, **solar}
    assert_allclose(net_kwh(follow(read, file, ADD)), NET, atol=1e-9)


def test_an_unknown_export_or_solar_power(read):
    file = {"Import kWh": IMPORT, "Uitvoer kWh": EXPORT}
    assert_allclose(net_kwh(follow(read, file, SUBTRACT)), NET, atol=1e-9)
    found = read(file | {"PV kWh": SOLAR}, load="Import - Uitvoer").series.actual
    assert_allclose(found.T, [2 * LOAD, 2 * SOLAR], atol=1e-9)
    turns = rows({"Consumption": only(IMPORT, IMPORT), "Uitvoer": only(EXPORT, EXPORT)})
    assert_allclose(net_kwh(follow(read, turns, SUBTRACT)), NET, atol=1e-9)
    file = {"Load kWh": LOAD, "Roof (W)": 2000 * SOLAR}
    assert_allclose(net_kwh(follow(read, file, LEAVE)), LOAD)
    assert_allclose(net_kwh(read(file, solar="Roof")), NET)


def rows(labelled):
    return csv(long(labelled, time=TIMES).assign(unit="kWh"))


BLOCKS = (("Import", BY_DAY), ("Export", EXPORT), ("Boost", BY_NIGHT))
LAYOUTS = {
    "rows": rows(dict(BLOCKS)),
    "rows that take turns": rows({name: only(values, values) for name, values in BLOCKS}),
    "blocks": "".join(csv({"Time": TIMES, "kWh": v}, f"{title}\n") + "\n" for title, v in BLOCKS),
    "nem12": nem12().replace("E2,E2", "N2,N2"),
    "green button.xml": green_button().replace("flowDirection>19<", "flowDirection>11<"),
    "totals": csv({"time": [*TIMES, TIMES[-1] + TIMES.freq], **{n: total(v) for n, v in BLOCKS}}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_in_every_layout(read, layout):
    options = {"name": layout, "cumulative": layout == "totals" or None}
    meter = follow(read, LAYOUTS[layout], SUBTRACT if "xml" in layout else ADD, **options)
    assert_allclose(net_kwh(meter), NET, atol=1e-9)


def test_registers_of_which_none_is_known(read):
    turns = long({"A+": only(IMPORT, IMPORT), "A-": only(EXPORT, EXPORT)}, time=TIMES)
    for file, load, right in (
        (csv({"time": TIMES, "Day": LOAD * DAY, "Night": LOAD * ~DAY}), "Day + Night", LOAD),
        (csv(turns.rename(columns={"label": "Direction"})), "'A+' - 'A-'", NET),
    ):
        with pytest.raises(DataError, match="--load"):
            read(file, unit="kWh")
        assert_allclose(net_kwh(read(file, load=load, unit="kWh")), right, atol=1e-9)
    periods = long({"Peak": only(DAY, LOAD), "Off peak": only(~DAY, LOAD)}, time=TIMES)
    assert_allclose(
        net_kwh(read(csv(periods.rename(columns={"label": "Register"})), unit="kWh")), LOAD
    )


@pytest.mark.parametrize("header", ["Type", "Channel", "Direction"])
@pytest.mark.parametrize(
    ("bought", "sold"), [("A+", "A-"), ("E1", "B1"), ("In", "Out"), ("Uttag", "Inmatning")]
)
def test_unknown_directions_that_take_turns_are_never_summed(read, header, bought, sold):
    turns = long({bought: only(IMPORT, IMPORT), sold: only(EXPORT, EXPORT)}, time=TIMES)
    file = csv(turns.rename(columns={"label": header}))
    with pytest.raises(DataError, match="--load"):
        read(file, unit="kWh")
    meter = read(file, load=f"'{bought}' - '{sold}'", unit="kWh")
    assert_allclose(net_kwh(meter), NET, atol=1e-9)


@pytest.mark.parametrize("layout", ["columns", "rows", "rows that take turns"])
def test_short_obis_codes_are_labels(read, layout):
    file = {"1.8.0": IMPORT, "2.8.0": EXPORT}
    if layout != "columns":
        file = rows({n: v if layout == "rows" else only(v, v) for n, v in file.items()})
    assert_allclose(net_kwh(read(file, unit="kWh")), NET, atol=1e-9)


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [("Read type", "Actual", "Estimated"), ("Type", "T1", "T2"), ("Holiday", "yes", "no")],
)
def test_labels_that_are_no_directions_are_no_question(read, header, first, second):
    turns = long({first: only(DAY, LOAD), second: only(~DAY, LOAD)}, time=TIMES)
    assert_allclose(net_kwh(read(csv(turns.rename(columns={"label": header})), unit="kWh")), LOAD)


NOISE = np.random.default_rng(1).uniform(1, 9, 192).round(2)
HARMLESS = (
    *("Voltage", "U L1", "Spannung (V)", "L1 (A)", "Current", "PF", "Frequency", "Q (kvar)"),
    *("Reactive kvarh", "Blindarbeit", "Apparent power", "Quality", "Flag", "Temperatur", "T (°C)"),
    *("Humidity", "Wind speed", "GHI (W/m²)", "Cost", "Amount", "Kostnad", "Active power L1 (W)"),
)


@pytest.mark.parametrize("unit", [None, "kWh"])
@pytest.mark.parametrize(
    "extra",
    [
        *({name: NOISE} for name in HARMLESS),
        {"": range(192), "Day": TIMES.day, "Holiday": 1 * DAY, "Site": 1234},
        {"Spare kWh": 0},
        {"Total kWh": IMPORT},
        {"Meter reading kWh": total(IMPORT)[1:]},
        {"Saldo kWh": NET},
        {"T1 kWh": BY_DAY, "T2 kWh": BY_NIGHT},
        {"EV kWh": LOAD, "Consumption kWh": LOAD},
    ],
    ids=lambda extra: next(iter(extra)),
)
def test_what_is_no_further_flow_is_no_question(read, extra, unit):
    meter = read({"Import kWh": IMPORT, "Export kWh": EXPORT, **extra}, unit=unit)
    assert_allclose(net_kwh(meter), NET, atol=1e-9)


def test_a_price_is_a_question_only_if_it_may_be_a_register(read):
    file = {"Import kWh": LOAD, "Tariff (kWh)": 0.3, "x": NOISE / 10}
    assert_allclose(read(file, buy=None, sell="x").sell, NOISE / 10)
    file = {"Import kWh": LOAD * DAY, "Night rate kWh": LOAD * ~DAY}
    with pytest.raises(DataError, match="no column of prices"):
        follow(read, file, ADD, buy=None, unit="kWh")
