"""The row before as a covariate, in the scores that a family gives its nodes."""

import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.design import NO_END
from bayes_egm.data.design_checks import settled
from bayes_egm.data.series import paired
from bayes_egm.model.family import Family


def with_lags(table: Table, family: Family) -> Table:
    """A series that ``family`` has prepared, as the rows that follow another. Else the table."""
    if not table.design.series or table.design.lags:
        return table
    space, lags = family.space(table.num_nodes), {}
    space.node_codes(table.values, table.names)  # a row that is only ever the one before counts too
    for node, (name, inside) in enumerate(zip(table.names, space.possible, strict=True)):
        scores = space.node_scores[node, inside, 0]
        scores = scores / space.loadings[node, 0, 0] if space.kinds else scores
        own = np.array([space.values[node, inside], scores])
        if space.of_kind("count")[node]:
            own = np.column_stack([own, [NO_END, scores[-1]]])
        lags[name] = (
            own[:, :0].tolist() if space.of_kind("continuous", "nominal")[node] else own.tolist()
        )
    return settled(paired(table, lags, family.prepare))
