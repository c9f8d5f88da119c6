"""Reading the columns of a design, and the message for each kind of bad one."""

import jax
import numpy as np
import numpyro
import pandas as pd
import pytest

import bayes_egm as egm
from bayes_egm.binding.model_file import load_model
from bayes_egm.binding.target import Target
from bayes_egm.data.network import check_network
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
    assert ("straight-line" in " ".join(table.notices)) == (terms == ["k"])


def test_a_misspelt_level_is_pointed_out():
    table = read(FRAME.assign(site=[*FRAME.site[:59], "east."]), covariates="site")
    assert "'east.' in column 'site' (1 row)" in table.notices[0]


def test_a_missing_code_among_the_weights_is_dropped_or_pointed_out():
    frame = FRAME.assign(w=FRAME.w.mask(FRAME.index == 5, 9999))
    assert read(frame, weights="w", missing_codes=9999).num_rows == 59
    assert "Check the largest, in row 5" in read(frame, weights="w").notices[0]


def test_rows_with_a_gap_in_the_design_are_counted():
    frame = FRAME.assign(age=FRAME.age.mask(FRAME.index < 3), w=FRAME.w.mask(FRAME.index == 9, 0))
    table = read(frame, covariates="age", weights="w")
    assert table.num_rows == 56 and "Dropped 3 rows with a gap in column 'age'" in table.notices[0]
    assert "Dropped 1 row with a weight of 0" in table.notices[1]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"covariates": "agee"}, "Did you mean 'age'"),
        ({}, {"weights": "W"}, "Did you mean 'w'"),
        ({"k": 3}, {"covariates": "k"}, "'k' is '3' in all 60 rows"),
        ({"days": FRAME.age * 365}, {"covariates": "age,days"}, "'days' is collinear with 'age'"),
        ({}, {"covariates": "stratum", "group": "stratum"}, "constant within group '0'"),
        ({"id": np.arange(60) + 100}, {"covariates": "id"}, "looks like an ID"),
        ({"who": [f"p{i}" for i in range(60)]}, {"covariates": "who"}, "looks like an ID"),
        ({"age": [*FRAME.age[:59], "old"]}, {"covariates": "age"}, "'old' in row 59"),
        ({"age": np.nan}, {"covariates": "age"}, "'age' is empty"),
        ({"w": FRAME.w - 1.5}, {"weights": "w"}, "negative weight"),
        (
            {"psu": FRAME.psu * FRAME.stratum},
            {"strata": "stratum", "cluster": "psu"},
            "stratum '0'",
        ),
        ({"psu": 1}, {"cluster": "psu"}, "single cluster"),
        ({}, {"cluster": "site", "covariates": "site"}, "all lie in one cluster"),
        (
            {"psu": (FRAME.index - 29).map(lambda x: max(x, 0))},
            {"cluster": "psu", "group": "stratum"},
            "'stratum' is '0'",
        ),
        ({"psu": 1e17 + FRAME.index.to_numpy()}, {"cluster": "psu"}, "lost its last digits"),
        ({}, {"min_total": 2}, r"could not have been admitted: row \d+ sums to [01]\."),
        ({}, {"min_total": "many"}, "Give a number"),
    ],
)
def test_a_bad_design_gets_one_message(changes, options, message):
    with pytest.raises(egm.InputError, match=message):
        read(FRAME.assign(**changes), **options)


def by_hand(data):
    theta = numpyro.sample("t", numpyro.distributions.Normal().expand((4, 4)).to_event(2))
    numpyro.sample("x", egm.Ising(theta), obs=data.values)


def rolled_rows(data):
    rows = np.roll(data.values, 1, axis=0)
    numpyro.sample("x", egm.Ising(egm.priors.normal("theta", data)), obs=rows)


def test_rows_that_a_model_picks_keep_their_design():
    def picked(data):
        rows = data.values[data.column("age").argsort()[:20]]
        numpyro.sample("x", egm.Ising(egm.priors.normal("theta", data)), obs=rows)

    with jax.enable_x64():
        table = egm.read_table(FRAME, columns="a,b,c,d", covariates="age")
        site = Target(load_model(picked), table).site("x")
    assert list(site.design.columns["age"]) == sorted(FRAME["age"])[:20]
    np.testing.assert_array_equal(site.values, FRAME.loc[site.labels, list("abcd")])


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (lambda t: egm.sample("rbm", t), {"covariates": "age"}, "hidden units"),
        (lambda t: egm.fit_boltzmann("rbm", t, hidden=2), {"weights": "w"}, "hidden units"),
        (lambda t: egm.sample("poisson", t), {"moderators": "age"}, "above zero"),
        (lambda t: egm.sample("ising", t, likelihood="ratio-log"), {"weights": "w"}, "share θ"),
        (lambda t: egm.sample("ising", t, likelihood="diagonal"), {"min_total": 0}, "min_total="),
        (lambda t: egm.bind("ising", t), {"weights": "w"}, "Use `sample`"),
        (lambda t: egm.sample(by_hand, t), {"covariates": "age"}, "with_covariates"),
        (lambda t: egm.sample(rolled_rows, t), {"covariates": "age"}, "rows are unknown"),
    ],
)
def test_what_would_ignore_the_design_is_refused(call, options, message):
    with pytest.raises(egm.InputError, match=message):
        call(egm.read_table(FRAME, columns="a,b,c,d", **options))


def test_the_notices_recommend_the_flag_and_end_once_it_is_given():
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(1500, 8))).add_prefix("v")
    rows = rows[rows.sum(axis=1) >= 4]
    assert "--min-total 4" in check_network(egm.read_table(rows)).notices[0]
    assert not check_network(egm.read_table(rows, min_total=4)).notices
    assert "Check the cut-off" in check_network(egm.read_table(rows, min_total=2)).notices[0]
    waves = FRAME[["a", "b"]].assign(id=np.arange(60) // 2)
    assert "--cluster 'id'" in egm.read_table(waves).notices[-1]
    assert not egm.read_table(waves, cluster="id").notices
