"""Reading a square matrix, or a list, of edges from a file."""

import os

import numpy as np
import pandas as pd

from bayes_egm.data.cells import NO_TEXT, YES_NO, Sheet, fold
from bayes_egm.data.coding import sheet_of
from bayes_egm.data.columns import (
    Rules,
    cell_labels,
    merged_labels,
    with_local_numbers,
    without_missing,
)
from bayes_egm.data.phrases import quoted
from bayes_egm.data.table import name_row
from bayes_egm.errors import InputError

#: In a list of edges, the headers of the two ends.
NAMING_COLUMNS = ("source", "target", "from", "to")
_LAYOUT = "Save a square matrix, with each node's name above its column and beside its row."


def read_matrix(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A symmetric matrix, from the whole or from one triangle, with or without names for its rows.

    A blank is zero, unless the whole diagonal is blank, which is left as NaN.
    """
    sheet = read_whole(path, _LAYOUT)
    columns, first = sheet.columns, without_missing(sheet.columns[0], Rules())
    has_names = (first.texts != NO_TEXT).all() or (not first.name and any(c.name for c in columns))
    columns = columns[1:] if has_names else columns
    names = [column.title for column in columns]
    rows = [fold(str(label)) for label in merged_labels(first)] if has_names else []
    # The last row of an upper triangle may be blank, and so lost.
    lost = not has_names and len(sheet.rows) == len(names) - 1 and np.isnan(first.numbers).all()
    if len(sheet.rows) + lost != len(names):
        raise InputError(
            f"{path} has {len(sheet.rows):,} rows and {len(names):,} columns of numbers. {_LAYOUT} "
            "To plan from data, sample them first."
        )
    if rows and sorted(rows) != sorted(map(fold, names)):
        if rows != [str(number + int(rows[0] == "1")) for number in range(len(rows))]:
            raise InputError(f"In {path}, the rows and the columns name other nodes. {_LAYOUT}")
        rows = []
    columns = [with_local_numbers(without_missing(c, Rules()), sheet.rows) for c in columns]
    for column in columns:
        if (words := column.texts != NO_TEXT).any():
            at = int(words.argmax())
            raise InputError(
                f"Column {quoted(column.title)} has {quoted(merged_labels(column)[at])} "
                f"in {name_row(sheet.rows, at)}. Give a number for each edge."
            )
    matrix = np.column_stack([column.numbers for column in columns])
    matrix = np.pad(matrix, ((0, int(lost)), (0, 0)), constant_values=np.nan)
    matrix = matrix[[rows.index(fold(name)) for name in names]] if rows else matrix
    diagonal, edges = matrix.diagonal(), np.nan_to_num(matrix) * (1 - np.eye(len(names)))
    if not (np.triu(edges).any() and np.tril(edges).any()):
        edges = edges + edges.T
    if not np.allclose(edges, edges.T):
        raise InputError(f"The two triangles of {path} differ. Give the same in both, or only one.")
    np.fill_diagonal(edges, diagonal if np.isnan(diagonal).all() else np.nan_to_num(diagonal))
    return pd.DataFrame(edges, names, names)


def read_labelled(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A square table or a list of edges as it stands: names as text, and NaN for a blank."""
    sheet = read_whole(path, "Save a square table with names on both sides, or a list of edges.")
    columns = {}
    for at, column in enumerate(sheet.columns):
        has_names = fold(column.name) in NAMING_COLUMNS or (not at and not column.name)
        if not has_names:
            column = with_local_numbers(without_missing(column, Rules()), sheet.rows)
        positions, labels = cell_labels(column)
        cells = np.array([*labels, None], object)[positions]
        if not has_names:
            values = [YES_NO.get(fold(x), x) if at else x for x in labels]
            words = np.array([*values, None], object)[positions]
            cells = np.where(column.texts != NO_TEXT, words, column.numbers)
        columns[at] = cells
    table = pd.DataFrame(columns).dropna(how="all").reset_index(drop=True)
    if table.empty:
        raise InputError(f"{path} has no rows below its header.")
    return table.set_axis([column.name for column in sheet.columns], axis=1)


def read_whole(path: str | os.PathLike[str], remedy: str, all_text: bool = False) -> Sheet:
    """``sheet_of`` a file that no flag describes."""
    try:
        return sheet_of(path, all_text=all_text)
    except InputError as error:  # its remedy is a flag for tables of data
        raise InputError(f"{str(error).split('. ')[0]}. {remedy}") from None
