import numpy as np
import pandas as pd

import diagnostics
from tests.support import sound


def test_unusable_columns_are_left_out_with_their_reasons():
    n = 300
    frame = sound(n).assign(
        number=np.random.default_rng(0).permutation(n) + 1,
        subject_id=np.arange(n) // 3 + 1000,
        name=[f"person {k}" for k in range(n)],
        remark=[f"text {k // 2}" for k in range(n)],
        same=7,
        seen=pd.date_range("2020-01-01", periods=n),
        written=pd.date_range("2020-01-01", periods=n).astype(str),
        sparse=np.where(np.arange(n) < 30, np.arange(n), np.nan),
        blank=np.nan,
        paid=np.arange(n) % 17,
    )
    result = diagnostics.diagnose(frame, target="y", exclude="event")
    assert result.formula == "y ~ a + b + g + paid"
    assert {name: reason.split(",")[0] for name, reason in result.excluded.items()} == {
        "event": "left out on request",
        "number": "a row number",
        "subject_id": "an identifier",
        "name": "a different text in every row",
        "remark": "text with 150 different values in 300 rows",
        "same": "the same value in every row",
        "seen": "dates",
        "written": "dates",
        "sparse": "mostly empty",
        "blank": "empty",
    }


def test_a_lone_or_short_sequence_is_a_predictor():
    assert diagnostics.diagnose(sound(100)[["y"]].assign(week=range(1, 101)), target="y").formula == "y ~ week"
    assert "dose" in diagnostics.diagnose(sound(20).assign(dose=range(1, 21)), target="y").formula


def test_dropped_rows_are_counted_by_column():
    frame = sound()
    frame.loc[:9, "a"], frame.loc[5:19, "g"], frame.loc[:49, "event"] = np.nan, None, np.nan
    data = diagnostics.diagnose(frame, "y ~ a + g").to_dict()["data"]
    assert (data["rows_read"], data["rows_used"], data["missing"]) == (300, 280, {"a": 10, "g": 15})
