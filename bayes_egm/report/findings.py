"""The sections on evidence, centrality and groups. None of them simulates or compiles."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.block_model import clusters_of, describe_clusters
from bayes_egm.analysis.differences import (
    comparable_graphs,
    describe_group_evidence,
    has_group_evidence,
)
from bayes_egm.analysis.edge_rows import own_rows
from bayes_egm.analysis.ranking import describe_ranking
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.plots import forests, questions
from bayes_egm.plots.evidence_charts import evidence_chart
from bayes_egm.plots.graphs import changes_network, network_chart
from bayes_egm.plots.styles import NodeStyle
from bayes_egm.plots.views import GraphView
from bayes_egm.report.estimates import each_graph
from bayes_egm.report.page import Blocks, Figure, Heading, Table
from bayes_egm.results import Run

MOST_NODES = 50
PANELS_CAPTION = (
    "The pairs by their evidence, on one layout. Only the third panel is evidence against edges. "
    "The selected graph goes by inclusion probabilities, so it can differ from the first panel."
)
_NAMED_DIFFERENCES, _MOST_COMPARISONS, _MOST_IN_PANELS = 20, 6, 30


def evidence(view: GraphView) -> Blocks:
    if not view.selects:
        return
    verdicts = view.edges["verdict"][view.free].tolist()
    present, absent = verdicts.count("present"), verdicts.count("absent")
    slight = f", find {verdicts.count('negligible'):,} more negligible" * ("negligible" in verdicts)
    yield (
        f"Of {counted(len(verdicts), 'pair')}, the data speak for an edge in {present:,} and "
        f"against one in {absent:,}{slight}, and leave {verdicts.count('undecided'):,} undecided. "
        "A verdict needs a Bayes factor of 10 either way"
        + ", and for present also an inclusion above one half" * ("negligible" in view.edges)
        + ", or for negligible a probability of 95% that the edge is too small to matter"
        * bool(slight)
        + ". The table of edges gives each inclusion probability and Bayes factor, with its Monte "
        "Carlo error."
    )
    yield Figure([evidence_chart(view, "scatter")], "Each dot is one pair.")
    if len(view.names) <= _MOST_IN_PANELS:
        yield Figure([evidence_chart(view, "panels")], PANELS_CAPTION)
    else:
        caption = "Blue is evidence for an edge, and orange against it."
        yield Figure([evidence_chart(view, "matrix")], caption)


def clusters(posterior: Run, view: GraphView) -> Blocks:
    if not posterior.has_clusters(view.graph.prefix):
        return
    found = clusters_of(posterior, view.graph)
    consensus = analysis.Communities(found.nodes, found.pairs)
    yield from describe_clusters(found)
    if found.nodes["community"].nunique() > 1:
        style = NodeStyle.of(view.names, questions.members_of(consensus, view, "cluster"))
        caption = "The selected graph, coloured by the consensus of the draws' clusters."
        yield Figure([network_chart(replace(view, style=style), view.shown)], caption)
    caption = "The posterior probability that each pair of nodes shares a cluster."
    yield Figure([questions.together_chart(consensus, view)], caption)
    likely = found.numbers[found.numbers[["prior", "posterior"]].max(axis=1) >= 0.005]
    yield Table(likely, "The probability of each number of clusters (cluster_numbers.csv)")
    yield Table(found.nodes, "Each node's cluster (cluster_nodes.csv)", folded=True)


def centrality(posterior: Run, views: list[GraphView]) -> Blocks:
    if not views:
        return
    table = analysis.centrality(posterior)
    yield (
        "A node's strength sums the sizes of its edges, and its expected influence sums them with "
        "their signs. Uncertain edges add to strength, so its interval can stay above zero for a "
        "node with no true edge. Where intervals overlap, the order of the nodes is unsure."
    )
    yield from each_graph(views, lambda view: _central_nodes(view, own_rows(table, view.graph)))
    yield Table(table, "Table of centrality", folded=True)
    if max(len(view.names) for view in views) <= _MOST_IN_PANELS:
        pairs = analysis.centrality_differences(posterior).query("difference > 0")
        yield Table(pairs, "Is one node more central than another?", folded=True)


def _central_nodes(view: GraphView, rows: pd.DataFrame) -> Blocks:
    measures = ["strength"] if view.hidden.any() else rows["measure"].unique()
    charts = [forests.centrality_chart(view, rows, name, MOST_NODES, 270) for name in measures]
    which = f" of the top {MOST_NODES} nodes" if (~view.hidden).sum() > MOST_NODES else ""
    yield Figure(charts, f"Posterior means and 95% intervals{which}.")
    if ranking := " ".join(describe_ranking(view.graph)):
        yield ranking


def differences(posterior: Run) -> Blocks:
    if len(GraphView.all_of(posterior)) < 2 or not comparable_graphs(posterior):
        return
    edges, strength = analysis.group_differences(posterior)
    rule = "It is declared when its 95% interval excludes zero."
    if has_group_evidence(posterior):
        yield describe_group_evidence(posterior)
        rule = (
            "Edges are declared to differ at a false discovery rate of 5%, and a sum of edges when "
            "its 95% interval excludes zero. The table gives each edge's Bayes factor."
        )
    yield f"Each difference is the group's value less the reference's. {rule}"
    yield Table(strength.drop(columns="sd"), "The networks as a whole:")
    comparisons = list(edges.groupby(["group", "reference"], sort=False))
    for (group, reference), rows in comparisons[:_MOST_COMPARISONS]:
        yield Heading(f"{quoted(group)} against {quoted(reference)}")
        yield _comparison(rows, GraphView.of(posterior, group), reference)
    if (count := len(comparisons)) > _MOST_COMPARISONS:
        yield f"{_MOST_COMPARISONS} of {count} comparisons are drawn. The table covers them all."
    shown = forests.clearest_differences(edges.loc[:, ~edges.columns.str.endswith("_mcse")])
    yield Table(shown, "Table of edge differences, clearest first", folded=True)


def _comparison(rows: pd.DataFrame, view: GraphView, reference: str) -> Figure:
    group = view.graph.prefix
    charts = [forests.difference_chart(rows, group, reference, _NAMED_DIFFERENCES)]
    if rows["differs"].any() and not view.hidden.any():
        signs = f"higher in {quoted(group)}", f"lower in {quoted(group)}"
        charts += [changes_network(view, np.where(rows["differs"], rows["mean"], 0), signs)]
    caption = (
        f"A difference is declared for {rows['differs'].sum():,} of {counted(len(rows), 'pair')}. "
        "The clearest are drawn, with their 95% intervals."
    )
    return Figure(charts, caption)
