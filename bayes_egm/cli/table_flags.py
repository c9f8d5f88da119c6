"""The command-line flags that say how to read a table."""

import argparse
import inspect
import os
from typing import TYPE_CHECKING

from bayes_egm.options import split_list

if TYPE_CHECKING:
    from bayes_egm.data.table import Table


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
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
    add("--skip-rows", type=int, default=0, metavar="N", help="more header rows under the names")
    add("--group", metavar="NAME", help="the column that gives each row's group")
    add("--encoding", default="utf-8-sig", metavar="NAME", help="of a text file that is not UTF-8")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--separator", metavar="CHARACTER", help="between cells: one character, tab or space")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")

    add = parser.add_argument_group("types of columns, for the model mixed").add_argument
    for flag, meaning in (
        ("--nominal", "categories with no order; columns of labels need no flag"),
        ("--continuous", "measurements; columns with fractions need no flag"),
        ("--counts", "counts of any size"),
        ("--ordinal", "ordered categories; columns within a range of 10 need no flag"),
    ):
        add(flag, metavar="A,B", type=split_list, action="extend", help=meaning)

    add = parser.add_argument_group("how the rows came about").add_argument
    for flag, meaning in (
        ("--covariates", "columns of numbers or labels that move each node's term"),
        ("--moderators", "covariates that move the edges too"),
    ):
        add(flag, metavar="A,B", type=split_list, action="extend", help=meaning)
    add("--weights", metavar="NAME", help="the column of survey weights")
    add("--strata", metavar="NAME", help="the column that gives each row's stratum")
    add("--cluster", metavar="NAME", help="the column that joins rows that are not independent")
    add("--min-total", type=float, metavar="K", help="rows entered only if their codes sum to K+")
    add("--time", metavar="NAME", help="the column that numbers the prompts of a diary")
    add("--day", metavar="NAME", help="the column of days; no row follows one of another day")
    add("--subject", metavar="NAME", help="the column of people, each with levels of their own")


def table_from_arguments(path: str | os.PathLike[str], namespace: argparse.Namespace) -> "Table":
    """Read a file with the flags that `add_table_arguments` added."""
    from bayes_egm.data.reader import read_table  # which loads pandas

    options = inspect.signature(read_table).parameters
    flags = {name: x for name, x in vars(namespace).items() if name in options and name != "source"}
    return read_table(path, **flags)
