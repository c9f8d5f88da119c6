"""Cells as they were found, split into numbers and text, before any coding."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayes_egm.options import tidy

NO_TEXT = -1
#: The label of an empty cell, in the coding of a tick box.
BLANK = "(blank)"
YES_NO = {"no": 0.0, "n": 0.0, "false": 0.0, "yes": 1.0, "y": 1.0, "true": 1.0}
# "none" and "-" are left out on purpose: they often mean zero.
GAP_WORDS = frozenset({"", "na", "n/a", "nan", "null", "<na>", "#n/a", "#null!", ".", "?"})
DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(?:[eE][+-]?\d+)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[ \u00a0\u202f'’]\d{3})+(?:\.\d+)?")

# Given the names of all columns, the positions of those that are worth loading.
Chooser = Callable[[list[str]], list[int]]


@dataclass(frozen=True, eq=False)
class Column:
    """One column. A cell is a number, a text, or neither (a gap).

    Attributes:
        name: empty if the source gives none.
        position: where it stands in the source, from 0.
        numbers: (n,) float64, NaN where the cell is not a number.
        texts: (n,) positions in `vocabulary`, NO_TEXT where the cell is not text.
        categories: the labels of an ordered Categorical, lowest first.
        labels: the value labels of an SPSS or Stata variable.
        is_categorical: whether it came as a Categorical, ordered or not.
    """

    name: str
    position: int
    numbers: np.ndarray
    texts: np.ndarray
    vocabulary: Sequence[str] = ()
    categories: tuple[str, ...] = ()
    labels: dict[float, str] = field(default_factory=dict)
    is_categorical: bool = False

    @property
    def title(self) -> str:
        return self.name or default_name(self.position)

    def words(self) -> dict[int, str]:
        """The distinct texts, by their position in the vocabulary."""
        return {k: self.vocabulary[k] for k in pd.unique(self.texts[self.texts != NO_TEXT])}


@dataclass(frozen=True, eq=False)
class Sheet:
    """The loaded columns of a source, and how messages name its rows."""

    columns: list[Column]
    rows: pd.Index
    notices: list[str] = field(default_factory=list)


def default_name(position: int) -> str:
    return f"x{position + 1}"


def fold(text: str) -> str:
    """The form in which labels are compared."""
    return tidy(text).casefold()


def parse_number(text: str) -> float:
    """The number that a cell spells, or NaN."""
    if "_" in text or (text[:1].isalpha() and text[0] not in "iI"):  # float() reads 1_0 and inf
        return math.nan
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        spaced = _SPACED_THOUSANDS.fullmatch(text.strip())
        return float(re.sub(r"[\s'’]", "", text)) if spaced else math.nan


class CellSplitter:
    """Splits blocks of cells into numbers and texts, looking at each distinct cell once.

    With `doubt_points`, a cell such as 1.234 stays text, since its point may mark thousands.
    With `all_text`, every cell does.
    """

    def __init__(self, doubt_points: bool = False, all_text: bool = False) -> None:
        self._doubt_points, self._all_text = doubt_points, all_text
        self._positions: dict[str, int] = {}

    @property
    def vocabulary(self) -> list[str]:
        return list(self._positions)

    def split(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Column.numbers` and `Column.texts` for an array of str, in its shape."""
        codes, distinct = pd.factorize(cells.ravel())
        numbers = np.fromiter(map(parse_number, distinct), np.float64, len(distinct))
        if self._all_text:
            numbers[:] = np.nan
        elif self._doubt_points:
            numbers[[bool(THOUSANDS.fullmatch(cell.strip())) for cell in distinct]] = np.nan
        texts = np.full(len(distinct), NO_TEXT, dtype=np.int32)
        for k in np.flatnonzero(np.isnan(numbers)):
            text = tidy(distinct[k])
            if text:
                texts[k] = self._positions.setdefault(text, len(self._positions))
        return numbers[codes].reshape(cells.shape), texts[codes].reshape(cells.shape)
