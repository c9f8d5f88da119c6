"""Cells as they were found, split into numbers and text, before any coding."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayes_egm.data.export import remove_guard
from bayes_egm.options import tidy

NO_TEXT = -1
#: Short text takes 16 bytes a cell in this type, a quarter of what a Python string does.
TEXT = np.dtypes.StringDType()
#: The label of an empty cell, in the coding of a tick box.
BLANK = "(blank)"
YES_NO = {"no": 0.0, "n": 0.0, "false": 0.0, "yes": 1.0, "y": 1.0, "true": 1.0}
# "none" and "-" are left out on purpose: they often mean zero.
GAP_WORDS = frozenset({"", "na", "n/a", "nan", "null", "<na>", "#n/a", "#null!", ".", "?"})
_SPACED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[ \u00a0\u202f'’]\d{3})+(?:\.\d+)?")


@dataclass(frozen=True, eq=False)
class Column:
    """One column. A cell is a number, a text, or neither (a gap).

    Attributes:
        name: empty if the source gives none.
        position: where it stands in the source, from 0.
        numbers: (n,) float64, NaN where the cell is not a number.
        cells: (n,) each one's spelling in `vocabulary`. A gap has NO_TEXT, as has a stored number.
        categories: the labels of an ordered Categorical, lowest first. None if they were lost.
        labels: the value labels of an SPSS or Stata variable.
        is_categorical: whether it came as a Categorical, ordered or not.
        doubt_points: whether the source is of a kind in which 1.234 often means 1234.
    """

    name: str
    position: int
    numbers: np.ndarray
    cells: np.ndarray
    vocabulary: np.ndarray = field(default_factory=lambda: np.empty(0, TEXT))
    categories: tuple[str, ...] | None = ()
    labels: dict[float, str] = field(default_factory=dict)
    is_categorical: bool = False
    doubt_points: bool = False

    @classmethod
    def of_text(cls, name: str, position: int, cells: np.ndarray) -> Column:
        """From an array of str, looking at each distinct cell once."""
        codes, distinct = pd.factorize(cells.astype(object))
        spellings = np.array([clean(cell) or None for cell in distinct], object)
        merged, vocabulary = pd.factorize(spellings)
        numbers, own = np.array([*map(parse_number, vocabulary), np.nan]), merged[codes]
        return cls(name, position, numbers[own], own.astype(np.int32), vocabulary.astype(TEXT))

    @property
    def title(self) -> str:
        return self.name or default_name(self.position)

    @property
    def is_text(self) -> np.ndarray:
        return (self.cells != NO_TEXT) & np.isnan(self.numbers)

    def words(self) -> dict[int, str]:
        """The distinct texts, by their position in the vocabulary."""
        return {k: self.vocabulary[k] for k in pd.unique(self.cells[self.is_text])}

    def as_text(self) -> Column:
        """The column with numbers as they were spelled, so that 1.10 is not 1.1."""
        return replace(self, numbers=np.where(self.cells == NO_TEXT, self.numbers, np.nan))


@dataclass(frozen=True, eq=False)
class Sheet:
    """The loaded columns of a source, and how messages name its rows."""

    columns: list[Column]
    rows: pd.Index
    notices: list[str] = field(default_factory=list)


def default_name(position: int) -> str:
    return f"x{position + 1}"


def clean(cell: str) -> str:
    return tidy(remove_guard(cell.strip()))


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
