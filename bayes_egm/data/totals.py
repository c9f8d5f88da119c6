"""Each row's total over a file's counts, which can serve as its exposure."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_egm.data.cells import Column
from bayes_egm.data.framing import Hints
from bayes_egm.data.phrases import counted, listed, quoted
from bayes_egm.data.screening import is_identifier
from bayes_egm.data.sources import load
from bayes_egm.data.table import Table, with_notices
from bayes_egm.errors import InputError

#: What ``--exposure`` calls it, unless the file has a column of this name.
TOTAL = "total"


def with_totals(table: Table, others: Sequence[Column]) -> tuple[Table, Column]:
    """The table with a notice, and the column. ``others`` are those that play no other part."""
    columns = {
        name: values
        for name, values in zip(table.names, table.values.T, strict=True)
        if name not in table.coding and table.kinds.get(name, "count") == "count"
    }
    columns |= {
        c.title: c.numbers
        for c in others
        if not (c.is_text.any() or c.labels or is_identifier(c, True, False))
    }
    counts = {n: x for n, x in columns.items() if not ((x < 0) | (np.floor(x) < x)).any()}
    if not counts:
        raise InputError("--exposure total needs counts, and no column holds any. Name a column.")
    totals = np.nansum([*counts.values()], axis=0)
    beyond = [quoted(name) for name in counts if name not in table.names]
    notice = f"Each row's total is over {counted(len(counts), 'column')} of counts" + (
        f", of which these are not modelled: {listed(beyond)}." if beyond else "."
    )
    # A row with nothing in it says nothing, and is dropped as one with no exposure is.
    frame = pd.DataFrame({TOTAL: np.where(totals > 0, totals, np.nan), "row": range(len(totals))})
    return with_notices(table, [notice]), load(frame, Hints()).columns[0]
