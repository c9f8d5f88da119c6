"""Ranges of columns, and reverse-keyed items."""

import numpy as np
import pandas as pd
import pytest

import bayes_egm as egm
from bayes_egm.data.coding import Coding

ITEMS = pd.DataFrame(
    np.random.default_rng(0).integers(1, 6, (60, 5)), columns=["A1", "A2", "A3", "B:1", "B:2"]
)


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ("A1:A3", "A1 A2 A3"),
        ("A3:A2,B:1", "A3 A2 B:1"),
        ("A3 : B:2", "A3 B:1 B:2"),
        (["A1:A1", "A2"], "A1 A2"),
    ],
)
def test_a_range_is_the_columns_between_its_ends(columns, names):
    assert egm.read_table(ITEMS, columns=columns).names == tuple(names.split())


def test_a_wrong_end_is_named_and_a_single_column_is_no_range():
    with pytest.raises(egm.InputError, match="names 'A9'"):
        egm.read_table(ITEMS, columns="A1:A9")
    with pytest.raises(egm.InputError, match="names 'A1:A2'"):
        egm.read_table(ITEMS, cluster="A1:A2")


def test_reversed_items_are_turned_in_later_rows_too():
    rows = ITEMS.assign(A2=ITEMS.A2.replace(2, 1), yes=np.where(ITEMS.A1 > 2, "yes", "no"))
    plain, turned = (egm.read_table(rows, reverse=x) for x in (None, "A1:A2,yes"))
    ends = plain.values.min(axis=0) + plain.values.max(axis=0)
    wanted = np.where([1, 1, 0, 0, 0, 1], ends - plain.values, plain.values)
    np.testing.assert_array_equal(turned.values, wanted)
    later = Coding(turned.names, turned.coding).read(rows[:7])
    np.testing.assert_array_equal(later.values, wanted[:7])


def test_a_measurement_is_not_reversed():
    with pytest.raises(egm.InputError, match="binary and ordinal items"):
        egm.read_table(ITEMS.assign(A1=ITEMS.A1 / 3), reverse="A1")
    with pytest.raises(egm.InputError, match="which comes first"):
        egm.read_table(ITEMS, reverse="A1", threshold=3)
