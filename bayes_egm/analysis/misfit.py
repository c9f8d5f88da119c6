"""Predictive checks in words."""

import pandas as pd

from bayes_egm.analysis.checks import PredictiveChecks
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.results import Run

TITLES = {
    "mean": "column means",
    "shape": "spreads and shapes",
    "correlation": "correlations of pairs",
    "total": "row totals",
    "distribution": "distribution of values",
    "triple": "moments of triples",
}
#: A check's p-value below this counts as misfit.
MISFIT = 0.05
VERDICT_SCOPE = (
    "The verdict is about the computation. It does not say that the model fits the data."
)

_CAUSES = {
    "mean": "The model is fitted to these, so suspect a poor run or too tight a prior.",
    "shape": "The columns are not distributed as their types assume; a logarithm may help.",
    "correlation": "Suspect a prior that shrinks too much, or edges that the model forbids.",
    "total": "That suggests a latent trait, subgroups, or people who give one answer throughout.",
    "triple": "That suggests that the link between two columns depends on a third.",
}
_DENSITY_CAUSE = (
    "A score fits a density's shape near the data, and need not match even their mean. Try another "
    "form of density, or longer moves."
)
_MOST_NAMED = 3


def describe_misfit(checks: PredictiveChecks, posterior: Run) -> list[str]:
    """Which checks failed, and then a few sentences on each of those."""
    statistics, summary = checks
    failed = summary[summary["p_value"] < MISFIT]
    graphs = posterior.graphs
    clustered = bool(graphs) and graphs[0].design.cluster is not None
    caveat = [
        "The replicates have no clusters, so the data stand out more than is fair."
    ] * clustered
    if failed.empty:
        return ["The data do not stand out from the model's replicates in any of these checks."]
    missed = [TITLES[check] for check in failed["check"].unique()]
    lines = [
        f"The data stand out from the model's replicates in their {listed(missed)}, which is a "
        "sign of misfit."
    ]
    mixed = bool(graphs and graphs[0].space.kinds)
    unit = f" A total adds up {'standardised columns' if mixed else 'the codes'}."
    for row in failed.itertuples():
        own, title = statistics[statistics["check"] == row.check], TITLES[row.check].capitalize()
        if "graph" in own:
            own, title = own[own["graph"] == row.graph], f"{title} in {quoted(row.graph)}"
        lines.append(
            f"{title} (p = {row.p_value:.3f}): {own['outside'].sum():,} of {len(own):,} lie "
            f"outside the replicates' 95% range. {_furthest(own, row.check)}"
            + (f"{unit * (row.check == 'total')} {_CAUSES[row.check]}" if graphs else "")
        )
    lines += [_DENSITY_CAUSE] * (not graphs)
    return lines + caveat


def _furthest(rows: pd.DataFrame, check: str) -> str:
    starts = {at: "a total of" if check == "total" else "the bin from" for at in rows.index}
    if check == "distribution":
        starts |= {rows.index[0]: "the lowest bin, at", rows.index[-1]: "all values from"}
    rows = rows[rows["outside"]] if rows["outside"].any() else rows
    gaps = (rows["observed"] - rows["mean"]).abs()
    gaps /= rows["sd"].clip(lower=1e-12)
    parts = [
        f"{starts[row.Index]} {float(row.item):.4g} "
        f"({row.observed:.2%} of the rows, where the model "
        f"expects {row.mean:.2%})"
        if check in ("total", "distribution")
        else f"{row.item!r} ({row.observed:z.3g}, where the model expects {row.mean:z.3g})"
        for row in rows.loc[gaps.nlargest(_MOST_NAMED).index].itertuples()
    ]
    return f"Furthest off: {listed(parts)}."
