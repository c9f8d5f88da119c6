"""Reading a square matrix of edges from a file."""

import os

import numpy as np
import pandas as pd

from bayes_egm.data.cells import NO_TEXT
from bayes_egm.data.coding import sheet_of
from bayes_egm.data.columns import Rules, merged_labels, with_local_numbers, without_missing
from bayes_egm.data.phrases import quoted
from bayes_egm.data.table import name_row
from bayes_egm.errors import InputError


def read_matrix(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A symmetric matrix, with or without names for its rows. A blank takes its mirror's value."""
    sheet = sheet_of(path)
    columns, order = sheet.columns, None
    if len(columns) == len(sheet.rows) + 1:
        order, columns = merged_labels(columns[0]).tolist(), columns[1:]
    names = [column.title for column in columns]
    if len(columns) != len(sheet.rows):
        raise InputError(
            f"{path} has {len(sheet.rows):,} rows and {len(sheet.columns):,} columns, and a "
            "network needs one of each for every node. To plan from data, sample first."
        )
    columns = [with_local_numbers(without_missing(c, Rules()), sheet.rows) for c in columns]
    for column in columns:
        if (words := column.texts != NO_TEXT).any():
            at = int(words.argmax())
            raise InputError(
                f"Column {quoted(column.title)} has {quoted(merged_labels(column)[at])} "
                f"in {name_row(sheet.rows, at)}. Give a number for each edge."
            )
    matrix = np.column_stack([column.numbers for column in columns])
    if order and set(order) == set(names):
        matrix = matrix[[order.index(name) for name in names]]
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    return pd.DataFrame(np.where(np.eye(len(names)), matrix, np.nan_to_num(matrix)), names, names)
