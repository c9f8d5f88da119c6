"""The path, cross-validation and stability selection, on a known sparse graph."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from naive import ising

import bayes_egm as egm
from bayes_egm import InputError, Theta, plots
from bayes_egm.fitting import fit, penalty_path, stability_selection
from bayes_egm.report.fit_page import write_fit_report

REAL = np.isin(np.arange(28), [0, 13, 22])


@pytest.fixture(scope="module")
def truth():
    return ising(8).enumerate(Theta(np.full((8, 1), -0.6), 0.7 * REAL))


@pytest.fixture(scope="module")
def rows(truth):
    return truth.draw(800, 0)


def test_the_path_starts_empty_and_matches_separate_fits(rows):
    path = [table for _, table in penalty_path("ising", rows).groupby("l1", sort=False)]
    assert len(path) == 20
    assert not path[0].estimate.any()
    assert any(np.array_equal(table.estimate != 0, REAL) for table in path)
    alone = fit("ising", rows, l1=path[10].l1.iloc[0])
    np.testing.assert_allclose(path[10].estimate, alone.theta.pairs, atol=1e-5)


def test_cross_validation_predicts_better_than_no_penalty_or_no_edges(truth, rows):
    chosen, *others = (fit("ising", rows, l1=l1) for l1 in ("cv", 0, 10))
    scores = chosen.tables["cross_validation"]
    assert scores.l1.min() < chosen.l1 < scores.l1.max()
    expected = [truth.mass @ result.log_prob(truth.states) for result in (chosen, *others)]
    assert np.argmax(expected) == 0
    # Held-out rows estimate the true expected log-likelihood, to within sampling error.
    assert (
        abs(scores.log_likelihood.max() - expected[0]) < 4 * chosen.log_prob(rows).std() / 800**0.5
    )


def test_a_cross_validated_fit_does_not_pass_for_a_selected_graph(rows, tmp_path):
    fit("ising", rows, l1="cv").save(tmp_path)
    stored, words = egm.load_fit(tmp_path), "not a selected graph"
    write_fit_report(stored, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "A network of" not in page and "--l1 ebic" in page
    titles = [draw(stored, Figure().subplots()) for draw in (plots.network, plots.heat_map)]
    texts = [str(stored), (tmp_path / "edges.csv").read_text("utf-8"), page]
    texts += [egm.analysis.to_networkx(stored).graph["caution"], *(x.get_title() for x in titles)]
    assert all(words in text for text in texts)
    assert not fit("ising", rows, l1="ebic").caution


def test_simulated_cross_validation_gives_the_exact_scores(rows):
    exact, found = (
        fit("ising", rows[:, :4], l1="cv", num_folds=2, enumeration=flag)
        .tables["cross_validation"]
        .head(3)
        for flag in (True, False)
    )
    np.testing.assert_allclose(found.log_likelihood, exact.log_likelihood, atol=0.015)


def test_stability_selection_finds_the_graph(rows):
    table = stability_selection("ising", rows, num_subsamples=20)
    np.testing.assert_array_equal(table.selected, REAL)
    assert table.attrs["expected_false_edges"] < 2


def test_a_value_seen_once_does_not_break_the_folds(rows):
    rare = rows.copy()
    rare[:, 7] = np.arange(len(rows)) == 3
    scores = fit("ising", rare, l1="cv").tables["cross_validation"]
    assert (scores.log_likelihood > -8 * np.log(2)).all()


def test_bad_settings_are_refused(rows):
    with pytest.raises(InputError, match="too few for 500 folds"):
        fit("ising", rows, l1="cv", num_folds=500)
    with pytest.raises(InputError, match="A penalty is 0"):
        penalty_path("ising", rows, [0.1, 0])


@pytest.mark.parametrize("enumeration", [True, False])
def test_the_extended_bic_finds_the_graph_and_refits_it(truth, rows, enumeration):
    chosen = fit("ising", rows, l1="ebic", gamma=0.5, enumeration=enumeration)
    np.testing.assert_array_equal(chosen.theta.pairs != 0, REAL)
    # The three edges share no node, so each one's refit is half of its sample log odds ratio.
    for (j, k), estimate in zip(((0, 1), (2, 3), (4, 5)), chosen.theta.pairs[REAL], strict=True):
        cells = np.bincount((2 * rows[:, j] + rows[:, k]).astype(int))
        error = np.sqrt((1 / cells).sum()) / 2
        assert abs(estimate - np.log(cells) @ [1, -1, -1, 1] / 2) < 0.15 * error
    best = chosen.tables["ebic"].sort_values("ebic").iloc[0]
    expected = 3 * (np.log(800) + 2 * np.log(8)) - 1600 * chosen.log_likelihood
    assert best.ebic == pytest.approx(expected, abs=0.1 + 5 * 1600 * 0.004 * (not enumeration))
    assert (best.l1, best.num_edges) == (chosen.l1, 3)


def test_the_extended_bic_refuses_a_survey_and_a_negative_gamma(rows):
    with pytest.raises(InputError, match="independent rows"):
        fit("ising", np.column_stack([rows, 1.5 + rows[:, 0]]), l1="ebic", weights="x9")
    with pytest.raises(InputError, match="gamma"):
        fit("ising", rows, l1="ebic", gamma=-1)


def test_the_extended_bic_sheds_false_edges_among_strongly_linked_measurements():
    chain = np.eye(6) + 0.53 * (np.eye(6, k=1) + np.eye(6, k=-1))
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(6), np.linalg.inv(chain), 500)
    found = fit("mixed", rows, l1="ebic", gamma=0.5).theta.pairs
    np.testing.assert_array_equal(found != 0, chain[np.triu_indices(6, 1)] != 0)
