"""Reading the columns that a study design names, in a model's own rows and in later ones."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.cells import NO_TEXT, Column, parse_number
from bayes_egm.data.columns import (
    Rules,
    cell_labels,
    label_key,
    level_key,
    merged_labels,
    names_without_missing,
    with_local_numbers,
    without_missing,
)
from bayes_egm.data.design import SINGLE, Design
from bayes_egm.data.phrases import columns_named, counted, listed, number_text, quoted
from bayes_egm.data.screening import is_identifier, may_name_people, suspect_code
from bayes_egm.data.series import times, with_moments
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError
from bayes_egm.study import Study

#: A labelled covariate with more levels than this is more likely an ID or free text.
MOST_LEVELS = 50
_FEW_LEVELS = 10
_LONGEST_NUMBER = 2**53


def requested(study: Study, find: Callable[[Any, str], list[str]]) -> Design:
    """The study's design, without its columns. ``find(option, flag)`` gives their titles."""
    least = study.min_total
    if least is not None and not (isinstance(least, Real) and math.isfinite(least)):
        raise InputError(f"--min-total is {least!r}. Give a number, such as 4.")
    single = {part: find([x], f"--{part}")[0] for part, x in study.given.items() if part in SINGLE}
    moderators, covariates, keep = (
        tuple(dict.fromkeys(find(getattr(study, part), f"--{part}")))
        for part in ("moderators", "covariates", "keep")
    )
    design = Design(
        covariates=tuple(name for name in covariates if name not in moderators),
        moderators=moderators,
        min_total=None if least is None else float(least),
        keep=keep,
    )
    design = replace(design, **single)  # type: ignore[arg-type]
    if len(set(design.series)) < len(design.series) or design.subject in design.predictors:
        raise InputError(
            "--time, --day and --subject each need a column of their own, and the subject cannot "
            "be a covariate too. Name the column once."
        )
    if design.subject is not None and design.is_survey:
        raise InputError(
            "--subject allows for what a person's rows share, and cannot be joined with --weights, "
            "--strata or --cluster. Leave those out."
        )
    return design


def _needed_columns(design: Design) -> list[str]:
    names = (*design.moderators, *design.covariates, *(getattr(design, part) for part in SINGLE))
    return [name for name in dict.fromkeys(names) if name is not None]


def named_columns(design: Design) -> list[str]:
    return list(dict.fromkeys([*_needed_columns(design), *design.keep]))


def with_design(table: Table, design: Design, cells: Mapping[str, Column], rules: Rules) -> Table:
    """The table with the design's columns, which may still have gaps."""
    columns, notices = {}, []
    for name, column in cells.items():
        if name == design.time:
            columns[name] = times(without_missing(column, _for_numbering(rules)), table.rows)
        elif name in design.predictors:
            column = names_without_missing(column, rules)
            columns[name] = _covariate(column, table.rows)
            notices += _doubts(column, columns[name], table.rows, rules)
        elif name == design.weights:
            columns[name] = _weights(without_missing(column, rules), table.rows)
        elif name not in _needed_columns(design):
            column = with_local_numbers(names_without_missing(column, rules), table.rows)
            is_number = (column.texts == NO_TEXT).all()
            columns[name] = column.numbers if is_number else merged_labels(column)
            notices += _suspect_code(column, table.rows, rules, "a value")
        else:
            columns[name], doubts = _identifiers(column, rules)
            notices += doubts + _lone_subjects(columns[name]) * (name == design.subject)
    design = with_moments(replace(design, columns=columns), table.rows)
    return with_notices(replace(table, design=design), notices)


def without_design_gaps(table: Table) -> Table:
    """The rows that have every column of the design, and a weight above zero."""
    for name in _needed_columns(table.design):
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
    predictors = [name for name in design.predictors if name not in design.lags]
    if absent := [name for name in dict.fromkeys(predictors + design.series) if name not in cells]:
        raise InputError(
            f"The new rows lack {columns_named(absent)}, on which the model depends. Give every "
            "column of the study's design for each row."
        )
    weights = design.weights if design.weights in cells else None
    columns = {}
    for name in (*predictors, *design.series, *filter(None, [weights])):
        values = cells[name]
        if isinstance(values, Column) and name == design.time:
            values = times(values, rows)
        elif isinstance(values, Column):
            read = _weights if name == weights else lambda column, _: merged_labels(column)
            values = read(with_local_numbers(values, rows), rows)
        if (gaps := pd.isna(values)).any():
            raise InputError(
                f"Column {quoted(name)} of the new rows has a gap in "
                f"{name_row(rows, int(gaps.argmax()))}. Fill it in, or leave the row out."
            )
        if name not in (*predictors, weights):
            columns[name] = values
            continue
        positions, distinct = pd.factorize(values)
        known = [covariate_value(design, name, value) for value in distinct]
        columns[name] = np.array(known, object if name in design.levels else float)[positions]
    design = replace(design, columns=columns, weights=weights, strata=None, cluster=None, keep=())
    return with_moments(design, rows)


def covariate_value(design: Design, name: str, value: Any) -> str | float:
    """One of the covariate's levels, or a number."""
    text = str(value)
    if name not in design.levels:
        if math.isfinite(number := parse_number(text)):
            return number
        raise InputError(f"The covariate {quoted(name)} is a number, and got {quoted(text)}.")
    for key in (label_key, level_key):
        for level in design.levels[name]:
            if key(level) == key(text):
                return level
    raise InputError(
        f"The covariate {quoted(name)} had no level {quoted(text)} in the model's rows. Choose "
        f"among {listed([quoted(level) for level in design.levels[name]], most=12)}."
    )


def _lone_subjects(labels: np.ndarray) -> list[str]:
    counts = pd.Series(labels).value_counts()
    lone = [quoted(label) for label in counts.index[counts == 1]]
    return [
        f"A subject with a single row adds nothing to a series: {listed(lone)}. If that is a slip "
        "in the spelling, correct it."
    ] * bool(lone)


def _for_numbering(rules: Rules) -> Rules:
    """A code for a missing answer, such as 9, is an ordinary number for a stratum or a prompt."""
    return replace(rules, missing=tuple(x for x in rules.missing if not parse_number(x) >= 0))


def _identifiers(column: Column, rules: Rules) -> tuple[np.ndarray, list[str]]:
    """The labels of strata or clusters, and notices of any that may not be what they seem."""
    ordinary = [code for code in rules.missing if parse_number(code) >= 0]
    column = names_without_missing(column, _for_numbering(rules))
    numbers, title = column.numbers[~np.isnan(column.numbers)], quoted(column.title)
    if (np.abs(numbers) > _LONGEST_NUMBER).any():
        raise InputError(
            f"Column {title} holds IDs of over 15 digits, which cannot be told apart as numbers. "
            "Put a letter before each, or number them afresh."
        )
    labels, notices = merged_labels(column), []
    if used := [code for code in ordinary if parse_number(code) in numbers]:
        notices.append(
            f"In column {title}, {listed(used)} was read as an ID and not as a missing code. If it "
            "is one, empty those cells."
        )
    if (numbers % 1).any() or len(set(labels) - {None}) < len(cell_labels(column)[1]):
        notices.append(
            f"In column {title}, IDs that differ only in letter case or in final zeros, as 1.1 and "
            "1.10 do, count as one."
        )
    return labels, notices


def _numbers(column: Column, rows: pd.Index, kind: str) -> np.ndarray:
    wrong = (column.texts != NO_TEXT) | np.isinf(column.numbers)
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(
            f"Column {quoted(column.title)} has {quoted(merged_labels(column)[at])} in "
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
    declared = column.is_categorical or (len(numbers) and set(numbers) <= set(column.labels))
    # Words among mostly numbers are slips, unless both are levels, as in 0, 1, 2 and "3 or more".
    is_scale = num_words and len(numbers) <= _FEW_LEVELS and not (numbers % 1).any()
    if not (declared or is_scale or num_words > num_numbers):
        if may_name_people(column.name) and is_identifier(column, True, True):
            raise _identifier(column, len(numbers))
        return _numbers(column, rows, "a covariate whose other cells are numbers")
    labels = merged_labels(column)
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


def _suspect_code(column: Column, rows: pd.Index, rules: Rules, reading: str) -> list[str]:
    suspect = suspect_code(column, rows, False)
    if not suspect or suspect.split()[0] in map(label_key, rules.real):
        return []
    return [
        f"Read {suspect} as {reading}. If it marks a missing one, name it with --missing-codes."
    ]


def _doubts(column: Column, values: np.ndarray, rows: pd.Index, rules: Rules) -> list[str]:
    """Notices for a covariate that was read as numbers, and may not be a measurement."""
    if values.dtype == object:
        return []
    if suspect := _suspect_code(column, rows, rules, "a covariate's value"):
        return suspect
    if is_identifier(column, True, True):
        return [
            f"The covariate {quoted(column.title)} counts up as an ID does, and was taken as a "
            "straight-line trend. If it names people or places, pass it as --cluster."
        ]
    distinct = np.unique(values[~np.isnan(values)])
    if 2 < len(distinct) <= _FEW_LEVELS and not (distinct % 1).any():
        return [
            f"The covariate {quoted(column.title)} holds {len(distinct)} whole numbers, and was "
            "taken as a straight-line trend. If they are codes for categories, write them as words."
        ]
    return []
