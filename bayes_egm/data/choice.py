"""Which of a source's columns the user has named, and for what."""

import difflib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bayes_egm.data.cells import default_name
from bayes_egm.data.declared import declared
from bayes_egm.data.design import Design
from bayes_egm.data.design_columns import named_columns, requested
from bayes_egm.data.network import refuse_too_wide
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.data.screening import may_name_people
from bayes_egm.errors import InputError
from bayes_egm.options import Items, split_list, tidy
from bayes_egm.study import Study


@dataclass
class Choice:
    """Which columns the user wants. ``positions`` fills in where they stand."""

    columns: Items | None
    exclude: Items | None
    study: Study
    design: Design = field(default_factory=Design)
    kinds: dict[str, str] | None = None
    describing: set[int] = field(default_factory=set)
    modelled: set[int] = field(default_factory=set)
    grouping: set[int] = field(default_factory=set)

    @property
    def named(self) -> set[int]:
        return self.grouping | self.describing | (set() if self.columns is None else self.modelled)

    def positions(self, names: list[str]) -> list[int]:
        """The columns to load. IDs are among them even if unwanted, to see whether they repeat."""
        titles = [name or default_name(j) for j, name in enumerate(names)]
        where: dict[str, list[int]] = {}
        for j, title in enumerate(titles):
            where.setdefault(title, []).append(j)
        grouping = _find(None if self.study.group is None else [self.study.group], where, "--group")
        self.design = requested(self.study, finder(where))
        self.kinds = declared(self.study, finder(where))
        describing = [j for name in named_columns(self.design) for j in where[name]]
        unwanted = {*grouping, *describing, *_find(self.exclude, where, "--exclude")}
        everything = range(len(names))
        chosen = everything if self.columns is None else _find(self.columns, where, "--columns")
        kept = [j for j in dict.fromkeys(chosen) if j not in unwanted]
        refuse_too_wide(len(kept))
        used = list(dict.fromkeys(kept + grouping + describing))
        refuse_duplicates([(names[j], j) for j in used if names[j]])
        self.modelled, self.grouping, self.describing = set(kept), set(grouping), set(describing)
        ids = [j for j, name in enumerate(names) if may_name_people(name)]
        return list(dict.fromkeys(used + ids))


def _find(wanted: Items | None, where: dict[str, list[int]], flag: str) -> list[int]:
    whole = isinstance(wanted, str) and tidy(wanted) in where
    names = [tidy(str(wanted))] if whole else split_list(wanted)
    for name in names:
        if name not in where:
            close = [title for title in where if title.casefold() == name.casefold()]
            close = close or difflib.get_close_matches(name, list(where), n=1)
            hint = f"Did you mean {quoted(close[0])}? " if close else ""
            raise InputError(
                f"{flag} names {quoted(name)}, which is not a column. {hint}The columns are "
                f"{listed([quoted(title) for title in where], most=12)}."
            )
    return [j for name in names for j in where[name]]


def refuse_duplicates(named: Sequence[tuple[str, int]]) -> None:
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            places = listed([str(j + 1) for other, j in named if other == name])
            raise InputError(
                f"Columns {places} share the name {quoted(name)}. Give each its own name, or "
                "leave them out with --exclude."
            )


def finder(where: dict[str, list[int]]) -> Callable[[Any, str], list[str]]:
    """From what a flag names to the titles of those columns."""
    titles = {j: title for title, places in where.items() for j in places}
    return lambda names, flag: [titles[j] for j in _find(names, where, flag)]
