"""A network's key to its nodes: the full names by group, and the rings."""

from typing import NamedTuple

import numpy as np

from bayes_egm.plots.chart import Mark, Words
from bayes_egm.plots.lettering import shortened, text_width
from bayes_egm.plots.styles import NO_GROUP, NodeStyle, disc, group_fill

_ROW, _SWATCH, _GUTTER, _LONGEST = 19, 6, 24, 48


class _Row(NamedTuple):
    """A node's two labels; or with a ``fill``, a heading."""

    text: str
    short: str = ""
    fill: str = ""
    ring: float = np.nan


def _blocks(style: NodeStyle) -> list[list[_Row]]:
    full = shortened(style.full, _LONGEST)
    rows = [_Row(text, short) for text, short in zip(full, style.short, strict=True)]
    explained = any(row.text != row.short for row in rows)
    titles, blocks = shortened(style.groups, _LONGEST), []
    for index, nodes in enumerate(style.groups.values()):
        heading = _Row(titles[index], fill=group_fill(index))
        blocks.append([heading, *(rows[node] for node in nodes if explained)])
    grouped = {node for nodes in style.groups.values() for node in nodes}
    if others := [row for node, row in enumerate(rows) if node not in grouped]:
        blocks.append([_Row("no group", fill=NO_GROUP)] * bool(grouped) + others * explained)
    if style.rings is not None:
        blocks.append([_Row("ring: predictability, R²", fill=NO_GROUP, ring=0.65)])
    return [block for block in blocks if block]


def node_key(
    style: NodeStyle, corner: np.ndarray, height: float, font_size: float
) -> tuple[list[Mark], np.ndarray]:
    """Marks that hang from an upper left corner, in columns, and the corner opposite."""
    (x, top), most = corner, max(6, int(height // _ROW))
    columns: list[list[tuple[float, _Row]]] = []
    depth = np.inf
    for block in _blocks(style):
        if depth + len(block) > most and (len(block) <= most or depth + 3 > most):
            depth = np.inf  # keep a group together
        for row in block:
            if depth + 1 > most:
                columns.append([])
                depth = 0
            columns[-1].append((top - _ROW * (depth + 0.5), row))
            depth += 1
        depth += 0.4
    marks: list[Mark] = []
    indent = (
        max(2 * _SWATCH + 4, *(1.2 * text_width(short, font_size) for short in style.short)) + 8
    )
    for column in columns:
        for y, row in column:
            if row.fill:
                marks += disc(x + _SWATCH + 1, y, _SWATCH + 1, row.fill, row.ring)
            else:
                marks.append(Words([x], [y], [row.short], angles=[0], bold=True))
            heading = bool(row.fill) and bool(np.isnan(row.ring))
            marks.append(Words([x + indent], [y], [row.text], angles=[0], bold=heading))
        widths = (text_width(row.text, font_size) * (1.12 if row.fill else 1) for _, row in column)
        x += indent + max(widths) + _GUTTER
    bottom = min((y - _ROW / 2 for column in columns for y, _ in column), default=top)
    return marks, np.array([x - _GUTTER * bool(columns), bottom])
