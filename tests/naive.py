"""Deliberately slow answers, written from the definition and sharing no code with the package."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayes_egm.data import Table
from bayes_egm.families import ISING, Family, Theta, ordinal, poisson, truncated_poisson


class Case(NamedTuple):
    """A family of the package beside an independent statement of it."""

    family: Family
    supports: list
    node: object = lambda x: [x]
    pair: object = lambda x, y: x * y
    base: object = lambda x: 0.0

    @property
    def space(self):
        return self.family.space(len(self.supports))

    def theta(self, seed, scale=0.4):
        rng = np.random.default_rng(seed)
        p = len(self.supports)
        largest = max(abs(self.pair(x, x)) for x in self.supports[0][:4])
        pairs = rng.normal(0, scale / largest**0.5, math.comb(p, 2))
        nodes = rng.normal(0, scale, (p, len(self.node(0))))
        return Theta(nodes, -abs(pairs) if self.family.negative_edges else pairs)

    def statistics(self, state):
        nodes = [value for x in state for value in self.node(x)]
        return nodes + [2 * self.pair(x, y) for x, y in itertools.combinations(state, 2)]

    def enumerate(self, theta):
        states = np.array(list(itertools.product(*self.supports)), float)
        statistics = np.array([self.statistics(state) for state in states], float)
        flat = np.concatenate([np.ravel(theta.nodes), theta.pairs])
        log_q = statistics @ flat + [sum(map(self.base, state)) for state in states]
        log_z = logsumexp(log_q)
        mass = np.exp(log_q - log_z)
        mean = mass @ statistics
        covariance = (statistics - mean).T @ ((statistics - mean) * mass[:, None])
        return Enumeration(states, statistics, mass, log_z, mean, covariance)


class Enumeration(NamedTuple):
    states: np.ndarray
    statistics: np.ndarray
    mass: np.ndarray
    log_z: float
    mean: np.ndarray
    covariance: np.ndarray

    def draw(self, num_rows, seed):
        return np.random.default_rng(seed).choice(self.states, num_rows, p=self.mass)


def table(values):
    values = np.asarray(values, float)
    return Table(values, tuple(f"v{j + 1}" for j in range(values.shape[1])))


def ising(num_nodes):
    return Case(ISING, [[0, 1]] * num_nodes)


def _log_inverse_factorial(x):
    return -math.log(math.factorial(int(x)))


CASES = {
    "ising": ising(4),
    "poisson": Case(
        poisson(table([[0, 5, 1], [2, 0, 0]])), [list(range(25))] * 3, base=_log_inverse_factorial
    ),
    "truncated_poisson": Case(
        truncated_poisson(table([[0, 3, 1, 0], [2, 0, 0, 1]])),
        [[0, 1, 2, 3]] * 4,
        base=_log_inverse_factorial,
    ),
    # Items with 4, 2 and 3 categories; nobody chose category 1 of the last.
    "ordinal": Case(
        ordinal(table([[0, 0, 0], [1, 1, 2], [2, 0, 3], [3, 1, 0]])),
        [[0, 1, 2, 3], [0, 1], [0, 2, 3]],
        node=lambda x: [x == 1, x == 2, x == 3],
    ),
    "blume_capel": Case(
        Family("Blume-Capel", [-1, 0, 1], node_statistics=lambda x: [x, x * x]),
        [[-1, 0, 1]] * 4,
        node=lambda x: [x, x * x],
    ),
    # A pair statistic that is no product, and has factors of both signs.
    "distance": Case(
        Family("distance", [0, 1, 2], pair_statistic=lambda x, y: 1 - abs(x - y) ** 1.5),
        [[0, 1, 2]] * 3,
        pair=lambda x, y: 1 - abs(x - y) ** 1.5,
    ),
}
