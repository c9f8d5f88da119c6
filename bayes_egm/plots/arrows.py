"""The directed network from one moment to the next, on the layout of the same-time one."""

import numpy as np

from bayes_egm.analysis.edge_rows import own_intervals
from bayes_egm.data.design import lag_name
from bayes_egm.model import excludes_zero, gaussian
from bayes_egm.plots.chart import BLUE, GREEN, VERMILION, Chart, Mark, Segments
from bayes_egm.plots.graphs import MOST_EDGES
from bayes_egm.plots.keys import line_widths, width_key
from bayes_egm.plots.placement import Layout, Placement, place
from bayes_egm.plots.styles import NodeStyle
from bayes_egm.plots.views import GraphView

#: In pixels: how far an arrow bows to its left, so that it clears the one coming back, and how
#: long the strokes of the thinnest one's head are.
_BOW, _HEAD = 11.0, 6.0
_HEAD_ANGLE, _LOOP_PIECES = 0.45, 14


def _weights(view: GraphView) -> np.ndarray:
    """(p, p) B where its interval excludes zero, standardised for mixed nodes."""
    space, table = view.graph.space, own_intervals(view.result.temporal, view.graph)
    cells = np.where(excludes_zero(table), table["mean"], 0).reshape(-1, space.num_scores)
    if not space.kinds:
        return cells
    terms = [term for term in space.terms if term.role == "lag"]
    targets = gaussian.SCORE / np.abs(space.loadings[:, 0, 0])
    targets = np.where(space.of_kind("nominal"), 0.5, targets)[space.owners]
    cells = cells * np.outer([term.scale for term in terms], targets)
    sources = np.equal.outer([*map(lag_name, view.names)], [term.column for term in terms])
    sums, squares = (sources @ space.by_node(x.T).T for x in (cells, cells**2))
    ordered = ~space.of_kind("nominal")
    return np.where(np.outer(ordered, ordered), sums, np.sqrt(squares))


def temporal_chart(
    view: GraphView,
    layout: Layout = "auto",
    room: np.ndarray | None = None,
    style: NodeStyle | None = None,
) -> Chart:
    placement, weights = place(view.names, view.affinity, layout, room, style), _weights(view)
    weights[np.abs(weights) < np.sort(np.abs(weights), None)[-MOST_EDGES:][0]] = 0
    ordered, largest = ~view.graph.space.of_kind("nominal"), np.abs(weights).max()
    directions = np.sign(weights) * np.outer(ordered, ordered)
    marks: list[Mark] = []
    for sign, colour, label in (
        (0, GREEN, "nominal: no sign"),
        (1, BLUE, "positive"),
        (-1, VERMILION, "negative"),
    ):
        j, k = np.nonzero((directions == sign) & (weights != 0))
        if len(j):
            marks += _arrows(placement, j, k, weights[j, k] / largest, largest, colour, label)
    if marks:
        marks += width_key(
            largest, _widest(placement), "size" if view.graph.space.kinds else "size of B"
        )
    description = (
        f"A directed network of {len(weights)} nodes and {np.count_nonzero(weights)} arrows"
    )
    return placement.chart(marks, description)


def _widest(placement: Placement) -> float:
    return 0.6 * placement.widest


def _arrows(
    placement: Placement,
    j: np.ndarray,
    k: np.ndarray,
    shares: np.ndarray,
    largest: float,
    colour: str,
    label: str,
) -> list[Mark]:
    """Points are complex numbers here, so that a product turns them."""
    points, names = placement.points @ [1, 1j], placement.names
    widths, dashed = line_widths(np.abs(shares), _widest(placement)), colour == VERMILION
    loops, clearance = j == k, placement.radius + 2 + widths / 2
    starts, ends = points[j], points[k]
    bows = np.where(loops, 0, _BOW)
    if not loops.all():
        bows[~loops] += placement.bends(j[~loops], k[~loops])
    controls = (starts + ends) / 2 + 2j * bows * np.exp(1j * np.angle(ends - starts))
    starts, ends = (x + clearance * np.exp(1j * np.angle(controls - x)) for x in (starts, ends))
    headings = np.angle(ends - controls)

    # A loop stands above its node, where no label is, and leans away from the middle.
    lean = np.sign((points - points.mean()).real)[j] * -0.6
    reach = 0.5 * placement.radius + 7
    turns = np.exp(1j * (np.pi / 2 + lean[:, None] + np.linspace(-2.3, 2.3, _LOOP_PIECES + 1)))
    rings = (points[j] + (clearance + 0.55 * reach) * np.exp(1j * (np.pi / 2 + lean)))[
        :, None
    ] + reach * turns
    ends = np.where(loops, rings[:, -1], ends)
    headings = np.where(loops, np.angle(rings[:, -1] - rings[:, -3]), headings)

    def lines(start: np.ndarray, end: np.ndarray, width: np.ndarray, **options: object) -> Segments:
        start, end, width = (x.ravel() for x in np.broadcast_arrays(start, end, width))
        return Segments(start.real, start.imag, end.real, end.imag, colour, width, **options)  # type: ignore[arg-type]

    tips = [
        f"{names[a]} → {names[b]}: {x * largest:.3g}" for a, b, x in zip(j, k, shares, strict=True)
    ]
    barbs = ends[:, None] - (_HEAD + widths)[:, None] * np.exp(
        1j * (headings[:, None] + [-_HEAD_ANGLE, _HEAD_ANGLE])
    )
    shafts = {
        "tips": [*np.array(tips)[~loops]],
        "bend": bows[~loops],
        "dashed": dashed,
        "label": label,
    }
    return [
        lines(starts[~loops], ends[~loops], widths[~loops], **shafts),
        lines(
            rings[loops, :-1],
            rings[loops, 1:],
            widths[loops, None],
            tips=[*np.repeat(tips, _LOOP_PIECES * loops)],
        ),
        lines(barbs, ends[:, None], widths[:, None].clip(1.2, 3)),
    ]
