"""What survey tools put in their exports: more header rows, and tick boxes."""

import re
from collections.abc import Container
from dataclasses import replace

import numpy as np

from bayes_egm.data.cells import BLANK, GAP_WORDS, NO_TEXT, YES_NO, Column, Sheet
from bayes_egm.data.columns import cell_labels, label_key
from bayes_egm.data.phrases import columns_named, counted
from bayes_egm.errors import InputError

#: The fields that Qualtrics adds to every survey, by their ImportId.
_QUALTRICS_FIELD = re.compile(
    r"(start|end|recorded)Date|status|ipAddress|progress|duration|finished|_recordId|"
    r"(recipient|location)[A-Z]\w+|externalDataReference|distributionChannel|userLanguage"
)
_QUALTRICS_ROWS = 2


def without_extra_headers(sheet: Sheet, count: int, asked_for: Container[int]) -> Sheet:
    """The sheet less ``count`` rows under the names, or less what Qualtrics puts around the data.

    The columns at the positions ``asked_for`` stay in any case.
    """
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 0:
        raise InputError(f"--skip-rows is {count!r}. Give a whole number of at least 0.")
    fields = {column: _import_id(column) for column in sheet.columns}
    source = "of a Qualtrics export" if any(fields.values()) else "as asked"
    count = max(count, _QUALTRICS_ROWS * any(fields.values()))
    if not count:
        return sheet
    notices = [*sheet.notices, f"Skipped {counted(count, 'row')} under the header, {source}."]
    own = [
        c for c in fields if _QUALTRICS_FIELD.fullmatch(fields[c]) and c.position not in asked_for
    ]
    if own:
        notices.append(f"Skipped Qualtrics' own {columns_named([c.title for c in own])}.")
    columns = [
        replace(column, numbers=column.numbers[count:], cells=column.cells[count:])
        for column in sheet.columns
        if column not in own
    ]
    return Sheet(columns, sheet.rows[count:], notices)


def _import_id(column: Column) -> str:
    cells = [column.vocabulary[text] for text in column.cells[:_QUALTRICS_ROWS] if text != NO_TEXT]
    found = re.search(r'{"ImportId": ?"([^"]+)"', " ".join(cells))
    return found[1] if found else ""


def tick_marks(column: Column) -> list[str]:
    """The spellings of the one mark that a tick box holds beside blanks; none for other columns."""
    positions, labels = cell_labels(column)
    marks = [label for label in labels if label_key(label) not in GAP_WORDS]
    keys = {"1" if key == "x" or YES_NO.get(key) else key for key in map(label_key, marks)}
    if len(keys) != 1 or not (positions < 0).any() or keys & {"0", *YES_NO}:
        return []
    return marks


def ticked(column: Column, marks: list[str]) -> tuple[np.ndarray, dict[str, float]]:
    """A tick box as 1 and 0, with its coding. A word for a gap, such as NA, stays a gap."""
    positions, labels = cell_labels(column)
    codes = [1.0 if label in marks else np.nan for label in labels]
    return np.array([*codes, 0.0])[positions], {BLANK: 0.0} | dict.fromkeys(marks, 1.0)
