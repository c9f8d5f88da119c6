"""What any graph model needs of a table, and what its user should know before a run."""

from collections.abc import Iterator

import numpy as np

from bayes_egm.data.design_checks import check_cut_off
from bayes_egm.data.missing_covariates import with_covariates_filled
from bayes_egm.data.phrases import columns_named, counted, listed, number_text, quoted
from bayes_egm.data.signs import constant_in_groups, refuse_square_matrix
from bayes_egm.data.survey_checks import check_survey
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

# Checking pairs takes p² memory. A table this wide has 2 million edges, more than any run can hold.
_MOST_NODES = 2_000
_CELLS_PER_BLOCK = 2**21  # also keeps counts below 2²⁴, where float32 is exact


def usable_rows(table: Table, missing: str) -> Table:
    """The rows that a model gets: those with some value, or with ``missing="drop"`` the whole."""
    if missing not in ("keep", "drop"):
        raise InputError(f"missing is {missing!r}. Choose 'keep' or 'drop'.")
    refuse_square_matrix(table)
    refuse_unread_ticks(table)
    table = table.drop_incomplete() if missing == "drop" else table.drop_empty_rows()
    return with_covariates_filled(table, missing == "keep")


def check_network(table: Table) -> Table:
    """Refuse a table that no graph model can use, and add a notice for each weak spot."""
    low, high = refuse_unusable(table)
    notices = check_survey(table) + check_cut_off(table)
    notices += constant_in_groups(table)
    if table.num_nodes > table.num_rows:
        notices.append(
            f"The data have more columns ({table.num_nodes:,}) than rows ({table.num_rows:,}), so "
            "the prior or penalty decides much of the result. If each row is a variable, "
            "transpose the table; to model fewer columns, use --columns."
        )
    columns, cells = _two_by_two(table, low, high)
    notices += _rare_values(table, columns, cells, low, high)
    notices += _copies(table, columns, cells)
    notices += _empty_cell_notice(table, columns, cells)
    if pairs := never_together(table):
        notices.append(
            f"No row answers both columns of {counted(len(pairs), 'pair')}: {_pair_list(pairs)}. "
            "The data say next to nothing about such an edge, so its size rests on a prior or a "
            "penalty. Leave one of each pair out with --exclude, or fix the edge with a mask."
        )
    return with_notices(table, notices)


def refuse_unusable(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Refuse a wrong shape or a constant column. Returns each column's least and greatest value."""
    _refuse_shape(table)
    _refuse_constant(table, *(ends := _range(table)))
    return ends


def empty_cells(table: Table) -> list[tuple[str, str]]:
    """The pairs of two-valued columns in which one of the four combinations never occurs."""
    columns, cells = _two_by_two(table, *_range(table))
    return _pairs(table, columns, _has_empty_cell(cells))


def never_together(table: Table) -> list[tuple[str, str]]:
    """The pairs of columns that no row answers both of."""
    together = np.zeros((table.num_nodes, table.num_nodes), bool)
    for block in _blocks(table):
        seen = (~np.isnan(block)).astype(np.float32)
        together |= seen.T @ seen > 0
        if together.all():
            break
    return _pairs(table, np.arange(table.num_nodes), ~together)


def _has_empty_cell(cells: np.ndarray) -> np.ndarray:
    return (cells == 0).any(axis=0) & cells.any(axis=0)


def refuse_unread_ticks(table: Table) -> None:
    """Refuse a table of tick boxes whose blanks were taken for gaps, before those are dropped."""
    low, high = _range(table)
    boxes = (low == 1) & (high == 1) & np.isnan(table.values).any(axis=0)
    if boxes.sum() > max(1, table.num_nodes / 2):
        names = np.array(table.names)[boxes].tolist()
        raise InputError(
            f"Nothing but 1s and blanks stand in {columns_named(names)}. "
            "If a blank means no, as in a tick box, pass --tick-boxes. If it is a missing answer, "
            "leave those columns out with --exclude."
        )


def refuse_too_wide(num_columns: int) -> None:
    """Refuse more columns than any method can model, before memory is spent on them."""
    if num_columns > _MOST_NODES:
        raise InputError(
            f"The data have {num_columns:,} columns, which make "
            f"{num_columns * (num_columns - 1) // 2:,} edges; no method takes more than "
            f"{_MOST_NODES:,} columns. Choose the ones that matter with --columns. If each row is "
            "a variable, transpose the table."
        )


def _refuse_shape(table: Table) -> None:
    context = "".join(f" {notice}" for notice in table.notices)
    if table.num_rows < 2:
        found = f"only one row ({name_row(table.rows, 0)})" if table.num_rows else "no rows"
        raise InputError(
            f"The data have {found}, and a network needs at least 2. Give one row per "
            f"observation and one column per variable.{context}"
        )
    if table.num_nodes < 2:
        found = f"only one column ({quoted(table.names[0])})" if table.names else "no columns"
        raise InputError(
            f"The data have {found}, and a network needs at least 2. Check --columns and "
            f"--exclude, or name the character between cells with --separator.{context}"
        )
    refuse_too_wide(table.num_nodes)


def _range(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value of each column, or NaN for an empty one."""
    return (
        np.fmin.reduce(table.values, axis=0, initial=np.nan),
        np.fmax.reduce(table.values, axis=0, initial=np.nan),
    )


def _refuse_constant(table: Table, low: np.ndarray, high: np.ndarray) -> None:
    constant = np.flatnonzero(~(low < high))
    if len(constant):
        j = constant[0]
        found = "no values" if np.isnan(low[j]) else f"the same value ({number_text(low[j])})"
        others = [table.names[k] for k in constant[1:]]
        also = f" The same goes for {columns_named(others)}." if others else ""
        if low[j] and np.isnan(table.values[:, j]).any() and not np.isnan(low[j]):
            also += " If its blanks mean no, as in a tick box, pass --tick-boxes."
        raise InputError(
            f"Column {quoted(table.names[j])} has {found} in all {table.num_rows:,} rows used. "
            f"A constant column says nothing about its edges: leave it out with --exclude.{also}"
        )


def _blocks(table: Table) -> Iterator[np.ndarray]:
    step = max(1, _CELLS_PER_BLOCK // max(1, table.num_nodes))
    return (table.values[start : start + step] for start in range(0, table.num_rows, step))


def _two_by_two(table: Table, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The q two-valued columns, and (4, q, q) counts of low-low, low-high, high-low, high-high.

    Each pair is counted over the rows in which both were observed.
    """
    two_valued = low < high
    for block in _blocks(table):
        two_valued &= ~((block > low) & (block < high)).any(axis=0)
    columns = np.flatnonzero(two_valued)
    cells = np.zeros((4, len(columns), len(columns)))
    for block in _blocks(table):
        lows = (block == low)[:, columns].astype(np.float32)
        highs = (block == high)[:, columns].astype(np.float32)
        cells[0] += lows.T @ lows
        cells[1] += lows.T @ highs
        cells[3] += highs.T @ highs
    cells[2] = cells[1].T
    return columns, cells


def _pairs(table: Table, columns: np.ndarray, marked: np.ndarray) -> list[tuple[str, str]]:
    first, second = np.nonzero(np.triu(marked, 1))
    names = np.array(table.names, dtype=object)[columns]
    return list(zip(names[first], names[second], strict=True))


def _pair_list(pairs: list[tuple[str, str]]) -> str:
    shown = "; ".join(f"{quoted(a)} and {quoted(b)}" for a, b in pairs[:4])
    return shown + (f"; and {len(pairs) - 4:,} more" if len(pairs) > 4 else "")


def _rare_values(
    table: Table, columns: np.ndarray, cells: np.ndarray, low: np.ndarray, high: np.ndarray
) -> list[str]:
    found = []
    for k, j in enumerate(columns):
        if min(cells[0, k, k], cells[3, k, k]) == 1:
            value = high[j] if cells[3, k, k] == 1 else low[j]
            row = name_row(table.rows, int((table.values[:, j] == value).argmax()))
            found.append(f"column {quoted(table.names[j])} has a single {value:g} ({row})")
    if not found:
        return []
    return [
        f"One row says little about a column's edges, and {listed(found)}. "
        "Check that row, or leave the column out with --exclude."
    ]


def _copies(table: Table, columns: np.ndarray, cells: np.ndarray) -> list[str]:
    agree, differ = cells[0] + cells[3], cells[1] + cells[2]
    identical = _pairs(table, columns, (differ == 0) & (cells[0] > 0) & (cells[3] > 0))
    opposite = _pairs(table, columns, (agree == 0) & (cells[1] > 0) & (cells[2] > 0))
    # A column with more levels is scaled to [0, 1], where its opposite is 1 − x.
    earlier: dict[int, str] = {}
    for j in np.setdiff1d(np.arange(table.num_nodes), columns):
        column, name = np.ascontiguousarray(table.values[:, j]), table.names[j]
        rising, falling = column - np.nanmin(column), np.nanmax(column) - column
        same, mirrored = (hash(np.nan_to_num(x, nan=-1).tobytes()) for x in (rising, falling))
        if same in earlier:
            identical.append((earlier[same], name))
        elif mirrored in earlier:
            opposite.append((earlier[mirrored], name))
        earlier.setdefault(same, name)
    return [
        f"The columns are {word} in {counted(len(pairs), 'pair')}: {_pair_list(pairs)}. The data "
        "set no bound on such an edge. Leave one of each pair out with --exclude."
        for word, pairs in (("identical", identical), ("opposite", opposite))
        if pairs
    ]


def _empty_cell_notice(table: Table, columns: np.ndarray, cells: np.ndarray) -> list[str]:
    pairs = _pairs(table, columns, _has_empty_cell(cells))
    if not pairs:
        return []
    return [
        f"The 2 × 2 table has an empty cell in {counted(len(pairs), 'pair')} of columns: "
        f"{_pair_list(pairs)}. Such an edge has no finite maximum-likelihood estimate, so its "
        "size rests on a prior or a penalty."
    ]
