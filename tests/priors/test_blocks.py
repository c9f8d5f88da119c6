"""The block model, and selection with knowledge by name, against sums over every graph."""

import json

import jax
import naive
import numpy as np
import numpyro
import pandas as pd
import pytest
import truth
from scipy import stats
from scipy.special import betaln, logit, softmax

import bayes_egm as egm
from bayes_egm.analysis.block_model import _evidence, cluster_lines
from bayes_egm.plots.chart import Cells
from bayes_egm.plots.questions import together_chart
from bayes_egm.plots.views import GraphView
from bayes_egm.priors.clusters import Clustering, _Latent

THETA = egm.Theta(np.array([-0.9, -0.9, -0.5, -0.5]), np.array([0.9, 0, 0, 0.1, 0, 0.5]))
ROWS = naive.ising(4).enumerate(THETA).draw(200, 1)
SETTINGS = {"within": (3, 1), "between": (1, 4), "components": 2.0, "concentration": 0.7}


def two_priors(data):
    """Two separate problems in one run, which saves compiling twice."""
    blocks = egm.priors.block_model("theta", data, **SETTINGS)
    numpyro.sample("x", egm.Ising(blocks), obs=data.values)
    three = data.select_columns(["x1", "x2", "x3"])
    own = {("x3", "x2"): 0.8, ("x1", "x2"): 1, "others": (1, 2)}
    named = egm.priors.spike_and_slab("named", three, inclusion=own, positive=("x2", "x3"))
    numpyro.sample("y", egm.Ising(named), obs=three.values)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    egm.sample(two_priors, ROWS, num_draws=1500, output=folder)
    return folder


@pytest.fixture(scope="module")
def posterior(folder):
    return egm.load(folder)


def test_four_nodes_match_the_sum_over_graphs_and_partitions(posterior):
    expected = truth.block_model(*truth.graph_evidence(ROWS, 0.5, num_draws=6000), **SETTINGS)
    found = egm.analysis.node_clusters(posterior)
    assert np.ptp(expected["together"]) > 0.3, "the data must tell the pairs apart"
    np.testing.assert_allclose(posterior.edges["inclusion"][:6], expected["inclusion"], atol=0.03)
    np.testing.assert_allclose(found.pairs["together"], expected["together"], atol=0.03)
    np.testing.assert_allclose(found.numbers["posterior"], expected["numbers"], atol=0.03)
    np.testing.assert_allclose(found.numbers["prior"], expected["prior"], atol=1e-4)
    factor = (logit(expected["prior"][0]) - logit(expected["numbers"][0])) / np.log(10)
    error = found.evidence["log10_bayes_factor_mcse"][0]
    assert found.evidence["log10_bayes_factor"][0] == pytest.approx(factor, abs=4.5 * error)


def test_each_edge_is_judged_against_its_own_prior_odds_and_sign(posterior):
    graphs, evidence = truth.graph_evidence(ROWS[:, :3], 0.5, positive=[False, False, True])
    edges = posterior.edges.query("graph == 'named'")
    assert posterior.tree["posterior"]["named_edges"][..., 2].min() == 0

    def inclusion(odds):
        prior = [50 * g[0] + betaln(1 + g[1], 3 - g[1]) + np.log(odds) * g[2] for g in graphs]
        return softmax(evidence + prior) @ graphs

    np.testing.assert_allclose(edges["inclusion"], inclusion(4), atol=0.03)
    factor = logit(inclusion(1)[2]) / np.log(10)
    assert edges["log10_bayes_factor"].iloc[2] == pytest.approx(factor, abs=0.08)


def test_the_findings_reach_the_files_the_report_and_the_plots(folder, posterior):
    found = egm.analysis.node_clusters(posterior)
    stored = pd.read_csv(folder / "cluster_pairs.csv")
    np.testing.assert_allclose(stored["together"], found.pairs["together"], atol=1e-4)
    assert "together" not in (folder / "parameters.csv").read_text("utf-8")
    assert "theta_together" in json.loads((folder / "diagnostics.json").read_bytes())["judged_on"]
    page = (folder / "report.html").read_text("utf-8")
    assert cluster_lines(posterior)[0].removeprefix("theta: ") in page
    assert "Miller, J. W." in page and "user-defined" not in page
    shares = egm.analysis.communities(posterior, num_draws=5)
    assert shares.pairs["together"][:6].tolist() == found.pairs["together"].tolist()
    chart = together_chart(shares, GraphView.of(posterior, "theta"))
    assert [mark.lowest for mark in chart.marks if isinstance(mark, Cells)] == [0]


def test_an_answer_that_was_never_drawn_gives_a_bound():
    found = _evidence(np.ones((4, 500), bool), np.array([0.75, 0.25]), 600).iloc[0]
    assert found["is_bound"] and found["verdict"] == "several"
    assert 10 ** found["log10_bayes_factor"] == pytest.approx(199 * 3)


def test_draws_from_the_prior_have_its_number_of_clusters():
    prior = Clustering.of(6, **SETTINGS)
    draw = jax.jit(lambda key: jax.vmap(prior.labels)(_Latent(prior).sample(key, (4000,))))
    counts = np.array([len(set(labels)) for labels in draw(jax.random.key(0)).tolist()])
    for number, chance in enumerate(prior.number_probabilities, 1):
        assert stats.binomtest(int((counts == number).sum()), 4000, chance).pvalue > 1e-4


@pytest.mark.parametrize("options", [{"within": 0.5}, {"between": (1, 0)}, {"components": -1}])
def test_bad_settings_are_named(options):
    with pytest.raises(egm.InputError, match=next(iter(options))):
        egm.priors.block_model("theta", naive.table(ROWS), **options)
