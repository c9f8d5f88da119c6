"""Two values, coded 0 and 1."""

import numpy as np

from bayes_egm.data.nodes.ordinal import Ordinal
from bayes_egm.data.nodes.recoding import (
    as_levels,
    distinct_values,
    first_cell,
    label_of,
    recode,
    refuse_other_types,
)
from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.data.table import Table
from bayes_egm.errors import InputError

_BINARY_CODES = ((0.0, 1.0), (-1.0, 1.0), (1.0, 2.0))


class Binary(Ordinal):
    """Among mixed nodes any two values will do."""

    name = "binary"

    def prepare(self, table: Table) -> Table:
        return as_levels(table)


def as_binary(table: Table) -> Table:
    """The table coded 0/1, from columns coded 0/1, −1/+1 or 1/2."""
    refuse_other_types(table, "a binary")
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
        f"{first_cell(table, j, stray)}, but a binary model needs 0/1, -1/+1, 1/2 or yes/no. The "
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
            f"{first_cell(table, j, twos)} and is otherwise 1, while other columns are not coded "
            "1/2. If it is a slip, correct it; if not, recode the column as 0/1."
        )
    if list(seen) == [1]:
        raise InputError(
            f"Column {quoted(table.names[j])} holds only 1s, which mean no in the table's 1/2 "
            "columns and yes in its others. Leave it out with --exclude, or code all columns alike."
        )
