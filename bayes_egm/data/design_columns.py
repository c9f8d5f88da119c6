"""Reading the columns that a study design names, in a model's own rows and in later ones."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.cells import NO_TEXT, YES_NO, Column, parse_number
from bayes_egm.data.columns import (
    Rules,
    cell_labels,
    label_key,
    with_local_numbers,
    without_missing,
)
from bayes_egm.data.design import Design
from bayes_egm.data.phrases import columns_named, counted, listed, number_text, quoted
from bayes_egm.data.screening import is_identifier, may_name_people, suspect_code
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

#: A labelled covariate with more levels than this is more likely an ID or free text.
MOST_LEVELS = 50
_FEW_LEVELS = 10
_SINGLE = ("weights", "strata", "cluster")


def requested(options: Mapping[str, Any], find: Callable[[Any, str], list[str]]) -> Design:
    """The design that the options of ``read_table`` name, without its columns.

    ``find(option, flag)`` gives the titles of the columns that an option names.
    """
    least = options["min_total"]
    if least is not None and not (isinstance(least, Real) and math.isfinite(least)):
        raise InputError(f"--min-total is {least!r}. Give a number, such as 4.")
    single = {
        part: None if options[part] is None else find([options[part]], f"--{part}")[0]
        for part in _SINGLE
    }
    moderators, covariates = (
        dict.fromkeys(find(options[part], f"--{part}")) for part in ("moderators", "covariates")
    )
    design = Design(
        covariates=tuple(name for name in covariates if name not in moderators),
        moderators=tuple(moderators),
        min_total=None if least is None else float(least),
    )
    return replace(design, **single)  # type: ignore[arg-type]


def named_columns(design: Design) -> list[str]:
    names = (*design.predictors, *(getattr(design, part) for part in _SINGLE))
    return [name for name in dict.fromkeys(names) if name is not None]


def with_design(table: Table, design: Design, cells: Mapping[str, Column], rules: Rules) -> Table:
    """The table with the design's columns, which may still have gaps."""
    columns, notices = {}, []
    # A code for a missing answer, such as 9, is an ordinary number for a stratum.
    plain = Rules(orders=(rules.real,))
    for name, column in cells.items():
        if name in design.predictors:
            column = without_missing(column, replace(rules, orders=(*rules.orders, rules.real)))
            columns[name] = _covariate(column, table.rows)
            notices += _doubts(column, table.rows, rules)
        elif name != design.weights:
            columns[name] = _labels(without_missing(column, plain))
    if design.weights is not None:
        columns[design.weights] = _weights(
            without_missing(cells[design.weights], plain), table.rows
        )
    return with_notices(replace(table, design=replace(design, columns=columns)), notices)


def without_design_gaps(table: Table) -> Table:
    """The rows that have every column of the design, and a weight above zero."""
    for name in named_columns(table.design):
        gaps = pd.isna(table.design.columns[name])
        if gaps.all():
            raise InputError(f"Column {quoted(name)} is empty. Name another for the design.")
        table = table.drop_rows(gaps, f"a gap in column {quoted(name)}")
    if table.design.weights is None:
        return table
    if not (weights := table.design.columns[table.design.weights]).any():
        raise InputError(f"Every weight in column {quoted(table.design.weights)} is 0. Check it.")
    return table.drop_rows(weights == 0, "a weight of 0")


def for_new_rows(design: Design, cells: Mapping[str, Any], rows: pd.Index) -> Design:
    """A model's design with the covariates, and any weights, of new rows.

    ``cells`` holds each of their columns by name, as a ``Column`` or as ``Design.columns`` does.
    """
    if absent := [name for name in design.predictors if name not in cells]:
        raise InputError(
            f"The new rows lack {columns_named(absent)}, on which the model depends. Give every "
            "covariate and moderator for each row."
        )
    weights = design.weights if design.weights in cells else None
    columns = {}
    for name in (*design.predictors, *filter(None, [weights])):
        values = cells[name]
        if isinstance(values, Column):
            read = _weights if name == weights else lambda column, _: _labels(column)
            values = read(with_local_numbers(values, rows), rows)
        if (gaps := pd.isna(values)).any():
            raise InputError(
                f"Column {quoted(name)} of the new rows has a gap in "
                f"{name_row(rows, int(gaps.argmax()))}. Fill it in, or leave the row out."
            )
        positions, distinct = pd.factorize(values)
        known = [covariate_value(design, name, value) for value in distinct]
        columns[name] = np.array(known, object if name in design.levels else float)[positions]
    return replace(design, columns=columns, weights=weights, strata=None, cluster=None)


def covariate_value(design: Design, name: str, value: Any) -> str | float:
    """One of the covariate's levels, or a number."""
    text = str(value)
    if name not in design.levels:
        if math.isfinite(number := parse_number(text)):
            return number
        raise InputError(f"The covariate {quoted(name)} is a number, and got {quoted(text)}.")
    for level in design.levels[name]:
        if _level_key(level) == _level_key(text):
            return level
    raise InputError(
        f"The covariate {quoted(name)} had no level {quoted(text)} in the model's rows. Choose "
        f"among {listed([quoted(level) for level in design.levels[name]], most=12)}."
    )


def _level_key(label: str) -> str:
    key = label_key(label)
    return number_text(YES_NO[key]) if key in YES_NO else key


def _labels(column: Column) -> np.ndarray:
    """Each cell's label, or None. Spellings that differ only in case become the commonest."""
    positions, labels = cell_labels(column)
    counts = np.bincount(positions[positions >= 0], minlength=len(labels))
    usual = {label_key(labels[at]): labels[at] for at in np.argsort(counts, kind="stable")}
    return np.array([*(usual[label_key(label)] for label in labels), None], object)[positions]


def _numbers(column: Column, rows: pd.Index, kind: str) -> np.ndarray:
    wrong = (column.texts != NO_TEXT) | np.isinf(column.numbers)
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(
            f"Column {quoted(column.title)} has {quoted(_labels(column)[at])} in "
            f"{name_row(rows, at)}, and {kind} must be a finite number. Correct it, or empty the "
            "cell if it is missing."
        )
    return column.numbers


def _weights(column: Column, rows: pd.Index) -> np.ndarray:
    weights = _numbers(with_local_numbers(column, rows), rows, "a weight")
    if (negative := weights < 0).any():
        at = int(negative.argmax())
        raise InputError(
            f"Column {quoted(column.title)} has the negative weight {number_text(weights[at])} in "
            f"{name_row(rows, at)}. A weight says how many people a row stands for: correct it, "
            "or empty the cell if it is missing."
        )
    return weights


def _covariate(column: Column, rows: pd.Index) -> np.ndarray:
    column = with_local_numbers(column, rows)
    numbers = pd.unique(column.numbers[~np.isnan(column.numbers)])
    num_words, num_numbers = (column.texts != NO_TEXT).sum(), (~np.isnan(column.numbers)).sum()
    declared = column.categories or (len(numbers) and set(numbers) <= set(column.labels))
    # Words among mostly numbers are slips, unless both are levels, as in 0, 1, 2 and "3 or more".
    is_scale = num_words and len(numbers) <= _FEW_LEVELS and not (numbers % 1).any()
    if not (declared or is_scale or num_words > num_numbers):
        if may_name_people(column.name) and is_identifier(column, True, True):
            raise _identifier(column, len(numbers))
        return _numbers(column, rows, "a covariate whose other cells are numbers")
    labels = _labels(column)
    count = len(set(labels) - {None})
    if count > MOST_LEVELS or (count > _FEW_LEVELS and 2 * count > len(labels)):
        raise _identifier(column, count)
    return labels


def _identifier(column: Column, count: int) -> InputError:
    return InputError(
        f"The covariate {quoted(column.title)} looks like an ID: it has "
        f"{counted(count, 'distinct value')} in {counted(len(column.numbers), 'row')}. If rows "
        "that share a value belong together, pass it as --cluster. Otherwise leave it out, or "
        f"merge its labels into at most {MOST_LEVELS}."
    )


def _doubts(column: Column, rows: pd.Index, rules: Rules) -> list[str]:
    suspect = suspect_code(column, rows, False)
    if suspect and suspect.split()[0] not in map(label_key, rules.real):
        return [
            f"Read {suspect} as a covariate's value. If it marks a missing one, name it with "
            "--missing-codes."
        ]
    if is_identifier(column, True, True):
        return [
            f"The covariate {quoted(column.title)} counts up as an ID does, and was taken as a "
            "straight-line trend. If it names people or places, pass it as --cluster."
        ]
    return []
