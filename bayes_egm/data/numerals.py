"""Numbers as people write them: 1,5 and 2,610.00, and amounts such as $12,000, 5.5 h and 5:30."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data.cells import NO_TEXT, Column, parse_number
from bayes_egm.data.phrases import quoted
from bayes_egm.data.table import name_row
from bayes_egm.errors import InputError

FEW_SLIPS = 3
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
AMOUNT = re.compile(
    r"(?P<sign>[+−-]?)(?P<money>[$€£¥₹]|(?:USD|EUR|GBP|CHF) )? ?(?P<digits>[+−-]?[\d.,:' ’]*\d) ?"
    r"(?P<unit>[$€£¥₹%]|°?[^\W\d_][^\d\s]*)?"
)
#: These change what the digits mean.
_NO_UNITS = ("k", "K", "M", "am", "pm", "AM", "PM")
#: For each decimal mark, the digits that fit it. In India, groups of two come before the last.
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{other}]\d{{2,3}})*[{other}]\d{{3}}|\d*)(?:[{mark}]\d+)?"
        r"(?:[eE][+-]?\d+)?|\d+(?::[0-5]\d){1,2}"
    )
    for mark, other in (".,", ",.")
}


def with_local_numbers(column: Column, rows: pd.Index, units: bool = False) -> Column:
    """The column with its marks read, and with ``units`` the one unit that its cells may have."""
    words = column.words()
    if not words and not _may_mark_thousands(column):
        return column
    spelled = {k: column.vocabulary[k] for k in pd.unique(column.cells) if k != NO_TEXT}
    digits, found = {}, set()
    for k, text in spelled.items():
        parts = AMOUNT.fullmatch(text)
        own = (parts["sign"] + parts["digits"]) if parts else text
        own = re.sub("[ '’]", "", own).replace("−", "-")
        unit = parts and (parts["money"] or parts["unit"] or ":" * (":" in own))
        if (units or not unit) and any(form.fullmatch(own) for form in _FORMS.values()):
            digits[k] = own
            found |= {unit} if unit else set()
    slips = len(words.keys() - digits.keys())
    allowed = len(digits) / 3 if found else max(FEW_SLIPS, len(digits))
    if len(found) > 1 or found & {*_NO_UNITS} or slips > allowed or not digits:
        return column
    mark = _decimal_mark([*digits.values()], bool(found & {*"$€£¥₹"}), column.doubt_points)
    if mark is None:
        marked = [k for k, own in digits.items() if "," in own or "." in own]
        at = int(np.isin(column.cells, marked).argmax())
        raise InputError(
            f"Column {quoted(column.title)} has {quoted(spelled[column.cells[at]])} in "
            f"{name_row(rows, at)}, and its cells do not show which mark sets off decimals and "
            "which thousands. Save the file with commas between cells, decimal points and no mark "
            "for thousands, or leave the column out with --exclude."
        )
    values = pd.Series(column.cells).map({k: _value(own, mark) for k, own in digits.items()})
    if (
        ":" in found
        and np.diff(np.sort(values.dropna())).max(initial=0) > 12 > 24 - values.max() > 0
    ):
        raise InputError(
            f"Column {quoted(column.title)} holds clock times on both sides of midnight, where "
            "0:30 would count as 23 hours before 23:30. Write it as 24:30."
        )
    return replace(column, numbers=np.where(values.isna(), column.numbers, values))


def respelled(column: Column, values: np.ndarray) -> list[str]:
    """A notice if the column became numbers that its cells do not plainly spell."""
    changed = pd.notna(values) & (values != column.numbers) & (values.dtype != object)
    return [
        f"Read {quoted(column.vocabulary[column.cells[at]])} in column {quoted(column.title)} as "
        f"{values[at]:,.12g}, and its other cells likewise."
        for at in np.flatnonzero(changed)[:1]
        if parse_number(column.vocabulary[column.cells[at]].replace(",", ".")) != values[at]
    ]


def _may_mark_thousands(column: Column) -> bool:
    """One ordinary fraction rules it out, which spares most columns a look at every cell."""
    fractions = column.cells[(np.floor(column.numbers) < column.numbers) & (column.cells >= 0)]
    pointed = (np.strings.find(column.vocabulary, ".") >= 0).any()
    return bool(pointed) and all(THOUSANDS.fullmatch(column.vocabulary[k]) for k in fractions)


def _decimal_mark(numbers: list[str], is_money: bool, doubt_points: bool) -> str | None:
    """None where the cells contradict each other, or leave it open."""
    fitting = [mark for mark, form in _FORMS.items() if all(map(form.fullmatch, numbers))]
    marked = [own for own in numbers if THOUSANDS.fullmatch(own)]
    if len(fitting) < 2 or not marked:
        return fitting[0] if fitting else None
    if len(marks := {own[-4] for own in marked}) > 1:
        return None
    mark, bare = marks.pop(), [abs(_value(own, ".")) for own in {*numbers} - {*marked}]
    largest, padded = max(bare, default=0), any(own.endswith("0") for own in marked)
    # A program that wrote 2.61 as 2.610 would have written 884 as 884.000.
    if padded and largest < 1000 and (is_money or sum(size >= 100 for size in bare) > 2):
        return "." if mark == "," else ","
    is_tick = not largest and marked == [f"1{mark}000"]
    is_plain = mark == "." and not doubt_points and not (10 if padded else 100) <= largest < 1000
    return mark if is_tick or is_plain else None


def _value(digits: str, mark: str) -> float:
    """5:30 is 5.5, in the unit of its first part."""
    plain = digits.replace("." if mark == "," else ",", "").replace(",", ".")
    return sum(float(part) / 60**at for at, part in enumerate(plain.split(":")))
