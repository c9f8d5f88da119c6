"""The sections that need simulation, which are drawn only on request."""

import logging

import numpy as np
import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.densities import density_sites
from bayes_egm.analysis.misfit import MISFIT, TITLES, VERDICT_SCOPE, describe_misfit
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.errors import InputError, collected_doubts
from bayes_egm.keywords import command_line
from bayes_egm.plots.forests import PREDICTABILITY, node_intervals
from bayes_egm.plots.replicates import check_chart
from bayes_egm.plots.views import GraphView
from bayes_egm.report.findings import MOST_NODES
from bayes_egm.report.page import Block, Blocks, Code, Facts, Figure, Heading, Table
from bayes_egm.results import Run

logger = logging.getLogger("bayes_egm")

_MOST_SENSITIVE = 50
_HARDER_TESTS = (
    " A model with every edge is fitted to the means and the pairs, so the totals and the triples "
    "are the harder tests."
)


def checks_sections(posterior: Run, wanted: bool) -> dict[str, list[Block]]:
    has_graph = bool(posterior.graphs)
    has_rows = has_graph or bool(density_sites(posterior))
    if not wanted:
        text = (
            f"{VERDICT_SCOPE} "
            f"Predictive checks, {'predictability, ' * has_graph}leave-one-out cross-validation "
            "and prior sensitivity take longer, and were not run. This command adds them to the "
            "page:"
        )
        return {"Model fit": [text, Code("bayes-egm report DIR --checks")]} if has_rows else {}
    parts = (
        ("Model fit", _predictive_checks, has_rows),
        ("Predictability", _predictability, has_graph),
        ("Leave-one-out", _leave_one_out, has_rows),
        ("Missing cells", _missing_cells, has_graph),
        ("Prior sensitivity", _sensitivity, True),
    )
    return {title: _run(title, check(posterior)) for title, check, applies in parts if applies}


def _run(title: str, check: Blocks) -> list[Block]:
    """A check that does not apply to this run says why. Its doubts go on the page."""
    logger.info("Checking: %s.", title.lower())
    with command_line(), collected_doubts() as doubts:
        try:
            blocks = list(check)
        except InputError as error:
            blocks = [f"Not available. {error}"]
    return [*blocks, *(f"Take care. {doubt}" for doubt in doubts)]


def _by_site(table: pd.DataFrame) -> list[tuple[str | None, list[Block], pd.DataFrame]]:
    """Each site's name and heading, if there are several, and its rows."""
    if "graph" not in table:
        return [(None, [], table)]
    parts = table.groupby("graph", sort=False)
    return [(name, [Heading(f"Graph {quoted(name)}")], rows) for name, rows in parts]


def _predictive_checks(posterior: Run) -> Blocks:
    statistics, summary = checks = analysis.predictive_checks(posterior)
    named = summary.assign(check=summary["check"].map(TITLES))
    yield "Replicate data sets were simulated from the posterior."
    yield from describe_misfit(checks, posterior)
    yield Table(
        named.rename(columns={"outside": "share outside the 95% range", "p_value": "p"}),
        f"Each p is the chance that a replicate stands out as far as the data do; below "
        f"{MISFIT} counts as misfit." + _HARDER_TESTS * bool(posterior.graphs),
    )
    for _, heading, rows in _by_site(statistics):
        charts = [check_chart(part, check) for check, part in rows.groupby("check", sort=False)]
        yield from [*heading, Figure(charts, "Light bars hold 95% of the replicates.")]


def _predictability(posterior: Run) -> Blocks:
    table = analysis.predictability(posterior)
    yield "The share of each node's variance that the other columns explain."
    for name, heading, rows in _by_site(table):
        chart = node_intervals(GraphView.of(posterior, name), rows, PREDICTABILITY, MOST_NODES)
        yield from [*heading, Figure([chart], "Posterior means and 95% intervals.")]
    yield Table(table, "Table of predictability", folded=True)


def _leave_one_out(posterior: Run) -> Blocks:
    result, graphs = analysis.loo(posterior), posterior.graphs
    others = "clusters" if graphs and graphs[0].design.cluster is not None else "rows"
    name, unit, caveat = "expected log predictive density (elpd)", " nats", ""
    worst = result.pointwise.nsmallest(20, "elpd")
    if result.score != "log":
        name, unit = "minus the ratio-log score", ""
        caveat = "Its constant could not be summed, so this is no elpd. "
        worst = worst.rename(columns={"elpd": "score"})
    yield (
        f"How well the model predicts each row from the other {others}. {caveat}The figure means "
        "something only beside another model's on the same data, and the compare command ranks "
        "them."
    )
    facts = {
        name: f"{result.elpd:,.1f}{unit}".replace("-", "−"),
        "its standard error": f"{result.se:,.1f}",
        "its error from simulating log z": f"{result.log_z_error:,.1f}" if graphs else None,
        "effective number of parameters": f"{result.p_loo:,.1f}" if graphs else None,
        "rows with a large Pareto k": f"{result.unreliable_rows:,} of {len(result.pointwise):,}",
    }
    yield Facts({label: text for label, text in facts.items() if text})
    yield Table(worst, "The rows that were predicted worst", folded=True)


def _missing_cells(posterior: Run) -> Blocks:
    gaps = sum(int(np.isnan(g.values[:, g.visible]).sum()) for g in posterior.graphs)
    if not gaps:
        return
    table = analysis.missing_cells(posterior)
    cell = [column for column in ("graph", "row", "node") if column in table]
    ranked = table.sort_values("probability", ascending=False, kind="stable")
    yield (
        f"The data have {counted(gaps, 'missing value')}, taken as missing at random. The analyze "
        "command writes the probability of every value of each."
    )
    likeliest = ranked.drop_duplicates(cell).sort_index()
    yield Table(likeliest, "The most probable value of each missing cell", folded=True)


def _sensitivity(posterior: Run) -> Blocks:
    table = analysis.prior_sensitivity(posterior)
    verdicts = ["robust", "unclear", "sensitive"]
    counts = pd.crosstab(table["prior"], table["verdict"]).reindex(columns=verdicts, fill_value=0)
    yield (
        "Each prior in turn is made a little stronger and a little weaker, by raising it to a "
        "power. A parameter is sensitive if its posterior moves by more than Monte Carlo error "
        "explains. That is expected of weak edges under a prior that is meant to shrink them."
    )
    yield Table(counts.reset_index(), "How many parameters are of each kind:")
    caption = "The most sensitive parameters (shift is in posterior standard deviations)"
    yield Table(table.nlargest(_MOST_SENSITIVE, "sensitivity"), caption, folded=True)
