"""The one way in for data."""

import inspect
import math
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import partial
from numbers import Real
from typing import Any

import pandas as pd

from bayes_egm.data.choice import Choice, declared, find_columns
from bayes_egm.data.coding import Coding, threshold_of
from bayes_egm.data.columns import Rules, label_key, without_missing
from bayes_egm.data.design import DRAWN, PARTS, Design
from bayes_egm.data.design_columns import named_columns, with_design, without_design_gaps
from bayes_egm.data.framing import Hints
from bayes_egm.data.nodes.recoding import reversed_scales
from bayes_egm.data.phrases import columns_named, did_you_mean, quoted
from bayes_egm.data.request import requested, settings
from bayes_egm.data.screening import repeated_identifier
from bayes_egm.data.series import counters, refuse_unused_stamps
from bayes_egm.data.sheet_coding import code_sheet, with_groups
from bayes_egm.data.sources import File, load
from bayes_egm.data.table import Table, with_notices
from bayes_egm.data.totals import TOTAL, with_totals
from bayes_egm.data.turning import refuse_unturned
from bayes_egm.errors import InputError
from bayes_egm.options import Items, split_list
from bayes_egm.study import Study, takes_study


@takes_study
def read_table(
    source: Any,
    *,
    columns: Items | None = None,
    exclude: Items | None = None,
    missing_codes: Items | None = None,
    threshold: float | None = None,
    order: Items | Iterable[Items] | None = None,
    encoding: str = "utf-8-sig",
    header: bool | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    real_values: Items | None = None,
    tick_boxes: bool = False,
    skip_rows: int = 0,
    **study: Any,
) -> Table:
    """Read a file, a DataFrame or an array as a table of numbers.

    Numbers stay as they are; yes/no, y/n and true/false become 1/0; ordered labels become
    0, 1, 2 and so on. Text and ID columns are skipped with a notice. Each list may also be one
    comma-separated string. A `Table` takes only the study, which names columns
    that are then not modelled, and gives types. With any of the types given, even as
    `nominal=()`, columns of unordered labels are read as nominal and not skipped.

    Args:
        source: the path of a text, Excel, Parquet, SPSS, Stata or .npy file, or the data.
        columns: the columns to model, in this order. By default, all that can be modelled.
        exclude: columns to leave out.
        missing_codes: numbers or labels that mean a missing answer.
        threshold: values of at least this become 1, and the rest 0. Yes/no columns stay as such.
        order: labels from lowest to highest, or one such list for each scale in the table.
        encoding: of a text file.
        header: whether the first row of a file holds names. By default it is worked out.
        separator: between the cells of a text file. By default it is worked out.
        sheet: the name, or the position from 0, of a worksheet. By default, the first.
        real_values: values that are answers, though they look like codes for missing ones.
        tick_boxes: read a column that holds one mark and blanks as 1 and 0.
        skip_rows: further header rows under the names. Qualtrics' are found without it.
        study: the fields of `Study`, such as `covariates`, `group` and `keep`.

    Raises:
        InputError: naming the column, the row and the remedy.
    """
    for name in study.keys() - {option.name for option in fields(Study)}:
        known = list(inspect.signature(read_table).parameters)
        raise TypeError(f"There is no keyword {name!r}.{did_you_mean(name, known)}")
    asked = Study(**study)
    if isinstance(source, Table):
        reading = columns, exclude, missing_codes, threshold, order, real_values
        if tick_boxes or any(option is not None for option in reading):
            raise InputError(
                "This table was read already, so its columns and their coding are settled. Give "
                "those options where the file is read, or call the table's `select_columns`."
            )
        return _restudied(source, asked)
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InputError(f"The threshold is {threshold!r}. Give --threshold a finite number.")
    rules = Rules(
        split_list(missing_codes), _orders(order), threshold, split_list(real_values), tick_boxes
    )
    choice = Choice(columns, exclude, asked)
    answers = frozenset(label_key(label) for row in (rules.missing, *rules.orders) for label in row)
    if not isinstance(source, File):
        source = File(source, encoding, header, separator, sheet, skip_rows, asked.transpose)
    loaded = load(source, Hints(answers, keeps_empty=tick_boxes), choice.positions, choice.named)
    if source.transpose is None:
        refuse_unturned(loaded)
    modelled = [column for column in loaded.columns if column.position in choice.modelled]
    design, kinds = choice.design, choice.kinds or {}
    cells = {column.title: column for column in loaded.columns}
    nodes, unit = replace(loaded, columns=modelled), cells[design.unit] if design.unit else None
    table = code_sheet(nodes, rules, columns is not None, choice.kinds, unit)
    taken = {*table.names, choice.group, *named_columns(design)}
    others = [without_missing(c, rules) for c in loaded.columns if c.title not in taken]
    found = {
        c.title: repeated_identifier(c, c.position not in choice.modelled or bool(design.series))
        for c in others
    }
    table = replace(table, identifiers={name: x for name, x in found.items() if x is not None})
    if design.exposure == TOTAL and TOTAL not in cells:
        present = sorted(loaded.columns, key=lambda column: column.position)
        titles = [column.title for column in present if column.position not in choice.excluded]
        table, cells[TOTAL] = with_totals(table, others, titles)
    for name in kinds.keys() & named_columns(design):  # a covariate's numbers may be codes too
        cells[name] = replace(cells[name], is_categorical=kinds[name] == "nominal")
    own = {name: cells[name] for name in named_columns(design)}
    if design.series and columns is None:  # a row with nothing but its own number has no answers
        idle = counters(with_design(table, replace(design, repeats="first"), own, rules))
        notice = f"Skipped {columns_named(idle)}, as a mere count of prompts, days or people."
        table = with_notices(_without(table, idle), [notice] * bool(idle))
    table = with_design(table, design, own, rules)
    if design.series and not design.time:
        refuse_unused_stamps(table, loaded.columns, choice.excluded)
    if choice.group is not None:
        table = with_groups(table, cells[choice.group], rules)
    return without_design_gaps(_reversed(table, asked))


def _reversed(table: Table, study: Study) -> Table:
    names = find_columns(table.names, study.reverse, "--reverse")
    if cut := [name for name in names if threshold_of(table.coding.get(name, {})) is not None]:
        raise InputError(
            f"--reverse and --threshold both act on {columns_named(cut)}, and the result depends "
            "on which comes first. Reverse the answers in the file, or model them as ordinal."
        )
    return reversed_scales(table, list(dict.fromkeys(names))) if names else table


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


def _restudied(table: Table, study: Study) -> Table:
    """The table with more of a study, whose columns are taken from among its nodes."""
    if study.transpose:
        raise InputError("This table was read already. Give `transpose` to `read_table` itself.")
    if {*PARTS, "keep"} - {"traits"} & study.given.keys():
        table = _redesigned(table, study)
    if further := settings(study, partial(_find_kept, [*table.other_columns, study.group or ""])):
        table = replace(table, design=replace(table.design, **further))
    if study.group is not None and (table.groups is None or study.group != table.group_column):
        names = _find_kept(table.names, [study.group], "--group")
        column = load(_written(table)[names], Hints()).columns[0]
        table = with_groups(_without(table, names), column, Rules())
    kinds = declared(study, partial(_find_kept, table.names))
    return _reversed(replace(table, kinds=table.kinds | kinds) if kinds else table, study)


def _find_kept(names: Iterable[str], wanted: Items | None, flag: str) -> list[str]:
    try:
        return find_columns(list(names), wanted, flag)
    except InputError as error:
        raise InputError(
            f"{error} A table holds only the columns that it read as nodes, so name any others "
            "to `read_table` itself."
        ) from None


def _written(table: Table) -> pd.DataFrame:
    return Coding(table.names, table.coding).write(table.values, separator=None)


def _without(table: Table, names: list[str]) -> Table:
    return table.select_columns([name for name in table.names if name not in names])


def _redesigned(table: Table, study: Study) -> Table:
    old = table.design
    if old.series:  # rows may have been dropped since, and the breaks that they left would be lost
        raise InputError(
            "This table is a series already, and its design cannot be added to. Give the whole "
            "design to `read_table` at once."
        )
    frame = _written(table)
    for name, values in old.columns.items():
        frame[name] = pd.Categorical(values) if values.dtype == object else values
    study = Study(**{part: getattr(old, part) for part in PARTS} | study.given)
    design = requested(study, partial(_find_kept, list(frame)))
    if design.series and design.time is None and table.dropped:
        raise InputError(
            "This table has lost rows, and without a time nothing shows where. Give `day` and "
            "`subject` to `read_table` itself."
        )
    moderators = tuple(dict.fromkeys(old.moderators + design.moderators))
    covariates = dict.fromkeys(c for c in old.covariates + design.covariates if c not in moderators)
    keep = tuple(dict.fromkeys(old.keep + design.keep))
    design = replace(design, covariates=tuple(covariates), moderators=moderators, keep=keep)
    design = replace(design, assume=old.assume, references=old.references)
    names = named_columns(design)
    cells = (
        {c.title: c for c in load(frame[[n for n in names if n in frame]], Hints()).columns}
        if {*names} & {*frame}
        else {}
    )
    if design.exposure == TOTAL and TOTAL not in cells:
        table = _without(table, names)
        table, cells[TOTAL] = with_totals(table, [], list(table.names))
    nodes = replace(_without(table, names), design=Design())
    table = with_design(nodes, design, cells, Rules())
    if DRAWN in old.columns and (old.strata, old.cluster) == (design.strata, design.cluster):
        table.design.columns[DRAWN] = old.columns[DRAWN]
    return without_design_gaps(table)
