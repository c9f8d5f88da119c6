"""Undoing label switching among hidden units, so that their edges can be averaged and drawn.

Renumbering the hidden units of a layer leaves a model as it was. So does flipping a binary unit,
which changes the sign of its edges. Draws differ in both ways, even within one chain.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_egm.model import EdgeSet


def aligned(draws: np.ndarray, hidden: np.ndarray, flip: bool) -> np.ndarray:
    """(draws, pairs) edges, each draw relabelled to be most like the others.

    The first pass matches the draws to the last one, and the second to the first pass's mean.
    Each unit ends up the way round that makes its edges to the columns positive in sum.
    """
    edges, result = EdgeSet(len(hidden)), draws[-1:]
    layers = _layers(edges.matrix((draws != 0).any(axis=0)), hidden)
    for _ in range(2):
        pivot = edges.matrix(result.mean(axis=0))
        signs = np.where(flip & hidden & (pivot[:, ~hidden].sum(axis=1) < 0), -1, 1)
        pivot *= np.outer(signs, signs)
        result = np.array(
            [edges.pairs(_matched(edges.matrix(d), pivot, layers, flip)) for d in draws]
        )
    return result


def _layers(linked: np.ndarray, hidden: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Sets of units that may trade places, each with the nodes whose labels are settled before."""
    layers, settled = [], ~hidden
    twins = linked | np.eye(len(hidden), dtype=bool)
    while (waiting := np.flatnonzero(~settled & linked[:, settled].any(axis=1))).size:
        first = waiting[0]
        # Units with the same neighbours, whether or not they are linked to each other.
        alike = (linked == linked[first]).all(axis=1) | (twins == twins[first]).all(axis=1)
        layers.append((np.flatnonzero(alike & ~settled), np.flatnonzero(settled)))
        settled = settled | alike
    return layers


def _matched(
    edges: np.ndarray, pivot: np.ndarray, layers: list[tuple[np.ndarray, np.ndarray]], flip: bool
) -> np.ndarray:
    for units, anchors in layers:
        block = np.ix_(units, anchors)
        likeness = pivot[block] @ edges[block].T
        slots, picks = linear_sum_assignment(np.abs(likeness) if flip else likeness, maximize=True)
        order, signs = np.arange(len(edges)), np.ones(len(edges))
        order[units] = units[picks]
        signs[units] = np.where(flip & (likeness[slots, picks] < 0), -1, 1)
        edges = edges[np.ix_(order, order)] * np.outer(signs, signs)
    return edges
