"""``bayes-egm simulate``."""

import argparse
import tempfile
from pathlib import Path

from bayes_egm.analysis.simulation import simulate
from bayes_egm.data.phrases import counted
from bayes_egm.errors import InputError, collected_doubts
from bayes_egm.files import write_table
from bayes_egm.results.folder import new_folders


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
            screened=not arguments.no_screening,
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
