"""Between the user's own answers and the numbers that a model sees."""

import logging
import math
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data import Table
from bayes_egm.data.cells import YES_NO, Column, parse_number
from bayes_egm.data.coding import Rules, cell_labels, label_key, without_missing
from bayes_egm.data.layout import Layout
from bayes_egm.data.phrases import columns_named, listed, number_text, quoted
from bayes_egm.data.reader import Items, split_list
from bayes_egm.data.sources import load
from bayes_egm.data.table import name_row
from bayes_egm.errors import InputError

logger = logging.getLogger("bayes_egm")

#: For each recoded column, the number that each of its labels became.
Coding = dict[str, dict[str, float]]


def read_answers(
    rows: Any, names: tuple[str, ...], coding: Coding, missing_codes: Items | None
) -> Table:
    """New rows, coded as the model's own rows were. A column that they lack is all gaps.

    Columns are matched by name, or by position if they have no names.
    """
    if isinstance(rows, Table):
        columns = {
            name: answers(column, rows.coding.get(name))
            for name, column in zip(rows.names, rows.values.T, strict=True)
        }
        rows = pd.DataFrame(columns, index=rows.rows)
    known = frozenset(label_key(label) for mapping in coding.values() for label in mapping)
    sheet = load(rows, Layout(None, known), lambda all: [*range(len(all))], "utf-8-sig", None, None)
    titles = [column.name for column in sheet.columns]
    if not any(titles) and len(titles) == len(names):
        titles = list(names)
    if not set(titles) & set(names) or any(titles.count(name) > 1 for name in names):
        raise InputError(
            f"The new rows must have some of the model's {columns_named(names)}, each once. Give "
            f"them those names, or give all {len(names):,} columns in that order with no names."
        )
    if not len(sheet.rows):
        raise InputError("The new data have no rows. Give at least one.")
    if absent := [name for name in names if name not in titles]:
        logger.warning("The new rows lack %s: taken as unanswered.", columns_named(absent))
    values = np.full((len(sheet.rows), len(names)), np.nan)
    for title, column in zip(titles, sheet.columns, strict=True):
        if title in names:
            mapping = coding.get(title, {})
            column = without_missing(column, Rules(split_list(missing_codes), (tuple(mapping),)))
            values[:, names.index(title)] = _numbers(column, mapping, sheet.rows)
    _note_coded_already(sheet.columns, titles, coding)
    return Table(values, names, coding, rows=sheet.rows)


def _note_coded_already(columns: list[Column], titles: list[str], coding: Coding) -> None:
    cuts = [_threshold(coding.get(title, {})) for title in titles]
    cut = [c.numbers for c, at in zip(columns, cuts, strict=True) if at and not 0 < at <= 1]
    if cut and set(np.unique(cut)[~np.isnan(np.unique(cut))]) == {0, 1}:
        logger.warning(
            "The new rows hold only 0 and 1, and were cut at the model's --threshold like its own "
            "rows. If they are coded already, give the original answers in their place."
        )


def _numbers(column: Column, mapping: dict[str, float], rows: pd.Index) -> np.ndarray:
    positions, labels = cell_labels(column)
    numbers = np.array([*(_number(label, mapping) for label in labels), np.nan])[positions]
    if (stray := np.isnan(numbers) & (positions >= 0)).any():
        at = int(stray.argmax())
        had = listed([quoted(label) for label in mapping]) if mapping else "numbers"
        raise InputError(
            f"Column {quoted(column.title)} of the new rows has {quoted(labels[positions[at]])} in "
            f"{name_row(rows, at)}, but the model's rows had only {had}. Write both alike, or name "
            "a code for missing answers with --missing-codes."
        )
    return numbers


def _number(label: str, mapping: dict[str, float]) -> float:
    """The number that a label stands for in a column with this coding, or NaN."""
    key, known = label_key(label), {label_key(old): code for old, code in mapping.items()}
    if key in known:
        return known[key]
    if key in YES_NO and set(known) <= set(YES_NO):
        return YES_NO[key]
    number = parse_number(label)
    if not mapping or math.isnan(number):
        return number
    if (cut := _threshold(mapping)) is not None:
        return float(number >= cut)
    # Words may come as their codes, as they do from `simulate`.
    words = all(math.isnan(parse_number(old)) for old in mapping)
    return number if words and number in mapping.values() else math.nan


def _threshold(mapping: dict[str, float]) -> float | None:
    """The cut that --threshold made in a column of numbers, which it leaves in the labels."""
    cut = parse_number("".join(list(mapping)[-1:]).removesuffix(" or more"))
    labels = [f"below {number_text(cut)}", f"{number_text(cut)} or more"]
    return cut if list(mapping) == labels else None


def answers(values: np.ndarray, mapping: dict[str, float] | None) -> np.ndarray:
    """A column of the model's numbers as the user wrote them, with NaN for a gap."""
    levels, inverse = np.unique(values, return_inverse=True)
    written = [_answer(float(level), mapping or {}) for level in levels]
    text = any(isinstance(answer, str) for answer in written)
    return np.array(written, object if text else None)[inverse.reshape(values.shape)]


def _answer(value: float, mapping: dict[str, float]) -> str | float:
    """Labels that became one number are joined, unless they are spellings of yes or no."""
    found = {label_key(label): label for label, code in mapping.items() if code == value}
    if not found and mapping and value in (0, 1) and set(map(label_key, mapping)) <= set(YES_NO):
        return "yes" if value else "no"
    labels = list(found.values())[: 1 if set(found) <= set(YES_NO) else None]
    if labels and (len(labels) > 1 or math.isnan(parse_number(labels[0]))):
        return " / ".join(labels)
    number = parse_number(labels[0]) if labels else value
    return int(number) if number.is_integer() else number
