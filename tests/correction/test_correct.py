"""What `correct` reports, and the forms that it takes and gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm

STEPS = 500
ACTUAL, NOISE, OTHER = np.random.default_rng(0).normal(size=(3, STEPS))
TIMES = pd.date_range("2024-01-01", periods=STEPS, freq="h")


def test_the_errors_are_those_of_plain_loops():
    actual = np.where(np.arange(STEPS) % 7 == 3, np.nan, ACTUAL)
    source = np.where(np.arange(STEPS) < 300, ACTUAL + NOISE, np.nan)
    result = tm.correct(actual, {"source": source}, horizon=5, period=3)

    def last(t, target, period):
        past = [actual[s] for s in range(target % period, t, period) if np.isfinite(actual[s])]
        return past[-1] if past else np.nan

    for lead in (0, 4):
        steps = range(STEPS - lead)
        paths = [
            (source[t + lead], last(t, t + lead, 1), last(t, t + lead, 3), result.mean[t, lead, 0])
            for t in steps
        ]
        expected = np.nanmean(np.abs(paths - actual[lead:, None]), axis=0)
        assert_allclose(result.errors.loc[lead], expected)
    assert list(result.errors) == ["source", "last value", "last period", "corrected"]


def test_a_sources_worth_is_what_it_adds_to_the_others():
    sources = {"good": ACTUAL + 0.1 * NOISE, "noise": np.where(NOISE > 0, OTHER, np.nan)}
    result = tm.correct(ACTUAL, sources, horizon=2)
    worth = result.worth
    assert worth.adds["good"] > 0.8 and abs(worth.adds["noise"]) < 0.05
    assert (
        worth.without["noise"]
        == worth.alone["good"]
        == tm.correct(ACTUAL, sources["good"], 2).error
    )
    assert_allclose(worth.present, [1, 0.5], atol=0.05)
    assert result.error_without_forecast == tm.correct(ACTUAL, horizon=2).error


def test_pandas_objects_come_back_with_their_labels():
    actual = pd.DataFrame({"load": ACTUAL, "wind": OTHER}, TIMES)
    result = tm.correct(actual, actual.iloc[::-1, ::-1] + 1, horizon=3, quantiles=(0.5,))
    assert_array_equal(result.mean, tm.correct(actual.to_numpy(), actual.to_numpy() + 1, 3).mean)
    pd.testing.assert_frame_equal(result.at_lead(2)[300:], actual[300:], atol=0.1)
    rows = result.to_frame().set_index(["unique_id", "cutoff", "ds"])
    row = rows.loc["wind", TIMES[99], TIMES[102]]
    assert list(row) == [OTHER[102], result.mean[100, 2, 1], result.quantiles[0, 100, 2, 1]]


def test_named_columns_are_not_taken_for_leads():
    sources = pd.DataFrame({"a": NOISE, "b": OTHER}, TIMES)
    with pytest.raises(tm.TrustMPCError, match=r"dict\(forecast\)"):
        tm.correct(pd.Series(ACTUAL, TIMES), sources)
    assert list(tm.correct(pd.Series(ACTUAL, TIMES), dict(sources)).weights) == ["a", "b"]


def test_a_cross_validation_table_comes_back_with_new_columns():
    rows = [
        (name, TIMES[t + lead], TIMES[t - 1], y[t + lead], y[t + lead] + 2, NOISE[t + lead])
        for name, y in (("north", ACTUAL), ("south", OTHER))
        for t in range(4, STEPS - 4, 4)
        for lead in range(4)
    ]
    given = pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", "Biased", "Noise"])
    given = given.sample(frac=1, random_state=0)
    result = tm.correct(given, horizon=4, quantiles=(0.1, 0.9))
    table = result.to_frame()
    pd.testing.assert_frame_equal(table[given.columns], given)
    assert list(table)[-3:] == ["corrected", "corrected_p10", "corrected_p90"]
    assert (table.corrected - table.y)[table.ds > TIMES[300]].abs().mean() < 0.1
    assert list(result.weights) == ["Biased", "Noise"]


@pytest.mark.parametrize("start", [50, 700])
def test_series_of_a_cross_validation_table_may_cover_different_dates(start):
    def rows(name, first):
        y = 5 + np.sin(np.arange(400) / 3)
        times = pd.date_range("2024-01-01", periods=first + 400, freq="h")[first:]
        cutoffs = (times[::4] - pd.Timedelta("1h")).repeat(4)
        return pd.DataFrame({"unique_id": name, "ds": times, "cutoff": cutoffs, "y": y, "M": y + 2})

    table = tm.correct(pd.concat([rows("a", 0), rows("b", start)]), horizon=4).to_frame()
    assert table.corrected.notna().all()
    assert_allclose(table.corrected.iloc[400:], table.corrected.iloc[:400], atol=0.01)


def test_its_corrector_goes_on_from_the_end():
    result = tm.correct(ACTUAL[:-2], np.column_stack([ACTUAL[:-2], ACTUAL[1:-1]]) + 5, horizon=2)
    assert_allclose(result.corrector.predict(ACTUAL[-2:] + 5)[:, 0], ACTUAL[-2:], atol=0.05)


@pytest.mark.parametrize("actual", [[1.0], [np.nan] * 30, [0.0] * 300, [7.0] * 300])
def test_short_empty_and_constant_histories_give_finite_predictions(actual):
    result = tm.correct(actual, {"a": actual, "b": actual}, period=4, quantiles=(0.1, 0.9))
    assert np.isfinite(result.quantiles).all() and len(result.errors) == 24
    assert_allclose(result.mean[-1], np.nan_to_num(actual[-1]) * (len(actual) > 1 or np.eye(24, 1)))
