"""The priors are what they claim, whatever their latent variables look like."""

import jax
import naive
import numpy as np
import pandas as pd
import pytest
from numpyro.infer import Predictive
from scipy import stats

import bayes_egm as egm

DATA = naive.table(np.random.default_rng(0).random((60, 3)) < [0.2, 0.5, 0.7])


def draw(prior, **options):
    simulate = Predictive(lambda: prior("theta", DATA, **options), num_samples=4000)
    return jax.device_get(simulate(jax.random.key(0)))


def assert_follows(values, distribution):
    assert stats.kstest(np.ravel(values).astype(float), distribution.cdf).pvalue > 1e-4


def test_the_lasso_is_laplace_given_lambda_and_its_nodes_are_normal():
    draws = draw(egm.priors.bayesian_lasso, shape=3.0, rate=2.0, node_scale=0.5)
    assert_follows(draws["theta_lambda"] ** 2, stats.gamma(3, scale=0.5))
    assert_follows(draws["theta_edges"] * draws["theta_lambda"][:, None], stats.laplace())
    assert_follows(draws["theta_nodes"], stats.norm(0, 0.5))
    expected = stats.laplace.logpdf(draws["theta_edges"], 0, 1 / draws["theta_lambda"][:, None])
    np.testing.assert_allclose(draws["theta_edges_density_base"], expected.sum(axis=1), atol=1e-3)


def test_double_pareto_is_the_gamma_mixture_of_laplaces():
    draws = draw(egm.priors.double_pareto, shape=3.0, rate=2.0)
    rng = np.random.default_rng(0)
    mixture = rng.laplace(0, 1 / rng.gamma(3, 0.5, 20_000))
    assert stats.ks_2samp(draws["theta_edges"].ravel(), mixture).pvalue > 1e-4
    expected = stats.lomax.logpdf(abs(draws["theta_edges"]), 3, scale=2) - np.log(2)
    np.testing.assert_allclose(draws["theta_edges_density_base"], expected.sum(axis=1), atol=1e-3)


def test_spike_and_slab_is_one_sided_for_the_poisson_family():
    family = egm.families.poisson(DATA)
    edges = draw(egm.priors.spike_and_slab, family=family, inclusion=0.2, scale=0.3)["theta_edges"]
    assert stats.binomtest(int((edges != 0).sum()), edges.size, 0.2).pvalue > 1e-4
    assert_follows(-edges[edges != 0], stats.expon(scale=0.3))


def test_a_labelled_mask_is_matched_by_name():
    names = ["v3", "v2", "v1"]
    mask = pd.DataFrame([[0, 1, 0], [1, 0, 0], [0, 0, 0]], names, names)
    edges = draw(egm.priors.laplace, mask=mask)["theta_edges"]
    assert edges.any(axis=0).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": np.ones((2, 2))}, "3 × 3"),
        ({"mask": np.triu(np.ones((3, 3)))}, "symmetric"),
        ({"inclusion": 1.5}, "between 0 and 1"),
        ({"inclusion": "beta"}, "shapes of a beta"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(egm.InputError, match=message):
        draw(egm.priors.spike_and_slab, **options)
