"""A mixed model written from its definition, in the data's own units, with a grid for integrals."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

import bayes_egm as egm


def survey(num_rows, seed=0):
    """Six linked columns, one of each type and a second measurement."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=num_rows)
    noisy = common + 1.3 * rng.normal(size=(6, num_rows))
    return pd.DataFrame(
        {
            "smokes": np.where(noisy[0] > 0.4, "yes", "no"),
            "weight": 70 + 8 * noisy[1],
            "work": np.array(["retired", "employed", "student"])[np.digitize(noisy[2], [-1, 0.6])],
            "mood": np.digitize(-noisy[3], [-0.8, 0.9]) + 1,
            "visits": rng.poisson(np.exp(0.25 * noisy[4] - 0.3)).clip(max=4),
            "sugar": 5 - 0.3 * noisy[5],
        }
    )


def read(frame, **options):
    counts = ["visits"] if "visits" in frame else []
    return egm.data.as_mixed(egm.read_table(frame, counts=counts, **options))


class Node(NamedTuple):
    """At each of its points: statistics, centred scores, base measure, and the log of dx."""

    points: np.ndarray
    statistics: np.ndarray
    scores: np.ndarray
    base: np.ndarray
    log_step: float = 0.0


def _node(table, space, j, points):
    column, kind = table.values[:, j], table.kinds[table.names[j]]
    column = column[~np.isnan(column)]
    if kind == "continuous":
        z = np.linspace(-8, 8, 29) if points is None else (points - column.mean()) / column.std()
        x = column.mean() + column.std() * z
        base, step = -(z**2) / 2 - np.log(column.std()), np.log(column.std() * 16 / 28)
        return Node(x, np.column_stack([z, z * z]), x[:, None] - column.mean(), base, step)
    support = space.values[j, space.possible[j]]
    if kind == "count":  # the bins have tests of their own
        statistics, base = (
            space.node_statistics[j, : len(support)],
            space.log_base[j, : len(support)],
        )
        node = Node(support, statistics, statistics[:, 1:2], base)
    else:
        levels = support[:, None] == np.arange(1, len(support))
        own = levels if kind == "nominal" else support[:, None]
        node = Node(support, levels, own - own[column.astype(int)].mean(axis=0), 0 * support)
    at = slice(None) if points is None else np.searchsorted(support, points, "right") - 1
    return Node(*(part[at] for part in node[:4]))


class Naive:
    """``shift`` adds that much to the log density per unit of each score."""

    def __init__(self, table, theta, shift=None):
        self.table, self.theta, self.shift = table, theta, shift
        self.space = egm.families.mixed(table).space(table.num_nodes)

    def log_q(self, row):
        """Every way to fill a row's gaps, as (ways, p) values, and log q dx of each."""
        nodes = [
            _node(self.table, self.space, j, None if np.isnan(x) else np.array([x]))
            for j, x in enumerate(row)
        ]
        picks = np.indices([len(node.points) for node in nodes]).reshape(len(nodes), -1)
        scores = [node.scores[at] for node, at in zip(nodes, picks, strict=True)]
        total, cells = 0.0, iter(np.asarray(self.theta.pairs))
        terms = np.reshape(self.theta.nodes, (len(row), -1))
        for node, at, own, x in zip(nodes, picks, terms, row, strict=True):
            logits = node.statistics @ own[: node.statistics.shape[1]] + node.base
            total = total + logits[at] + node.log_step * np.isnan(x)
        for first, second in itertools.combinations(scores, 2):
            for one, other in itertools.product(first.T, second.T):
                total = total + 2 * next(cells) * one * other
        if self.shift is not None:
            total = total + np.hstack(scores) @ self.shift
        return np.column_stack([n.points[at] for n, at in zip(nodes, picks, strict=True)]), total

    def log_sum(self, row=None):
        return logsumexp(self.log_q(self._nothing if row is None else row)[1])

    def distribution(self, row=None):
        values, log_q = self.log_q(self._nothing if row is None else row)
        return values, softmax(log_q)

    @property
    def _nothing(self):
        return np.full(self.table.num_nodes, np.nan)


def some_theta(space, seed=0):
    """Flat, with weights small enough for a proper distribution."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(0, 0.15, space.size)
    nodes = theta[: space.num_node_terms].reshape(space.node_shape)
    nodes *= space.free_nodes
    nodes[space.continuous, 1] -= 0.2
    if space.binned.any():
        nodes[space.binned, 2] -= 0.5
    return theta
