"""Numbers that are not what they seem: identifiers, and codes for a missing answer."""

import re

import numpy as np
import pandas as pd

from bayes_egm.data.cells import Column
from bayes_egm.data.phrases import number_text, quoted
from bayes_egm.data.table import name_row

# What pandas, R, readr and Stata call a column of row names.
_ROW_NAMES = re.compile(r"Unnamed: \d+|X(\.\d+)?|\.\.\.\d+|index|level_0|[Rr]ow[._ ]?(names?)?|#")
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id([\W_].*)?|"
    r"(subj(ect)?|participant|respondent|resp|person|patient|case|record|user|sample|obs|row|p)"
    r"[\W_]?(id|no|nr|num|number)|subj(ect)?|participant|respondent|patient|case|record|seqn)"
    r"|.*[a-z](ID|Id)"
)
_LONG_RUN = 10  # rows; fewer distinct values than this in a row can be chance
_MANY_LEVELS = 25
_USUAL_MISSING_CODES = frozenset({-9999, -999, -99, -9, 88, 98, 99, 888, 998, 999, 9998, 9999})


def is_identifier(column: Column, has_header: bool, asked_for: bool) -> bool:
    """Whether a column of whole numbers numbers the rows or the people in them."""
    numbers = column.numbers[~np.isnan(column.numbers)]
    if len(numbers) < 2 or (np.floor(numbers) < numbers).any():
        return False
    levels = len(pd.unique(numbers))
    distinct = levels == len(numbers)
    if _ID_NAME.fullmatch(column.name):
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


def suspect_code(column: Column, rows: pd.Index) -> str | None:
    """Where the column holds a usual missing code, such as 99, far from all its other values."""
    numbers = column.numbers
    for code in (np.fmax.reduce(numbers, initial=0), np.fmin.reduce(numbers, initial=0)):
        if code in _USUAL_MISSING_CODES:
            others = np.abs(numbers[~np.isin(numbers, list(_USUAL_MISSING_CODES))])
            nonnegative = not (numbers[numbers != code] < 0).any()
            if np.fmax.reduce(others, initial=0) < abs(code) / 3 or (code < 0 and nonnegative):
                row = name_row(rows, int((numbers == code).argmax()))
                return f"{number_text(code)} in column {quoted(column.title)} ({row})"
    return None
