"""The command-line flags that say how to read a table."""

import argparse
import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_egm.options import split_list
from bayes_egm.study import Study

if TYPE_CHECKING:
    from bayes_egm.data import File, Table


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each option of `read_table`."""
    add = parser.add_argument_group("reading the data").add_argument
    # Repeating a list flag adds to the list; argparse would otherwise keep only the last.
    for flag, metavar, meaning in (
        ("--columns", "A,B", "model only these columns, in this order"),
        ("--exclude", "A,B", "leave these columns out"),
        ("--missing-codes", "A,B", "values that mean a missing answer: --missing-codes=-9,99"),
        ("--real-values", "A,B", "values that are answers, though they look like missing codes"),
    ):
        add(flag, metavar=metavar, type=split_list, action="extend", help=meaning)
    add(
        "--order",
        metavar="A,B",
        type=split_list,
        action="append",
        help="labels from lowest to highest: --order never,sometimes,often; repeat for each scale",
    )
    add("--threshold", type=float, metavar="T", help="make values of T or more 1, and the rest 0")
    add("--tick-boxes", action="store_true", help="read a column of one mark and blanks as 1 and 0")
    _add_file_flags(add)

    add = parser.add_argument_group("the study, and the types of its columns").add_argument
    parsing: dict[str, dict] = {
        "A,B": {"type": split_list, "action": "extend"},
        "K": {"type": float},
        "": {"action": argparse.BooleanOptionalAction},
    }
    for option in fields(Study):
        flag, (takes, meaning) = option.name.replace("_", "-"), option.metadata.values()
        add(
            f"--{flag}",
            help=meaning or argparse.SUPPRESS,
            **parsing.get(takes, {}),
            **({"metavar": takes} if takes else {}),
        )


def add_file_flags(parser: argparse.ArgumentParser, which: str) -> None:
    """For a command that reads a table other than the data."""
    add = parser.add_argument_group(f"reading {which}").add_argument
    _add_file_flags(add)
    add("--transpose", action=argparse.BooleanOptionalAction, help="whether its rows are columns")


def _add_file_flags(add: Callable) -> None:
    add("--skip-rows", type=int, default=0, metavar="N", help="more header rows under the names")
    add("--encoding", default="utf-8-sig", metavar="NAME", help="of a text file that is not UTF-8")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--separator", metavar="CHARACTER", help="between cells: one character, tab or space")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")


def file_with_flags(path: str | Path, flags: argparse.Namespace) -> "File":
    from bayes_egm.data import File

    return File(path, **{field.name: getattr(flags, field.name) for field in fields(File)[1:]})


def read_with_flags(path: str, flags: argparse.Namespace) -> "Table":
    from bayes_egm.data.reader import read_table  # which loads pandas

    options = inspect.signature(read_table).parameters
    return read_table(path, **{name: x for name, x in vars(flags).items() if name in options})
