import jax
import networkx
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from naive import CASES, ising

from bayes_egm import InputError, analysis


@example(35, 0)  # more pairs than one block holds
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(2, 6), st.integers(0, 1000))
def test_centrality_sums_each_nodes_edges(stated, num_nodes, seed):
    case = ising(num_nodes)
    draws = np.random.default_rng(seed).normal(size=(40, case.space.size))
    table = analysis.centrality(stated(case, {"t": (draws, np.eye(num_nodes))}).posterior)
    matrices = np.zeros((40, num_nodes, num_nodes))
    matrices[:, *np.triu_indices(num_nodes, 1)] = draws[:, num_nodes:]
    matrices += matrices.transpose(0, 2, 1)
    for measure, sums in [
        ("strength", abs(matrices).sum(2)),
        ("expected_influence", matrices.sum(2)),
    ]:
        found = table[table.measure == measure]
        np.testing.assert_allclose(found["mean"], sums.mean(axis=0))
        np.testing.assert_allclose(found["upper"], np.quantile(sums, 0.975, axis=0))
        assert found["probability_highest"].sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["ising", "ordinal", "poisson"])
def test_an_isolated_node_scores_zero(stated, name):
    run = stated.around(CASES[name], gaps=0.1)
    first = run.case.space.num_node_terms
    run.draws[:, first : first + run.case.space.num_nodes - 1] = 0
    posterior = stated(run.case, {"theta": (run.draws, run.rows)}).posterior
    for table in (analysis.centrality(posterior), analysis.predictability(posterior)):
        assert (table.loc[table.node == "a", ["mean", "lower", "upper"]] == 0).all(axis=None)
        assert (table.loc[table.node != "a", "sd"] > 0).all()


def population_r_squared(run, num_visible):
    states, mass = run.masses()
    mass, explained = mass[0], []
    for node in range(num_visible):
        rest = np.delete(states[:, :num_visible], node, axis=1)
        cell = np.unique(rest, axis=0, return_inverse=True)[1].ravel()
        means = (np.bincount(cell, mass * states[:, node]) / np.bincount(cell, mass))[cell]
        centre = mass @ states[:, node]
        explained.append(mass @ (means - centre) ** 2 / (mass @ (states[:, node] - centre) ** 2))
    return np.array(explained)


@pytest.mark.parametrize(("name", "gaps"), [("ising", 0), ("ordinal", 0.4), ("distance", 0.2)])
def test_predictability_is_the_explained_variance(stated, name, gaps):
    run = stated.around(CASES[name], num_rows=4000, num_draws=20, gaps=gaps, spread=0)
    found = analysis.predictability(run.posterior)["mean"]
    # A variance from 4,000 rows has a relative error of about 3%.
    np.testing.assert_allclose(found, population_r_squared(run, len(found)), rtol=0.12)


def test_hidden_units_are_summed_out_and_their_signs_do_not_matter(stated):
    case = ising(5)
    matrix = np.diag([-2.0, -2, -1, -2, 0])
    matrix[:3, 3:] = [[1.5, 0.5], [1.2, -1], [0.3, 1]]
    matrix += np.triu(matrix, 1).T
    theta = case.space.flatten(matrix)
    rows = case.enumerate(case.space.unflatten(theta)).draw(4000, 0)
    rows[:, 3:] = np.nan
    run = stated(case, {"theta": (np.tile(theta, (4, 1)), rows)})
    found = analysis.predictability(run.posterior)
    assert list(found.node) == ["a", "b", "c"]
    np.testing.assert_allclose(found["mean"], population_r_squared(run, 3), rtol=0.12)
    np.testing.assert_allclose(analysis.centrality(run.posterior)["mean"], [2, 2.2, 1.3, 0, 0, 0])


@pytest.fixture(scope="module")
def groups(stated):
    rng, rows = np.random.default_rng(0), [[0, 1, np.nan], [1, 0, 1], [1, 1, 0]]
    shared = rng.normal([0, 0, 0, 1, -1, 0], 0.1, (400, 6))
    shifts = {"old": 0, "young": 0, "<b>": np.array([0, 0, 0, 0, -0.5, 0])}
    graphs = {g: (shared + s + rng.normal(0, 0.05, shared.shape), rows) for g, s in shifts.items()}
    return stated(ising(3), graphs).posterior


def test_differences_are_of_paired_draws(groups):
    edges, strength = analysis.group_differences(groups)
    declared = edges[edges.differs]
    assert declared[["group", "reference", "source", "target"]].values.tolist() == [
        ["<b>", "old", "a", "c"],
        ["<b>", "young", "a", "c"],
    ]
    np.testing.assert_allclose(declared["mean"], -0.5, atol=4 * 0.071 / 20)
    np.testing.assert_allclose(edges["sd"], 0.071, rtol=0.15)
    np.testing.assert_allclose(strength["mean"], [0, 0, 0.5, -0.5, 0.5, -0.5], atol=4 * 0.13 / 20)
    assert list(strength.differs) == [False, False, True, True, True, True]


def test_differences_need_groups_and_a_level(stated, groups):
    with pytest.raises(InputError, match="group="):
        analysis.group_differences(stated.around(ising(3)).posterior)
    with pytest.raises(InputError, match="between 0 and 1"):
        analysis.group_differences(groups, level=95)
    with pytest.raises(InputError, match="needs a posterior"):
        analysis.centrality("run")


def test_what_the_default_report_shows_never_reaches_jax(groups):
    with jax.transfer_guard("disallow_explicit"):
        centrality = analysis.centrality(groups)
        analysis.group_differences(groups)
    tables = centrality, analysis.predictability(groups)
    assert all(list(table.graph.unique()) == ["old", "young", "<b>"] for table in tables)


def test_graphml_holds_the_clear_edges_and_every_node(groups, tmp_path):
    analysis.write_graphml(groups, tmp_path / "b.graphml", graph="<b>")
    network = networkx.read_graphml(tmp_path / "b.graphml")
    assert sorted(network.edges) == [("a", "b"), ("a", "c")]
    assert network.edges["a", "c"]["weight"] == pytest.approx(-1.5, abs=0.03)
    assert network.nodes["a"]["strength"] == pytest.approx(2.5, abs=0.04)
    assert len(analysis.to_networkx(groups, graph="old", all_edges=True).edges) == 3
    with pytest.raises(InputError, match="'old', 'young' and '<b>'"):
        analysis.to_networkx(groups)
    with pytest.raises(InputError, match="Cannot write"):
        analysis.write_graphml(groups, tmp_path / "absent" / "b.graphml", graph="old")
