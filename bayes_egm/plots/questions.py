"""Charts of what-if answers, of communities and of a plan."""

import numpy as np
import pandas as pd

from bayes_egm.analysis import Communities, Plan
from bayes_egm.analysis.edge_rows import own_rows
from bayes_egm.analysis.interventions import CHANGES
from bayes_egm.errors import require_choice
from bayes_egm.plots.chart import BLUE, GREY, Axis, Chart, Curve, Dots, Mark, horizontal, vertical
from bayes_egm.plots.forests import node_intervals
from bayes_egm.plots.graphs import heat_map_chart
from bayes_egm.plots.views import GraphView

CHANGE_TITLES = {
    "lowest": "held at its lowest",
    "highest": "held at its highest",
    "down": "with its threshold shifted down",
    "up": "with its threshold shifted up",
}
_PLAN_TITLES = {"width": "mean width of the 95% intervals", "found": "share of true edges found"}


def what_if_chart(view: GraphView, targets: pd.DataFrame, change: str, top: int) -> Chart:
    require_choice("change", change, CHANGES)
    rows = targets[(targets["change"] == change) & (targets["measure"] == "total")]
    return node_intervals(view, rows, f"change in the sum score, {CHANGE_TITLES[change]}", top)


def members_of(found: Communities, view: GraphView, word: str = "community") -> dict[str, str]:
    """The consensus, as ``plots.network`` takes groups."""
    rows = own_rows(found.nodes, view.graph).sort_values("community", kind="stable")
    return {row.node: f"{word} {row.community}" for row in rows.itertuples()}


def together_chart(found: Communities, view: GraphView) -> Chart:
    order = np.argsort(own_rows(found.nodes, view.graph)["community"].to_numpy(), kind="stable")
    shares = own_rows(found.pairs, view.graph)["together"].to_numpy()
    names, title = view.titled(view.names), "share of draws together"
    return heat_map_chart(names, shares, order, title, limit=1, signed=False)


def plan_chart(plan: Plan, measure: str) -> Chart:
    require_choice("measure", measure, _PLAN_TITLES)
    rows, values = plan.table["rows"], plan.table[measure]
    needed, title = plan.rows_needed.get(measure), _PLAN_TITLES[measure]
    x = Axis.around(rows, needed or [], title="rows", log=True)
    highest = plan.table["width_without_prior"] if measure == "width" else 1
    y = Axis.around(0, values, highest, title=title)
    marks: list[Mark] = []
    if needed:
        marks += [
            horizontal(plan.targets[measure], x, dashed=True),
            vertical(needed, y, dashed=True),
        ]
    if measure == "width":
        marks.append(Curve(rows, highest, GREY, dashed=True, label="without a prior"))
    marks += [Curve(rows, values, BLUE, 2, label="under the default prior"), Dots(rows, values)]
    heading = f"The target needs about {needed:,} rows" if needed else ""
    return Chart(x, y, marks, f"The {title} against the number of rows", heading, 360, 240)
