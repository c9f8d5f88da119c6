"""Every figure of a result, with its caption. ``FIGURES`` is the list that a new one joins."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.densities import can_replicate
from bayes_egm.analysis.edge_rows import own_rows
from bayes_egm.analysis.interventions import CAVEAT
from bayes_egm.analysis.misfit import TITLES
from bayes_egm.analysis.nodes import centrality_of
from bayes_egm.plots import forests, questions
from bayes_egm.plots.chart import Chart
from bayes_egm.plots.evidence_charts import evidence_chart
from bayes_egm.plots.graphs import network_chart
from bayes_egm.plots.parts import loading_charts
from bayes_egm.plots.replicates import check_chart
from bayes_egm.plots.styles import NodeStyle
from bayes_egm.plots.views import GraphView
from bayes_egm.report import estimates, sources, terms
from bayes_egm.report.convergence import convergence
from bayes_egm.report.findings import MOST_NODES, PANELS_CAPTION, differences
from bayes_egm.report.page import Block, Figure, Heading
from bayes_egm.results import Run

_MOST_INTERVALS = 60
_HIDDEN = (
    " The edges of hidden units are not identified, so read this as a description, not a test."
)


class Picture(NamedTuple):
    """``parts`` follow the figure's name in the name of its file."""

    chart: Chart
    caption: str
    parts: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Subject:
    """A result, how its user wants it drawn, and the findings that several figures share.

    ``groups`` and ``labels`` (short and full) are by node, for the nodes of all its graphs.
    """

    result: Any
    views: list[GraphView]
    groups: Mapping[str, str]
    labels: Mapping[str, tuple[str, str]]
    rings: bool
    seed: int

    @cached_property
    def predictability(self) -> pd.DataFrame:
        return analysis.predictability(self.result, seed=self.seed)

    @cached_property
    def communities(self) -> analysis.Communities:
        return analysis.communities(self.result, seed=self.seed)

    @cached_property
    def cross_lagged(self) -> pd.DataFrame:
        return analysis.cross_lagged(self.result, seed=self.seed)

    @cached_property
    def what_if(self) -> analysis.WhatIf:
        return analysis.what_if(self.result, seed=self.seed)


def styled(view: GraphView, groups: Mapping[str, str], labels: Mapping[str, Any]) -> GraphView:
    """The view with discs for nodes. The mappings may also name the nodes of other graphs."""
    own = ({k: v for k, v in given.items() if k in view.names} for given in (groups, labels))
    return replace(view, style=NodeStyle.of(view.names, *own))


Pictures = Iterator[Picture]
Maker = Callable[[Subject], Pictures]


def each_view(maker: Callable[[Subject, GraphView], Pictures]) -> Maker:
    """Draw each graph in turn. Where there are several, the files carry their names."""

    def make(subject: Subject) -> Pictures:
        for view in subject.views:
            own = [view.graph.prefix] * view.has_company
            for chart, caption, parts in maker(subject, view):
                caption += _HIDDEN * bool(view.hidden.any())
                if caution := view.result.caution:
                    caption = f"{caution}. {caption}"
                yield Picture(chart.headed(caution), ": ".join([*own, caption]), [*parts, *own])

    return make


def of_runs(maker: Maker) -> Maker:
    """Draw nothing for a fit."""
    return lambda subject: maker(subject) if isinstance(subject.result, Run) else iter(())


def pictures_in(section: Iterable[Block]) -> Pictures:
    """Those of a section of the report, numbered."""
    heading, count = [], 0
    for block in section:
        if isinstance(block, Heading):
            heading = [block.text]
        elif isinstance(block, Figure):
            for chart in block.charts:
                count += 1
                caption = ". ".join([*heading, chart.description, block.caption])
                yield Picture(chart, caption, [str(count)])


def _network(subject: Subject, view: GraphView) -> Pictures:
    caption = estimates.network_caption(view)
    caption += "Solid blue lines are positive, and dashed orange ones negative." * bool(
        view.shown.any()
    )
    caption += " Green ones, of nominal nodes, have no sign." * (not view.graph.space.signed.all())
    caption += " The weights are standardised." * bool(view.graph.space.kinds)
    if subject.rings and view.style and isinstance(subject.result, Run):
        view = view.with_rings(subject.predictability)
        caption += " A ring shows the share of its node's variance that the other columns explain."
    yield Picture(network_chart(view, view.shown), caption)


def _evidence(subject: Subject, view: GraphView) -> Pictures:
    if view.selects:
        yield Picture(evidence_chart(view, "panels"), PANELS_CAPTION)
        caption = "Each pair's Bayes factor against its mean weight. Dashes mark 10 and 1/10."
        yield Picture(evidence_chart(view, "scatter"), caption, ["scatter"])


def _intervals(subject: Subject, view: GraphView) -> Pictures:
    top = min(max(int(view.shown.sum()), 10), _MOST_INTERVALS)
    if (view.edges["sd"] > 0).any():
        (chart,), caption = estimates.interval_figure(view, top)
        yield Picture(chart, caption)


def _heat_map(subject: Subject, view: GraphView) -> Pictures:
    (chart,), caption = estimates.heat_map_figure(view)
    yield Picture(chart, caption)


def _temporal(subject: Subject, view: GraphView) -> Pictures:
    if view.graph.design.lags:
        (chart,), caption = terms.temporal_figure(view)
        yield Picture(chart, caption)


def _cross_lagged(subject: Subject, view: GraphView) -> Pictures:
    if view.graph.design.lags:
        (chart,), caption = terms.cross_lagged_figure(view, subject.cross_lagged)
        yield Picture(chart, caption)


def _loadings(subject: Subject, view: GraphView) -> Pictures:
    charts = loading_charts(view, subject.result.loadings) if view.graph.design.traits else []
    for at, chart in enumerate(charts, 1):
        yield Picture(chart, _nodes_caption(view, f"its loading on trait {at}"), [str(at)])


def _section(section: Callable[[Run, list[GraphView]], Iterable[Block]]) -> Maker:
    return of_runs(
        lambda subject: pictures_in(section(subject.result, subject.views) if subject.views else ())
    )


def _centrality(subject: Subject, view: GraphView) -> Pictures:
    for measure, rows in centrality_of(view.graph).groupby("measure", sort=False):
        chart = forests.centrality_chart(view, rows, measure, MOST_NODES)
        yield Picture(chart, _nodes_caption(view, forests.MEASURES[measure]), [measure])


def _predictability(subject: Subject, view: GraphView) -> Pictures:
    chart = forests.node_intervals(view, subject.predictability, forests.PREDICTABILITY, MOST_NODES)
    caption = _nodes_caption(view, "the share of variance that the other columns explain")
    yield Picture(chart, caption)


def _communities(subject: Subject, view: GraphView) -> Pictures:
    if view.hidden.any():
        return
    found = subject.communities
    coloured = styled(view, questions.members_of(found, view), subject.labels)
    caption = "The network, coloured by the consensus of the draws' communities."
    yield Picture(network_chart(coloured, view.shown), caption)
    caption = "The share of posterior draws in which each pair of nodes is in one community."
    yield Picture(questions.together_chart(found, view), caption, ["together"])
    given = all(subject.groups.get(name) for name in view.names)
    table = analysis.bridges(subject.result, subject.groups if given else found)
    for measure, rows in own_rows(table, view.graph).groupby("measure", sort=False):
        title, which = measure.replace("_", " "), "given" if given else "found"
        caption = _nodes_caption(view, f"{title}, between the {which} communities")
        yield Picture(forests.node_intervals(view, rows, title, MOST_NODES), caption, [measure])


def _what_if(subject: Subject, view: GraphView) -> Pictures:
    for change in ("lowest", "down"):
        chart = questions.what_if_chart(view, subject.what_if.targets, change, MOST_NODES)
        quantity = f"the change in the sum score, {questions.CHANGE_TITLES[change]}"
        yield Picture(chart, f"{_nodes_caption(view, quantity)} {CAVEAT}", [change])


def _nodes_caption(view: GraphView, quantity: str) -> str:
    which = f"the top {MOST_NODES} nodes" if (~view.hidden).sum() > MOST_NODES else "each node"
    return f"For {which}, the posterior mean and 95% interval of {quantity}."


def _checks(subject: Subject) -> Pictures:
    if not can_replicate(subject.result):
        return
    statistics, summary = analysis.predictive_checks(subject.result, seed=subject.seed)
    keys = [key for key in ("check", "graph") if key in summary]
    for (parts, rows), p in zip(
        statistics.groupby(keys, sort=False), summary["p_value"], strict=True
    ):
        caption = (
            f"The {TITLES[parts[0]]}, in the data and in replicates from the posterior "
            f"(p = {p:.3f}). Any light bars hold 95% of the replicates."
        )
        yield Picture(check_chart(rows, parts[0]), ": ".join([*parts[1:], caption]), parts)


def _terms(name: str, subject: Subject) -> Pictures:
    return pictures_in(terms.term_section(name, subject.views))


#: Each figure's name, and what makes its pictures: none where it does not apply.
FIGURES: dict[str, Maker] = {
    "network": each_view(_network),
    "cross_lagged": of_runs(each_view(_cross_lagged)),
    "temporal": each_view(_temporal),
    "loadings": each_view(_loadings),
    "between": _section(sources.between),
    "variance": _section(sources.variance),
    "curves": lambda subject: pictures_in(estimates.each_graph(subject.views, sources.curves)),
    "evidence": each_view(_evidence),
    "intervals": each_view(_intervals),
    "heat_map": each_view(_heat_map),
    "centrality": of_runs(each_view(_centrality)),
    "predictability": of_runs(each_view(_predictability)),
    "differences": of_runs(lambda subject: pictures_in(differences(subject.result))),
    "effects": partial(_terms, "effects"),
    "moderation": partial(_terms, "moderation"),
    "parameters": of_runs(lambda subject: pictures_in(estimates.parameters(subject.result))),
    "communities": of_runs(each_view(_communities)),
    "convergence": of_runs(lambda subject: pictures_in(convergence(subject.result))),
    "check": of_runs(_checks),
    "what_if": of_runs(each_view(_what_if)),
}
#: Together these can take longer than the run did, so they are drawn only on request.
SLOW = ("communities", "convergence", "check", "what_if")
