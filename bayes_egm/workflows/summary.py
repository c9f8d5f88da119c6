"""What the command prints of a finished run, and what a notebook shows of it."""

from bayes_egm.analysis.block_model import cluster_lines
from bayes_egm.analysis.differences import (
    describe_group_evidence,
    group_differences,
    has_group_evidence,
)
from bayes_egm.glance import Glance
from bayes_egm.results import Run
from bayes_egm.results.run import COLUMNS
from bayes_egm.samplers.audit import describe_edge
from bayes_egm.terms.assumptions import in_one_line

_TABLES = {
    "effects": "what the covariates do",
    "temporal": "the direct effects on the next moment, given the rest of it",
    "loadings": "how the nodes follow the traits",
    "between": "the network between people or sites",
}


def glance_at(posterior: Run) -> Glance:
    found = posterior.diagnostics
    identified = len(found["judged_on"]) == len(posterior.tree["posterior"].data_vars)
    if posterior.record("graphs") and identified:
        edges = posterior.intervals.drop(columns=[*COLUMNS[1:], "theta"], errors="ignore")
        title = "Strongest edges" + " as standardised weights" * ("signed" in edges)
        table = edges.loc[edges["mean"].abs().nlargest(5).index]
    else:
        judged = posterior.summary["parameter"].str.split("[").str[0].isin(found["judged_on"])
        title, table = "Parameters", posterior.summary[judged].head(12)
    lines = [f"{title}, with 95% intervals:", table]
    if posterior.record("graphs") and "inclusion" in posterior.edges:
        counts = posterior.edges["verdict"].value_counts()
        lines += [
            f"Edges: {', '.join(f'{count} {verdict}' for verdict, count in counts.items())}; "
            f"{len(posterior.selected_edges())} selected at a 5% false discovery rate."
        ]
    for name in ("effects", "moderation", "temporal") if posterior.record("graphs") else ():
        if "inclusion" in (terms := getattr(posterior, name)):
            counts = terms["verdict"][terms["verdict"] != "always"].value_counts()
            lines += [f"{name.title()}: {', '.join(f'{n} {word}' for word, n in counts.items())}."]
        elif len(terms):
            clear = ((terms["lower"] > 0) | (terms["upper"] < 0)).sum()
            lines += [f"{name.title()}: {clear:,} of {len(terms):,} intervals exclude zero."]
    if posterior.outcomes and len(own := posterior.beside_graphs):
        lines += ["The model's other parameters:", own.head(12)]
    lines += cluster_lines(posterior)
    if has_group_evidence(posterior):
        differs = group_differences(posterior).edges["differs"]
        lines += [
            describe_group_evidence(posterior),
            f"Of {len(differs):,} differences, {differs.sum():,} are selected at a 5% false "
            "discovery rate.",
        ]
    if found["generalized"]:
        lines += ["This is a generalized posterior, from a scoring rule."]
        lines += [site["calibration"] for site in found["details"].values()]
    if (audit := found["audit"]) and None not in (audit["error"], audit["precision_error"]):
        lines += [
            "Audit: on average, the means are off by up to "
            f"{max(audit['error'], audit['noise']):.2f} sd, and the precision by up to "
            f"{max(abs(audit['precision_error']), 0.01):.0%}."
        ]
        if (error := audit.get("inclusion_error")) is not None:
            error = max(error, audit["inclusion_noise"], 0.01)
            lines += [f"The inclusion probabilities in doubt are off by {error:.2f}."]
        if audit["worst_edge"]:
            lines += [f"The worst estimate is {describe_edge(audit['worst_edge'])}."]
    lines += in_one_line(posterior.assumptions)
    lines += [notice for notice in found["notices"] if "--traits 1" in notice]
    heading = (
        f"Posterior of the model {posterior.tree.attrs['model_name']}: {found['chains']} chains of "
        f"{found['draws']} draws by {found['sampler']}, from {found['rows']:,} rows and "
        f"{found['columns']} columns."
    )
    digits = "{:.3g}" if title == "Parameters" else "{:.2f}"
    return Glance(heading, lines, posterior.problems, _steps(posterior), digits)


def _steps(posterior: Run) -> dict[str, str]:
    if not posterior.record("graphs"):
        steps = {"posterior.summary": "every parameter"}
    else:
        steps = {"posterior.plot()": "draw the network", "posterior.edges": "every edge"}
        if posterior.outcomes:
            steps["posterior.summary"] = "every other parameter"
        steps |= {
            f"posterior.{name}": use
            for name, use in _TABLES.items()
            if len(getattr(posterior, name))
        }
        if len(posterior.temporal):
            steps["egm.analysis.cross_lagged(posterior)"] = "what each node predicts"
        if has_group_evidence(posterior):
            steps["egm.analysis.group_differences(posterior)"] = "which edges differ"
        steps["egm.analysis.predictive_checks(posterior)"] = "whether the model suits the data"
    return steps | {
        "egm.report.methods_text(posterior)": "a draft of the methods section",
        "egm.save(posterior, folder)": "write the tables and the report",
    }
