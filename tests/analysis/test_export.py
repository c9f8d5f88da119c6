"""Matrices, draws and GraphML for other tools."""

import shutil
import subprocess
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
from report.made_up import AWKWARD_NAMES, made_up_run, sometimes_absent, with_evidence

import bayes_egm as egm
from bayes_egm import InputError, UntrustedResultWarning, analysis
from bayes_egm.cli.main import main
from bayes_egm.results.storage import write_tree

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_each_cell_is_the_mean_of_its_own_pair():
    run = made_up_run("dacb")
    theta, odds = (analysis.edge_matrix(run, value) for value in ("theta", "log_odds"))
    assert list(theta.index) == list(theta) == list("dacb") and not np.diag(theta).any()
    for edge in run.edges.itertuples():
        assert (
            theta.loc[edge.source, edge.target] == theta.loc[edge.target, edge.source] == edge.mean
        )
    for edge in analysis.odds_ratios(run).itertuples():
        assert np.exp(odds.loc[edge.source, edge.target]) == pytest.approx(edge.odds_ratio)
    assert np.count_nonzero(analysis.edge_matrix(run, supported=True)) == 6


def test_selection_gives_probabilities_and_the_selected_graph():
    run = sometimes_absent()
    assert analysis.edge_matrix(run, "inclusion").loc["c", "b"] == pytest.approx(
        1 / (1 + 10**-0.15)
    )
    kept = analysis.edge_matrix(with_evidence(run, [3, -1, 0.1]), supported=True)
    assert (kept != 0).sum().tolist() == [1, 1, 0]


def test_a_graph_without_selection_keeps_its_edges_beside_one_with_it():
    run = with_evidence(made_up_run(3, prefixes=("theta", "plain")), [3, -3, -3])
    assert len(analysis.to_networkx(run, graph="theta").edges) == 1
    assert len(analysis.to_networkx(run, graph="plain").edges) == 2
    with pytest.raises(InputError, match="selects edges"):
        analysis.edge_matrix(run, "inclusion", graph="plain")


def test_draws_keep_their_chain_and_number():
    run = made_up_run("abc")
    stored = run.tree["posterior"]["theta_edges"]
    table = analysis.edge_draws(run, "log_odds", num_draws=10)
    assert list(table) == ["chain", "draw", "a -- b", "a -- c", "b -- c"] and len(table) == 10
    wanted = 2 * stored.values[table["chain"], table["draw"]]
    np.testing.assert_allclose(table.iloc[:, 2:], wanted)
    assert len(analysis.edge_draws(run)) == 120


def test_what_has_no_such_matrix_is_refused():
    mixed = egm.load_fit(FIXTURES / "fit_v3")
    for result, value, message in (
        (made_up_run(4, hidden=1), "theta", "Hidden units"),
        (made_up_run(3, prefixes=("a", "b")), "theta", "Name one"),
        (made_up_run(3), "temporal", "no series"),
        (made_up_run(3), "standardised", "Only mixed"),
        (made_up_run(3), "odds", "Choose from"),
        (egm.load_fit(FIXTURES / "fit_v1" / "rbm"), "log_odds", "no odds ratio"),
        (mixed, "theta", "block of cells"),
        (mixed, "temporal", "for each level"),
    ):
        with pytest.raises(InputError, match=message):
            analysis.edge_matrix(result, value)


def test_the_command_marks_unsigned_edges_and_leaves_nothing_stale(tmp_path, capsys):
    assert main(["export", str(FIXTURES / "run_v1"), "-o", str(tmp_path)]) == 0
    assert (tmp_path / "matrix_theta.csv").exists() and (tmp_path / "edge_draws.csv").exists()
    assert main(["export", str(FIXTURES / "fit_v3"), "-o", str(tmp_path)]) == 0
    assert "sizes with no sign" in capsys.readouterr().out
    assert {path.stem for path in tmp_path.glob("*.csv")} == {
        "matrix_signed",
        "matrix_standardised",
    }
    edges = egm.load_fit(FIXTURES / "fit_v3").edges
    for name in ("signed", "standardised"):
        matrix = pd.read_csv(tmp_path / f"matrix_{name}.csv").to_numpy()
        np.testing.assert_allclose(matrix[np.triu_indices(3, 1)], edges[name].astype(float))


def test_every_group_gets_its_files_with_the_verdict(tmp_path, capsys):
    run = made_up_run(AWKWARD_NAMES, prefixes=("old", "young"), problems=["R-hat is \x01 high."])
    write_tree(tmp_path / "posterior.nc", run.tree)
    assert main(["export", str(tmp_path)]) == 0
    assert "NOT ok" in capsys.readouterr().out
    matrix = pd.read_csv(tmp_path / "export" / "matrix_theta_young.csv")
    assert matrix.shape == (9, 9) and matrix.columns[2] == "'=SUM(A1:A2)"
    assert matrix.iloc[0, 1] == pytest.approx(2, abs=0.02)
    found = networkx.read_graphml(tmp_path / "export" / "network_old.graphml").graph
    assert (found["ok"], found["verdict"]) == (False, "NOT ok") and "R-hat" in found["problems"]
    with pytest.warns(UntrustedResultWarning, match="R-hat"):
        analysis.edge_matrix(run, graph="old")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_reads_a_symmetric_matrix_of_numbers(tmp_path):
    analysis.write_matrix(made_up_run(["NA", "1", "a, b"]), tmp_path / "m.csv")
    script = (
        'm <- as.matrix(read.csv("m.csv")); stopifnot(is.numeric(m), dim(m) == 3, m == t(m), '
        'diag(m) == 0, colnames(m) == c("NA.", "X1", "a..b"))'
    )
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
