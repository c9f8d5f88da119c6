"""Simulated rows against naive probabilities."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from naive import CASES, ising, table
from scipy.stats import chi2

import bayes_egm as egm
from bayes_egm import Posterior
from bayes_egm.fitted import Graph
from bayes_egm.fitting import fit, simulate


def assert_follows(rows, states, mass):
    counts = np.array([(rows == state).all(axis=1).sum() for state in states[mass > 1e-3]])
    expected = len(rows) * mass[mass > 1e-3] / mass.sum()
    assert ((counts - expected) ** 2 / expected).sum() < chi2.isf(1e-4, len(counts))


@pytest.mark.parametrize(
    ("name", "annealed", "clamped"),
    [
        *((name, False, False) for name in ("ising", "poisson", "distance")),
        ("ordinal", False, True),
        ("ordinal", True, True),
        ("ising", True, True),
    ],
)
def test_rows_follow_the_model(name, annealed, clamped, sum_nothing):
    if annealed:
        sum_nothing()
    case = CASES[name]
    theta, value = case.theta(1, scale=0.6), case.supports[2][-1]
    truth = case.enumerate(theta)
    rows = simulate(theta, 4096, family=case.family, given={"x3": value} if clamped else None)
    kept = (truth.states[:, 2] == value) | (not clamped)
    assert (rows.x3 == value).all() == clamped
    assert_follows(rows.to_numpy(), truth.states[kept], truth.mass[kept] / truth.mass[kept].sum())


@pytest.mark.parametrize("annealed", [False, True])
def test_a_posterior_gives_the_mixture_over_its_draws_without_hidden_units(
    annealed, monkeypatch, sum_nothing
):
    if annealed:
        sum_nothing()
    case = ising(4)
    thetas = [case.theta(seed, scale=0.8) for seed in (1, 2)]
    draws = np.array([[theta.flatten()] * 300 for theta in thetas])
    graph = Graph("x", "theta", case.space, tuple("abch"), draws, np.array([[0, 1, 0, np.nan]]))
    monkeypatch.setattr(Posterior, "graph", lambda self, site: graph)
    attrs = {"coding": "{}", "graphs": '{"x": {}}', "diagnostics": '{"problems": []}'}
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), "observed_data": xr.Dataset()})
    rows = simulate(Posterior(tree), 4000)
    mass = np.mean([case.enumerate(theta).mass for theta in thetas], axis=0)
    assert list(rows) == ["a", "b", "c"]
    states = case.enumerate(thetas[0]).states[::2, :3]
    assert_follows(rows.to_numpy(), states, mass.reshape(8, 2).sum(axis=1))


def test_both_modes_of_a_large_model_get_their_share():
    # Flipping every node changes log q by Σ of the small fields alone, so the odds are known.
    matrix = np.full((30, 30), 0.25)
    np.fill_diagonal(matrix, -29 * 0.25 + 1 / 30)
    share = (simulate(matrix, 4096).mean(axis=1) > 0.5).mean()
    assert share == pytest.approx(1 / (1 + np.exp(-1)), abs=0.04)


def test_rows_come_back_in_the_numbers_of_the_data():
    rows = ising(4).enumerate(ising(4).theta(0)).draw(300, 0)
    words = pd.DataFrame(np.where(rows == 1, "yes", "no"), columns=list("abcd"))
    signs, from_words = simulate(fit("ising", 2 * rows - 1), 4096), fit("ising", words)
    np.testing.assert_array_equal(signs, 2 * simulate(from_words, 4096) - 1)
    assert not signs.equals(simulate(fit("ising", 2 * rows - 1), 4096, seed=1))
    held = simulate(from_words, 4096, given={"c": "Yes"})
    assert (held.c == 1).all()
    assert np.isfinite(from_words.log_prob(held)).all()


def test_counts_that_the_support_cuts_short_are_flagged():
    family = CASES["poisson"].family
    with pytest.warns(egm.UntrustedResultWarning, match="support ends at"):
        simulate(np.diag([3.0, 0, 0]), 4096, family=family)


@pytest.mark.parametrize(
    ("theta", "options", "message"),
    [
        (np.triu(np.ones((3, 3))), {}, "not symmetric"),
        (np.full((3, 3), np.nan), {}, "not finite"),
        (np.ones((3, 2)), {}, "p × p"),
        ({"a": 1}, {}, "Cannot simulate from a dict"),
        (np.ones((2, 2)), {"family": egm.families.poisson(table([[1, 2]]))}, "positive edge"),
        (np.ones((3, 3)), {"given": {"x9": 1}}, "no column 'x9'"),
        (np.ones((3, 3)), {"given": {"x1": 2}}, "among 0 and 1"),
        (np.ones((3, 3)), {"num_rows": 0}, "at least 1"),
        (np.ones((3, 3)), {"num_rows": 10**13}, "GB of memory"),
    ],
)
def test_bad_input_names_its_cause(theta, options, message):
    with pytest.raises(egm.InputError, match=message):
        simulate(theta, **{"num_rows": 5} | options)
