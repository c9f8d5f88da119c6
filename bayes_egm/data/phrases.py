"""Counts, lists and numbers, written as the messages about data write them."""

import difflib
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 6) -> str:
    """'a, b and c', cut short with 'and 12 more' when the list is long."""
    if len(items) > most:
        return f"{', '.join(items[: most - 1])} and {len(items) - most + 1:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(text: object) -> str:
    """A name or a cell in quotes, on one line and of bounded length."""
    shown = str(text)
    return repr(shown if len(shown) <= 60 else shown[:57] + "...")


def columns_named(names: Sequence[str]) -> str:
    """The word column or columns, and the quoted names."""
    return f"column{'' if len(names) == 1 else 's'} {listed([quoted(name) for name in names])}"


def number_text(value: float) -> str:
    """The shortest text that reads back as the number: '2', not '2.0'."""
    return repr(float(value) + 0.0).removesuffix(".0")


def did_you_mean(name: str, known: Sequence[str]) -> str:
    """A sentence, after a space, if some known name is near."""
    close = [other for other in known if other.casefold() == name.casefold()]
    close = close or difflib.get_close_matches(name, known, n=1)
    return f" Did you mean {quoted(close[0])}?" if close else ""
