"""Which of a source's columns the user has named, and for what."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bayes_egm.data.cells import default_name
from bayes_egm.data.design import SINGLE, Design
from bayes_egm.data.design_columns import named_columns
from bayes_egm.data.network import refuse_too_wide
from bayes_egm.data.phrases import did_you_mean, listed, quoted
from bayes_egm.data.request import requested
from bayes_egm.data.screening import may_name_people
from bayes_egm.errors import InputError
from bayes_egm.options import Items, split_list, tidy
from bayes_egm.study import Study

#: The type that each option of ``read_table`` gives.
_TYPES = {"nominal": "nominal", "continuous": "continuous", "counts": "count", "ordinal": "ordinal"}


@dataclass
class Choice:
    """Which columns the user wants. ``positions`` fills in where they stand."""

    columns: Items | None
    exclude: Items | None
    study: Study
    design: Design = field(default_factory=Design)
    kinds: dict[str, str] | None = None
    named: set[int] = field(default_factory=set)
    modelled: set[int] = field(default_factory=set)
    excluded: set[int] = field(default_factory=set)
    group: str | None = None

    def positions(self, names: list[str]) -> list[int]:
        """The columns to load. So are those that may show IDs, the rows' order or their totals."""
        titles = [name or default_name(j) for j, name in enumerate(names)]
        find = partial(find_columns, titles)
        self.group = None if self.study.group is None else find([self.study.group], "--group")[0]
        self.design, self.kinds = requested(self.study, find), declared(self.study, find)
        describing, excluded = (
            {self.group, *named_columns(self.design)},
            find(self.exclude, "--exclude"),
        )
        self.excluded = {j for j, title in enumerate(titles) if title in excluded}
        self.named.update(j for j, title in enumerate(titles) if title in describing)
        chosen = list(range(len(names)))
        if self.columns is not None:
            wanted = dict.fromkeys(find(self.columns, "--columns"))
            chosen = [j for name in wanted for j, title in enumerate(titles) if title == name]
        kept = [j for j in chosen if j not in self.named and j not in self.excluded]
        refuse_too_wide(len(kept))
        used = kept + sorted(self.named)
        refuse_duplicates([(names[j], j) for j in used if names[j]])
        self.modelled = set(kept)
        self.named.update(() if self.columns is None else kept)
        by_order = self.design.series and not self.design.time
        every = by_order or self.design.exposure not in (None, *titles)
        others = [j for j, name in enumerate(names) if every or may_name_people(name)]
        return list(dict.fromkeys(used + others))


def declared(study: Study, find: Callable[[Any, str], list[str]]) -> dict[str, str] | None:
    """The type of each column that the study names, or None if no such option is given."""
    kinds: dict[str, str] = {}
    for option, kind in _TYPES.items():
        for name in find(getattr(study, option), f"--{option}"):
            if kinds.setdefault(name, kind) != kind:
                raise InputError(
                    f"Column {quoted(name)} is given two types, {kinds[name]} and {kind}. Name it "
                    "in one flag only."
                )
    return kinds if _TYPES.keys() & study.given else None


def find_columns(titles: Sequence[str], wanted: Items | None, flag: str) -> list[str]:
    """The titles that a flag names. In a list, A:B stands for the columns from A to B."""
    known = dict.fromkeys(titles)
    whole = isinstance(wanted, str) and tidy(wanted) in known
    names = [tidy(str(wanted))] if whole else list(split_list(wanted))
    if flag.removeprefix("--") not in (*SINGLE, "group", "reference"):
        names = [name for item in names for name in _spelled_out(item, list(known))]
    for name in names:
        if name not in known:
            raise InputError(
                f"{flag} names {quoted(name)}, which is not a "
                f"column.{did_you_mean(name, list(known))} The columns are "
                f"{listed([quoted(title) for title in known], most=12)}."
            )
    return names


def _spelled_out(item: str, titles: list[str]) -> list[str]:
    parts = item.split(":") if item not in titles else []
    splits = [
        [":".join(x).strip() for x in (parts[:at], parts[at:])] for at in range(1, len(parts))
    ]
    for ends in splits:
        if {*ends} <= {*titles}:
            first, last = map(titles.index, ends)
            return titles[first : last + 1] or titles[last : first + 1][::-1]
    # The message should name the end that is wrong.
    return next((ends for ends in splits if {*ends} & {*titles}), [item])


def refuse_duplicates(named: Sequence[tuple[str, int]]) -> None:
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            places = listed([str(j + 1) for other, j in named if other == name])
            raise InputError(
                f"Columns {places} share the name {quoted(name)}. Give each its own name, or "
                "leave them out with --exclude."
            )
