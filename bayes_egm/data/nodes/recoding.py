"""What the types of node share in checking and recoding a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data.phrases import columns_named, number_text, quoted
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

#: A scale from 0 to 20.
MOST_CATEGORIES = 21


def refuse_other_types(table: Table, model: str, suitable: str = "binary") -> None:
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


def first_cell(table: Table, j: int, where: np.ndarray) -> str:
    """The opening of a message about the first marked cell of column j."""
    i = int(where.argmax())
    return (
        f"Column {quoted(table.names[j])} has {label_of(table, j, table.values[i, j])} "
        f"in {name_row(table.rows, i)}"
    )


def refuse_any(table: Table, bad: np.ndarray, reason: str) -> None:
    columns = np.flatnonzero(bad.any(axis=0)).tolist()
    if columns:
        others = [table.names[j] for j in columns[1:]]
        also = f" The same holds for {columns_named(others)}." if others else ""
        raise InputError(f"{first_cell(table, columns[0], bad[:, columns[0]])}, but {reason}{also}")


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


def as_levels(table: Table, keep_labels: bool = False) -> Table:
    """Each column's values numbered from 0."""
    maps = {
        j: {float(level): float(code) for code, level in enumerate(seen)}
        for j, seen in enumerate(distinct_values(table))
        if keep_labels or list(seen) != [*range(len(seen))]
    }
    return recode(table, maps)


def reversed_scales(table: Table, names: list[str]) -> Table:
    """These items with their highest category as the lowest, and so on."""
    maps, levels = {}, distinct_values(table)
    for name in names:
        at = table.names.index(name)
        scale = np.union1d(levels[at], [*table.coding.get(name, {}).values()])
        is_rating = not (scale % 1).any() and np.ptp(scale) < MOST_CATEGORIES
        if not is_rating or table.kinds.get(name, "ordinal") not in ("binary", "ordinal"):
            raise InputError(
                f"--reverse is for binary and ordinal items, and {quoted(name)} is neither. Leave "
                "it out: turning a measurement round would only change the signs of its edges."
            )
        scale = scale if len(scale) == 2 else np.arange(scale[0], scale[-1] + 1)
        maps[at] = dict(zip(scale.tolist(), scale[::-1].tolist(), strict=True))
    return with_notices(recode(table, maps), [f"Reversed {columns_named(names)}."] if names else [])
