"""The network and the heat map, from one weight for each pair j < k."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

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
from bayes_egm.plots.lettering import shortened
from bayes_egm.plots.placement import MOST_ON_SPRINGS, Placement
from bayes_egm.plots.views import GraphView

#: More lines than this hide each other, so only the strongest are drawn.
MOST_EDGES = 400
#: What a line of no weight measures across, in pixels.
HAIRLINE = 0.5
#: Past this many nodes, the heat map prints no numbers.
_MOST_NUMBERED = 20
_SIGNS = ("positive", "negative")


def network_chart(
    view: GraphView, shown: np.ndarray, signs: tuple[str, str] = _SIGNS, behind: Sequence[Mark] = ()
) -> Chart:
    """The mean weights of some pairs. ``signs`` are what the legend calls the two colours."""
    weights = np.nan_to_num(np.where(shown, view.edges["mean"], 0), posinf=0, neginf=0)
    weights[np.argsort(np.abs(weights), kind="stable")[:-MOST_EDGES]] = 0
    signed, unsure = view.graph.space.signed, view.undecided
    largest = view.largest or float(np.abs(weights).max())
    lines = edge_marks(view.placement, weights * ~unsure, signed, view.symbol, signs, largest)
    marks = list(behind)
    if (chosen := np.flatnonzero(unsure & (weights != 0))).size:
        j, k = (end[chosen] for end in EdgeSet(len(view.names)).ends)
        grey = view.placement.lines(j, k, map("{:.3g}, undecided".format, weights[chosen]))
        widths = HAIRLINE + view.placement.widest * np.abs(weights[chosen]) / largest
        marks.append(replace(grey, colour=GREY, width=widths, opacity=0.6, label="undecided"))
    return _network(view, [*marks, *lines], weights)


def changes_network(view: GraphView, changes: np.ndarray, signs: tuple[str, str]) -> Chart:
    """(pairs,) changes in the edges, on the layout of the network itself."""
    return _network(view, edge_marks(view.placement, changes, True, "size", signs), changes)


def _network(view: GraphView, lines: list[Mark], weights: np.ndarray) -> Chart:
    count = min(int(np.count_nonzero(np.nan_to_num(weights))), MOST_EDGES)
    description = f"A network of {len(view.names)} nodes and {count} edges"
    return view.placement.chart(lines, view.hidden, description)


def strongest_by_sign(
    weights: np.ndarray, signed: np.ndarray | bool, signs: tuple[str, str] = _SIGNS
) -> Iterator[tuple[np.ndarray, str, str]]:
    """The positions, colour and label of each kind. A weight that is not ``signed`` is a size."""
    drawn = np.argsort(np.abs(weights), kind="stable")[-MOST_EDGES:]
    drawn, directions = drawn[weights[drawn] != 0], np.sign(weights) * signed
    kinds = (0, GREEN, "nominal: no sign"), (1, BLUE, signs[0]), (-1, VERMILION, signs[1])
    for sign, colour, label in kinds:
        if (chosen := drawn[directions[drawn] == sign]).size:
            yield chosen, colour, label


def edge_marks(
    placement: Placement,
    weights: np.ndarray,
    signed: np.ndarray | bool,
    unit: str,
    signs: tuple[str, str] = _SIGNS,
    largest: float | None = None,
) -> list[Mark]:
    """The lines of the strongest finite weights, and the key to their widths.

    Args:
        unit: what the key calls the size of a weight.
        largest: the weight of the widest line, to give several charts one scale.
    """
    weights = np.nan_to_num(np.asarray(weights, float), posinf=0, neginf=0)
    largest = largest or float(np.abs(weights).max())
    j, k = EdgeSet(len(placement.names)).ends
    marks: list[Mark] = []
    for chosen, colour, label in strongest_by_sign(weights, signed, signs):
        lines = placement.lines(j[chosen], k[chosen], map("{:.3g}".format, weights[chosen]))
        shares = np.abs(weights[chosen]) / largest
        widths, opacities = HAIRLINE + placement.widest * shares, 0.35 + 0.6 * shares
        lines = replace(lines, colour=colour, label=label, dashed=colour == VERMILION)
        marks.append(replace(lines, width=widths, opacity=opacities))
    return marks + width_key(largest, placement.widest, unit) if marks else []


def width_key(largest: float, widest: float, unit: str) -> list[Mark]:
    """Legend entries for up to three round weights, each as wide as its line would be."""
    rounds = np.outer(10.0 ** (np.floor(np.log10(largest)) + np.array([-1, 0])), [1, 2, 5]).ravel()
    weights = rounds[rounds <= largest][-3:]
    labels = [f"{unit} {weights[0]:g}", *map("{:g}".format, weights[1:])]
    return [
        Segments([], [], [], [], GREY, HAIRLINE + widest * weight / largest, label=label)
        for weight, label in zip(weights, labels, strict=True)
    ]


def edge_heat_map(view: GraphView, order: str = "auto") -> Chart:
    weights = np.where(view.free, view.edges["mean"], np.nan)
    names = view.titled(view.names)
    return heat_map_chart(names, weights, view.node_order(order), view.unit, view.largest)


def heat_map_chart(
    names: Sequence[str],
    pairs: np.ndarray,
    order: np.ndarray,
    title: str,
    limit: float | None = None,
    signed: bool = True,
) -> Chart:
    """The symmetric matrix of the weights, coloured up to ±limit, or from 0. NaN is grey."""
    size = len(names)
    matrix = EdgeSet(size).matrix(np.asarray(pairs, float), np.nan)[np.ix_(order, order)]
    finite = np.isfinite(matrix)
    largest = float(np.abs(matrix[finite]).max(initial=0)) or 1.0
    limit = limit or largest
    marks: list[Mark] = [Cells(np.where(finite, matrix, np.nan), -limit * signed, limit, title)]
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
