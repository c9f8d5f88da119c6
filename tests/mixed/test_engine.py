"""Sums, integrals and draws for mixed nodes, against a grid over every state."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive_mixed import Naive, read, some_theta, survey

import bayes_egm as egm
from bayes_egm import engine
from bayes_egm.data.nodes import count
from bayes_egm.model import Rows
from bayes_egm.terms.regressors import rows_of, settled, under

TABLE = read(survey(300).assign(site=np.arange(300) % 3), covariates="site")
TABLE = settled(TABLE)
SPACE = under(egm.families.mixed(TABLE).space(6), TABLE.design)[0]
THETA = some_theta(SPACE)
PLAIN, MIDDLE = SPACE.unshifted, THETA[: SPACE.unshifted.size]
#: Gaps in nothing, in each kind of node, in both kinds at once, and in nearly everything.
GAPS = [[], [2], [1], [1, 5], [0, 4], [2, 3, 5], [1, 2, 4, 5]]
ROWS = TABLE.values[: len(GAPS)].copy()
for _row, _gaps in zip(ROWS, GAPS, strict=True):
    _row[_gaps] = np.nan
CODES = SPACE.with_units(SPACE.node_codes(ROWS), 2)


def naive(pattern=None):
    theta = SPACE.unflatten(THETA)
    shift = None if pattern is None else (pattern - 1.0) * theta.effects[0]
    return Naive(TABLE, theta, shift)


def moments(values, mass):
    """The mean and the sd of each value and each product of two."""
    j, k = np.triu_indices(values.shape[1])
    standard = (values - TABLE.values.mean(axis=0)) / TABLE.values.std(axis=0)
    terms = np.hstack([standard, standard[:, j] * standard[:, k]])
    return mass @ terms, np.sqrt(mass @ (terms - mass @ terms) ** 2)


def assert_drawn_from(codes, distribution):
    mean, sd = moments(*distribution)
    found = moments(SPACE.decode(codes), np.full(codes.shape[1], 1 / codes.shape[1]))[0]
    assert (np.abs(found - mean) <= 4.5 * sd / codes.shape[1] ** 0.5 + 1e-5).all()


def test_log_z_at_each_row_of_covariates():
    found = engine.exact_at(engine.ExactByUnit(SPACE), THETA)
    np.testing.assert_allclose(found, [naive(at).log_sum() for at in range(3)], atol=1e-6)


def test_rows_with_gaps_of_any_type_are_summed_and_integrated():
    wanted = [naive(2).log_sum(row) for row in ROWS] - SPACE.log_within(ROWS)
    # The naive sum is over the bins of counts, and not over the counts within them.
    wanted += np.nan_to_num(
        count.Count().log_within(SPACE.values[4, SPACE.possible[4]], ROWS[:, 4]), nan=0, neginf=0
    )
    found = engine.exact_at(engine.Clamped.from_codes(SPACE, CODES), THETA)
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    annealed, errors = engine.annealed_rows(SPACE, THETA, CODES, np.random.default_rng(0), 50, 256)
    assert (np.abs(annealed - wanted) <= 4.5 * errors + 1e-4).all()


@pytest.mark.parametrize("summed", [True, False])
def test_gaps_are_filled_from_their_joint_conditional(summed, sum_nothing):
    if not summed:
        sum_nothing()
    copies = CODES[:, -1:].repeat(4096, axis=1)
    drawn = engine.filled(SPACE, THETA[None], copies, np.random.default_rng(0))[0]
    assert_drawn_from(drawn, naive(2).distribution(ROWS[-1]))


def test_exact_draws_and_gibbs_chains():
    rng = np.random.default_rng(0)
    assert_drawn_from(
        next(engine.draws_at(PLAIN, MIDDLE[None], 20_000, rng)), naive().distribution()
    )
    start = SPACE.with_units(SPACE.extremes.repeat(10_000, axis=1), 0)
    assert_drawn_from(engine.run_sweeps(SPACE, THETA, start, 20, rng), naive(0).distribution())


def test_annealing_finds_log_z():
    rows = Rows.from_values(PLAIN, TABLE.values)
    found = engine.annealed_log_z(rows, MIDDLE, np.random.default_rng(0))[0]
    assert abs(found.value - naive().log_sum()) < 4.5 * found.error < 0.1
    assert engine.corner_bound(PLAIN, MIDDLE, np.random.default_rng(0)) < found.value


def test_simulated_moments_are_the_gradient_with_gaps_and_covariates():
    values, rng = TABLE.values.copy(), np.random.default_rng(0)
    values[np.arange(300), np.arange(300) % 6] = np.nan
    rows = rows_of(replace(TABLE, values=values), SPACE)
    with jax.enable_x64():
        exact = np.asarray(engine.gradient_at(engine.exact_normalizer(rows), THETA))
    chains = engine.Population.from_data(rows, 512, rng)
    runs = [
        engine.simulate(chains, THETA, engine.random_key(rng), 20, 20).moments for _ in range(24)
    ]
    assert (abs(np.mean(runs, axis=0) - exact) <= 5.5 * np.std(runs, axis=0) / 24**0.5 + 1e-5).all()


def test_the_same_states_have_the_same_density_in_either_form():
    codes = rows_of(TABLE, SPACE).codes
    np.testing.assert_allclose(SPACE.statistics(codes) @ THETA, SPACE.dot_statistics(THETA, codes))
    np.testing.assert_allclose(SPACE.flatten(SPACE.unflatten(THETA)), THETA, atol=1e-12)
    scores = SPACE.scores_at(codes)[:, 0]
    np.testing.assert_allclose(np.cov(scores[2:4], ddof=0), np.eye(2) / 2, atol=1e-9)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 10**9) | st.integers(0, 6), min_size=2, max_size=40, unique=True))
def test_bins_hold_every_count(counts):
    starts, logs, _ = count.count_bins(np.array(counts, float))
    assert starts[0] == 0 and (np.diff(starts) >= 1).all() and (np.diff(logs) > 0).all()
    assert max(counts) < starts[-1] and len(starts) <= 52
    assert starts[1] == 1 or 0 not in counts
    codes = np.arange(len(starts)).repeat(3)
    drawn = count.Count().within(starts, codes, np.tile([0, 0.5, 0.999], len(starts)))
    assert (np.searchsorted(starts, drawn, "right") - 1 == codes).all()


def test_the_counts_of_each_bin_share_its_probability():
    starts, counts = count.count_bins(np.array([0.0, 1, 3, 9, 40]))[0], np.arange(400_000.0)
    shares, codes = (
        np.exp(count.Count().log_within(starts, counts)),
        np.searchsorted(starts, counts, "right"),
    )
    np.testing.assert_allclose(np.bincount(codes, shares)[1:], 1, atol=1e-6)
    np.testing.assert_allclose(
        np.bincount(codes, shares * counts)[1:], count.Count().summaries(starts)[0], 0.01
    )
