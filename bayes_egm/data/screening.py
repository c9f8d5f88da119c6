"""Numbers that are not what they seem: identifiers, and codes for a missing answer."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayes_egm.data.cells import Column, parse_number
from bayes_egm.data.columns import cell_labels
from bayes_egm.data.phrases import number_text, quoted
from bayes_egm.data.table import name_row

# What pandas, R, readr and Stata call a column of row names.
_ROW_NAMES = re.compile(r"Unnamed: \d+|X(\.\d+)?|\.\.\.\d+|index|level_0|[Rr]ow[._ ]?(names?)?|#")
_UNITS = "subj|subject|participant|respondent|person|patient|case|record|user|sample|obs|row"
_ID_NAME = re.compile(rf"id|seqn|({_UNITS})[\W_]?(id|no|nr|num|number)", re.IGNORECASE)
# These may also name an item, as party_id does, so their values decide.
_POSSIBLE_ID_NAME = re.compile(rf"(?i:{_UNITS}|pid|(.*[\W_])?id([\W_].*)?)|.*[a-z](ID|Id)")
_LONG_RUN = 10  # rows; fewer distinct values than this in a row can be chance
_MANY_LEVELS = 25
_BALANCED_SHARE = 0.7
_USUAL_MISSING_CODES = frozenset({-9999, -999, -99, -9, 88, 98, 99, 888, 998, 999, 9998, 9999})


def is_identifier(column: Column, has_header: bool, asked_for: bool) -> bool:
    """Whether a column of whole numbers numbers the rows or the people in them."""
    numbers = column.numbers[~np.isnan(column.numbers)]
    if len(numbers) < 2 or (np.floor(numbers) < numbers).any():
        return False
    levels = len(pd.unique(numbers))
    distinct = levels == len(numbers)
    if _ID_NAME.fullmatch(column.name):
        return bool(numbers.max() > 1)
    if not distinct and _is_balanced(np.unique(numbers, return_counts=True)[1], column.name):
        return True
    if _POSSIBLE_ID_NAME.fullmatch(column.name):
        return levels > _MANY_LEVELS or (distinct and levels > 2)
    if not distinct:
        return False
    consecutive = numbers.max() - numbers.min() == levels - 1
    rising = bool((np.diff(numbers) > 0).all())
    if has_header and column.position == 0 and not column.name:
        return True
    if _ROW_NAMES.fullmatch(column.name) and (levels >= _LONG_RUN or (rising and levels > 3)):
        return True
    return levels >= _LONG_RUN and (consecutive or (rising and not asked_for))


def may_name_people(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name) or _POSSIBLE_ID_NAME.fullmatch(name))


def _is_balanced(counts: np.ndarray, name: str) -> bool:
    """Whether many values occur equally often, as people do in waves, bar a few who drop out."""
    least = _LONG_RUN if may_name_people(name) else _MANY_LEVELS + 1
    most = counts.max(initial=0)
    return bool(len(counts) >= least and most > 1 and (counts == most).mean() >= _BALANCED_SHARE)


def repeated_identifier(column: Column, by_name: bool) -> np.ndarray | None:
    """Each row's label as a number, if a column that is not modelled may show rows to be of one
    person or place. With ``by_name``, only its name can suggest that."""
    positions = cell_labels(column)[0]
    counts = np.bincount(positions[positions >= 0])
    least = 3 if may_name_people(column.name) else np.inf if by_name else _LONG_RUN
    return positions if len(counts) >= least and counts.max() > 1 else None


def suspect_code(
    column: Column, rows: pd.Index, real: Iterable[str], thresholded: bool = False
) -> str | None:
    """Where the column holds a usual missing code, such as 99, far from all its other values."""
    numbers = column.numbers
    low, high = np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)
    # A 9 among smaller values is an everyday count, but a threshold would hide it for good.
    if not (low in _USUAL_MISSING_CODES or high in _USUAL_MISSING_CODES or thresholded):
        return None
    others = numbers[~np.isin(numbers, [9, *_USUAL_MISSING_CODES]) & ~np.isnan(numbers)]
    if low in _USUAL_MISSING_CODES and others.min(initial=0) > low / 3:
        code = low
    elif (high in _USUAL_MISSING_CODES and others.max(initial=0) < high / 3) or (
        thresholded and high == 9 and others.max(initial=0) <= 5
    ):
        code = high
    else:
        return None
    row = name_row(rows, int((numbers == code).argmax()))
    place = f"{number_text(code)} in column {quoted(column.title)} ({row})"
    return None if code in map(parse_number, real) else place
