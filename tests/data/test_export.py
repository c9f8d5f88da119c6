"""Output tables keep text as text."""

import csv

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_egm.data import read_table, write_csv


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame(
        {
            "=name": ["=1+1", "+a", "-b", "@c", " =d", "\r=e", "睡眠 $x$ <script>"],
            "mean": -0.5,
            "mixed": [-1, "-1", None, 2, 2, 2, 2],
            "kind": pd.Categorical(["=a"] * 7),
        }
    )
    before = frame.copy()
    write_csv(frame, tmp_path / "out.csv")
    with open(tmp_path / "out.csv", encoding="utf-8", newline="") as file:
        names, means, mixed, kinds = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", "'=1+1", "'+a", "'-b", "'@c", "' =d", "'\n=e", "睡眠 $x$ <script>")
    assert (means[1], mixed[1:4], kinds[1]) == ("-0.5", ("-1", "'-1", ""), "'=a")
    pd.testing.assert_frame_equal(frame, before)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("=+-@'\",;|$<é睡", max_size=3), min_size=2, max_size=4, unique=True))
def test_names_read_back_as_they_were(tmp_path_factory, starts):
    names = tuple(f"{start}q" for start in starts)
    values = np.eye(4, len(names), dtype=int)
    path = tmp_path_factory.getbasetemp() / "names.csv"
    write_csv(pd.DataFrame(values, columns=names), path)
    table = read_table(path)
    assert table.names == names
    np.testing.assert_array_equal(table.values, values)
