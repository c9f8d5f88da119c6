"""Reading the column of times: prompt numbers, dates, date-times and Unix stamps."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_egm.data.cells import Column
from bayes_egm.data.columns import cell_labels, refuse_cell
from bayes_egm.data.numerals import with_local_numbers

_DAY = 86_400
#: Unix stamps from 1979 to 2128. Prompt numbers are smaller, and 202405311200 fits no unit.
_UNIX_SECONDS = 3e8, 5e9
#: A spreadsheet's days from 1982 to 2064, and its number for 1970-01-01.
_SERIAL_DAYS, _SERIAL_EPOCH = (30_000, 60_000), 25_569
_YEARS = 1700, 2200
_DATE = re.compile(r"\d{4}\D+\d|\d\D+\d{4}|\d[/. -]\w+[/. -]\d\d|^(19|20)\d{6}")
_DAY_AND_MONTH = r"^\D*(?P<first>\d\d?)(?P<mark>[/.-]) ?(?P<second>\d\d?)[/.-] ?(?P<rest>\d\d.*)"
_ZONE = (
    r"(?P<local>.*?\d:\d\d(?:[:.,]\d+)*(?: ?[AaPp]\.?[Mm]\b\.?)?) ?[A-Z]{0,5} ?"
    r"(?:(?P<hours>[+-]\d\d?):?(?P<minutes>\d\d)?)?(?: ?[\[(].*)?$"
)


class Times(NamedTuple):
    """(n,) prompt numbers, or if ``stamped`` days since 1970, with the ``dates`` that were read."""

    values: np.ndarray
    stamped: bool
    dates: str | None = None


def read_times(column: Column, rows: pd.Index, dates: str | None, has_days: bool) -> Times:
    """``dates`` is "dmy" or "mdy", for where the cells do not show it."""
    times = find_stamps(column, rows, dates)
    if times is None:
        is_clock = any(":" in word for word in column.words().values()) and has_days
        column = with_local_numbers(column, rows, units=is_clock)
        numbers, present = column.numbers, column.numbers[~np.isnan(column.numbers)]
        times = Times(numbers / 24 if is_clock else numbers, is_clock)
        if (np.floor(present) < present).any() and _SERIAL_DAYS[0] < present.min() < _SERIAL_DAYS[
            1
        ]:
            times = Times(numbers - _SERIAL_EPOCH, True)
    wrong = np.isnan(times.values) & (column.is_text | (column.numbers > 0))
    wrong |= np.isinf(times.values) | (
        (np.floor(times.values) < times.values) & (not times.stamped)
    )
    refuse_cell(
        column,
        rows,
        wrong,
        "but --time needs whole numbers that rise by 1 from one prompt to the next, or stamps "
        "such as 2024-05-31 09:30 or 1717147800, or times of day beside --day. Correct it, or "
        "leave --time out if the rows are in order and none is skipped.",
    )
    return times


def find_stamps(column: Column, rows: pd.Index, dates: str | None) -> Times | None:
    """None unless most cells are stamps. Any other is NaN."""
    positions, labels = cell_labels(column)
    numbers, most = column.numbers, (positions >= 0).sum() / 2
    for unit in (1, 1e3, 1e6, 1e9):
        is_unix = (_UNIX_SECONDS[0] < numbers / unit) & (numbers / unit < _UNIX_SECONDS[1])
        if is_unix.sum() > most:
            return Times(np.where(is_unix, numbers / unit / _DAY, np.nan), True)
    dated = np.array([*(bool(_DATE.search(label)) for label in labels), False])
    if (dated[positions] & ~(np.abs(numbers) < 1e7)).sum() <= most:
        return None
    text = pd.Series([*labels, ""], dtype=object).where(dated, "")
    zone = text.str.extract(_ZONE)
    text = zone["local"].where(zone["local"].notna(), text)
    parts = text.str.extract(_DAY_AND_MONTH).dropna()
    if dates := _order_of(parts, column, rows, positions, dates):
        month, day = ("second", "first") if dates == "dmy" else ("first", "second")
        text[parts.index] = parts[month] + "/" + parts[day] + "/" + parts["rest"]
    stamps = pd.to_datetime(text, format="mixed", errors="coerce", utc=True).dt.tz_localize(None)
    stamps = stamps.where(stamps.dt.year.between(*_YEARS))
    days = (stamps - pd.Timestamp(0, unit="s")).dt.total_seconds() / _DAY
    hours = zone["hours"].astype(float)
    hours += np.copysign(zone["minutes"].astype(float).fillna(0) / 60, hours)
    if (days % 1).any():  # time as it passed, on the clock of the usual zone
        days -= (hours - hours.median()).fillna(0) / 24 if hours.notna().any() else 0
    return Times(days.to_numpy(float)[positions], True, dates)


def _order_of(
    parts: pd.DataFrame, column: Column, rows: pd.Index, positions: np.ndarray, given: str | None
) -> str | None:
    """Whether the day or the month comes first in 05/03/2024. With dots it is the day."""
    first, second = (parts[name].astype(int) for name in ("first", "second"))
    dmy, mdy = (np.isin(positions, parts.index[part > 12]) for part in (first, second))
    if dmy.any() or mdy.any():
        reason = "but other dates have the day and the month the other way round. Write all alike."
        refuse_cell(column, rows, min(dmy, mdy, key=np.count_nonzero), reason)
        return "dmy" if dmy.any() else "mdy"
    if not given:
        refuse_cell(
            column,
            rows,
            np.isin(positions, parts.index[(first != second) & (parts["mark"] != ".")]),
            "and no date shows whether the day or the month comes first. Pass --dates dmy or "
            "--dates mdy, or write the dates as 2024-05-31.",
        )
    return given or ("dmy" if (parts["mark"] == ".").any() else None)
