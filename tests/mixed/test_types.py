"""How columns get their types, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from naive_mixed import survey

import bayes_egm as egm
from bayes_egm.data import as_mixed

FRAME = survey(300).drop(columns="visits")
RNG = np.random.default_rng(0)
AGES = RNG.integers(18, 80, 300)


def typed(frame, **options):
    return as_mixed(egm.read_table(frame, **{"nominal": ()} | options))


def test_values_settle_a_type_where_they_can():
    sexes, often = RNG.choice(["F", "M", "m "], 300), RNG.choice(["never", "often", "always"], 300)
    frame = FRAME.assign(sex=sexes, often=often, note=[f"row {i}" for i in range(300)])
    table = typed(frame, order="never,often,always")
    kinds = ["binary", "continuous", "nominal", "ordinal", "continuous", "binary", "ordinal"]
    assert list(table.kinds.values()) == kinds
    assert table.coding["work"] == {"employed": 0, "retired": 1, "student": 2}
    assert "Type continuous: 'weight' and 'sugar'." in table.describe()
    assert "Skipped column 'note'" in table.describe()[0]
    assert np.array_equal(as_mixed(table).values, table.values)


def test_flags_go_before_values_and_before_other_flags():
    frame = pd.DataFrame({"age": np.arange(300), "site": np.resize([10, 20, 70], 300)})
    frame = frame.assign(mood=FRAME.mood, seen=FRAME.mood * 3)
    table = typed(frame, continuous="age", nominal="site", counts="seen", threshold=2)
    assert list(table.kinds.values()) == ["continuous", "nominal", "binary", "count"]
    assert table.coding["site"] == {"10": 0, "20": 1, "70": 2}
    assert table.values[:, 0].max() == 299 and table.values[:, 3].max() == 9


def test_a_nominal_covariate_is_read_as_labels():
    table = egm.read_table(FRAME, covariates="mood", nominal="mood")
    assert table.design.columns["mood"].dtype == object and "mood" not in table.kinds


def test_other_models_skip_labels_as_before_and_point_here():
    table = egm.read_table(FRAME)
    assert "work" not in table.names and "--nominal for the model mixed" in table.notices[0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"age": AGES}, {}, "'age' holds .* whole numbers from 18 to 79.*--continuous age"),
        (
            {"town": [f"t{i // 2}" for i in range(300)]},
            {"nominal": "town"},
            "150 levels.*limit is 30",
        ),
        ({"age": AGES}, {"nominal": "age"}, "levels, and the limit is 30"),
        ({"work": ["studnet", *FRAME.work[1:]]}, {}, "Only row 0 has the level 'studnet'"),
        ({"pounds": (FRAME.weight * 2.2).round(2)}, {}, "collinear with '(weight|pounds)'"),
        ({"total": FRAME.weight + 10 * FRAME.sugar}, {}, "is collinear with '.*' and '"),
        ({"score": FRAME.mood * 0.7 + (FRAME.work == "student")}, {}, "with 'work' and 'mood'"),
        ({"n": [-2, *AGES[1:]]}, {"counts": "n"}, "-2 in row 0, but a count cannot be negative"),
        ({"n": [2.5, *AGES[1:]]}, {"counts": "n"}, "2.5 in row 0, but a count is a whole number"),
        (
            {"sugar": [512.0, *FRAME.sugar[1:]]},
            {},
            "512 in row 0, which holds 100% of its variance",
        ),
        ({"mood": [2.5, *FRAME.mood[1:]]}, {}, "would be ordinal but for 1 cell, such as 2.5"),
        ({"ill": [2, *AGES[1:] % 2]}, {}, "would be binary but for 1 cell"),
        ({"aspect": np.resize(["yes", "no", "maybe"], 300)}, {}, "name it with --nominal"),
        ({}, {"continuous": "work"}, "'work' was given the type continuous, but it holds labels"),
        ({}, {"counts": "mood", "nominal": "mood"}, "two types"),
        ({}, {"continuous": "wieght"}, "Did you mean 'weight'"),
    ],
)
def test_bad_input_gets_one_message(change, options, message):
    with pytest.raises(egm.InputError, match=message):
        typed(FRAME.assign(**change), **options)


def test_collinear_columns_are_found_among_gaps_and_near_ones_are_named():
    rows = pd.DataFrame(RNG.normal(size=(40, 30))).mask(RNG.random((40, 30)) < 0.3)
    with pytest.raises(egm.InputError, match="collinear"):
        typed(rows.assign(copy=3 * rows[7] + 1))
    near = typed(FRAME.assign(again=FRAME.weight + RNG.normal(size=300)))
    assert "nearly determined" in near.notices[0]


@pytest.mark.parametrize(
    ("family", "frame", "options", "message"),
    [
        ("ising", FRAME[["smokes", "weight"]], {}, "counts or mixed"),
        ("ordinal", FRAME[["mood", "weight"]], {}, "use the model mixed"),
        ("ordinal", FRAME[["mood"]].assign(age=AGES), {}, "The model mixed takes"),
        ("ordinal", FRAME[["mood", "work"]], {"nominal": "work"}, "Use the model mixed"),
        ("poisson", FRAME[["mood"]].assign(n=AGES + 100), {}, "The model counts takes larger"),
        ("mixed", FRAME, {"min_total": -99}, "cut-off on a sum score"),
    ],
)
def test_a_model_that_does_not_suit_says_so(family, frame, options, message):
    with pytest.raises(egm.InputError, match=message):
        egm.fit(family, frame, **options)


def test_an_unordered_categorical_of_numbers_is_nominal():
    assert typed(FRAME.astype({"mood": "category"})).kinds["mood"] == "nominal"
