"""Writing tables that a spreadsheet opens safely."""

import os
import re
from typing import IO

import pandas as pd

# A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first.
# Text that already has such apostrophes gets one more, so that the guard can be undone exactly.
_FORMULA = re.compile(r"'*(?:[\t\n]|\s*[=+\-@＝＋－＠])")


def _guard(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Some versions of Python leave a carriage return unquoted, and it would start a new row.
    text = re.sub(r"\r\n?", "\n", cell)
    return f"'{text}" if _FORMULA.match(text) else text


def remove_guard(text: str) -> str:
    """The text as it was before `write_csv` wrote it."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str] | IO[str]) -> None:
    """Write a table as UTF-8 CSV, without its index.

    A header or a text cell that a spreadsheet would run as a formula gets a leading apostrophe.
    Numbers are written as they are.
    """
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = [_guard(cell) for cell in frame.iloc[:, position]]
            safe.isetitem(position, pd.Series(cells, index=frame.index, dtype=object))
    safe.columns = [_guard(name) for name in frame.columns]
    safe.to_csv(path, index=False, encoding="utf-8", lineterminator="\n")
