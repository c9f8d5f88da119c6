"""Odds ratios, intervals given inclusion, the order of the nodes, the sample and misfit."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from report.made_up import made_up_run, sometimes_absent
from report.reading import Page
from scipy import stats

import bayes_egm as egm
from bayes_egm import analysis
from bayes_egm.analysis.misfit import describe_misfit
from bayes_egm.analysis.odds import log_odds_per_weight
from bayes_egm.fitted import Graph
from bayes_egm.results.storage import space_to_dataset

FIXTURES = Path(__file__).parents[1] / "fixtures"


def graph_of(space):
    theta = np.random.default_rng(0).normal(0, 0.3, space.size)
    return Graph.at_point(space, tuple("abcde"[: space.num_nodes]), theta)


def log_cross_ratio(graph, j, k, x, y, base):
    """Of the four rows in which the nodes j and k take each of two values, from the density."""
    rows = np.tile(np.asarray(base, float), (4, 1))
    rows[:, [j, k]] = list(itertools.product(x, y))
    return graph.space.log_q(graph.draws[0, 0], graph.space.encode(rows)) @ [1, -1, -1, 1]


@pytest.mark.parametrize("support", [(0, 1), (-1, 1), (0, 1, 2, 3)])
def test_the_odds_ratio_is_that_of_any_adjacent_categories(support):
    graph = graph_of(egm.Family("own", support).space(3))
    found = (log_odds_per_weight(graph) * graph.edges[0])[1]
    for x, y in itertools.product(itertools.pairwise(support), repeat=2):
        assert found == pytest.approx(log_cross_ratio(graph, 0, 2, x, y, [1, 1, 1]))


def test_unevenly_spaced_scores_have_no_one_odds_ratio():
    family = egm.Family("own", (0, 1, 2), pair_statistic=lambda x, y: (x * y) ** 2)
    assert np.isnan(log_odds_per_weight(graph_of(family.space(2)))).all()


def test_mixed_odds_ratios_are_per_category_and_per_standard_deviation():
    rng = np.random.default_rng(0)
    columns = {"a": rng.random(80) < 0.2, "b": rng.integers(0, 4, 80), "c": rng.normal(5, 3, 80)}
    columns |= {"d": rng.choice(list("xyz"), 80), "e": rng.normal(size=80)}
    table = egm.read_table(pd.DataFrame(columns), nominal="d")
    graph = graph_of(egm.families.mixed(table).space(5))
    ab, ac, ad, _, _, _, _, _, ce, _ = log_odds_per_weight(graph) * graph.edges[0]
    base, spread = [0, 1, 5, 1, 0], columns["c"].std()
    assert ab == pytest.approx(log_cross_ratio(graph, 0, 1, (0, 1), (2, 3), base))
    assert ac == pytest.approx(log_cross_ratio(graph, 0, 2, (0, 1), (5, 5 + spread), base), 1e-3)
    assert np.isnan([ad, ce]).all()


def test_odds_ratios_as_a_table_and_in_words():
    run = made_up_run("abc", fixed=[1])
    table, draws = analysis.odds_ratios(run), run.tree["posterior"]["theta_edges"].values[..., 0]
    assert table[["source", "target"]].values.tolist() == [["a", "b"], ["b", "c"]]
    lower, upper = np.exp(2 * np.quantile(draws, [0.025, 0.975]))
    assert table.meaning[0] == (
        f"With the other nodes held fixed, '<b>yes' rather than 'no' on 'a' goes with "
        f"{np.exp(2 * draws.mean()):.2f} times the odds of 1 on 'b' (95% interval {lower:.2f} to "
        f"{upper:.2f})."
    )
    assert table.lower[1] < table.odds_ratio[1] < table.upper[1] < 1


def test_edges_that_are_no_odds_ratios_are_refused():
    tree = made_up_run(2).tree.copy()
    family = egm.Family("own", (0, 1, 2), pair_statistic=lambda x, y: (x * y) ** 2)
    tree["family_x_theta"] = space_to_dataset(family.space(2))
    with pytest.raises(egm.InputError, match="No edge of this model is one odds ratio"):
        analysis.odds_ratios(egm.Posterior(tree))


def test_intervals_given_inclusion_leave_out_the_zeros():
    run = sometimes_absent()
    table = analysis.edges_given_inclusion(run)
    draws = run.tree["posterior"]["theta_edges"].values.reshape(-1, 3)
    assert run.edges.lower[0] == 0 < 0.8 < table.lower[0]
    for edge in (0, 2):
        held = draws[:, edge][draws[:, edge] != 0]
        expected = [held.mean(), held.std(ddof=1), *np.quantile(held, [0.025, 0.975]), len(held)]
        assert table.loc[edge, ["mean", "sd", "lower", "upper", "draws"]].tolist() == pytest.approx(
            expected
        )
    assert table.draws[1] == 10 and np.isnan(table.lower[1])
    given, averaged = (analysis.odds_ratios(run, given_inclusion=x) for x in (True, False))
    assert given.lower[0] == pytest.approx(np.exp(2 * table.lower[0])) and averaged.lower[0] == 1
    assert "if the edge is present" in given.meaning[0] and "Too few" in given.meaning[1]
    with pytest.raises(egm.InputError, match="does not select"):
        analysis.edges_given_inclusion(made_up_run(3))


def test_the_report_of_a_selection_agrees_with_itself(tmp_path):
    egm.report.write_report(sometimes_absent(), tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert "present, positive" in page.text("edges") and "includes zero" not in page.text("edges")
    assert "Three networks of edges: 1 present, 1 undecided, 1 absent" in page.pictures
    assert "times the odds" in page.text("odds-ratios")


def test_the_probability_that_one_node_is_more_central():
    """In a chain of three, a − c is |θ_ab| − |θ_bc|: two normals, well away from zero."""
    tree = made_up_run("abc", draws=2000, fixed=[1]).tree.copy(deep=True)
    tree["posterior"]["theta_edges"].values[..., 0] -= 0.1
    table = analysis.centrality_differences(egm.Posterior(tree))
    found = table.set_index(["measure", "node", "other"]).probability_higher
    expected = stats.norm.sf(0, 0.9 - 5 / 6, 0.05 * 2**0.5)
    assert found["strength", "a", "c"] == pytest.approx(expected, abs=4 * 0.4 / 4000**0.5)
    assert found["strength", "c", "a"] == pytest.approx(1 - found["strength", "a", "c"])
    assert (found["strength", "b", "a"], found["expected_influence", "b", "a"]) == (1, 0)


def test_neither_of_two_tied_nodes_is_more_central():
    assert not analysis.centrality_differences(made_up_run(2)).probability_higher.any()


def test_the_sample_is_described_in_the_users_own_answers():
    votes = pd.read_csv(FIXTURES.parents[1] / "examples/housevotes84.csv")["V1"][:60]
    row = analysis.describe_sample(egm.load(FIXTURES / "run_v1")).iloc[0]
    yes, answered = (votes == "y").sum(), votes.count()
    assert (row.answered, row.missing, row["mean"]) == (answered, 60 - answered, yes / answered)
    assert row.answers.endswith(f"y = 1: {yes} ({yes / answered:.0%})")
    groups = analysis.describe_sample(egm.load(FIXTURES / "run_v2"))
    assert groups.query("type == 'covariate'").answered.sum() == 113

    run = made_up_run("ab")
    run.tree.attrs["coding"] = json.dumps({"a": {"1": 0, "2": 1}})
    table, codes = analysis.describe_sample(run), run.graph().values.mean(axis=0)
    assert table["mean"].tolist() == pytest.approx(codes + np.array([1, 0]))


def test_misfit_is_named():
    """Five copies of one column, under a model without edges, have too many extreme totals."""
    tree = made_up_run(5, fixed=range(10)).tree.copy(deep=True)
    values = np.tile(np.arange(200)[:, None] % 2.0, 5)
    tree["observed_data"] = xr.Dataset({"x_theta": (("row", "node"), values)})
    run = egm.Posterior(tree)
    first, pairs, totals, *_ = describe_misfit(analysis.predictive_checks(run, num_draws=40), run)
    assert "correlations of pairs" in first and "column means" not in first
    assert "10 of 10 lie outside" in pairs and "(1, where the model expects" in pairs
    assert "a total of 5 (50.00% of the rows, where the model expects" in totals
