"""Estimates with their intervals, from tables with the columns mean, lower and upper."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import own_rows
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import require_choice
from bayes_egm.fitted import excludes_zero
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
    horizontal,
    vertical,
)
from bayes_egm.plots.lettering import shortened
from bayes_egm.plots.views import GraphView

MEASURES = {
    "strength": "strength, Σ |weight|",
    "expected_influence": "expected influence, Σ weight",
}
PREDICTABILITY = "predictability, Bayesian R²"
_ROW_HEIGHT = 16
_MOST_RANKS = 700

#: Which rows are of a kind, its colour, and what the legend calls it.
Kinds = list[tuple[np.ndarray, str, str]]


def _by_sign(table: pd.DataFrame) -> Kinds:
    unsigned = np.asarray(table["signed"].eq(False) if "signed" in table else False)
    clear, above = excludes_zero(table), table["lower"].to_numpy() > 0
    return [
        (~unsigned & ~clear, GREY, "includes zero"),
        (~unsigned & above, BLUE, "above zero"),
        (~unsigned & clear & ~above, VERMILION, "below zero"),
        (unsigned & clear, GREEN, "nominal: not zero"),
        (unsigned & ~clear, GREY, "nominal: may be zero"),
    ]


def _by_verdict(table: pd.DataFrame) -> Kinds:
    """Coloured as the pictures of the evidence are."""
    present = table["verdict"] == "present"
    signed = table.get("signed", True) & (table["mean"] != 0)
    return [
        (present & signed & (table["mean"] > 0), BLUE, "present, positive"),
        (present & signed & (table["mean"] < 0), VERMILION, "present, negative"),
        (present & ~signed, GREEN, "present, nominal"),
        (table["verdict"] == "undecided", GREY, "undecided"),
        (table["verdict"].isin(["absent", "negligible"]), INK, "absent or negligible"),
    ]


def interval_chart(
    table: pd.DataFrame,
    labels: Sequence[str],
    title: str,
    width: float = 400,
    kinds_of: Callable[[pd.DataFrame], Kinds] | None = _by_sign,
) -> Chart:
    """One named row for each estimate, from the top. With no kinds, zero need not be in view."""
    centre, lower, upper = table[["mean", "lower", "upper"]].to_numpy(float).T
    x = Axis.around(centre, lower, upper, 0 if kinds_of else [], title=title)
    y = Axis.of_names(shortened(labels, 64), downward=True)
    marks: list[Mark] = [vertical(0, y)] if x.start < 0 < x.end else []
    kinds = kinds_of(table) if kinds_of else [(np.ones(len(table), bool), BLUE, "")]
    for members, colour, label in (kind for kind in kinds if kind[0].any()):
        rows = np.flatnonzero(members).tolist()
        tips = [f"{labels[i]}: {centre[i]:.3g} ({lower[i]:.3g} to {upper[i]:.3g})" for i in rows]
        marks += [
            Segments(lower[rows], rows, upper[rows], rows, colour, 2.0),
            Dots(centre[rows], rows, colour, 3.5, hollow=colour == GREY, label=label, tips=tips),
        ]
    height = max(len(labels) * _ROW_HEIGHT, 60)
    return Chart(x, y, marks, f"Intervals of {title}", width=width, height=height, font_size=11)


def furthest_from_zero(table: pd.DataFrame, count: int) -> pd.DataFrame:
    return table.loc[table["mean"].abs().nlargest(count).index]


def summary_chart(summary: pd.DataFrame, title: str, width: float = 400) -> Chart:
    return interval_chart(summary, list(summary["parameter"]), title, width, None)


def node_intervals(
    view: GraphView, table: pd.DataFrame, title: str, top: int, width: float = 400
) -> Chart:
    """The graph's nodes whose means are furthest from zero, from the highest down."""
    rows = furthest_from_zero(own_rows(table, view.graph), top)
    rows = rows.sort_values("mean", ascending=False, kind="stable")
    return interval_chart(rows, view.titled(rows["node"]), title, width, None)


def centrality_chart(
    view: GraphView, table: pd.DataFrame, measure: str, top: int, width: float = 400
) -> Chart:
    require_choice("measure", measure, MEASURES)
    return node_intervals(view, table[table["measure"] == measure], MEASURES[measure], top, width)


def pair_intervals(
    table: pd.DataFrame,
    title: str,
    joint: str = "—",
    kinds_of: Callable[[pd.DataFrame], Kinds] = _by_sign,
) -> Chart:
    """The intervals in a table of pairs, from the highest mean down, with long names cut short."""
    table = table.sort_values("mean", ascending=False, kind="stable")
    pairs = table[["source", "target"]].to_numpy()
    names = pd.unique(pairs.ravel())
    short = dict(zip(names, shortened(names), strict=True))
    labels = [f"{short[source]} {joint} {short[target]}" for source, target in pairs]
    return interval_chart(table, labels, title, kinds_of=kinds_of)


def edge_intervals(view: GraphView, top: int, given_inclusion: bool = False) -> Chart:
    table = (view.included if given_inclusion else view.strongest).head(top)
    table = table.assign(source=view.titled(table["source"]), target=view.titled(table["target"]))
    title = view.unit + ", given that the edge is present" * bool(given_inclusion)
    return pair_intervals(table, title, kinds_of=_by_verdict if given_inclusion else _by_sign)


def clearest_differences(table: pd.DataFrame) -> pd.DataFrame:
    """The declared differences first, and within each kind the largest first."""
    free = table if "inclusion" in table else table[(table["sd"] > 0) | (table["mean"] != 0)]
    return free.iloc[np.lexsort((-free["mean"].abs(), ~free["differs"]))]


def difference_chart(table: pd.DataFrame, group: str, reference: str, top: int) -> Chart:
    title = f"θ in {quoted(group)} − θ in {quoted(reference)}"
    return pair_intervals(clearest_differences(table).head(top), title)


def ranked_chart(table: pd.DataFrame, title: str) -> Chart:
    """Any number of intervals, unnamed and in order. Those that share a pixel are merged."""
    table = table.sort_values("mean", kind="stable")
    centre, lower, upper = table[["mean", "lower", "upper"]].to_numpy(float).T
    ranks = np.arange(1, len(table) + 1)
    x = Axis.around(ranks, title="rank")
    y = Axis.around(centre, lower, upper, 0, title=title)
    marks: list[Mark] = []
    for members, colour, label in (kind for kind in _by_sign(table) if kind[0].any()):
        pixels = (ranks[members] - 1) * _MOST_RANKS // len(ranks)
        starts = np.unique(pixels, return_index=True)[1]
        low = np.minimum.reduceat(lower[members], starts)
        high = np.maximum.reduceat(upper[members], starts)
        at, opacity = ranks[members][starts], 0.45 if colour == GREY else 0.9
        width = np.clip(400 / len(ranks), 1.1, 3)
        marks.append(Segments(at, low, at, high, colour, width, opacity, label=label))
    marks += [horizontal(0, x), Dots(ranks, centre, INK, 1.4)]
    return Chart(x, y, marks, f"Every interval of {title}, in order", width=800, height=240)
