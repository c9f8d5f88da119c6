"""Charts of what a model has beside its network: loadings, curves and shares of variance."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import own_rows
from bayes_egm.model import gaussian
from bayes_egm.plots.chart import SERIES, Axis, Chart, Curve, Mark, Segments
from bayes_egm.plots.forests import furthest_from_zero, interval_chart
from bayes_egm.plots.lettering import shortened
from bayes_egm.plots.views import GraphView

MOST_NODES, _DRAWS = 50, 1000


def _standardising(view: GraphView) -> np.ndarray:
    """(A,) what turns an effect on a mixed node into one per standard deviation of that node."""
    space = view.graph.space
    spreads = gaussian.SCORE / abs(space.loadings[:, 0, 0]) if space.kinds else 1
    return np.where(space.ordered, spreads, 1)[space.owners]


def loading_charts(view: GraphView, loadings: pd.DataFrame) -> list[Chart]:
    charts, title = [], "standardised " * bool(view.graph.space.kinds) + "loading on trait"
    for trait, rows in own_rows(loadings, view.graph).groupby("trait"):
        rows = rows.assign(**rows[["mean", "lower", "upper"]].mul(_standardising(view), axis=0))
        rows = furthest_from_zero(rows, MOST_NODES).sort_index()
        charts.append(
            interval_chart(rows, view.titled(rows["node"]), f"{title} {trait}", width=200)
        )
    return charts


def curve_charts(view: GraphView) -> list[Chart]:
    """For each column that acts in a curve, the nodes that it moves most, with any 95% bands."""
    graph, design, charts = view.graph, view.graph.design, []
    sources = dict.fromkeys(own[0] for own in design.curves.values() if own[1])
    if not sources:
        return []
    slopes = graph.space.effects(graph.pooled(_DRAWS))
    for source in sources:
        grid = np.array(design.curves[design.curves_of(source)[-1]][1])
        own = np.array(
            [
                regressor.level is None
                and design.curves.get(regressor.column, [regressor.column])[0] == source
                for regressor in design.regressors
            ]
        )
        regressors = [r for r, taken in zip(design.regressors, own, strict=True) if taken]
        basis = replace(design, columns={source: grid}).matrix(regressors)
        basis = basis * (gaussian.SCORE if graph.space.kinds else 1)
        moves = np.ptp(slopes[:, own].mean(axis=0).T @ basis, axis=1)
        nodes = np.sort(np.argsort(-moves)[: len(SERIES)])
        heights = slopes[:, own][..., nodes].swapaxes(1, 2) @ basis
        lower, upper = np.quantile(heights, [0.025, 0.975], axis=0)
        outlines, around = np.hstack([lower, upper[:, ::-1]]), np.append(grid, grid[::-1])
        marks = [
            Curve(around, outline, colour, 0, 0.12, fill=colour)
            for outline, colour in zip(outlines, SERIES, strict=False)
            if len(heights) > 1
        ]
        names = shortened([graph.scores[at] for at in nodes])
        each = zip(heights.mean(axis=0), SERIES, names, strict=False)
        marks += [Curve(grid, line, colour, label=name) for line, colour, name in each]
        title = source.strip("()")
        x = Axis.around(grid, title=title, log=source == design.exposure)
        y = Axis.around(outlines, title="shift of the node's term")
        charts.append(Chart(x, y, marks, f"How the nodes follow {title}", width=320, height=220))
    return charts


def variance_chart(view: GraphView, table: pd.DataFrame) -> Chart:
    """One bar for each node, from one graph's rows of ``variance_explained``."""
    sources, nodes = table["source"].unique(), view.titled(table["node"].unique()[:MOST_NODES])
    shares = table["mean"].to_numpy().reshape(-1, len(sources))[: len(nodes)].T
    ends, rows, marks = shares.cumsum(axis=0), np.arange(len(nodes)), list[Mark]()
    for at, (name, own, end) in enumerate(zip(sources, shares, ends, strict=True)):
        tips = [f"{node}: {share:.0%} by {name}" for node, share in zip(nodes, own, strict=True)]
        colour = SERIES[at % len(SERIES)]
        marks.append(Segments(end - own, rows, end, rows, colour, 10, label=name, tips=tips))
    x, y = Axis(0, 1, "share of variance"), Axis.of_names(shortened(nodes, 64), downward=True)
    height = max(60, 16 * len(nodes))
    return Chart(x, y, marks, "What explains each node's variance", height=height, font_size=11)
