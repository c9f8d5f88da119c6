"""Spike-and-slab priors, against integrating every graph separately."""

import json
from types import SimpleNamespace

import jax
import naive
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import truth
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import integrate
from scipy.special import betaln, logit

import bayes_egm as egm
from bayes_egm.plots.graphs import network_chart
from bayes_egm.plots.views import GraphView
from bayes_egm.samplers import methods, run
from bayes_egm.samplers.birth_death import BirthDeath
from bayes_egm.samplers.candidates import Candidates
from bayes_egm.samplers.inclusion import posterior_log_odds
from bayes_egm.samplers.jumps import draw_edge, log_masses
from bayes_egm.samplers.selection import scan_orders

THETA = egm.Theta(np.array([-1.2, -0.4, 0.1, -0.3]), np.array([0.9, 0.3, 0, -0.35, 0.15, 0]))
ROWS = naive.ising(4).enumerate(THETA).draw(200, 1)


@pytest.fixture(scope="module")
def posterior():
    """By the path that a large graph takes."""
    return egm.sample("ising_selection", ROWS, enumeration=False)


@pytest.fixture(scope="module")
def evidence():
    return truth.graph_evidence(ROWS, 0.75)


def test_inclusion_matches_all_64_graphs(posterior, evidence):
    expected = truth.inclusion_probabilities(*evidence, lambda g: betaln(1 + g.sum(), 7 - g.sum()))
    assert ((expected > 0.3) & (expected < 0.9)).any(), "the data must leave an edge in doubt"
    assert posterior.diagnostics["likelihood"] == "expansion"
    np.testing.assert_allclose(posterior.edges["inclusion"], expected, atol=0.03)


def test_a_large_expansion_is_anchored_at_the_draws_of_a_rough_one(posterior, monkeypatch):
    efforts, usual = [], methods.ExpansionMethod.prepare
    monkeypatch.setattr(methods, "MOST_DENSE", 1)
    monkeypatch.setattr(
        methods.ExpansionMethod, "prepare", lambda *x: efforts.append(x[0].effort) or usual(*x)
    )
    edges = egm.sample("ising_selection", ROWS, enumeration=False).edges
    assert efforts == [0.2, 1]
    np.testing.assert_allclose(edges["inclusion"], posterior.edges["inclusion"], atol=0.04)


@pytest.mark.parametrize(("model", "rounds"), [("ising", 4), ("ising_selection", 1)])
def test_only_an_expansion_with_a_second_pilot_saves_rounds(model, rounds, monkeypatch):
    def stop(thetas, twins):
        raise TimeoutError(len(thetas))

    monkeypatch.setattr(methods, "MOST_DENSE", 1)
    monkeypatch.setattr(methods.PilotMethod, "short_run", lambda self, target, start, _: start)
    monkeypatch.setattr(methods.Expansion, "from_twins", stop)
    monkeypatch.setattr(methods, "_ROUGH_EFFORT", 1)
    with pytest.raises(TimeoutError) as stopped:
        egm.sample(model, np.tile(ROWS, (40, 1)), likelihood="expansion", assume="all")
    assert stopped.value.args == (rounds * methods.ExpansionMethod.num_pilot_draws,)


@pytest.mark.parametrize(("width", "helps"), [(0.97, True), (0.8, False)])
def test_more_effort_is_tried_for_a_shifted_edge_but_not_for_a_skewed_one(width, helps):
    method = methods.ExpansionMethod("expansion")
    edges = [{"shift": 0.5, "width": width}]
    audit = SimpleNamespace(chains_agree=True, problems=["one"], untrusted_edges=edges)
    failed = SimpleNamespace(method=method, audit=audit, faults=["one"])
    assert run._cannot_help(method, failed) != helps


def test_chains_that_disagree_where_a_quadratic_strayed_leave_persistent_chains_to_try():
    expansion, persistent = methods.ExpansionMethod("expansion"), methods.PersistentMethod("other")
    audit = SimpleNamespace(chains_agree=False)
    strayed, stuck = (SimpleNamespace(method=x, audit=audit) for x in (expansion, persistent))
    assert not run._cannot_help(persistent, strayed)
    assert run._cannot_help(expansion, strayed) and run._cannot_help(persistent, stuck)


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_persistent_chains_give_the_same_inclusion(gaps):
    rows = np.where(np.random.default_rng(0).random(ROWS.shape) < gaps, np.nan, ROWS)
    evidence = truth.graph_evidence(rows, 0.75)
    expected = truth.inclusion_probabilities(*evidence, lambda g: betaln(1 + g.sum(), 7 - g.sum()))
    posterior = egm.sample("ising_selection", rows, likelihood="persistent")
    assert posterior.diagnostics["audit"]["passed"]
    np.testing.assert_allclose(posterior.edges["inclusion"], expected, atol=0.03)


def test_a_bayes_factor_owes_nothing_to_the_learnt_rate(posterior, evidence):
    edge = int(np.abs(posterior.edges["log10_bayes_factor"]).argmin())

    def freed(graph):
        others = graph.sum() - graph[edge]
        return betaln(1 + others, 6 - others)

    odds = 10 ** posterior.edges["log10_bayes_factor"][edge]
    expected = truth.inclusion_probabilities(*evidence, freed)[edge]
    assert odds / (1 + odds) == pytest.approx(expected, abs=0.03)


def test_a_fixed_rate_under_the_exact_likelihood(evidence):
    expected = truth.inclusion_probabilities(*evidence, lambda graph: -np.log(3) * graph.sum())
    edges = egm.sample("ising_selection", ROWS, model_arguments={"inclusion": 0.25}).edges
    np.testing.assert_allclose(edges["inclusion"], expected, atol=0.03)
    doubtful = expected < 0.95  # beyond that, the reference has too few digits
    np.testing.assert_allclose(
        edges["log10_bayes_factor"][doubtful],
        (logit(expected[doubtful]) + np.log(3)) / np.log(10),
        atol=0.08,
    )


def test_the_selected_graph_keeps_to_its_false_discovery_rate(posterior):
    edges = posterior.edges
    assert np.isfinite(edges["log10_bayes_factor"]).all()
    assert edges["verdict"][0] == "present"
    sizes = []
    for fdr in (0.001, 0.05, 0.4):
        selected = posterior.selected_edges(fdr)
        assert (1 - selected["inclusion"]).mean() <= fdr
        assert selected["inclusion"].min() > edges["inclusion"].drop(selected.index).max()
        sizes.append(len(selected))
    assert 0 < sizes[0] < sizes[-1]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(-30, 30), st.floats(1, 200), st.floats(0.5, 10), st.booleans())
def test_an_edges_conditional_matches_quadrature(slope, curvature, rate, one_sided):
    prior = np.array([0.3, -np.inf if one_sided else 0.3, rate])
    grid = np.linspace(0 if one_sided else -40, 40, 400_001)
    density = np.exp(0.3 + slope * grid - curvature * grid**2 / 2 - rate * np.abs(grid))
    odds = integrate.trapezoid(density, grid)
    mean, square = (integrate.trapezoid(density * grid**k, grid) / (1 + odds) for k in (1, 2))
    uniforms = np.random.default_rng(0).random((20_000, 2))
    with jax.enable_x64():
        masses = np.array(log_masses(slope, curvature, prior)[0])
        draws = np.array(
            jax.vmap(draw_edge, (None, None, None, 0))(slope, curvature, prior, uniforms)
        )
    assert np.logaddexp(*masses) == pytest.approx(np.log(odds), abs=1e-4)
    assert draws.mean() == pytest.approx(mean, abs=4.5 * ((square - mean**2) / 20_000) ** 0.5)


def test_counts_of_the_indicator_overrule_conditionals_that_contradict_them():
    included = np.random.default_rng(0).random((4, 1000, 2)) < 0.3
    conditional = np.broadcast_to(logit([0.3, 0.6]), included.shape)
    log_odds, error = posterior_log_odds(conditional, included)
    assert log_odds[0] == pytest.approx(logit(0.3))
    assert error[1] == pytest.approx((4000 * 0.21) ** -0.5, rel=0.2)
    assert log_odds[1] == pytest.approx(logit(0.3), abs=4.5 * error[1])


def test_another_discrete_site_is_refused_by_name():
    def model(data):
        switch = numpyro.sample("switch", dist.Bernoulli(0.5))
        theta = egm.priors.laplace("theta", data, scale=1 + switch)
        numpyro.sample("x", egm.Ising(theta), obs=data.values)

    with pytest.raises(egm.InputError, match="'switch' is discrete"):
        egm.sample(model, ROWS)


def test_each_scan_is_as_likely_as_its_reverse_whatever_the_others_are():
    keys = jax.random.split(jax.random.key(0), 4000)
    orders = np.array(jax.vmap(lambda key: scan_orders(key, 10, 8))(keys))
    assert all(set(sweep) == set(range(10)) for sweep in orders.reshape(-1, 16))
    rising = np.sign(orders[..., -1] - orders[..., 0])
    together = rising.T @ rising / len(keys) - np.eye(4)
    assert np.abs(together).max() < 4.5 / len(keys) ** 0.5


def test_sensitivity_gives_the_effect_of_the_prior_odds_on_inclusion(posterior, evidence):
    table = egm.analysis.prior_sensitivity(posterior)
    assert "theta_inclusion_rate" in set(table["prior"])
    rows = table[table["prior"] == "theta_inclusion_odds"].set_index("parameter")

    def tilted(by):
        return truth.inclusion_probabilities(
            *evidence, lambda g: betaln(1 + g.sum(), 7 - g.sum()) + by * g.sum()
        )

    labels = [f"theta_inclusion[{edge}]" for edge in posterior.tree["posterior"]["edge"].values]
    found = rows["change"].reindex(labels, fill_value=0)
    # A covariance of an indicator with a count whose sd is about 1, over 1,000 effective draws.
    np.testing.assert_allclose(found, (tilted(0.01) - tilted(-0.01)) / 0.02, atol=0.07)


def test_the_audit_sees_inclusion_probabilities_that_are_wrong(monkeypatch):
    """Births that are three times too likely leave every present edge's weight right."""
    usual = BirthDeath._jumped

    def eager(self, state, position, metric, step, key):
        priors = Candidates.priors
        with monkeypatch.context() as patch:
            patch.setattr(Candidates, "priors", lambda *x: (priors(*x)[0] + 1.1, priors(*x)[1]))
            return usual(self, state, position, metric, step, key)

    monkeypatch.setattr(BirthDeath, "_jumped", eager)
    with pytest.warns(egm.UntrustedResultWarning, match="inclusion probabilities are off"):
        egm.sample(
            "ising_selection",
            ROWS[:150],
            likelihood="persistent",
            model_arguments={"inclusion": 0.4},
        )


def test_an_edge_is_negligible_if_it_is_almost_surely_small(posterior, tmp_path):
    draws, edges = posterior.graph().edges, posterior.edges
    np.testing.assert_allclose(edges["negligible"], (abs(draws) < 0.1).mean(axis=0))
    assert "negligible" not in set(edges["verdict"])
    tree = posterior.tree.copy()
    tree.attrs["settings"] = json.dumps(posterior.record("settings") | {"smallest_edge": 0.45})
    wide, small = egm.Posterior(tree), (abs(draws) < 0.45).mean(axis=0)
    np.testing.assert_allclose(egm.analysis.negligible_edges(posterior, 0.45)["negligible"], small)
    expected = (small >= 0.95) & (edges["verdict"] == "undecided")
    assert expected.any()
    np.testing.assert_array_equal(wide.edges["verdict"] == "negligible", expected)
    egm.save(wide, tmp_path)
    assert f"find {expected.sum()} more negligible" in (tmp_path / "report.html").read_text("utf-8")


def test_the_network_draws_no_edge_that_the_evidence_is_against(posterior):
    tree = posterior.tree.copy(deep=True)
    tree["inclusion"]["theta_inclusion"][:] = [1, 0.99, 0.98, 0.97, 0.1, 0.01]
    tree["inclusion"]["theta_log10_bayes_factor"][:] = [5, 2, 0.5, -0.1, 1.5, -1.5]
    view = GraphView.of(egm.Posterior(tree), None)
    assert [*view.result.selected_edges().index] == [*np.flatnonzero(view.shown)] == [0, 1, 2]
    assert list(view.edges["verdict"] == "present") == [True] * 2 + [False] * 4
    marks = network_chart(view, view.shown).marks
    (grey,) = (mark for mark in marks if getattr(mark, "label", "") == "undecided")
    assert len(grey.tips) == 1

    def legend(edges):
        axes = egm.plots.network(view.result, Figure().subplots(), edges=edges)
        return [text.get_text() for text in axes.get_legend().get_texts()]

    assert "undecided" in legend("supported")
    assert "undecided" not in legend("present")


@pytest.mark.slow
def test_thresholds_do_not_pin_a_strong_ordinal_edge():
    """Held still, they would leave it under a tenth of an effective draw in each."""
    rng = np.random.default_rng(0)
    levels = rng.multivariate_normal(np.zeros(3), [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]], 400)
    rows = np.digitize(levels, [-0.8, 0, 0.5, 1.2])
    selected = egm.sample("ordinal_selection", rows, num_draws=1000).edges.iloc[0]
    assert selected["ess_bulk"] > 1000
    # The slab's log density is linear there, so the width is about the likelihood's.
    fit = egm.fit("ordinal", rows).edges.iloc[0]
    assert selected["sd"] == pytest.approx(fit["se"], rel=0.15)
