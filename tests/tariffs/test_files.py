import json

import pandas as pd
import pytest

from trustmpc.errors import DataError
from trustmpc.tariffs import Tariff
from trustmpc.tariffs.tariff import EXAMPLES

BUY = "[[buy]]\nprice = 0.3\n"
QUARTER = pd.date_range("2025-01-01", "2025-03-31 23:00", freq="h")
LOAD = pd.Series([10.0, 1.0, -1.0], [1, 2, 3])[QUARTER.month].set_axis(QUARTER)
RATE = {
    "energyratestructure": [[{"rate": 0.1, "adj": 0.1, "sell": 0.05}]],
    "flatdemandstructure": [[{"rate": 10}]],
    "mindemand": 20,
    "description": "For 3 phases",
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / ("rate.toml" if isinstance(content, str) else "rate.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return Tariff.read(path)

    return read


@pytest.mark.parametrize("file", sorted(EXAMPLES.iterdir()), ids=lambda file: file.stem)
def test_examples_are_read_by_name_and_built_again(file):
    tariff = Tariff.read(file.stem)
    assert tariff == Tariff.read(file) == Tariff(**tariff.arguments())
    assert tariff.bill(LOAD, {"spot": 0.5}).total.iloc[0] > 0


def test_public_holidays_count_as_sundays():
    days = pd.DatetimeIndex(["2025-04-30 12:00", "2025-05-01 12:00"])
    buy, _ = Tariff.read("norway").prices(days, 3600, {"spot": 0.0})
    assert buy.tolist() == [0.5, 0.38]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no prices"),
        ("[[buy]]\nprice = 0,3", "not valid TOML.*line 2"),
        ('[[buy]]\nprice = "0,3"', "number 1: price is '0,3'"),
        ("[[buy]]\nprice = nan", "finite"),
        ("[[buy]]\nprize = 0.3", "did you mean price"),
        (BUY + "fixed = 12", "move it to the top"),
        (BUY + 'hours = "07:00-22:00"', "no .*buy.* applies at 00:00 on Monday in January"),
        (BUY + 'hours = "07:00-22:00"\n' + BUY, "number 1 never applies"),
        (BUY + BUY + 'days = "holidays"', "say which"),
        (BUY + "tiers = [[1, 2]]", "exactly one of price and tiers"),
        ("[[buy]]\ntiers = [[500, 1], [100, 2]]", "rising edges"),
        ('timezone = "Oslo"\n' + BUY, "Europe/Berlin"),
        ('holidays = "Nowhere"\n' + BUY, "give a country"),
        ("[[demand]]\nprice = -1", "reward a peak"),
        ("[[demand]]\nprice = 1\nratchet = 80", "from 0 to 1"),
        ('[[demand]]\nprice = 1\nperiod = "week"', "'month' or 'year'"),
        ("[[demand]]\nsteps = [[2, 83], [5, 64]]", "whole charge"),
        (BUY * 601, "keep to 600"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(DataError, match=f"rate.toml.*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("fields", "part", "wanted"),
    [
        ({}, "energy", [1488, 134.4, -37.2]),
        ({"dgRules": "Net Metering"}, "energy", [1488, 134.4, -148.8]),
        ({"fueladjustmentsmonthly": [0.1] + [0] * 11}, "energy", [2232, 134.4, -37.2]),
        ({"demandratchetpercentage": [0, 0.5] + [0] * 10}, "demand", [100, 50, 0]),
        ({"lookbackpercent": 0.5, "lookbackrange": 1}, "demand", [100, 50, 5]),
        ({"lookbackPercent": 0.5, "lookbackMonths": [0] + [1] * 11}, "demand", [100, 10, 5]),
        ({"fixedmonthlycharge": 7}, "fixed", [7, 7, 7]),
        ({"fixedchargefirstmeter": 2, "fixedchargeunits": "$/day"}, "fixed", [62, 56, 62]),
        ({"fixedchargefirstmeter": 24, "fixedchargeunits": "$/year"}, "fixed", [2, 2, 2]),
        ({"mincharge": 200, "minchargeunits": "$/month"}, "minimum", [0, 55.6, 237.2]),
    ],
)
def test_fields_of_the_rate_database(read, fields, part, wanted):
    assert read({"items": [RATE | fields]}).bill(LOAD)[part].tolist() == pytest.approx(wanted)


def test_what_is_left_out_is_said(read):
    left_out = {"demandReactPwrCharge": 0.25, "coincidentratestructure": [[{"rate": 1}]]}
    assert len(read(RATE | left_out).notes) == 2
    assert read(RATE).notes == ()


@pytest.mark.parametrize(
    "fields",
    [
        {"annualmincharge": 100},
        {"mincharge": 100, "minchargeunits": "$/year"},
        {"flatdemandunit": "kVA"},
        {"dgrules": "Buy All Sell All"},
        {"somenewcharge": [0, 0.5]},
        {"flatdemandmonths": [1] * 12},
        {"energyweekdayschedule": [[0]]},
        {"energyratestructure": [{"rate": 1}]},
    ],
)
def test_any_other_field_that_changes_the_bill_is_refused_by_name(read, fields):
    with pytest.raises(DataError, match=next(iter(fields))):
        read(RATE | fields)
