"""Text files whose cells stand between commas, semicolons, tabs, bars or spaces."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bayes_egm.data.cells import Sheet
from bayes_egm.data.framing import Chooser, Hints, Row, Unended, read_rows
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError

# The comma comes late because it also stands inside the numbers of a semicolon file.
_SEPARATORS = ("\t", ";", "|", ",")
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_SAMPLE_LINES = 60


def read_delimited(
    path: Path, hints: Hints, choose: Chooser, encoding: str, separator: str | None
) -> Sheet:
    """Read a text file in one pass."""
    if separator is not None:
        separator = _SPELLED.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(
                f"{quoted(separator)} cannot separate cells. Give --separator one character, "
                "or the word tab or space."
            )
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        file = opener(path, "rt", encoding=encoding, newline="")
    except LookupError:
        raise InputError(
            f"{quoted(encoding)} is not a text encoding. Give --encoding a name such as cp1252, "
            "utf-16 or shift_jis."
        ) from None
    try:
        with file:
            sample = [line.removeprefix("\ufeff") for line in islice(file, _SAMPLE_LINES)]
            if any("\0" in line for line in sample):
                raise UnicodeError
            if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
                separator, sample[0] = separator or hint[1], "\n"
            separator = separator or _find_separator(sample)
            if sample and separator == " ":
                sample[0] = sample[0].removeprefix("# ")  # how numpy.savetxt marks its header
            if separator == " " and not hints.has_short_rows:  # a gap would leave no trace
                hints = replace(hints, has_short_rows=False)
            rows = _rows(chain(sample, file), separator)
            return read_rows(rows, replace(hints, doubt_points=separator == ";"), choose)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, or name "
            "its encoding, as in --encoding cp1252 (Excel's CSV in Western Europe and America) or "
            "--encoding utf-16 (Excel's Unicode text)."
        ) from None


def _split(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    else:
        padding = re.compile(rf'" +(?={re.escape(separator)}|\s*$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    last, line = "", 1
    # Unless the reader is strict, one unclosed quote swallows the rows after it.
    reader = _split(((last := text) for text in lines), separator, strict=True)
    try:
        for cells in reader:
            yield line, cells if last.endswith(("\n", "\r")) else Unended(cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} cannot be split into cells ({error}). Close each quote right before "
            "the next separator, and double any quote inside quoted text."
        ) from None


def _find_separator(sample: list[str]) -> str:
    """The separator that cuts the most lines, and most evenly."""
    sample = [line for line in sample if not line.startswith("# ")] or sample
    shares = {separator: _evenly_cut(sample, separator) for separator in _SEPARATORS}
    best = max(shares, key=lambda mark: shares[mark] - 0.2 * (mark == "," and shares[mark] < 1))
    if shares[best] >= 0.5:
        return best
    if _evenly_cut(sample, " ") > max(0.5, shares[best]) and _has_spaced_numbers(sample):
        return " "
    return best if shares[best] > 0.2 else ","


def _evenly_cut(sample: list[str], separator: str) -> float:
    """The mean of two shares of the rows: those that are cut, and those of the commonest length."""
    try:
        lengths = [len(cells) for cells in _split(sample, separator, strict=False) if cells]
    except csv.Error:
        return 0.0
    counts = Counter(length for length in lengths if length > 1)
    return (counts.total() + max(counts.values())) / 2 / len(lengths) if counts else 0.0


def _has_spaced_numbers(sample: list[str]) -> bool:
    """Whether spaces stand between numbers, and not just between the words of one label."""
    return any(re.search(r"\d +[+-]?\d", line) for line in sample[len(sample) // 2 :])
