"""The nodes of a network on the page. Lines or arrows of any kind can be drawn between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.plots.chart import INK, Axis, Chart, Curve, Dots, Mark, Segments, Words
from bayes_egm.plots.keys import node_key
from bayes_egm.plots.labels import Links, untangled
from bayes_egm.plots.layout import bends, circle_positions, cluster_order, spring_positions
from bayes_egm.plots.lettering import shortened, text_width
from bayes_egm.plots.styles import INSIDE_RING, NodeStyle, disc

Layout = str | Mapping[str, Sequence[float]]

#: Past this many nodes, they go round a circle.
MOST_ON_SPRINGS = 60
_KEY_GAP, _PAGE_WIDTH = 24, 1000


@dataclass(frozen=True, eq=False)
class Placement:
    """Positions in pixels.

    Attributes:
        points: (p, 2) the centres of the nodes, which reach ``radius`` from there.
        corners: (2, 2) the lower left and upper right of the nodes and their labels.
        style: without one, a node is a dot with its name beside it.
    """

    names: Sequence[str]
    points: np.ndarray
    radius: float
    words: Words
    corners: np.ndarray
    font_size: float
    on_circle: bool
    style: NodeStyle | None = None

    @property
    def widest(self) -> float:
        """What the strongest edge adds to the width of a hairline."""
        return self._scale * (
            0.8 * self.radius if self.style is None else min(8, 0.45 * self.radius)
        )

    @property
    def _scale(self) -> float:
        """Lines grow with a picture that a page must shrink."""
        return max(1.0, np.ptp(self.points[:, 0]) / _PAGE_WIDTH)

    def bends(self, j: np.ndarray, k: np.ndarray) -> np.ndarray:
        """``Segments.bend`` of lines from the nodes j to the nodes k."""
        if self.on_circle:
            # Toward the centre, which lifts the lines between neighbours into view.
            plane = self.points @ np.array([1, 1j])
            chords = plane[k] - plane[j]
            depths = (chords.conj() * -plane[j]).imag / np.abs(chords)  # to the centre, on the left
            return depths / np.abs(plane[j]) * (18 * self._scale + 0.2 * np.abs(chords))
        return bends(self.points, j, k, self.radius + 6)

    def lines(self, j: np.ndarray, k: np.ndarray, notes: Iterable[str]) -> Segments:
        """From the nodes j to the nodes k, with the names and a note under the pointer."""
        names, (x0, y0), (x1, y1) = self.names, self.points[j].T, self.points[k].T
        tips = [f"{names[a]} — {names[b]}: {note}" for a, b, note in zip(j, k, notes, strict=True)]
        return Links(x0, y0, x1, y1, tips=tips, bend=self.bends(j, k))

    def shifted(self, offset: np.ndarray) -> "Placement":
        words = replace(self.words, x=self.words.x + offset[0], y=self.words.y + offset[1])
        return replace(self, points=self.points + offset, words=words)

    def node_marks(self, hidden: np.ndarray) -> list[Mark]:
        """The nodes and their labels, to go on top of the lines."""
        marks: list[Mark] = []
        if style := self.style:
            rings = np.full(len(self.names), np.nan) if style.rings is None else style.rings
            nodes = zip(self.points, style.fills, rings, style.full, strict=True)
            for (x, y), fill, ring, name in nodes:
                marks += disc(x, y, self.radius, fill, ring, name)
            return [*marks, self.words]
        for members, hollow, label in ((~hidden, False, "observed"), (hidden, True, "hidden")):
            x, y = self.points[members].T
            tips = [self.names[node] for node in np.flatnonzero(members).tolist()]
            label = label if hidden.any() else ""
            marks.append(Dots(x, y, INK, self.radius, hollow=hollow, label=label, tips=tips))
        return [*marks, self.words]

    def extent(self, marks: Sequence[Mark]) -> np.ndarray:
        """``corners``, widened to hold the loops, and the lines that bend outward."""
        lines = (mark.columns[:6].reshape(3, 2, -1) for mark in marks if isinstance(mark, Segments))
        middles = [(start + 2 * control + end).T / 4 for start, control, end in lines]
        middles += [np.column_stack([mark.x, mark.y]) for mark in marks if isinstance(mark, Curve)]
        points = np.vstack([self.corners, *(at + margin for at in middles for margin in (-8, 8))])
        return np.array([points.min(axis=0), points.max(axis=0)])

    def chart(self, lines: Sequence[Mark], hidden: np.ndarray, description: str) -> Chart:
        """The lines, the nodes on top with their names clear of them, and any key on the right."""
        nodes = self
        if not (self.style or self.on_circle):
            widths = [text_width(text, self.font_size) for text in self.words.texts]
            halves = np.column_stack([widths, np.full(len(widths), self.font_size)]) / 2 + 2
            lines, centres = untangled(lines, self.points, self.radius, halves)
            ends = np.vstack([self.corners, centres - halves, centres + halves])
            words = replace(self.words, x=centres[:, 0], y=centres[:, 1])
            nodes = replace(self, words=words, corners=ends)
        marks, corners = [*lines, *nodes.node_marks(hidden)], nodes.extent(lines)
        if self.style:
            start, height = corners[1] + [_KEY_GAP, 0], max(np.ptp(corners[:, 1]), 460)
            key, end = node_key(self.style, start, height, self.font_size)
            marks, corners = marks + key, np.vstack([corners, end])
        return bare_chart(marks, corners, description, self.font_size)


def bare_chart(
    marks: Sequence[Mark], points: np.ndarray, description: str, font_size: float
) -> Chart:
    """A chart in pixels that just holds some (n, 2) points."""
    (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
    size = right - left, top - bottom
    x, y = Axis(left, right), Axis(bottom, top)
    return Chart(x, y, marks, description, "", *size, font_size, bare=True, rigid=True)


def place(
    names: Sequence[str],
    affinity: np.ndarray,
    layout: Layout,
    room: np.ndarray | None,
    style: NodeStyle | None,
) -> Placement:
    """Place the nodes by their (p, p) affinity, within ``room`` (width, height) if they fit."""
    if not (isinstance(layout, Mapping) or layout in ("auto", "spring", "circle")):
        raise InputError(
            f"The layout is {layout!r}. Choose 'auto', 'spring' or 'circle', or give a mapping "
            "from each node's name to its (x, y)."
        )
    size = len(names)
    on_circle = layout == "circle" or (layout == "auto" and size > MOST_ON_SPRINGS)
    if style:
        return _discs(names, affinity, layout, room, on_circle, style)
    labels, font_size = shortened(names), 13 if size <= 20 else 11 if size <= 100 else 10
    widths = np.array([text_width(label, font_size) for label in labels])
    if on_circle:
        directions = circle_positions(cluster_order(names, affinity))
        ring = max(170, size * 1.3 * font_size / (2 * np.pi))
        radius = min(7, 2.2 * ring / size)
        x, y = directions.T * (ring + radius + 4)
        words = Words(x, y, labels, angles=np.arctan2(y, x))
        ends = directions * (ring + radius + 4 + widths[:, None])
        extent = np.vstack([ends, [[-ring, -ring], [ring, ring]]])
        corners = np.array([extent.min(axis=0) - 12, extent.max(axis=0) + 12])
        return Placement(names, directions * ring, radius, words, corners, font_size, True)

    # A node's box holds its dot, and its label below that, so one side is always free of names.
    radius = 8 if size <= 20 else 6
    height = 2 * radius + font_size + 12
    boxes = np.column_stack([np.maximum(widths, 2 * radius) + 8, np.full(size, height)])
    frame = np.clip(np.array([190, 142]) * np.sqrt(size), [360, 270], [920, 1000])
    centres = _centres(names, affinity, layout, boxes, frame if room is None else room)
    words = Words(centres[:, 0], centres[:, 1] - radius - 1, labels, halo=True)
    corners = np.array([(centres - boxes / 2).min(axis=0), (centres + boxes / 2).max(axis=0)])
    points = centres + np.array([0, font_size / 2 + 2])
    return Placement(names, points, radius, words, corners, font_size, False)


def _discs(
    names: Sequence[str],
    affinity: np.ndarray,
    layout: Layout,
    room: np.ndarray | None,
    on_circle: bool,
    style: NodeStyle,
) -> Placement:
    size = len(names)
    frame = np.array([1.0, 0.9]) * np.clip(135 * np.sqrt(size), 320, 820)
    frame = frame if room is None else room
    font_size = 13 if frame.prod() / size > 10_000 else 11
    inner = max(font_size, *(text_width(label, font_size) / 2 + 3 for label in style.short))
    radius = inner if style.rings is None else inner / INSIDE_RING
    if on_circle:
        order = cluster_order(names, affinity)
        rank = {node: at for at, nodes in enumerate(style.groups.values()) for node in nodes}
        order = np.array(sorted(order, key=lambda node: rank.get(node, len(style.groups))))
        ring = max(frame.min() / 2 - radius, size * (radius + 3) / np.pi)
        points = circle_positions(order) * ring
    else:
        points = _centres(names, affinity, layout, np.full((size, 2), 2 * radius + 12), frame)
    corners = np.array([points.min(axis=0) - radius - 3, points.max(axis=0) + radius + 3])
    words = Words(points[:, 0], points[:, 1], style.short)
    return Placement(names, points, radius, words, corners, font_size, on_circle, style)


def _centres(
    names: Sequence[str], affinity: np.ndarray, layout: Layout, boxes: np.ndarray, frame: np.ndarray
) -> np.ndarray:
    frame = frame * max(1, np.sqrt(2.6 * boxes.prod(axis=1).sum() / frame.prod()))
    if isinstance(layout, str):
        elbow_room = 0.5 * np.sqrt(frame.prod() / len(names))
        return spring_positions(names, affinity, np.maximum(boxes, elbow_room), frame)
    for name in names:
        if np.shape(layout.get(name, ())) != (2,) or not np.isfinite(layout[name]).all():
            raise InputError(f"The layout has no (x, y) for {name!r}. Give one for every node.")
    centres = np.array([layout[name] for name in names], float)
    return centres * (0.9 * frame.min() / (np.ptp(centres, axis=0).max() or 1))
