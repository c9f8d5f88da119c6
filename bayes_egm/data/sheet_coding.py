"""From the cells of a sheet to a table of numbers, with its notices and groups."""

from dataclasses import replace

import numpy as np

from bayes_egm.data.apart import refuse_values_apart
from bayes_egm.data.cells import Column, Sheet, parse_number
from bayes_egm.data.choice import refuse_duplicates
from bayes_egm.data.columns import (
    NotAVariable,
    Rules,
    cell_labels,
    code_column,
    label_key,
    names_without_missing,
    without_missing,
)
from bayes_egm.data.declared import code_typed
from bayes_egm.data.phrases import columns_named, counted, listed, quoted
from bayes_egm.data.screening import (
    is_identifier,
    suspect_code,
)
from bayes_egm.data.surveys import tick_marks, ticked
from bayes_egm.data.table import Table, name_row, without_rows
from bayes_egm.errors import InputError

_MOST_SKIP_NOTICES = 8


def code_sheet(sheet: Sheet, rules: Rules, asked_for: bool, stated: dict[str, str] | None) -> Table:
    """``stated`` holds the types that the user gave, and is None unless types are wanted."""
    values = np.empty((len(sheet.columns), len(sheet.rows)))
    kept: list[Column] = []
    has_header = any(column.name for column in sheet.columns)
    coding, kinds, suspects = {}, {}, []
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
            if stated is None:
                values[len(kept)], mapping = code_column(column, rules, sheet.rows)
            else:
                values[len(kept)], mapping, kind = code_typed(raw, kind, rules, sheet.rows)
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
        suspect = suspect_code(column, sheet.rows, rules.threshold is not None)
        if suspect and suspect.split()[0] not in map(label_key, rules.real):
            suspects.append(suspect)
    notices = sheet.notices + _skip_notices(skipped)
    if not kept:
        remedy = notices or ["Check --columns and --exclude."]
        raise InputError(" ".join(["No column is left to model.", *remedy]))
    refuse_duplicates([(column.title, column.position) for column in kept])
    refuse_values_apart(kept, rules, sheet.rows, kinds)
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
    return Table(
        rows_first,
        names,
        coding,
        tuple(notices),
        sheet.rows,
        None,
        tuple(map(parse_number, rules.real)),
        kinds=kinds,
    )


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
    positions, labels = cell_labels(column)
    groups = np.array([*labels, ""], dtype=object)[positions]
    table = replace(table, groups=groups, group_column=column.title)
    ungrouped = positions < 0
    if not ungrouped.any():
        return table
    if ungrouped.all():
        raise InputError(f"Column {quoted(column.title)} is empty. Name another with --group.")
    notice = (
        f"Dropped {counted(int(ungrouped.sum()), 'row')} with no group in column "
        f"{quoted(column.title)} (the first is {name_row(table.rows, int(ungrouped.argmax()))})."
    )
    if lost:
        notice += f" If {quoted(lost[0])} is a group, pass --real-values {quoted(lost[0])}."
    return without_rows(table, ungrouped, f"no group in column {quoted(column.title)}", notice)
