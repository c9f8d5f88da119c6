"""``bayes-egm simulate``."""

import argparse
import tempfile
from pathlib import Path

from bayes_egm.analysis.simulation import simulate
from bayes_egm.data.phrases import counted
from bayes_egm.errors import InputError, collected_doubts
from bayes_egm.files import write_table
from bayes_egm.results.folder import new_folders


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="the folder of a finished run or fit")
    add("-n", "--rows", type=int, required=True, metavar="N", help="how many rows to draw")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    add(
        "--given",
        "--clamp",
        type=_cell,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="hold a column fixed; repeat for each",
    )
    add("--graph", metavar="SITE", help="which graph, if the run has several")
    add("--labels", action="store_true", help="write words as words, and not as their codes")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--force", action="store_true", help="replace FILE if it exists")


def _cell(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=VALUE, as in --given V4=y")
    return name, value


def run(arguments: argparse.Namespace) -> None:
    path: Path = arguments.output
    with new_folders(path.parent), collected_doubts() as doubts:
        _check_output(path, arguments.force)
        rows = simulate(
            arguments.folder,
            arguments.rows,
            given=dict(arguments.given),
            graph=arguments.graph,
            labels=arguments.labels,
            seed=arguments.seed,
        )
        write_table(path, rows)
    for doubt in doubts:
        print(doubt)
    print(f"Wrote {counted(len(rows), 'row')} to {path}.")


def _check_output(path: Path, force: bool) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Give -o a name such as rows.csv.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or pass --force to replace it.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {path}: {error.strerror}. Choose another place with -o."
        ) from error
