"""The section on repeated measures, for a run or a fit."""

import numpy as np

from bayes_egm.analysis.edge_rows import own_intervals
from bayes_egm.model import Fitted, excludes_zero
from bayes_egm.plots.arrows import temporal_chart
from bayes_egm.plots.forests import interval_chart
from bayes_egm.plots.lettering import shortened
from bayes_egm.plots.views import GraphView
from bayes_egm.report.estimates import graph_heading
from bayes_egm.report.page import Block, Figure, Section, Table

TITLE = "From one moment to the next"
_NAMED_INTERVALS = 30


def temporal_caption(view: GraphView) -> str:
    table = own_intervals(view.result.temporal, view.graph)
    if table["sd"].isna().all():
        return (
            "An arrow runs from a node in one row to a node in the next. This fit has no standard "
            "errors, and no penalty on B, so every estimate is drawn and none is tested."
        )
    clear = excludes_zero(table)
    return (
        "An arrow runs from a node in one row to a node in the next, where the 95% interval of B "
        f"excludes zero: {clear.sum():,} of {len(clear):,}. A loop is a node's effect on itself."
    )


def temporal_section(result: Fitted, views: list[GraphView]) -> Section:
    if not views or not len(result.temporal):
        return Section(TITLE, [])
    blocks: list[Block] = [
        "B is what one more unit of a node in the row before adds to a node's log odds of its next "
        "value now. It counts once, where a same-time edge counts twice. The network above is what "
        "the row before leaves unexplained."
    ]
    for view in views:
        table = own_intervals(view.result.temporal, view.graph)
        clearest = (table["mean"].abs() / table["sd"].replace(0, np.nan)).fillna(
            table["mean"].abs()
        )
        rows = table.loc[clearest.nlargest(_NAMED_INTERVALS).index].sort_values(
            "mean", ascending=False
        )
        labels = [
            f"{a} → {b}"
            for a, b in zip(shortened(rows["source"]), shortened(rows["target"]), strict=True)
        ]
        intervals = interval_chart(labels, rows["mean"], rows["lower"], rows["upper"], "B")
        blocks += [
            *graph_heading(view, views),
            Figure([temporal_chart(view)], temporal_caption(view)),
        ]
        if table["sd"].notna().any():
            blocks.append(Figure([intervals], f"The {len(rows)} clearest, with 95% intervals."))
    blocks.append(Table(result.temporal, "The table in temporal.csv", folded=True))
    if len(result.subjects):
        caption = "Each subject's levels, less the first subject's (subjects.csv)"
        blocks.append(Table(result.subjects, caption, folded=True))
    return Section(TITLE, blocks)
