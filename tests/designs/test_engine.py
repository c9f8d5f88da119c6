"""Sums and simulations under covariates and a cut-off, against naive enumeration."""

import jax
import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from bayes_egm import engine
from bayes_egm.engine.policy import NEVER
from bayes_egm.families import Family
from bayes_egm.likelihoods.expansion import Expansion
from bayes_egm.model import GAP
from bayes_egm.optimisers.coordinates import Coordinates

# Two values that are not 0 and 1 take the binary sweep's restated tables.
SPINS = naive.Case(Family("spins", [-1, 1]), [[-1, 1]] * 4)
DESIGNS = [("ising", 2), ("ordinal", 3), (SPINS, None)]


def assert_draws_follow(study, codes):
    """(draws, p, rows) codes against each row's own distribution, overall and by covariate."""
    mass, states = np.exp(study.log_mass(study.theta)), study.whole.statistics
    drawn = np.array([study.space.unshifted.statistics(own) for own in codes]).mean(axis=0)
    mean, variance = mass @ states, mass @ states**2 - (mass @ states) ** 2
    for side in (np.ones(len(mass)), *study.centred.T):
        error = np.sqrt(side**2 @ variance / len(codes))
        assert (np.abs(side @ (drawn - mean)) <= 4.5 * error + 1e-9).all()


@pytest.mark.parametrize(("case", "least"), DESIGNS)
def test_the_likelihood_and_its_simulated_gradient(study, case, least):
    s, rng = study(case, min_total=least, gaps=0.25), np.random.default_rng(0)
    sums = engine.clamped_log_z(s.space, s.flat, s.codes, rng)[0]
    free = engine.exact_at(engine.ExactByUnit(s.space), s.flat)[s.codes[-1]]
    np.testing.assert_allclose(sums - free, s.log_likelihood(s.theta), atol=1e-9)

    gradient = s.weights @ s.scores(s.flat)
    chains, runs = engine.Population.from_data(s.rows, 200, rng), []
    for _ in range(20):
        run = engine.simulate(chains, s.flat, engine.random_key(rng), 20, 50)
        runs.append(s.rows.statistics - 40 * np.asarray(run.moments))
    limit = stats.t.isf(1e-5, 19) * stats.sem(runs) + 1e-4
    np.testing.assert_array_less(np.abs(np.mean(runs, axis=0) - gradient), limit)


def test_an_expansion_has_the_covariance_within_patterns(study):
    s, rng = study("ising"), np.random.default_rng(0)
    runs = (
        jax.device_get(engine.simulate(chains, s.flat, engine.random_key(rng), 20, 1))
        for chains in (engine.Population.from_data(s.rows, 200, rng) for _ in range(400))
    )
    found = Expansion.from_twins(np.tile(s.flat, (200, 1)), zip(runs, runs, strict=True))
    sides = [
        [s.weights @ s.scores(s.flat + h) for h in step * np.eye(s.space.size)]
        for step in (-1e-3, 1e-3)
    ]
    wanted = np.subtract(*sides) / 2e-3 / 40
    scales = np.sqrt(wanted.diagonal())
    error = 3 / np.sqrt(200 * 200)  # these statistics have a kurtosis below 10
    np.testing.assert_array_less(
        np.abs(found.covariance - wanted) / np.outer(scales, scales), 4.5 * error
    )


def test_the_split_sum_and_its_draws_keep_to_the_cut_off(study):
    s = study(naive.ising(10), min_total=7, terms=False, num_rows=30)
    log_z = engine.exact_at(engine.Exact(s.space), s.flat)
    assert log_z == pytest.approx(logsumexp(s.log_q(s.theta)[0]), abs=1e-9)
    drawn = engine.exact_draws(s.space, s.flat, jax.random.key(0), 6000)
    assert drawn.sum(axis=0).min() == 7
    assert_draws_follow(s, np.split(np.asarray(drawn), 200, axis=1))


def test_annealing_finds_each_patterns_log_z_and_each_rows_sum(study):
    s, rng = study("ordinal", min_total=3, gaps=0.5), np.random.default_rng(0)
    middle = engine.annealed_log_z(s.rows.unshifted(), s.flat[: s.space.unshifted.size], rng)[0]
    offsets, errors = engine.unit_offsets(s.rows, s.flat, rng, NEVER)
    miss = middle.value + offsets[s.codes[-1]] - logsumexp(s.log_q(s.theta), axis=1)
    assert (np.abs(miss) < 4.5 * np.hypot(middle.error, errors[s.codes[-1]])).all()
    sums, errors = engine.annealed_rows(s.space, s.flat, s.codes, rng, num_particles=256)
    exact = s.log_likelihood(s.theta) + logsumexp(s.log_q(s.theta), axis=1)
    assert errors.max() > 0 and (np.abs(sums - exact) < 4.5 * errors + 1e-4).all()


@pytest.mark.parametrize(("ages", "summed"), [(2, True), (12, True), (12, False)])
def test_draws_follow_each_rows_covariates(study, sum_nothing, ages, summed):
    s = study("ising", min_total=1, ages=ages)
    if not summed:
        sum_nothing()
    thetas, patterns = np.tile(s.flat, (150, 1)), np.tile(s.codes[-1], (150, 1))
    codes = list(engine.draws_at(s.space, thetas, 40, np.random.default_rng(0), 0, patterns))
    assert_draws_follow(s, codes)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(0, 6))
def test_without_edges_the_closed_form_holds_under_any_cut_off(study, seed, least):
    s = study("ordinal", seed=seed, min_total=least, num_rows=20)
    flat = np.where(s.space.on_pairs(np.ones(3, bool)), 0, s.flat)
    nothing = s.space.with_units(np.full((3, 20), GAP), s.codes[-1])
    wanted = logsumexp(s.log_q(s.space.unflatten(flat)), axis=1)
    np.testing.assert_allclose(engine.unjoined_log_z(s.space, flat, nothing), wanted, atol=1e-9)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_coordinates_are_one_linear_map_with_its_inverse_and_transpose(study, seed):
    s, rng = study("ising", seed=seed), np.random.default_rng(seed)
    coordinates = Coordinates.from_data(s.rows)
    position, gradient = rng.normal(size=(2, s.space.size))
    np.testing.assert_allclose(coordinates.from_theta(coordinates.to_theta(position)), position)
    pushed = gradient @ coordinates.push_forward(position)
    assert pushed == pytest.approx(coordinates.pull_back(gradient) @ position)
