"""log z, free and given observed nodes, against naive sums."""

import numpy as np
import pytest
from naive import CASES, ising

from bayes_egm.engine.log_z import annealed_log_z, clamped_log_z, corner_bound, exact_log_z
from bayes_egm.engine.policy import NEVER
from bayes_egm.families import ISING, Theta
from bayes_egm.model.rows import Rows
from bayes_egm.optimisers.assessment import normalize


def rows_with_gaps(truth):
    rows = truth.draw(12, 1)
    rows[np.random.default_rng(2).random(rows.shape) < 0.5] = np.nan
    agree = ((truth.states[None] == rows[:, None]) | np.isnan(rows)[:, None]).all(axis=2)
    return rows, truth.log_z + np.log(agree @ truth.mass)


@pytest.mark.parametrize("name", ["poisson", "ordinal", "distance"])
def test_exact_sums(name):
    case = CASES[name]
    theta, space = case.theta(0), case.space
    truth, flat = case.enumerate(theta), space.flatten(theta)
    rows, expected = rows_with_gaps(truth)
    values, errors = clamped_log_z(space, flat, space.encode(rows), np.random.default_rng(0))
    np.testing.assert_allclose(values, expected, atol=1e-8)
    assert not errors.any()
    assert exact_log_z(space, flat).value == pytest.approx(truth.log_z, abs=1e-8)


def test_annealed_sums_are_within_their_errors():
    case, rng = ising(4), np.random.default_rng(0)
    theta, space = case.theta(0, scale=0.8), case.space
    truth, flat = case.enumerate(theta), space.flatten(theta)
    log_z = annealed_log_z(Rows.from_values(space, truth.draw(200, 0)), flat, rng)[0]
    assert 0 < log_z.error <= 0.01
    assert abs(log_z.value - truth.log_z) < 4 * log_z.error
    assert log_z.value == pytest.approx((log_z.forward + log_z.reverse) / 2)

    rows, expected = rows_with_gaps(truth)
    values, errors = clamped_log_z(space, flat, space.encode(rows), rng, NEVER)
    assert errors.any()
    assert (np.abs(values - expected) < 5 * errors + 1e-5).all()


def test_the_corner_bound_is_a_lower_bound():
    case = ising(4)
    theta = case.theta(3, scale=1.0)
    bound = corner_bound(case.space, case.space.flatten(theta), np.random.default_rng(0))
    assert 0 < case.enumerate(theta).log_z - bound < 1


def test_a_mode_that_annealing_misses_is_reported():
    # The row of all ones has nearly all the probability, behind a barrier of about 40 nats.
    space, rng = ISING.space(30), np.random.default_rng(0)
    flat = space.flatten(Theta(np.full(30, -6.0), np.full(435, 0.22)))
    data = Rows.from_values(space, np.zeros((5, 30)))
    log_z, _, problems = normalize(data, flat, False, rng)
    assert log_z.value < 1
    assert "simulation missed" in problems[0]
