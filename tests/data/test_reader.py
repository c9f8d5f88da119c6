"""DataFrames, arrays and the options of read_table."""

import argparse
import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import bayes_egm as egm
from bayes_egm.cli.table_flags import add_table_flags, read_with_flags
from bayes_egm.data import (
    Table,
    as_binary,
    read_table,
)
from bayes_egm.errors import InputError

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)
SPELLINGS = [
    ("0", "1"),
    ("-1", "+1"),
    ("1", "2"),
    ("no", "yes"),
    ("N", "y"),
    ("FALSE", "True"),
    ("0.0", " 1.0"),
]


@quick
@given(st.data())
def test_spelling_and_column_order_do_not_matter(tmp_path_factory, data):
    p = data.draw(st.integers(2, 5))
    drawn = data.draw(arrays(int, (6, p), elements=st.sampled_from([0, 1, -1])))
    bits = np.vstack([drawn, np.tile([[0], [1], [0], [1]], (1, p))])
    bits[(bits < 0).all(axis=1)] = 0
    frame = pd.DataFrame(
        {
            f"q{j}": np.array([*data.draw(st.sampled_from(SPELLINGS)), "NA"])[bits[:, j]]
            for j in data.draw(st.permutations(range(p)))
        }
    )
    path = tmp_path_factory.getbasetemp() / "spellings.csv"
    frame.to_csv(path, index=False, sep=data.draw(st.sampled_from(",;\t")))
    for source in (frame, path):
        table = as_binary(read_table(source, columns=[f"q{j}" for j in range(p)]))
        np.testing.assert_array_equal(table.values, np.where(bits < 0, np.nan, bits))


@quick
@given(arrays(float, (5, 2), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_real_numbers_survive_a_file_exactly(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "reals.csv"
    pd.DataFrame(values, columns=["a", "b"]).to_csv(path, index=False)
    np.testing.assert_array_equal(read_table(path).values, values)


@pytest.mark.parametrize(
    "column",
    [
        pd.array([True, None, False], dtype="boolean"),
        pd.array([1, None, 0], dtype="Int8"),
        pd.array([1, None, 0], dtype="Float32"),
        pd.array([1, None, 0], dtype="int64[pyarrow]"),
        pd.array(["Yes", None, "no "], dtype="string"),
        pd.Categorical(["y", None, "n"]),
        pd.Categorical([1, None, 0]),
        pd.Categorical(["yes", None, "no"], categories=["yes", "no"], ordered=True),
        pd.Categorical(["high", None, "low"], categories=["low", "high"], ordered=True),
        np.array([True, np.nan, False], dtype=object),
        np.array([1, pd.NA, "0"], dtype=object),
    ],
    ids=lambda column: str(column.dtype),
)
def test_column_types(column):
    table = read_table(pd.DataFrame({"a": column, "b": [False, True, True]}))
    np.testing.assert_array_equal(table.values, [[1, 0], [np.nan, 1], [0, 1]])
    assert json.loads(json.dumps(table.coding)) == table.coding


@pytest.mark.parametrize("make", [np.array, jnp.array, list, lambda x: np.array(x, dtype=bool)])
def test_arrays(make):
    table = read_table(make([[0, 1], [1, 1]]))
    assert table.names == ("x1", "x2")
    assert table.values.dtype == np.float64
    np.testing.assert_array_equal(table.values, [[0, 1], [1, 1]])


def test_a_mask_marks_gaps():
    table = read_table(np.ma.masked_equal([[0, 9], [1, 1]], 9))
    np.testing.assert_array_equal(table.values, [[0, np.nan], [1, 1]])


def test_one_column_of_reals_is_allowed():
    assert read_table(np.array([0.5, -2.25])).values.tolist() == [[0.5], [-2.25]]
    assert read_table(pd.Series(np.arange(20), name="t")).names == ("t",)


def test_a_table_passes_through():
    table = Table(np.eye(2), ("a", "b"))
    assert read_table(table) is table


def test_the_source_is_neither_changed_nor_shared():
    values = np.array([[1.0, 99], [2, 1]])
    table = read_table(values, missing_codes=99)
    table.values[:] = 0
    assert values.tolist() == [[1, 99], [2, 1]]


@pytest.mark.parametrize("source", [None, 3, np.zeros((2, 2, 2)), [[1, 2], [3]]])
def test_things_that_are_not_tables(source):
    with pytest.raises(InputError, match="not a table"):
        read_table(source)


def test_a_typo_is_named_by_its_index_label():
    frame = pd.DataFrame({"a": ["y", "n", "yess"]}, index=["Ann", "Bo", "Cy"])
    with pytest.raises(InputError, match=r"'a' has 'yess' in row 'Cy'.*not yes or no"):
        read_table(frame)


def test_a_common_third_answer_is_an_error_not_a_skip():
    frame = pd.DataFrame({"a": ["unsure"] * 5 + ["y", "n"], "b": 0})
    with pytest.raises(InputError, match=r"'unsure' in row 0 .*missing_codes="):
        read_table(frame)
    assert np.isnan(read_table(frame, missing_codes="Unsure").values).sum() == 5


LIKERT = pd.DataFrame({"a": ["Often", "never", "often"], "b": ["never", "never", "sometimes"]})


def test_ordered_labels_need_an_order():
    with pytest.raises(InputError, match="order="):
        read_table(LIKERT)
    table = read_table(LIKERT, order=["never", "sometimes", "often"])
    assert table.values.tolist() == [[2, 0], [0, 0], [2, 1]]
    assert table.coding["b"] == {"never": 0, "sometimes": 1, "often": 2}
    with pytest.raises(InputError, match=r"'b' has 'sometimes' in row 2.*order="):
        read_table(LIKERT, order="never,often")
    with pytest.raises(InputError, match="different labels"):
        read_table(LIKERT, order="never,often,Never")


def test_several_scales_and_numbers_among_labels():
    frame = LIKERT.assign(c=["0", "3+", "1-2"], d=[0, 1, 1])
    table = read_table(frame, order=[["never", "sometimes", "often"], ["0", "1-2", "3+"]])
    assert table.values[:, 2:].tolist() == [[0, 0], [2, 1], [1, 1]]


def test_a_missing_code_takes_no_place_on_an_ordered_scale():
    column = pd.Categorical(["low", "skip", "high"], ["low", "skip", "high"], ordered=True)
    table = read_table(pd.DataFrame({"a": column}), missing_codes=["skip"])
    np.testing.assert_array_equal(table.values[:, 0], [0, np.nan, 1])


def test_a_threshold_comes_after_missing_codes_and_spares_yes_no():
    frame = pd.DataFrame({"a": [2, 3, 99, 5], "b": ["y", "n", "y", "n"]})
    table = read_table(frame, threshold=3, missing_codes="99.0")
    np.testing.assert_array_equal(table.values, [[0, 1], [1, 0], [np.nan, 1], [1, 0]])
    assert table.describe_coding()[0] == "Coded 'below 3' as 0, '3 or more' as 1 in column 'a'."
    assert table.notices == ()
    with pytest.raises(InputError, match="threshold="):
        read_table(frame, threshold=float("nan"))


def test_a_threshold_is_met_in_single_precision():
    values = np.array([0.69999, 0.7, 0.9], dtype=np.float32)
    assert read_table(values, threshold=0.7).values[:, 0].tolist() == [0, 1, 1]
    assert read_table([1, 2], threshold=1 + 1e-9).values[:, 0].tolist() == [0, 1]


def test_a_threshold_on_labels_is_recorded_by_label():
    table = read_table(LIKERT, order="never,sometimes,often", threshold=1)
    assert table.coding["b"] == {"never": 0, "sometimes": 1, "often": 1}


@pytest.mark.parametrize(("code", "threshold"), [(99, None), (-9, None), (9, 3)])
def test_an_undeclared_missing_code_gets_a_notice(code, threshold):
    (notice,) = read_table(pd.DataFrame({"a": [1, 5, code, 2]}), threshold=threshold).notices
    assert f"{code} in column 'a' (row 2)" in notice


PEOPLE = pd.DataFrame(
    {
        "serial": np.random.default_rng(0).permutation(12) + 1,
        "userId": np.arange(12) ** 2 % 157,
        "seen": pd.date_range("2024-01-01", periods=12),
        "sex": ["f", "m", "m"] * 4,
        "party_id": [1, 2, 3] * 4,
        "a, b": [0, 1] * 6,
        "valid": np.random.default_rng(0).permutation(12) * 7,
    }
)


def test_identifiers_and_text_are_skipped_but_lookalikes_are_kept():
    table = read_table(PEOPLE)
    assert table.names == ("party_id", "a, b", "valid")
    for name in ("serial", "userId", "seen", "sex"):
        assert repr(name) in " ".join(table.notices)
        with pytest.raises(InputError, match=f"'{name}' cannot be modelled.*columns="):
            read_table(PEOPLE, columns=[name, "valid"])


def test_columns_and_exclude():
    assert read_table(PEOPLE, columns='valid,"a, b"').names == ("valid", "a, b")
    assert read_table(PEOPLE, exclude="a, b").names == ("party_id", "valid")
    assert read_table(PEOPLE, exclude=["serial", "userId", "seen", "sex"]).notices == ()
    with pytest.raises(InputError, match=r"--exclude names 'Valid'.*Did you mean 'valid'"):
        read_table(PEOPLE, exclude="Valid")


def test_groups():
    table = read_table(PEOPLE, group="sex", columns=["a, b", "sex"])
    assert table.names == ("a, b",)
    groups = table.by_group()
    assert {name: part.num_rows for name, part in groups.items()} == {"f": 4, "m": 8}
    assert list(groups["f"].rows) == [0, 3, 6, 9]


def test_rows_without_a_group_are_dropped_with_a_count():
    table = read_table(PEOPLE, group="party_id", columns="a, b", missing_codes=3)
    assert list(table.by_group()) == ["1", "2"]
    assert "Dropped 4 rows with no group in column 'party_id'" in table.notices[0]


def test_every_flag_reaches_the_reader(tmp_path):
    path = tmp_path / "data.txt"
    text = "1:2:3:4:5\né:lo:-9:0:bad\nb:hi:1:0:good\n"
    path.write_text(text, encoding="latin-1")
    parser = argparse.ArgumentParser()
    add_table_flags(parser)
    flags = (
        "--columns 3,2 --columns 4,5 --exclude 4 --missing-codes=-9,99 --order lo,hi "
        "--order bad,good --threshold 1 --group 1 --encoding latin-1 --header --separator :"
    )
    table = read_with_flags(path, parser.parse_args(flags.split()))
    assert table.names == ("3", "2", "5")
    np.testing.assert_array_equal(table.values, [[np.nan, 0, 0], [1, 1, 1]])
    assert list(table.groups) == ["é", "b"]
    assert "1 or more" in table.coding["3"]
    with pytest.raises(InputError, match="sheet="):
        read_with_flags(path, parser.parse_args(["--sheet", "A"]))


def test_the_verbs_take_the_options_for_reading_unless_the_table_was_read():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (60, 3)), columns=list("abc"))
    assert egm.fit("ising", frame, columns="c,a", threshold=2).names == ("c", "a")
    with pytest.raises(InputError, match="read already"):
        egm.sample("ordinal", read_table(frame), exclude="b")
