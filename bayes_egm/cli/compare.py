"""``bayes-egm compare``."""

import argparse

import pandas as pd

from bayes_egm.analysis import compare
from bayes_egm.analysis.differences import describe_group_evidence
from bayes_egm.errors import InputError
from bayes_egm.files import write_table
from bayes_egm.workflows.replication import same_network

_MOST_SHOWN = 10
_KEY = """\
elpd: the log probability of each row given the others, summed, in nats. Higher is better.
log_z_error: n times the standard error of log z; 0 where every state was summed.
A run is worse only if it trails by more than 4 nats, and by more than twice the combined error
(difference_se and both runs' log_z_error). A smaller difference is a tie."""
_RATIO_KEY = """\
Some density here has no log score that the others share, so all are judged by ratio-log under the
same moves. ratio_score is minus each row's loss given the others, summed. Higher is better. It is
no log probability, and it cannot see mass that a density puts far from the data.
A run is worse only if it trails by more than twice difference_se, and by about 4 nats' worth."""


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"Cannot write the file {output}. Give -o a file in a folder that exists.")
    table = _same_network(arguments) if arguments.same_network else _ranking(arguments)
    if output:
        write_table(output, table)


def _same_network(arguments: argparse.Namespace) -> pd.DataFrame:
    if len(arguments.runs) != 2:
        raise InputError(
            "--same-network takes two runs. Name the first study's folder and the second's."
        )
    found = same_network(
        *arguments.runs,
        num_draws=arguments.draws,
        enumeration=not arguments.no_enumeration,
        seed=arguments.seed,
    )
    print(describe_group_evidence(found.posterior))
    if len(changed := found.edges[found.edges["differs"]].nlargest(_MOST_SHOWN, "inclusion")):
        shown = changed[["source", "target", "mean", "lower", "upper", "inclusion"]]
        print(
            f"{found.edges['differs'].sum():,} of {len(found.edges):,} edges differ at a 5% false "
            "discovery rate. The second less the first:"
        )
        print(shown.to_string(index=False, float_format="{:.2f}".format))
    problems = "".join(f"\n- {problem}" for problem in found.posterior.problems)
    print(f"Verdict: NOT ok.{problems}" if problems else "Verdict: ok. Every check passed.")
    return found.edges


def _ranking(arguments: argparse.Namespace) -> pd.DataFrame:
    table = compare(
        arguments.runs,
        num_draws=arguments.draws,
        enumeration=not arguments.no_enumeration,
        seed=arguments.seed,
    )
    shown, key = table.drop(columns=["unreliable_rows", "problems", "score"], errors="ignore"), _KEY
    if "score" in table and table["score"][0] != "log":
        shown = shown.drop(columns=["p_loo", "log_z_error"]).rename(columns={"elpd": "ratio_score"})
        key = _RATIO_KEY
    print(shown.to_string(index=False, float_format="{:.1f}".format), key, sep="\n\n")
    for name, problems in zip(table["run"], table["problems"], strict=True):
        if problems:
            print(f"Problem with {name}: {problems}")
    return table
