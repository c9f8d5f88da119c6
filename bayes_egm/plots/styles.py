"""How a paper's network shows its nodes: short labels, full names, groups and rings."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_egm.analysis.membership import Groups, is_list, items_of, members, position_of
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError
from bayes_egm.plots.chart import Curve, Mark
from bayes_egm.plots.lettering import shortened

Labels = Mapping[str, str | tuple[str, str]] | bool

#: Characters that fit inside a node.
LONGEST_SHORT = 5
# Light enough for dark letters. The first seven are tints of Okabe and Ito's colours.
_FILLS = (
    *("#f2c566", "#9ad2f2", "#73caab", "#e3b1cc", "#f6ef8e", "#eb9f73", "#8fa3dd", "#c2c8ce"),
    *("#b5d65f", "#c496f0", "#f58a9b", "#c4a98a"),
)
NO_GROUP, _RIM = "#ffffff", "#3e4c59"
#: The share of a disc's radius that lies inside its ring.
INSIDE_RING = 0.74


@dataclass(frozen=True, eq=False)
class NodeStyle:
    """Nodes as discs with their labels inside.

    Attributes:
        short: what each node holds; ``full`` is what the key calls it.
        groups: each group's nodes, by position. A node may be in none.
        rings: (p,) the share of each node's ring that is filled; NaN for no ring.
    """

    short: Sequence[str]
    full: Sequence[str]
    groups: Mapping[str, Sequence[int]]
    rings: np.ndarray | None = None

    @classmethod
    def of(
        cls, names: Sequence[str], groups: Groups | None = None, labels: Labels | None = None
    ) -> "NodeStyle":
        """From a user's arguments, which ``plots.network`` documents."""
        return cls(*_labels(names, labels), {} if groups is None else members(names, groups))

    @property
    def fills(self) -> list[str]:
        fills = [NO_GROUP] * len(self.short)
        for index, nodes in enumerate(self.groups.values()):
            for node in nodes:
                fills[node] = group_fill(index)
        return fills


def group_fill(index: int) -> str:
    if index < len(_FILLS):
        return _FILLS[index]
    shades = colorsys.hls_to_rgb(index * 0.382 % 1, 0.7 + 0.15 * (index % 2), 0.6)
    return "#" + "".join(f"{round(255 * shade):02x}" for shade in shades)


def disc(x: float, y: float, radius: float, fill: str, ring: float, tip: str = "") -> list[Mark]:
    """A circle, with that share of its rim filled clockwise from the top. NaN gives no ring."""
    share = 1 if np.isnan(ring) else ring
    turns = np.linspace(0, 2 * np.pi * share, 65)
    xs, ys = x + radius * np.sin(turns), y + radius * np.cos(turns)
    if np.isnan(ring):
        return [Curve(xs, ys, _RIM, 0.8, fill=fill, tip=tip)]
    return [
        *disc(x, y, radius, "#ffffff", np.nan),
        Curve([x, *xs], [y, *ys], _RIM, 0, fill=_RIM),
        *disc(x, y, INSIDE_RING * radius, fill, np.nan, tip),
    ]


def _labels(names: Sequence[str], labels: Labels | None) -> tuple[list[str], list[str]]:
    """A node holds its name if all the names fit, and else its column's number."""
    fit = max(map(len, names)) <= LONGEST_SHORT
    short = list(names) if fit else [str(number + 1) for number in range(len(names))]
    full, example = list(names), "{'q1': 'Feeling sad'} or {'q1': ('Sad', 'Feeling sad')}"
    given = (
        [] if labels is None or isinstance(labels, bool) else items_of("labels", labels, example)
    )
    for name, label in given:
        node = position_of(names, name, "labels")
        own = list(label) if is_list(label) else ["", label]
        if len(own) != 2 or not all(isinstance(text, str) for text in own):
            raise InputError(f"The label of {quoted(name)} is {label!r}. Write it as in {example}.")
        if len(own[0]) > LONGEST_SHORT:
            raise InputError(
                f"The short label {quoted(own[0])} does not fit in a node. Give at most "
                f"{LONGEST_SHORT} characters."
            )
        short[node], full[node] = own[0] or short[node], own[1] or full[node]
    for node, label in enumerate(short):
        if (first := short.index(label)) < node:
            raise InputError(
                f"{quoted(names[first])} and {quoted(names[node])} both have the short label "
                f"{quoted(label)}. Give each node its own."
            )
    return shortened(short), full
