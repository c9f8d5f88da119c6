"""The sections that show what was estimated: networks, edges and other parameters."""

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import held_by_sign
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.plots.forests import ranked_chart, summary_chart
from bayes_egm.plots.graphs import MOST_EDGES
from bayes_egm.plots.views import GraphView
from bayes_egm.report.page import Block, Figure, Heading, Section, Table
from bayes_egm.results import Posterior

_NAMED_INTERVALS = 30
_MOST_PARAMETER_CHARTS = 6
_STANDARDISED = (
    "Columns of different types have different scales, so edges are shown as standardised weights: "
    "2θ times the two nodes' standard deviations. A small one is close to a partial correlation. "
    "A count enters as log(1 + x)."
)
_UNSIGNED = (
    " The edge of a nominal column has a cell for each level. It is shown by its size, which has "
    "no sign, and which noise alone keeps above zero. It counts as clear of zero when the 95% "
    "region of its cells is."
)


def graph_heading(view: GraphView, views: list[GraphView]) -> list[Block]:
    """The graph's name, if there are others to tell it from."""
    return [Heading(f"Graph {quoted(view.graph.prefix)}")] if len(views) > 1 else []


def network_section(views: list[GraphView], fdr: float) -> Section:
    blocks: list[Block] = []
    for view in views:
        shown = view.shown(fdr=fdr)
        blocks += graph_heading(view, views)
        if view.hidden.any():
            blocks.append(
                f"The model has {counted(int(view.hidden.sum()), 'hidden unit')}. Their edges are "
                "not identified: renumbering or flipping hidden units leaves the model the same, "
                "and the draws differ in that way. For the network, the heat map and the "
                "intervals, each draw's units were renumbered and flipped to match the others. "
                "That makes weak edges look surer than they are, so read these as a description "
                "and not as a test. edges.csv summarises the draws as they came."
            )
        caption = network_caption(view, shown, fdr, views)
        caption += "Point at a line to see its weight." * bool(shown.any())
        blocks.append(Figure([view.network(shown)], caption))
    return Section("Network", blocks)


def network_caption(view: GraphView, shown: np.ndarray, fdr: float, views: list[GraphView]) -> str:
    count, weights = int(shown.sum()), view.edges["mean"][shown]
    possible = _possible(view)
    found = f"{count:,} of {counted(possible, 'possible edge')}"
    if view.hidden.any():
        rule = "Every edge that the model allows"
    elif view.selects:
        rule = f"The graph selected at a false discovery rate of {100 * fdr:g}%"
    elif not (view.edges["sd"] > 0).any() and not isinstance(view.result, Posterior):
        rule = "The edges whose estimate is not zero"
    elif view.one_sided:
        rule = (
            "Every interval lies on one side of zero, as it must where the model fixes the sign. "
            "So these are the edges whose mean is over two standard deviations from zero"
        )
    else:
        rule = "The edges whose 95% interval excludes zero"
        if held_by_sign(view.edges, view.graph).any():
            rule += (
                ", less those with a fixed sign whose mean is within two standard deviations of it"
            )
    caption = f"{rule}: {found}. "
    if count < possible:
        caption += "A missing line is not evidence that an edge is absent. "
    if count > MOST_EDGES:
        caption += f"Only the {MOST_EDGES} strongest are drawn. "
    if count:
        caption += f"Width shows the size of the {_centre(view)}, up to {weights.abs().max():.3g}. "
    if len(views) > 1 and not view.hidden.any():
        caption += (
            "The graphs share their scale of widths. A line in one and not in another is not "
            "evidence that they differ. "
        )
    return caption


def _possible(view: GraphView) -> int:
    """A fit's zeros come from its penalty, and not from the model."""
    return int(view.free.sum()) if isinstance(view.result, Posterior) else len(view.edges)


def _centre(view: GraphView) -> str:
    return "posterior mean" if isinstance(view.result, Posterior) else "estimate"


def interval_figure(view: GraphView, top: int) -> Figure:
    """Of the strongest edges. Under a prior that selects edges, given their inclusion."""

    def caption(count: int) -> str:
        which = f"the {min(top, count)} strongest edges"
        which = "each edge" if _possible(view) <= min(top, count) else which
        return f"The {_centre(view)} and 95% interval of {which}"

    if not (view.can_condition and len(view.included)):
        return Figure([view.intervals(top)], f"{caption(top)}.")
    given = (
        f"{caption(len(view.included))}, given that the edge is present. Colour shows the verdict "
        "of its Bayes factor. An interval that excludes zero here is no evidence for the edge."
    )
    return Figure([view.included_intervals(top)], given)


def edges_section(views: list[GraphView], cells: pd.DataFrame) -> Section:
    blocks: list[Block] = []
    for view in views:
        table = view.strongest()
        blocks += [*graph_heading(view, views), scale_note(view), heat_map_figure(view)]
        if len(table):
            blocks.append(interval_figure(view, _NAMED_INTERVALS))
            averaged = ", averaged over presence and absence" * view.selects
            if len(table) > _NAMED_INTERVALS:
                caption = f"All {len(table):,} edges with their 95% intervals{averaged}, in order."
                if view.selects:
                    caption += " Such an interval reaches zero unless 97.5% of draws hold the edge."
                blocks.append(Figure([ranked_chart(table, view.unit)], caption))
            caption = f"Table of edges{averaged}, strongest first"
            blocks.append(Table(table, caption, folded=len(table) > 10))
            if view.can_condition and len(view.included):
                blocks.append(Table(view.included, "Table of edges given inclusion", folded=True))
    return Section("Edges", [*blocks, *cells_blocks(cells)])


def cells_blocks(cells: pd.DataFrame) -> list[Block]:
    caption = "θ of each nominal level, against its column's first (cells.csv)"
    return [Table(cells, caption, folded=True)] if len(cells) else []


def scale_note(view: GraphView) -> str:
    space = view.graph.space
    if space.kinds:
        return _STANDARDISED + _UNSIGNED * (not space.signed.all())
    family = space.name
    note = f"A weight θ is the link between two nodes of the {family} model, given all the rest. "
    if family == "Ising":
        return note + "Each pair counts twice, so its conditional log odds ratio is 2θ."
    return note + "Each pair counts twice: it adds 2θ times its statistic to the log density."


def heat_map_figure(view: GraphView) -> Figure:
    caption = f"The {_centre(view)} of every edge."
    if not view.graph.space.signed.all():
        caption += " The edges of nominal columns are sizes, and so never negative."
    if view.clusters_by_default:
        caption += " Nodes that belong together stand side by side."
    if _possible(view) < len(view.edges):
        caption += " The model fixes the grey pairs at zero."
    elif not view.free.all():
        caption += " A grey pair's estimate is zero, or not finite."
    return Figure([view.heat_map()], caption)


def parameters_section(posterior: Posterior, views: list[GraphView]) -> Section:
    """Everything but the edges. With no graph this is the main result, so it gets pictures."""
    table = posterior.summary
    if views:
        text = "Node terms and the prior's own parameters, with 95% intervals (parameters.csv)"
        return Section("Other parameters", [Table(table, text, folded=len(table) > 10)])
    variables = table.groupby(table["parameter"].str.partition("[")[0], sort=False)
    charts = [
        summary_chart(rows.head(_NAMED_INTERVALS), "parameter", name, width=340)
        for name, rows in list(variables)[:_MOST_PARAMETER_CHARTS]
    ]
    drawn = sum(len(chart.y.names or ()) for chart in charts)
    caption = "Posterior means and 95% intervals."
    if drawn < len(table):
        caption += f" {drawn} of {len(table):,} parameters are drawn; parameters.csv has them all."
    return Section("Parameters", [Table(table), Figure(charts, caption)])
