"""Checks of a user's density, against distributions whose constants are known."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from matplotlib.figure import Figure
from numpyro.distributions import constraints
from scipy import special, stats

import bayes_egm as egm
from bayes_egm import InputError, UntrustedResultWarning, analysis
from bayes_egm.cli.main import main
from bayes_egm.scores import RULES, Shift, Step, Unnormalized, estimate
from bayes_egm.scores.calibration import calibrate
from bayes_egm.scores.held_out import Draws, Refits, common_losses
from bayes_egm.scores.loss import density_loss
from bayes_egm.scores.summation import grid_for, sums
from bayes_egm.scores.support import Support
from bayes_egm.scores.tails import search_tails

RNG, COUNTS = np.random.default_rng(0), constraints.nonnegative_integer
POISSON = RNG.poisson(4, (400, 1)).astype(float)
SPREAD = RNG.negative_binomial(0.4, 0.1, (2000, 1)).astype(float)
REAL, SHARES = RNG.normal(500, 10, (400, 1)), RNG.beta(2, 3, (400, 1))


def conway(t, x):
    return jnp.sum(t[0] * x - t[1] * gammaln(x + 1))


def poisson(t, x):
    return conway((t[0], 1.0), x)


def normal(t, x):
    return -jnp.sum((x - t[0]) ** 2) * t[1] / 2


def laplace(t, x):
    return -jnp.sum(jnp.sqrt(0.01 + (x - t[0]) ** 2)) * t[1]


def beta(t, x):
    return jnp.sum((t[0] - 1) * jnp.log(x) + (t[1] - 1) * jnp.log1p(-x))


def student(t, x):
    return -(t[0] + 1) / 2 * jnp.log1p((x[0] - 500) ** 2 / t[0])


def linked(t, x):
    return poisson(t, x) + t[1] * x[0] * x[1]


def support_of(function, rows, stated=None):
    density = Unnormalized(function, np.ones(2), support=stated)
    return Support.of(density, RULES["ratio-log"], rows, ("a", "b")[: rows.shape[1]])


@pytest.mark.parametrize(
    ("function", "rows", "stated", "proper", "improper"),
    [
        (conway, SPREAD, COUNTS, [[1, 0.3], [-0.01, 0]], [[-0.5, -0.11], [-0.5, -0.01], [0, 0]]),
        (conway, SPREAD, None, [[1, 0.3]], [[-0.5, -0.11]]),
        (conway, SPREAD.clip(0, 4), None, [[-0.5, -0.11]], []),
        (conway, SPREAD, constraints.integer_interval(0, 500), [[-0.5, -0.11]], []),
        (normal, REAL, None, [[500, 1e-6]], [[500, -1e-6], [500, 0]]),
        (student, REAL, constraints.real, [[0.05, 0]], [[1e-4, 0]]),
        (beta, SHARES, None, [[0.02, 0.02]], [[0, 2], [2, -0.1]]),
        (linked, POISSON.reshape(-1, 2), COUNTS, [[1, 0], [1, -0.1]], [[1, 0.01]]),
    ],
)
def test_a_missing_constant_is_told_from_a_heavy_tail(function, rows, stated, proper, improper):
    found = search_tails(support_of(function, rows, stated), np.array(proper + improper, float))
    assert found.improper.tolist() == [False] * len(proper) + [True] * len(improper)


@pytest.mark.parametrize(
    ("function", "rows", "stated", "theta", "log_z"),
    [
        (conway, POISSON, None, [np.log(40), 1], 40),
        (conway, SPREAD, COUNTS, [-0.001, 0], -np.log1p(-np.exp(-0.001))),
        (conway, 25_000 * POISSON, COUNTS, [np.log(1e5), 1], 1e5),
        (normal, REAL, None, [505, 0.01], np.log(200 * np.pi) / 2),
        (student, REAL, constraints.real, [1, 0], np.log(np.pi)),
        (beta, SHARES, None, [0.2, 0.6], special.betaln(0.2, 0.6)),
        (linked, POISSON.reshape(-1, 2), COUNTS, [np.log(9), 0], 18),
    ],
)
def test_constants_match_closed_forms(function, rows, stated, theta, log_z):
    support, thetas = support_of(function, rows, stated), np.array([theta], float)
    ((*_, found),) = sums(support, grid_for(support, thetas), thetas, rows[:1])
    assert found.item() == pytest.approx(log_z, abs=5e-4)


def test_an_improper_estimate_is_not_ok_and_is_not_simulated():
    with pytest.warns(UntrustedResultWarning, match="no normalizing constant at the estimate"):
        fit = estimate(Unnormalized(conway, np.array([0.0, 1.0])), SPREAD)
    assert fit.parameters[1] < 0 and not fit.ok
    with pytest.raises(InputError, match="no normalizing constant"):
        egm.simulate(fit, 10)
    with pytest.warns(UntrustedResultWarning, match="no normalizing constant"):
        table = analysis.compare([fit, estimate(Unnormalized(poisson, np.ones(1)), SPREAD)])
    assert table.verdict.tolist() == ["best", "improper"] and table.difference[1] > 0


def test_weights_take_a_row_out_as_a_refit_would():
    """Score matching on a unit normal estimates the mean, so a refit has a closed form."""
    rows = RNG.multivariate_normal([0, 0], [[9, 0], [0, 0.25]], 100)
    density = Unnormalized(lambda t, x: -jnp.sum((x - t) ** 2) / 2, np.zeros(2))
    thetas = RNG.multivariate_normal(rows.mean(axis=0), np.cov(rows.T) / 100, 5000)
    loss = calibrate(density_loss(RULES["score-matching"], density, rows), thetas)
    weights = Draws(thetas, loss).weights(slice(None), np.arange(len(thetas)))
    shifts = np.exp(weights.without) @ thetas - thetas.mean(axis=0)
    slopes = np.linalg.lstsq((rows.mean(axis=0) - rows) / 99, shifts)[0]
    np.testing.assert_allclose(np.diag(slopes), 1, atol=0.1)


def test_the_common_loss_ignores_the_models_own_moves():
    refits = Refits(np.array([[500, 0.01], [501, 0.01]]), np.zeros(len(REAL), int), True)
    found = []
    for rule, shift in (("ratio-log", 3), ("ratio-brier", 20)):
        density = Unnormalized(normal, np.ones(2), Shift(shift))
        found.append(common_losses(Support.of(density, RULES[rule], REAL, ("a",)), refits)[0])
    np.testing.assert_array_equal(*found)
    assert found[0][0].sum() != found[0][1].sum()


def test_estimates_are_ranked_by_their_log_density_on_held_out_rows():
    fits = {
        f.__name__: estimate(Unnormalized(f, np.array([500, 0.05])), REAL)
        for f in (laplace, normal)
    }
    table = analysis.compare(fits)
    assert table[["run", "verdict", "score"]].values.tolist() == [
        ["normal", "best", "log"],
        ["laplace", "worse", "log"],
    ]
    mean, precision = fits["normal"].parameters
    fitted = stats.norm.logpdf(REAL, mean, precision**-0.5).sum()
    assert table.elpd[0] + table.p_loo[0] == pytest.approx(fitted, abs=0.05)
    assert 0.5 < table.p_loo[0] < 5
    drawn = egm.simulate(fits["normal"], 20_000)["x1"]
    assert stats.kstest(drawn, stats.norm(mean, precision**-0.5).cdf).pvalue > 1e-3
    p_values = {n: analysis.predictive_checks(f).summary.p_value.min() for n, f in fits.items()}
    assert p_values["laplace"] < 0.01 < p_values["normal"]
    other = estimate(Unnormalized(normal, np.array([50, 1.0])), REAL / 10)
    with pytest.raises(InputError, match="observe different values"):
        analysis.compare([fits["normal"], other])


def test_two_continuous_columns_get_the_ratio_score_and_no_simulation():
    fit = estimate(Unnormalized(normal, np.array([500, 0.05])), REAL.reshape(-1, 2))
    assert analysis.loo(fit).score == "ratio-log" and "no log probability" in repr(
        analysis.loo(fit)
    )
    with pytest.raises(InputError, match="only a discrete support or one of one dimension"):
        analysis.predictive_checks(fit)


def test_columns_that_no_move_changes_are_given():
    dose = RNG.integers(3, size=600)
    frame = pd.DataFrame({"dose": dose, "count": RNG.poisson(np.exp(0.5 + 0.6 * dose))})
    density = Unnormalized(
        lambda t, x: poisson([t[0] + t[1] * x[0]], x[1]), np.zeros(2), Step([0, 1])
    )
    fit = estimate(density, frame)
    rates = np.exp(fit.parameters[0] + fit.parameters[1] * np.arange(3))
    found = analysis.loo(fit)
    fitted = stats.poisson.logpmf(frame["count"], rates[dose]).sum()
    assert found.elpd + found.p_loo == pytest.approx(fitted, abs=1e-3)
    means = egm.simulate(fit, 30_000).groupby("dose")["count"].mean()
    np.testing.assert_allclose(means, rates, atol=4 * (rates[2] / 9000) ** 0.5)
    assert set(egm.simulate(fit, 50, given={"dose": 2})["dose"]) == {2}
    checks = analysis.predictive_checks(fit)
    assert checks.summary.p_value.min() > 0.01
    # The estimate's own error is at least that of the data's mean, and adds to the replicates'.
    assert checks.statistics.sd[0] > 1.25 * (rates[dose].mean() / 600) ** 0.5


def test_a_held_column_conditions_the_other():
    rows = POISSON.reshape(-1, 2)
    rows = rows[rows.prod(axis=1) < 20]
    fit = estimate(Unnormalized(linked, np.array([1, -0.1]), support=COUNTS), rows)
    rate = np.exp(fit.parameters[0] + 6 * fit.parameters[1])
    drawn = egm.simulate(fit, 20_000, given={"x1": 6})
    assert set(drawn.x1) == {6} and abs(drawn.x2.mean() - rate) < 4 * (rate / 20_000) ** 0.5


def conway_model(data):
    t = numpyro.sample("t", dist.Normal(np.array([0, 0.5]), 1).to_event(1))
    numpyro.sample("x", Unnormalized(conway, t, support=COUNTS), obs=data.values)


def test_a_stored_run_is_checked_without_its_code(tmp_path, capsys):
    run = tmp_path / "run"
    posterior = egm.sample(conway_model, pd.DataFrame({"n": POISSON[:, 0]}), output=run)
    found = analysis.loo(egm.load(run))
    best = stats.poisson.logpmf(POISSON, POISSON.mean()).sum()
    assert posterior.ok and best - 4 < found.elpd < best + 2 and 1 < found.p_loo < 4
    assert main(["analyze", str(run)]) == 0
    assert "do not stand out" in capsys.readouterr().out
    assert len(pd.read_csv(run / "findings" / "loo.csv")) == 400
    assert main(["simulate", str(run), "-n", "5000", "-o", str(tmp_path / "new.csv")]) == 0
    assert pd.read_csv(tmp_path / "new.csv")["n"].var() == pytest.approx(POISSON.var(), rel=0.15)
    assert main(["report", str(run), "--checks"]) == 0
    page = (run / "report.html").read_text("utf-8")
    assert "distribution of values" in page and "Not available" not in page
    assert main(["compare", str(run), str(run)]) == 0 and "tie" in capsys.readouterr().out
    assert main(["analyze", str(run), "--what-if"]) == 2
    assert "distribution" in egm.plots.predictive_check(posterior, Figure().subplots()).get_title()


def test_a_posterior_with_a_share_of_improper_draws_is_not_ok():
    geometric = np.random.default_rng(1).geometric(0.25, (400, 1)) - 1.0
    with pytest.warns(UntrustedResultWarning, match=r"no normalizing constant at [\d.]+% of"):
        posterior = egm.sample(conway_model, geometric, num_draws=250)
    share = (posterior.tree["posterior"]["t"].values[..., 1] < 0).mean()
    stated = float(posterior.problems[-1].split("% of")[0].split()[-1]) / 100
    assert 0.05 < share < 0.95 and stated == pytest.approx(share, abs=0.08)
