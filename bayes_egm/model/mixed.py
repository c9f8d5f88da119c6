"""Families whose nodes are of mixed types, each with its scores standardised on the data.

Every node's scores have the mean 0 and the covariance I / 2. A coupling is then the same whatever
the units of a column, and the norm of a nominal node's block is the same whatever its first level.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.mixed import as_mixed, reads_labels
from bayes_egm.errors import InputError
from bayes_egm.model import gaussian
from bayes_egm.model.bins import count_bins
from bayes_egm.model.family import Family
from bayes_egm.model.space import StateSpace


class _Node(NamedTuple):
    """Over a node's K codes: (K,) values, (K, S) statistics, the user's (K, W) scores, and C."""

    values: np.ndarray
    statistics: np.ndarray
    scores: np.ndarray
    log_base: np.ndarray
    #: (K,) the data's share of each code.
    shares: np.ndarray


def _shares(values: np.ndarray, column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    codes = np.searchsorted(values, column, "right") - 1
    return np.bincount(codes, weights, len(values)) / weights.sum()


def _ordered(column: np.ndarray, weights: np.ndarray) -> _Node:
    """A threshold for each category above the lowest, and the category's number as its score."""
    values = np.unique(column)
    thresholds = values[:, None] == np.arange(1, values[-1] + 1)
    return _Node(values, thresholds, values[:, None], 0 * values, _shares(values, column, weights))


def _nominal(column: np.ndarray, weights: np.ndarray) -> _Node:
    node = _ordered(column, weights)
    return node._replace(scores=node.statistics)


def _continuous(column: np.ndarray, weights: np.ndarray) -> _Node:
    """z and z², on top of a standard normal."""
    mean, z = np.average(column, weights=weights), gaussian.POINTS
    values = mean + z * np.average((column - mean) ** 2, weights=weights) ** 0.5
    shares = gaussian.masses(np.zeros(1), np.ones(1), 3)[0]
    return _Node(values, np.column_stack([z, z**2]), values[:, None], -(z**2) / 2, shares)


def _count(column: np.ndarray, weights: np.ndarray) -> _Node:
    """1{x > 0}, t and t², where t is log(1 + x), standardised.

    A statistic is left out where the data have too few distinct counts to bound its term.
    """
    starts, logs, log_base = count_bins(column)
    shares = _shares(starts, column, weights)
    t = (logs - shares @ logs) / (shares @ (logs - shares @ logs) ** 2) ** 0.5
    num_positive, has_zeros = np.count_nonzero(shares[starts > 0]), bool((column == 0).any())
    statistics = [(starts > 0) * (has_zeros and num_positive > 1), t, t**2 * (num_positive > 2)]
    return _Node(starts, np.column_stack(statistics), t[:, None], log_base, shares)


_NODES = {
    "binary": _ordered,
    "ordinal": _ordered,
    "nominal": _nominal,
    "continuous": _continuous,
    "count": _count,
}


def _standardised(node: _Node) -> tuple[np.ndarray, np.ndarray]:
    """(K, W) scores, and the (W, W) loadings that make them from the user's.

    A nominal node's scores set each level against the commoner ones, so its labels play no part.
    """
    centred = node.scores - node.shares @ node.scores
    basis = centred
    if centred.shape[1] > 1:
        basis = np.eye(len(centred))[:, np.argsort(node.shares, kind="stable")[:-1]]
        basis = basis - node.shares @ basis
    root = np.linalg.cholesky((basis.T * node.shares) @ basis)
    scores = gaussian.SCORE * np.linalg.solve(root, basis.T).T
    return scores, np.linalg.lstsq(centred, scores)[0]


def _tabulate(name: str, table: Table) -> StateSpace:
    weights, kinds = table.design.row_weights(table.num_rows), [*map(table.kinds.get, table.names)]
    nodes = [
        _NODES[str(kind)](column[~np.isnan(column)], weights[~np.isnan(column)])
        for kind, column in zip(kinds, table.values.T, strict=True)
    ]
    count, size, width = (
        max(getattr(node, part).shape[axis] for node in nodes)
        for part, axis in (("values", 0), ("statistics", 1), ("scores", 1))
    )
    values, log_base = (np.full((len(nodes), count), fill) for fill in (np.nan, -np.inf))
    statistics, loadings = (
        np.zeros((len(nodes), count, size)),
        np.tile(np.eye(width), (len(nodes), 1, 1)),
    )
    scores, levels = [], []
    for at, (node, kind, column) in enumerate(zip(nodes, kinds, table.names, strict=True)):
        codes, width = node.scores.shape
        values[at, :codes], log_base[at, :codes] = node.values, node.log_base
        statistics[at, :codes, : node.statistics.shape[1]] = node.statistics
        own, loadings[at, :width, :width] = _standardised(node)
        scores.append(np.pad(own, ((0, count - codes), (0, 0))).T)
        labels = {code: label for label, code in reversed(table.coding.get(column, {}).items())}
        levels.append(tuple(labels[x] for x in node.values[1:]) if kind == "nominal" else ("",))
    return StateSpace(
        name,
        values,
        statistics,
        np.vstack(scores)[..., None],
        np.ones(1),
        log_base,
        kinds=tuple(map(str, kinds)),
        levels=tuple(levels),
        loadings=loadings,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Mixed(Family):
    tables: StateSpace

    def space(self, num_nodes: int) -> StateSpace:
        if num_nodes != self.tables.num_nodes:
            raise InputError(
                f"The {self.name} family has {self.tables.num_nodes} nodes, but θ has {num_nodes}. "
                "Build the family and the prior from the same data."
            )
        return self.tables


def _family(name: str, data: Table, default: str | None) -> Family:
    table = as_mixed(data, default)
    tables = _tabulate(name, table)
    supports = [row[~np.isnan(row)] for row in tables.values]
    return _Mixed(name, supports, prepare=partial(as_mixed, default=default), tables=tables)


@reads_labels
def mixed(data: Table) -> Family:
    """Binary, ordinal, nominal, count and continuous nodes, by the types in ``data.kinds``.

    A column without a stated type gets one from its values, unless it holds whole numbers with
    many values. Priors act on the standardised weight of each edge, 2 θ_jk sd_j sd_k.
    """
    return _family("mixed", data, None)


def counts(data: Table) -> Family:
    """Raw counts of any size, with any dispersion and share of zeros, and edges of either sign.

    A node's score is log(1 + x), standardised. It is ``mixed``, with count as the default type.
    """
    return _family("counts", data, "count")
