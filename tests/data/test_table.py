"""Picking rows, and describing a table."""

import numpy as np
import pytest

from bayes_egm.data import Table
from bayes_egm.errors import InputError

GAPPY = Table(
    np.array([[0, 1], [np.nan, 1], [np.nan, np.nan], [1, 0]]),
    ("a", "b"),
    groups=np.array(["u", "u", "v", "v"]),
)


def test_dropping_rows_is_counted_and_keeps_rows_and_groups_aligned():
    complete = GAPPY.drop_incomplete()
    assert (list(complete.rows), list(complete.groups)) == ([0, 3], ["u", "v"])
    assert complete.notices == (
        "Dropped 2 rows with a missing value (the first is row 1); 2 of 4 remain.",
    )
    assert complete.drop_incomplete() is complete
    assert list(GAPPY.drop_empty_rows().rows) == [0, 1, 3]
    assert "Dropped 1 row with no values" in GAPPY.drop_empty_rows().notices[0]


def test_too_few_rows_left_names_the_columns_to_blame():
    with pytest.raises(InputError, match=r"leaves 1 of 3.*'a' \(2\) and 'b' \(1\).*exclude="):
        GAPPY.select_rows([0, 1, 2]).drop_incomplete()


def test_rows_are_picked_by_mask_or_position():
    assert list(GAPPY.select_rows([3, 0]).rows) == [3, 0]
    assert list(GAPPY.select_rows([False, True, False, True]).rows) == [1, 3]
    assert GAPPY.select_rows([]).num_rows == 0


def test_groups_must_have_been_named():
    with pytest.raises(InputError, match="group="):
        Table(np.eye(2), ("a", "b")).by_group()


def test_names_must_fit_the_values():
    with pytest.raises(InputError, match="1 name"):
        Table(np.eye(2), ("a",))


def test_columns_that_share_a_mapping_are_described_together():
    coding = {"a": {"y": 1, "n": 0}, "b": {"1": 0, "2": 1}, "c": {"n": 0, "y": 1}}
    assert Table(np.eye(3), ("a", "b", "c"), coding).describe_coding() == [
        "Coded 'n' as 0, 'y' as 1 in columns 'a' and 'c'.",
        "Coded '1' as 0, '2' as 1 in column 'b'.",
    ]
