"""Reading the rows to fit, and reading more rows so that their numbers mean the same."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from bayes_egm.data import Table, check_network, read_table
from bayes_egm.data.cells import parse_number
from bayes_egm.data.coding import label_key
from bayes_egm.data.phrases import columns_named, counted, listed, number_text, quoted
from bayes_egm.data.table import name_row, with_notices
from bayes_egm.errors import InputError
from bayes_egm.families.family import Family

Coding = dict[str, dict[str, float]]


def training_rows(data: Any, missing: str) -> Table:
    """The rows to fit, with a notice that says what became of the incomplete ones."""
    if missing not in ("keep", "drop"):
        raise InputError(f"missing is {missing!r}. Choose 'keep' or 'drop'.")
    table = read_table(data)
    if table.groups is not None:
        raise InputError(
            "fit estimates one network, and the data have groups. Fit each group's rows in turn, "
            "or leave the grouping column out with --exclude in place of --group."
        )
    table = table.drop_incomplete() if missing == "drop" else table.drop_empty_rows()
    incomplete = int(np.isnan(table.values).any(axis=1).sum())
    if not incomplete:
        return table
    notice = (
        f"Kept {counted(incomplete, 'row')} with gaps, out of {table.num_rows:,}, under the "
        "observed-data likelihood, which takes answers to be missing at random. To use complete "
        "rows only, pass --missing drop."
    )
    return with_notices(table, [notice])


def prepared(family: Family, table: Table) -> Table:
    """The table as the family codes it, checked, with the coding among its notices."""
    table = check_network(family.prepare(table))
    return with_notices(table, table.describe_coding())


def matched(data: Any, names: tuple[str, ...], coding: Coding) -> Table:
    """New rows with the columns ``names``, coded by ``coding`` and not by what they hold.

    Coding them afresh would shift an ordinal item whose lowest category they happen to lack.
    A frame's columns are matched by name, and those of an array by position.
    """
    if isinstance(data, np.ndarray | jax.Array | list):
        values = np.atleast_2d(data)
        if values.ndim != 2 or values.shape[1] != len(names):
            raise InputError(
                f"The new rows have shape {values.shape}, but the model has {len(names)} columns. "
                "Give one row per observation, with the columns in the order of the fit."
            )
        data = pd.DataFrame(values, columns=list(names))
    table = _read(data, names)
    absent = [name for name in names if name not in table.names]
    if absent:
        raise InputError(
            f"The new rows lack {columns_named(absent)}. Give them the columns that were fitted."
            + "".join(f" {notice}" for notice in table.notices)
        )
    if not table.num_rows:
        raise InputError("The new data have no rows. Give at least one.")
    columns = [_recoded(table, name, coding.get(name)) for name in names]
    return replace(table, values=np.column_stack(columns), names=names, coding=coding)


def as_written(values: np.ndarray, names: tuple[str, ...], coding: Coding) -> pd.DataFrame:
    """Coded rows in the user's own numbers: an item from 1 to 5 gets those back.

    A column that was written in words keeps its codes.
    """
    columns = {}
    for name, coded in zip(names, values.T, strict=True):
        column = coded.astype(float)
        for code, number in _numerals(coding.get(name, {})).items():
            column[coded == code] = number
        columns[name] = column.astype(np.int64) if (column % 1 == 0).all() else column
    return pd.DataFrame(columns)


def known_labels(labels: dict[str, float]) -> dict[str, float]:
    """A column's codes by ``label_key``. Words may be given as codes too, as simulated rows are."""
    known = {label_key(label): code for label, code in labels.items()}
    if _numerals(labels):
        return known
    return {number_text(code): code for code in labels.values()} | known


def _numerals(labels: dict[str, float]) -> dict[float, float]:
    """The number that each code was written as; empty unless every label is a number."""
    numbers = {code: parse_number(label) for label, code in labels.items()}
    return numbers if all(np.isfinite(parse_number(label)) for label in labels) else {}


def _read(data: Any, names: tuple[str, ...]) -> Table:
    """A column of nothing but gaps is kept: in new rows it is one to be predicted."""
    if not isinstance(data, pd.DataFrame):
        return read_table(data)
    frame = data.rename(columns=str)
    frame = frame.loc[:, frame.columns.isin(names)] if set(names) <= set(frame) else frame
    if all(dtype.kind in "fiu" for dtype in frame.dtypes) and frame.columns.is_unique:
        values = frame.to_numpy(float, na_value=np.nan)
        return Table(values, tuple(frame.columns), rows=frame.index)
    return read_table(frame)


def _recoded(table: Table, name: str, wanted: dict[str, float] | None) -> np.ndarray:
    column = table.values[:, table.names.index(name)]
    if wanted is None:
        return column
    known = known_labels(wanted)
    own, result = table.coding.get(name, {}), column.copy()
    for value in np.unique(column[~np.isnan(column)]):
        labels = [label for label, code in own.items() if code == value] or [number_text(value)]
        found = [known[key] for key in map(label_key, labels) if key in known]
        if not found:
            raise InputError(
                f"Column {quoted(name)} of the new rows has {quoted(labels[0])} in "
                f"{name_row(table.rows, int((column == value).argmax()))}, but the fitted rows "
                f"had only {listed([quoted(label) for label in wanted])}. Write both alike, and "
                "read both with the same options."
            )
        result[column == value] = found[0]
    return result
