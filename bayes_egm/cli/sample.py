"""``bayes-egm sample``."""

import argparse
import json
from pathlib import Path
from typing import Any

import jax

from bayes_egm.binding.model_file import shipped_models
from bayes_egm.data import add_table_arguments, table_from_arguments
from bayes_egm.errors import InputError
from bayes_egm.results import Posterior
from bayes_egm.results.posterior import COLUMNS
from bayes_egm.samplers.audit import describe_edge
from bayes_egm.samplers.plans import LIKELIHOODS
from bayes_egm.samplers.settings import CALIBRATIONS, MISSING, SAMPLERS
from bayes_egm.workflows.sample import sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=f"a model file, or one of: {', '.join(shipped_models())}")
    add("data", metavar="DATA", help="a table, with one row per observation")
    add("-o", "--output", metavar="DIR", required=True, help="the folder for the results")
    add(
        "--likelihood",
        type=str.lower,
        choices=LIKELIHOODS,
        default="auto",
        metavar="NAME",
        help="one of: %(choices)s",
    )
    add("--sampler", type=str.lower, choices=SAMPLERS, default="auto")
    add("--chains", type=int, default=4, metavar="N", help="default: 4")
    add("--warmup", type=int, metavar="N", help="warm-up draws per chain")
    add("--draws", type=int, metavar="N", help="per chain; default: until ESS and R-hat are met")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--effort", type=float, default=1.0, metavar="X", help="spend X times as much on accuracy")
    add("--no-enumeration", action="store_true", help="simulate even where states can be summed")
    add("--missing", choices=MISSING, default="keep", help="what to do with rows that have gaps")
    add("--calibration", choices=CALIBRATIONS, default="curvature", help="for a scoring rule")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of the model",
    )
    add("--force", action="store_true", help="replace the results in DIR")
    add("--resume", action="store_true", help="continue the interrupted run in DIR")
    add_table_arguments(parser)
    add = parser.add_argument_group("several hosts, each running the same command").add_argument
    add("--coordinator", metavar="HOST:PORT", help="an address of process 0, which listens there")
    add("--processes", type=int, metavar="N", help="how many processes there are")
    add("--process-id", type=int, metavar="I", help="this one's number, from 0")
    add(
        "--bind-address",
        metavar="HOST:PORT",
        help="where process 0 listens; default: --coordinator",
    )
    add("--local-devices", type=_numbers, metavar="I,J", help="this process's GPUs; default: all")


def _numbers(text: str) -> list[int]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of device numbers, such as 0,1")
    return [int(part) for part in text.split(",")]


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, as in --set max_count=20")
    try:
        return name.replace("-", "_"), json.loads(value)
    except json.JSONDecodeError:
        return name.replace("-", "_"), value


def _join_hosts(arguments: argparse.Namespace) -> None:
    address, count, index = arguments.coordinator, arguments.processes, arguments.process_id
    if all(
        x is None for x in (address, count, index, arguments.bind_address, arguments.local_devices)
    ):
        return
    if not address or ":" not in address or count is None or index not in range(count):
        raise InputError(
            "A run over several hosts needs --coordinator HOST:PORT, --processes N, and a "
            "--process-id from 0 to N − 1."
        )
    jax.distributed.initialize(
        address,
        count,
        index,
        arguments.local_devices,
        # Having detected Slurm, JAX would give each process one GPU.
        cluster_detection_method="deactivate",
        coordinator_bind_address=arguments.bind_address or address,
    )


def run(arguments: argparse.Namespace) -> None:
    _join_hosts(arguments)
    posterior = sample(
        arguments.model,
        table_from_arguments(arguments.data, arguments),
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
        model_arguments=dict(arguments.set),
        force=arguments.force,
        resume=arguments.resume,
    )
    print(_summary(posterior))
    if jax.process_index() == 0:
        print(f"Report: {Path(arguments.output) / 'report.html'}")


def _summary(posterior: Posterior) -> str:
    found = posterior.diagnostics
    identified = len(found["judged_on"]) == len(posterior.tree["posterior"].data_vars)
    if posterior.record("graphs") and identified:
        edges = posterior.edges.drop(columns=list(COLUMNS[1:]), errors="ignore")
        title, table = "Strongest edges", edges.loc[edges["mean"].abs().nlargest(5).index]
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
    if found["generalized"]:
        lines += ["This is a generalized posterior, from a scoring rule."]
        lines += [site["calibration"] for site in found["details"].values()]
    if (audit := found["audit"]) and None not in (audit["error"], audit["precision_error"]):
        lines += [
            f"Audit: on average, the means are off by {max(audit['error'], audit['noise']):.2f} sd "
            f"and the precision by {max(abs(audit['precision_error']), 0.01):.0%}."
        ]
        if audit["worst_edge"]:
            lines += [f"The worst edge is {describe_edge(audit['worst_edge'])}."]
    if posterior.ok:
        return "\n".join([*lines, "Verdict: ok. Every check passed."])
    return "\n".join([*lines, "Verdict: NOT ok.", *(f"- {p}" for p in posterior.problems)])
