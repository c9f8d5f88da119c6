"""The sections that show what was estimated: networks, edges and other parameters."""

from collections.abc import Callable, Iterable

import pandas as pd

from bayes_egm.analysis.edge_rows import held_by_sign, is_one_sided
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.plots.forests import edge_intervals, ranked_chart, summary_chart
from bayes_egm.plots.graphs import MOST_EDGES, edge_heat_map, network_chart
from bayes_egm.plots.parts import loading_charts
from bayes_egm.plots.views import GraphView
from bayes_egm.report.page import Block, Blocks, Figure, Heading, Table
from bayes_egm.results import Run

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


def each_graph(views: list[GraphView], blocks_of: Callable[[GraphView], Iterable[Block]]) -> Blocks:
    """Any blocks of each graph, under its name if there are others to tell it from."""
    for view in views:
        blocks = list(blocks_of(view))
        if blocks and view.has_company:
            yield Heading(f"Graph {quoted(view.graph.prefix)}")
        yield from blocks


def network(view: GraphView) -> Blocks:
    if view.hidden.any():
        yield (
            f"The model has {counted(int(view.hidden.sum()), 'hidden unit')}. Their edges are "
            "not identified: renumbering or flipping hidden units leaves the model the same, "
            "and the draws differ in that way. For the network, the heat map and the "
            "intervals, each draw's units were renumbered and flipped to match the others. "
            "That makes weak edges look surer than they are, so read these as a description "
            "and not as a test. edges.csv summarises the draws as they came."
        )
    hint = "Point at a line to see its weight." * bool(view.shown.any())
    charts = [network_chart(view, view.shown)]
    if view.graph.design.traits and isinstance(view.result, Run):
        charts += loading_charts(view, view.result.loadings)
        hint += " Beside it stand the loadings, with 95% intervals."
    yield Figure(charts, network_caption(view) + hint)


def network_caption(view: GraphView) -> str:
    count, weights = int(view.shown.sum()), view.edges["mean"][view.shown]
    possible = _possible(view)
    found = f"{count:,} of {counted(possible, 'possible edge')}"
    if view.hidden.any():
        rule = "Every edge that the model allows"
    elif view.selects:
        rule = f"The graph selected at a false discovery rate of {100 * view.fdr:g}%"
    elif not (view.edges["sd"] > 0).any() and not isinstance(view.result, Run):
        rule = "The edges whose estimate is not zero"
    elif is_one_sided(view.edges, view.graph):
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
    caption = "The residual network, which the traits leave. " * bool(view.graph.design.traits)
    caption += f"{rule}: {found}. "
    if unsure := int((view.shown & view.undecided).sum()):
        caption += f"Grey marks {counted(unsure, 'edge')} with a Bayes factor between 1 and 10. "
    if count < possible:
        caption += "A missing line is not evidence that an edge is absent. "
    if count > MOST_EDGES:
        caption += f"Only the {MOST_EDGES} strongest are drawn. "
    if count:
        caption += f"Width shows the size of the {_centre(view)}, up to {weights.abs().max():.3g}. "
    if view.largest is not None:
        caption += (
            "The graphs share their scale of widths. A line in one and not in another is not "
            "evidence that they differ. "
        )
    return caption


def _possible(view: GraphView) -> int:
    """A fit's zeros come from its penalty, and not from the model."""
    return int(view.free.sum()) if isinstance(view.result, Run) else len(view.edges)


def _centre(view: GraphView) -> str:
    return "posterior mean" if isinstance(view.result, Run) else "estimate"


def _has_included(view: GraphView) -> bool:
    """Whether the edges have intervals given inclusion."""
    return view.selects and not view.hidden.any() and len(view.included) > 0


def interval_figure(view: GraphView, top: int) -> Figure:
    """Of the strongest edges. Under a prior that selects edges, given their inclusion."""
    given = _has_included(view)
    count = min(top, len(view.included)) if given else top
    which = "each edge" if _possible(view) <= count else f"the {count} strongest edges"
    caption = f"The {_centre(view)} and 95% interval of {which}"
    if given:
        caption += (
            ", given that the edge is present. Colour shows the verdict of its Bayes factor. An "
            "interval that excludes zero here is no evidence for the edge"
        )
    return Figure([edge_intervals(view, top, given)], f"{caption}.")


def edges(view: GraphView) -> Blocks:
    table, averaged = view.strongest, ", averaged over presence and absence" * view.selects
    yield scale_note(view)
    yield heat_map_figure(view)
    if table.empty:
        return
    yield interval_figure(view, _NAMED_INTERVALS)
    if len(table) > _NAMED_INTERVALS:
        caption = f"All {len(table):,} edges with their 95% intervals{averaged}, in order."
        if view.selects:
            caption += " Such an interval reaches zero unless 97.5% of draws hold the edge."
        yield Figure([ranked_chart(table, view.unit)], caption)
    yield Table(table, f"Table of edges{averaged}, strongest first", folded=len(table) > 10)
    if _has_included(view):
        yield Table(view.included, "Table of edges given inclusion", folded=True)


def cells(table: pd.DataFrame) -> Blocks:
    if len(table):
        yield Table(table, "θ of each nominal level, against its column's first (cells.csv)", True)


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
    return Figure([edge_heat_map(view)], caption)


def parameters(posterior: Run) -> list[Block]:
    """Everything but the edges. What a model is about beside its graphs gets pictures too."""
    table, shown = posterior.beside_graphs, Table(posterior.summary)
    if posterior.graphs:
        text = "Node terms and the prior's own parameters, with 95% intervals (parameters.csv)"
        shown = Table(posterior.summary, text, folded=len(posterior.summary) > 10)
        if not (posterior.outcomes and len(table)):
            return [shown]
    variables = table.groupby(table["parameter"].str.partition("[")[0], sort=False)
    charts = [
        summary_chart(rows.head(_NAMED_INTERVALS), name, width=340)
        for name, rows in list(variables)[:_MOST_PARAMETER_CHARTS]
    ]
    drawn = sum(len(chart.y.names or ()) for chart in charts)
    caption = "Posterior means and 95% intervals."
    if drawn < len(table):
        caption += f" {drawn} of {len(table):,} parameters are drawn; parameters.csv has them all."
    return [shown, Figure(charts, caption)]
