"""The directed network from one moment to the next, on the layout of the same-time one."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from bayes_egm.analysis.graphs import term_intervals
from bayes_egm.data.design import lag_name
from bayes_egm.fitted import excludes_zero
from bayes_egm.model import gaussian
from bayes_egm.plots.chart import VERMILION, Chart, Curve, Mark, Segments
from bayes_egm.plots.graphs import HAIRLINE, MOST_EDGES, strongest_by_sign, width_key
from bayes_egm.plots.placement import Placement
from bayes_egm.plots.views import GraphView

#: In pixels: how far an arrow bows to its left, so that it clears the one coming back, and how
#: long the strokes of the thinnest one's head are.
_BOW, _HEAD = 11.0, 6.0
_HEAD_ANGLE, _LOOP = 0.45, 0.55 + np.exp(1j * np.linspace(-2.3, 2.3, 15))


def _weights(view: GraphView, cross_lagged: pd.DataFrame | None) -> np.ndarray:
    """(p, p) the effects whose intervals exclude zero, or which are present.

    Unless they are given, they are B, standardised for mixed nodes.
    """
    space, is_direct = view.graph.space, cross_lagged is None
    table = term_intervals(view.result.temporal if is_direct else cross_lagged, view.graph)
    shown = excludes_zero(table)
    if "verdict" in table:
        shown = np.where(table["verdict"] == "always", shown, table["verdict"] == "present")
    cells = np.where(shown, table["mean"], 0).reshape(-1, space.num_scores)
    if not space.kinds:
        return cells
    terms = view.graph.design.of_role("lag")
    if is_direct:
        targets = gaussian.SCORE / np.abs(space.loadings[:, 0, 0])
        targets = np.where(~space.ordered, 0.5, targets)[space.owners]
        cells = cells * np.outer([term.scale for term in terms], targets)
    sources = np.equal.outer([*map(lag_name, view.names)], [term.column for term in terms])
    sums, squares = (sources @ space.by_node(x.T).T for x in (cells, cells**2))
    ordered = space.ordered
    return np.where(np.outer(ordered, ordered), sums, np.sqrt(squares))


def temporal_chart(view: GraphView, cross_lagged: pd.DataFrame | None = None) -> Chart:
    weights, size = _weights(view, cross_lagged).ravel(), len(view.names)
    ordered, largest = view.graph.space.ordered, np.abs(weights).max()
    widest = 0.6 * view.placement.widest
    marks: list[Mark] = []
    for chosen, colour, label in strongest_by_sign(weights, np.outer(ordered, ordered).ravel()):
        widths = HAIRLINE + widest * np.abs(weights[chosen]) / largest
        marks += _arrows(view.placement, chosen, weights[chosen], widths, colour, label)
    if marks:
        is_b = cross_lagged is None and not view.graph.space.kinds
        marks += width_key(largest, widest, "size of B" if is_b else "size")
    count = min(int(np.count_nonzero(weights)), MOST_EDGES)
    description = f"A directed network of {size} nodes and {count} arrows"
    return view.placement.chart(marks, view.hidden, description)


def _arrows(
    placement: Placement,
    cells: np.ndarray,
    weights: np.ndarray,
    widths: np.ndarray,
    colour: str,
    label: str,
) -> list[Mark]:
    """Of some cells of the flat B. Points are complex here, so that a product turns them."""
    points, names = placement.points @ [1, 1j], placement.names
    j, k = np.divmod(cells, len(names))
    tips = [f"{names[a]} → {names[b]}: {x:.3g}" for a, b, x in zip(j, k, weights, strict=True)]
    apart, clearance = j != k, placement.radius + 2 + widths / 2
    starts, ends, bows = points[j], points[k], np.full(len(j), _BOW)
    bows[apart] += placement.bends(j[apart], k[apart])
    controls = (starts + ends) / 2 + 2j * bows * np.exp(1j * np.angle(ends - starts))
    starts, ends = (x + clearance * np.exp(1j * np.angle(controls - x)) for x in (starts, ends))

    def lines(start: np.ndarray, end: np.ndarray, width: np.ndarray) -> Segments:
        return Segments(start.real, start.imag, end.real, end.imag, colour, width)

    shafts = replace(lines(starts[apart], ends[apart], widths[apart]), bend=bows[apart])
    own_tips = list(compress(tips, apart))
    marks: list[Mark] = [replace(shafts, tips=own_tips, dashed=colour == VERMILION, label=label)]
    reach = 0.5 * placement.radius + 7
    for at in np.flatnonzero(~apart).tolist():
        # A loop leans up and away from the middle, but points inward where names stand outside.
        outward = points[j[at]] - points.mean()
        lean = 1j * np.exp(-0.6j * np.sign(outward.real))
        if placement.on_circle and not placement.style:
            lean = -outward / abs(outward)
        ring = points[j[at]] + lean * (clearance[at] + reach * _LOOP)
        marks.append(Curve(ring.real, ring.imag, colour, widths[at], tip=tips[at]))
        controls[at], ends[at] = ring[-3], ring[-1]
    for turn in (-_HEAD_ANGLE, _HEAD_ANGLE):
        barbs = ends - (_HEAD + widths) * np.exp(1j * (np.angle(ends - controls) + turn))
        marks.append(lines(barbs, ends, widths.clip(1.2, 3)))
    return marks
