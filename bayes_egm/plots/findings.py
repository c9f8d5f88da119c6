"""Charts of the evidence for edges, of centrality and of differences between groups."""

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import own_rows
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError
from bayes_egm.plots.chart import BLUE, GREY, INK, VERMILION, Axis, Chart, Dots, Mark, horizontal
from bayes_egm.plots.forests import summary_chart
from bayes_egm.plots.graphs import heat_map_chart, network_chart
from bayes_egm.plots.panels import evidence_panels
from bayes_egm.plots.placement import Layout
from bayes_egm.plots.styles import NodeStyle
from bayes_egm.plots.views import GraphView, pair_intervals

MEASURES = {
    "strength": "strength, Σ |weight|",
    "expected_influence": "expected influence, Σ weight",
}
#: log₁₀ of the Bayes factor that decides an edge, and of that where the colours stop.
_DECISIVE, _DARKEST = 1.0, 2.0
_MOST_TIPS = 500


def evidence_chart(
    view: GraphView,
    kind: str,
    layout: Layout = "auto",
    room: np.ndarray | None = None,
    style: NodeStyle | None = None,
) -> Chart:
    if kind not in ("scatter", "panels", "network", "matrix"):
        raise InputError(f"kind is {kind!r}. Choose 'scatter', 'network', 'panels' or 'matrix'.")
    if not view.selects:
        raise InputError(
            "This run's prior does not select edges, so it gives no evidence for or against one. "
            "Sample the model ising_selection."
        )
    edges = view.edges
    if kind == "scatter":
        return _evidence_scatter(edges[view.free], view.unit)
    if kind == "panels":
        return evidence_panels(view, layout, style or NodeStyle.of(view.names))
    if kind == "matrix":
        factors = np.where(view.free, edges["log10_bayes_factor"], np.nan)
        return heat_map_chart(
            view.names, factors, order=view.node_order(), title="log₁₀ Bayes factor", limit=_DARKEST
        )
    return network_chart(
        view.names,
        np.where(edges["verdict"] == "present", edges["mean"], 0),
        view.hidden,
        affinity=view.affinity,
        layout=layout,
        room=room,
        signs=("present, positive", "present, negative"),
        undecided=view.free & (edges["verdict"] == "undecided").to_numpy(),
        signed=view.graph.space.signed,
        style=style,
        unit=view.symbol,
    )


def _evidence_scatter(edges: pd.DataFrame, unit: str) -> Chart:
    """Overwhelming evidence is drawn at a ceiling, so that the undecided band stays in view."""
    ceiling = 6 * _DECISIVE
    factors = edges["log10_bayes_factor"].clip(-ceiling, ceiling)
    capped = f" (cut at ±{ceiling:g})" if (factors.abs() == ceiling).any() else ""
    x = Axis.around(edges["mean"], 0, title=f"posterior mean of the {unit}")
    y = Axis.around(factors, -1.2 * _DECISIVE, 1.2 * _DECISIVE, title=f"log₁₀ Bayes factor{capped}")
    marks: list[Mark] = [horizontal(level, x, INK, True) for level in (-_DECISIVE, _DECISIVE)]
    for verdict, colour in (("absent", VERMILION), ("undecided", GREY), ("present", BLUE)):
        members = edges["verdict"] == verdict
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


def node_intervals(table: pd.DataFrame, title: str, top: int, width: float = 400) -> Chart:
    """The nodes whose means are furthest from zero, from the highest down."""
    table = table.loc[table["mean"].abs().nlargest(top).index]
    table = table.sort_values("mean", ascending=False, kind="stable")
    return summary_chart(table, "node", title, width)


def centrality_chart(table: pd.DataFrame, measure: str, top: int, width: float = 400) -> Chart:
    if measure not in MEASURES:
        raise InputError(f"measure is {measure!r}. Choose 'strength' or 'expected_influence'.")
    return node_intervals(table[table["measure"] == measure], MEASURES[measure], top, width)


def predictability_chart(table: pd.DataFrame, top: int) -> Chart:
    return node_intervals(table, "predictability, Bayesian R²", top)


def ring_shares(table: pd.DataFrame, view: GraphView) -> np.ndarray:
    """(p,) each node's mean in the table of predictability; NaN for a hidden unit."""
    return rows_of(table, view).set_index("node")["mean"].reindex(list(view.names)).to_numpy()


def rows_of(table: pd.DataFrame, view: GraphView) -> pd.DataFrame:
    """One graph's part of a table from ``bayes_egm.analysis``."""
    return own_rows(table, view.graph)


def clearest_differences(table: pd.DataFrame) -> pd.DataFrame:
    """The declared differences first, and within each kind the largest first."""
    free = table if "inclusion" in table else table[(table["sd"] > 0) | (table["mean"] != 0)]
    return free.iloc[np.lexsort((-free["mean"].abs(), ~free["differs"]))]


def changes_network(view: GraphView, changes: np.ndarray, signs: tuple[str, str]) -> Chart:
    """(pairs,) changes in the edges, on the layout of the network itself."""
    return network_chart(view.names, changes, affinity=view.affinity, signs=signs)


def difference_chart(table: pd.DataFrame, group: str, reference: str, top: int) -> Chart:
    title = f"θ in {quoted(group)} − θ in {quoted(reference)}"
    return pair_intervals(clearest_differences(table).head(top), title)
