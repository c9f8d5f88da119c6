import jax
import numpy as np
import pytest
from naive import CASES

from bayes_egm.engine.gibbs import expected_statistics, sweeps
from bayes_egm.engine.randomness import random_key

NUM_CHAINS = 20_000


def run(space, theta, start, free=None):
    @jax.jit
    def simulate(codes, key):
        codes = sweeps(space, theta, codes, key, 40, free)
        weights = np.full(NUM_CHAINS, 1 / NUM_CHAINS)
        return codes, expected_statistics(space, theta, codes, weights, free)

    codes = np.repeat(space.encode(start[None]), NUM_CHAINS, axis=1)
    return jax.device_get(simulate(codes, random_key(np.random.default_rng(0))))


@pytest.mark.parametrize("name", CASES)
def test_chains_reach_the_enumerated_moments(name):
    case = CASES[name]
    theta = case.theta(1)
    truth = case.enumerate(theta)
    codes, smoothed = run(case.space, theta.flatten(), truth.states[0])
    tolerance = 4.5 * np.sqrt(np.diag(truth.covariance) / NUM_CHAINS) + 1e-5
    assert (abs(case.space.statistics(codes).mean(axis=0) - truth.mean) < tolerance).all()
    assert (abs(smoothed - truth.mean) < tolerance).all()


@pytest.mark.parametrize("name", ["ising", "ordinal"])
def test_clamped_chains_reach_the_conditional_moments(name):
    case = CASES[name]
    theta = case.theta(2)
    truth = case.enumerate(theta)
    start = truth.states[-1]
    free = np.ones((len(start), NUM_CHAINS), bool)
    free[0] = False
    mass = truth.mass * (truth.states[:, 0] == start[0])
    mean = mass @ truth.statistics / mass.sum()
    spread = np.sqrt(mass @ (truth.statistics - mean) ** 2 / mass.sum())
    codes, smoothed = run(case.space, theta.flatten(), start, free)
    assert (case.space.decode(codes)[:, 0] == start[0]).all()
    assert (abs(smoothed - mean) < 4.5 * spread / NUM_CHAINS**0.5 + 1e-3).all()
