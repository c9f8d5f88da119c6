"""The one way in for data."""

import difflib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.apart import refuse_values_apart
from bayes_egm.data.cells import Column, Sheet, default_name, parse_number
from bayes_egm.data.coding import Coding, sheet_of
from bayes_egm.data.columns import (
    NotAVariable,
    Rules,
    cell_labels,
    code_column,
    label_key,
    names_without_missing,
    without_missing,
)
from bayes_egm.data.declared import TYPES, code_typed, declared
from bayes_egm.data.design import Design
from bayes_egm.data.design_columns import named_columns, requested, with_design, without_design_gaps
from bayes_egm.data.layout import Layout
from bayes_egm.data.network import refuse_too_wide
from bayes_egm.data.phrases import columns_named, counted, listed, quoted
from bayes_egm.data.screening import (
    is_identifier,
    may_name_people,
    repeated_identifier,
    suspect_code,
)
from bayes_egm.data.sources import load
from bayes_egm.data.surveys import tick_marks, ticked, without_extra_headers
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError
from bayes_egm.options import Items, split_list, tidy

_MOST_SKIP_NOTICES = 8


def read_table(
    source: Any,
    *,
    columns: Items | None = None,
    exclude: Items | None = None,
    missing_codes: Items | None = None,
    threshold: float | None = None,
    order: Items | Iterable[Items] | None = None,
    group: str | None = None,
    encoding: str = "utf-8-sig",
    header: bool | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    real_values: Items | None = None,
    tick_boxes: bool = False,
    skip_rows: int = 0,
    covariates: Items | None = None,
    moderators: Items | None = None,
    weights: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    min_total: float | None = None,
    time: str | None = None,
    day: str | None = None,
    subject: str | None = None,
    nominal: Items | None = None,
    continuous: Items | None = None,
    counts: Items | None = None,
    ordinal: Items | None = None,
) -> Table:
    """Read a file, a DataFrame or an array as a table of numbers.

    Numbers stay as they are; yes/no, y/n and true/false become 1/0; ordered labels become
    0, 1, 2 and so on. Text and ID columns are skipped with a notice. Each list may also be one
    comma-separated string. A `Table` is returned as it is, but for the arguments from
    `covariates` on. Those describe the study, in columns that are then not modelled, and give
    types. With any of the types given, even as `nominal=()`, columns of unordered labels are
    read as nominal and not skipped.

    Args:
        source: the path of a text, Excel, Parquet, SPSS, Stata or .npy file, or the data.
        columns: the columns to model, in this order. By default, all that can be modelled.
        exclude: columns to leave out.
        missing_codes: numbers or labels that mean a missing answer.
        threshold: values of at least this become 1, and the rest 0. Yes/no columns stay as such.
        order: labels from lowest to highest, or one such list for each scale in the table.
        group: the column that gives each row's group. It is not modelled.
        encoding: of a text file.
        header: whether the first row of a file holds names. By default it is worked out.
        separator: between the cells of a text file. By default it is worked out.
        sheet: the name, or the position from 0, of a worksheet. By default, the first.
        real_values: values that are answers, though they look like codes for missing ones.
        tick_boxes: read a column that holds one mark and blanks as 1 and 0.
        skip_rows: further header rows under the names. Qualtrics' are found without it.
        covariates: columns, of numbers or labels, that move each node's term.
        moderators: covariates that move the edges too.
        weights: the column of survey weights.
        strata: the column that gives each row's stratum.
        cluster: the column that gives each row's cluster, within its stratum.
        min_total: only rows whose codes sum to this or more could enter the sample.
        time: the column that numbers the prompts. The row before is then a covariate.
        day: the column that gives each row's day. No row follows one of another day.
        subject: the column that gives each row's person, who gets node terms of their own.
        nominal: columns of categories with no order, for the family ``mixed``.
        continuous: columns of measurements.
        counts: columns of counts.
        ordinal: columns of ordered categories, where they have more than 11.

    Raises:
        InputError: naming the column, the row and the remedy.
    """
    study = {
        "covariates": covariates,
        "moderators": moderators,
        "weights": weights,
        "strata": strata,
        "cluster": cluster,
        "min_total": min_total,
        "time": time,
        "day": day,
        "subject": subject,
    }
    types = dict(zip(TYPES, (nominal, continuous, counts, ordinal), strict=True))
    if isinstance(source, Table):
        return _retyped(_redesigned(source, study), types)
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InputError(f"The threshold is {threshold!r}. Give --threshold a finite number.")
    rules = Rules(
        split_list(missing_codes), _orders(order), threshold, split_list(real_values), tick_boxes
    )
    choice = _Choice(columns, exclude, None if group is None else tidy(str(group)), study | types)
    answers = frozenset(label_key(label) for row in (rules.missing, *rules.orders) for label in row)
    layout = Layout(header, answers, keeps_empty=tick_boxes)
    loaded = load(source, layout, choice.positions, encoding, separator, sheet)
    loaded = without_extra_headers(loaded, skip_rows, choice.named)
    modelled = [column for column in loaded.columns if column.position in choice.modelled]
    table = _code(replace(loaded, columns=modelled), rules, columns is not None, choice.kinds)
    if choice.design.cluster is None and choice.design.subject is None:
        others = [c for c in loaded.columns if c.position not in choice.grouping]
        repeats = (
            repeated_identifier(without_missing(c, rules))
            for c in others
            if c.title not in (*table.names, choice.design.strata, *choice.design.series)
        )
        table = with_notices(table, list(filter(None, repeats)))
    cells = {c.title: c for c in loaded.columns if c.position in choice.describing}
    for name in cells.keys() & (choice.kinds or {}):  # a covariate's numbers may be codes too
        cells[name] = replace(cells[name], is_categorical=(choice.kinds or {})[name] == "nominal")
    table = with_design(table, choice.design, cells, rules)
    for column in loaded.columns:
        if column.position in choice.grouping:
            table = _with_groups(table, column, rules)
    return without_design_gaps(table)


def _finder(where: dict[str, list[int]]) -> Callable[[Any, str], list[str]]:
    """From what a flag names to the titles of those columns."""
    titles = {j: title for title, places in where.items() for j in places}
    return lambda names, flag: [titles[j] for j in _find(names, where, flag)]


@contextmanager
def _among(names: Iterable[str]) -> Iterator[Callable[[Any, str], list[str]]]:
    """A ``_finder`` among the columns that a table has kept."""
    try:
        yield _finder({name: [j] for j, name in enumerate(names)})
    except InputError as error:
        raise InputError(
            f"{error} A table holds only the columns that it read as nodes, so name any others "
            "to `read_table` itself."
        ) from None


def _retyped(table: Table, types: Mapping[str, Any]) -> Table:
    with _among(table.names) as find:
        kinds = declared(types, find)
    return replace(table, kinds=table.kinds | kinds) if kinds else table


def _redesigned(table: Table, study: Mapping[str, Any]) -> Table:
    """The table with more of a design, whose columns are taken from among its nodes."""
    if all(option is None for option in study.values()):
        return table
    old = table.design
    if old.series:  # rows may have been dropped since, and the breaks that they left would be lost
        raise InputError(
            "This table is a series already, and its design cannot be added to. Give the whole "
            "design to `read_table` at once."
        )
    frame = Coding(table.names, table.coding).write(table.values, separator=None)
    for name, values in old.columns.items():
        frame[name] = pd.Categorical(values) if values.dtype == object else values
    study = {part: getattr(old, part) if new is None else new for part, new in study.items()}
    with _among(frame) as find:
        design = requested(study, find)
    if (
        design.series
        and design.time is None
        and any(n.startswith("Dropped") for n in table.notices)
    ):
        raise InputError(
            "This table has lost rows, and without a time nothing shows where. Give `day` and "
            "`subject` to `read_table` itself."
        )
    moderators = tuple(dict.fromkeys(old.moderators + design.moderators))
    covariates = dict.fromkeys(c for c in old.covariates + design.covariates if c not in moderators)
    design = replace(design, covariates=tuple(covariates), moderators=moderators)
    names = named_columns(design)
    cells = {c.title: c for c in sheet_of(frame[names]).columns} if names else {}
    nodes = table.select_columns([name for name in table.names if name not in names])
    nodes = replace(nodes, design=Design())
    return without_design_gaps(with_design(nodes, design, cells, Rules()))


def _orders(order: Any) -> tuple[tuple[str, ...], ...]:
    if order is None:
        return ()
    items = list(order) if isinstance(order, Iterable) and not isinstance(order, str) else order
    nested = isinstance(items, list) and any(isinstance(item, list | tuple) for item in items)
    orders = tuple(map(split_list, items if nested else [items]))
    for labels in orders:
        if len(labels) < 2 or len(set(map(label_key, labels))) < len(labels):
            raise InputError(
                f"The order is {quoted(','.join(labels))}. Give --order two or more different "
                "labels from lowest to highest, as in --order never,sometimes,often."
            )
    return orders


@dataclass
class _Choice:
    """Which columns the user wants. ``positions`` fills in where they stand."""

    columns: Items | None
    exclude: Items | None
    group: str | None
    study: Mapping[str, Any]
    design: Design = field(default_factory=Design)
    kinds: dict[str, str] | None = None
    describing: set[int] = field(default_factory=set)
    modelled: set[int] = field(default_factory=set)
    grouping: set[int] = field(default_factory=set)

    @property
    def named(self) -> set[int]:
        return self.grouping | self.describing | (set() if self.columns is None else self.modelled)

    def positions(self, names: list[str]) -> list[int]:
        """The columns to load. IDs are among them even if unwanted, to see whether they repeat."""
        titles = [name or default_name(j) for j, name in enumerate(names)]
        where: dict[str, list[int]] = {}
        for j, title in enumerate(titles):
            where.setdefault(title, []).append(j)
        grouping = _find([] if self.group is None else [self.group], where, "--group")
        self.design = requested(self.study, _finder(where))
        self.kinds = declared(self.study, _finder(where))
        describing = [j for name in named_columns(self.design) for j in where[name]]
        unwanted = {*grouping, *describing, *_find(self.exclude, where, "--exclude")}
        everything = range(len(names))
        chosen = everything if self.columns is None else _find(self.columns, where, "--columns")
        kept = [j for j in dict.fromkeys(chosen) if j not in unwanted]
        refuse_too_wide(len(kept))
        used = list(dict.fromkeys(kept + grouping + describing))
        _refuse_duplicates([(names[j], j) for j in used if names[j]])
        self.modelled, self.grouping, self.describing = set(kept), set(grouping), set(describing)
        ids = [j for j, name in enumerate(names) if may_name_people(name)]
        return list(dict.fromkeys(used + ids))


def _find(wanted: Items | None, where: dict[str, list[int]], flag: str) -> list[int]:
    whole = isinstance(wanted, str) and tidy(wanted) in where
    names = [tidy(str(wanted))] if whole else split_list(wanted)
    for name in names:
        if name not in where:
            close = [title for title in where if title.casefold() == name.casefold()]
            close = close or difflib.get_close_matches(name, list(where), n=1)
            hint = f"Did you mean {quoted(close[0])}? " if close else ""
            raise InputError(
                f"{flag} names {quoted(name)}, which is not a column. {hint}The columns are "
                f"{listed([quoted(title) for title in where], most=12)}."
            )
    return [j for name in names for j in where[name]]


def _refuse_duplicates(named: Sequence[tuple[str, int]]) -> None:
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            places = listed([str(j + 1) for other, j in named if other == name])
            raise InputError(
                f"Columns {places} share the name {quoted(name)}. Give each its own name, or "
                "leave them out with --exclude."
            )


def _code(sheet: Sheet, rules: Rules, asked_for: bool, stated: dict[str, str] | None) -> Table:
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
    _refuse_duplicates([(column.title, column.position) for column in kept])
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


def _with_groups(table: Table, column: Column, rules: Rules) -> Table:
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
    return with_notices(table.select_rows(~ungrouped), [notice])
