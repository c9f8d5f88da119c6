"""Point estimates, their errors, the choice of a move, and messages for bad input."""

import runpy
from pathlib import Path

import jax.numpy as jnp
import naive
import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import constraints
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from bayes_egm import InputError, UntrustedResultWarning, families
from bayes_egm.scores import (
    Flip,
    Map,
    Scale,
    Shift,
    Step,
    Unnormalized,
    estimate,
    leave_worst_one_out,
)

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gaussian_mixture.py"))
START = {"mean": 0.0, "sd": 1.0}
POSITIVE_SD = {"sd": (0, None)}


def normal(parameters, x):
    return -jnp.sum((x - parameters["mean"]) ** 2) / parameters["sd"] ** 2 / 2


def draws(seed=0, mean=0.0, sd=1.0):
    return np.random.default_rng(seed).normal(mean, sd, 200)


def test_score_matching_of_a_normal_gives_the_moments_and_their_robust_errors():
    x = np.random.default_rng(0).standard_t(6, 200)
    fit = estimate(Unnormalized(normal, START), x, "score-matching", bounds=POSITIVE_SD)
    assert fit.ok
    assert fit.parameters == pytest.approx({"mean": x.mean(), "sd": x.std()})
    error_of_variance = ((x - x.mean()) ** 2).std(ddof=1) / 200**0.5
    errors = {"mean": x.std(ddof=1) / 200**0.5, "sd": error_of_variance / (2 * x.std())}
    assert fit.standard_errors == pytest.approx(errors)
    assert list(fit.summary["parameter"]) == ["mean", "sd"]


@pytest.mark.parametrize(("mean", "sd"), [(500, 10), (5, 1e3), (0, 1e-4)])
def test_the_estimate_follows_the_units_of_the_data(mean, sd):
    plain = fit_normal(Shift(1), bounds=POSITIVE_SD).summary
    moved = fit_normal(Shift(sd), x=draws(0, mean, sd), bounds=POSITIVE_SD).summary
    np.testing.assert_allclose((moved["estimate"] - [mean, 0]) / sd, plain["estimate"], atol=1e-5)
    np.testing.assert_allclose(moved["se"] / sd, plain["se"], rtol=1e-4)


def test_sandwich_errors_match_the_spread_of_the_estimates():
    density, count = Unnormalized(normal, START, Shift(2.5)), 100
    fits = [estimate(density, draws(seed)).summary for seed in range(count)]
    standardised = np.array([(fit["estimate"] - [0, 1]) / fit["se"] for fit in fits])
    np.testing.assert_allclose(standardised.mean(axis=0), 0, atol=4 / count**0.5)
    np.testing.assert_allclose(standardised.std(axis=0), 1, atol=4 / (2 * count) ** 0.5)


def test_the_log_rule_on_two_nodes_is_the_saturated_fit():
    cells = np.array([40, 25, 15, 60])
    rows = np.repeat([[0, 0], [1, 0], [0, 1], [1, 1]], cells, axis=0)
    fit = estimate(families.ISING, pd.DataFrame(rows, columns=["a", "b"]))
    assert list(fit.summary["parameter"]) == ["a", "b", "a -- b"]
    np.testing.assert_allclose(fit.parameters.nodes, np.log([25 / 40, 15 / 40]))
    np.testing.assert_allclose(2 * fit.parameters.pairs, np.log(40 * 60 / (25 * 15)))
    woolf = np.sqrt((1 / cells).sum() * 140 / 139)
    np.testing.assert_allclose(2 * fit.standard_errors.pairs, woolf)


def test_an_empty_cell_is_reported():
    rows = np.repeat([[0, 0], [1, 0], [0, 1]], [40, 25, 15], axis=0)
    with pytest.warns(UntrustedResultWarning, match="do not determine x1 -- x2"):
        fit = estimate(families.ISING, rows)
    assert np.isnan(fit.standard_errors.pairs).all()
    assert np.isfinite(fit.standard_errors.nodes).all()


def test_ordinal_thresholds_are_recovered():
    case = naive.CASES["ordinal"]
    truth = case.theta(seed=3)
    fit = estimate(case.family, case.enumerate(truth).draw(3000, seed=0), "ratio-brier")
    used = np.r_[case.space.free_nodes.ravel(), np.ones(3, bool)]
    table = fit.summary[used]
    assert fit.ok
    assert (abs(table["estimate"] - truth.flatten()[used]) < 4 * table["se"]).all()
    assert not fit.summary["estimate"][~used].any()


def test_poisson_edges_stay_at_or_below_zero():
    rng = np.random.default_rng(0)
    rows = rng.poisson(1.0, (300, 3))
    rows[:, 1] += rows[:, 0]
    rows[:, 2] = rng.poisson(2.0 / (1 + rows[:, 0]))
    with pytest.warns(UntrustedResultWarning, match="at a bound for x1 -- x2"):
        fit = estimate(families.poisson(naive.table(rows)), rows)

    def loss(theta):
        edges = np.zeros((3, 3))
        edges[np.triu_indices(3, 1)] = theta[3:]
        rates = np.exp(theta[:3] + 2 * rows @ (edges + edges.T))
        return (np.log1p(rates / (rows + 1)) + np.log1p(rows / rates)).sum()

    bounds = [(None, None)] * 3 + [(None, 0)] * 3
    best = minimize(loss, np.zeros(6), bounds=bounds, tol=1e-14)
    np.testing.assert_allclose(fit.summary["estimate"], best.x, atol=1e-3)


def test_parameters_that_cannot_be_told_apart_get_no_error():
    density = Unnormalized(lambda t, x: (t[0] + t[1]) * x - t[2] * x**2, np.ones(3))
    with pytest.warns(UntrustedResultWarning, match=r"determine theta\[0\] and theta\[1\]:"):
        fit = estimate(density, draws())
    assert list(np.isnan(fit.standard_errors)) == [True, True, False]


def test_the_search_leaves_a_saddle():
    def mixture(means, x):
        return jnp.logaddexp(*(-((x - means) ** 2) / 2))

    x = np.r_[draws()[:100] + 2, -draws()[:100] - 2]
    fit = estimate(Unnormalized(mixture, np.zeros(2)), x)
    assert (abs(np.sort(fit.parameters) - [-2, 2]) < 4 * fit.standard_errors).all()


def test_a_loss_that_falls_without_end_is_reported():
    rows = naive.ising(6).enumerate(naive.ising(6).theta(0, scale=0.7)).draw(30, seed=0)
    with pytest.warns(UntrustedResultWarning, match="found no minimum"):
        fit = estimate(families.ISING, rows, "ratio-fisher")
    assert fit.summary["se"].isna().all()


def test_a_minimum_that_rests_on_one_lucky_ratio_is_reported():
    # A 1 was never seen beside the 40 zeros, and only the single 3 limits their ratio to it.
    def log_density(t, x):
        return jnp.where(x == 0, t, jnp.where(x == 3, -t * 0.6, 0.0))

    x = np.repeat([0, 2, 3], [40, 20, 1])
    with pytest.warns(UntrustedResultWarning, match="found no minimum"):
        fit = estimate(Unnormalized(log_density, 0.0, Step()), x, "ratio-fisher")
    assert 10 < fit.parameters < 100


def test_leave_worst_one_out_refits_as_the_paper_does():
    rng = np.random.default_rng(3)
    x = rng.normal(size=100) + 6 * (rng.random(100) < 0.3)

    def row_losses(logit, x, a):
        def f(x):
            return expit(-logit) * np.exp(-(x**2) / 2) + expit(logit) * np.exp(-((x - 6) ** 2) / 2)

        return np.log1p(f(x + a) / f(x)) + np.log1p(f(x - a) / f(x))

    def fit(x, a):
        return minimize_scalar(lambda s: row_losses(s, x, a).sum(), bounds=(-9, 9)).x

    shifts, weights, worst, changes = (3, 6, 9, 12), [], [], []
    for a in shifts:
        logit = fit(x, a)
        worst.append(abs(row_losses(logit + 1e-3, x, a) - row_losses(logit - 1e-3, x, a)).argmax())
        weights.append(expit(logit))
        changes.append(abs(expit(fit(np.delete(x, worst[-1]), a)) - weights[-1]))

    density = Unnormalized(EXAMPLE["log_density"], {"weight": 0.5})
    found = leave_worst_one_out(density, x, map(Shift, shifts), bounds={"weight": (0, 1)})
    np.testing.assert_allclose(found.estimates["weight"], weights, atol=1e-4)
    np.testing.assert_allclose(found.table["change"], changes / np.median(changes), rtol=0.01)
    assert list(found.table["worst_row"]) == worst
    assert found.transformation.by == shifts[np.argmin(changes)]
    assert found.estimate.parameters["weight"] == pytest.approx(weights[1], abs=1e-4)


def test_a_move_that_learns_nothing_is_not_chosen():
    density = Unnormalized(normal, START)
    found = leave_worst_one_out(density, draws(), [Shift(1e4), Shift(1.0)], bounds=POSITIVE_SD)
    assert found.transformation.by == 1.0
    assert list(found.table["eligible"]) == [False, True]
    moves = [Shift(1e4), Shift(1.0)]
    with pytest.warns(UntrustedResultWarning):
        plain = leave_worst_one_out(
            density, draws(), moves, bounds=POSITIVE_SD, eligible_only=False
        )
    assert plain.transformation.by == 1e4


def test_the_figure_of_the_paper():
    errors, chosen = EXAMPLE["study"](20)
    mse = errors["mse"]
    assert mse["a = 6"] == pytest.approx(mse["maximum likelihood"], rel=0.02)
    assert mse["leave-worst-one-out"] < mse["score matching"]
    assert chosen.mode()[0] == 6
    assert len(EXAMPLE["draw"](errors).axes[0].get_legend().get_texts()) == 3


def fit_normal(*transformations, x=None, rule="ratio-log", bounds=None, support=None):
    density = Unnormalized(normal, START, list(transformations) or None, support=support)
    return estimate(density, draws() if x is None else x, rule, bounds=bounds)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_normal(Map(jnp.square, jnp.sqrt)), "not one-to-one"),
        (lambda: Map(jnp.square), "needs the inverse"),
        (lambda: Shift(0), "no one-to-one map"),
        (lambda: Scale(-2), "positive factors"),
        (lambda: Step(0.5), "whole numbers"),
        (lambda: fit_normal(Flip()), "Flip needs 0 and 1"),
        (lambda: fit_normal(Shift([1, 2])), "vectors of length 2"),
        (lambda: fit_normal(support=constraints.positive), "row 2, .* outside the density's"),
        (lambda: fit_normal(Shift(99), support=constraints.interval(-9, 9)), "nothing to compare"),
        (lambda: fit_normal(x=[1.5, np.nan, 2]), "row 2 has a missing or an infinite"),
        (lambda: fit_normal(x=draws().round(), rule="score-matching"), "needs continuous data"),
        (lambda: fit_normal(rule="log"), "no rule 'log'"),
        (lambda: fit_normal(bounds={"scale": (0, 1)}), "parameters are mean, sd"),
        (lambda: fit_normal(bounds={"sd": 0}), "bounds of sd are 0"),
        (lambda: fit_normal(bounds={"sd": (2, 3)}), "sd starts at 1"),
        (lambda: fit_normal(Shift(1), x=np.ones((40, 1000))), "too many neighbours"),
        (lambda: estimate(Unnormalized(lambda t, x: t * x, 1.0), np.eye(2)), "one number"),
        (lambda: estimate(normal, draws()), "Give Unnormalized"),
        (lambda: estimate(families.ISING, np.eye(3), "score-matching"), "is discrete"),
        (lambda: leave_worst_one_out(Unnormalized(normal, START), draws(), []), "candidates"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
