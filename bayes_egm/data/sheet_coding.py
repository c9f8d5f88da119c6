"""From the cells of a sheet to a table of numbers, with its notices and groups."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data.apart import refuse_values_apart
from bayes_egm.data.cells import Column, Sheet, parse_number
from bayes_egm.data.choice import refuse_duplicates
from bayes_egm.data.columns import (
    MOST_NOMINAL_LEVELS,
    NotAVariable,
    Rules,
    Unordered,
    code_column,
    code_nominal,
    label_key,
    names_without_missing,
    without_missing,
    written,
)
from bayes_egm.data.numerals import respelled, with_local_numbers
from bayes_egm.data.phrases import columns_named, listed, quoted
from bayes_egm.data.screening import is_identifier, suspect_code
from bayes_egm.data.surveys import tick_marks, ticked
from bayes_egm.data.table import Table
from bayes_egm.errors import InputError

_MOST_SKIP_NOTICES = 8


def code_sheet(
    sheet: Sheet, rules: Rules, asked_for: bool, stated: dict[str, str] | None, unit: Column | None
) -> Table:
    """``stated`` holds the types that the user gave, and is None unless types are wanted.

    ``unit`` is the column that names each row's cluster or subject.
    """
    values = np.empty((len(sheet.columns), len(sheet.rows)))
    kept: list[Column] = []
    has_header = any(column.name for column in sheet.columns)
    coding, kinds, suspects, notices = {}, {}, [], list(sheet.notices)
    skipped: dict[str, list[str]] = {}
    for raw in sheet.columns:
        column, kind = without_missing(raw, rules), (stated or {}).get(raw.title)
        if rules.tick_boxes and not kind and (marks := tick_marks(raw)):
            values[len(kept)], coding[column.title] = ticked(raw, marks)
            kept.append(column)
            continue
        try:
            if len(sheet.columns) > 1 and not kind and is_identifier(column, has_header, asked_for):
                raise NotAVariable("holds row numbers or IDs")
            column = _with_numbers(column, kind, stated is not None, rules, sheet.rows)
            if stated is None:
                values[len(kept)], mapping = code_column(column, rules, sheet.rows)
            else:
                values[len(kept)], mapping, kind = _code_typed(raw, column, kind, rules, sheet.rows)
        except NotAVariable as error:
            reason = str(error)
            if tick_marks(raw):
                reason += "; if a blank means no, pass --tick-boxes"
            if asked_for:
                raise InputError(
                    f"Column {quoted(column.title)} cannot be modelled, so take it out of "
                    f"--columns: it {reason}."
                ) from None
            # Separators at the ends of rows make columns with neither a name nor a value.
            if column.name or reason != "is empty" or not has_header:
                skipped.setdefault(reason, []).append(_describe(column))
            continue
        kept.append(column)
        if mapping:
            coding[column.title] = mapping
        if kind:
            kinds[column.title] = kind
        if suspect := suspect_code(column, sheet.rows, rules.real, rules.threshold is not None):
            suspects.append(suspect)
        notices += respelled(raw, column.numbers)
    notices += _skip_notices(skipped)
    if not kept:
        remedy = notices or ["Check --columns and --exclude."]
        raise InputError(" ".join(["No column is left to model.", *remedy]))
    refuse_duplicates([(column.title, column.position) for column in kept])
    refuse_values_apart(kept, rules, sheet.rows, kinds, written(unit) if unit else None)
    unnamed = [column.title for column in kept if not column.name]
    if unnamed and has_header:
        notices.append(f"The header gives no name to {columns_named(unnamed)}, named by position.")
    if suspects:
        notices.append(
            f"Read {listed(suspects)} as data. If such a value marks a missing answer, name it "
            "with --missing-codes."
        )
    names = tuple(column.title for column in kept)
    rows_first = np.ascontiguousarray(values[: len(kept)].T)
    real = tuple(map(parse_number, rules.real))
    return Table(rows_first, names, coding, tuple(notices), sheet.rows, None, real, kinds=kinds)


def _with_numbers(
    column: Column, kind: str | None, is_mixed: bool, rules: Rules, rows: pd.Index
) -> Column:
    """Amounts with a unit are numbers where they would otherwise be taken for labels."""
    words = {*map(label_key, column.words().values())}
    if kind == "nominal" or words & {label_key(x) for order in rules.orders for x in order}:
        return column
    repeat = len(words) <= min(MOST_NOMINAL_LEVELS, len(rows) / 2)
    units = bool(kind) or (is_mixed and repeat and not column.is_categorical)
    return with_local_numbers(column, rows, units)


def _code_typed(
    raw: Column, column: Column, kind: str | None, rules: Rules, rows: pd.Index
) -> tuple[np.ndarray, dict[str, float], str | None]:
    """``code_column`` in a table of mixed types, and the column's type if that is now known."""
    is_unordered = raw.is_categorical and raw.categories == () and not (raw.labels or rules.orders)
    if is_unordered and not kind and len(set(column.numbers[~np.isnan(column.numbers)])) > 2:
        kind = "nominal"
    if kind == "nominal" and (column.labels or column.is_text.any()):
        return *code_nominal(names_without_missing(raw, rules)), kind
    if kind:  # the user's word goes before a threshold, and before an order of other columns
        rules = replace(rules, threshold=None, orders=rules.orders * (kind == "ordinal"))
    if kind in ("continuous", "count") or (kind == "nominal" and column.categories is None):
        column = replace(column, labels={}, categories=())
    try:
        return *code_column(column, rules, rows), kind
    except InputError as error:
        if kind or not column.is_text.any():
            raise
        raise InputError(f"{error} If its values are categories, name it with --nominal.") from None
    except NotAVariable as error:
        if kind:
            raise InputError(
                f"Column {quoted(raw.title)} was given the type {kind}, but it {error}."
            ) from None
        if not isinstance(error, Unordered):
            raise
    values, coding = code_nominal(names_without_missing(raw, rules))
    return values, coding, "nominal" if len(coding) > 2 else "binary"


def _describe(column: Column) -> str:
    return quoted(column.name) if column.name else f"{column.position + 1} (unnamed)"


def _skip_notices(skipped: dict[str, list[str]]) -> list[str]:
    groups = list(skipped.items())
    if len(groups) > _MOST_SKIP_NOTICES:
        rest = [name for _, names in groups[_MOST_SKIP_NOTICES - 1 :] for name in names]
        groups[_MOST_SKIP_NOTICES - 1 :] = [("holds text, IDs or nothing", rest)]
    return [
        f"Skipped column {names[0]}: it {reason}."
        if len(names) == 1
        else f"Skipped columns {listed(names, most=12)}: each {reason}."
        for reason, names in groups
    ]


def with_groups(table: Table, column: Column, rules: Rules) -> Table:
    words = set(column.words().values())
    column = names_without_missing(column, rules)
    lost = sorted(words - set(column.words().values()) - set(rules.missing))
    groups = written(column)
    if pd.isna(groups).all():
        raise InputError(f"Column {quoted(column.title)} is empty. Name another with --group.")
    hint = "".join(f" If {quoted(x)} is a group, pass --real-values {quoted(x)}." for x in lost[:1])
    table = replace(table, groups=groups, group_column=column.title)
    return table.drop_rows(pd.isna(groups), f"no group in column {quoted(column.title)}", hint)
