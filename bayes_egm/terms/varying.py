"""From what varies with a column's labels to the free shifts that the engine takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_egm.data.design import Design
from bayes_egm.model import Array, Varying, namespace


class Shifts(NamedTuple):
    """A model file's own ``shift``, ``edge_shift`` and ``unit``, and θ's ``varying``."""

    shift: Array = None
    edge_shift: Array = None
    unit: Array = None
    varying: Sequence[Varying] = ()

    def taken(self, design: Design) -> tuple[Array, tuple[int, ...]]:
        """(2, n) which shift and which edge shift each row takes, and how many there are of each.

        It reads no values but the design's, and is None where there are no shifts.
        """
        counts = tuple(0 if x is None else np.shape(x)[0] for x in self[:2])
        if not self.varying:
            return None if self.unit is None else np.stack([self.unit] * 2), counts
        of_nodes, of_edges = ([self.unit] * bool(count) for count in counts)
        for own in self.varying:
            of_nodes += [design.index(own.column)]
            of_nodes += [] if own.slopes is None else [*_before(design).T]
            of_edges += [design.index(own.column)] * (own.pairs is not None)
        index = np.array([_distinct(keys or [0 * of_nodes[0]]) for keys in (of_nodes, of_edges)])
        return index, (int(index[0].max()) + 1, (int(index[1].max()) + 1) * bool(of_edges))

    def values(self, design: Design, index: Array) -> list[Array]:
        """The edge shifts and the shifts that there are, in the order of ``taken``."""
        if not self.varying:
            return [x for x in (self.edge_shift, self.shift) if x is not None]
        rows, of_edges = (np.unique(own, return_index=True)[1] for own in index)
        nodes = [] if self.shift is None else [self.shift[self.unit[rows]]]
        edges = [] if self.edge_shift is None else [self.edge_shift[self.unit[of_edges]]]
        for own in self.varying:
            labels = design.index(own.column)
            nodes.append(own.nodes[labels[rows]])
            if own.slopes is not None:
                nodes.append(_by_label(_before(design)[rows], own.slopes, labels[rows]))
            if own.pairs is not None:
                edges.append(own.pairs[labels[of_edges]])
        return [sum(parts) for parts in (edges, nodes) if parts]


def _before(design: Design) -> np.ndarray:
    """(n, regressors) the row before as typed, about its mean."""
    return np.transpose([design.raw(r.column, r.level) - r.mean for r in design.of_role("lag")])


def _distinct(keys: list[np.ndarray]) -> np.ndarray:
    return np.unique(keys, axis=1, return_inverse=True)[1].ravel()


def _by_label(values: np.ndarray, slopes: Array, labels: np.ndarray) -> Array:
    """(n, A) each of (n, k) rows times its label's (k, A) slopes, by one product for each label."""
    order = np.argsort(labels, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    padded = np.zeros((len(slopes), places.max() + 1, values.shape[1]))
    padded[labels, places] = values
    return namespace(slopes).matmul(padded, slopes)[labels, places]
