"""What a user says of nodes by name, such as the group of each."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from bayes_egm.data.phrases import listed, quoted
from bayes_egm.errors import InputError
from bayes_egm.options import tidy

Groups = Mapping[Any, Any]


def items_of(argument: str, mapping: object, example: str) -> list[tuple[Hashable, Any]]:
    if not isinstance(mapping, Mapping | pd.Series):
        raise InputError(
            f"{argument} is of type {type(mapping).__name__}. Give a mapping, such as {example}."
        )
    return list(mapping.items())


def position_of(names: Sequence[str], name: object, argument: str) -> int:
    for spelling in (str(name), tidy(str(name))):
        if spelling in names:
            return names.index(spelling)
    raise InputError(
        f"The {argument} name {quoted(name)}, which is not a node. The nodes are "
        f"{listed([quoted(own) for own in names], 20)}."
    )


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def members(names: Sequence[str], groups: Groups) -> dict[str, list[int]]:
    items = items_of("groups", groups, "{'mood': ['sad', 'tired']} or {'sad': 'mood'}")
    if any(is_list(value) for _, value in items):
        items = [(name, group) for group, own in items for name in (own if is_list(own) else [own])]
    group_of: dict[int, str] = {}
    for name, group in items:
        node = position_of(names, name, "groups")
        if pd.isna(group) is True or group == "":
            continue
        if group_of.setdefault(node, str(group)) != str(group):
            raise InputError(
                f"{quoted(name)} is in the groups {quoted(group_of[node])} and {quoted(group)}, "
                "and a node belongs to one. Put it in one of them."
            )
    return {
        group: sorted(node for node, own in group_of.items() if own == group)
        for group in dict.fromkeys(group_of.values())
    }
