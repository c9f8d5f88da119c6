"""Posteriors by importance sampling over naive enumeration, to hold the samplers against."""

import itertools
from functools import cache
from typing import NamedTuple

import naive
import numpy as np
from arviz_stats.base import array_stats
from scipy import integrate, optimize, stats
from scipy.special import betaln, logsumexp, poch, softmax

PATTERNS = np.array(list(itertools.product([False, True], repeat=3)))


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


def graph_evidence(values, scale, positive=False, num_draws=12_000):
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

        sample = importance_sample(log_density, len(layout), num_draws)
        signed = np.broadcast_to(positive, len(graph))[graph]
        agree = (sample.draws[:, num_nodes:][:, signed] > 0).all(axis=1)
        evidence.append(sample.log_evidence + np.log(2 ** signed.sum() * sample.weights @ agree))
    return graphs, np.array(evidence)


def inclusion_probabilities(graphs, evidence, log_graph_prior):
    return softmax(evidence + [log_graph_prior(graph) for graph in graphs]) @ graphs


def block_model(graphs, evidence, within=(1, 1), between=(1, 1), components=1, concentration=1):
    """Of four nodes, by a sum over every way to put them in up to 12 components."""
    j, k = np.triu_indices(4, 1)
    masses = {}
    for count in range(1, 13):
        labels = np.array(list(itertools.product(range(count), repeat=4)))
        sizes = (labels[..., None] == np.arange(count)).sum(axis=1)
        shares = poch(concentration, sizes).prod(axis=1) / poch(concentration * count, 4)
        chance = stats.poisson.pmf(count, components) / stats.poisson.sf(0, components)
        keys = np.column_stack([labels[:, j] == labels[:, k], (sizes > 0).sum(axis=1)])
        for key, share in zip(map(tuple, keys.tolist()), shares, strict=True):
            masses[key] = masses.get(key, 0) + chance * share
    keys, prior = np.array([*masses]), np.array([*masses.values()])
    together, numbers = keys[:, :-1], keys[:, -1:] == np.arange(1, 5)
    logs = np.log(prior)[:, None] + evidence
    for (a, b), pairs in ((within, together), (between, 1 - together)):
        logs += betaln(a + pairs @ graphs.T, b + pairs @ ~graphs.T)
    joint = softmax(logs)
    return {
        "inclusion": joint.sum(axis=0) @ graphs,
        "together": joint.sum(axis=1) @ together,
        "numbers": joint.sum(axis=1) @ numbers,
        "prior": prior @ numbers,
    }


def shared_evidence(first, second, differing):
    """Of the rows of three nodes whose marked edges differ, under ``priors.groups``.

    There is one log evidence for each pattern of shared edges, times that pattern's prior.
    """
    likelihoods = [log_likelihood(naive.ising(3), values) for values in (first, second)]
    scales = 3 * stats.invgamma.ppf((np.arange(20) + 0.5) / 20, 2, scale=0.25)[:, None, None]

    def evidence(present):
        def log_density(x):
            own, gaps = np.split(x[:, 6:], [present.sum()], axis=1)
            shared, change = own @ np.eye(3)[present], gaps @ np.eye(3)[differing]
            base = shared - change * len(second) / (len(first) + len(second))
            thetas = np.hstack([x[:, :3], base]), np.hstack([x[:, 3:6], base + change])
            laplace = (-abs(own) / scales - np.log(2 * scales)).sum(axis=2)
            prior = logsumexp(laplace, axis=0) - (x[:, :6] ** 2).sum(axis=1) / 200
            prior += (-abs(gaps) / 0.3 - np.log(0.6)).sum(axis=1)
            return prior + sum(f(theta) for f, theta in zip(likelihoods, thetas, strict=True))

        sample = importance_sample(log_density, 6 + present.sum() + differing.sum(), 3600)
        return sample.log_evidence + betaln(1 + present.sum(), 4 - present.sum())

    return np.array([evidence(present) for present in PATTERNS])


def same_network(first, second):
    """The log₁₀ Bayes factor, from the evidence of every pattern of differences."""
    evidence = logsumexp([shared_evidence(first, second, pattern) for pattern in PATTERNS], axis=1)
    weights = softmax(betaln(1 + PATTERNS.sum(axis=1), 4 - PATTERNS.sum(axis=1))[1:])
    return (evidence[0] - logsumexp(evidence[1:], b=weights)) / np.log(10)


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
