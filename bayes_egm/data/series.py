"""Repeated measures: which row follows which, and the row before as covariates."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data.cells import NO_TEXT, Column
from bayes_egm.data.columns import merged_labels
from bayes_egm.data.design import MOMENT, NO_END, Design, lag_name
from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

#: A lag for each node: ``Design.lags``, by the node's name.
Lags = Mapping[str, list[list[float]]]
_EARLIEST_DATE = 19_000_000


def times(column: Column, rows: pd.Index) -> np.ndarray:
    """Whole numbers, or the days of dates that are written as 2024-05-31 or 20240531."""
    numbers, is_text = column.numbers, column.texts != NO_TEXT
    if (
        is_text.any()
        or _EARLIEST_DATE < np.fmin.reduce(numbers, initial=np.inf) < 2 * _EARLIEST_DATE
    ):
        labels = pd.Series(merged_labels(column), dtype="string")
        local = labels.str.replace(r"(?<=:\d\d)(Z|[+-]\d\d:?\d\d)$", "", regex=True)
        dates = pd.to_datetime(local.where(local.str.len() >= 8), format="ISO8601", errors="coerce")
        if dates.notna().any() and (is_text.any() or dates.count() == labels.count()):
            numbers = ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float)
            is_text = labels.notna().to_numpy()
    wrong = (is_text & np.isnan(numbers)) | np.isinf(numbers) | (np.floor(numbers) < numbers)
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(
            f"Column {quoted(column.title)} has {quoted(merged_labels(column)[at])} in "
            f"{name_row(rows, at)}, but --time needs whole numbers that rise by 1 from one prompt "
            "to the next, or dates such as 2024-05-31. Number the prompts, or leave --time out if "
            "the rows are in order and none is skipped."
        )
    return numbers


def with_moments(design: Design, rows: pd.Index) -> Design:
    """The design with its rows numbered. Rows that are dropped later then leave a break."""
    if not design.series:
        return design
    keys = pd.DataFrame({name: design.columns[name] for name in design.series})
    if design.time is None:
        keys = keys.ffill()
        order = (
            np.argsort(pd.factorize(keys[design.subject])[0], kind="stable")
            if design.subject
            else np.arange(len(keys))
        )
    else:
        _refuse_repeats(design, keys, rows)
        order = keys.sort_values(design.series).index.to_numpy()
    ordered = keys.iloc[order]
    wanted = ordered.shift()
    if design.time is not None:
        wanted[design.time] += 1
    moments = np.empty(len(keys))
    moments[order] = np.where(ordered.eq(wanted).all(axis=1), 1, 2).cumsum()
    return replace(design, columns=design.columns | {MOMENT: moments})


def _refuse_repeats(design: Design, keys: pd.DataFrame, rows: pd.Index) -> None:
    repeated = keys.duplicated() & keys.notna().all(axis=1)
    if repeated.any():
        second = int(repeated.argmax())
        first = int((keys == keys.iloc[second]).all(axis=1).argmax())
        unused = [f"--{part}" for part in ("subject", "day") if getattr(design, part) is None]
        hint = f" If the numbering starts again, say where with {' or '.join(unused)}."
        raise InputError(
            f"The time repeats: {name_row(rows, first)} and {name_row(rows, second)} have the same "
            f"{listed([quoted(name) for name in design.series])}. Delete or renumber one of "
            f"them.{hint * bool(unused)}"
        )


def paired(
    table: Table, lags: Lags, prepare: Callable[[Table], Table] = lambda table: table
) -> Table:
    """The rows that follow a complete row, with its values as covariates.

    ``prepare`` codes those rows again, since they may lack a category that the others have.
    """
    moments = table.design.columns[MOMENT]
    earlier = pd.Index(moments).get_indexer(moments - 1)
    follows = earlier >= 0
    usable = follows & ~np.isnan(table.values[earlier]).any(axis=1)
    if not usable.any() and table.design.lags:
        raise InputError(
            "None of the new rows follows a complete row, and the model needs the row before. Add "
            f"it, with its {listed([quoted(name) for name in table.design.series])}."
        )
    if not usable.any():
        same = listed([quoted(name) for name in table.design.series if name != table.design.time])
        rule = [f"the same {same}"] * bool(same) + ["a time that is 1 less"] * bool(
            table.design.time
        )
        raise InputError(
            f"No row follows a complete row that has {listed(rule)}, so there is nothing to learn "
            "about time. Number the prompts 1, 2, 3 and so on. For rows that only belong together, "
            "use --cluster."
        )
    before, later = table.values[earlier[usable]], table.select_rows(usable)
    coded, columns, tables = prepare(later), {}, {}
    shifts = np.nan_to_num(np.fmax.reduce(coded.values - later.values, axis=0))
    for name, column, shift in zip(table.names, before.T, shifts, strict=True):
        values, scores = lags[name]
        is_count = NO_END in values
        wrong = (column < 0) | (column % 1 > 0) if is_count else ~np.isin(column, values or column)
        if wrong.any():
            raise InputError(
                f"Column {quoted(name)} has {number_text(column[wrong][0])} in "
                f"{name_row(table.rows, int(earlier[usable][wrong.argmax()]))}, which the model "
                "does not allow. Correct it, or name it with --missing-codes."
            )
        columns[lag_name(name)] = column + shift
        tables[lag_name(name)] = [[value + shift for value in values], scores]
        if table.kinds.get(name) == "nominal" or lag_name(name) in table.design.levels:
            labels = {code: label for label, code in reversed(table.coding[name].items())}
            columns[lag_name(name)] = np.array([labels[code] for code in column], object)
            tables[lag_name(name)] = [[], []]
    notice = (
        f"Of {counted(table.num_rows, 'row')}, {usable.sum():,} follow another and are modelled "
        "given it. The rest serve at most as the row before."
    )
    if lost := int((follows & ~usable).sum()):
        notice += f" That includes {counted(lost, 'row')} after a row with a gap."
    design = replace(coded.design, columns=coded.design.columns | columns, lags=tables)
    return with_notices(replace(coded, design=design), [notice])
