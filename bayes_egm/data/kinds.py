"""Checking and recoding a table for one kind of family: binary, counts or ordinal."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data.cells import parse_number
from bayes_egm.data.phrases import columns_named, counted, listed, number_text, quoted
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

_BINARY_CODES = ((0.0, 1.0), (-1.0, 1.0), (1.0, 2.0))
_OTHER_TYPES = "The model mixed takes counts with --counts, and measurements with --continuous."
_MOST_CATEGORIES = 21  # a scale from 0 to 20
_LONGEST_GAP = 2  # unchosen categories in a row; so a 9 is off a scale from 1 to 5


def as_binary(table: Table) -> Table:
    """The table coded 0/1, from columns coded 0/1, −1/+1 or 1/2."""
    _refuse_other_types(table, "a binary")
    levels = distinct_values(table)
    fits = [[pair for pair in _BINARY_CODES if set(seen) <= set(pair)] for seen in levels]
    for j, pairs in enumerate(fits):
        if not pairs:
            raise _not_binary(table, j, levels[j])
    # Columns that came from labels are 0/1 already, and say nothing of how numbers were coded.
    numeric = [j for j, name in enumerate(table.names) if name not in table.coding]
    used = {fits[j][0] for j in numeric if len(fits[j]) == 1}
    maps = {}
    for j in numeric:
        pairs = fits[j] if len(fits[j]) == 1 else sorted(used) or [(0.0, 1.0)]
        if (1.0, 2.0) in pairs and len(used) > 1:
            _refuse_doubtful_ones_and_twos(table, j, levels[j])
        if pairs[0] != (0.0, 1.0):
            maps[j] = {pairs[0][0]: 0.0, pairs[0][1]: 1.0}
    for j in set(range(table.num_nodes)) - set(numeric):
        low, high = _labelled_pair(table, j, fits[j])
        if (low, high) != (0.0, 1.0):
            maps[j] = {low: 0.0, high: 1.0}
    return recode(table, maps)


def as_counts(table: Table, largest: int = 100) -> Table:
    """The table, once it is known to hold whole numbers from 0 to `largest`."""
    _refuse_other_types(table, "a count", "count")
    values = table.values
    _refuse_any(
        table,
        values < 0,
        "a count cannot be negative. If it marks a missing value, name it with --missing-codes; "
        "if the data were centred or scaled, use the raw counts.",
    )
    _refuse_any(
        table,
        np.floor(values) < values,
        "a count is a whole number. Give the raw counts to the model counts, with any library size "
        "in --covariates. Measurements need the model mixed.",
    )
    _refuse_any(
        table,
        values > largest,
        f"this family takes counts up to {largest:,}. The model counts takes larger ones as they "
        "are. If it marks a missing value, name it with --missing-codes.",
    )
    return table


def as_ordinal(table: Table) -> Table:
    """The table with each column shifted so that its lowest chosen category is 0."""
    _refuse_other_types(table, "an ordinal", "ordinal")
    _refuse_any(
        table,
        np.floor(table.values) < table.values,
        "ordinal categories are whole numbers. If it was imputed, leave the cell empty. If the "
        "column is a measurement, use the model mixed, or leave it out with --exclude.",
    )
    maps, unchosen = {}, []
    levels = distinct_values(table)
    in_use = _categories_in_use(table, levels)
    for j, seen in enumerate(levels):
        if not len(seen):
            continue
        _refuse_implausible_scale(table, j, seen, in_use)
        scale = np.arange(seen[0], seen[-1] + 1)
        if seen[0] != 0:
            maps[j] = {float(level): float(level - seen[0]) for level in scale}
        unchosen += [
            f"{label_of(table, j, level)} in column {quoted(table.names[j])}"
            for level in np.setdiff1d(scale, seen)
        ]
    table = recode(table, maps)
    if not unchosen:
        return table
    notice = (
        f"Nobody chose {listed(unchosen)}. An unchosen category keeps its place on the scale, "
        "and gets probability zero."
    )
    return with_notices(table, [notice])


def _refuse_other_types(table: Table, model: str, suitable: str = "binary") -> None:
    """Two levels suit any of these families, whatever their column's type."""
    for name, kind in table.kinds.items():
        if kind != suitable and pd.Series(table.values[:, table.names.index(name)]).nunique() > 2:
            raise InputError(
                f"Column {quoted(name)} is of the type {kind}, which {model} model cannot take. "
                "Use the model mixed, or leave the column out with --exclude."
            )


def distinct_values(table: Table) -> list[np.ndarray]:
    """The distinct values of each column, in increasing order."""
    distinct = (np.sort(pd.unique(column)) for column in table.values.T)
    return [seen[~np.isnan(seen)] for seen in distinct]


def label_of(table: Table, j: int, value: float) -> str:
    """A value of column j, as the user wrote it."""
    for label, code in table.coding.get(table.names[j], {}).items():
        if code == value:
            return label if label.lstrip("-").isdigit() else quoted(label)
    return number_text(value)


def _cell(table: Table, j: int, where: np.ndarray) -> str:
    """The opening of a message about the first marked cell of column j."""
    i = int(where.argmax())
    return (
        f"Column {quoted(table.names[j])} has {label_of(table, j, table.values[i, j])} "
        f"in {name_row(table.rows, i)}"
    )


def _refuse_any(table: Table, bad: np.ndarray, reason: str) -> None:
    columns = np.flatnonzero(bad.any(axis=0))
    if len(columns):
        others = [table.names[j] for j in columns[1:]]
        also = f" The same holds for {columns_named(others)}." if others else ""
        raise InputError(f"{_cell(table, columns[0], bad[:, columns[0]])}, but {reason}{also}")


def recode(table: Table, maps: dict[int, dict[float, float]]) -> Table:
    """Apply a mapping to each of some columns, and record it on top of any earlier one."""
    if not maps:
        return table
    values, coding = table.values.copy(), dict(table.coding)
    for j, mapping in maps.items():
        for old, new in mapping.items():
            values[table.values[:, j] == old, j] = new
        earlier = coding.get(table.names[j], {})
        unlabelled = {number_text(old): old for old in mapping if old not in earlier.values()}
        coding[table.names[j]] = {
            label: mapping[old] for label, old in (earlier | unlabelled).items() if old in mapping
        }
    return replace(table, values=values, coding={n: coding[n] for n in table.names if n in coding})


def _labelled_pair(table: Table, j: int, fits: list[tuple[float, float]]) -> tuple[float, float]:
    """The two codes of a labelled column, which its labels settle if its values do not."""
    codes = set(table.coding[table.names[j]].values())
    return next((pair for pair in fits if codes <= set(pair)), fits[0])


def _not_binary(table: Table, j: int, seen: np.ndarray) -> InputError:
    column = table.values[:, j]
    low, high = max(_BINARY_CODES, key=lambda pair: np.isin(column, pair).sum())
    stray = ~np.isin(column, (low, high)) & ~np.isnan(column)
    if len(seen) == 2 and stray.sum() > 1:
        remedy = f"If the higher value means yes, pass --threshold {number_text(seen[1])}"
    else:
        remedy = (
            "If it is a slip, correct it. For more than two levels, cut them with --threshold "
            "or use the model ordinal, counts or mixed"
        )
    return InputError(
        f"{_cell(table, j, stray)}, but a binary model needs 0/1, -1/+1, 1/2 or yes/no. The "
        f"column holds {listed([label_of(table, j, level) for level in seen])}, with "
        f"{counted(int(stray.sum()), 'value')} other than {low:g} and {high:g}. {remedy}. "
        "Name a code for missing answers with --missing-codes, or leave the column out with "
        "--exclude."
    )


def _refuse_doubtful_ones_and_twos(table: Table, j: int, seen: np.ndarray) -> None:
    """Refuse a column that may or may not be 1/2, in a table that mixes 1/2 with other codes."""
    twos = table.values[:, j] == 2
    if twos.sum() == 1:
        raise InputError(
            f"{_cell(table, j, twos)} and is otherwise 1, while other columns are not coded 1/2. "
            "If it is a slip, correct it; if not, recode the column as 0/1."
        )
    if list(seen) == [1]:
        raise InputError(
            f"Column {quoted(table.names[j])} holds only 1s, which mean no in the table's 1/2 "
            "columns and yes in its others. Leave it out with --exclude, or code all columns alike."
        )


def _categories_in_use(table: Table, levels: list[np.ndarray]) -> set[float]:
    """The categories of all the items, as the user numbered them."""
    numerals = {parse_number(label) for mapping in table.coding.values() for label in mapping}
    return numerals.union(*(seen for seen in levels if len(seen) <= _MOST_CATEGORIES))


def _refuse_implausible_scale(table: Table, j: int, seen: np.ndarray, in_use: set[float]) -> None:
    """A long run of unchosen categories is plausible if labels or other items show they exist."""
    column = table.values[:, j]
    if len(seen) <= _MOST_CATEGORIES and not np.isin(seen, table.real_values).any():
        known = np.array([*in_use, *table.coding.get(table.names[j], {}).values()])
        breaks = [
            k
            for k in range(1, len(seen))
            if seen[k] - seen[k - 1] > _MOST_CATEGORIES
            or len(np.setdiff1d(np.arange(seen[k - 1] + 1, seen[k]), known)) > _LONGEST_GAP
        ]
        if breaks:
            runs = np.split(seen, breaks)
            main = max(runs, key=lambda run: (len(run), np.isin(column, run).sum()))
            far = (column < main[0]) | (column > main[-1])
            raise InputError(
                f"{_cell(table, j, far)}, far from its other categories "
                f"({listed([label_of(table, j, level) for level in main])}). If that marks a "
                f"missing answer, pass --missing-codes={label_of(table, j, column[far.argmax()])}. "
                "If it is real, name it with --real-values, or list the whole scale with --order. "
                f"{_OTHER_TYPES}"
            )
    if seen[-1] - seen[0] >= _MOST_CATEGORIES:
        raise InputError(
            f"Column {quoted(table.names[j])} runs from {number_text(seen[0])} to "
            f"{number_text(seen[-1])} (in {name_row(table.rows, int(np.nanargmax(column)))}), but "
            f"an ordinal item has at most {_MOST_CATEGORIES} categories. {_OTHER_TYPES} Otherwise "
            "leave it out with --exclude, merge its categories, or name codes for missing answers "
            "with --missing-codes."
        )
