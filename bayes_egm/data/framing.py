"""Finding the header and the data among the rows of a text file or a worksheet."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pandas as pd

from bayes_egm.data.cells import GAP_WORDS, TEXT, YES_NO, Column, Sheet, clean, fold, parse_number
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.data.turning import FEATURES
from bayes_egm.errors import InputError

Row = tuple[int, list[str]]  # its number in the file, and its cells
#: Given the names of all columns, the positions of those that are worth loading.
Chooser = Callable[[list[str]], list[int]]

_PREVIEW_ROWS = 60
_COLUMNS_POLLED = 200
_CELLS_PER_BLOCK = 2**16
_LONGEST_NOTE = 10
_SUMMARY_WORDS = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


class Unended(list[str]):
    """The cells of a last line that has no line break."""


@dataclass(frozen=True)
class Hints:
    """What is known of a table before it is read, which helps to tell its rows from the rest.

    Attributes:
        answers: folded labels that the user has named, which are therefore data.
        names: folded names, any of which shows its row to be the header.
        header: whether the first row holds names, or None to work it out.
        unit: what messages call a row: "line" or "row".
        keeps_empty: whether a row of empty cells is data, as it is among tick boxes.
        has_short_rows: whether a row may stop short. By default the other rows tell.
        doubt_points: as for a ``Column``.
    """

    answers: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    header: bool | None = None
    unit: str = "line"
    keeps_empty: bool = False
    has_short_rows: bool | None = None
    doubt_points: bool = False


def read_rows(rows: Iterable[Row], hints: Hints, choose: Chooser) -> Sheet:
    """The chosen columns, without titles, blank rows and footers."""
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
    hints = replace(hints, answers=hints.answers | {*map(fold, names)})
    data = _filled_out(_without_footer(chain(body, rest), hints, notices), names, hints, notices)
    lines: list[int] = []
    grids: list[np.ndarray] = [np.empty((0, len(positions)), TEXT)]
    while block := list(islice(data, max(1, _CELLS_PER_BLOCK // len(names)))):
        grids.append(np.array([cells for _, cells in block], object)[:, positions].astype(TEXT))
        lines += [number for number, _ in block]
    columns = [
        Column.of_text(names[j], j, np.concatenate([grid[:, at] for grid in grids]))
        for at, j in enumerate(positions)
    ]
    columns = [replace(column, doubt_points=hints.doubt_points) for column in columns]
    return Sheet(columns, pd.Index(lines, np.int64, name=hints.unit), notices)


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _is_number(cell: str) -> bool:
    return not math.isnan(parse_number(clean(cell).replace(",", ".")))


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
            among_data += pending
            pending, started = [], True
            yield row
        elif started and len(row[1]) > 1:
            pending.append(row[0])
    if among_data:
        count = counted(len(among_data), "empty row")
        notices.append(f"Skipped {count} (the first is {hints.unit} {among_data[0]}).")


def _without_footer(rows: Iterator[Row], hints: Hints, notices: list[str]) -> Iterator[Row]:
    held: list[Row] = []
    for row in rows:
        held.append(row)
        if len(held) > 2 * _LONGEST_NOTE:
            yield held.pop(0)
    footer: list[Row] = []
    while len(held) > 1 and len(footer) < _LONGEST_NOTE and _is_footer(held, hints):
        footer.insert(0, held.pop())
    yield from held
    notices += [
        f"Skipped {hints.unit} {number} ({quoted(_filled(cells)[0])}) below the data."
        for number, cells in footer
    ]


def _is_footer(rows: list[Row], hints: Hints) -> bool:
    """Whether the last of the rows is a note or a row of totals."""
    first, *others = _filled(rows[-1][1]) or [""]
    if fold(first) in hints.answers or any(cells[:1] == [first] for _, cells in rows[:-1]):
        return False
    if fold(first).rstrip(":") in _SUMMARY_WORDS:
        return True
    # One short word could be a slip in a row of data, which must be reported as such.
    is_note = not others and any(map(str.isalpha, first)) and " " in first.strip()
    return is_note and _is_prose(first, hints) and len(rows[0][1]) > 1


def _filled_out(
    rows: Iterable[Row], names: list[str], hints: Hints, notices: list[str]
) -> Iterator[Row]:
    """Each row with a cell for each name.

    Some programs end a row at its last answer. Then several rows are short, and none ends in a
    gap. Any other short row may have lost a cell from its middle.
    """
    width = max((at + 1 for at, name in enumerate(names) if name), default=len(names))
    short: Row | None = None
    num_short, ends_in_gap = 0, False
    for number, cells in rows:
        if _filled(cells[len(names) :]):
            raise _wrong_length((number, cells), names, hints)
        if len(cells) < width and isinstance(cells, Unended) and not hints.has_short_rows:
            raise InputError(
                f"Line {number} has {counted(len(cells), 'cell')} of {width:,} and no line "
                "break, as if the file was cut short. Export it again, or if the row is whole, end "
                "the line."
            )
        if len(cells) < width:
            short, num_short = short or (number, cells), num_short + 1
        ends_in_gap |= len(cells) >= len(names) and not cells[width - 1].strip()
        yield number, (cells + [""] * (len(names) - len(cells)))[: len(names)]
    if short and not hints.has_short_rows:
        if hints.has_short_rows is False or num_short == 1 or ends_in_gap or not any(names):
            raise _wrong_length(short, names, hints)
        notices.append(f"Took {num_short:,} short rows to end at their last answer.")


def _wrong_length(row: Row, names: list[str], hints: Hints) -> InputError:
    return InputError(
        f"{hints.unit.capitalize()} {row[0]} has {counted(len(row[1]), 'cell')}, but the table has "
        f"{counted(len(names), 'column')}. It starts with {quoted(row[1][0])}. Give it one cell "
        "per column (an empty one for a missing value), put quotes around text that holds the "
        "separator, or name another separator with --separator."
    )


def _find_header(
    preview: list[Row], hints: Hints, notices: list[str]
) -> tuple[list[str], list[Row]]:
    """The names (empty where there are none), and the rows of the preview that are data."""
    headings = (
        at
        for at, (_, cells) in enumerate(preview[:_LONGEST_NOTE])
        if FEATURES.fullmatch(cells[0].strip()) or hints.names & {*map(fold, cells)}
    )
    heading = None if hints.header is False else next(headings, None)
    titles = _count_titles(preview, hints) if heading is None else heading
    notices += [
        f"Skipped {hints.unit} {number} ({quoted(_filled(cells)[0])}) above the table."
        for number, cells in preview[:titles]
    ]
    (number, first), body = preview[titles], preview[titles + 1 :]
    header = hints.header if heading is None else True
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
    names = [*map(clean, first)]
    # R's write.table gives the row names no header cell.
    if (
        len(body) > 1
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
