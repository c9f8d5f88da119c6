"""Fitting users' names into pictures."""

import unicodedata
from collections.abc import Iterable

_NARROW, _WIDE = set(" !'(),-./:;I[]fijlrt|"), set("%@MWmw…—")


def text_width(text: str, font_size: float) -> float:
    """A little more than the pixels that a sans-serif font needs."""
    return font_size * sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if unicodedata.combining(character):
        return 0.0
    if character in _WIDE or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return 0.37 if character in _NARROW else 0.72 if character.isupper() else 0.62


def shortened(names: Iterable[object], most: int = 30) -> list[str]:
    """Names on one line and of at most ``most`` characters, cut so that they still differ."""
    whole = [_one_line(str(name)) for name in names]
    distinct = len(set(whole))
    for tail in (0, most // 3, 2 * most // 3):
        head = most - 1 - tail
        cut = [n if len(n) <= most else f"{n[:head].rstrip()}…{n[len(n) - tail :]}" for n in whole]
        if len(set(cut)) == distinct:
            return cut
    number = {name: index for index, name in enumerate(dict.fromkeys(whole), start=1)}
    return [n if len(n) <= most else f"{n[: most - 7]}… #{number[n]}" for n in whole]


def _one_line(text: str) -> str:
    return "".join(" " if unicodedata.category(c) in ("Cc", "Zl", "Zp") else c for c in text)
