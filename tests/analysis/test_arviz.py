"""ArviZ's own functions take a run in memory, whichever ArviZ is installed."""

import arviz as az
import matplotlib.pyplot as plt
import naive
import numpy as np
import pytest
import truth

import bayes_egm as egm

ROWS = truth.rows(naive.ising(4), 250, seed=3)
ROWS[:5, 0] = np.nan
# ArviZ's plots use calls that Matplotlib is retiring.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def posterior():
    return egm.sample("ising_normal", ROWS)


@pytest.fixture(scope="module")
def converted(posterior):
    return posterior.to_arviz(log_likelihood=True, posterior_predictive=True, prior=True)


def test_summary_and_trace(posterior):
    summary = az.summary(posterior.to_arviz(), var_names=["theta_edges"], round_to=5)
    np.testing.assert_allclose(summary["mean"].astype(float), posterior.edges["mean"], atol=1e-4)
    az.plot_trace(posterior.to_arviz(), var_names=["theta_edges"])
    assert any(ax.lines for ax in plt.gcf().axes)
    plt.close("all")


def test_loo_and_compare(posterior, converted):
    found = az.loo(converted)
    elpd = found.elpd_loo if hasattr(found, "elpd_loo") else found.elpd
    assert elpd == pytest.approx(egm.analysis.loo(posterior).elpd, abs=0.1)
    empty = egm.sample("independence", ROWS).to_arviz(log_likelihood=True)
    assert list(az.compare({"empty": empty, "network": converted}).index) == ["network", "empty"]


def test_the_predictive_group_resembles_the_data_and_can_be_plotted(converted):
    totals = converted.posterior_predictive["x_total"].mean("x_row")
    assert abs(totals.mean() - np.nansum(ROWS, axis=1).mean()) < totals.std()
    assert (np.isnan(converted.posterior_predictive["x"]) == np.isnan(ROWS)).all()
    plot = getattr(az, "plot_ppc", None) or az.plot_ppc_rootogram
    plot(converted, var_names=["x_total"])
    assert any(ax.lines or ax.collections for ax in plt.gcf().axes)
    plt.close("all")


def test_the_prior_group_follows_the_prior(converted):
    nodes = converted.prior["theta_nodes"]
    assert nodes.sizes == {"chain": 1, "draw": 200, "node": 4}
    assert float(nodes.std()) == pytest.approx(10, rel=4.5 / 1600**0.5)


def test_the_prior_of_a_users_model_needs_that_model(posterior):
    tree = posterior.tree.copy()
    tree.attrs = tree.attrs | {"model_name": "mine"}
    with pytest.raises(egm.InputError, match="prior="):
        egm.Posterior(tree).to_arviz(prior=True)
    assert "theta_edges" in egm.Posterior(tree).to_arviz(prior="ising_normal").prior
