"""Each row's total over a file's counts, which can serve as its exposure."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from bayes_egm.data.cells import Column
from bayes_egm.data.framing import Hints
from bayes_egm.data.phrases import columns_named, counted, listed, quoted
from bayes_egm.data.screening import is_identifier
from bayes_egm.data.sources import load
from bayes_egm.data.table import Table, with_notices
from bayes_egm.errors import InputError

#: What ``--exposure`` calls it, unless the file has a column of this name.
TOTAL = "total"


def with_totals(table: Table, others: Sequence[Column], titles: list[str]) -> tuple[Table, Column]:
    """The table with a notice, and the column.

    ``others`` play no other part. ``titles`` are of all the columns that the user has not
    excluded, in the file's order.
    """
    empty = {c.title for c in others if np.isnan(c.numbers).all() and not c.is_text.any()}
    titles = [title for title in titles if title not in empty]
    columns = {
        name: values
        for name, values in zip(table.names, table.values.T, strict=True)
        if name not in table.coding and table.kinds.get(name, "count") == "count"
    }
    columns |= {
        c.title: c.numbers
        for c in others
        if c.title in titles and not (c.is_text.any() or c.labels or is_identifier(c, True, False))
    }
    counts = {n: x for n, x in columns.items() if not ((x < 0) | (np.floor(x) < x)).any()}
    if not counts:
        raise InputError("--exposure total needs counts, and no column holds any. Name a column.")
    runs = groupby(titles, lambda title: title in counts or title in table.names)
    blocks = [list(run) for inside, run in runs if inside]
    doubtful = [name for block in blocks if not {*block} & {*table.names} for name in block]
    doubtful += [
        name
        for name, values in counts.items()
        if name not in (*table.names, *doubtful) and _is_steady(values)
    ]
    if doubtful:
        raise InputError(
            f"--exposure total would add {columns_named(doubtful)}, which may be no counts: a "
            "measurement stands apart from the modelled columns, or varies too little. Leave such "
            "columns out with --exclude, or name a column that holds your own total."
        )
    totals = np.nansum([*counts.values()], axis=0)
    spans = [list(run) for inside, run in groupby(titles, counts.__contains__) if inside]
    named = [" to ".join(map(quoted, dict.fromkeys([span[0], span[-1]]))) for span in spans]
    notice = (
        f"Each row's total is over {counted(len(counts), 'column')} of counts: "
        f"{listed(named, len(named))}."
    )
    # A row with nothing in it says nothing, and is dropped as one with no exposure is.
    frame = pd.DataFrame({TOTAL: np.where(totals > 0, totals, np.nan), "row": range(len(totals))})
    return with_notices(table, [notice]), load(frame, Hints()).columns[0]


def _is_steady(values: np.ndarray) -> bool:
    """Like a year or an air pressure. Even a Poisson count has a variance as large as its mean."""
    seen = values[~np.isnan(values)]
    return bool(len(seen) > 1 and seen.var() < seen.mean() / 4)
