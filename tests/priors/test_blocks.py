"""The block model's moves against a sum over graphs and partitions, and what it reports.

``benchmarks/small_graphs.py`` holds whole runs to the same sum.
"""

import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import naive
import numpy as np
import numpyro
import pandas as pd
import pytest
import truth
import xarray as xr
from scipy import stats
from scipy.special import logit

import bayes_egm as egm
from bayes_egm.analysis.block_model import _evidence, cluster_lines
from bayes_egm.binding.model_file import load_model
from bayes_egm.binding.target import Target
from bayes_egm.model import EdgeSet
from bayes_egm.plots.chart import Cells
from bayes_egm.plots.questions import together_chart
from bayes_egm.plots.views import GraphView
from bayes_egm.priors.clusters import Clustering, _Latent
from bayes_egm.samplers.clusters import ClusterMoves
from bayes_egm.samplers.selection import Selection

ROWS = np.random.default_rng(0).random((50, 4)) < 0.5
SETTINGS = {"within": (3, 1), "between": (1, 4), "components": 2.0, "concentration": 0.7}
FACTORS = np.array([4, -2, -1, 0.5, -2, 2.5])


@pytest.fixture(scope="module")
def target():
    def model(data):
        theta = egm.priors.block_model("theta", data, **SETTINGS)
        numpyro.sample("x", egm.Ising(theta), obs=data.values)

    with jax.enable_x64():
        return Target(load_model(model), naive.table(ROWS))


def test_both_moves_match_the_sum_over_graphs_and_partitions(target):
    """Where edges have independent Bayes factors, the kernel's redrawing of them is exact."""
    (moves,), edges, (j, k) = (
        ClusterMoves.all_of(target),
        target.indices("theta_edges_base"),
        EdgeSet(4).ends,
    )

    def height(position):
        parts = target.density.parts(position)
        rates = parts.slabs["theta_edges_base"][0]
        return parts.smooth + jnp.log1p(rates * np.expm1(FACTORS)).sum(), rates

    def step(position, key):
        keys, wrong = jax.random.split(key, 3), FACTORS / 2
        uniforms = jax.random.uniform(keys[0], (7,))
        start, ratio = moves.proposal(position, wrong, keys[1])
        heights, rates = jax.vmap(height)(jnp.stack([position, start]))
        taken = 1 * (jnp.log(uniforms[6]) < ratio + heights[1] - heights[0])
        present = uniforms[:6] < jax.nn.sigmoid(jax.scipy.special.logit(rates[taken]) + FACTORS)
        middle = jnp.where(taken, start, position).at[edges].set(1.0 * present)
        end = moves.given_edges(middle, keys[2])
        return end, jax.vmap(moves.prior.labels)(jnp.stack([middle, end])[:, moves.nodes])

    with jax.enable_x64():
        keys = jax.random.split(jax.random.key(0), 8000)
        drawn = np.array(jax.lax.scan(step, np.full(target.size, 0.1), keys)[1])
    graphs = np.array(list(itertools.product([False, True], repeat=6)))
    expected = truth.block_model(graphs, graphs @ FACTORS, **SETTINGS)
    assert np.ptp(expected["together"]) > 0.3, "the data must tell the pairs apart"
    np.testing.assert_allclose(moves.prior.number_probabilities, expected["prior"], atol=1e-4)
    for labels in drawn.swapaxes(0, 1):
        together, counts = labels[:, j] == labels[:, k], [len({*row}) for row in labels.tolist()]
        np.testing.assert_allclose(together.mean(axis=0), expected["together"], atol=0.03)
        np.testing.assert_allclose(np.bincount(counts)[1:] / 8000, expected["numbers"], atol=0.03)


def test_the_methods_text_is_complete(target):
    with jax.enable_x64():
        record = target.prior
    assert record["complete"] and "Beta(3, 1) prior within clusters" in record["sentences"][0]


def test_the_kernel_gets_each_edges_own_odds_and_sign():
    def model(data):
        own = {("v1", "v2"): 0.8, ("v1", "v3"): 0, "others": 0.1}
        theta = egm.priors.spike_and_slab("t", data, inclusion=own, negative=("v3", "v2"))
        numpyro.sample("x", egm.Ising(theta), obs=data.values)

    with jax.enable_x64():
        target = Target(load_model(model), naive.table(ROWS[:, :3]))
        kernel = Selection.of(target, {}, True)
        sides = np.exp(jax.jit(kernel._slab_settings)(np.ones(target.size))[:2]) * 0.75
        assert target.thetas_at(np.ones(target.size))["x"][3:].tolist() == [1, 0, -1]
    np.testing.assert_allclose(sides, [[2, 1 / 9], [2, 0]])


def test_the_findings_reach_the_files_the_report_and_the_plots(tmp_path):
    tree = egm.load(Path(__file__).parents[1] / "fixtures/run_v1").tree.copy()
    shape = tree["posterior"]["theta_edges"].shape[:2]
    joined = np.random.default_rng(0).random(shape) < 0.3
    made_up = {
        "theta_together": np.stack([np.ones(shape), joined, joined], axis=-1),
        "theta_clusters": 2.0 - joined,
        "theta_within": np.full(shape, 0.8),
        "theta_between": np.full(shape, 0.1),
    }
    for name, values in made_up.items():
        dims = ("chain", "draw", "edge")[: values.ndim]
        tree["posterior"][name] = xr.DataArray(values, dims=dims)
        for group in ("ess_bulk", "r_hat"):
            tree[group][name] = xr.DataArray(np.ones(values.shape[2:]), dims=dims[2:])
    tree["inclusion"] = xr.DataTree(xr.Dataset({"theta_prior_clusters": ("k", [0.6, 0.3, 0.1])}))
    posterior = egm.Posterior(tree)
    egm.save(posterior, tmp_path)

    factor = pd.read_csv(tmp_path / "cluster_evidence.csv")["log10_bayes_factor"][0]
    assert factor == pytest.approx((logit(0.6) - logit(joined.mean())) / np.log(10), abs=1e-4)
    assert pd.read_csv(tmp_path / "cluster_nodes.csv")["community"].tolist() == [1, 1, 2]
    assert "together" not in (tmp_path / "parameters.csv").read_text("utf-8")
    assert cluster_lines(posterior)[0] in (tmp_path / "report.html").read_text("utf-8")
    shares = egm.analysis.communities(posterior)
    np.testing.assert_allclose(shares.pairs["together"], [1, joined.mean(), joined.mean()])
    chart = together_chart(shares, GraphView.of(posterior, None))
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
