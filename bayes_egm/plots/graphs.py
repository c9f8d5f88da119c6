"""The network and the heat map, from node names and one weight for each pair j < k."""

from collections.abc import Sequence

import numpy as np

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
    Mark,
    Segments,
    Words,
)
from bayes_egm.plots.keys import line_widths, width_key
from bayes_egm.plots.lettering import shortened
from bayes_egm.plots.placement import MOST_ON_SPRINGS, Layout, Placement, place
from bayes_egm.plots.styles import NodeStyle

#: More lines than this hide each other, so only the strongest are drawn.
MOST_EDGES = 400
#: Past this many nodes, the heat map prints no numbers.
_MOST_NUMBERED = 20
_SIGNS = ("positive", "negative")


def network_chart(
    names: Sequence[str],
    pairs: np.ndarray,
    hidden: np.ndarray | None = None,
    *,
    affinity: np.ndarray | None = None,
    layout: Layout = "auto",
    room: np.ndarray | None = None,
    largest: float | None = None,
    signs: tuple[str, str] = _SIGNS,
    undecided: np.ndarray | None = None,
    signed: np.ndarray | None = None,
    title: str = "",
    style: NodeStyle | None = None,
    unit: str = "size",
) -> Chart:
    """A line for each weight that is finite and not zero.

    Args:
        hidden: (p,) which nodes are hidden units.
        affinity: (p, p) what places the nodes; by default the weights do.
        room: the width and height to fill, where the caller has fixed them.
        undecided: which pairs to draw as hairlines, behind the rest.

    The other arguments are those of ``place`` and ``edge_marks``.
    """
    edges = EdgeSet(len(names))
    pairs = np.nan_to_num(np.asarray(pairs, float), posinf=0, neginf=0)
    if style and room is not None:
        room = room * [0.7, 1]  # the key takes the rest
    affinity = edges.matrix(pairs) if affinity is None else affinity
    placement = place(names, affinity, layout, room, style)
    marks: list[Mark] = []
    if undecided is not None and undecided.any():
        (x0, y0), (x1, y1) = (placement.points[end[undecided]].T for end in edges.ends)
        opacity = np.clip(6 / np.sqrt(undecided.sum()), 0.08, 0.7)
        marks.append(Segments(x0, y0, x1, y1, GREY, 0.8, opacity, label="undecided"))
    marks += edge_marks(placement, pairs, largest, signs, signed, unit)
    count = min(int(np.count_nonzero(pairs)), MOST_EDGES)
    description = f"A network of {len(names)} nodes and {count} edges"
    return placement.chart(marks, description, hidden, title)


def edge_marks(
    placement: Placement,
    pairs: np.ndarray,
    largest: float | None = None,
    signs: tuple[str, str] = _SIGNS,
    signed: np.ndarray | None = None,
    unit: str = "size",
) -> list[Mark]:
    """The lines of the strongest finite weights, and the key to their widths.

    Args:
        largest: the weight of the widest line, to give several charts one scale.
        signs: what the legend calls the two colours.
        signed: False for the pairs whose weight is a size, which get a third colour.
        unit: what the key calls the size of a weight.
    """
    names, points = placement.names, placement.points
    drawn = np.argsort(np.abs(pairs), kind="stable")[-MOST_EDGES:]
    largest = largest or float(np.abs(pairs).max())
    sources, targets = EdgeSet(len(names)).ends
    directions = np.sign(pairs) * (1 if signed is None else signed)
    marks: list[Mark] = []
    for sign, colour, label in zip(
        (0, 1, -1), (GREEN, BLUE, VERMILION), ("nominal: no sign", *signs), strict=True
    ):
        chosen = drawn[(directions[drawn] == sign) & (pairs[drawn] != 0)]
        if not chosen.size:
            continue
        j, k, weights = sources[chosen], targets[chosen], pairs[chosen]
        shares = np.abs(weights) / largest
        tips = [f"{names[a]} — {names[b]}: {w:.3g}" for a, b, w in zip(j, k, weights, strict=True)]
        (x0, y0), (x1, y1), bend = points[j].T, points[k].T, placement.bends(j, k)
        widths, opacities = line_widths(shares, placement.widest), 0.35 + 0.6 * shares
        marks.append(
            Segments(x0, y0, x1, y1, colour, widths, opacities, sign < 0, label, tips, bend)
        )
    return marks + width_key(largest, placement.widest, unit) if marks else []


def heat_map_chart(
    names: Sequence[str],
    pairs: np.ndarray,
    *,
    order: np.ndarray | None = None,
    title: str = "edge weight θ",
    limit: float | None = None,
    signed: bool = True,
) -> Chart:
    """The symmetric matrix of the weights, coloured up to ±limit, or from 0. NaN is grey."""
    size = len(names)
    order = np.arange(size) if order is None else order
    matrix = EdgeSet(size).matrix(np.asarray(pairs, float), np.nan)[np.ix_(order, order)]
    finite = np.isfinite(matrix)
    largest = float(np.abs(matrix[finite]).max(initial=0)) or 1.0
    limit = limit or largest
    marks: list[Mark] = [Cells(np.where(finite, matrix, np.nan), limit, title, signed)]
    if size <= _MOST_NUMBERED and 0.01 <= largest < 10:
        dark = np.abs(matrix) > 0.62 * limit
        for cells, colour in ((finite & dark, "#ffffff"), (finite & ~dark, INK)):
            rows, columns = np.nonzero(cells)
            texts = [_two_places(value, limit) for value in matrix[cells]]
            marks.append(Words(columns, rows, texts, colour))
    if size > MOST_ON_SPRINGS:  # lines to lead the eye from a cell to its names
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
