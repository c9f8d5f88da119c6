"""Calibration against closed forms, and the generalized posterior of whole runs."""

import json

import jax
import jax.numpy as jnp
import naive
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from bayes_egm.models import gaussian_mixture, inverse_gaussian, quartic
from numpyro.infer.util import log_density

import bayes_egm as egm
from bayes_egm.cli.main import main
from bayes_egm.model.rows import Rows
from bayes_egm.scores import RULES, Shift, Unnormalized, estimate
from bayes_egm.scores.calibration import calibrate
from bayes_egm.scores.loss import density_loss, graph_loss

COVARIANCE = np.array([[4.0, 1.2], [1.2, 1.0]])
ROWS = np.random.default_rng(0).multivariate_normal([1, -1], COVARIANCE, 4000)
# Score matching on a unit normal is least squares, so the sandwich is the covariance of a mean.
SANDWICH = np.cov(ROWS.T) / len(ROWS)


def unit_normal(mean, x):
    return -jnp.sum((x - mean) ** 2) / 2


def location_loss():
    return density_loss(RULES["score-matching"], Unnormalized(unit_normal, np.zeros(2)), ROWS)


def pilot(centre, spread=0.02):
    return centre + spread * np.random.default_rng(1).normal(size=(100, len(centre)))


def as_normal(function, at):
    """The mean and covariance of the normal density that matches exp(function) at a point."""
    with jax.enable_x64():
        gradient, hessian = jax.jit(lambda t: (jax.grad(function)(t), jax.hessian(function)(t)))(at)
    covariance = np.linalg.inv(-np.asarray(hessian))
    return at + covariance @ np.asarray(gradient), covariance


def test_curvature_calibration_gives_the_sandwich_even_from_a_pilot_off_centre():
    result = calibrate(location_loss(), pilot(ROWS.mean(axis=0) + 0.03))
    mean, covariance = as_normal(result.loss, np.zeros(2))
    np.testing.assert_allclose(mean, ROWS.mean(axis=0))
    np.testing.assert_allclose(covariance, SANDWICH, rtol=0.01)
    assert not result.problems


def test_scalar_calibration_matches_the_trace():
    result = calibrate(location_loss(), pilot(ROWS.mean(axis=0)), "scalar")
    covariance = as_normal(result.loss, np.zeros(2))[1]
    np.testing.assert_allclose(covariance, np.eye(2) * np.trace(SANDWICH) / 2, 0.01, 1e-12)
    assert result.details["learning_rate"] == pytest.approx(2 / np.trace(np.cov(ROWS.T)), rel=0.01)


def test_a_fixed_parameter_is_left_out():
    draws = pilot(ROWS.mean(axis=0))
    draws[:, 0] = 1
    details = calibrate(location_loss(), draws).details
    assert details["num_parameters"] == 1
    assert details["learning_rate"] == pytest.approx(1 / ROWS[:, 1].var(), rel=0.01)


def test_doubtful_calibrations_say_so():
    assert "not calibrated" in calibrate(location_loss(), None, "none").problems[0]
    assert "far from its own optimum" in calibrate(location_loss(), pilot(np.zeros(2))).problems[0]


def ising_loss(num_nodes, num_rows):
    case = naive.ising(num_nodes)
    theta = case.theta(seed=0, scale=0.3)
    found = case.enumerate(theta)
    rows = Rows.from_values(case.space, found.draw(num_rows, seed=0))
    return graph_loss(RULES["ratio-log"], rows), theta.flatten(), found


def test_the_calibrated_log_rule_has_about_the_width_of_the_likelihood():
    loss, truth, found = ising_loss(4, 20_000)
    exact = np.diag(np.linalg.inv(20_000 * found.covariance))[4:]
    raw = np.diag(as_normal(loss, truth)[1])[4:]
    calibrated = np.diag(as_normal(calibrate(loss, pilot(truth)).loss, truth)[1])[4:]
    np.testing.assert_allclose(np.sqrt(calibrated / exact), 1, atol=0.05)
    assert (np.sqrt(raw / exact) < 0.8).all()


def test_more_parameters_than_rows_gives_finite_rates_and_says_so():
    loss, truth, _ = ising_loss(8, 30)
    result = calibrate(loss, pilot(truth))
    assert "30 rows for 36 parameters" in result.problems[-1]
    # The plain sandwich is singular here, and would give some directions an infinite rate.
    assert max(result.details["learning_rate_range"]) < 20


def test_one_line_in_any_numpyro_model():
    fit = estimate(Unnormalized(unit_normal, np.zeros(2)), ROWS, "score-matching")

    def model(calibration):
        mean = numpyro.sample("mean", dist.Normal(np.zeros(2), 100).to_event(1))
        fit.factor("x", mean, calibration=calibration)

    def posterior(mean, calibration="curvature"):
        return log_density(model, (calibration,), {}, {"mean": mean})[0]

    mean, covariance = as_normal(posterior, np.zeros(2))
    np.testing.assert_allclose(mean, ROWS.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(covariance, SANDWICH, rtol=0.01)
    # Single precision, after a trace in double.
    assert jax.jit(posterior)(jnp.zeros(2)).dtype == np.float32
    with pytest.warns(egm.UntrustedResultWarning, match="not calibrated"):
        jax.eval_shape(lambda mean: posterior(mean, "none"), jnp.zeros(2))


@pytest.mark.parametrize(("rate", "complaint"), [(0.5, ""), (4.0, "narrow"), (0.05, "wide")])
def test_a_fixed_rate_multiplies_the_score_and_is_held_against_the_sandwich(rate, complaint):
    found = calibrate(location_loss(), pilot(ROWS.mean(axis=0)), rate)
    drop = found.loss(ROWS.mean(axis=0)) - found.loss(ROWS.mean(axis=0) + np.array([1, 0]))
    assert drop == pytest.approx(rate * len(ROWS) / 2, rel=1e-3)
    assert found.details["matching_rate"] == pytest.approx(2 / np.trace(COVARIANCE), rel=0.05)
    assert len(found.problems) == bool(complaint) and complaint in "".join(found.problems)


def test_the_command_on_a_real_column_far_from_zero(tmp_path, capsys):
    x = np.random.default_rng(0).normal(500, 10, 300)
    pd.DataFrame({"height": x}).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "normal.py").write_text(
        "import jax.numpy as jnp, numpyro, numpyro.distributions as dist, bayes_egm as egm\n"
        "def model(data):\n"
        "    mean = numpyro.sample('mean', dist.Normal(0, 1000))\n"
        "    sd = numpyro.sample('sd', dist.HalfNormal(100))\n"
        "    half = jnp.ones(()) / 2\n"
        "    f = lambda t, x: -half * jnp.sum((x - t[0]) ** 2) / t[1] ** 2\n"
        "    numpyro.sample('x', egm.scores.Unnormalized(f, (mean, sd)), obs=data.values)\n"
    )
    paths = [str(tmp_path / name) for name in ("normal.py", "data.csv", "out")]
    assert main(["sample", *paths[:2], "-o", paths[2]]) == 0
    assert "generalized posterior" in capsys.readouterr().out

    diagnostics = json.loads((tmp_path / "out" / "diagnostics.json").read_text())
    assert diagnostics["ok"] and diagnostics["generalized"] and diagnostics["audit"] is None
    assert not (tmp_path / "out" / "edges.csv").exists()
    table = pd.read_csv(tmp_path / "out" / "parameters.csv", index_col="parameter")
    errors = x.std() / np.sqrt([300, 600])
    assert (abs(table.loc[["mean", "sd"], "mean"] - [x.mean(), x.std()]) < errors).all()
    np.testing.assert_allclose(table.loc[["mean", "sd"], "sd"], errors, rtol=0.25)


def test_binding_a_graph_gives_the_curvature_of_the_likelihood():
    case = naive.ising(3)
    found = case.enumerate(case.theta(seed=0))

    def model(data):
        flat = numpyro.sample("flat", dist.Normal(np.zeros(6), 10).to_event(1))
        numpyro.sample("x", egm.Ising(egm.Theta(flat[:3], flat[3:])), obs=data.values)

    bound = egm.bind(model, found.draw(20_000, seed=0), "ratio-log", progress=False)
    truth = case.theta(seed=0).flatten()
    mean, covariance = as_normal(lambda t: log_density(bound, (), {}, {"flat": t})[0], truth)
    errors = np.sqrt(np.diag(np.linalg.inv(20_000 * found.covariance)))
    assert not bound.problems
    assert (abs(mean - truth) < 4 * errors).all()
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), errors, rtol=0.05)


@pytest.mark.parametrize("part", ["log density", "observed data", "support"])
def test_an_unknown_outside_the_parameters_is_refused(part):
    def model(data):
        mean = numpyro.sample("mean", dist.Normal())
        other = numpyro.sample("other", dist.Normal())

        def nested(x):
            return x - other

        density = Unnormalized(
            (lambda t, x: unit_normal(t, nested(x))) if part == "log density" else unit_normal,
            mean,
            Shift(jnp.ones(2)),
            support=dist.constraints.less_than(99 + other * (part == "support")),
        )
        numpyro.sample("x", density, obs=data.values - other * (part == "observed data"))

    with pytest.raises(egm.InputError, match=f"enters the {part}"):
        egm.sample(model, ROWS[:50], progress=False)


@pytest.mark.parametrize(
    ("model", "rows", "options", "message"),
    [
        ("inverse_gaussian", ROWS[:50], {}, "outside the density's support"),
        ("quartic", ROWS[:50], {"learning_rate": 0}, "above 0"),
        ("quartic", ROWS[:50], {"learning_rate": 1, "calibration": "scalar"}, "only one"),
        ("ising", ROWS[:50] > 0, {"learning_rate": 1}, "takes no --learning-rate"),
        ("gaussian_mixture", ROWS[:50], {"likelihood": "exact"}, "Use a scoring rule"),
        ("quartic", np.r_[ROWS[:50], [[np.nan, 1]]], {}, "--missing drop"),
    ],
)
def test_a_run_refuses_what_a_score_cannot_take(model, rows, options, message):
    with pytest.raises(egm.InputError, match=message):
        egm.sample(model, rows, progress=False, **options)


def density_of(model, rows, values):
    """The site of a shipped model, with its latent variables at ``values``, and its rows."""
    found = {}

    def look(site):
        if site["name"] == "x":
            found.update(density=site["fn"], rows=site["value"])
        return values.get(site["name"])

    numpyro.handlers.substitute(model.model, substitute_fn=look)(naive.table(rows))
    return found["density"], found["rows"]


def test_the_shipped_densities_recover_their_parameters():
    rng, one = np.random.default_rng(0), np.ones(1)
    mixed = rng.normal(size=(1000, 1)) + 6 * (rng.random((1000, 1)) < 0.3)
    correlated = rng.multivariate_normal([5, 0], COVARIANCE, 1000)
    nodes = dict.fromkeys(("linear", "quadratic", "quartic"), np.ones(2))
    for model, rows, start, truth in (
        (gaussian_mixture, mixed, {"weight": one / 2}, [0.3]),
        (
            inverse_gaussian,
            rng.wald(40, 80, (1000, 1)),
            {"concentration_base": one, "scale_base": 0 * one},
            [2, 40],
        ),
        # A normal with correlation ρ = 0.6 has the precision (1, −ρ) / 0.64.
        (
            quartic,
            correlated,
            nodes | {"coupling": one},
            [0.3 / 0.64, 0, 0, 1 / 0.64, 1 / 0.64, 0, 0],
        ),
    ):
        table = estimate(*density_of(model, rows, start)).summary
        assert (abs(table["estimate"] - truth) < 4 * table["se"]).all()
