"""Signs that a table holds no observations, or that a group's hardly vary."""

import numpy as np

from bayes_egm.data.phrases import listed, quoted
from bayes_egm.data.table import Table
from bayes_egm.errors import InputError

#: A column is nearly constant if one row differs from the rest, or a handful among very many.
_HANDFUL, _ROWS_PER_EXCEPTION = 4, 150


def refuse_square_matrix(table: Table) -> None:
    """Refuse an adjacency, correlation or covariance matrix, whole or as one triangle."""
    values, size = table.values, table.num_nodes
    if table.num_rows != size or size < 3:
        return
    lower, upper = (side[np.tri(size, k=-1, dtype=bool)] for side in (values, values.T))
    if (
        (np.allclose(lower, upper, equal_nan=True) and lower.any() and np.ptp(values) != 0)
        or np.isnan(np.array([lower, upper])).all(axis=1).any()
        or (size > 3 and lower.any() != upper.any())
        or tuple(map(str, table.rows)) == table.names
    ):
        raise InputError(
            f"The data are a {size} × {size} matrix with a row for each column, like an adjacency "
            "or correlation matrix. A model needs the observations themselves: one row for each "
            "person or sample. To fix which edges exist, give a prior the matrix as its `mask`."
        )


def constant_in_groups(table: Table) -> list[str]:
    """A notice for the columns that vary in the pooled rows, and hardly at all in some group."""
    if table.groups is None:
        return []
    found = [
        f"column {quoted(name)} in group {quoted(label)}"
        for label, group in table.by_group().items()
        for name, column, pooled in zip(table.names, group.values.T, table.values.T, strict=True)
        if _nearly_constant(column) and not _nearly_constant(pooled)
    ]
    if not found:
        return []
    return [
        f"Nearly every row has the same value for {listed(found)}. Such a group's edges to that "
        "column rest on the prior and on the other groups, so no difference between the groups "
        "can be seen there. Leave the column out with --exclude, or merge groups."
    ]


def _nearly_constant(column: np.ndarray) -> bool:
    counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
    exceptions = counts.sum() - counts.max(initial=0)
    return bool(exceptions <= np.clip(counts.sum() // _ROWS_PER_EXCEPTION, 1, _HANDFUL))
