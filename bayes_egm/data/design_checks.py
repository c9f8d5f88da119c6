"""Refusing a design that cannot be estimated from the rows that a model gets."""

import numpy as np
import pandas as pd

from bayes_egm.data.design import Design
from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.data.table import Table, name_row
from bayes_egm.errors import InputError

#: Each distinct row of covariates has a normalizing constant, and Gibbs chains, of its own.
MOST_PATTERNS = 30_000
#: The share of a covariate's variance that the others must leave unexplained.
_LEAST_OWN_VARIANCE = 1e-6
_FEW_ROWS = 5


def check_regressors(table: Table, free: int) -> list[str]:
    """Refuse regressors that cannot be estimated. Those after the first ``free`` have a prior."""
    refuse_many_patterns(table.design)
    for label, part in ({None: table} | ({} if table.groups is None else table.by_group())).items():
        _refuse_collinear(part.design, free, label)
    return _rare_levels(table.design)


def _rare_levels(design: Design) -> list[str]:
    found = [
        f"{quoted(level)} in column {quoted(name)} ({counted(count, 'row')})"
        for name in design.levels
        if name not in design.factors
        for level, count in pd.Series(design.columns[name]).value_counts().items()
        if count < _FEW_ROWS
    ]
    return [
        f"Few rows have the level {listed(found)}, so little can be said of its effects. If it is "
        "a slip in the spelling, correct it; otherwise merge it with another. If it is the level "
        "that the others are set against, choose another with --reference."
    ] * bool(found)


def refuse_many_patterns(design: Design) -> None:
    if (count := np.unique(design.matrix(), axis=1).shape[1]) > MOST_PATTERNS:
        finest = max(design.predictors, key=lambda name: len(pd.unique(design.columns[name])))
        raise InputError(
            f"The covariates take {count:,} distinct combinations of values, each with a "
            f"normalizing constant of its own, and the limit is {MOST_PATTERNS:,}. Round "
            f"{quoted(finest)} more coarsely."
        )


def _refuse_collinear(design: Design, count: int, group: str | None) -> None:
    matrix, where = design.matrix(), "" if group is None else f" within group {quoted(group)}"
    matrix -= matrix.mean(axis=1, keepdims=True)
    products = matrix @ matrix.T / matrix.shape[1]
    for at, term in enumerate(design.regressors[:count]):
        slopes = np.linalg.solve(products[:at, :at], products[:at, at])
        if products[at, at] - slopes @ products[:at, at] > _LEAST_OWN_VARIANCE:
            continue
        others = [quoted(design.regressors[k].name) for k in np.flatnonzero(np.abs(slopes) > 1e-3)]
        cause = f"is collinear with {listed(others)}" if others else "is constant"
        merge = ", or merge its levels" * bool(term.level)
        which = "that node" if term.role == "lag" else quoted(term.column)
        raise InputError(
            f"The covariate {quoted(term.name)} {cause}{where}, so its effect cannot be told "
            f"apart. Leave {which} out{merge}."
        )


def refuse_below_cut_off(table: Table, greatest: np.ndarray) -> None:
    """Refuse a row that ``min_total`` would have kept out, were its gaps at their (p,) greatest."""
    least, gaps = table.design.min_total, np.isnan(table.values)
    if least is None:
        return
    totals = np.where(gaps, greatest, table.values).sum(axis=1)
    if (below := totals < least).any():
        at = int(below.argmax())
        raise InputError(
            f"--min-total is {number_text(least)}, but {counted(int(below.sum()), 'row')} could "
            f"not have been admitted: {name_row(table.rows, at)} sums to "
            f"{'at most ' * bool(gaps[at].any())}{number_text(totals[at])}. {_scale(greatest)} "
            "Give the cut-off on that scale, and model every column that counted towards it."
        )


def _scale(greatest: np.ndarray) -> str:
    return (
        "The total is of the model's codes, in which a binary or ordinal column starts at 0, and "
        f"it can reach {number_text(greatest.sum())}."
    )


def check_cut_off(table: Table) -> list[str]:
    """A notice if no row comes near ``min_total``. The table is in the family's coding."""
    if (least := table.design.min_total) is None:
        return []
    refuse_below_cut_off(table, greatest := np.nanmax(table.values, axis=0))
    lowest = np.fmin.reduce(table.values.sum(axis=1), initial=np.nan)
    if not lowest >= least + 1:
        return []
    return [
        f"--min-total is {number_text(least)}, but no complete row sums to less than "
        f"{number_text(lowest)}. Check the cut-off. {_scale(greatest)}"
    ]
