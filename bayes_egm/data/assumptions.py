"""Signs that the rows are not what every model assumes: independent draws from one population."""

import numpy as np

from bayes_egm.data.apart import BEYOND_CHANCE, cliff_evidence
from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.data.table import Table
from bayes_egm.errors import InputError

#: With fewer columns, strong edges alone can empty the lowest total.
_FEWEST_TOTALLED = 4
#: Totals are binned to about this share of their standard deviation.
_BIN_WIDTH = 1 / 3
#: At a cliff, the outer third of the last bin holds this share of it; in a tight cluster, less.
_LEAST_AT_EDGE = 0.1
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
        or np.isnan([lower, upper]).all(axis=1).any()
        or (size > 3 and lower.any() != upper.any())
        or tuple(map(str, table.rows)) == table.names
    ):
        raise InputError(
            f"The data are a {size} × {size} matrix with a row for each column, like an adjacency "
            "or correlation matrix. A model needs the observations themselves: one row for each "
            "person or sample. To fix which edges exist, give a prior the matrix as its `mask`."
        )


def cut_off_totals(table: Table) -> list[str]:
    """A notice if the totals of the complete rows end at a cliff, short of what is possible."""
    rows = table.values[~np.isnan(table.values).any(axis=1)]
    is_scale = set(table.kinds.values()) <= {"binary", "ordinal"}
    if table.num_nodes < _FEWEST_TOTALLED or not (is_scale and len(rows)) or (rows % 1).any():
        return []
    totals, notices = rows.sum(axis=1), []
    width = max(1, round(_BIN_WIDTH * totals.std()))
    for end, possible, side in (
        (totals.min(), rows.min(axis=0).sum(), "less"),
        (totals.max(), rows.max(axis=0).sum(), "more"),
    ):
        bins = np.abs(totals - end) // width
        last, before = int((bins == 0).sum()), int((bins == 1).sum())
        tapers = (np.abs(totals - end) < width / 3).sum() < _LEAST_AT_EDGE * last
        declared = side == "less" and table.design.min_total is not None
        if tapers or declared or abs(end - possible) < width:
            continue
        if cliff_evidence(last, before) > BEYOND_CHANCE:
            remedy = (
                f"Pass --min-total {number_text(end)} to allow for that."
                if side == "less"
                else "Reverse the coding and pass --min-total, or add the rows that were left out."
            )
            notices.append(
                f"The totals look cut off: as coded, the total is {number_text(end)} in "
                f"{counted(int((totals == end).sum()), 'row')} and {side} in none. If rows were "
                f"admitted by their total, every edge is pulled negative (Berkson's bias). {remedy}"
            )
    return notices[:1]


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
