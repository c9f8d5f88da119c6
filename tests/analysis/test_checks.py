import itertools

import arviz_stats
import numpy as np
import numpyro
import pytest
from naive import CASES, ising, table

import bayes_egm as egm
from bayes_egm import InputError, analysis


def test_the_statistics_are_the_usual_ones_and_a_true_model_passes(stated):
    run = stated.around(CASES["ordinal"], num_rows=300, spread=0)
    statistics, summary = analysis.predictive_checks(run.posterior)
    observed = {check: part.observed for check, part in statistics.groupby("check")}
    standard = (run.rows - run.rows.mean(axis=0)) / run.rows.std(axis=0)
    np.testing.assert_allclose(observed["mean"], run.rows.mean(axis=0))
    correlations = np.corrcoef(run.rows.T)[np.triu_indices(3, 1)]
    np.testing.assert_allclose(observed["correlation"], correlations, atol=1e-8)
    np.testing.assert_allclose(observed["triple"], standard.prod(axis=1).mean(), atol=1e-8)
    totals = statistics[statistics.check == "total"]
    shares = [(run.rows.sum(axis=1) == int(item)).mean() for item in totals.item]
    np.testing.assert_allclose(totals.observed, shares, atol=1e-8)
    assert summary.p_value.min() > 0.01


@pytest.mark.parametrize("simulated", [False, True])
def test_replicates_follow_the_model_under_the_datas_gaps(stated, sum_nothing, simulated):
    if simulated:
        sum_nothing()
    run = stated.around(ising(4), num_rows=200, gaps=0.3, hidden=1, spread=0.2)
    found = analysis.predictive_checks(run.posterior, num_draws=120).statistics
    states, mass = run.masses()
    means = mass.mean(axis=0) @ states[:, :3]
    own = found[found.check == "mean"]
    np.testing.assert_allclose(own["mean"], means, atol=4 * own.sd.max() / np.sqrt(120))
    totals = found[found.check == "total"]
    expected = means @ (~np.isnan(run.rows[:, :3])).mean(axis=0)
    assert totals.item.astype(int) @ totals["mean"] == pytest.approx(expected, abs=0.05)


def test_a_three_way_interaction_is_caught_where_pairs_fit(stated):
    states = [[a, b, a ^ b, d] for a, b, d in itertools.product([0, 1], repeat=3)]
    run = stated(ising(4), {"theta": (np.zeros((4, 10)), states * 25)})
    statistics, summary = analysis.predictive_checks(run.posterior)
    assert list(summary.p_value < 0.01) == [False, False, True, True]
    assert list(statistics.query("outside and check == 'triple'").item) == ["a -- b -- c"]


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # inside arviz_stats.psense
def test_power_scaling_matches_the_normal_closed_form(stated):
    # Under a N(0, 1) prior to the power α, a posterior N(m, s²) moves by −m s² per unit of α.
    means, sds = np.array([0, 0, 2.0]), np.array([0.01, 0.01, 0.7])
    draws = np.random.default_rng(0).normal(means, sds, (2000, 3))
    log_prior = {"edges": -(draws[:, 2] ** 2) / 2, "flat": np.zeros(2000)}
    run = stated(ising(2), {"theta": (draws, np.eye(2))}, log_prior=log_prior)
    found = analysis.prior_sensitivity(run.posterior)
    assert list(found.verdict) == ["robust", "robust", "sensitive"]
    np.testing.assert_allclose(found["shift"], -means * sds, atol=4 * 2.1 / np.sqrt(2000))
    assert found.noise[0] < 0.05
    theirs = arviz_stats.psense(run.posterior.tree, var_names=["theta_edges"])["theta_edges"]
    assert found.sensitivity[2] == pytest.approx(theirs.item())


DATA = table([[1, 2], [2, 1], [1, 1], [2, 2]])


def test_prior_predictive_rows_follow_the_prior():
    def model(data, scale):
        edge = numpyro.sample("edge", numpyro.distributions.Uniform(0, scale).expand([1]))
        numpyro.sample("x", egm.Ising(egm.Theta(np.zeros(2), edge)), obs=data.values)

    sets = analysis.prior_predictive(model, DATA, num_draws=300, model_arguments={"scale": 2.0})
    assert sets.shape == (1200, 2) and set(sets.v1) == {1, 2}
    both = (sets == 2).all(axis=1).groupby("draw").mean()
    exact = np.log((3 + np.exp(4)) / 4) / 4  # the mean of e^(2θ) / (3 + e^(2θ))
    assert both.mean() == pytest.approx(exact, abs=4 * both.sem())


def test_the_default_prior_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"too vague.*priors\.laplace"):
        analysis.prior_predictive("ising", DATA)
