"""Reading the columns of a design, and the message for each kind of bad one."""

import numpy as np
import pandas as pd
import pytest

import bayes_egm as egm
from bayes_egm.data.network import check_network, usable_rows
from bayes_egm.terms.regressors import settled

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.integers(2, size=(60, 4)), columns=list("abcd")).assign(
    age=RNG.uniform(20, 60, 60).round(1),
    site=np.resize(["north", "South", "east"], 60),
    w=RNG.uniform(1, 2, 60),
    stratum=np.arange(60) // 30,
    psu=np.arange(60) % 2,
)


def read(frame=FRAME, **options):
    return check_network(settled(egm.read_table(frame, columns="a,b,c,d", **options)))


def test_terms_are_named_and_centred_and_clusters_nest_in_strata():
    design = read(
        covariates="age", moderators="site", weights="w", strata="stratum", cluster="psu"
    ).design
    assert [term.name for term in design.regressors] == ["site=north", "site=South", "age"]
    np.testing.assert_allclose(design.matrix() @ FRAME.w, 0, atol=1e-9)
    clusters, strata = design.clusters(60)
    assert np.bincount(clusters).tolist() == [15] * 4 and strata.tolist() == [0, 0, 1, 1]


def test_a_file_as_typed_and_a_table_give_the_same_design(tmp_path):
    messy = FRAME.assign(site=FRAME.site.where(FRAME.index > 2, " " + FRAME.site.str.upper()))
    messy.to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    wanted = read(covariates="age,site", weights="w").design
    found = read(tmp_path / "data.csv", covariates="age,site", weights="w").design
    assert found.levels == wanted.levels
    np.testing.assert_allclose(found.matrix(), wanted.matrix())
    table = egm.read_table(
        FRAME, columns="a,b,c,d,site,w", covariates="age", order="north,South,east"
    )
    later = settled(egm.read_table(table, covariates="site", weights="w"))
    assert later.names == tuple("abcd") and later.design.regressors == wanted.regressors


@pytest.mark.parametrize(
    ("values", "terms"),
    [
        (pd.Categorical([1, 2, 10] * 20), ["k=10", "k=2"]),
        (["yes", "yes", "no", "no", "Y", "N"] * 10, ["k=yes"]),
        (["EU", "NA", "AS"] * 20, ["k=EU", "k=NA"]),
        ([1, 2, 3] * 20, ["k"]),
    ],
)
def test_labels_are_told_from_numbers(values, terms):
    table = read(FRAME.assign(k=values), covariates="k")
    assert [term.name for term in table.design.regressors] == terms and table.num_rows == 60
    again = egm.read_table(table, covariates="d")
    assert settled(again).design.regressors[:-1] == table.design.regressors
    assert ("as a quantity" in " ".join(table.notices)) == (terms == ["k"])


def test_a_misspelt_level_is_pointed_out():
    table = read(FRAME.assign(site=[*FRAME.site[:59], "east."]), covariates="site")
    assert "'east.' in column 'site' (1 row)" in table.notices[0]


def test_a_missing_code_among_the_weights_is_dropped_or_pointed_out():
    frame = FRAME.assign(w=FRAME.w.mask(FRAME.index == 5, 9999))
    assert read(frame, weights="w", missing_codes=9999).num_rows == 59
    assert "Check the largest, in row 5" in read(frame, weights="w").notices[0]


def test_rows_with_a_gap_in_the_design_are_counted():
    frame = FRAME.assign(age=FRAME.age.mask(FRAME.index < 3), w=FRAME.w.mask(FRAME.index == 9, 0))
    table = usable_rows(egm.read_table(frame, covariates="age", weights="w"), "keep")
    assert table.dropped == (
        "1 row with a weight of 0",
        "3 rows with a missing value in column 'age'",
    )
    assert table.num_rows == 56


def test_a_cut_off_that_no_row_comes_near_gets_a_notice():
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(1500, 8))).add_prefix("v")
    rows = rows[rows.sum(axis=1) >= 4]
    assert not check_network(egm.read_table(rows, min_total=4)).notices
    assert "Check the cut-off" in check_network(egm.read_table(rows, min_total=2)).notices[0]
