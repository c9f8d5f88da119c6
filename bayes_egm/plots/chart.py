"""A picture as plain data, which Matplotlib and the report's SVG writer both draw.

Positions are in the units of the axes. Sizes are in pixels, at 96 to the inch. A mark with a
``label`` appears in the legend, and ``tips`` are what a browser shows under the pointer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which stay apart under every common form of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY = "#e69f00", "#56b4e9"
INK, GREY, PALE = "#1f2933", "#7b8794", "#d9dee3"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, INK, GREY)
#: From the most negative value, through white at zero, to the most positive.
DIVERGING = ("#8c3500", "#e8853d", "#ffffff", "#4a9fd1", "#004a78")


@dataclass(frozen=True)
class Axis:
    """From ``start`` (left or bottom) to ``end``. ``names`` label the positions 0, 1, 2, …"""

    start: float
    end: float
    title: str = ""
    log: bool = False
    names: Sequence[str] | None = None

    @classmethod
    def around(cls, *values: ArrayLike, title: str = "", log: bool = False) -> "Axis":
        """An axis that holds every finite value, with a margin."""
        pooled = np.concatenate([np.ravel(value) for value in values]).astype(float)
        pooled = np.log10(pooled[pooled > 0]) if log else pooled
        pooled = pooled[np.isfinite(pooled)]
        low, high = (pooled.min(), pooled.max()) if pooled.size else (0.0, 0.0)
        margin = max(0.05 * (high - low), 1e-9 * abs(low)) if high > low else 0.5 + abs(low) / 10
        ends = np.array([low - margin, high + margin])
        start, end = 10**ends if log else ends
        return cls(float(start), float(end), title, log)

    @classmethod
    def of_names(cls, names: Sequence[str], downward: bool = False, title: str = "") -> "Axis":
        ends = (-0.5, max(len(names), 1) - 0.5)
        start, end = ends[::-1] if downward else ends
        return cls(start, end, title, names=list(names))


@dataclass(frozen=True, eq=False)
class Segments:
    """Lines from (x0, y0) to (x1, y1). Scalars broadcast.

    ``bend`` moves a line's middle to its left, on a chart whose two axes share their unit. With
    no lines at all and one width, it is a sample in the legend, at that width.
    """

    x0: ArrayLike
    y0: ArrayLike
    x1: ArrayLike
    y1: ArrayLike
    colour: str = INK
    width: ArrayLike = 1.0
    opacity: ArrayLike = 1.0
    dashed: bool = False
    label: str = ""
    tips: Sequence[str] = ()
    bend: ArrayLike = 0.0

    @property
    def columns(self) -> np.ndarray:
        """(8, segments) x and y of the start, a quadratic's control and the end; width; opacity."""
        parts = (self.x0, self.y0, self.x1, self.y1, self.width, self.opacity, self.bend)
        x0, y0, x1, y1, width, opacity, bend = np.broadcast_arrays(*map(np.atleast_1d, parts))
        with np.errstate(all="ignore"):
            turn = np.nan_to_num(2 * bend / np.hypot(x1 - x0, y1 - y0))
            control = (x0 + x1) / 2 - turn * (y1 - y0), (y0 + y1) / 2 + turn * (x1 - x0)
        return np.array([x0, y0, *control, x1, y1, width, opacity], float)


@dataclass(frozen=True, eq=False)
class Curve:
    """A line through the points. With a ``fill`` it is the outline of a shape."""

    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    width: float = 1.5
    opacity: float = 1.0
    dashed: bool = False
    label: str = ""
    fill: str = ""
    tip: str = ""


@dataclass(frozen=True, eq=False)
class Dots:
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    radius: float = 3.0
    opacity: float = 1.0
    hollow: bool = False
    label: str = ""
    tips: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Cells:
    """A matrix that fills the chart, first row on top, coloured from −limit to limit.

    NaN is grey. With a ``title``, a colour bar from ``lowest`` stands beside the chart.
    """

    values: np.ndarray
    lowest: float
    limit: float
    title: str = ""


@dataclass(frozen=True, eq=False)
class Words:
    """Texts centred on their positions, or with ``angles`` (radians) running outward from them."""

    x: ArrayLike
    y: ArrayLike
    texts: Sequence[str]
    colour: str = INK
    angles: ArrayLike | None = None
    halo: bool = False
    bold: bool = False

    def placed(self) -> list[tuple[float, float, str, float, str]]:
        """x, y, text, anticlockwise rotation in degrees, and alignment. None is upside down."""
        count = len(self.texts)
        if self.angles is None:
            rotations, alignments = np.zeros(count), np.full(count, "center")
        else:
            angles = np.asarray(self.angles, float)
            leftward = np.cos(angles) < 0
            rotations = (np.degrees(angles) + 180 * leftward) % 360
            alignments = np.where(leftward, "right", "left")
        x, y = np.ravel(self.x), np.ravel(self.y)
        return list(zip(x, y, self.texts, rotations, alignments.tolist(), strict=True))


Mark = Segments | Curve | Dots | Cells | Words


@dataclass(frozen=True, eq=False)
class Chart:
    """Marks on two axes.

    Attributes:
        description: what the picture shows, for a screen reader.
        width: of the area inside the axes; likewise ``height``.
        font_size: of names and words.
        bare: leave out the axes.
        rigid: keep the shape, and shrink text and lines along with the picture.
    """

    x: Axis
    y: Axis
    marks: Sequence[Mark]
    description: str
    title: str = ""
    width: float = 400
    height: float = 260
    font_size: float = 12
    bare: bool = False
    rigid: bool = False

    def headed(self, title: str) -> "Chart":
        """With this title, unless it is empty."""
        return replace(self, title=title or self.title)

    @property
    def legend(self) -> list[Segments | Curve | Dots]:
        return [m for m in self.marks if isinstance(m, Segments | Curve | Dots) and m.label]


def legend_stroke(mark: Segments | Curve) -> tuple[float, float]:
    """The width and the opacity of the line that stands for a mark in the legend."""
    if isinstance(mark, Curve):
        return (10, mark.opacity) if mark.fill else (2.5, 1)
    return (2.5 if np.size(mark.x0) else np.ravel(mark.width).max(initial=0) or 2.5), 1


def vertical(x: float, y: Axis, colour: str = GREY, dashed: bool = False) -> Segments:
    """A line of reference at ``x``, as tall as the axis ``y``."""
    return Segments(x, y.start, x, y.end, colour, dashed=dashed)


def horizontal(y: float, x: Axis, colour: str = GREY, dashed: bool = False) -> Segments:
    return Segments(x.start, y, x.end, y, colour, dashed=dashed)
