"""Rows that lack a covariate, which are kept where that cannot bias the network.

Such rows get the covariate's usual value and an indicator of their own, so its effect comes from
the other rows. What it does in these rows is not adjusted for. The other rows show how much that
would move the associations among the nodes and the other covariates.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data.design import missing_name
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.data.table import Table, with_notices

#: In standard errors: a 95% interval that is shifted so far still covers 94%.
_LARGEST_BIAS = 0.25
#: An indicator's effects need this many rows, and half as many clusters, or rows in each group.
_FEWEST = 20
_MOST_BINS = 8


def with_covariates_filled(table: Table, keep: bool) -> Table:
    """The table with no covariate missing. Without ``keep``, all such rows are dropped."""
    while wanting := [n for n in table.design.covariates if pd.isna(table.design.columns[n]).any()]:
        hints = {name: _objection(table, name) if keep else "" for name in wanting}
        if (name := next((n for n in wanting if hints[n] is not None), None)) is None:
            break
        missing, reason = (
            pd.isna(table.design.columns[name]),
            f"a missing value in column {quoted(name)}",
        )
        table = table.drop_rows(missing, reason, hints[name] or "")
    marks = np.ones((table.num_rows, 1))
    for name in wanting:
        design, column = table.design, pd.Series(table.design.columns[name])
        missing = column.isna().to_numpy(float)
        usual = column.mean() if column.dtype == float else column.mode().min()
        columns = design.columns | {name: column.fillna(usual).to_numpy(design.columns[name].dtype)}
        design = replace(design, columns=columns, filled=design.filled | {name: usual})
        # Covariates that are missing together share an indicator.
        if missing @ (missing - marks @ np.linalg.lstsq(marks, missing)[0]) > _FEWEST / 4:
            marks, columns[missing_name(name)] = np.column_stack([marks, missing]), missing
            design = replace(design, covariates=(*design.covariates, missing_name(name)))
        notice = (
            f"Kept {counted(int(missing.sum()), 'row')} without {quoted(name)}, at its usual value "
            "and with node terms of their own. By the other rows, that moves no association by as "
            f"much as {_LARGEST_BIAS} standard errors. Pass --missing drop to leave them out."
        )
        table = with_notices(replace(table, design=design), [notice])
    return table


def _objection(table: Table, name: str) -> str | None:
    """None if the rows can be kept, and else what to add to the notice that they were not."""
    design, missing = table.design, pd.isna(table.design.columns[name])
    parts = [design.columns[design.cluster]] if design.cluster else []
    enough = [len(set(own[missing])) for own in parts]
    enough += [] if table.groups is None else [*pd.Series(missing).groupby(table.groups).sum()]
    varies = pd.DataFrame(table.values[missing]).nunique().min() > 1
    if (
        not _FEWEST <= missing.sum() < table.num_rows / 2
        or min(enough, default=_FEWEST) < _FEWEST / 2
        or not varies
    ):
        return ""
    others = {
        own: design.columns[own] for own in design.moderators + design.covariates if own != name
    }
    frame = pd.DataFrame(table.values).join(pd.DataFrame(others))[~missing]
    nominal = [at for at, node in enumerate(table.names) if table.kinds.get(node) == "nominal"]
    frame = pd.get_dummies(frame.astype(dict.fromkeys(nominal, "category")), drop_first=True).rank()
    scores = ((frame - frame.mean()) / frame.std()).fillna(0).to_numpy()
    column = pd.Series(design.columns[name][~missing])
    bins = pd.qcut(column, _MOST_BINS, duplicates="drop") if column.dtype == float else column
    basis = pd.get_dummies(bins, dtype=float).assign(line=column.rank(pct=True)).to_numpy()
    left = scores - basis @ np.linalg.lstsq(basis, scores)[0]
    bias = missing.mean() * abs(_partial(scores) - _partial(left)).max() * table.num_rows**0.5
    if bias < _LARGEST_BIAS:
        return None
    return f" To keep them would have moved an association by about {bias:.1f} standard errors."


def _partial(values: np.ndarray) -> np.ndarray:
    precision = np.linalg.inv(values.T @ values + np.eye(values.shape[1]))
    return precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
