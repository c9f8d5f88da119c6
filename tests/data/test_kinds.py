"""Recoding and refusals for binary, count and ordinal families."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bayes_egm.data import Table, as_binary, as_counts, as_ordinal, read_table
from bayes_egm.errors import InputError


def table_of(**columns):
    return Table(np.array(list(columns.values()), dtype=float).T, tuple(columns))


def assert_idempotent(recode, table):
    again = recode(table)
    np.testing.assert_array_equal(again.values, table.values)
    assert (again.coding, again.notices) == (table.coding, table.notices)


def test_binary_codes_are_recorded():
    table = as_binary(table_of(a=[0, 1, 1], b=[-1, 1, np.nan], c=[2, 1, 2]))
    np.testing.assert_array_equal(table.values.T, [[0, 1, 1], [0, 1, np.nan], [1, 0, 1]])
    assert table.coding == {"b": {"-1": 0, "1": 1}, "c": {"1": 0, "2": 1}}
    assert_idempotent(as_binary, table)


@pytest.mark.parametrize(("other", "expected"), [([1, 2, 2], 0), ([0, 1, 1], 1), ([-1, 1, 1], 1)])
def test_a_column_of_ones_follows_the_rest_of_the_table(other, expected):
    table = as_binary(table_of(ones=[1, 1, 1], other=other))
    assert table.values[:, 0].tolist() == [expected] * 3
    assert_idempotent(as_binary, table)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [0, 1, 0, 2, 1]}, "'a' has 2 in row 3.*correct it"),
        ({"a": [1, 2, 2, 0, 1, 2]}, "'a' has 0 in row 3"),
        ({"a": [1, 1, 2, 1], "b": [0, 1, 0, 1]}, "'a' has 2 in row 2 and is otherwise 1"),
        ({"a": [1, 1, 1], "b": [0, 1, 0], "c": [1, 2, 2]}, "'a' holds only 1s"),
        ({"a": [1, 2, 3, 4, 5]}, "'a' has 3 in row 2.*--threshold.*ordinal"),
        ({"a": [0, 5, 5, 0]}, "--threshold 5"),
        ({"a": [0, 1, 0.5]}, r"'a' has 0\.5 in row 2"),
    ],
)
def test_values_that_are_not_binary(columns, message):
    with pytest.raises(InputError, match=message):
        as_binary(table_of(**columns))


def test_counts_pass_unchanged():
    table = table_of(a=[0, 100, np.nan])
    assert as_counts(table) is table
    assert as_counts(table_of(a=[0, 150]), largest=150).num_rows == 2


@pytest.mark.parametrize(
    ("value", "remedy"),
    [(-1, "missing_codes="), (2.5, "model counts"), (101, "model counts")],
)
def test_values_that_are_not_counts(value, remedy):
    with pytest.raises(InputError, match=f"'b' has {value} in row 1.*column 'c'") as caught:
        as_counts(table_of(a=[0, 1], b=[3, value], c=[value, 0]))
    assert remedy in str(caught.value)


def test_ordinal_items_start_at_zero_and_keep_their_spacing():
    table = as_ordinal(table_of(a=[1, 2, 4, np.nan], b=[0, 1, 0, 1], c=[-1, 0, 1, 1]))
    np.testing.assert_array_equal(table.values.T, [[0, 1, 3, np.nan], [0, 1, 0, 1], [0, 1, 2, 2]])
    assert table.coding["a"] == {"1": 0, "2": 1, "3": 2, "4": 3}
    assert "Nobody chose 3 in column 'a'" in table.notices[0]
    assert_idempotent(as_ordinal, table)


def test_a_shift_is_recorded_by_label():
    table = as_ordinal(read_table(pd.DataFrame({"a": ["b", "g", "c"]}), order="a,b,c,d,e,f,g"))
    assert table.values[:, 0].tolist() == [0, 5, 1]
    assert table.coding["a"] == {"b": 0, "c": 1, "d": 2, "e": 3, "f": 4, "g": 5}
    assert "'d' in column 'a'" in table.notices[0]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, 2, 99, 3], "'a' has 99 in row 2.*missing-codes=99"),
        ([1, 5, 9, 3, 4, 2], "'a' has 9 in row 2.*missing-codes=9"),
        ([1, -9, 2, 3], "missing-codes=-9"),
        ([1, 2, 1e12], "in row 2, far from"),
        ([1, 2.5], r"'a' has 2\.5 in row 1"),
        (list(range(18, 60)), "from 18 to 59.*at most 21 categories"),
    ],
)
def test_values_that_are_not_ordinal(column, message):
    with pytest.raises(InputError, match=message):
        as_ordinal(table_of(a=column))


def test_other_items_vouch_for_a_wide_scale():
    table = as_ordinal(table_of(a=[0, 1, 0, 1, 8, 0], b=[3, 4, 5, 6, 7, 8]))
    assert table.values[4].tolist() == [8, 4]
    assert_idempotent(as_ordinal, table)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(arrays(int, (6, 3), elements=st.integers(0, 3)), arrays(int, 3, elements=st.integers(-5, 5)))
def test_where_a_scale_starts_does_not_matter(scores, starts):
    table = as_ordinal(Table(scores + starts, ("a", "b", "c")))
    np.testing.assert_array_equal(table.values, scores - scores.min(axis=0))
    for j, name in enumerate(table.names):
        for old, new in zip(scores[:, j] + starts[j], table.values[:, j], strict=True):
            assert table.coding.get(name, {str(old): old})[str(old)] == new
    assert_idempotent(as_ordinal, table)
