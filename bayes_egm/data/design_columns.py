"""Reading the columns that a study design names, in a model's own rows and in later ones."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.cells import Column, fold, parse_number
from bayes_egm.data.columns import (
    Rules,
    label_key,
    level_key,
    merged_labels,
    names_without_missing,
    refuse_cell,
    without_missing,
    written,
)
from bayes_egm.data.design import DRAWN, MOMENT, PROGRESS, SINGLE, Design, missing_name
from bayes_egm.data.numerals import AMOUNT, respelled, with_local_numbers
from bayes_egm.data.phrases import columns_named, counted, listed, quoted
from bayes_egm.data.screening import is_identifier, may_name_people, suspect_code
from bayes_egm.data.series import with_moments, with_progress
from bayes_egm.data.stamps import read_times
from bayes_egm.data.table import Table, name_row, with_notices
from bayes_egm.errors import InputError

#: A labelled covariate with more levels than this is more likely an ID or free text.
MOST_LEVELS = 50
_FEW_LEVELS = 10
#: How a spreadsheet, or a column of floats, writes an ID that was too long for it.
_ROUNDED = re.compile(r"\d(\.\d+)?[eE]\+\d+")


def _needed_columns(design: Design) -> list[str]:
    names = (*design.moderators, *design.covariates, *(getattr(design, part) for part in SINGLE))
    return [name for name in dict.fromkeys(names + design.random_effects) if name is not None]


def named_columns(design: Design) -> list[str]:
    return list(dict.fromkeys([*_needed_columns(design), *design.keep]))


def with_design(table: Table, design: Design, cells: Mapping[str, Column], rules: Rules) -> Table:
    """The table with the design's columns, which may still have gaps."""
    columns, notices, rows, stamped = {}, list[str](), table.rows, False
    for name, column in cells.items():
        if name == design.time:
            column = without_missing(column, _for_numbering(rules))
            columns[name], stamped, dates = read_times(column, rows, design.dates, bool(design.day))
            design = replace(design, dates=dates)
        elif name == design.exposure:
            columns[name] = _exposures(without_missing(column, rules), rows)
        elif name in design.predictors:
            columns[name] = _covariate(names_without_missing(column, rules), rows, rules, notices)
        elif name == design.weights:
            columns[name] = _weights(without_missing(column, rules), rows)
        elif name not in _needed_columns(design):
            columns[name] = _kept(names_without_missing(column, rules), rows, rules, notices)
        else:
            columns[name] = _identifiers(column, rows, rules, design, notices)
        if name != design.time:
            notices += respelled(column, columns[name])
    table = with_notices(replace(table, design=replace(design, columns=columns)), notices)
    return with_progress(with_moments(table, stamped), cells.get(design.day or ""))


def without_design_gaps(table: Table) -> Table:
    """The rows that have every column of the design, a prompt of their own and some weight."""
    table = replace(table, design=_with_clusters_counted(table.design, table.num_rows))
    for name in _needed_columns(table.design):
        gaps = pd.isna(table.design.columns[name])
        if gaps.all():
            raise InputError(f"Column {quoted(name)} is empty. Name another for the design.")
        if name not in table.design.covariates:  # whose rows a model may be able to keep
            table = table.drop_rows(gaps, f"a missing value in column {quoted(name)}")
    if table.design.series:
        table = table.drop_rows(np.isnan(table.design.columns[MOMENT]), "a prompt that repeats")
    if table.design.weights is None:
        return table
    if not (weights := table.design.columns[table.design.weights]).any():
        raise InputError(f"Every weight in column {quoted(table.design.weights)} is 0. Check it.")
    return table.drop_rows(weights == 0, "a weight of 0")


def _with_clusters_counted(design: Design, num_rows: int) -> Design:
    """A cluster that loses its rows was drawn all the same, and counts as a total of zero."""
    if not design.is_survey or DRAWN in design.columns:
        return design
    clusters = pd.Series(design.columns[design.cluster] if design.cluster else range(num_rows))
    strata = design.columns[design.strata] if design.strata else np.zeros(num_rows)
    counts = clusters.groupby(strata, dropna=False).transform("nunique")
    return replace(design, columns=design.columns | {DRAWN: counts.to_numpy(float)})


def for_new_rows(table: Table, cells: Mapping[str, Any], strangers: bool) -> Table:
    """New rows under a model's design, with their own covariates, times and any weights.

    ``cells`` holds each of their columns by name, as a ``Column`` or as ``Design.columns`` does.
    With ``strangers``, a subject or a level of a random effect may be a new one. A trend stays
    where the model's rows left it.
    """
    design, rows = table.design, table.rows
    pairs = {f"{a}/{b}": (a, b) for a, b in itertools.combinations(design.random_effects, 2)}
    derived = *design.lags, *map(missing_name, design.filled), *pairs
    predictors = [name for name in design.predictors if name not in derived]
    if absent := [name for name in dict.fromkeys(predictors + design.series) if name not in cells]:
        raise InputError(
            f"The new rows lack {columns_named(absent)}, on which the model depends. Give every "
            "column of the study's design for each row."
        )
    weights = design.weights if design.weights in cells else None
    columns = {}
    for name in (*predictors, *design.series, *filter(None, [weights])):
        values = cells[name]
        if not isinstance(values, Column):
            pass
        elif name == design.time:
            values = read_times(values, rows, design.dates, bool(design.day)).values
        elif name == weights:
            values = _weights(values, rows)
        elif name == design.exposure:
            values = _exposures(values, rows)
        elif name in (*design.series, *design.factors):
            values = _identifiers(values, rows, Rules(real=("NA",)), design, [])
        else:
            values = merged_labels(with_local_numbers(values, rows, name not in design.levels))
        if name in design.filled:
            columns[missing_name(name)] = 1.0 * pd.isna(values)
            values = np.where(pd.isna(values), design.filled[name], values)
        if (gaps := pd.isna(values)).any():
            raise InputError(
                f"Column {quoted(name)} of the new rows has a missing value in "
                f"{name_row(rows, int(gaps.argmax()))}. Fill it in, or leave the row out."
            )
        if name not in (*predictors, weights):
            columns[name] = values
            continue
        positions, distinct = pd.factorize(values)
        known = [covariate_value(design, name, value, strangers) for value in distinct]
        columns[name] = np.array(known, object if name in design.levels else float)[positions]
    columns |= {
        n: columns[a] + "/" + columns[b] for n, (a, b) in pairs.items() if n in design.levels
    }
    columns |= {PROGRESS: np.ones(table.num_rows)} if design.series else {}
    design = replace(design, columns=columns, weights=weights, strata=None, cluster=None, keep=())
    table = with_moments(replace(table, design=design))
    return table.select_rows(~np.isnan(table.design.columns[MOMENT])) if design.series else table


def covariate_value(design: Design, name: str, value: Any, strangers: bool = False) -> str | float:
    """One of the covariate's levels, or a number."""
    text = str(value)
    if name not in design.levels:
        if math.isfinite(number := parse_number(text)) and (number > 0 or name != design.exposure):
            return number
        kind = "a number" + " above 0" * (name == design.exposure)
        raise InputError(f"The covariate {quoted(name)} is {kind}, and got {quoted(text)}.")
    is_id = name in design.factors and parse_number(text) % 1 > 0
    for key in (str, fold) if is_id else (str, label_key, level_key):
        for level in design.levels[name]:
            if key(level) == key(text):
                return level
    if strangers and name in design.factors:
        return text
    raise InputError(
        f"The covariate {quoted(name)} had no level {quoted(text)} in the model's rows. Choose "
        f"among {listed([quoted(level) for level in design.levels[name]], most=12)}."
    )


def _for_numbering(rules: Rules) -> Rules:
    """A code for a missing answer, such as 9, is an ordinary number for a stratum or a prompt."""
    return replace(rules, missing=tuple(x for x in rules.missing if not parse_number(x) >= 0))


def _identifiers(
    column: Column, rows: pd.Index, rules: Rules, design: Design, notices: list[str]
) -> np.ndarray:
    """The labels of subjects, days, strata or clusters. They are text, in any letter case."""
    column, title = names_without_missing(column, _for_numbering(rules)), quoted(column.title)
    spelled = pd.Series(written(column), dtype=object)
    reason = "which has lost its last digits. Export the IDs again, as text."
    refuse_cell(column, rows, spelled.str.fullmatch(_ROUNDED, na=False).to_numpy(bool), reason)
    usual = {fold(label): label for label in spelled.value_counts().index[::-1]}
    labels = spelled.map(lambda label: usual[fold(label)], na_action="ignore")
    if labels.nunique() < spelled.nunique():
        notices.append(f"In column {title}, IDs that differ only in letter case count as one.")
    if used := [code for code in rules.missing if parse_number(code) in column.numbers]:
        notices.append(
            f"In column {title}, {listed(used)} was read as an ID and not as a missing code. If it "
            "is one, empty those cells."
        )
    is_merged = labels.isna().mean() > 1 / 3 and not labels.eq(labels.shift())[labels.notna()].any()
    if is_merged and column.title in design.series:
        notices.append(
            f"Column {title} is written once for each block of rows, and was filled down."
        )
        labels = labels.ffill()
    lone = [quoted(label) for label, count in labels.value_counts().items() if count == 1]
    if lone and column.title == design.subject:
        notices.append(
            f"A subject with a single row adds nothing to a series: {listed(lone)}. If that is a "
            "slip in the spelling, correct it."
        )
    return labels.to_numpy(object, na_value=None)


def _numbers(column: Column, rows: pd.Index, kind: str) -> np.ndarray:
    reason = f"and {kind} must be a finite number. Correct it, or empty the cell if it is missing."
    refuse_cell(column, rows, column.is_text | np.isinf(column.numbers), reason)
    return column.numbers


def _weights(column: Column, rows: pd.Index) -> np.ndarray:
    weights = _numbers(with_local_numbers(column, rows, units=True), rows, "a weight")
    reason = "a negative weight. A weight says how many people a row stands for: correct it, or "
    refuse_cell(column, rows, weights < 0, reason + "empty the cell if it is missing.")
    return weights


def _exposures(column: Column, rows: pd.Index) -> np.ndarray:
    amounts = _numbers(with_local_numbers(column, rows, units=True), rows, "an exposure")
    reason = (
        "and an exposure is above 0. Give depth or effort as typed and not as a logarithm, and "
    )
    refuse_cell(column, rows, amounts <= 0, reason + "leave out a row that had none.")
    return amounts


def _kept(raw: Column, rows: pd.Index, rules: Rules, notices: list[str]) -> np.ndarray:
    """Numbers, unless some cell is a word, or two such as 1.1 and 1.10 would become one."""
    column = with_local_numbers(raw, rows, units=True)
    notices += _suspect_code(column, rows, rules, "a value")
    if column.is_text.any():
        return merged_labels(raw)
    labels = written(raw)
    is_merged = len(pd.unique(labels)) > len(pd.unique(column.numbers)) and not raw.is_text.any()
    return labels if is_merged else column.numbers


def _covariate(raw: Column, rows: pd.Index, rules: Rules, notices: list[str]) -> np.ndarray:
    column = with_local_numbers(raw, rows, units=not raw.is_categorical)
    numbers = pd.unique(column.numbers[~np.isnan(column.numbers)])
    num_words, num_numbers = column.is_text.sum(), (~np.isnan(column.numbers)).sum()
    declared = column.is_categorical or (len(numbers) and set(numbers) <= set(column.labels))
    # Words among mostly numbers are slips, unless both are levels, as in 0, 1, 2 and "3 or more".
    is_scale = num_words and len(numbers) <= _FEW_LEVELS and not (numbers % 1).any()
    if declared or is_scale or num_words > num_numbers:
        labels = merged_labels(column if raw.is_categorical else raw)
        amounts = [k for k, word in column.words().items() if AMOUNT.fullmatch(word)]
        if len(amounts) > _FEW_LEVELS and not declared:
            reason = "but its amounts are not all in one unit. Write them as plain numbers, or if "
            wrong = np.isin(column.cells, amounts)
            refuse_cell(column, rows, wrong, reason + "they are labels, name it with --nominal.")
        count = len(set(labels) - {None})
        if count > MOST_LEVELS or (count > _FEW_LEVELS and 2 * count > len(labels)):
            raise _identifier(column, count)
        return labels
    counts_up, title = is_identifier(column, True, True), quoted(column.title)
    if counts_up and may_name_people(column.name):
        raise _identifier(column, len(numbers))
    if suspect := _suspect_code(column, rows, rules, "a covariate's value"):
        notices += suspect
    elif counts_up:
        notices.append(
            f"The covariate {title} counts up as an ID does, and was taken as a quantity. "
            "If it names people or places, pass it as --cluster or --random-effects."
        )
    elif 2 < len(numbers) <= _FEW_LEVELS and not (np.floor(numbers) < numbers).any():
        notices.append(
            f"The covariate {title} holds {len(numbers)} whole numbers, and was taken as a "
            "quantity. If they are codes for categories, name it with --nominal."
        )
    return _numbers(column, rows, "a covariate whose other cells are numbers")


def _identifier(column: Column, count: int) -> InputError:
    return InputError(
        f"The covariate {quoted(column.title)} looks like an ID: it has "
        f"{counted(count, 'distinct value')} in {counted(len(column.numbers), 'row')}. If rows "
        "that share a value belong together, pass it as --cluster or --random-effects. Otherwise "
        f"leave it out, or merge its labels into at most {MOST_LEVELS}."
    )


def _suspect_code(column: Column, rows: pd.Index, rules: Rules, reading: str) -> list[str]:
    suspect = suspect_code(column, rows, rules.real)
    notice = (
        f"Read {suspect} as {reading}. If it marks a missing one, name it with --missing-codes."
    )
    return [notice] * bool(suspect)
