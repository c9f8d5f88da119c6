"""Making a table ready for a family, which a run and a fit do alike."""

from collections.abc import Callable

from bayes_egm.data import Table, check_network
from bayes_egm.data.network import usable_rows
from bayes_egm.model import Family
from bayes_egm.terms.lags import with_lags
from bayes_egm.terms.regressors import settled, under


def prepare(table: Table, family_of: Callable[[Table], Family | None], missing: str) -> Table:
    """The usable rows, coded for their family, with their terms, and checked as a network.

    A family's tables may depend on the table, so ``family_of`` builds it. None means no graph.
    """
    table = settled(usable_rows(table, missing))
    if (family := family_of(table)) is None:
        return table
    table = family.prepare(table)
    if table.design.series and not table.design.lags:
        table = settled(with_lags(table, family_of(table) or family))
    if table.design.min_total is not None:  # a family with no sum score is refused before its rows
        under((family_of(table) or family).space(table.num_nodes), table.design)
    return check_network(table)
