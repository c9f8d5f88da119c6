"""Where the nodes go. Nothing here is random, and the order of the columns does not matter."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import shortest_path

from bayes_egm.model import EdgeSet

_MOST_ROWS = 20_000


def data_affinity(values: np.ndarray) -> np.ndarray:
    """(p, p) how strongly the columns belong together: their shrunken partial correlations.

    A layout made from the data is the same for every seed, prior and likelihood.
    """
    values = values[:: 1 + len(values) // _MOST_ROWS].astype(float)
    seen = ~np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum(seen.sum(axis=0), 1)
    centred = np.where(seen, values - means, 0)
    norms = np.linalg.norm(centred, axis=0)
    centred /= np.where(norms > 0, norms, 1)
    precision = np.linalg.inv(centred.T @ centred + np.eye(len(norms)))
    scales = np.sqrt(np.diag(precision))
    return np.eye(len(norms)) - precision / np.outer(scales, scales)


def _distances(affinity: np.ndarray) -> np.ndarray:
    """Shortest paths, where a strong pair is a short step and a negative pair counts for less."""
    affinity = np.nan_to_num(affinity, posinf=0, neginf=0) * (1 - np.eye(len(affinity)))
    strength = np.where(affinity > 0, affinity, -0.4 * affinity)
    typical = strength.max(axis=1).mean() or 1.0
    distances = 1 / (0.2 + np.minimum(strength / typical, 1.5) ** 1.5)
    return shortest_path(distances, directed=False)


def _by_name(names: Sequence[str], affinity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The alphabetical order, which settles every tie, and the distances in that order."""
    order = np.array(sorted(range(len(names)), key=names.__getitem__))
    return order, _distances(np.round(affinity[np.ix_(order, order)], 10))


def cluster_order(names: Sequence[str], affinity: np.ndarray) -> np.ndarray:
    """An order of the nodes that puts those which belong together side by side."""
    from scipy.cluster import hierarchy

    order, distances = _by_name(names, affinity)
    pairs = EdgeSet(len(names)).pairs(distances)
    return order[hierarchy.leaves_list(hierarchy.linkage(pairs, "average", optimal_ordering=True))]


def spring_positions(
    names: Sequence[str], affinity: np.ndarray, boxes: np.ndarray, frame: np.ndarray
) -> np.ndarray:
    """(p, 2) centres of (p, 2) boxes: close where the affinity is high, and with no overlap.

    They fill a frame of the given width and height, or a larger one if the boxes need it.
    """
    order, distances = _by_name(names, affinity)
    # Lengthening every distance alike keeps a small network from lying along a line.
    slack = distances.mean() * (0.1 + 6 / len(names))
    points = _kamada_kawai(distances + slack * (distances > 0))
    spans = np.ptp(points, axis=0)
    room = np.maximum(frame - boxes.max(axis=0), frame / 3)
    points *= room / np.maximum(spans, 0.6 * spans.max())
    return _separated(points, boxes[order])[np.argsort(order)]


def _kamada_kawai(distances: np.ndarray) -> np.ndarray:
    """Started from classical scaling, and so with the longest spread across the page."""
    import networkx

    size = len(distances)
    centring = np.eye(size) - 1 / size
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    points = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]))
    points *= np.where(np.sqrt(np.arange(size)) @ points < 0, -1, 1)
    # A slight turn of each node frees a start that lies on a line or has equal points.
    start = dict(enumerate(points + 0.01 * circle_positions(np.arange(size))))
    lengths = {node: dict(enumerate(row)) for node, row in enumerate(distances)}
    placed = networkx.kamada_kawai_layout(networkx.empty_graph(size), lengths, start)
    return np.array(list(placed.values()))


def _separated(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Push overlapping boxes apart, each pair along the axis on which it overlaps least."""
    reach = (boxes.T[:, :, None] + boxes.T[:, None]) / 2
    ranks = np.arange(len(points))
    tie_break = 1e-6 * np.sign(ranks[:, None] - ranks)
    for step in range(1, 2000):
        offsets = points.T[:, :, None] - points.T[:, None] + tie_break
        depths = reach - np.abs(offsets)
        overlapping = (depths > 0).all(axis=0) & (tie_break != 0)
        if not overlapping.any():
            break
        sideways = depths[0] < depths[1]
        pushes = np.sign(offsets) * (depths + 2) * [sideways, ~sideways] * overlapping
        points = points + 0.4 * pushes.sum(axis=2).T
        if step % 40 == 0:  # a jam needs more room
            points *= 1.04
    return points


def bends(points: np.ndarray, j: np.ndarray, k: np.ndarray, clearance: float) -> np.ndarray:
    """How far to bend each line from node j to node k, so that it seems to touch no third node."""
    plane = points @ np.array([1, 1j])
    chords = (plane[k] - plane[j])[:, None]
    lengths = np.maximum(np.abs(chords), 1e-9)
    relative = (plane - plane[j, None]) * chords.conj() / lengths
    along = relative.real / lengths
    between = (along > 1e-6) & (along < 1 - 1e-6)
    options = clearance * np.array([0, 0.7, -0.7, 1.4, -1.4, 2.2, -2.2, 3.2, -3.2])
    gaps = np.abs(relative.imag - options[:, None, None] * 4 * along * (1 - along))
    nearest = np.where(between, gaps, np.inf).min(axis=2)
    return options[np.minimum(nearest, clearance).argmax(axis=0)]


def circle_positions(order: np.ndarray) -> np.ndarray:
    """(p, 2) points on the unit circle, clockwise from the top in the given order."""
    angles = np.pi / 2 - 2 * np.pi * (np.argsort(order) + 0.5) / len(order)
    return np.column_stack([np.cos(angles), np.sin(angles)])
