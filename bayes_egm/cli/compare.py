"""``bayes-egm compare``."""

import argparse

from bayes_egm.analysis import compare
from bayes_egm.errors import InputError
from bayes_egm.files import write_table

_KEY = """\
elpd: the log probability of each row given the others, summed, in nats. Higher is better.
log_z_error: n times the standard error of log z; 0 where every state was summed.
A run is worse only if it trails by more than 4 nats, and by more than twice the combined error
(difference_se and both runs' log_z_error). A smaller difference is a tie."""


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"Cannot write the file {output}. Give -o a file in a folder that exists.")
    table = compare(
        arguments.runs,
        num_draws=arguments.draws,
        enumeration=not arguments.no_enumeration,
        seed=arguments.seed,
    )
    shown = table.drop(columns=["unreliable_rows", "problems"])
    print(shown.to_string(index=False, float_format="{:.1f}".format), _KEY, sep="\n\n")
    for name, problems in zip(table["run"], table["problems"], strict=True):
        if problems:
            print(f"Problem with {name}: {problems}")
    if output:
        write_table(output, table)
