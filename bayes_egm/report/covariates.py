"""The sections on the effects of covariates and moderators, for a run or a fit."""

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import own_intervals
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.model import excludes_zero
from bayes_egm.plots.findings import changes_network
from bayes_egm.plots.forests import interval_chart
from bayes_egm.plots.views import GraphView, pair_intervals
from bayes_egm.report.estimates import graph_heading
from bayes_egm.report.page import Block, Figure, Heading, Section, Table

_MOST_TERMS, _MOST_NODES, _MOST_PAIRS = 12, 30, 15


def effects_section(table: pd.DataFrame, views: list[GraphView]) -> Section:
    if not len(table):
        return Section("Effects of covariates", [])
    blocks: list[Block] = [
        "An effect β is what one more unit of a covariate adds to a node's log odds of its next "
        "value, given the other nodes. A level is set against its column's first. The network "
        "above is what the covariates leave unexplained."
    ]
    if views[0].graph.space.kinds:
        blocks.append(
            "For a continuous node, the mean moves by β times its variance given the other nodes. "
            "For a count, β is per standard deviation of log(1 + x). Effects are in each column's "
            "own units, so their sizes cannot be compared across columns."
        )
    for view in views:
        terms = list(own_intervals(table, view.graph).groupby("covariate", sort=False))
        charts = []
        for name, rows in terms[:_MOST_TERMS]:
            rows = rows.loc[rows["mean"].abs().nlargest(_MOST_NODES).index].sort_index()
            ends = rows["mean"], rows["lower"], rows["upper"]
            charts += [interval_chart(list(rows["node"]), *ends, f"β of {name}", width=270)]
        caption = "Estimates and 95% intervals."
        if len(view.names) > _MOST_NODES or len(terms) > _MOST_TERMS:
            caption += f" At most {_MOST_TERMS} terms are drawn, with {_MOST_NODES} nodes each."
        blocks += [*graph_heading(view, views), Figure(charts, caption)]
    folded = Table(table, "The table in effects.csv", folded=len(table) > 10)
    return Section("Effects of covariates", [*blocks, folded])


def moderation_section(table: pd.DataFrame, views: list[GraphView]) -> Section:
    if not len(table):
        return Section("Moderation", [])
    blocks: list[Block] = [
        "γ is what one more unit of a moderator adds to an edge. The other sections show the "
        "edges at the moderators' mean."
    ]
    for view in views:
        blocks += graph_heading(view, views)
        terms = list(own_intervals(table, view.graph).groupby("moderator", sort=False))
        for name, rows in terms[:_MOST_TERMS]:
            clear = (rows["sd"] > 0) & excludes_zero(rows)
            largest = rows.loc[rows["mean"].abs().nlargest(_MOST_PAIRS).index]
            charts = [pair_intervals(largest, f"γ of {name}")]
            caption = f"The 95% interval excludes zero for {clear.sum():,} of "
            caption += f"{counted(len(rows), 'pair')}. The largest changes are drawn."
            if clear.any() and not view.graph.space.kinds:
                charts += [
                    changes_network(view, np.where(clear, rows["mean"], 0), ("rises", "falls"))
                ]
            blocks += [Heading(f"By {quoted(name)}"), Figure(charts, caption)]
    return Section("Moderation", [*blocks, Table(table, "The table in moderation.csv", True)])
