"""``bayes-egm sample``."""

import argparse
from pathlib import Path

import jax

from bayes_egm.analysis.block_model import cluster_lines
from bayes_egm.analysis.differences import (
    describe_group_evidence,
    group_differences,
    has_group_evidence,
)
from bayes_egm.binding.model_file import load_model, nominal_for
from bayes_egm.cli.table_flags import read_with_flags
from bayes_egm.results import Run
from bayes_egm.results.run import COLUMNS
from bayes_egm.samplers.audit import describe_edge
from bayes_egm.terms.assumptions import in_one_line
from bayes_egm.workflows.sample import sample


def _join_hosts(arguments: argparse.Namespace) -> None:
    # That service takes SIGTERM for itself, and the process would then ignore it.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        arguments.coordinator,
        arguments.processes,
        arguments.process_id,
        arguments.local_devices,
        # Having detected Slurm, JAX would give each process one GPU.
        cluster_detection_method="deactivate",
        coordinator_bind_address=arguments.bind_address or arguments.coordinator,
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.coordinator:
        _join_hosts(arguments)
    model = load_model(arguments.model, dict(arguments.set))
    arguments.nominal = nominal_for(model, arguments.nominal)
    posterior = sample(
        model,
        read_with_flags(arguments.data, arguments),
        output=arguments.output,
        likelihood=arguments.likelihood,
        sampler=arguments.sampler,
        num_chains=arguments.chains,
        num_warmup=arguments.warmup,
        num_draws=arguments.draws,
        seed=arguments.seed,
        effort=arguments.effort,
        enumeration=not arguments.no_enumeration,
        missing=arguments.missing,
        calibration=arguments.calibration,
        learning_rate=arguments.learning_rate,
        smallest_edge=arguments.smallest_edge,
        force=arguments.force,
        resume=arguments.resume,
    )
    print(_summary(posterior))
    if jax.process_index() == 0:
        print(f"Report: {Path(arguments.output) / 'report.html'}")


def _summary(posterior: Run) -> str:
    found = posterior.diagnostics
    identified = len(found["judged_on"]) == len(posterior.tree["posterior"].data_vars)
    if posterior.record("graphs") and identified:
        edges = posterior.intervals.drop(columns=[*COLUMNS[1:], "theta"], errors="ignore")
        title = "Strongest edges" + " as standardised weights" * ("signed" in edges)
        table = edges.loc[edges["mean"].abs().nlargest(5).index]
    else:
        judged = posterior.summary["parameter"].str.split("[").str[0].isin(found["judged_on"])
        title, table = "Parameters", posterior.summary[judged].head(12)
    digits = "{:.3g}" if title == "Parameters" else "{:.2f}"
    checks = {"ess_bulk": "{:.0f}".format, "r_hat": "{:.2f}".format}
    lines = [
        f"{found['chains']} chains of {found['draws']} draws by {found['sampler']}, from "
        f"{found['rows']:,} rows and {found['columns']} columns.",
        "",
        f"{title}, with 95% intervals:",
        table.to_string(index=False, float_format=digits.format, formatters=checks),
        "",
    ]
    if posterior.record("graphs") and "inclusion" in posterior.edges:
        counts = posterior.edges["verdict"].value_counts()
        lines += [
            f"Edges: {', '.join(f'{count} {verdict}' for verdict, count in counts.items())}; "
            f"{len(posterior.selected_edges())} selected at a 5% false discovery rate."
        ]
    for name in ("effects", "moderation", "temporal") if posterior.record("graphs") else ():
        if "inclusion" in (terms := getattr(posterior, name)):
            counts = terms["verdict"][terms["verdict"] != "always"].value_counts()
            lines += [f"In {name}.csv: {', '.join(f'{n} {word}' for word, n in counts.items())}."]
        elif len(terms):
            clear = ((terms["lower"] > 0) | (terms["upper"] < 0)).sum()
            lines += [f"In {name}.csv, {clear:,} of {len(terms):,} intervals exclude zero."]
    lines += cluster_lines(posterior)
    if has_group_evidence(posterior):
        differs = group_differences(posterior).edges["differs"]
        lines += [
            describe_group_evidence(posterior),
            f"In differences.csv, {differs.sum():,} of {len(differs):,} are selected at a 5% false "
            "discovery rate.",
        ]
    if found["generalized"]:
        lines += ["This is a generalized posterior, from a scoring rule."]
        lines += [site["calibration"] for site in found["details"].values()]
    if (audit := found["audit"]) and None not in (audit["error"], audit["precision_error"]):
        lines += [
            f"Audit: on average, the means are off by {max(audit['error'], audit['noise']):.2f} sd "
            f"and the precision by {max(abs(audit['precision_error']), 0.01):.0%}."
        ]
        if (error := audit.get("inclusion_error")) is not None:
            error = max(error, audit["inclusion_noise"], 0.01)
            lines += [f"The inclusion probabilities in doubt are off by {error:.2f}."]
        if audit["worst_edge"]:
            lines += [f"The worst edge is {describe_edge(audit['worst_edge'])}."]
    lines += in_one_line(posterior.assumptions)
    if posterior.ok:
        return "\n".join([*lines, "Verdict: ok. Every check passed."])
    return "\n".join([*lines, "Verdict: NOT ok.", *(f"- {p}" for p in posterior.problems)])
