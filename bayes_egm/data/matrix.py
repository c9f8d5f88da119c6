"""Reading a square table, or a list, of edges from a file."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_egm.data.cells import YES_NO, Column, fold
from bayes_egm.data.columns import Rules, without_missing, written
from bayes_egm.data.framing import Hints
from bayes_egm.data.numerals import with_local_numbers
from bayes_egm.data.phrases import quoted
from bayes_egm.data.sources import load
from bayes_egm.errors import InputError

#: In a list of edges, the headers of the two ends.
NAMING_COLUMNS = ("source", "target", "from", "to")
_LAYOUT = "Save a square table, with each node's name above its column and beside its row."


def read_labelled(path: os.PathLike[str] | str, nodes: Sequence[str] = ()) -> pd.DataFrame:
    """A list of edges, or a table indexed by its rows' names. Names are text, and a blank NaN."""
    known = frozenset(map(fold, nodes))
    sheet = load(path, Hints(known, known | {*NAMING_COLUMNS}, has_short_rows=True))
    columns, count = sheet.columns, len(sheet.rows)
    if not count:
        raise InputError(f"{os.fspath(path)} has no rows below its header.")
    if named := {column.name for column in columns if column.name}:
        columns = [column for column in columns if column.name or any(written(column))]
        is_numbered = (np.diff(columns[0].numbers) == 1).all() and columns[0].numbers[0] in (0, 1)
        is_numbered &= not columns[0].name and not {*written(columns[0])} <= named
        columns = columns[int(is_numbered) :]
    first, titles = written(columns[0]), [column.title for column in columns]
    ends = {*map(fold, titles)} & {*NAMING_COLUMNS} - {fold(name or "") for name in first}
    cells = [written(c) if fold(c.name) in ends else _values(c, sheet.rows) for c in columns]
    table = pd.DataFrame(dict(enumerate(cells))).set_axis(titles, axis=1)
    if ends:
        return table
    if sheet.rows.dtype.kind != "i":
        return table.set_axis(sheet.rows)
    is_text = any(isinstance(cell, str) for cell in cells[0])
    if is_text or (named and not columns[0].name) or (all(first) and len(titles) > count):
        return table.iloc[:, 1:].set_axis([name or "" for name in first])
    # The last row of an upper triangle may be blank, and so lost.
    if count != len(titles) and not (count == len(titles) - 1 and not any(first)):
        raise InputError(
            f"{os.fspath(path)} has {count:,} rows and {len(titles):,} columns of numbers. "
            + _LAYOUT
        )
    return table.reindex(range(len(titles))).set_axis(titles)


def _values(column: Column, rows: pd.Index) -> np.ndarray:
    """Numbers, with 1 and 0 for yes and no. Other text stays."""
    column = with_local_numbers(without_missing(column, Rules()), rows)
    words = [word and YES_NO.get(fold(word), word) for word in written(column)]
    return np.where(column.is_text, np.array(words, object), column.numbers)


def read_matrix(path: os.PathLike[str] | str) -> pd.DataFrame:
    """A symmetric matrix, from the whole or from one triangle, with or without names for its rows.

    A blank is zero, unless the whole diagonal is blank, which is left as NaN.
    """
    table, path = read_labelled(path), os.fspath(path)
    names, rows = list(table.columns), [fold(str(name)) for name in table.index]
    if sorted(rows) != sorted(map(fold, names)):
        raise InputError(
            f"In {path}, the rows and the columns name other nodes. {_LAYOUT} To plan from data, "
            "sample them first."
        )
    if words := [cell for cell in table.to_numpy().ravel() if isinstance(cell, str)]:
        raise InputError(f"{path} has {quoted(words[0])}. Give a number for each edge.")
    matrix = table.to_numpy(float)[[rows.index(fold(name)) for name in names]]
    diagonal, edges = matrix.diagonal(), np.nan_to_num(matrix) * (1 - np.eye(len(names)))
    if not (np.triu(edges).any() and np.tril(edges).any()):
        edges = edges + edges.T
    if not np.allclose(edges, edges.T):
        raise InputError(f"The two triangles of {path} differ. Give the same in both, or only one.")
    np.fill_diagonal(edges, diagonal if np.isnan(diagonal).all() else np.nan_to_num(diagonal))
    return pd.DataFrame(edges, names, names)
