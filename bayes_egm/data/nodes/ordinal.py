"""Ordered categories, with a threshold for each above the lowest."""

import numpy as np

from bayes_egm.data.cells import parse_number
from bayes_egm.data.nodes.base import NodeType, Support
from bayes_egm.data.nodes.recoding import (
    MOST_CATEGORIES,
    distinct_values,
    first_cell,
    label_of,
    recode,
    refuse_any,
    refuse_other_types,
)
from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

_OTHER_TYPES = "The model mixed takes counts with --counts, and measurements with --continuous."
_LONGEST_GAP = 2  # unchosen categories in a row; so a 9 is off a scale from 1 to 5


class Ordinal(NodeType):
    """The score is the category's number."""

    name = "ordinal"

    def prepare(self, table: Table) -> Table:
        return as_ordinal(table)

    def tabulate(self, column: np.ndarray, weights: np.ndarray) -> Support:
        values = np.unique(column)
        return Support(values, values[:, None] == np.arange(1, values[-1] + 1), values[:, None])


def as_ordinal(table: Table) -> Table:
    """The table with each column shifted so that its lowest chosen category is 0."""
    refuse_other_types(table, "an ordinal", "ordinal")
    refuse_any(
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


def _categories_in_use(table: Table, levels: list[np.ndarray]) -> set[float]:
    """The categories of all the items, as the user numbered them."""
    numerals = {parse_number(label) for mapping in table.coding.values() for label in mapping}
    return numerals.union(*(seen for seen in levels if len(seen) <= MOST_CATEGORIES))


def _refuse_implausible_scale(table: Table, j: int, seen: np.ndarray, in_use: set[float]) -> None:
    """A long run of unchosen categories is plausible if labels or other items show they exist."""
    column = table.values[:, j]
    if len(seen) <= MOST_CATEGORIES and not np.isin(seen, table.real_values).any():
        known = np.array([*in_use, *table.coding.get(table.names[j], {}).values()])
        breaks = [
            k
            for k in range(1, len(seen))
            if seen[k] - seen[k - 1] > MOST_CATEGORIES
            or len(np.setdiff1d(np.arange(seen[k - 1] + 1, seen[k]), known)) > _LONGEST_GAP
        ]
        if breaks:
            runs = np.split(seen, breaks)
            main = max(runs, key=lambda run: (len(run), np.isin(column, run).sum()))
            far = (column < main[0]) | (column > main[-1])
            raise InputError(
                f"{first_cell(table, j, far)}, far from its other categories "
                f"({listed([label_of(table, j, level) for level in main])}). If that marks a "
                f"missing answer, pass --missing-codes={label_of(table, j, column[far.argmax()])}. "
                "If it is real, name it with --real-values, or list the whole scale with --order. "
                f"{_OTHER_TYPES}"
            )
    if seen[-1] - seen[0] >= MOST_CATEGORIES:
        raise InputError(
            f"Column {quoted(table.names[j])} runs from {number_text(seen[0])} to "
            f"{number_text(seen[-1])} (in {name_row(table.rows, int(np.nanargmax(column)))}), but "
            f"an ordinal item has at most {MOST_CATEGORIES} categories. {_OTHER_TYPES} Otherwise "
            "leave it out with --exclude, merge its categories, or name codes for missing answers "
            "with --missing-codes."
        )
