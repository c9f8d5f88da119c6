"""Making a table ready for a family, which a run and a fit do alike."""

from collections.abc import Callable
from dataclasses import replace

from bayes_egm.data import Table, check_network
from bayes_egm.data.network import refuse_unusable, usable_rows
from bayes_egm.data.table import with_notices
from bayes_egm.model import Family, StateSpace
from bayes_egm.terms.assumptions import OF_COLUMNS, OF_ROWS, examined, require_known
from bayes_egm.terms.independence import with_nested_levels
from bayes_egm.terms.lags import with_lags
from bayes_egm.terms.regressors import settled, under
from bayes_egm.terms.traits import one_trait_hint


def prepare(
    table: Table,
    family_of: Callable[[Table], Family | None],
    missing: str,
    is_whole: Callable[[], bool] = lambda: True,
) -> Table:
    """The usable rows, coded for their family, with the terms that they call for, and checked.

    A family's tables may depend on the table, so ``family_of`` builds it. None means no graph.
    Assumptions are checked only if the graph ``is_whole``: on all the columns, and on no others.
    """
    require_known(table.design.assume)
    table = settled(usable_rows(table, missing))
    if (family := family_of(table)) is None:
        return table

    def space_of(table: Table) -> StateSpace:
        return (family_of(table) or family).space(table.num_nodes)

    table, checked = family.prepare(table), is_whole()
    refuse_unusable(table)
    table = examined(table, OF_COLUMNS, space_of) if checked else table
    if table.design.series and not table.design.lags:
        table = settled(with_lags(table, family_of(table) or family))
    if table.design.min_total is not None:  # a family with no sum score is refused before its rows
        under(space_of(table), table.design)
    table = check_network(table)
    if checked:
        table = examined(with_nested_levels(table, space_of(table)), OF_ROWS, space_of)
        table = with_notices(table, one_trait_hint(table, space_of(table)))
    return replace(table, identifiers={})
