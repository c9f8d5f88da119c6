"""The sections that say how far to trust a run, and how it was made."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.plots.sampling import audit_chart
from bayes_egm.report.page import Blocks, Facts, Figure, Heading, Table, Verdict
from bayes_egm.results import Run
from bayes_egm.samplers.audit import LARGEST_ERROR, LARGEST_PRECISION_ERROR, describe_edge
from bayes_egm.samplers.edge_audit import LARGEST_SHIFT, LARGEST_WIDTH_ERROR
from bayes_egm.terms.assumptions import in_one_line


def subtitle(posterior: Run) -> str:
    found = posterior.diagnostics
    return (
        f"{counted(found['rows'], 'row')} and {counted(found['columns'], 'column')} · "
        f"{'scoring rule' if found['generalized'] else 'likelihood'}: {found['likelihood']} · "
        f"{counted(found['chains'], 'chain')} of {found['draws']:,} draws by {found['sampler']}"
    )


def verdict(posterior: Run) -> Verdict:
    found = posterior.diagnostics
    if not found["ok"]:
        summary = "Do not rely on these results until the problems below are solved."
    elif found["audit"]:
        summary = "The chains converged, and the audit found them close to the true posterior."
    elif found["likelihood"] == "exact":
        summary = "The chains converged, and the likelihood was computed exactly."
    else:
        summary = "The chains converged."
    if found["generalized"]:
        summary += (
            f" This is a generalized posterior: the scoring rule {found['likelihood']} stands in "
            "for the likelihood, and it is judged by its calibration. "
        ) + " ".join(site.get("calibration", "") for site in found["details"].values())
    notices = in_one_line(posterior.assumptions) + found["notices"]
    return Verdict(found["ok"], summary, found["problems"], notices)


def audit(posterior: Run) -> Blocks:
    found = posterior.diagnostics
    if found["generalized"]:
        yield (
            "A scoring rule is not a likelihood, so this run was not audited against one. What "
            "its intervals mean depends on how the rule was calibrated."
        )
    elif found["audit"]:
        yield from _audit(posterior, found["audit"])
    elif found["likelihood"] == "exact":
        yield "The likelihood is exact, so there is no approximation to audit."
    else:
        yield "This run was not audited."
    for site, details in found["details"].items():
        if len(found["details"]) > 1:
            yield Heading(f"Site {site}")
        yield Facts(_spelled_out(details))
    if earlier := found["earlier_attempts"]:
        rows = [(a["likelihood"], f"{a['effort']:g}", " ".join(a["problems"])) for a in earlier]
        table = pd.DataFrame(rows, columns=["likelihood", "effort", "why it was set aside"])
        yield Heading("Earlier attempts")
        yield Table(table, "None of their draws was kept.")


def _audit(posterior: Run, audit: dict[str, Any]) -> Blocks:
    summed = audit["reference"] == "enumeration"
    source = "summing over all states" if summed else "simulating fresh data"
    yield (
        "R-hat cannot see a wrong likelihood. The audit finds the true likelihood's gradient at "
        f"the run's draws, by {source}, and estimates how far the run is from the true "
        f"posterior. This run {'passed' if audit['passed'] else 'failed'} it."
    )
    if (error := audit.get("inclusion_error")) is not None:
        yield (
            f"It finds the inclusion probabilities that are in doubt off by {error:.2f} on "
            f"average, with a noise of {audit['inclusion_noise']:.2f}. Beyond that "
            "noise, it allows 0.05."
        )
    elif {"inclusion", "differences"} & set(posterior.tree.children):
        yield "It checks the weights, and does not vouch for the inclusion probabilities."
    if not all(graph.visible.all() for graph in posterior.graphs):
        yield "With hidden units the posterior has many modes, which it does not weigh."
    error, noise, precision = (audit[key] for key in ("error", "noise", "precision_error"))
    if None in (error, noise, precision):
        yield "Its figures could not be computed."
        return
    rows = [
        (name, f"{value:.2f} sd", f"{LARGEST_ERROR} sd", value <= LARGEST_ERROR)
        for name, value in (
            ("error of the posterior means, on average", error),
            ("the audit's own noise", noise),
        )
    ]
    limit = LARGEST_PRECISION_ERROR
    name = "error of the precision, on average (negative: intervals too narrow)"
    rows.append(
        (name, f"{precision:+z.0%}".replace("-", "−"), f"±{limit:.0%}", abs(precision) <= limit)
    )
    untrusted = audit.get("untrusted_edges", [])
    if worst := audit.get("worst_edge"):  # runs of the first release have no such record
        limits = f"{LARGEST_SHIFT} sd and {LARGEST_WIDTH_ERROR:.0%}, or the noise"
        rows.append(("the worst edge", describe_edge(worst), limits, not untrusted))
    if (agree := audit["gibbs_chains_agree"]) is not None:
        outcome = f"{'agree' if agree else 'differ'} after {audit['gibbs_sweeps']:,} sweeps"
        rows.append(("Gibbs chains from the data and from extreme states", outcome, "agree", agree))
    yield Table(pd.DataFrame(rows, columns=["check", "found", "limit", "met"]))
    if untrusted:
        caption = "Edges not to trust: each mean's shift in sd, and its width over the true width"
        yield Table(pd.DataFrame(untrusted), caption, folded=len(untrusted) > 10)
    variables = posterior.tree["audit"].data_vars if "audit" in posterior.tree.children else {}
    errors = np.hstack([[], *(variable.values.ravel() for variable in variables.values())])
    if np.isfinite(errors).sum() >= 10:
        text = "The estimated error of each edge (run minus truth), with the audit's noise in it."
        yield Figure([audit_chart(errors, noise)], text)


def settings(posterior: Run) -> Blocks:
    attributes, found = posterior.tree.attrs, posterior.diagnostics
    chosen = {
        name: "automatic" if value is None else str(value) if name == "seed" else value
        for name, value in posterior.record("settings").items()
        if name != "calibration" or found["generalized"]
    }
    used = {"warm-up draws made": found["warmup"], "made at": attributes["created_at"]}
    yield Facts(_spelled_out(chosen) | used)
    if coding := posterior.record("coding"):
        yield Heading("Coding")
        yield Table(_coding_table(coding))
    versions = posterior.record("versions") | {"stored format": attributes["format_version"]}
    yield Heading("Versions")
    yield Facts(versions)


def _coding_table(coding: dict[str, dict[str, float]]) -> pd.DataFrame:
    users: dict[str, list[str]] = {}
    for column, mapping in coding.items():
        pairs = sorted(mapping.items(), key=lambda pair: pair[::-1])
        text = ", ".join(f"{quoted(label)} → {number_text(code)}" for label, code in pairs)
        users.setdefault(text, []).append(column)
    rows = [(text, listed(columns, len(columns))) for text, columns in users.items()]
    return pd.DataFrame(rows, columns=["answers", "columns"])


def _spelled_out(record: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("num_", "").replace("_", " "): value for name, value in record.items()}
