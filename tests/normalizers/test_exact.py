import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import CASES, ising

from bayes_egm.engine.exact import Exact
from bayes_egm.errors import InputError
from bayes_egm.families import ISING, Theta


@pytest.mark.parametrize("name", CASES)
def test_log_z_and_gradient_match_naive_summation(name):
    case = CASES[name]
    theta = case.theta(0)
    truth, estimate = case.enumerate(theta), Exact(case.space)(theta)
    assert estimate.log_z == pytest.approx(truth.log_z, abs=1e-8)
    np.testing.assert_allclose(estimate.gradient, truth.mean, atol=1e-8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([2, 7]), st.integers(0, 10_000), st.floats(0.01, 20))
def test_any_ising_model_matches_naive_summation(num_nodes, seed, scale):
    case = ising(num_nodes)
    theta = case.theta(seed, scale)
    assert Exact(case.space)(theta).log_z == pytest.approx(case.enumerate(theta).log_z, abs=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_exact_draws_have_the_enumerated_moments(name):
    case = CASES[name]
    theta = case.theta(3)
    truth = case.enumerate(theta)
    draw = jax.jit(lambda key: Exact(case.space).draw(theta.flatten(), key, 8192))
    mean = case.space.statistics(np.asarray(draw(jax.random.key(0)))).mean(axis=0)
    assert (abs(mean - truth.mean) <= 4.5 * np.sqrt(np.diag(truth.covariance) / 8192)).all()


def test_underflow_gives_nan_and_not_a_wrong_number():
    # Node 2 is pulled hard one way by node 1 and the other way by node 3. The rest are there to
    # make the sum too long for one table.
    matrix = np.zeros((12, 12))
    matrix[:3, :3] = Theta(np.zeros(3), np.array([-500.0, 2000.0, 500.0])).edges
    assert np.isnan(Exact(ISING.space(12))(matrix).log_z)


def test_too_many_states_are_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"2\^40 states.*--likelihood auto"):
        Exact(ISING.space(40))


@pytest.mark.parametrize("size", [6, 12])
def test_every_product_asks_for_full_precision(size):
    program = str(
        jax.make_jaxpr(jax.grad(Exact(ISING.space(size)).log_z))(np.zeros(size * (size + 1) // 2))
    )
    assert program.count("dot_general") == program.count("precision=(Precision.HIGHEST") > 0
