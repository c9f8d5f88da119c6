"""The network and the heat map, from node names and one weight for each pair j < k."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.model import EdgeSet
from bayes_egm.plots.chart import (
    BLUE,
    GREEN,
    GREY,
    INK,
    VERMILION,
    Axis,
    Cells,
    Chart,
    Dots,
    Mark,
    Segments,
    Words,
)
from bayes_egm.plots.layout import (
    bends,
    circle_positions,
    cluster_order,
    inward_bends,
    spring_positions,
)
from bayes_egm.plots.lettering import shortened, text_width

Layout = str | Mapping[str, Sequence[float]]

#: More lines than this hide each other, so only the strongest are drawn.
MOST_EDGES = 400
#: Past this many nodes, the labels go round a circle and the heat map prints no numbers.
_MOST_ON_SPRINGS, _MOST_NUMBERED = 60, 20


class _Placement(NamedTuple):
    points: np.ndarray
    radius: float
    words: Words
    corners: np.ndarray  # (2, 2): lower left, upper right


def network_chart(
    names: Sequence[str],
    pairs: np.ndarray,
    hidden: np.ndarray | None = None,
    *,
    affinity: np.ndarray | None = None,
    layout: Layout = "auto",
    room: np.ndarray | None = None,
    largest: float | None = None,
    signs: tuple[str, str] = ("positive", "negative"),
    undecided: np.ndarray | None = None,
    signed: np.ndarray | None = None,
    title: str = "",
) -> Chart:
    """A line for each weight that is finite and not zero.

    Args:
        hidden: (p,) which nodes are hidden units.
        affinity: (p, p) what places the nodes; by default the weights do.
        room: the width and height to fill, where the caller has fixed them.
        largest: the weight of the widest line, to give several charts one scale.
        signs: what the legend calls the two colours.
        undecided: which pairs to draw as hairlines, behind the rest.
        signed: False for the pairs whose weight is a size, which get a third colour.
    """
    size = len(names)
    pairs = np.nan_to_num(np.asarray(pairs, float), posinf=0, neginf=0)
    font_size = 13 if size <= 20 else 11 if size <= 100 else 10
    affinity = EdgeSet(size).matrix(pairs) if affinity is None else affinity
    points, radius, words, corners = _place(names, affinity, layout, room, font_size)

    drawn = np.argsort(np.abs(pairs), kind="stable")[-MOST_EDGES:]
    largest = largest or np.abs(pairs).max()
    sources, targets = EdgeSet(size).ends
    marks: list[Mark] = []
    if undecided is not None and undecided.any():
        (x0, y0), (x1, y1) = points[sources[undecided]].T, points[targets[undecided]].T
        opacity = np.clip(6 / np.sqrt(undecided.sum()), 0.08, 0.7)
        marks.append(Segments(x0, y0, x1, y1, GREY, 0.8, opacity, label="undecided"))
    directions = np.sign(pairs) * (1 if signed is None else signed)
    for sign, colour, label in zip(
        (0, 1, -1), (GREEN, BLUE, VERMILION), ("nominal: no sign", *signs), strict=True
    ):
        chosen = drawn[(directions[drawn] == sign) & (pairs[drawn] != 0)]
        if not chosen.size:
            continue
        j, k, weights = sources[chosen], targets[chosen], pairs[chosen]
        shares = np.abs(weights) / largest
        tips = [f"{names[a]} — {names[b]}: {w:.3g}" for a, b, w in zip(j, k, weights, strict=True)]
        (x0, y0), (x1, y1) = points[j].T, points[k].T
        widths, opacities = 0.5 + radius * 0.8 * shares, 0.35 + 0.6 * shares
        bend = (
            bends(points, j, k, radius + 6) if words.angles is None else inward_bends(points, j, k)
        )
        marks.append(
            Segments(x0, y0, x1, y1, colour, widths, opacities, sign < 0, label, tips, bend)
        )

    hidden = np.zeros(size, bool) if hidden is None else np.asarray(hidden)
    for members, hollow, label in ((~hidden, False, "observed"), (hidden, True, "hidden")):
        x, y = points[members].T
        tips = [names[node] for node in np.flatnonzero(members).tolist()]
        label = label if hidden.any() else ""
        marks.append(Dots(x, y, INK, radius, hollow=hollow, label=label, tips=tips))
    lines = (mark.columns[:6].reshape(3, 2, -1) for mark in marks if isinstance(mark, Segments))
    middles = [(start + 2 * control + end).T / 4 for start, control, end in lines]
    extent = np.vstack([corners, *(middle + margin for middle in middles for margin in (-8, 8))])
    (left, bottom), (right, top) = extent.min(axis=0), extent.max(axis=0)
    return Chart(
        Axis(left, right),
        Axis(bottom, top),
        [*marks, words],
        f"A network of {size} nodes and {np.count_nonzero(pairs[drawn])} edges",
        title=title,
        width=right - left,
        height=top - bottom,
        font_size=font_size,
        bare=True,
        rigid=True,
    )


def _place(
    names: Sequence[str],
    affinity: np.ndarray,
    layout: Layout,
    room: np.ndarray | None,
    font_size: float,
) -> _Placement:
    size, labels = len(names), shortened(names)
    widths = np.array([text_width(label, font_size) for label in labels])
    if isinstance(layout, str) and layout not in ("auto", "spring", "circle"):
        raise InputError(
            f"The layout is {layout!r}. Choose 'auto', 'spring' or 'circle', or give a mapping "
            "from each node's name to its (x, y)."
        )
    if layout == "circle" or (layout == "auto" and size > _MOST_ON_SPRINGS):
        directions = circle_positions(cluster_order(names, affinity))
        ring = max(170, size * 1.3 * font_size / (2 * np.pi))
        radius = min(7, 2.2 * ring / size)
        x, y = directions.T * (ring + radius + 4)
        words = Words(x, y, labels, angles=np.arctan2(y, x))
        ends = directions * (ring + radius + 4 + widths[:, None])
        extent = np.vstack([ends, [[-ring, -ring], [ring, ring]]])
        corners = np.array([extent.min(axis=0) - 12, extent.max(axis=0) + 12])
        return _Placement(directions * ring, radius, words, corners)

    # A node's box holds its dot, and its label below that.
    radius = 8 if size <= 20 else 6
    height = 2 * radius + font_size + 12
    boxes = np.column_stack([np.maximum(widths, 2 * radius) + 8, np.full(size, height)])
    frame = np.array([1.0, 0.75]) * np.clip(190 * np.sqrt(size), 360, 920)
    frame = frame if room is None else room
    frame = frame * max(1, np.sqrt(2.6 * boxes.prod(axis=1).sum() / frame.prod()))
    if isinstance(layout, str):
        elbow_room = 0.5 * np.sqrt(frame.prod() / size)
        centres = spring_positions(names, affinity, np.maximum(boxes, elbow_room), frame)
    else:
        centres = _given_positions(names, layout)
        centres *= 0.9 * frame.min() / (np.ptp(centres, axis=0).max() or 1)
    words = Words(centres[:, 0], centres[:, 1] - radius - 1, labels, halo=True)
    corners = np.array([(centres - boxes / 2).min(axis=0), (centres + boxes / 2).max(axis=0)])
    return _Placement(centres + np.array([0, font_size / 2 + 2]), radius, words, corners)


def _given_positions(names: Sequence[str], layout: Mapping[str, Sequence[float]]) -> np.ndarray:
    for name in names:
        if np.shape(layout.get(name, ())) != (2,) or not np.isfinite(layout[name]).all():
            raise InputError(f"The layout has no (x, y) for {name!r}. Give one for every node.")
    return np.array([layout[name] for name in names], float)


def heat_map_chart(
    names: Sequence[str],
    pairs: np.ndarray,
    *,
    order: np.ndarray | None = None,
    title: str = "edge weight θ",
    limit: float | None = None,
) -> Chart:
    """The symmetric matrix of the weights, coloured up to ±limit. NaN is grey."""
    size = len(names)
    order = np.arange(size) if order is None else order
    matrix = EdgeSet(size).matrix(np.asarray(pairs, float), np.nan)[np.ix_(order, order)]
    finite = np.isfinite(matrix)
    largest = float(np.abs(matrix[finite]).max(initial=0)) or 1.0
    limit = limit or largest
    marks: list[Mark] = [Cells(np.where(finite, matrix, np.nan), limit, title)]
    if size <= _MOST_NUMBERED and 0.01 <= largest < 10:
        dark = np.abs(matrix) > 0.62 * limit
        for cells, colour in ((finite & dark, "#ffffff"), (finite & ~dark, INK)):
            rows, columns = np.nonzero(cells)
            texts = [_two_places(value, limit) for value in matrix[cells]]
            marks.append(Words(columns, rows, texts, colour))
    if size > _MOST_ON_SPRINGS:  # lines to lead the eye from a cell to its names
        cuts, end = np.arange(9.5, size - 1, 10), size - 0.5
        marks += [
            Segments(cuts, -0.5, cuts, end, GREY, 0.4),
            Segments(-0.5, cuts, end, cuts, GREY, 0.4),
        ]
    labels = shortened(names[node] for node in order.tolist())
    cell = np.clip(680 / size, 8.5, 56 if size < 8 else 35)
    return Chart(
        Axis.of_names(labels),
        Axis.of_names(labels, downward=True),
        marks,
        f"A heat map of the {title} of each pair of {size} nodes",
        width=cell * size,
        height=cell * size,
        font_size=min(11, 0.85 * cell),
        rigid=True,
    )


def _two_places(value: float, limit: float) -> str:
    """'−.25': without the leading zero, and with a third place where every weight is small."""
    text = f"{value:z.{2 if limit >= 0.1 else 3}f}"
    return text.replace("0.", ".").replace("-", "−")
