import arviz_stats
import numpy as np
import pytest
from naive import CASES, ising
from scipy.special import betaln, logit, logsumexp

from bayes_egm import InputError, Posterior, UntrustedResultWarning, analysis
from bayes_egm.analysis import pointwise as rows

quiet = pytest.mark.filterwarnings("ignore::bayes_egm.UntrustedResultWarning")


def pointwise(posterior, **options):
    found = analysis.log_likelihood(posterior, **options)["log_likelihood"]["x_theta"]
    return found.values.reshape(-1, found.shape[-1]), found.attrs["log_z_error"]


@pytest.mark.parametrize(
    ("name", "gaps", "hidden"),
    [("ising", 0.2, 1), ("ordinal", 0.3, 0), ("poisson", 0, 0), ("distance", 0, 1)],
)
def test_the_log_likelihood_is_that_of_enumeration(stated, name, gaps, hidden):
    run = stated.around(CASES[name], gaps=gaps, hidden=hidden, num_draws=10)
    values, error = pointwise(run.posterior)
    np.testing.assert_allclose(values, run.log_likelihood(), atol=1e-8)
    assert error == 0


def test_chunks_change_nothing(stated, monkeypatch):
    run = stated.around(ising(4), num_draws=10)
    monkeypatch.setattr(rows, "_CELLS_PER_CHUNK", 30)
    np.testing.assert_allclose(pointwise(run.posterior)[0], run.log_likelihood(), atol=1e-8)


@quiet
def test_simulated_sums_have_the_right_constant_and_the_right_variation(stated):
    run = stated.around(ising(6), num_rows=60, num_draws=100, gaps=0.3, spread=0.12)
    truth = run.log_likelihood()
    values, error = pointwise(run.posterior, enumeration=False)
    assert 0 < error < 1
    assert abs((values - truth).mean(axis=0).sum()) < 4 * error
    assert (values - truth).std(axis=0).mean() < 0.2 * truth.std(axis=0).mean()
    found = analysis.loo(run.posterior, enumeration=False)
    exact = (np.log(len(truth)) - logsumexp(-truth, axis=0)).sum()
    assert abs(found.elpd - exact) < 4 * found.log_z_error


def coins(stated, rows, num_draws=2000, pooled=False, **options):
    """The exact posterior of independent coins under uniform priors, and its exact elpd."""
    rows = np.asarray(rows, float)
    ones, n = rows.sum(axis=0), len(rows)
    chances = np.random.default_rng(0).beta(1 + ones, 1 + n - ones, (num_draws, 2))
    chances = np.tile(chances.mean(axis=1, keepdims=True), 2) if pooled else chances
    draws = np.column_stack([logit(chances), np.zeros(num_draws)])
    elpd = betaln(1 + ones, 1 + n - ones) - betaln(1 + ones - rows, n - ones + rows)
    return stated(ising(2), {"theta": (draws, rows)}, **options), elpd.sum(axis=1)


ROWS = np.random.default_rng(0).random((60, 2)) < [0.2, 0.8]


def test_loo_matches_a_closed_form_and_arviz(stated):
    run, elpd = coins(stated, ROWS)
    found = analysis.loo(run.posterior)
    error = 4 * run.log_likelihood().std(axis=0).max() / np.sqrt(2000)
    np.testing.assert_allclose(found.pointwise["elpd"], elpd, atol=error)
    theirs = arviz_stats.loo(analysis.log_likelihood(run.posterior), reff=1.0)
    assert found.elpd == pytest.approx(theirs.elpd)
    assert found.p_loo == pytest.approx(theirs.p)
    assert "log_likelihood" not in run.posterior.tree.children


def test_thinning_keeps_the_groups_in_step(stated):
    run, _ = coins(stated, ROWS)
    tree = analysis.log_likelihood(run.posterior, num_draws=20)
    nodes = tree["posterior"]["theta_nodes"].values[..., 0]
    expected = (nodes * ROWS[0] - np.logaddexp(0, nodes)).sum(axis=-1)
    assert expected.shape == (2, 10) and tree.attrs == run.posterior.tree.attrs
    np.testing.assert_allclose(tree["log_likelihood"]["x_theta"][..., 0], expected)


def test_loo_warns_of_failed_runs_and_of_heavy_tails(stated):
    with pytest.warns(UntrustedResultWarning, match="failed its own checks"):
        analysis.loo(coins(stated, ROWS, ok=False)[0].posterior)
    with pytest.warns(UntrustedResultWarning, match="Pareto k"):
        assert analysis.loo(stated.around(ising(4), spread=2).posterior).unreliable_rows > 0


def test_a_stuck_chain_is_named(stated):
    with pytest.raises(InputError, match="stuck"):
        analysis.loo(stated.around(ising(4), spread=0).posterior)


def test_compare_lines_up_shuffled_and_grouped_rows(stated):
    run = coins(stated, ROWS)[0]
    halves = {"one": (run.draws, ROWS[30:]), "two": (run.draws, ROWS[:30][::-1])}
    runs = {
        "pooled": coins(stated, ROWS, pooled=True)[0].posterior,
        "free": run.posterior,
        "halves": stated(ising(2), halves).posterior,
    }
    table = analysis.compare(runs).set_index("run")
    assert list(table.verdict) == ["best", "tie", "worse"]
    assert table.index[-1] == "pooled"
    np.testing.assert_allclose(
        table.iloc[1][["difference", "difference_se"]].tolist(), 0, atol=1e-6
    )
    assert table.difference["pooled"] == pytest.approx(table.elpd["pooled"] - table.elpd["free"])


def test_a_difference_within_the_error_of_log_z_is_a_tie(stated, monkeypatch):
    exact = rows.free_sums
    monkeypatch.setattr(
        rows, "free_sums", lambda *given: exact(*given)._replace(error=np.array([0.5]))
    )
    table = analysis.compare([coins(stated, ROWS, pooled=x)[0].posterior for x in (True, False)])
    assert table[["run", "verdict"]].values.tolist() == [
        ["stated (2)", "best"],
        ["stated (1)", "tie"],
    ]
    np.testing.assert_allclose(table.log_z_error, 60 * 0.5)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS[1:], {}, "60 rows against 59"),
        (
            np.column_stack([ROWS[:, 0], np.sort(ROWS[:, 1])[::-1] ^ ROWS[:, 0]]),
            {},
            "different val",
        ),
        (ROWS, {"likelihood": "pseudo"}, "a loss in place"),
        (ROWS, {"likelihood": "ratio-log", "generalized": True}, "a loss in place"),
    ],
)
def test_compare_refuses(stated, rows, options, message):
    runs = [coins(stated, ROWS)[0].posterior, coins(stated, rows, **options)[0].posterior]
    with pytest.raises(InputError, match=message):
        analysis.compare(runs)


@quiet
def test_sites_on_different_columns_add_up_row_by_row(stated):
    run = stated.around(ising(2), num_draws=200)
    tree = stated(run.case, dict.fromkeys(["left", "right"], (run.draws, run.rows))).posterior.tree
    nodes = tree["posterior"]["right_nodes"].rename(node="other").assign_coords(other=["c", "d"])
    tree["posterior"] = tree["posterior"].to_dataset().assign(right_nodes=nodes)
    found = analysis.loo(Posterior(tree))
    both = 2 * run.log_likelihood()
    np.testing.assert_allclose(found.pointwise.elpd, np.log(200) - logsumexp(-both, 0), atol=0.01)


def test_compare_needs_two_runs_on_the_same_columns(stated):
    run = coins(stated, ROWS)[0].posterior
    with pytest.raises(InputError, match="two or more"):
        analysis.compare([run])
    with pytest.raises(InputError, match="only one has column 'c'"):
        analysis.compare([run, stated.around(ising(3), num_rows=60).posterior])
