"""Between the user's own answers and the numbers that a model sees, for rows that come later."""

import difflib
import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data.cells import BLANK, YES_NO, fold, parse_number
from bayes_egm.data.columns import (
    Rules,
    at_least,
    cell_labels,
    label_key,
    threshold_labels,
    without_missing,
)
from bayes_egm.data.design import Design, lag_name
from bayes_egm.data.design_checks import refuse_many_patterns
from bayes_egm.data.design_columns import for_new_rows
from bayes_egm.data.framing import Hints
from bayes_egm.data.numerals import with_local_numbers
from bayes_egm.data.phrases import columns_named, listed, quoted
from bayes_egm.data.series import paired
from bayes_egm.data.sources import load
from bayes_egm.data.table import Table, name_row
from bayes_egm.errors import InputError
from bayes_egm.options import Items, split_list

logger = logging.getLogger("bayes_egm")

#: One column's labels, each with the number that it became. Empty if it was not recoded.
Labels = dict[str, float]
#: A column of new rows: each cell's position (−1 for a gap) among some labels.
_Cells = tuple[np.ndarray, list[str]]
#: So many cells of nothing but 0 and 1 were cut at the threshold already. Fewer may be low answers.
_ENOUGH_TO_TELL = 30


@dataclass(frozen=True, eq=False)
class Coding:
    """The record that ``read_table`` and the family left of how they coded the columns ``names``.

    Later rows are coded from this record, and never afresh: that would shift an ordinal item
    whose lowest category they happen to lack.
    """

    names: tuple[str, ...]
    labels: Mapping[str, Labels]
    design: Design = field(default_factory=Design)

    def read(self, rows: Any, missing_codes: Items | None = None, partial: bool = False) -> Table:
        """New rows, whose columns are matched by name, or by position if they have no names.

        With ``partial``, a column that they lack is all gaps, and a subject may be a new one. Of a
        series, only the rows that follow another come back.
        """
        cells, others, index = self._cells(rows, missing_codes)
        absent = [name for name in self.names if name not in cells]
        if absent and not (partial and (cells or self.design.predictors)):
            raise InputError(
                f"The new rows lack {columns_named(absent)}. They must have "
                f"{'some' if partial else 'all'} of the model's columns by name, or all "
                f"{len(self.names):,} in order with no names."
            )
        if not len(index):
            raise InputError("The new data have no rows. Give at least one.")
        if absent:
            logger.warning("The new rows lack %s: taken as unanswered.", columns_named(absent))
        cut = not self._coded_already(cells)
        values = np.full((len(index), len(self.names)), np.nan)
        for name, (positions, labels) in cells.items():
            known = self.labels.get(name, {})
            codes = [code_of(label, known, cut) for label in labels]
            column = np.array([*codes, known.get(BLANK, np.nan)])[positions]
            if (stray := np.isnan(column) & (positions >= 0)).any():
                had = listed([quoted(label) for label in known]) if known else "numbers"
                raise InputError(
                    f"Column {quoted(name)} of the new rows has "
                    f"{quoted(labels[positions[stray.argmax()]])} in "
                    f"{name_row(index, int(stray.argmax()))}, but the model's rows had only {had}. "
                    "Write both alike, or name a code for missing answers with --missing-codes."
                )
            values[:, self.names.index(name)] = column
        design = self.design
        table = for_new_rows(
            Table(values, self.names, dict(self.labels), rows=index, design=design), others, partial
        )
        if design.lags:
            table = paired(table, {name: design.lags[lag_name(name)] for name in self.names})
            logger.warning("In the new rows: %s", table.notices[-1])
        if design.regressors:
            refuse_many_patterns(table.design)
        return table

    def _cells(
        self, rows: Any, missing_codes: Items | None
    ) -> tuple[dict[str, _Cells], dict[str, Any], pd.Index]:
        """The nodes' cells, the other columns, and the names of the rows."""
        index, others = None, dict[str, Any]()
        if isinstance(rows, Table):
            index, own = rows.rows, Coding(rows.names, rows.coding)
            others |= rows.other_columns
            rows = own.write(rows.values, separator=None).set_axis(index)
        elif isinstance(rows, list) or getattr(rows, "ndim", 0) == 1:
            is_row = np.ndim(rows) == 1 and len(rows) == len(self.names) > 1
            rows = np.asarray(rows)[None] if is_row and not isinstance(rows, pd.Series) else rows
        answers = frozenset(label_key(label) for known in self.labels.values() for label in known)
        wanted = [*self.names, *self.design.columns]
        words = {fold(name) for name in wanted if math.isnan(parse_number(name))}
        hints = Hints(answers, frozenset(words - answers - {*YES_NO}), keeps_empty=BLANK in answers)
        sheet = load(rows, hints)
        titles = _matched([column.name for column in sheet.columns], wanted)
        if not any(titles):
            if len(titles) != len(self.names):
                raise InputError(
                    f"The new rows have shape {(len(sheet.rows), len(titles))}, but the model has "
                    f"{len(self.names)} columns. Name them, or give them all in the model's order."
                )
            titles = list(self.names)
        cells = {}
        for title, column in zip(titles, sheet.columns, strict=True):
            if title in cells:
                raise InputError(f"The new rows have {quoted(title)} twice. Give each column once.")
            known = self.labels.get(title) or self.design.levels.get(title, ())
            column = without_missing(column, Rules(split_list(missing_codes), (tuple(known),)))
            if title in self.names:
                numeric = title not in self.labels or threshold_of(self.labels[title]) is not None
                cells[title] = cell_labels(
                    with_local_numbers(column, sheet.rows, units=True) if numeric else column
                )
            else:
                others[title] = column
        return cells, others, sheet.rows if index is None else index

    def _coded_already(self, cells: dict[str, _Cells]) -> bool:
        """Whether the columns that --threshold cut come as its 0 and 1, as simulated rows do."""
        cuts = {name: threshold_of(self.labels.get(name, {})) for name in cells}
        doubtful = [
            cells[name] for name, cut in cuts.items() if cut is not None and not 0 < cut <= 1
        ]
        if {label for _, labels in doubtful for label in labels} != {"0", "1"}:
            return False
        coded = sum(int((positions >= 0).sum()) for positions, _ in doubtful) >= _ENOUGH_TO_TELL
        logger.warning(
            "The new rows hold only 0 and 1, and were taken to be cut at --threshold already."
            if coded
            else "The new rows hold only 0 and 1, and were cut at the model's --threshold like its "
            "own rows. If they are coded already, give the original answers in their place."
        )
        return coded

    def write(
        self, values: np.ndarray, words: bool = True, separator: str | None = " / "
    ) -> pd.DataFrame:
        """(rows, columns) values as the user wrote them. Without ``words``, words keep their codes.

        Labels that became one number are joined by ``separator``, or with None the first stands.
        """
        columns = {}
        for name, column in zip(self.names, values.T, strict=True):
            known = self.labels.get(name, {})
            columns[name] = answers(
                column, known if words or _are_numerals(known) else {}, separator
            )
        return pd.DataFrame(columns)

    @property
    def codes_differ(self) -> bool:
        """Whether a word has different codes in different columns, as where one lacks "never"."""
        worded = [known for known in self.labels.values() if not _are_numerals(known)]
        pairs = {(label_key(label), code) for known in worded for label, code in known.items()}
        return len(pairs) > len(dict(pairs))


def _matched(titles: list[str], names: list[str]) -> list[str]:
    """Headers in the model's spelling, from which they may differ in case and punctuation."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", fold(name))

    absent = {letters(name): name for name in names if name not in titles and letters(name)}
    titles = [title if title in names else absent.get(letters(title), title) for title in titles]
    strangers = [title for title in titles if title not in names]
    for name in (name for name in absent.values() if name not in titles):
        alike = [x for x in strangers if re.findall(r"\d+", x) == re.findall(r"\d+", name)]
        for title in difflib.get_close_matches(name, alike, n=1, cutoff=0.8):
            raise InputError(
                f"The new rows lack {quoted(name)}, and have {quoted(title)}. Correct that name, "
                f"or if it is another variable, add an empty column {quoted(name)}."
            )
    return titles


def code_of(label: str, known: Labels, cut: bool = True) -> float:
    """The number that a label stands for in a column with the labels ``known``, or NaN."""
    key, codes = label_key(label), {label_key(old): code for old, code in known.items()}
    if key in codes:
        return codes[key]
    if key in YES_NO and set(codes) <= set(YES_NO):
        return YES_NO[key]
    number = parse_number(label)
    if not known or math.isnan(number):
        return number
    if cut and (threshold := threshold_of(known)) is not None:
        return float(at_least(np.array(number), threshold))
    # Words may come as their codes, as they do from `simulate`.
    return number if not _are_numerals(known) and number in known.values() else math.nan


def answers(values: np.ndarray, known: Labels, separator: str | None = " / ") -> np.ndarray:
    """A column of the model's numbers as the user wrote them, with NaN for a gap."""
    if not known and (np.floor(values) < values).any():
        return values.astype(float)
    levels, inverse = np.unique(values, return_inverse=True)
    written = [_answer(float(level), known, separator) for level in levels]
    text = any(isinstance(answer, str) for answer in written)
    return np.array(written, object if text else None)[inverse.reshape(values.shape)]


def _answer(value: float, known: Labels, separator: str | None) -> str | float:
    found = {label_key(label): label for label, code in known.items() if code == value}
    if not found and known and value in (0, 1) and set(map(label_key, known)) <= set(YES_NO):
        return "yes" if value else "no"
    labels = list(found.values())[: 1 if separator is None or set(found) <= set(YES_NO) else None]
    if labels and (len(labels) > 1 or math.isnan(parse_number(labels[0]))):
        return (separator or "").join(labels)
    number = parse_number(labels[0]) if labels else value
    return int(number) if number.is_integer() else number


def _are_numerals(known: Labels) -> bool:
    """Whether each code was written as one number."""
    numbers = not any(math.isnan(parse_number(label)) for label in known)
    return numbers and len(set(known.values())) == len(known)


def threshold_of(known: Labels) -> float | None:
    """The cut that --threshold made in a column of numbers, which it leaves in the labels."""
    cut = parse_number("".join(list(known)[-1:]).removesuffix(" or more"))
    return cut if known == threshold_labels(cut) else None
