"""Finding the header and the data among the rows of a text file or a worksheet."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd

from bayes_egm.data.cells import (
    DECIMAL_COMMA,
    GAP_WORDS,
    YES_NO,
    CellSplitter,
    Chooser,
    Column,
    Sheet,
    fold,
    parse_number,
)
from bayes_egm.data.export import remove_guard
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.errors import InputError
from bayes_egm.options import tidy

Row = tuple[int, list[str]]  # its number in the file, and its cells

_PREVIEW_ROWS = 60
_COLUMNS_POLLED = 200
_CELLS_PER_BLOCK = 2**16
_LONGEST_FOOTER = 10
_SUMMARY_WORDS = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


@dataclass(frozen=True)
class Hints:
    """What is known of a table before it is read, which helps to tell its rows from the rest.

    Attributes:
        header: whether the first row holds names, or None to work it out.
        answers: folded labels that the user has named, which are therefore data.
        unit: what messages call a row: "line" or "row".
        keeps_empty: whether a row of empty cells is data, as it is among tick boxes.
        all_text: whether the cells are names, so that 01 is no number and Total no footer. A row
            may then stop short.
    """

    header: bool | None
    answers: frozenset[str]
    unit: str = "line"
    keeps_empty: bool = False
    all_text: bool = False


def read_rows(
    rows: Iterable[Row], hints: Hints, choose: Chooser, doubt_points: bool = False
) -> Sheet:
    """The chosen columns, without titles, blank rows and footers. Holds one block at a time."""
    notices: list[str] = []
    rest = _without_blanks(rows, hints, notices)
    preview = list(islice(rest, _PREVIEW_ROWS))
    if not preview:
        raise InputError(
            "The file has no rows. Give a header, then one row per observation and one column "
            "per variable."
        )
    names, body = _find_header(preview, hints, notices)
    positions = choose(names)
    data: Iterator[Row] = chain(body, rest)
    data = data if hints.all_text else _without_footer(data, hints, notices)
    splitter = CellSplitter(doubt_points, hints.all_text)
    lines, numbers, texts = [], [], []
    for block in _blocks(data, max(1, _CELLS_PER_BLOCK // len(names))):
        cells = [row[1] if len(row[1]) == len(names) else _fit(row, names, hints) for row in block]
        grid = np.array(cells, dtype=object).reshape(len(block), len(names))
        block_numbers, block_texts = splitter.split(grid[:, positions].T)
        lines.append(np.array([row[0] for row in block], dtype=np.int64))
        numbers.append(block_numbers)
        texts.append(block_texts)
    vocabulary = splitter.vocabulary
    columns = [
        Column(names[j], j, column_numbers, column_texts, vocabulary)
        for j, column_numbers, column_texts in zip(
            positions, np.hstack(numbers), np.hstack(texts), strict=True
        )
    ]
    return Sheet(columns, pd.Index(np.concatenate(lines), name=hints.unit), notices)


def _blocks(rows: Iterator[Row], size: int) -> Iterator[list[Row]]:
    """Lists of `size` rows; the last is shorter and may be empty."""
    while len(block := list(islice(rows, size))) == size:
        yield block
    yield block


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _is_number(cell: str) -> bool:
    return not math.isnan(parse_number(cell)) or bool(DECIMAL_COMMA.fullmatch(cell.strip()))


def _is_answer(cell: str, hints: Hints) -> bool:
    return _is_number(cell) or fold(cell) in YES_NO or fold(cell) in hints.answers


def _is_prose(cell: str, hints: Hints) -> bool:
    return not _is_answer(cell, hints) and fold(cell) not in GAP_WORDS


def _without_blanks(rows: Iterable[Row], hints: Hints, notices: list[str]) -> Iterator[Row]:
    # A row of empty cells among the data may be someone who answered nothing, so it is counted.
    among_data: list[int] = []
    pending: list[int] = []
    started = False
    for row in rows:
        if any(map(str.strip, row[1])) or (hints.keeps_empty and started and len(row[1]) > 1):
            if pending:
                among_data += pending
                pending = []
            started = True
            yield row
        elif started and len(row[1]) > 1:
            pending.append(row[0])
    if among_data:
        count = counted(len(among_data), "empty row")
        notices.append(f"Skipped {count} (the first is {hints.unit} {among_data[0]}).")


def _without_footer(rows: Iterator[Row], hints: Hints, notices: list[str]) -> Iterator[Row]:
    held: list[Row] = []
    for block in _blocks(rows, _PREVIEW_ROWS):
        held += block
        yield from held[: -2 * _LONGEST_FOOTER]
        del held[: -2 * _LONGEST_FOOTER]
    footer: list[Row] = []
    while len(held) > 1 and len(footer) < _LONGEST_FOOTER and _is_footer(held, hints):
        footer.insert(0, held.pop())
    yield from held
    notices += [
        f"Skipped {hints.unit} {number} ({quoted(_filled(cells)[0])}) below the data."
        for number, cells in footer
    ]


def _is_footer(rows: list[Row], hints: Hints) -> bool:
    """Whether the last of the rows is a note or a row of totals."""
    first, *others = _filled(rows[-1][1]) or [""]
    if any(cells[:1] == [first] for _, cells in rows[:-1]):
        return False
    if fold(first).rstrip(":") in _SUMMARY_WORDS:
        return True
    # One short word could be a slip in a row of data, which must be reported as such.
    is_note = not others and any(map(str.isalpha, first)) and " " in first.strip()
    return is_note and _is_prose(first, hints) and len(rows[0][1]) > 1


def _fit(row: Row, names: list[str], hints: Hints) -> list[str]:
    """The cells of a row whose length is off only by separators at its end."""
    number, cells = row
    short = any(names[len(cells) :]) and not hints.all_text
    if _filled(cells[len(names) :]) or short or not any(names):
        raise InputError(
            f"{hints.unit.capitalize()} {number} has {counted(len(cells), 'cell')}, but the "
            f"table has {counted(len(names), 'column')}. It starts with {quoted(cells[0])}. Give "
            "it one cell per column (an empty one for a gap), put quotes around text that holds "
            "the separator, or name another separator with --separator."
        )
    return (cells + [""] * len(names))[: len(names)]


def _find_header(
    preview: list[Row], hints: Hints, notices: list[str]
) -> tuple[list[str], list[Row]]:
    """The names (empty where there are none), and the rows of the preview that are data."""
    titles = _count_titles(preview, hints)
    notices += [
        f"Skipped {hints.unit} {number} ({quoted(_filled(cells)[0])}) above the table."
        for number, cells in preview[:titles]
    ]
    (number, first), body = preview[titles], preview[titles + 1 :]
    header = hints.header
    if header is None:
        header = _holds_names(preview[titles], body, hints, notices)
        if not header and titles:
            raise _unclear_header(preview[titles], hints)
        if not header:
            notices.append(
                f"The file has no header: {hints.unit} {number} is read as data, and the columns "
                "are named x1, x2 and so on. If it holds names, pass --header."
            )
    if not header:
        return [""] * len(first), preview[titles:]
    names = [tidy(remove_guard(cell.strip())) for cell in first]
    # R's write.table gives the row names no header cell.
    if (
        len(body) > 1
        and not hints.all_text
        and all(len(cells) == len(names) + 1 for _, cells in body)
        and any(cells[-1].strip() for _, cells in body)
        and len({cells[0] for _, cells in body}) == len(body)
    ):
        names.insert(0, "")
    return names, body


def _count_titles(preview: list[Row], hints: Hints) -> int:
    """How many rows at the top are text that is too narrow to be the header."""
    lengths = Counter(len(cells) for _, cells in reversed(preview))
    length = lengths.most_common(1)[0][0]
    widest = min(length, max(len(_filled(cells)) for _, cells in preview))
    for count, (_, cells) in enumerate(preview[:-1]):
        filled, below = _filled(cells), _filled(preview[count + 1][1])
        narrow = 2 * len(filled) < widest or (len(filled) == 1 < widest and cells[0].strip())
        over_names = len(filled) < len(below) and all(
            _is_prose(cell, hints) for cell in below[:_COLUMNS_POLLED]
        )
        comment = cells[0].startswith("#") and len(cells) != length
        over_names = over_names and len(set(below)) == len(below) >= widest - 1
        over_names = over_names and not hints.all_text
        if not (narrow or over_names or comment) or not _is_prose("".join(filled[:1]), hints):
            return count
    return 0


def _holds_names(row: Row, body: list[Row], hints: Hints, notices: list[str]) -> bool:
    """Let each column vote on whether its first cell is like the cells below it."""
    first = row[1]
    others = [
        cells[-len(first) :] if len(cells) == len(first) + 1 and cells[-1].strip() else cells
        for _, cells in body
        if cells != first
    ]
    like_names: list[str] = []
    like_data: list[str] = []
    unseen = False
    for j, cell in enumerate(first[:_COLUMNS_POLLED]):
        below = [fold(cells[j]) for cells in others if j < len(cells)]
        below = [text for text in below if text not in GAP_WORDS]
        if fold(cell) in GAP_WORDS:
            continue
        unseen |= bool(below) and all(map(str.isdecimal, below)) and fold(cell) not in below
        if _is_number(cell) or fold(cell) in below:
            like_data.append(cell)
        elif _is_answer(cell, hints):
            over_numbers = bool(below) and all(map(_is_number, below))
            (like_names if over_numbers else like_data).append(cell)
        elif not below or any(_is_answer(text, hints) for text in below):
            like_names.append(cell)
    if not like_data:
        return bool(like_names) or any(_is_prose(cell, hints) for cell in first)
    if len(like_names) >= len(like_data):
        notices.append(
            f"Read {hints.unit} {row[0]} as the header, though {quoted(like_data[0])} looks like "
            "data. If it is data, pass --no-header."
        )
        return True
    if like_names or _could_be_numbered_names(like_data, unseen):
        raise _unclear_header(row, hints)
    return False


def _could_be_numbered_names(cells: list[str], unseen: bool) -> bool:
    """Distinct numbers may be names: years, item numbers or pandas' own 0, 1, 2."""
    numbers = np.array([parse_number(cell) for cell in cells])
    if not np.isfinite(numbers).all() or len(set(cells)) < len(cells):
        return False
    return unseen or (len(cells) > 2 and bool((np.diff(numbers) == 1).all()))


def _unclear_header(row: Row, hints: Hints) -> InputError:
    return InputError(
        f"{hints.unit.capitalize()} {row[0]} ({quoted(', '.join(row[1][:30]))}) could be the "
        "header or the first row of data. Pass --header or --no-header; or, if the cells are "
        "split in the wrong places, --separator."
    )
