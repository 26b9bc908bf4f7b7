import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from trustmpc.errors import DataError
from trustmpc.io.limits import LIMITS


def table(start="2024-01-13", rows=60, **zone):
    times = pd.date_range(start, periods=rows, freq="h", **zone)
    load = 1000.5 + np.arange(rows)
    return pd.DataFrame({"time": times, "actual": load, "forecast": load + 2})


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return tm.read_series(tmp_path / "data.csv", **options)

    return from_text


def assert_same(series, frame):
    assert_array_equal(series.actual[:, 0], frame.actual)
    assert_array_equal(series.forecast[:, 0], frame.forecast)
    assert (series.step, series.period) == (pd.Timedelta("1h"), 24)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


FORMS = {
    "index": lambda f: f.to_csv(),
    "newest first": lambda f: csv(f[::-1]),
    "repeated rows": lambda f: csv(pd.concat([f, f[5:9]])),
    "tabs": lambda f: csv(f, sep="\t"),
    "german": lambda f: csv(f, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "american": lambda f: csv(f, date_format="%m/%d/%y %I:%M %p", float_format="{:,}".format),
    "title and footer": lambda f: f"Load report\nRows:,60\n\n{csv(f)},,\nTotal,1,2\nSource: us\n",
    "year to period": lambda f: csv(
        f.assign(year=2024, month=1, day=f.time.dt.day, period=f.time.dt.hour + 1).iloc[:, 1:]
    ),
    "currency": lambda f: csv(f, float_format="${:,}".format),
    "unix": lambda f: csv(f.assign(time=f.time.dt.as_unit("ms").astype("int64"))),
    "serial": lambda f: csv(
        f.assign(time=45304 + f.index / 24).rename(columns={"time": "interval_start_utc"})
    ),
    "date and time": lambda f: csv(f.assign(date=f.time.dt.date, time=f.time.dt.time)),
    "date and hour": lambda f: csv(f.assign(time=f.time.dt.date, hour=f.time.dt.hour)),
    "camel case": lambda f: csv(f.set_axis(["startTime", "Load (MW)", "predictedLoad"], axis=1)),
    "unix, vaguely named": lambda f: csv(
        f.assign(time=f.time.dt.as_unit("s").astype("int64")).rename(columns={"time": "ts"})
    ),
    "bars": lambda f: csv(f, sep="|", decimal=","),
    "entso-e": lambda f: csv(
        f.assign(time=f.time.dt.strftime("%d/%m/%Y %H:%M - %d/%m/%Y %H:59"), area="BZN|DE-LU")
    ),
    "eia": lambda f: (
        csv(f, date_format="%m/%d/%Y %I %p").replace("AM", "a.m.").replace("PM", "p.m.")
    ),
    "caiso": lambda f: csv(
        f.rename(columns={"time": "INTERVALSTARTTIME"}).assign(INTERVALENDTIME=f.time.shift(-1))
    ),
    "influxdb": lambda f: f"#group,true,true,true,true\n{csv(f.assign(a='x', b='y'))}",
    "with a revised forecast": lambda f: csv(f.assign(most_recent_forecast=f.actual)),
    "temperature": lambda f: csv(f.set_axis(["time", "T", "T_forecast"], axis=1)),
    "prophet": lambda f: csv(f.set_axis(["ds", "y", "yhat"], axis=1).assign(yhat_lower=0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_csv_give_the_same_series(read, form):
    series = read(FORMS[form](table()))
    assert_same(series, table())
    assert series.times[0].tz_localize(None) == table().time[0]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "json"])
def test_other_formats(tmp_path, suffix):
    path, frame = tmp_path / f"data.{suffix}", table()
    if suffix == "json":
        frame.to_json(path, orient="records", date_format="iso")
    else:
        (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path)
    assert_same(tm.read_series(path), frame)
    path.write_text("damaged")
    with pytest.raises(DataError, match="export it again"):
        tm.read_series(path)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago"])
@pytest.mark.parametrize("order", [1, -1])
def test_local_times_across_both_clock_changes(read, zone, order):
    frame = table("2024-03-01", 6200, tz=zone)
    wall = frame.assign(time=frame.time.dt.tz_localize(None))[::order]
    assert_same(read(csv(frame[::order])), frame)
    assert_same(tm.read_series(wall), frame)
    named = tm.read_series(wall, timezone=zone)
    assert_same(named, frame)
    assert (named.times == frame.time).all()


def test_gaps_are_bridged_and_ends_trimmed():
    frame = table(rows=200)
    holed = frame.assign(actual=frame.actual.mask(frame.index < 2)).drop(range(50, 122))
    series = tm.read_series(holed.set_index("time"))
    assert_allclose(series.actual[:, 0], frame.actual[2:])
    counts = series.counts
    assert (counts.trimmed, counts.interpolated, counts.missing_forecasts) == (2, 72, 72)
    with pytest.raises(DataError, match="3 days between row 49 and row 50"):
        tm.read_series(holed, max_gap="2D")


def test_a_few_even_holes_and_a_long_footer_change_nothing(read):
    frame = table(rows=300)[["time", "actual"]]
    series = read(csv(frame.drop([1, 3, 5])) + "Source: us, you, them, and more\n")
    assert_allclose(series.actual[:, 0], frame.actual)


def test_jittered_stamps_keep_their_step():
    frame = table()
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-9, 9, 60), "s")
    assert_same(tm.read_series(frame.assign(time=frame.time + jitter)), frame)


def test_rows_are_steps_without_a_time_column(read):
    series = read("actual,forecast\n1,2\n-999,3\n3,\n50,4\n", missing=-999, valid_range=(None, 9))
    assert_array_equal(np.c_[series.actual, series.forecast], [[1, 2], [2, 3], [3, np.nan]])
    assert (series.times, series.step, series.period) == (None, None, None)
    assert any("no time column" in note for note in series.notes)


HEAD = "time,actual,forecast\n2024-01-01 00:00,1,1\n2024-01-01 01:00,2,2\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "2024-01-01 01:00,3,2\n", "row 4.*conflicts with 2 in row 3"),
        (HEAD + "2024-01-01 02:00,about 3,2\n", "row 4.*not a number"),
        (HEAD + "2024-01-01 02:00,3,5,2,5\n", "row 4.*more cells"),
        (HEAD + "2024-01-41 02:00,3,2\n", "row 4.*as a time"),
        (HEAD + "9024-01-01 02:00,3,2\n", "row 3 and row 4.*limit"),
        ("date,actual\n01/02/2024,1\n01/03/2024,2\n", "--day-first"),
        ("actual;forecast\n1.234;2.345\n3.456;4.567\n", "--decimal"),
        ("actual,wind_forecast,load_forecast\n1,2,3\n1,2,3\n", "'wind_forecast', 'load_f"),
        ("outdoor,heater_power,forecast\n1,2,3\n1,2,3\n", "actuals.*'outdoor', 'heater_power'"),
        ("measured,mostrecentforecast\n1,2\n1,2\n", "leak the future"),
        ("t,forecast\n1,2\n2,2\n", "--forecast-file"),
        ("t,kind,value\n1,measured,1\n1,model,2\n2,measured,1\n2,model,2\n", "'kind'; pivot"),
        ("t,id,is,value\n1,D,load,1\n1,DF,forecast,2\n2,D,load,1\n2,DF,forecast,2\n", "pivot"),
        ("t,lead,actual,forecast\n1,1,5,6\n1,2,5,7\n2,1,5,6\n", "by a lead"),
        (HEAD + '"2024-01-01 02:00,3,2\n' + HEAD, "line 4.*stray quote"),
        ("", "no row of column names"),
    ],
)
def test_errors_name_the_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@pytest.mark.parametrize("unit", sorted(set(LIMITS) - {"bytes of XML", "readings"}))
def test_limits(read, monkeypatch, unit):
    monkeypatch.setitem(LIMITS, unit, 0)
    with pytest.raises(DataError, match=f"{unit} and the limit"):
        read(HEAD)


@pytest.mark.parametrize("stamps", ["start", "end"])
@pytest.mark.parametrize("minutes", [30, 60, 120])
def test_issued_forecasts_equal_a_slow_reference(stamps, minutes):
    frame, hour = table(rows=12)[["time", "actual"]], pd.Timedelta("1h")
    targets = pd.date_range("2024-01-12 22:00", "2024-01-13 12:00", freq=f"{minutes}min")
    issues = pd.date_range("2024-01-12 20:00", periods=10, freq="90min")
    rows = pd.MultiIndex.from_product([issues, targets], names=["issued", "time"])
    rows = rows.to_frame(index=False)
    rows["forecast"] = np.random.default_rng(1).normal(size=len(rows))
    rows = rows[(rows.index % 3 > 0) | (rows.issued == issues[0])]
    expected = np.full((12, 3), np.nan)
    for t, j in np.ndindex(12, 3):
        if t + j < 12:
            decision = frame.time[t] - hour * int(stamps == "end")
            known = rows[rows.issued <= decision].groupby("time").forecast.last()
            away = ((known.index - frame.time[t + j]) / hour).to_numpy()
            inside = (away > -1) & (away <= 0) if stamps == "end" else (away >= 0) & (away < 1)
            expected[t, j] = known[inside].mean() if minutes < 60 else np.interp(0, away, known)
    series = tm.read_series(frame, forecast_source=rows[::-1], horizon=3, stamps=stamps)
    assert_allclose(series.forecast[:, :, 0], expected)


def test_a_second_file_can_be_shifted():
    frame = table()
    early = pd.DataFrame({"time": frame.time - pd.Timedelta("1h"), "mw": frame.forecast})
    actuals = frame[["time", "actual"]]
    assert_same(tm.read_series(actuals, forecast_source=early, shift="1h"), frame)
    ending = actuals.rename(columns={"time": "hour_ending"})
    assert_same(
        tm.read_series(ending, forecast_source=early.rename(columns={"time": "start"})), frame
    )


@pytest.mark.parametrize(
    ("time", "lead"), [("time", "horizon"), ("issue_time", "lead_hours"), ("init_time", "step")]
)
def test_a_date_and_a_lead_are_not_taken_for_the_target(time, lead):
    frame = table()
    issues = pd.DataFrame({time: frame.time, lead: 24, "forecast": frame.forecast})
    with pytest.raises(DataError, match=f"{lead}.*target_time"):
        tm.read_series(frame[["time", "actual"]], forecast_source=issues)


def test_a_second_file_without_values_is_refused():
    with pytest.raises(DataError, match="holds the forecast"):
        tm.read_series(table()[["time", "actual"]], forecast_source=table()[["time"]])


def test_a_revised_forecast_is_taken_when_named_and_with_a_warning():
    series = tm.read_series(table().rename(columns={"forecast": "latest"}), forecast="latest")
    assert_same(series, table())
    assert any("leaks the future" in note for note in series.notes)


def test_holes_in_a_saved_index_and_lost_sensors_are_gaps(read):
    frame = table()[["actual", "forecast"]]
    text = frame.drop(range(5, 9)).to_csv().replace("1020.5,", "unavailable,")
    assert_array_equal(read(text).actual[:, 0], frame.actual)


def test_cross_validation_is_used_only_after_its_cutoff():
    rows = [(u, c + j, c, c + j, 10 * c + j, 0) for u in "ab" for c in range(3) for j in (1, 2)]
    frame = pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", "ETS", "ETS-lo-95"])
    series = tm.read_series(frame, horizon=2)
    assert series.channels == ("a", "b")
    assert_array_equal(series.forecast[:, :, 1], [[1, 2], [11, 12], [21, 22], [22, np.nan]])


def test_an_empty_frame_is_refused():
    with pytest.raises(DataError, match="is empty"):
        tm.read_series(table()[:0])


def test_nights_are_not_outages_but_a_lost_day_is():
    frame = table(rows=480)[["time"]]
    frame["actual"] = np.maximum(0, -np.cos(np.arange(480) * np.pi / 12)).round(6)
    assert not any("drops to 0" in note for note in tm.read_series(frame).notes)
    frame.loc[96:120, "actual"] = 0
    assert any("in 1 run" in note for note in tm.read_series(frame).notes)


def test_published_files(shared):
    raw = tm.read_series(shared("data/raw/eia930_BPAT_head.csv"))
    assert (raw.actual.shape, raw.counts.trimmed) == ((167, 1), 32)
    zones = tm.read_series(shared("data/elia_wind_onshore_4zones.csv"))
    assert zones.channels == ("flanders_dso", "flanders_elia", "wallonia_dso", "wallonia_elia")
    assert_array_equal(zones.forecast[0], [612.0, 180.9, 356.9, 41.2])
    notes = " ".join(tm.read_series(shared("data/eia930_azps.csv")).notes)
    assert "264 values in 5 runs" in notes and "9993" in notes


@pytest.mark.parametrize("seed", range(3))
def test_long_tails_and_chance_zeros_are_no_faults(seed):
    def faults(values):
        notes = tm.read_series(pd.DataFrame({"actual": values})).notes
        return [note for note in notes if "if these are" in note]

    rng, wave = np.random.default_rng(seed), np.sin(np.arange(5000) / 50)
    tailed = rng.permutation(1 - np.log(np.linspace(1e-4, 1, 5000)))
    frost, thaw = 5 * wave, np.round(np.maximum(np.minimum(60 + 60 * wave, 7), 0), 1)
    frost[80] = 0
    assert faults(tailed) == faults(frost) == faults(thaw[:300]) == []
    tailed[7], frost[80:90] = 30, 0
    assert "such as 30" in faults(tailed)[0]
    assert "10 values in 1 run" in faults(frost)[0]


@pytest.mark.parametrize(
    ("header", "utc_hour"),
    [
        *[(name, 0) for name in ("time_utc", "HourUTC", "timestampUtc", "DateTimeGMT")],
        *[(name, 5) for name in ("time_est", "TimeEST")],
    ],
)
def test_a_zone_may_be_run_into_the_time_header(read, header, utc_hour):
    text = table().rename(columns={"time": header}).to_csv(index=False)
    first = read(text, timezone="Europe/Copenhagen").times[0]
    assert first == pd.Timestamp("2024-01-13", tz="UTC") + pd.Timedelta(hours=utc_hour)
