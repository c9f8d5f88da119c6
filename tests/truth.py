"""Posteriors by importance sampling over naive enumeration, to hold the samplers against."""

import itertools
from functools import cache
from typing import NamedTuple

import naive
import numpy as np
from arviz_stats.base import array_stats
from scipy import integrate, optimize, stats
from scipy.special import logsumexp, softmax


def rows(case, num_rows, seed=0, scale=0.5):
    return case.enumerate(case.theta(seed, scale)).draw(num_rows, seed)


def log_likelihood(case, values):
    """(draws, d) θ ↦ the log-likelihood of rows that may have gaps."""
    whole = case.enumerate(case.theta(0))
    base = np.array([sum(map(case.base, state)) for state in whole.states])
    distinct, counts = np.unique(np.nan_to_num(values, nan=-99), axis=0, return_counts=True)
    fits = ((distinct[:, None] == whole.states) | (distinct[:, None] == -99)).all(axis=2)

    def function(thetas):
        log_q = thetas @ whole.statistics.T + base
        mass = softmax(log_q, axis=-1)
        return np.log(mass @ fits.T + 1e-300) @ counts

    return function


@cache
def _lasso_table(count):
    totals = np.geomspace(1e-3, 100, 300)
    penalty = np.geomspace(1e-3, 300, 3000)[:, None]
    density = stats.gamma.pdf(penalty**2, 0.01, scale=100) * 2 * penalty
    integrand = density * (penalty / 2) ** count * np.exp(-penalty * totals)
    return np.log(totals), np.log(integrate.trapezoid(integrand, penalty, axis=0))


def lasso_density(edges):
    """The default prior of the edges, with λ integrated out numerically."""
    return np.interp(np.log(np.abs(edges).sum(axis=-1) + 1e-9), *_lasso_table(edges.shape[-1]))


class Weighted(NamedTuple):
    draws: np.ndarray
    weights: np.ndarray
    log_evidence: float

    def moments(self, values):
        """Mean, sd and effective sample size."""
        mean = self.weights @ values
        return mean, np.sqrt(self.weights @ (values - mean) ** 2), 1 / (self.weights**2).sum()


def importance_sample(log_density, size, num_draws=60_000):
    """Adaptive importance sampling from a t distribution, started at the mode."""
    centre = optimize.minimize(lambda x: -log_density(x[None])[0], np.full(size, -0.1)).x
    shape, rng = 0.05 * np.eye(size), np.random.default_rng(0)
    for count in (num_draws // 6,) * 4 + (num_draws,):
        proposal = stats.multivariate_t(centre, shape, df=6, seed=rng)
        draws = proposal.rvs(count)
        log_weights = log_density(draws) - proposal.logpdf(draws)
        weights = np.exp(log_weights - logsumexp(log_weights))
        centre = weights @ draws
        shape = 0.9 * np.cov(draws.T, aweights=weights) + 0.1 * shape
    return Weighted(draws, weights, logsumexp(log_weights) - np.log(count))


def edge_moments(case, values, edge_density=lasso_density):
    """Of the posterior with Normal(0, 10) node terms."""
    space, likelihood = case.space, log_likelihood(case, values)
    split = space.num_node_terms

    def log_density(thetas):
        nodes = -(thetas[:, :split] ** 2).sum(axis=1) / 200
        valid = (thetas[:, split:] <= 0).all(axis=1) | (not space.negative_edges)
        return likelihood(thetas) + nodes + edge_density(thetas[:, split:]) - 1e3 * ~valid

    sample = importance_sample(log_density, space.size)
    return sample.moments(sample.draws[:, split:])


def graph_evidence(values, scale):
    """Every graph of an Ising model with a Laplace slab, and the log evidence of each."""
    num_nodes = values.shape[1]
    likelihood = log_likelihood(naive.ising(num_nodes), values)
    graphs = np.array(
        list(itertools.product([False, True], repeat=num_nodes * (num_nodes - 1) // 2))
    )
    evidence = []
    for graph in graphs:
        layout = np.eye(num_nodes + len(graph))[np.append(np.ones(num_nodes, bool), graph)]

        def log_density(free, layout=layout):
            nodes, edges = free[:, :num_nodes], free[:, num_nodes:]
            slab = -np.abs(edges) / scale - np.log(2 * scale)
            return likelihood(free @ layout) - (nodes**2).sum(axis=1) / 200 + slab.sum(axis=1)

        sample = importance_sample(log_density, len(layout), 12_000)
        evidence.append(sample.log_evidence)
    return graphs, np.array(evidence)


def inclusion_probabilities(graphs, evidence, log_graph_prior):
    return softmax(evidence + [log_graph_prior(graph) for graph in graphs]) @ graphs


def assert_matches(draws, truth, bias=0.0):
    """Means and sds of (chain, draw, k) within 4.5 Monte Carlo errors, plus ``bias`` sds."""
    mean, sd, worth = truth
    draws = np.asarray(draws, float)
    offsets = draws - draws.mean(axis=(0, 1))
    ess, square_ess = (
        array_stats.ess(x, chain_axis=0, draw_axis=1, method="mean") for x in (draws, offsets**2)
    )
    assert min(ess.min(), worth) > 200, "too few effective draws for the test to have power"
    shift = np.abs(draws.mean(axis=(0, 1)) - mean) / sd
    np.testing.assert_array_less(shift, 4.5 * np.sqrt(1 / ess + 1 / worth) + bias)
    spread = np.std(offsets**2, axis=(0, 1)) / (2 * sd**2)
    ratio = np.abs(draws.std(axis=(0, 1)) / sd - 1)
    np.testing.assert_array_less(ratio, 4.5 * spread * np.sqrt(1 / square_ess + 1 / worth) + bias)
