"""Every figure of a result, with its caption. ``FIGURES`` is the list that a new one joins."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.densities import can_replicate
from bayes_egm.analysis.interventions import CAVEAT
from bayes_egm.analysis.misfit import TITLES
from bayes_egm.analysis.nodes import centrality_of
from bayes_egm.model import Fitted
from bayes_egm.plots import findings, questions
from bayes_egm.plots.arrows import temporal_chart
from bayes_egm.plots.chart import Chart
from bayes_egm.plots.placement import Layout
from bayes_egm.plots.replicates import check_chart
from bayes_egm.plots.styles import NodeStyle
from bayes_egm.plots.views import GraphView
from bayes_egm.report import estimates
from bayes_egm.report.convergence import convergence_section
from bayes_egm.report.covariates import effects_section, moderation_section
from bayes_egm.report.findings import MOST_NODES, PANELS_CAPTION, groups_section
from bayes_egm.report.page import Figure, Heading, Section
from bayes_egm.report.series import temporal_caption
from bayes_egm.results import Posterior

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

    result: Fitted
    groups: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    layout: Layout = "auto"
    fdr: float = 0.05
    rings: bool = True
    seed: int = 0

    @cached_property
    def views(self) -> list[GraphView]:
        titles = {name: full for name, (_, full) in self.labels.items() if full}
        return [replace(view, titles=titles) for view in GraphView.all_of(self.result)]

    @cached_property
    def predictability(self) -> pd.DataFrame:
        assert isinstance(self.result, Posterior)
        return analysis.predictability(self.result, seed=self.seed)

    @cached_property
    def communities(self) -> analysis.Communities:
        return analysis.communities(self.result, seed=self.seed)

    @cached_property
    def what_if(self) -> analysis.WhatIf:
        return analysis.what_if(self.result, seed=self.seed)

    def style(self, view: GraphView) -> NodeStyle:
        groups = {name: group for name, group in self.groups.items() if name in view.names}
        labels = {name: label for name, label in self.labels.items() if name in view.names}
        return NodeStyle.of(view.names, groups, labels)


Pictures = Iterator[Picture]
Maker = Callable[[Subject], Pictures]


def each_view(maker: Callable[[Subject, GraphView], Pictures]) -> Maker:
    """Draw each graph in turn. Where there are several, the files carry their names."""

    def make(subject: Subject) -> Pictures:
        for view in subject.views:
            own = [view.graph.prefix] * (len(subject.views) > 1)
            for chart, caption, parts in maker(subject, view):
                caption += _HIDDEN * bool(view.hidden.any())
                yield Picture(chart, ": ".join([*own, caption]), [*parts, *own])

    return make


def pictures_in(section: Section) -> Pictures:
    """Those of a section of the report, numbered."""
    heading, count = [], 0
    for block in section.blocks:
        if isinstance(block, Heading):
            heading = [block.text]
        elif isinstance(block, Figure):
            for chart in block.charts:
                count += 1
                caption = ". ".join([*heading, chart.description, block.caption])
                yield Picture(chart, caption, [str(count)])


def _network(subject: Subject, view: GraphView) -> Pictures:
    shown, style = view.shown(fdr=subject.fdr), subject.style(view)
    caption = estimates.network_caption(view, shown, subject.fdr, subject.views)
    caption += "Solid blue lines are positive, and dashed orange ones negative."
    caption += " Green ones, of nominal nodes, have no sign." * (not view.graph.space.signed.all())
    caption += " The weights are standardised." * bool(view.graph.space.kinds)
    if subject.rings and isinstance(subject.result, Posterior):
        style = replace(style, rings=findings.ring_shares(subject.predictability, view))
        caption += " A ring shows the share of its node's variance that the other columns explain."
    yield Picture(view.network(shown, subject.layout, style=style), caption)


def _evidence(subject: Subject, view: GraphView) -> Pictures:
    if view.selects:
        panels = findings.evidence_chart(view, "panels", subject.layout, style=subject.style(view))
        yield Picture(panels, PANELS_CAPTION)
        caption = "Each pair's Bayes factor against its mean weight. Dashes mark 10 and 1/10."
        yield Picture(findings.evidence_chart(view, "scatter"), caption, ["scatter"])


def _intervals(subject: Subject, view: GraphView) -> Pictures:
    top = min(max(int(view.shown(fdr=subject.fdr).sum()), 10), _MOST_INTERVALS)
    if (view.edges["sd"] > 0).any():
        figure = estimates.interval_figure(view, top)
        yield Picture(figure.charts[0], figure.caption)


def _heat_map(subject: Subject, view: GraphView) -> Pictures:
    figure = estimates.heat_map_figure(view)
    yield Picture(figure.charts[0], figure.caption)


def _centrality(subject: Subject, view: GraphView) -> Pictures:
    if isinstance(subject.result, Posterior):
        for measure, rows in centrality_of(view.graph).groupby("measure", sort=False):
            rows = rows.assign(node=view.titled(rows["node"]))
            chart = findings.centrality_chart(rows, measure, MOST_NODES)
            yield Picture(chart, _nodes_caption(findings.MEASURES[measure], rows), [measure])


def _predictability(subject: Subject, view: GraphView) -> Pictures:
    if isinstance(subject.result, Posterior):
        rows = findings.rows_of(subject.predictability, view)
        rows = rows.assign(node=view.titled(rows["node"]))
        caption = _nodes_caption("the share of variance that the other columns explain", rows)
        yield Picture(findings.predictability_chart(rows, MOST_NODES), caption)


def _temporal(subject: Subject, view: GraphView) -> Pictures:
    if view.graph.space.of_role("lag").any():
        chart = temporal_chart(view, subject.layout, style=subject.style(view))
        yield Picture(chart, temporal_caption(view))


def _communities(subject: Subject, view: GraphView) -> Pictures:
    if view.hidden.any() or not isinstance(subject.result, Posterior):
        return
    found = subject.communities
    style = replace(subject, groups=questions.members_of(found, view)).style(view)
    network = view.network(view.shown(fdr=subject.fdr), subject.layout, style=style)
    yield Picture(network, "The network, coloured by the consensus of the draws' communities.")
    caption = "The share of posterior draws in which each pair of nodes is in one community."
    yield Picture(questions.together_chart(found, view), caption, ["together"])
    given = subject.groups and all(subject.groups.get(name) for name in view.names)
    table = findings.rows_of(
        analysis.bridges(subject.result, subject.groups if given else found), view
    )
    table = table.assign(node=view.titled(table["node"]))
    for measure, rows in table.groupby("measure", sort=False):
        title = measure.replace("_", " ")
        caption = _nodes_caption(
            f"{title}, between the {'given' if given else 'found'} communities", rows
        )
        yield Picture(findings.node_intervals(rows, title, MOST_NODES), caption, [measure])


def _what_if(subject: Subject, view: GraphView) -> Pictures:
    if isinstance(subject.result, Posterior):
        rows = findings.rows_of(subject.what_if.targets, view)
        rows = rows.assign(node=view.titled(rows["node"]))
        for change in ("lowest", "down"):
            quantity = f"the change in the sum score, {questions.CHANGE_TITLES[change]}"
            caption = f"{_nodes_caption(quantity, rows['node'].unique())} {CAVEAT}"
            yield Picture(questions.what_if_chart(rows, change, MOST_NODES), caption, [change])


def _nodes_caption(quantity: str, rows: pd.DataFrame) -> str:
    which = f"the top {MOST_NODES} nodes" if len(rows) > MOST_NODES else "each node"
    return f"For {which}, the posterior mean and 95% interval of {quantity}."


def _checks(subject: Subject) -> Pictures:
    if not (isinstance(subject.result, Posterior) and can_replicate(subject.result)):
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


def _of_run(section: Callable[[Posterior, list[GraphView]], Section]) -> Maker:
    def make(subject: Subject) -> Pictures:
        if isinstance(subject.result, Posterior):
            yield from pictures_in(section(subject.result, subject.views))

    return make


def _of_terms(name: str, section: Callable[[pd.DataFrame, list[GraphView]], Section]) -> Maker:
    def make(subject: Subject) -> Pictures:
        if subject.views:
            yield from pictures_in(section(getattr(subject.result, name), subject.views))

    return make


#: Each figure's name, and what makes its pictures: none where it does not apply. Slow ones last.
FIGURES: dict[str, Maker] = {
    "network": each_view(_network),
    "temporal": each_view(_temporal),
    "evidence": each_view(_evidence),
    "intervals": each_view(_intervals),
    "heat_map": each_view(_heat_map),
    "centrality": each_view(_centrality),
    "predictability": each_view(_predictability),
    "communities": each_view(_communities),
    "differences": _of_run(groups_section),
    "effects": _of_terms("effects", effects_section),
    "moderation": _of_terms("moderation", moderation_section),
    "parameters": _of_run(estimates.parameters_section),
    "convergence": _of_run(lambda posterior, views: convergence_section(posterior)),
    "check": _checks,
    "what_if": each_view(_what_if),
}
