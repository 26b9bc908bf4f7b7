from datetime import date

import numpy as np
import pandas as pd
import pytest

from trustmpc.errors import DataError
from trustmpc.timeline.steps import DAY, HOUR
from trustmpc.timeline.windows import cells, last_wins, window_of

TIMES = pd.date_range("2023-12-01", "2025-01-31", freq="h", unit="us")
MAY_DAY = TIMES.normalize() == "2024-05-01"


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({}, TIMES.hour >= 0),
        ({"months": "Nov-Feb, july"}, TIMES.month.isin([11, 12, 1, 2, 7])),
        ({"months": [6, "8-9"]}, TIMES.month.isin([6, 8, 9])),
        ({"days": "Mon-Fri"}, (TIMES.day_of_week < 5) & ~MAY_DAY),
        ({"days": "Sat-Mon"}, TIMES.day_of_week.isin([5, 6, 0]) | MAY_DAY),
        ({"days": "holiday"}, MAY_DAY),
        ({"hours": "22:00-06:00,13-14"}, TIMES.hour.isin([22, 23, *range(6), 13])),
        ({"hours": "00:00-24:00"}, TIMES.hour >= 0),
        ({"days": "Fri", "hours": "21-00"}, (TIMES.day_of_week == 4) & (TIMES.hour >= 21)),
    ],
)
def test_windows_agree_with_pandas(given, wanted):
    share = window_of(**given).ravel()[cells(TIMES.asi8, HOUR, {date(2024, 5, 1)})].mean(1)
    np.testing.assert_array_equal(share, wanted)


def test_a_later_window_wins_in_its_share_of_a_step():
    winner = last_wins([window_of(hours="00-18"), window_of(hours="06-12")]).ravel()
    assert np.bincount(1 + winner[cells(TIMES.asi8[:1], DAY)][0]).tolist() == [360, 720, 360]


@pytest.mark.parametrize(
    "given",
    [
        *({"months": text} for text in ("Summer", "0-3", "Jan-Feb-Mar", "", [])),
        *({"days": text} for text in ("1-5", "Mon-holidays")),
        *({"hours": text} for text in ("16:00", "4pm-9pm", "07:00-07:00", "22:00-25:00", 7)),
    ],
)
def test_bad_text_is_refused_with_an_example(given):
    with pytest.raises(DataError, match=f"{next(iter(given))} is .*; "):
        window_of(**given)
