"""The evidence for the edges as three networks on one layout: present, undecided and absent."""

import numpy as np

from bayes_egm.model import EdgeSet
from bayes_egm.plots.chart import GREY, INK, Chart, Mark, Segments, Words
from bayes_egm.plots.graphs import MOST_EDGES, edge_marks
from bayes_egm.plots.keys import node_key
from bayes_egm.plots.lettering import text_width
from bayes_egm.plots.placement import Layout, Placement, bare_chart, place
from bayes_egm.plots.styles import NodeStyle
from bayes_egm.plots.views import GraphView

_RULES = {
    "present": "Bayes factor above 10",
    "undecided": "between 1/10 and 10",
    "absent": "Bayes factor below 1/10",
}
_GAP, _TITLE, _FAINT = 26, 24, "#b4bdc6"


def evidence_panels(view: GraphView, layout: Layout, style: NodeStyle) -> Chart:
    """Two panels above, and below them the third beside the key."""
    frame = np.array([1.0, 0.9]) * np.clip(92 * np.sqrt(len(view.names)), 270, 620)
    first = place(view.names, view.affinity, layout, frame, style)
    verdicts = np.where(view.free, view.edges["verdict"], "")
    counts = {verdict: int((verdicts == verdict).sum()) for verdict in _RULES}
    titles = [
        f"{verdict.capitalize()} ({count:,}): {_RULES[verdict]}"
        + f", top {MOST_EDGES}" * (count > MOST_EDGES)
        for verdict, count in counts.items()
    ]
    box = first.extent([line for v in _RULES for line in _lines(view, first, v, verdicts == v)])
    width = max(np.ptp(box[:, 0]), *(1.12 * text_width(t, first.font_size) for t in titles))
    height, corner = np.ptp(box[:, 1]), np.array([box[0, 0], box[1, 1] + _TITLE])
    cells = np.array([[0, 0], [1, 0], [0, -1], [1, -1]]) * [width + _GAP, height + _GAP + _TITLE]

    marks, end = node_key(style, corner + cells[3], height + _TITLE, first.font_size)
    points = [corner, end, corner + cells[1] + [width, 0]]
    for verdict, title, offset in zip(_RULES, titles, cells, strict=False):
        placement, (x, y) = first.shifted(offset), corner + offset
        lines = _lines(view, placement, verdict, verdicts == verdict)
        heading = Words([x], [y - 8], [title], angles=[0], bold=True)
        marks += [*lines, *placement.node_marks(), heading]
        points += list(box + offset)
    found = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    return bare_chart(marks, np.array(points), f"Three networks of edges: {found}", first.font_size)


def _lines(view: GraphView, placement: Placement, verdict: str, members: np.ndarray) -> list[Mark]:
    if verdict == "present":
        weights = np.where(members, view.edges["mean"], 0)
        return edge_marks(placement, weights, signed=view.graph.space.signed, unit=view.symbol)
    factors = view.edges["log10_bayes_factor"].to_numpy()
    pairs = np.flatnonzero(members)
    ranks = np.argsort(factors[pairs] if verdict == "undecided" else -factors[pairs], kind="stable")
    pairs = pairs[ranks][-MOST_EDGES:]
    faint = float(np.clip(5 / np.sqrt(max(len(pairs), 1)), 0.3, 0.9))
    kinds = [(pairs, GREY, 1.0, faint, "")]
    if verdict == "undecided":  # the few that lean to present would be lost among the rest
        leaning = factors[pairs] > 0
        kinds = [
            (pairs[~leaning], _FAINT, 0.7, faint, "leans to absent"),
            (pairs[leaning], INK, 1.1, 0.75, "leans to present"),
        ]
    marks: list[Mark] = []
    for chosen, colour, width, opacity, label in kinds:
        if not chosen.size:
            continue
        j, k = (end[chosen] for end in EdgeSet(len(view.names)).ends)
        tips = [
            f"{view.names[a]} — {view.names[b]}: Bayes factor {10**factor:.2g}"
            for a, b, factor in zip(j, k, factors[chosen], strict=True)
        ]
        (x0, y0), (x1, y1) = placement.points[j].T, placement.points[k].T
        bend = placement.bends(j, k)
        marks.append(Segments(x0, y0, x1, y1, colour, width, opacity, False, label, tips, bend))
    return marks
