"""Drawing a chart as SVG.

Matplotlib would take longer over a report than a small run takes to sample. Here a chart costs a
few milliseconds, and its text stays text, which a browser shows in any script and can search.
"""

import base64
import io
from collections.abc import Iterator
from html import escape

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor

from bayes_egm.plots.chart import (
    DIVERGING,
    GREY,
    PALE,
    Axis,
    Cells,
    Chart,
    Curve,
    Dots,
    Mark,
    Segments,
    Words,
    legend_stroke,
)
from bayes_egm.plots.lettering import text_width

_FONT_SIZE, _LINE = 12, 20
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}


def to_svg(chart: Chart) -> str:
    """An ``<svg>`` element for an HTML page. Its origin is the top left corner of the axes."""
    canvas = _Canvas(chart)
    if not chart.bare:
        canvas.grid()
    for mark in chart.marks:
        canvas.draw(mark)
    if not chart.bare:
        canvas.axes()
    canvas.heading()
    left, top, right, bottom = canvas.bounds + np.array([-4, -4, 4, 4])
    width, height = right - left, bottom - top
    return (
        f'<svg role="img" aria-label="{escape(chart.description)}" width="{width:.0f}" '
        f'height="{height:.0f}" viewBox="{left:.0f} {top:.0f} {width:.0f} {height:.0f}" '
        f'font-size="{_FONT_SIZE}" style="min-width:{min(0.75 * width, 960):.0f}px">'
        f"{''.join(canvas.parts)}</svg>"
    )


def _ticks(axis: Axis, length: float) -> tuple[np.ndarray, list[str]]:
    """Round numbers, at most one to every 50 pixels, or else the axis's names."""
    if axis.names is not None:
        return np.arange(len(axis.names)), list(axis.names)
    low, high = sorted((float(axis.start), float(axis.end)))
    most = max(3, int(length / 50))
    if axis.log and high > 5 * low:
        powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        for multiples in ([1, 2, 5], [1, 3], [1]):
            ticks = np.outer(powers, multiples).ravel()
            ticks = ticks[(ticks >= low) & (ticks <= high)]
            if len(ticks) <= most:
                break
        ticks = ticks[:: 1 + (len(ticks) - 1) // most]
    else:
        least = (high - low) / most
        steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
        for step in steps[: np.searchsorted(steps, least) + 1][::-1]:
            ticks = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
            if len(ticks) > 1:
                break
    return ticks, [f"{tick:z,.8g}".replace("-", "−") for tick in ticks]


def _pixels(axis: Axis, values: ArrayLike, length: float) -> np.ndarray:
    """Distances from the start of the axis; NaN where a value has no place on it."""
    values = np.concatenate([[axis.start, axis.end], np.ravel(values)]).astype(float)
    if axis.log:
        values = np.log(np.where(values > 0, values, np.nan))
    pixels = (values[2:] - values[0]) * (length / (values[1] - values[0]))
    return np.where(np.isfinite(pixels), pixels, np.nan)


def _image(shares: np.ndarray, x: float, width: float, height: float) -> str:
    """A matrix of numbers from −1 to 1, as a PNG with one pixel for each."""
    stops = np.array([ImageColor.getrgb(colour) for colour in DIVERGING])
    colours = np.stack([np.interp(shares, np.linspace(-1, 1, len(stops)), c) for c in stops.T], -1)
    colours[np.isnan(shares)] = ImageColor.getrgb(PALE)
    png = io.BytesIO()
    Image.fromarray(colours.round().astype(np.uint8)).save(png, "PNG")
    return (
        f'<image x="{x:.0f}" width="{width:.1f}" height="{height:.1f}" preserveAspectRatio="none" '
        f'href="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"/>'
    )


def _element(tag: str, attributes: str, tip: str) -> str:
    if not tip:
        return f"<{tag} {attributes}/>"
    return f"<{tag} {attributes}><title>{escape(tip)}</title></{tag}>"


def _dashes(dashed: bool, width: float) -> str:
    return f' stroke-dasharray="{3 + 1.5 * width:.1f} {2 + 0.5 * width:.1f}"' if dashed else ""


def _paint(dots: Dots) -> str:
    if dots.hollow:
        return f'fill="#fff" stroke="{dots.colour}" stroke-width="1.5"'
    return f'fill="{dots.colour}" fill-opacity="{dots.opacity:g}"'


class _Canvas:
    """Collects a chart's elements, and the box that they fill."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self.parts: list[str] = []
        self.bounds = np.array([0, 0, chart.width, chart.height], float)

    def x(self, values: ArrayLike) -> np.ndarray:
        return _pixels(self.chart.x, values, self.chart.width)

    def y(self, values: ArrayLike) -> np.ndarray:
        return self.chart.height - _pixels(self.chart.y, values, self.chart.height)

    def draw(self, mark: Mark) -> None:
        match mark:
            case Segments():
                self.parts += self._segments(mark)
            case Curve():
                self.parts += self._curve(mark)
            case Dots():
                self.parts += self._dots(mark)
            case Words():
                self.parts += self._words(mark)
            case Cells():
                self._cells(mark)

    def _segments(self, mark: Segments) -> Iterator[str]:
        *points, widths, opacities = mark.columns
        pixels = [scale(row) for scale, row in zip([self.x, self.y] * 3, points, strict=True)]
        rows, curved = np.column_stack([*pixels, widths, opacities]), np.any(mark.bend)
        yield f'<g stroke="{mark.colour}" fill="none">'
        for index in np.flatnonzero(np.isfinite(rows).all(axis=1)).tolist():
            x0, y0, x, y, x1, y1, width, opacity = rows[index].tolist()
            course = f"Q{x:.1f} {y:.1f} " if curved else "L"
            attributes = (
                f'd="M{x0:.1f} {y0:.1f}{course}{x1:.1f} {y1:.1f}" stroke-width="{width:.2g}" '
                f'stroke-opacity="{opacity:.2g}"{_dashes(mark.dashed, width)}'
            )
            yield _element("path", attributes, mark.tips[index] if mark.tips else "")
        yield "</g>"

    def _curve(self, mark: Curve) -> Iterator[str]:
        points = np.column_stack([self.x(mark.x), self.y(mark.y)])
        kept = np.isfinite(points).all(axis=1)
        moves = np.where(np.append(False, kept[:-1]), "L", "M")[kept].tolist()
        path = "".join(
            f"{move}{x:.1f} {y:.1f}"
            for move, (x, y) in zip(moves, points[kept].tolist(), strict=True)
        )
        attributes = (
            f'd="{path}" fill="{mark.fill or "none"}" stroke="{mark.colour}" '
            f'stroke-width="{mark.width:g}" opacity="{mark.opacity:g}"'
        )
        yield _element("path", attributes + _dashes(mark.dashed, mark.width), mark.tip)

    def _dots(self, mark: Dots) -> Iterator[str]:
        points = np.column_stack([self.x(mark.x), self.y(mark.y)])
        kept = np.flatnonzero(np.isfinite(points).all(axis=1))
        if len(kept) > 500 and not mark.tips:  # one path, with one dot for each pixel in use
            pixels = np.unique(points[kept].round() @ np.array([1, 1j])).tolist()
            path = "".join(f"M{point.real:.0f} {point.imag:.0f}h0" for point in pixels)
            yield (
                f'<path d="{path}" stroke="{mark.colour}" stroke-width="{2 * mark.radius:g}" '
                f'stroke-opacity="{mark.opacity:g}" stroke-linecap="round"/>'
            )
            return
        yield f"<g {_paint(mark)}>"
        for index, (x, y) in zip(kept.tolist(), points[kept].tolist(), strict=True):
            attributes = f'cx="{x:.1f}" cy="{y:.1f}" r="{mark.radius:.2g}"'
            yield _element("circle", attributes, mark.tips[index] if mark.tips else "")
        yield "</g>"

    def _words(self, mark: Words) -> Iterator[str]:
        look = ' class="halo"' * mark.halo + ' font-weight="600"' * mark.bold
        yield f'<g fill="{mark.colour}" font-size="{self.chart.font_size:.3g}"{look}>'
        for x, y, (_, _, text, rotation, alignment) in zip(
            self.x(mark.x), self.y(mark.y), mark.placed(), strict=True
        ):
            yield _text(x, y, text, alignment, rotation)
        yield "</g>"

    def _cells(self, mark: Cells) -> None:
        width, height = self.chart.width, self.chart.height
        self.parts.append(_image(mark.values / mark.limit, 0, width, height))
        if not mark.title:
            return
        scale, length = Axis(mark.limit, mark.lowest), min(height, 260)
        shades = np.linspace(1, mark.lowest / mark.limit, 128)[:, None]
        self.parts.append(_image(shades, width + 14, 12, length))
        ticks, labels = _ticks(scale, 1.4 * length)
        for y, label in zip(_pixels(scale, ticks, length), labels, strict=True):
            self.label(width + 31, y, label, "left")
        self.label(self.bounds[2] + 12, length / 2, mark.title, upright=True)

    def label(
        self,
        x: float,
        y: float,
        text: str,
        alignment: str = "center",
        upright: bool = False,
        size: float = _FONT_SIZE,
    ) -> None:
        """Write a text, and make room for it."""
        length = text_width(text, size)
        along = length * (np.array([0, 1]) - {"left": 0, "center": 0.5, "right": 1}[alignment])
        across = np.array([-0.6, 0.6]) * size
        xs, ys = (x + across, y - along[::-1]) if upright else (x + along, y + across)
        self.bounds[:2] = np.minimum(self.bounds[:2], [xs[0], ys[0]])
        self.bounds[2:] = np.maximum(self.bounds[2:], [xs[1], ys[1]])
        self.parts.append(_text(x, y, text, alignment, 90 * upright, size))

    def grid(self) -> None:
        chart = self.chart
        xs = self.x(_ticks(chart.x, 0.8 * chart.width)[0])
        ys = self.y(_ticks(chart.y, 1.5 * chart.height)[0])
        path = "".join(f"M{x:.1f} 0v{chart.height:.0f}" for x in xs)
        path += "".join(f"M0 {y:.1f}h{chart.width:.0f}" for y in ys)
        self.parts.append(f'<path d="{path}" stroke="#eef1f4"/>')

    def axes(self) -> None:
        chart = self.chart
        self.parts.append(
            f'<path d="M0 0V{chart.height:.1f}H{chart.width:.1f}" fill="none" stroke="{GREY}"/>'
        )
        ticks, labels = _ticks(chart.y, 1.5 * chart.height)
        size = _FONT_SIZE - 1 if chart.y.names is None else chart.font_size
        for y, label in zip(self.y(ticks), labels, strict=True):
            self.label(-6, y, label, "right", size=size)
        self.bounds[0] = min(self.bounds[0], -42)  # so that charts in a column line up
        if chart.y.title:
            self.label(self.bounds[0] - 8, chart.height / 2, chart.y.title, upright=True)

        ticks, labels = _ticks(chart.x, 0.8 * chart.width)
        size = _FONT_SIZE - 1 if chart.x.names is None else chart.font_size
        crowded = any(text_width(label, size) > chart.width / len(labels) for label in labels)
        for x, label in zip(self.x(ticks), labels, strict=True):
            if crowded:
                self.label(x, chart.height + 6, label, "right", upright=True, size=size)
            else:
                self.label(x, chart.height + 12, label, size=size)
        if chart.x.title:
            self.label(chart.width / 2, self.bounds[3] + 11, chart.x.title)

    def heading(self) -> None:
        """The legend, in as many rows as it needs, and above that the title."""
        rows: list[list[tuple[float, Segments | Curve | Dots]]] = []
        x = np.inf
        for mark in self.chart.legend:
            length = 36 + text_width(mark.label, _FONT_SIZE)
            if x + length > self.chart.width + 40:
                rows.append([])
                x = 0
            rows[-1].append((x, mark))
            x += length
        for index, row in enumerate(rows):
            y = 6 - _LINE * (len(rows) - index)
            for x, mark in row:
                self.parts.append(_key(mark, x, y))
                self.label(x + 26, y, mark.label, "left")
        if self.chart.title:
            self.parts.append('<g font-weight="600">')
            self.label(0, -14 - _LINE * len(rows), self.chart.title, "left")
            self.parts.append("</g>")


def _key(mark: Segments | Curve | Dots, x: float, y: float) -> str:
    if isinstance(mark, Dots):
        return f'<circle cx="{x + 14:.0f}" cy="{y}" r="4" {_paint(mark)}/>'
    width, opacity = legend_stroke(mark)
    style = f'stroke-width="{width:.2g}" opacity="{opacity:g}"{_dashes(mark.dashed, 1.5)}'
    return f'<path d="M{x:.0f} {y}h21" stroke="{mark.colour}" {style}/>'


def _text(
    x: float, y: float, text: str, alignment: str, rotation: float, size: float | None = None
) -> str:
    attributes = f'x="{x:.1f}" y="{y:.1f}" dy=".35em" text-anchor="{_ANCHORS[alignment]}"'
    if rotation:
        attributes += f' transform="rotate({-rotation:.1f} {x:.1f} {y:.1f})"'
    if size not in (None, _FONT_SIZE):
        attributes += f' font-size="{size:.3g}"'
    return f"<text {attributes}>{escape(text)}</text>"
