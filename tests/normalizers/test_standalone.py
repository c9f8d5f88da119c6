"""The Monte Carlo normalizers on their own: unbiased, 1/N variance, and honest error bars."""

import naive
import numpy as np
import pytest
from scipy import stats

import bayes_egm as egm
from bayes_egm import normalizers

REPLICATES = 200


def replicate(make, theta, num_draws, count=REPLICATES):
    runs = [make(num_draws=num_draws, seed=seed)(theta) for seed in range(count)]
    return normalizers.Estimate(*map(np.array, zip(*runs, strict=True)))


def assert_unbiased(values, expected):
    error = values.std(axis=0, ddof=1) / len(values) ** 0.5
    np.testing.assert_array_less(np.abs(values.mean(axis=0) - expected), 4.5 * error + 1e-6)


def assert_errors_match_spread(values, errors):
    ratio = values.var(axis=0, ddof=1) / (errors**2).mean(axis=0)
    lowest, highest = stats.chi2.ppf([1e-5, 1 - 1e-5], len(values) - 1) / (len(values) - 1)
    assert lowest < np.min(ratio) <= np.max(ratio) < highest


@pytest.fixture(scope="module")
def authors():
    """p = 3, with every entry of θ at −0.8."""
    theta = egm.Theta(np.full(3, -0.8), np.full(3, -0.8))

    def make(**options):
        return normalizers.diagonal_estimate(theta, **options)

    runs = {num_draws: replicate(make, theta, num_draws) for num_draws in (1000, 16_000)}
    return naive.ising(3).enumerate(theta), runs


def test_diagonal_estimates_of_z_and_its_gradient_are_unbiased(authors):
    exact, runs = authors
    z = np.exp(runs[1000].log_z)
    assert_unbiased(z, np.exp(exact.log_z))
    assert_unbiased(z[:, None] * runs[1000].gradient, np.exp(exact.log_z) * exact.mean)


def test_diagonal_variance_falls_as_one_over_n(authors):
    few, many = (
        np.exp(run.log_z)[:, None] * np.column_stack([np.ones(REPLICATES), run.gradient])
        for run in authors[1].values()
    )
    lowest, highest = stats.f.ppf([1e-5, 1 - 1e-5], REPLICATES - 1, REPLICATES - 1)
    ratio = few.var(axis=0) / many.var(axis=0) / 16
    assert lowest < ratio.min() <= ratio.max() < highest


def test_diagonal_errors_match_the_spread_over_seeds(authors):
    for run in authors[1].values():
        assert_errors_match_spread(run.log_z, run.log_z_error)
        assert_errors_match_spread(run.gradient, run.gradient_error)


@pytest.mark.parametrize("name", ["poisson", "truncated_poisson", "ordinal", "distance"])
def test_diagonal_serves_every_family(name):
    case = naive.CASES[name]
    theta = case.theta(0, 0.15)
    exact = case.enumerate(theta)
    found = normalizers.diagonal_estimate(theta, case.family)(theta)
    assert abs(found.log_z - exact.log_z) < 4.5 * found.log_z_error
    np.testing.assert_array_less(
        abs(found.gradient - exact.mean), 4.5 * found.gradient_error + 1e-6
    )


@pytest.mark.parametrize(
    "estimate", [normalizers.anchored_estimate, normalizers.expansion_estimate]
)
def test_anchored_estimates_give_ratios_of_z_with_honest_errors(estimate):
    case = naive.ising(3)
    anchor = case.theta(1)
    theta = egm.Theta(anchor.nodes + 0.02, anchor.pairs - 0.02)
    runs = replicate(lambda **options: estimate(anchor, **options), theta, 2048, 100)
    exact = case.enumerate(theta)
    assert_unbiased(runs.log_z, exact.log_z - case.enumerate(anchor).log_z)
    assert_unbiased(runs.gradient, exact.mean)
    assert_errors_match_spread(runs.log_z, runs.log_z_error)
    assert_errors_match_spread(runs.gradient, runs.gradient_error)
