"""The sections on evidence, centrality and groups. None of them simulates or compiles."""

import numpy as np
import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.block_model import clusters_of, describe_clusters
from bayes_egm.analysis.differences import (
    comparable_graphs,
    describe_group_evidence,
    has_group_evidence,
)
from bayes_egm.analysis.ranking import describe_ranking
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.plots import findings, questions
from bayes_egm.plots.styles import NodeStyle
from bayes_egm.plots.views import GraphView
from bayes_egm.report.estimates import graph_heading
from bayes_egm.report.page import Block, Figure, Heading, Section, Table
from bayes_egm.results import Posterior

MOST_NODES = 50
PANELS_CAPTION = (
    "The pairs by their evidence, on one layout. Only the third panel is evidence of absence. "
    "The selected graph goes by inclusion probabilities, so it can differ from the first panel."
)
_NAMED_DIFFERENCES, _MOST_COMPARISONS, _MOST_IN_PANELS = 20, 6, 30


def evidence_section(views: list[GraphView]) -> Section:
    blocks: list[Block] = []
    for view in views:
        if not view.selects:
            continue
        verdicts = view.edges["verdict"][view.free].tolist()
        present, absent = verdicts.count("present"), verdicts.count("absent")
        blocks += [
            *graph_heading(view, views),
            f"Of {counted(len(verdicts), 'pair')}, the data speak for an edge in {present:,} and "
            f"against one in {absent:,}, and leave {verdicts.count('undecided'):,} undecided. A "
            "verdict needs a Bayes factor of 10 either way. The table of edges gives each "
            "inclusion probability and Bayes factor, with its Monte Carlo error.",
            Figure([findings.evidence_chart(view, "scatter")], "Each dot is one pair."),
        ]
        if len(view.names) <= _MOST_IN_PANELS:
            kind, caption = "panels", PANELS_CAPTION
        else:
            kind, caption = "matrix", "Blue is evidence for an edge, and orange against it."
        blocks.append(Figure([findings.evidence_chart(view, kind)], caption))
    return Section("Evidence", blocks)


def clusters_section(posterior: Posterior, views: list[GraphView], fdr: float) -> Section:
    blocks: list[Block] = []
    for view in (view for view in views if posterior.has_clusters(view.graph.prefix)):
        found = clusters_of(posterior, view.graph)
        consensus = analysis.Communities(found.nodes, found.pairs)
        blocks += [*graph_heading(view, views), *describe_clusters(found)]
        if found.nodes["community"].nunique() > 1:
            style = NodeStyle.of(view.names, questions.members_of(consensus, view, "cluster"), {})
            caption = "The selected graph, coloured by the consensus of the draws' clusters."
            blocks.append(Figure([view.network(view.shown(fdr=fdr), style=style)], caption))
        caption = "The posterior probability that each pair of nodes shares a cluster."
        likely = found.numbers[found.numbers[["prior", "posterior"]].max(axis=1) >= 0.005]
        blocks += [
            Figure([questions.together_chart(consensus, view)], caption),
            Table(likely, "The probability of each number of clusters (cluster_numbers.csv)"),
            Table(found.nodes, "Each node's cluster (cluster_nodes.csv)", folded=True),
        ]
    return Section("Clusters", blocks)


def centrality_section(posterior: Posterior, views: list[GraphView]) -> Section:
    if not views:
        return Section("Centrality", [])
    table = analysis.centrality(posterior)
    blocks: list[Block] = [
        "A node's strength sums the sizes of its edges, and its expected influence sums them with "
        "their signs. Uncertain edges add to strength, so its interval can stay above zero for a "
        "node with no true edge. Where intervals overlap, the order of the nodes is unsure."
    ]
    for view in views:
        rows = findings.rows_of(table, view)
        measures = ["strength"] if view.hidden.any() else list(rows["measure"].unique())
        charts = [findings.centrality_chart(rows, name, MOST_NODES, 270) for name in measures]
        caption = "Posterior means and 95% intervals"
        caption += f" of the top {MOST_NODES} nodes." if (~view.hidden).sum() > MOST_NODES else "."
        ranking = " ".join(describe_ranking(view.graph))
        blocks += [*graph_heading(view, views), Figure(charts, caption), *[ranking] * bool(ranking)]
    blocks.append(Table(table, "Table of centrality", folded=True))
    if max(len(view.names) for view in views) <= _MOST_IN_PANELS:
        pairs = analysis.centrality_differences(posterior).query("difference > 0")
        blocks.append(Table(pairs, "Is one node more central than another?", folded=True))
    return Section("Centrality", blocks)


def groups_section(posterior: Posterior, views: list[GraphView]) -> Section:
    if len(views) < 2 or not comparable_graphs(posterior):
        return Section("Group differences", [])
    edges, strength = analysis.group_differences(posterior)
    blocks: list[Block] = []
    rule = "It is declared when its 95% interval excludes zero."
    if has_group_evidence(posterior):
        blocks.append(describe_group_evidence(posterior))
        rule = (
            "Edges are declared to differ at a false discovery rate of 5%, and a sum of edges when "
            "its 95% interval excludes zero. The table gives each edge's Bayes factor."
        )
    blocks += [
        f"Each difference is the group's value less the reference's. {rule}",
        Table(strength.drop(columns="sd"), "The networks as a whole:"),
    ]
    comparisons = list(edges.groupby(["group", "reference"], sort=False))
    for (group, reference), rows in comparisons[:_MOST_COMPARISONS]:
        blocks += _comparison(rows, GraphView.of(posterior, group), reference)
    if len(comparisons) > _MOST_COMPARISONS:
        blocks.append(
            f"{_MOST_COMPARISONS} of {len(comparisons)} comparisons are drawn. The table covers "
            "them all."
        )
    caption = "Table of edge differences, clearest first"
    shown = findings.clearest_differences(edges)
    table = Table(shown.loc[:, ~shown.columns.str.endswith("_mcse")], caption, folded=True)
    return Section("Group differences", [*blocks, table])


def _comparison(rows: pd.DataFrame, view: GraphView, reference: str) -> list[Block]:
    group = view.graph.prefix
    charts = [findings.difference_chart(rows, group, reference, _NAMED_DIFFERENCES)]
    if rows["differs"].any() and not view.hidden.any():
        signs = f"higher in {quoted(group)}", f"lower in {quoted(group)}"
        charts += [
            findings.changes_network(view, np.where(rows["differs"], rows["mean"], 0), signs)
        ]
    caption = (
        f"A difference is declared for {rows['differs'].sum():,} of {counted(len(rows), 'pair')}. "
        "The clearest are drawn, with their 95% intervals."
    )
    return [Heading(f"{quoted(group)} against {quoted(reference)}"), Figure(charts, caption)]
