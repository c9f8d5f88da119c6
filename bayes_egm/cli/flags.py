"""Each command's flags. Only the standard library is imported, so --help answers at once."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from bayes_egm.catalogue import LIKELIHOODS
from bayes_egm.cli.table_flags import add_file_flags, add_table_flags
from bayes_egm.options import (
    CALIBRATIONS,
    FAMILIES,
    KINDS,
    MISSING,
    SAMPLERS,
    SCALES,
    shipped_models,
    split_list,
)

FORMATS = ("pdf", "svg", "png")
EXTRAS = {
    "checks": "posterior predictive checks",
    "loo": "leave-one-out cross-validation",
    "sensitivity": "how much each parameter owes to the prior",
    "missing_cells": "the posterior probabilities of the data's missing values",
}


def _sample(parser: argparse.ArgumentParser) -> None:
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
    add("--missing", choices=MISSING, default="keep", help="what to do with incomplete rows")
    add("--calibration", choices=CALIBRATIONS, default="curvature", help="for a scoring rule")
    add("--learning-rate", type=float, metavar="W", help="a fixed one, in place of a calibration")
    add("--smallest-edge", type=float, metavar="X", help="a selected edge below it is negligible")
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
    add_table_flags(parser)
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


def _fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("family", metavar="FAMILY", help=f"{', '.join([*FAMILIES, *KINDS])}, or a model file")
    add("data", metavar="DATA", help="a table, with one row per observation")
    add("-o", "--output", metavar="DIR", required=True, help="the folder for the results")
    add("--test", metavar="FILE", help="held-out rows, whose log-likelihood is reported")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--missing", choices=MISSING, default="keep", help="for rows that have missing values")
    add("--force", action="store_true", help="replace the results in DIR")

    add = parser.add_argument_group("networks").add_argument
    add("--l1", type=_penalty, metavar="VALUE|cv|ebic", help="the penalty, or how to choose it")
    add("--folds", type=int, metavar="N", help="for --l1 cv; default: 5")
    add("--gamma", type=float, metavar="X", help="for --l1 ebic; more is sparser; default: 0.25")
    add("--path", action="store_true", help="also write path.csv: the edges at 20 penalties")
    add("--stability", action="store_true", help="also write stability.csv, from 50 subsamples")
    add("--max-count", type=int, metavar="N", help="for truncated_poisson; default: the largest")

    add = parser.add_argument_group("Boltzmann machines").add_argument
    add("--hidden", type=_sizes, metavar="M", help="hidden units; for dbm, layers such as 16,8")
    add("--validation", metavar="FILE", help="rows that decide when to stop; default: a tenth")
    add("--batch-size", type=int, metavar="N", help="default: 128")
    add("--max-steps", type=int, metavar="N", help="default: 50,000")
    add("--image-shape", type=_sizes, metavar="HxW", help="show weights and rows as pictures")

    add = parser.add_argument_group("the method").add_argument
    add(
        "--method", type=str.lower, choices=("auto", "persistent", "diagonal", "cd"), default="auto"
    )
    add("--sweeps", type=int, metavar="K", help="Gibbs sweeps per step; the k of CD-k")
    add("--draws", type=int, metavar="N", help="per step of the diagonal method; default: 5,000")
    add("--step-size", type=float, metavar="X", help="of the diagonal method, or of a machine")
    add("--no-enumeration", action="store_true", help="simulate even where states can be summed")
    add_table_flags(parser)


def _penalty(text: str) -> float | str:
    try:
        return text.lower() if text.lower() in ("cv", "ebic") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, cv or ebic") from None


def _sizes(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in re.split("[,x×]", text.lower()))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 16, 16,8 or 28x28") from None


def _report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="the folder of a finished run or fit")
    add("-o", "--output", metavar="FILE", type=Path, help="default: DIR/report.html")
    add(
        "--checks",
        action="store_true",
        help="add predictive checks, leave-one-out and prior sensitivity, which take longer",
    )
    _add_fdr(parser)


def _add_fdr(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fdr",
        type=float,
        metavar="RATE",
        help="the false discovery rate of the graph shown, if the prior selects edges; "
        "default: 0.05",
    )


def _figures(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The captions, a methods text, and tables of the sample and odds ratios come too."
    )
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="the folder of a finished run or fit")
    add("-o", "--output", metavar="FOLDER", type=Path, help="default: DIR/figures")
    for flag, meaning in (
        ("--format", f"any of {', '.join(FORMATS)}; default: pdf"),
        ("--only", "only these figures, such as network,evidence"),
    ):
        add(flag, metavar="A,B", type=_lower_list, action="extend", help=meaning)
    add("--all", action="store_true", help="add the slow figures, such as check and what_if")
    add("--nodes", metavar="FILE", type=Path, help="a table: node, and group, label or short")
    add("--layout", choices=("auto", "spring", "circle"), default="auto")
    add("--no-rings", action="store_true", help="leave predictability out of the network")
    _add_fdr(parser)
    add("--dpi", type=int, default=300, metavar="N", help="of PNG files; default: 300")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_file_flags(parser, "the file of --nodes")


def _lower_list(text: str) -> tuple[str, ...]:
    return split_list(text.lower())


def _simulate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="the folder of a finished run or fit")
    add("-n", "--rows", type=int, required=True, metavar="N", help="how many rows to draw")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    add(
        "--given",
        type=_cell,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="hold a column or a covariate fixed; repeat for each",
    )
    add("--graph", metavar="SITE", help="which graph, if the run has several")
    add("--no-screening", action="store_true", help="lift the model's --min-total")
    add("--labels", action="store_true", help="write words as words, and not as their codes")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--force", action="store_true", help="replace FILE if it exists")


def _cell(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=VALUE, as in --given V4=y")
    return name, value


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="DIR", nargs="+", help="two or more folders that `sample` wrote")
    add("-o", "--output", metavar="FILE", type=Path, help="also write the table as CSV")
    add("--same-network", action="store_true", help="test whether two studies have the same edges")
    add("--draws", type=int, metavar="N", help="posterior draws to use from each run")
    add("--no-enumeration", action="store_true", help="simulate even where states can be summed")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")


def _analyze(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Centrality, predictability, odds ratios, group differences and GraphML are always written."
    )
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="a folder that `sample` or `fit` wrote")
    add("-o", "--output", metavar="FOLDER", help="default: DIR/findings")
    for name, meaning in EXTRAS.items():
        add(f"--{name.replace('_', '-')}", action="store_true", help=meaning)
    add("--all", action="store_true", help="each of those four that applies to the run")
    add("--predict", metavar="FILE", help="new rows, whose missing values or --nodes are predicted")
    add("--nodes", metavar="A,B", help="the columns of FILE to predict from the others")
    add("--graph", metavar="GROUP", help="the group that the rows of FILE belong to")
    add("--missing-codes", metavar="A,B", help="values in FILE that mean a missing answer")
    add("--complete", type=int, metavar="N", help="N completed copies of the data, or of FILE")
    add("--what-if", action="store_true", help="what follows if a node is held or shifted")
    add("--shift", type=float, metavar="X", help="of a threshold, in log odds; default: 1")
    add(
        "--communities",
        nargs="?",
        const=True,
        type=Path,
        metavar="FILE",
        help="communities and bridges; a table of node and group gives the bridges' own",
    )
    add("--prior-predictive", metavar="MODEL", help="data sets from the prior of this model file")
    add("--level", type=float, default=0.95, metavar="P", help="of group differences' intervals")
    add("--all-edges", action="store_true", help="put every pair in the GraphML file")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_file_flags(parser, "the files of --predict and --communities")


def _export(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        'In R: w <- as.matrix(read.csv("DIR/export/matrix_theta.csv", check.names = FALSE)); '
        "qgraph::qgraph(w, labels = colnames(w))"
    )
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="a folder that `sample` or `fit` wrote")
    add("-o", "--output", metavar="FOLDER", type=Path, help="default: DIR/export")
    add("--supported", action="store_true", help="keep only the edges that the report draws")
    add("--draws", type=int, metavar="N", help="in the table of draws; default: all, up to 50 MB")
    add("--scale", choices=SCALES, help="of the draws; default: theta, or standardised if mixed")


def _plan(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", type=Path, help="a run's or fit's folder, or a CSV matrix of θ")
    add("-o", "--output", metavar="FOLDER", type=Path, help="default: plan, in or beside SOURCE")
    add("--rows", type=_sizes, metavar="N,N", help="sample sizes; default: 100 to 10,000")
    add("--found", type=float, default=0.8, metavar="P", help="the share of true edges to find")
    add("--width", type=float, metavar="W", help="a mean width of 95%% intervals to reach")
    add("--smallest", type=float, metavar="X", help="count edges of at least this size as true")
    add("--graph", metavar="GROUP", help="which graph, if the run has several")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_file_flags(parser, "a matrix")


COMMANDS = {
    "sample": (_sample, "draw from the posterior of a model, and write a report"),
    "fit": (_fit, "find the maximum likelihood estimate, with or without a penalty"),
    "report": (_report, "draw the report of a finished run again"),
    "figures": (_figures, "write the figures as PDF, SVG or PNG, with the words for a paper"),
    "simulate": (_simulate, "draw new rows from a run or a fit"),
    "plan": (_plan, "find the sample size that a network needs"),
    "compare": (_compare, "rank runs on the same data by their predictions, or test a replication"),
    "analyze": (_analyze, "write centrality, predictive checks and other findings of a run"),
    "export": (_export, "write the network as matrices for R, as GraphML, and as its draws"),
}
