"""An earlier run as a prior, and the Bayes factor for the same network."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import jax
import naive
import numpy as np
import pytest
import truth
import xarray as xr
from numpyro.infer import Predictive
from scipy import stats
from scipy.special import betaln, logsumexp

import bayes_egm as egm

CASE = naive.ising(3)
STORED = egm.load(Path(__file__).parents[1] / "fixtures/run_v1")
NAMES = STORED.graph().names
MEAN, ROOT = np.array([0.5, -0.2, 0.1]), np.array([[0.1, 0, 0], [-0.15, 0.1, 0], [0, 0.1, 0.3]])


def rows(first_edge, count, seed):
    theta = egm.Theta(np.full(3, -0.5), np.array([first_edge, 0.2, -0.1]))
    return CASE.enumerate(theta).draw(count, seed)


def run_of(values, names=NAMES, coding=None):
    """The stored run, with other rows and with draws whose distribution is known."""
    tree, noise = STORED.tree.copy(), np.random.default_rng(0).normal(size=(4, 2000, 3))
    variables = {
        "theta_edges": (("chain", "draw", "edge"), MEAN + noise @ ROOT.T),
        "theta_nodes": (("chain", "draw", "node"), noise),
    }
    tree["posterior"] = xr.DataTree(xr.Dataset(variables, {"node": list(names)}))
    tree["observed_data"] = xr.DataTree(xr.Dataset({"x": (("x_row", "node"), values)}))
    tree.attrs["coding"] = json.dumps(coding or {})
    tree.attrs["diagnostics"] = json.dumps(STORED.diagnostics | {"ok": True, "problems": []})
    return egm.Posterior(tree)


EARLIER = run_of(rows(0.5, 200, 0), coding={NAMES[0]: {"n": 0, "y": 1}})
LATER = egm.Table(rows(0.1, 200, 1), NAMES)


def test_the_prior_keeps_the_means_and_correlations_under_any_order_of_columns():
    data = egm.Table(LATER.values, (NAMES[2], NAMES[0], NAMES[1]), {NAMES[0]: {"No": 0, "Yes": 1}})
    simulate = Predictive(
        lambda: egm.priors.from_run("t", data, EARLIER, weight=0.25), None, num_samples=4000
    )
    edges = np.array(jax.jit(simulate)(jax.random.key(0))["t_edges"])[:, [2, 0, 1]]
    standard = np.linalg.solve(2 * ROOT, (edges - MEAN).T)
    np.testing.assert_allclose(standard.mean(axis=1), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(standard), np.eye(3), atol=0.12)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (replace(LATER, names=(NAMES[0] + "_", *NAMES[1:])), f"Is it the other's '{NAMES[0]}'"),
        (LATER.select_columns(list(NAMES[:2])), "Only the first study has"),
        (replace(LATER, coding={NAMES[0]: {"y": 0, "n": 1}}), "codes 'y' as 1"),
        (replace(LATER, coding={NAMES[0]: {"for": 0, "against": 1}}), "same labels"),
        (replace(LATER, values=EARLIER.graph().values[::-1]), "count twice"),
    ],
)
def test_studies_that_disagree_are_refused(data, message):
    with pytest.raises(egm.InputError, match=message):
        egm.priors.from_run("theta", data, EARLIER)


def test_another_family_is_refused():
    with pytest.raises(egm.InputError, match="Ising family"):
        egm.priors.from_run("theta", LATER, EARLIER, egm.families.ordinal(LATER))


def log_evidence(first, second, differing):
    """Of equally large samples whose marked edges differ, under the prior of ``priors.groups``."""
    likelihoods = [truth.log_likelihood(CASE, values) for values in (first, second)]
    scales = stats.invgamma.ppf((np.arange(40) + 0.5) / 40, 2, scale=0.25)[:, None, None]

    def log_density(x):
        shared, half = x[:, 6:9], x[:, 9:] @ np.eye(3)[differing] / 2
        thetas = np.hstack([x[:, :3], shared - half]), np.hstack([x[:, 3:6], shared + half])
        logistic = -np.log(4 * scales * np.cosh(shared / scales / 2) ** 2)
        prior = logsumexp(logistic.sum(axis=2), axis=0) - (x[:, :6] ** 2).sum(axis=1) / 200
        prior += (-abs(x[:, 9:]) / 0.3 - np.log(0.6)).sum(axis=1)
        return prior + sum(f(theta) for f, theta in zip(likelihoods, thetas, strict=True))

    return truth.importance_sample(log_density, 9 + differing.sum(), 6000).log_evidence


def test_the_bayes_factor_matches_the_evidence_of_every_pattern_of_differences():
    patterns = np.array(list(itertools.product([False, True], repeat=3)))
    evidence = np.array([log_evidence(EARLIER.graph().values, LATER.values, x) for x in patterns])
    weights = np.exp(betaln(1 + patterns.sum(axis=1), 4 - patterns.sum(axis=1)))[1:]
    expected = (evidence[0] - logsumexp(evidence[1:], b=weights / weights.sum())) / np.log(10)
    found = egm.same_network(EARLIER, run_of(LATER.values[:, [2, 0, 1]], np.roll(NAMES, 1)))
    assert found.posterior.ok
    assert abs(expected) > 0.2, "the test must tell the Bayes factor from its inverse"
    assert found.log10_bayes_factor == pytest.approx(expected, abs=0.12)
    assert found.edges["inclusion"].idxmax() == 0 and found.edges["mean"][0] < 0
    assert found.posterior.summary["parameter"].str.contains(f"deviations.0, {NAMES[0]} --").any()
