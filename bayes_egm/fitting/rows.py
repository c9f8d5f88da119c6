"""Reading the rows to fit."""

from typing import Any

import numpy as np

from bayes_egm.data import Table, check_network, read_table
from bayes_egm.data.network import usable_rows
from bayes_egm.data.phrases import counted
from bayes_egm.data.table import with_notices
from bayes_egm.errors import InputError
from bayes_egm.families.family import Family


def training_rows(data: Any, missing: str) -> Table:
    """The rows to fit, with a notice that says what became of the incomplete ones."""
    table = read_table(data)
    if table.groups is not None:
        raise InputError(
            "fit estimates one network, and the data have groups. Fit each group's rows in turn, "
            "or leave the grouping column out with --exclude in place of --group."
        )
    table = usable_rows(table, missing)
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
