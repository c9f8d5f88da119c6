"""The one way in for data."""

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

from bayes_egm.data.choice import Choice
from bayes_egm.data.columns import Rules, label_key, without_missing
from bayes_egm.data.design_columns import with_design, without_design_gaps
from bayes_egm.data.framing import Hints
from bayes_egm.data.phrases import quoted
from bayes_egm.data.redesign import restudied
from bayes_egm.data.screening import repeated_identifier
from bayes_egm.data.sheet_coding import code_sheet, with_groups
from bayes_egm.data.sources import load
from bayes_egm.data.surveys import without_extra_headers
from bayes_egm.data.table import Table, with_notices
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
    comma-separated string. A `Table` is returned as it is, but for the study. That names columns
    which are then not modelled, and gives types. With any of the types given, even as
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
    asked = Study(**study)
    if isinstance(source, Table):
        return restudied(source, asked)
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InputError(f"The threshold is {threshold!r}. Give --threshold a finite number.")
    rules = Rules(
        split_list(missing_codes), _orders(order), threshold, split_list(real_values), tick_boxes
    )
    choice = Choice(columns, exclude, asked)
    answers = frozenset(label_key(label) for row in (rules.missing, *rules.orders) for label in row)
    hints = Hints(header, answers, keeps_empty=tick_boxes)
    loaded = load(source, hints, choice.positions, encoding, separator, sheet)
    loaded = without_extra_headers(loaded, skip_rows, choice.named)
    modelled = [column for column in loaded.columns if column.position in choice.modelled]
    table = code_sheet(replace(loaded, columns=modelled), rules, columns is not None, choice.kinds)
    design = choice.design
    if design.cluster is None and design.subject is None:
        others = [c for c in loaded.columns if c.position not in choice.grouping]
        repeats = (
            repeated_identifier(without_missing(c, rules))
            for c in others
            if c.title not in (*table.names, design.strata, *design.series, *design.keep)
        )
        table = with_notices(table, list(filter(None, repeats)))
    cells = {c.title: c for c in loaded.columns if c.position in choice.describing}
    for name in cells.keys() & (choice.kinds or {}):  # a covariate's numbers may be codes too
        cells[name] = replace(cells[name], is_categorical=(choice.kinds or {})[name] == "nominal")
    table = with_design(table, design, cells, rules)
    for column in loaded.columns:
        if column.position in choice.grouping:
            table = with_groups(table, column, rules)
    return without_design_gaps(table)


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
