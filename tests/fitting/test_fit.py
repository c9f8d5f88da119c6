"""Estimates and standard errors against the likelihood written out naively."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import CASES, ising
from scipy.optimize import linprog

import bayes_egm as egm
from bayes_egm.fitting import ContrastiveDivergence, Diagonal, Persistent, fit
from bayes_egm.model.rows import Rows
from bayes_egm.optimisers.information import empty_triangles


def rows_of(case, num_rows, seed=0, scale=0.4):
    return case.enumerate(case.theta(seed, scale)).draw(num_rows, seed)


def naive_likelihood(case, theta, rows):
    """The mean log-likelihood, its gradient and the observed information of all rows."""
    model = case.enumerate(theta)
    distinct, counts = np.unique(np.nan_to_num(rows, nan=99), axis=0, return_counts=True)
    agree = ((model.states[None] == distinct[:, None]) | (distinct == 99)[:, None]).all(axis=2)
    chances = agree @ model.mass
    given_row = agree * model.mass / chances[:, None]
    means = given_row @ model.statistics
    second = model.statistics.T @ (model.statistics * (counts @ given_row)[:, None])
    information = len(rows) * model.covariance - second + means.T @ (means * counts[:, None])
    shares = counts / len(rows)
    return shares @ np.log(chances), shares @ means - model.mean, information


def with_gaps(rows, share=0.2):
    rows = np.where(np.random.default_rng(5).random(rows.shape) < share, np.nan, rows)
    return rows[~np.isnan(rows).all(axis=1)]


@pytest.mark.parametrize(("name", "gaps"), [*((name, 0) for name in CASES), ("ising", 0.2)])
def test_the_exact_fit_solves_the_likelihood_equations(name, gaps):
    case = CASES[name]
    rows = with_gaps(rows_of(case, 600 if gaps else 3000), gaps)
    result = fit(case.family, rows)
    value, gradient, information = naive_likelihood(case, result.theta, rows)
    free = np.isfinite(result.standard_errors.flatten())
    assert result.ok
    assert result.log_likelihood == pytest.approx(value, abs=1e-8)
    assert free.sum() >= 5
    np.testing.assert_allclose(gradient[free], 0, atol=1e-6)
    expected = np.sqrt(np.linalg.inv(information[np.ix_(free, free)]).diagonal())
    np.testing.assert_allclose(result.standard_errors.flatten()[free], expected, rtol=1e-3)
    assert any("missing at random" in notice for notice in result.notices) == bool(gaps)


@pytest.mark.parametrize(
    ("name", "method", "gaps"),
    [
        ("ising", Persistent(), 0),
        ("ising", Persistent(), 0.2),
        ("ising", Diagonal(), 0),
        ("poisson", Diagonal(num_draws=1000, step_size=0.05), 0),
    ],
)
def test_simulated_fits_find_the_exact_maximum(name, method, gaps):
    case = CASES[name]
    rows = with_gaps(rows_of(case, 600), gaps)
    exact, found = fit(case.family, rows), fit(case.family, rows, method=method, enumeration=False)
    errors = exact.standard_errors.flatten()
    free = np.isfinite(errors)
    assert found.ok
    assert (np.abs(found.theta.flatten() - exact.theta.flatten())[free] < 0.25 * errors[free]).all()
    np.testing.assert_allclose(found.standard_errors.flatten()[free], errors[free], rtol=0.1)
    assert abs(found.log_likelihood - exact.log_likelihood) < 4 * found.log_likelihood_error + 1e-3


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0.002, 0.1))
def test_the_penalised_fit_meets_its_optimality_conditions(seed, l1):
    case = ising(4)
    rows = rows_of(case, 300, seed)
    result = fit("ising", rows, l1=l1)
    gradient, pairs = naive_likelihood(case, result.theta, rows)[1], result.theta.pairs
    np.testing.assert_allclose(gradient[:4], 0, atol=1e-6)
    np.testing.assert_allclose(gradient[4:][pairs != 0], l1 * np.sign(pairs[pairs != 0]), atol=1e-6)
    assert (np.abs(gradient[4:][pairs == 0]) <= l1 + 1e-6).all()
    assert result.edges.se.isna().all()


def test_the_simulated_penalised_fit_has_the_same_exact_zeros():
    rows = rows_of(ising(4), 600)
    exact, found = (fit("ising", rows, l1=0.04, enumeration=flag) for flag in (True, False))
    assert 0 < np.count_nonzero(exact.theta.pairs) < 6
    np.testing.assert_array_equal(found.theta.pairs == 0, exact.theta.pairs == 0)
    np.testing.assert_allclose(found.theta.pairs, exact.theta.pairs, atol=0.02)


def test_poisson_edges_stay_at_or_below_zero_and_the_next_family_is_named():
    rng = np.random.default_rng(0)
    result = fit("poisson", rng.poisson(1, (300, 1)) + rng.poisson(0.5, (300, 3)))
    assert (result.theta.pairs == 0).all()
    assert any("truncated_poisson" in notice for notice in result.notices)


@pytest.mark.parametrize("enumeration", [True, False])
def test_an_empty_cell_is_named_and_has_no_estimate(enumeration):
    rows = rows_of(ising(4), 600)
    rows = pd.DataFrame(rows[rows[:, 0] * rows[:, 2] == 0], columns=list("abcd"))
    with pytest.warns(egm.UntrustedResultWarning, match="1 edge: 'a'–'c'.*--l1 cv"):
        result = fit("ising", rows, enumeration=enumeration)
    assert result.edges.estimate.isna().tolist() == [False, True, False, False, False, False]
    assert result.edges.estimate.abs().max() < 2
    assert fit("ising", rows, l1=0.01).ok


@pytest.mark.filterwarnings("ignore::bayes_egm.UntrustedResultWarning")
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(10, 30))
def test_a_fit_is_refused_exactly_when_no_finite_maximum_exists(seed, num_rows):
    case = ising(4)
    rows, states = rows_of(case, num_rows, seed, 0.2), case.enumerate(case.theta(0)).statistics
    rows[:2] = [[0, 0, 0, 0], [1, 1, 1, 1]]
    mean = np.mean([case.statistics(row) for row in rows], axis=0)
    # The maximum is finite if weights that are all positive give the data's mean.
    interior = linprog(
        np.zeros(16), A_eq=np.vstack([states.T, np.ones(16)]), b_eq=[*mean, 1], bounds=(1e-4, 1)
    )
    assert fit("ising", rows).ok == interior.success


@pytest.mark.parametrize("pattern", [(0, 0, 0), (0, 1, 0)])
def test_an_empty_triangle_is_found_from_the_counts_of_pairs(pattern):
    rows = rows_of(ising(4), 600)
    rows = rows[(rows[:, :3] != pattern).sum(axis=1) % 3 > 0]
    with pytest.warns(egm.UntrustedResultWarning, match="3 edges"):
        blank = fit("ising", rows, assume="no-cut-off").edges.estimate.isna()
    found = empty_triangles(Rows.from_values(ising(4).space, rows))
    assert found.tolist() == blank.tolist() == [True, True, False, True, False, False]


def test_an_infinite_node_term_is_left_blank_under_a_penalty_too():
    case = CASES["blume_capel"]
    rows = rows_of(case, 600)
    with pytest.warns(egm.UntrustedResultWarning, match="node term of column 'x2'"):
        result = fit(case.family, rows[rows[:, 1] != 0], l1=0.01)
    assert np.argwhere(np.isnan(result.theta.nodes)).tolist() == [[1, 1]]


def test_the_diagonal_method_stops_when_its_weights_collapse():
    rng = np.random.default_rng(0)
    rows = rng.random((200, 12)) < np.where(rng.random((200, 1)) < 0.5, 0.2, 0.8)
    with pytest.warns(egm.UntrustedResultWarning, match="weights collapsed"):
        assert not fit("ising", rows, method=Diagonal(num_draws=100)).ok


def test_dropping_gaps_fits_the_complete_rows():
    rows = with_gaps(rows_of(ising(4), 600))
    dropped = fit("ising", rows, missing="drop")
    complete = fit("ising", rows[~np.isnan(rows).any(axis=1)])
    assert dropped.num_rows == complete.num_rows < len(rows)
    np.testing.assert_allclose(dropped.theta.pairs, complete.theta.pairs)


def test_test_rows_are_matched_by_name_and_keep_the_training_coding():
    case = CASES["ordinal"]
    rows = pd.DataFrame(rows_of(case, 3000) + 1, columns=list("abc"))
    test = rows[rows.a > 1].head(50)
    result = fit("ordinal", rows, test=test[["c", "a", "b"]])
    expected = naive_likelihood(case, result.theta, test.to_numpy() - 1)[0]
    assert result.test_log_likelihood == pytest.approx(expected)
    assert result.log_prob(test).mean() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("family", "cell", "options", "message"),
    [
        ("poisson", -1, {}, "Column 'x2' has -1.*missing_codes="),
        ("poisson", 0.5, {}, "Column 'x2' has 0.5.*whole number"),
        ("truncated_poisson", 5000, {}, r"Column 'x2' has 5000.*missing_codes="),
        ("ising", np.nan, {"method": Diagonal()}, "--missing drop"),
        ("ising", 0, {"method": ContrastiveDivergence()}, "Boltzmann machines only"),
        ("ising", 0, {"l1": -1}, "not negative"),
        ("ising", 0, {"l1": np.nan}, "finite"),
        ("ising", 0, {"seed": -1}, "seed"),
        ("ising", 0, {"test": np.zeros((3, 5))}, "has 4 columns"),
        ("truncated_poisson", 0, {"test": np.full((3, 4), 2)}, "max_count="),
        ("potts", 0, {}, "no family 'potts'"),
        ("rbm", 0, {}, "fit_boltzmann"),
    ],
)
def test_bad_input_names_its_cause(family, cell, options, message):
    rows = rows_of(ising(4), 50)
    rows[3, 1] = cell
    with pytest.raises(egm.InputError, match=message):
        fit(family, rows, **options)


def test_oversized_fits_are_refused(monkeypatch):
    rows = np.random.default_rng(0).integers(2, size=(60, 1100))
    with pytest.raises(egm.InputError, match=r"605,550 parameters.*columns="):
        fit("ising", rows)
    monkeypatch.setattr("bayes_egm.memory.available_memory", lambda: 1e9)
    with pytest.raises(egm.InputError, match="GB of memory"):
        fit("ising", rows[:, :900])
