"""The sections that need simulation, which are drawn only on request."""

import logging
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayes_egm import analysis
from bayes_egm.analysis.densities import density_sites
from bayes_egm.analysis.misfit import MISFIT, TITLES, VERDICT_SCOPE, describe_misfit
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.errors import InputError, collected_doubts
from bayes_egm.keywords import command_line
from bayes_egm.model import graphs_of
from bayes_egm.plots.findings import predictability_chart
from bayes_egm.plots.replicates import check_chart
from bayes_egm.report.findings import MOST_NODES
from bayes_egm.report.page import Block, Code, Facts, Figure, Heading, Section, Table
from bayes_egm.results import Posterior

logger = logging.getLogger("bayes_egm")

_MOST_SENSITIVE = 50
_HARDER_TESTS = (
    " A model with every edge is fitted to the means and the pairs, so the totals and the triples "
    "are the harder tests."
)


def checks_sections(posterior: Posterior, wanted: bool) -> list[Section]:
    has_graph = bool(posterior.record("graphs"))
    if not wanted:
        text = (
            f"{VERDICT_SCOPE} "
            f"Predictive checks, {'predictability, ' * has_graph}leave-one-out cross-validation "
            "and prior sensitivity take longer, and were not run. This command adds them to the "
            "page:"
        )
        blocks: list[Block] = [text, Code("bayes-egm report DIR --checks")]
        return [Section("Model fit", blocks)] if has_graph or density_sites(posterior) else []
    parts = {
        "Model fit": _predictive_checks,
        "Predictability": _predictability,
        "Leave-one-out": _leave_one_out,
        "Missing cells": _missing_cells,
    }
    if not has_graph:
        own = {"Model fit": _predictive_checks, "Leave-one-out": _density_left_out}
        parts = own if density_sites(posterior) else {}
    parts |= {"Prior sensitivity": _sensitivity}
    return [_section(title, blocks_of, posterior) for title, blocks_of in parts.items()]


def _section(
    title: str, blocks_of: Callable[[Posterior], list[Block]], posterior: Posterior
) -> Section:
    """A check that does not apply to this run says why. Its doubts go on the page."""
    logger.info("Checking: %s.", title.lower())
    with command_line(), collected_doubts() as doubts:
        try:
            blocks = blocks_of(posterior)
        except InputError as error:
            blocks = [f"Not available. {error}"]
    return Section(title, [*blocks, *(f"Take care. {doubt}" for doubt in doubts)])


def _by_graph(table: pd.DataFrame) -> list[tuple[list[Block], pd.DataFrame]]:
    """Each graph's heading, if there are several, and its rows."""
    if "graph" not in table:
        return [([], table)]
    return [
        ([Heading(f"Graph {quoted(name)}")], rows)
        for name, rows in table.groupby("graph", sort=False)
    ]


def _predictive_checks(posterior: Posterior) -> list[Block]:
    statistics, summary = checks = analysis.predictive_checks(posterior)
    named = summary.assign(check=summary["check"].map(TITLES))
    blocks: list[Block] = [
        "Replicate data sets were simulated from the posterior.",
        *describe_misfit(checks, posterior),
        Table(
            named.rename(columns={"outside": "share outside the 95% range", "p_value": "p"}),
            f"Each p is the chance that a replicate stands out as far as the data do; below "
            f"{MISFIT} counts as misfit." + _HARDER_TESTS * bool(posterior.graphs),
        ),
    ]
    for heading, rows in _by_graph(statistics):
        charts = [check_chart(part, check) for check, part in rows.groupby("check", sort=False)]
        blocks += [*heading, Figure(charts, "Light bars hold 95% of the replicates.")]
    return blocks


def _predictability(posterior: Posterior) -> list[Block]:
    table = analysis.predictability(posterior)
    blocks: list[Block] = ["The share of each node's variance that the other columns explain."]
    for heading, rows in _by_graph(table):
        chart = predictability_chart(rows, MOST_NODES)
        blocks += [*heading, Figure([chart], "Posterior means and 95% intervals.")]
    return [*blocks, Table(table, "Table of predictability", folded=True)]


def _leave_one_out(posterior: Posterior) -> list[Block]:
    result = analysis.loo(posterior)
    facts = {
        "expected log predictive density (elpd)": f"{result.elpd:,.1f} nats".replace("-", "−"),
        "its standard error": f"{result.se:,.1f}",
        "its error from simulating log z": f"{result.log_z_error:,.1f}",
        "effective number of parameters": f"{result.p_loo:,.1f}",
        "rows with a large Pareto k": f"{result.unreliable_rows:,} of {len(result.pointwise):,}",
    }
    worst = result.pointwise.nsmallest(20, "elpd")
    others = "rows" if posterior.graphs[0].design.cluster is None else "clusters"
    return [
        f"How well the model predicts each row from the other {others}. The figure means something "
        "only beside another model's on the same data, and the compare command ranks them.",
        Facts(facts),
        Table(worst, "The rows that were predicted worst", folded=True),
    ]


def _density_left_out(posterior: Posterior) -> list[Block]:
    result = analysis.loo(posterior)
    if result.score == "log":
        name, meaning = "expected log predictive density (elpd)", "was summed at each draw"
    else:
        name, meaning = "minus the ratio-log score", "could not be summed, so this is no elpd"
    facts = {
        name: f"{result.elpd:,.1f}".replace("-", "−"),
        "its standard error": f"{result.se:,.1f}",
        "rows with a large Pareto k": f"{result.unreliable_rows:,} of {len(result.pointwise):,}",
    }
    worst = result.pointwise.nsmallest(20, "elpd").rename(columns={"elpd": "score"})
    return [
        f"How well the density predicts each row from the other rows. Its constant {meaning}. The "
        "figure means something only beside another density's on the same data, and the compare "
        "command ranks them.",
        Facts(facts),
        Table(worst, "The rows that were predicted worst", folded=True),
    ]


def _missing_cells(posterior: Posterior) -> list[Block]:
    gaps = sum(int(np.isnan(g.values[:, g.visible]).sum()) for g in graphs_of(posterior))
    if not gaps:
        return []
    table = analysis.missing_cells(posterior)
    cell = [column for column in ("graph", "row", "node") if column in table]
    ranked = table.sort_values("probability", ascending=False, kind="stable")
    likeliest = ranked.drop_duplicates(cell).sort_index()
    return [
        f"The data have {counted(gaps, 'gap')}, taken as missing at random. The analyze command "
        "writes the probability of every value of each.",
        Table(likeliest, "The most probable value of each gap", folded=True),
    ]


def _sensitivity(posterior: Posterior) -> list[Block]:
    table = analysis.prior_sensitivity(posterior)
    verdicts = ["robust", "unclear", "sensitive"]
    counts = pd.crosstab(table["prior"], table["verdict"]).reindex(columns=verdicts, fill_value=0)
    return [
        "Each prior in turn is made a little stronger and a little weaker, by raising it to a "
        "power. A parameter is sensitive if its posterior moves by more than Monte Carlo error "
        "explains. That is expected of weak edges under a prior that is meant to shrink them.",
        Table(counts.reset_index(), "How many parameters are of each kind:"),
        Table(
            table.nlargest(_MOST_SENSITIVE, "sensitivity"),
            "The most sensitive parameters (shift is in posterior standard deviations)",
            folded=True,
        ),
    ]
