"""Charts of the evidence for and against edges."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.catalogue import selection_advice
from bayes_egm.errors import InputError, require_choice
from bayes_egm.model import EdgeSet
from bayes_egm.plots.chart import (
    BLUE,
    GREEN,
    GREY,
    INK,
    VERMILION,
    Axis,
    Chart,
    Dots,
    Mark,
    Segments,
    Words,
    horizontal,
)
from bayes_egm.plots.graphs import MOST_EDGES, edge_marks, heat_map_chart, network_chart
from bayes_egm.plots.keys import node_key
from bayes_egm.plots.lettering import text_width
from bayes_egm.plots.placement import Placement, bare_chart, place
from bayes_egm.plots.styles import NodeStyle
from bayes_egm.plots.views import GraphView

#: log₁₀ of the Bayes factor that decides an edge, and of that where the colours stop.
_DECISIVE, _DARKEST = 1.0, 2.0
_MOST_TIPS = 500
_RULES = {
    "present": "Bayes factor above 10",
    "undecided": "neither",
    "absent": "below 1/10, or negligible",
}
_GAP, _TITLE, _FAINT = 26, 24, "#b4bdc6"


def evidence_chart(view: GraphView, kind: str) -> Chart:
    require_choice("kind", kind, ("scatter", "network", "panels", "matrix"))
    if not view.selects:
        raise InputError(
            "This run's prior does not select edges, so it gives no evidence for or against one. "
            f"For that, {selection_advice(view.result)}."
        )
    verdicts = np.where(view.free, view.edges["verdict"].replace("negligible", "absent"), "")
    if kind == "scatter":
        return _scatter(view.edges[view.free], view.unit)
    if kind == "panels":
        return _panels(view, verdicts)
    if kind == "matrix":
        factors = np.where(view.free, view.edges["log10_bayes_factor"], np.nan)
        return heat_map_chart(
            view.names, factors, view.node_order(), "log₁₀ Bayes factor", _DARKEST
        )
    undecided, behind = verdicts == "undecided", []
    if undecided.any():
        j, k = (end[undecided] for end in EdgeSet(len(view.names)).ends)
        (x0, y0), (x1, y1) = view.placement.points[j].T, view.placement.points[k].T
        opacity = np.clip(6 / np.sqrt(len(j)), 0.08, 0.7)
        behind = [Segments(x0, y0, x1, y1, GREY, 0.8, opacity, label="undecided")]
    signs = "present, positive", "present, negative"
    return network_chart(view, verdicts == "present", signs, behind)


def _scatter(edges: pd.DataFrame, unit: str) -> Chart:
    """Overwhelming evidence is drawn at a ceiling, so that the undecided band stays in view."""
    ceiling = 6 * _DECISIVE
    factors = edges["log10_bayes_factor"].clip(-ceiling, ceiling)
    capped = f" (cut at ±{ceiling:g})" if (factors.abs() == ceiling).any() else ""
    x = Axis.around(edges["mean"], 0, title=f"posterior mean of the {unit}")
    y = Axis.around(factors, -1.2 * _DECISIVE, 1.2 * _DECISIVE, title=f"log₁₀ Bayes factor{capped}")
    marks: list[Mark] = [horizontal(level, x, INK, True) for level in (-_DECISIVE, _DECISIVE)]
    colours = {"absent": VERMILION, "negligible": GREEN, "undecided": GREY, "present": BLUE}
    for verdict, colour in colours.items():
        members = edges["verdict"] == verdict
        if verdict == "negligible" and not members.any():
            continue
        rows = edges[members]
        named = rows if len(rows) <= _MOST_TIPS else rows[:0]
        tips = [f"{e.source} — {e.target}: inclusion {e.inclusion:.2f}" for e in named.itertuples()]
        label = f"{verdict} ({len(rows):,})"
        marks.append(
            Dots(rows["mean"], factors[members], colour, 3.2, 0.75, label=label, tips=tips)
        )
    return Chart(
        x, y, marks, "The evidence for each edge against its weight", width=520, height=300
    )


def _panels(view: GraphView, verdicts: np.ndarray) -> Chart:
    """A network for each verdict, on one layout: two above, and the third beside the key."""
    frame = np.array([1.0, 0.9]) * np.clip(92 * np.sqrt(len(view.names)), 270, 620)
    style = view.style or NodeStyle.of(view.names)
    first = place(view.names, view.affinity, view.layout, frame, style)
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
        marks += [*lines, *placement.node_marks(view.hidden), heading]
        points += list(box + offset)
    found = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    return bare_chart(marks, np.array(points), f"Three networks of edges: {found}", first.font_size)


def _lines(view: GraphView, placement: Placement, verdict: str, members: np.ndarray) -> list[Mark]:
    if verdict == "present":
        weights = np.where(members, view.edges["mean"], 0)
        return edge_marks(placement, weights, view.graph.space.signed, view.symbol)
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
    j, k = EdgeSet(len(view.names)).ends
    marks: list[Mark] = []
    for chosen, colour, width, opacity, label in (kind for kind in kinds if kind[0].size):
        notes = map("Bayes factor {:.2g}".format, 10 ** factors[chosen])
        lines = placement.lines(j[chosen], k[chosen], notes)
        marks.append(replace(lines, colour=colour, width=width, opacity=opacity, label=label))
    return marks
