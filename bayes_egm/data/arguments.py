"""The command-line flags that say how to read a table."""

import argparse
import os

from bayes_egm.data.reader import read_table
from bayes_egm.data.table import Table

_LISTS = {
    "columns": ("NAMES", "model only these columns, in this order (comma-separated)"),
    "exclude": ("NAMES", "leave these columns out (comma-separated)"),
    "missing_codes": ("CODES", "values that mean a missing answer, such as 99 or =-9,99"),
    "order": ("LABELS", "answer labels from lowest to highest, such as never,sometimes,often"),
}
_OPTIONS = (*_LISTS, "threshold", "group", "encoding", "header", "separator", "sheet")


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each option of `read_table`."""
    flags = parser.add_argument_group("reading the data")
    for option, (metavar, meaning) in _LISTS.items():
        flags.add_argument(f"--{option.replace('_', '-')}", metavar=metavar, help=meaning)
    flags.add_argument(
        "--threshold", type=float, metavar="T", help="make values of T or more 1, and the rest 0"
    )
    flags.add_argument("--group", metavar="NAME", help="the column that gives each row's group")
    flags.add_argument(
        "--encoding", default="utf-8-sig", help="encoding of a text file that is not UTF-8"
    )
    flags.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row holds the names of the columns",
    )
    flags.add_argument("--separator", metavar="CHARACTER", help="between cells: , ; | tab or space")
    flags.add_argument("--sheet", metavar="NAME", help="the sheet of an Excel workbook")


def table_from_arguments(path: str | os.PathLike[str], namespace: argparse.Namespace) -> Table:
    """Read a file with the flags that `add_table_arguments` added."""
    return read_table(path, **{option: getattr(namespace, option) for option in _OPTIONS})
