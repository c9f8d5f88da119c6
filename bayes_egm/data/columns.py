"""Turning one column of cells into numbers, or saying why it is not a variable."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_egm.data.cells import GAP_WORDS, NO_TEXT, YES_NO, Column, fold, parse_number
from bayes_egm.data.numerals import FEW_SLIPS
from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.data.table import name_row
from bayes_egm.errors import InputError
from bayes_egm.keywords import either

_FEW_LABELS = 12
MOST_NOMINAL_LEVELS = 30


class NotAVariable(Exception):
    """The column cannot be modelled. The message completes "it ..."."""


class Unordered(NotAVariable):
    """The column holds labels that repeat, and has no order."""


@dataclass(frozen=True)
class Rules:
    """What the user said about the cells. The fields are documented with ``read_table``."""

    missing: tuple[str, ...] = ()
    orders: tuple[tuple[str, ...], ...] = ()
    threshold: float | None = None
    real: tuple[str, ...] = ()
    tick_boxes: bool = False


def label_key(label: str) -> str:
    """The form in which a label or a code is compared: '99.0' is 99 and 'YES' is yes."""
    number = parse_number(label)
    return fold(label) if math.isnan(number) else number_text(number)


def without_missing(column: Column, rules: Rules) -> Column:
    """The column with a gap for each word for a gap and each of the user's missing codes."""
    answers = {label_key(label) for order in rules.orders for label in order}
    missing = (GAP_WORDS - answers) | {label_key(code) for code in rules.missing}
    codes = [parse_number(code) for code in rules.missing]
    codes += [code for code, label in column.labels.items() if label_key(label) in missing]
    words = [k for k, word in column.words().items() if label_key(word) in missing]
    if codes or words:
        gaps = np.isin(column.numbers, codes) | np.isin(column.cells, words)
        numbers, cells = (
            np.where(gaps, np.nan, column.numbers),
            np.where(gaps, NO_TEXT, column.cells),
        )
        column = replace(column, numbers=numbers, cells=cells)
    kept = column.categories and tuple(x for x in column.categories if label_key(x) not in missing)
    return replace(column, categories=kept)


def names_without_missing(column: Column, rules: Rules) -> Column:
    """``without_missing`` for names. Beside codes of two capitals, such as EU, NA is a place."""
    words = set(column.words().values())
    are_places = all(re.fullmatch("[A-Z]{2}", word) for word in words) and len(words) > 1
    answers = (*rules.orders, rules.real, ("NA",) * are_places)
    return without_missing(column, replace(rules, orders=answers))


def cell_labels(column: Column) -> tuple[np.ndarray, list[str]]:
    """Each cell as a position (−1 for a gap) in a list of labels that includes the numbers."""
    positions, numbers = pd.factorize(column.numbers)
    labels = [column.labels.get(number) or number_text(number) for number in numbers]
    is_text = column.is_text
    among_texts, texts = pd.factorize(column.cells[is_text])
    positions[is_text] = len(labels) + among_texts
    return positions, labels + [column.vocabulary[k] for k in texts]


def written(column: Column) -> np.ndarray:
    """Each cell as the text that it was, or None. The 1.0 of a column with gaps is 1."""
    positions, labels = cell_labels(column.as_text())
    return np.array([*(re.sub(r"^(-?\d+)\.0$", r"\1", x) for x in labels), None], object)[positions]


def refuse_cell(column: Column, rows: pd.Index, wrong: np.ndarray, reason: str) -> None:
    if wrong.any():
        at = int(wrong.argmax())
        cell = written(column)[at]
        shown = cell if math.isinf(column.numbers[at]) else quoted(cell)
        raise InputError(
            f"Column {quoted(column.title)} has {shown} in {name_row(rows, at)}, {reason}"
        )


def level_key(label: str) -> str:
    key = label_key(label)
    return number_text(YES_NO[key]) if key in YES_NO else key


def merged_labels(column: Column) -> np.ndarray:
    """Each cell's label, or None. Spellings of one label, as Yes and y, become the commonest."""
    positions, labels = cell_labels(column)
    key = level_key if {label_key(label) for label in labels} <= set(YES_NO) else label_key
    counts = np.bincount(positions[positions >= 0], minlength=len(labels))
    usual = {key(labels[at]): labels[at] for at in np.argsort(counts, kind="stable")}
    return np.array([*(usual[key(label)] for label in labels), None], object)[positions]


def code_nominal(column: Column) -> tuple[np.ndarray, dict[str, float]]:
    """``code_column`` for labels with no order, which are numbered as they sort."""
    labels = merged_labels(column)
    levels = sorted(set(labels) - {None}, key=lambda label: (fold(label), label))
    if len(levels) > MOST_NOMINAL_LEVELS:
        raise too_many_levels(column.title, len(levels))
    coding = {level: float(code) for code, level in enumerate(levels)}
    return np.array([coding.get(label, np.nan) for label in labels]), coding


def too_many_levels(name: str, count: int) -> InputError:
    return InputError(
        f"The nominal column {quoted(name)} has {count:,} levels, and the limit is "
        f"{MOST_NOMINAL_LEVELS}, since each level has edges of its own. Merge the rare levels. If "
        "it names people or places, pass it as --cluster or leave it out with --exclude."
    )


def code_column(
    column: Column, rules: Rules, rows: pd.Index
) -> tuple[np.ndarray, dict[str, float]]:
    """The column's numbers, and the number that each label became if it was recoded."""
    has_text = bool(column.is_text.any())
    if len(rows) and not has_text and np.isnan(column.numbers).all():
        raise NotAVariable("is empty")
    values, is_yes_no = column.numbers, False
    coding: dict[str, float] = {}
    orders = [order for order in rules.orders if has_text or column.labels or _numeric(order)]
    if has_text or orders or column.labels or column.categories != ():
        values, coding, is_yes_no = _code_labels(column, orders, rows)
    reason = "which is no answer. Correct it, or read it as missing with --missing-codes=inf,-inf."
    refuse_cell(column, rows, np.isinf(values), reason)
    if rules.threshold is None or is_yes_no:
        return values, coding
    coding = {label: float(code >= rules.threshold) for label, code in coding.items()}
    values = np.where(np.isnan(values), np.nan, at_least(values, rules.threshold))
    return values, coding or threshold_labels(rules.threshold)


def threshold_labels(threshold: float) -> dict[str, float]:
    return {f"below {number_text(threshold)}": 0.0, f"{number_text(threshold)} or more": 1.0}


def at_least(values: np.ndarray, threshold: float) -> np.ndarray:
    """Also true of a 0.7 stored in single precision, as Stata and JAX do, which is below 0.7."""
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
    return (values >= threshold) | ((values == single) & (float(str(single)) == threshold))


def _numeric(labels: Iterable[str]) -> bool:
    return not any(math.isnan(parse_number(label)) for label in labels)


def _code_labels(
    column: Column, orders: list[tuple[str, ...]], rows: pd.Index
) -> tuple[np.ndarray, dict[str, float], bool]:
    """Apply the scale that fits every cell. Also says whether that scale is yes/no."""
    positions, labels = cell_labels(column)
    keys = [label_key(label) for label in labels]
    counts = np.bincount(positions[positions >= 0], minlength=len(labels))
    numbers = pd.unique(column.numbers[~np.isnan(column.numbers)])
    is_number = np.arange(len(labels)) < len(numbers)

    def on_scale(scale: Iterable[str]) -> np.ndarray:
        known = {label_key(label) for label in scale}
        return np.array([key in known for key in keys], dtype=bool)

    def coded(scale: dict[str, float]) -> tuple[np.ndarray, dict[str, float]]:
        codes = {label_key(label): code for label, code in scale.items()}
        found = [codes[key] for key in keys]
        return np.array([*found, np.nan])[positions], dict(zip(labels, found, strict=True))

    def ranked(order: tuple[str, ...]) -> tuple[np.ndarray, dict[str, float], bool]:
        scale = {label: float(rank) for rank, label in enumerate(order)}
        values, coding = coded(scale)
        unchosen = {label: rank for label, rank in scale.items() if label_key(label) not in keys}
        return values, coding | unchosen, False

    for order in orders:
        if on_scale(order).all():
            return ranked(order)
    if on_scale(YES_NO).all():
        return *coded(YES_NO), True
    if (scale := column.categories) is None:
        raise InputError(
            f"Column {quoted(column.title)} was an ordered Categorical of numbers, whose order "
            "Parquet does not store. List them from lowest to highest, as in --order "
            f"{','.join(map(number_text, np.sort(numbers)))} or the reverse."
        )
    if scale and not (_numeric(scale) and list(scale) == sorted(scale, key=parse_number)):
        return ranked(scale)

    fits = {f"in --order ({', '.join(order)})": on_scale(order) for order in orders}
    if not is_number.all():
        # One such word is often a label among others, as in x, y, z or no, mild, severe.
        is_yes_no = len({YES_NO.get(key) for key in keys} - {None}) == 2 or (
            len(set(keys)) == 2 and max(map(len, keys)) > 1
        )
        fits |= {"a number": is_number, "yes or no": on_scale(YES_NO) & is_yes_no}
    elif all(_is_another_scale(numbers, fit) for fit in fits.values()):
        return column.numbers, _value_labels(labels, numbers) if column.labels else {}, False
    expected = max(fits, key=lambda name: counts[fits[name]].sum())
    fit = fits[expected]
    # Cells without letters, such as <5 or (0.65), are numbers gone wrong and not free text.
    wordy = ~fit & np.array([any(map(str.isalpha, label)) for label in labels], dtype=bool)
    mostly_text = 2 * counts[wordy].sum() > counts.sum() and wordy.sum() > FEW_SLIPS
    if not fit.any() or mostly_text:
        raise _not_a_scale(labels, int(counts.sum()))
    stray = np.append(~fit, False)[positions]
    i = int(stray.argmax())
    raise _stray(column, labels[positions[i]], rows, stray, expected)


def _is_another_scale(numbers: np.ndarray, in_order: np.ndarray) -> bool:
    """Whether an order leaves a column alone, as --order 2,1 does an item from 1 to 5."""
    return not in_order.any() or ((~in_order).sum() > 1 and np.ptp(numbers) == len(numbers) - 1)


def _value_labels(labels: list[str], numbers: np.ndarray) -> dict[str, float]:
    """SPSS or Stata labels with their codes, kept apart if two codes share a label."""
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({code:g})" for label, code in zip(labels, numbers, strict=True)]
    return dict(zip(labels, map(float, numbers), strict=True))


def _not_a_scale(labels: list[str], num_cells: int) -> NotAVariable:
    count = len(set(map(label_key, labels)))
    if MOST_NOMINAL_LEVELS < count <= num_cells / 2:
        return NotAVariable(
            f"holds text, with {count:,} labels; a nominal column may have {MOST_NOMINAL_LEVELS}"
        )
    if (
        not 1 < count <= MOST_NOMINAL_LEVELS
        or count == num_cells
        or (count > _FEW_LABELS and 2 * count > num_cells)
    ):
        return NotAVariable(f"holds text, such as {quoted(labels[0])}")
    return Unordered(
        f"holds labels with no stated order ({listed([quoted(label) for label in sorted(labels)])}"
        "); to model them, list them from lowest to highest with --order, or name the column "
        "with --nominal for the model mixed"
    )


def _stray(
    column: Column, label: str, rows: pd.Index, stray: np.ndarray, expected: str
) -> InputError:
    count, row = int(stray.sum()), name_row(rows, int(stray.argmax()))
    if label == column.name:
        remedy = "If that row repeats the header, delete it."
    elif expected.startswith("in --order") and _numeric([label]):
        remedy = (
            "If it means a missing answer, name it with --missing-codes. If this column has "
            "another scale, "
        ) + either(
            "repeat --order with that scale, as in --order 2,1 --order 1,2,3.",
            "give a list for each, as in `order=[[2, 1], [1, 2, 3]]`.",
        )
    else:
        remedy = (
            "Correct it; or, if it means a missing answer, name it with --missing-codes; or list "
            "all the answers with --order; or leave the column out with --exclude."
        )
    if stray[:count].all() and count < FEW_SLIPS and " " in label:
        remedy += f" If the header goes on below the names, pass --skip-rows {count}."
    also = f" (the first of {counted(count, 'such cell')})" if count > 1 else ""
    return InputError(
        f"Column {quoted(column.title)} has {quoted(label)} in {row}{also}, which is not "
        f"{expected} as its other cells are. {remedy}"
    )
