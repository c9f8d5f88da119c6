"""What-if answers, communities and plans."""

import importlib
from dataclasses import dataclass

import naive
import numpy as np
import pandas as pd
import pytest
import truth
from naive_mixed import Naive, read, some_theta, survey

import bayes_egm as egm
from bayes_egm import analysis
from bayes_egm.analysis.planning import lasso_posterior
from bayes_egm.cli.main import main
from bayes_egm.data.matrix import read_matrix
from bayes_egm.fitted import Fitted, Graph


@dataclass
class Draws(Fitted):
    graphs: list
    problems: tuple = ()

    @classmethod
    def of(cls, space, thetas):
        names = tuple(f"v{j}" for j in range(space.num_nodes))
        no_rows = np.zeros((0, len(names)))
        return cls([Graph("x", "theta", space, names, np.array(thetas)[None], no_rows)])


def changes(states, mass, shift):
    """(4, p, p) by the definition."""
    ends = states.min(axis=0), states.max(axis=0)
    factors = [*(states == end for end in ends), np.exp(-shift * states), np.exp(shift * states)]
    weights = np.array(factors).swapaxes(1, 2) * mass
    return weights @ states / weights.sum(axis=2, keepdims=True) - mass @ states


@pytest.mark.parametrize("case", [naive.ising(6), naive.CASES["ordinal"], naive.CASES["distance"]])
def test_what_if_matches_enumeration(case):
    thetas = [case.theta(seed) for seed in range(5)]
    wanted = np.array([changes(*case.enumerate(theta)[:3:2], 0.7) for theta in thetas])
    found = analysis.what_if(Draws.of(case.space, [t.flatten() for t in thetas]), shift=0.7)
    others = ~np.eye(len(case.supports), dtype=bool)
    np.testing.assert_allclose(
        found.nodes["mean"], wanted.mean(axis=0)[:, others].ravel(), atol=1e-9
    )
    totals, sums = found.targets.query("measure == 'total'"), wanted.sum(axis=3)
    np.testing.assert_allclose(totals.upper, np.quantile(sums, 0.975, axis=0).ravel(), atol=1e-9)
    best = np.bincount(sums[:, 0].argmin(axis=1), minlength=len(others)) / 5
    np.testing.assert_allclose(totals.query("change == 'lowest'").probability_best, best)


def test_simulated_what_if_matches_enumeration(monkeypatch):
    monkeypatch.setattr(
        importlib.import_module("bayes_egm.analysis.interventions"), "_MOST_LISTED", 0
    )
    case = naive.ising(6)
    wanted = changes(*case.enumerate(case.theta(0))[:3:2], 1.0)[:, ~np.eye(6, dtype=bool)]
    found = analysis.what_if(Draws.of(case.space, [case.theta(0).flatten()] * 2)).nodes
    # A binary mean over 2 × 32,768 rows, of which a held node keeps a quarter or more.
    assert abs(found["mean"] - wanted.ravel()).max() < 4.5 * 0.5 / (2 * 32_768 / 4) ** 0.5
    assert abs(wanted).max() > 0.1


def test_what_if_for_mixed_nodes_is_in_their_own_units():
    table = read(survey(300))
    space = egm.families.mixed(table).space(6)
    theta = some_theta(space)
    theta[space.pairs][space.cell_set.edge_of == 8] = 0.5  # between the two measurements
    found = analysis.what_if(Draws.of(space, [theta] * 2)).nodes.set_index(
        ["node", "change", "outcome"]
    )
    assert "v2" not in found.index.levels[0]
    model, row = Naive(table, space.unflatten(theta)), np.full(6, np.nan)
    values, mass = model.distribution()
    row[1] = table.values[:, 1].mean() + 2 * table.values[:, 1].std()
    held_values, held_mass = model.distribution(row)
    tilted = mass * np.exp(values[:, 5] / table.values[:, 5].std())
    for key, wanted in (
        (("v1", "highest", "v5"), held_mass @ held_values[:, 5] - mass @ values[:, 5]),
        (("v5", "up", "v1"), (tilted / tilted.sum() - mass) @ values[:, 1]),
    ):
        error = table.values[:, int(key[2][1])].std() / (2 * 32_768 / 4) ** 0.5
        assert abs(found["mean"][key] - wanted) < 4.5 * error < abs(wanted) / 2


@pytest.fixture
def planted():
    """Three communities of 5, 4 and 3, and one edge that bridges the first two."""
    labels, (j, k) = np.repeat([1, 2, 3], [5, 4, 3]), np.triu_indices(12, 1)
    pairs = 0.4 * (labels[j] == labels[k]) - 0.3 * ((j == 0) & (k == 5))
    draws = np.append(np.zeros(12), pairs) + np.random.default_rng(0).normal(0, 0.06, (80, 78))
    return Draws.of(egm.families.ISING.space(12), draws), labels, draws[:, 12:]


def test_planted_communities_are_recovered(planted):
    result, labels, _ = planted
    nodes, pairs = analysis.communities(result, num_draws=40)
    assert nodes.community.tolist() == labels.tolist() and nodes.stability.min() > 0.9
    assert (pairs.together > 0.5).sum() == 10 + 6 + 3


def test_bridges_sum_the_edges_between_communities(planted):
    result, labels, draws = planted
    j, k = np.triu_indices(12, 1)
    table = analysis.bridges(result).set_index(["measure", "node"])
    own = draws[:, (j == 0) & (labels[k] != 1)]
    assert table["mean"]["bridge_strength", "v0"] == pytest.approx(abs(own).sum(axis=1).mean())
    assert table.sd["bridge_expected_influence", "v0"] == pytest.approx(own.sum(axis=1).std(ddof=1))
    given = {"odd": [f"v{j}" for j in range(1, 12, 2)], "even": [f"v{j}" for j in range(0, 12, 2)]}
    first = analysis.bridges(result, given).iloc[0]
    assert first.community == "even"
    assert first["mean"] == pytest.approx(abs(draws[:, (j == 0) & (k % 2 == 1)]).sum(axis=1).mean())
    with pytest.raises(egm.InputError, match="'v1'"):
        analysis.bridges(result, {"v0": "a", "v2": "b"})


def test_the_quick_lasso_posterior_is_near_the_true_one():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(40, 8)) + 0.5 * rng.normal(size=(40, 1))
    precision = rows.T @ rows
    evidence = precision @ [0.6, -0.4, 0.2, 0, 0, 0, 0.1, 0.3]
    wanted = truth.importance_sample(
        lambda x: x @ evidence - ((x @ precision) * x).sum(axis=1) / 2 + truth.lasso_density(x), 8
    )
    (mean, sd, _), found = (
        wanted.moments(wanted.draws),
        np.squeeze(lasso_posterior(precision, evidence[None])),
    )
    # With so few edges, the uncertainty of λ adds a little.
    assert (abs(found[0] - mean) < 0.15 * sd).all()
    np.testing.assert_allclose(found[1], sd, 0.08)


def test_a_plan_has_the_widths_of_the_fisher_information(tmp_path, capsys):
    case, matrix = naive.ising(4), np.zeros((4, 4))
    matrix[[0, 1, 2], [1, 2, 3]] = 0.5, -0.3, 0.2
    theta = egm.Theta.from_matrix(matrix + matrix.T, -(matrix + matrix.T).sum(axis=1))
    errors = np.sqrt(np.linalg.inv(case.enumerate(theta).covariance).diagonal()[4:])
    upper = pd.DataFrame(matrix, [*"abcd"], [*"abcd"]).mask(np.tri(4, dtype=bool))
    upper.to_csv(tmp_path / "guess.csv", sep=";", decimal=",")
    flags = ["--rows", "500,20000", "--width", "0.05", "-o", str(tmp_path)]
    assert main(["plan", str(tmp_path / "guess.csv"), *flags]) == 0
    table = pd.read_csv(tmp_path / "plan.csv")
    np.testing.assert_allclose(
        table.width_without_prior * table.rows**0.5, 3.92 * errors.mean(), 0.02
    )
    assert table.width[1] == pytest.approx(table.width_without_prior[1], 0.02)
    assert 0.6 < table.found[0] < 0.9 and table.found[1] == 1 and 0.02 < table.false[1] < 0.07
    needed = int(
        capsys.readouterr().out.split("0.05, you need about ")[1].split()[0].replace(",", "")
    )
    assert needed == pytest.approx((3.92 * errors.mean() / 0.05) ** 2, 0.1)
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "text",
    [
        "A,B,C\n,.1,.2\n,,.3\n,,\n",
        ",A,B,C\nc,.2,.3,\nb,.1,,\na,,,\n",
        "node,A,B,C\nA,,0.1,0.2\nB,0,,0.3\nC,0,0,\n",
        '"","A","B","C"\n"1",NA,0.1,0.2\n"2",0.1,NA,0.3\n"3",0.2,0.3,NA\n',
    ],
)
def test_a_guess_may_be_laid_out_in_several_ways(text, tmp_path):
    (tmp_path / "guess.csv").write_text(text)
    wanted = [[np.nan, 0.1, 0.2], [0.1, np.nan, 0.3], [0.2, 0.3, np.nan]]
    np.testing.assert_array_equal(read_matrix(tmp_path / "guess.csv"), wanted)


def test_a_triangle_that_leaves_out_a_row_and_a_column_is_refused(tmp_path):
    (tmp_path / "guess.csv").write_text(",A,B,C\nB,.1,,\nC,.2,.3,\nD,.4,.5,.6\n")
    with pytest.raises(egm.InputError, match="name other nodes"):
        read_matrix(tmp_path / "guess.csv")
