"""Families whose nodes are of mixed types, each with its scores standardised on the data.

Every node's scores have the mean 0 and the covariance I / 2. A coupling is then the same whatever
the units of a column, and the norm of a nominal node's block is the same whatever its first level.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.mixed import as_mixed, reads_labels
from bayes_egm.data.nodes import node_type
from bayes_egm.data.nodes.base import NodeType, Support
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError
from bayes_egm.model import gaussian
from bayes_egm.model.family import Family
from bayes_egm.model.space import StateSpace
from bayes_egm.model.tables import padded_bins


def _standardised(
    own: NodeType, name: str, column: np.ndarray, weights: np.ndarray
) -> tuple[Support, np.ndarray]:
    """The support with standardised scores, and the (W, W) loadings that make them."""
    column, weights = column[~np.isnan(column)], weights[~np.isnan(column)]
    support = own.tabulate(column, weights)
    values = np.asarray(support.values, float)
    statistics, scores = (np.reshape(x, (len(values), -1)).astype(float) for x in support[1:3])
    start = f"The type {own.name} gives column {quoted(name)}"
    if (np.diff(values) <= 0).any() or own.encode(values, column)[1].any():
        raise InputError(f"{start} values that do not rise, or that leave out one of its cells.")
    shares = own.shares(values, column, weights)
    centred, basis = (x - shares @ x for x in (scores, own.contrasts(scores, shares)))
    if np.linalg.matrix_rank(covariance := (basis.T * shares) @ basis) < len(covariance):
        raise InputError(f"{start} scores that are constant or collinear in the data. Use fewer.")
    standard = gaussian.SCORE * np.linalg.solve(np.linalg.cholesky(covariance), basis.T).T
    loadings = np.linalg.lstsq(centred, standard)[0]
    return Support(values, statistics, standard, support.log_base), loadings


def _tabulate(name: str, table: Table, types: list[NodeType]) -> StateSpace:
    weights, columns = table.design.row_weights(table.num_rows), (table.names, table.values.T)
    nodes = [_standardised(*node, weights) for node in zip(types, *columns, strict=True)]
    count, size, width = np.max([(*x.statistics.shape, x.scores.shape[1]) for x, _ in nodes], 0)
    count = padded_bins(count) if any(own.binned for own in types) else count
    values, log_base = (np.full((len(nodes), count), fill) for fill in (np.nan, -np.inf))
    statistics = np.zeros((len(nodes), count, size))
    loadings = np.tile(np.eye(width), (len(nodes), 1, 1))
    scores, levels = [], []
    for at, (node, own) in enumerate(nodes):
        codes, width = node.scores.shape
        values[at, :codes], log_base[at, :codes] = node.values, node.log_base
        statistics[at, :codes, : node.statistics.shape[1]] = node.statistics
        loadings[at, :width, :width] = own
        scores.append(np.pad(node.scores, ((0, count - codes), (0, 0))).T)
        levels.append(types[at].score_labels(node, table.coding.get(table.names[at], {})))
    return StateSpace(
        name,
        values,
        statistics,
        np.vstack(scores)[..., None],
        np.ones(1),
        log_base,
        kinds=tuple(own.name for own in types),
        levels=tuple(levels),
        loadings=loadings,
        transforms=tuple(table.transforms.get(n, ()) for n in table.names) * bool(table.transforms),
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


def _family(name: str, data: Table, default: str | None, types: Mapping[str, NodeType]) -> Family:
    prepare = partial(as_mixed, default=default, types=types)
    table = prepare(data)
    shipped = {n: node_type(kind, table.transforms.get(n, ())) for n, kind in table.kinds.items()}
    tables = _tabulate(name, table, list((shipped | dict(types)).values()))
    supports = [row[~np.isnan(row)] for row in tables.values]
    return _Mixed(name, supports, prepare=prepare, tables=tables)


@reads_labels
def mixed(data: Table, types: Mapping[str, NodeType] | None = None) -> Family:
    """Binary, ordinal, nominal, count and continuous nodes, by the types in ``data.kinds``.

    A column without a stated type gets one from its values, unless it holds whole numbers with
    many values. Priors act on the standardised weight of each edge, 2 θ_jk sd_j sd_k. ``types``
    gives some columns, by name, a ``NodeType`` of your own.
    """
    return _family("mixed", data, None, types or {})


def counts(data: Table) -> Family:
    """Raw counts of any size, with any dispersion and share of zeros, and edges of either sign.

    A node's score is log(1 + x), standardised. It is ``mixed``, with count as the default type.
    """
    return _family("counts", data, "count", {})
