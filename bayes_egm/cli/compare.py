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
_RATIO_KEY = """\
Some density here has no log score that the others share, so all are scored by ratio-log under the
same moves. ratio_score is minus each row's score given the others, summed. Higher is better. It is
no log probability, and it cannot see mass that a density puts far from the data.
A run is worse only if it trails by more than twice difference_se, and by about 4 nats' worth."""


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
    shown, key = table.drop(columns=["unreliable_rows", "problems", "score"], errors="ignore"), _KEY
    if "score" in table and table["score"][0] != "log":
        shown = shown.drop(columns=["p_loo", "log_z_error"]).rename(columns={"elpd": "ratio_score"})
        key = _RATIO_KEY
    print(shown.to_string(index=False, float_format="{:.1f}".format), key, sep="\n\n")
    for name, problems in zip(table["run"], table["problems"], strict=True):
        if problems:
            print(f"Problem with {name}: {problems}")
    if output:
        write_table(output, table)
