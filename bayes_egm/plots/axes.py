"""Drawing a chart with Matplotlib."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colors, font_manager, rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter

from bayes_egm.errors import InputError
from bayes_egm.files import write_atomically
from bayes_egm.plots.chart import (
    DIVERGING,
    INK,
    PALE,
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

_PIXELS_PER_INCH, _POINTS_PER_PIXEL = 96, 0.75
_DASHES = (0, (2.5, 1.2))
# A stroke around the letters would turn them into outlines in PDF and SVG files.
_BACKING = {"boxstyle": "round,pad=0.05", "facecolor": "white", "linewidth": 0, "alpha": 0.9}


def draw(chart: Chart, ax: Axes | None = None) -> Axes:
    """Draw on ``ax``, or on a new pyplot figure of the chart's own size."""
    if ax is None:
        from matplotlib import pyplot  # it chooses a backend, which other figures do not need

        ax = _new_axes(chart, pyplot.figure(layout="none"))
    room = room_in(ax)
    unit = _POINTS_PER_PIXEL
    if chart.rigid:
        zoom = min(room / [chart.width, chart.height])
        room, unit = zoom * np.array([chart.width, chart.height]), unit * min(1, zoom)
    for order, mark in enumerate(chart.marks):
        _draw_mark(ax, mark, unit, chart.font_size, zorder=2 + order / 100)

    for axis, target, length in ((chart.x, ax.xaxis, room[0]), (chart.y, ax.yaxis, room[1])):
        name = target.axis_name
        ax.set(**{f"{name}scale": "log" if axis.log else "linear"})
        ax.set(**{f"{name}lim": (axis.start, axis.end)})
        _letter(target.set_label_text(axis.title))
        if axis.log:
            target.set_major_locator(LogLocator(subs=(1, 2, 5)))
            target.set_major_formatter("{x:,g}")
            target.set_minor_formatter(NullFormatter())
        if axis.names:
            pitch = length / len(axis.names)
            size = min(chart.font_size, 0.9 * pitch)
            crowded = name == "x" and _longest(axis.names, size) > pitch
            target.set_tick_params(
                length=0, labelsize=size * _POINTS_PER_PIXEL, labelrotation=90 * crowded
            )
            target.set_ticks(range(len(axis.names)))
            # Labels are rewritten at each drawing, from the texts that were last given.
            target.set_ticklabels(_letter(*target.set_ticklabels(axis.names)))
    ax.spines[["top", "right"]].set_visible(False)
    if chart.rigid:
        ax.set_aspect("equal")
    if chart.bare:
        ax.set_axis_off()
    elif not chart.rigid:
        ax.grid(color="#eef1f4", linewidth=0.75)
        ax.set_axisbelow(True)
    if chart.legend:
        _draw_legend(ax, chart, room[0], unit)
    if chart.title:
        pad = 6 + 16 * _legend_shape(chart, room[0])[0]
        _letter(ax.set_title(chart.title, pad=pad))
    return ax


def save(chart: Chart, path: Path, dpi: int) -> None:
    """Write a PDF, SVG or PNG file, by its ending. Text stays text in the first two."""
    with rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure = Figure(layout="none")  # type: ignore[arg-type]
        draw(chart, _new_axes(chart, figure))
        options: dict[str, Any] = {"format": path.suffix[1:], "dpi": dpi, "bbox_inches": "tight"}
        write_atomically(path, lambda partial: figure.savefig(partial, **options))


def room_in(ax: Axes) -> np.ndarray:
    """Its width and height, in a chart's pixels."""
    if not isinstance(ax, Axes):
        raise InputError(f"ax is of type {type(ax).__name__}. Pass one Matplotlib Axes, or None.")
    return np.array([ax.bbox.width, ax.bbox.height]) * _PIXELS_PER_INCH / ax.figure.dpi


def _longest(names: Sequence[str] | None, font_size: float) -> float:
    return max((text_width(name, font_size) for name in names or ()), default=0)


def _new_axes(chart: Chart, figure: Figure) -> Axes:
    left, bottom, right = 10.0, 10.0, 10.0
    if not chart.bare:
        left = max(65, 20 + 1.1 * _longest(chart.y.names, chart.font_size))
        bottom = max(50, 20 + 1.1 * _longest(chart.x.names, chart.font_size))
        right = 100 if any(isinstance(mark, Cells) for mark in chart.marks) else 25
    top = 20 + 22 * _legend_shape(chart, chart.width)[0] + 26 * bool(chart.title)
    size = np.array([left + chart.width + right, bottom + chart.height + top])
    figure.set_size_inches(*size / _PIXELS_PER_INCH)
    x, y, width, height = np.array([left, bottom, chart.width, chart.height]) / np.tile(size, 2)
    return figure.add_axes((x, y, width, height))


def _letter(*labels: Text) -> list[str]:
    """Set texts in installed fonts that have their characters, and never as mathematics.

    A character that no font has is spelled out, since drawing it would raise a warning.
    """
    families = list(rcParams["font.family"])
    missing = _lacking({c for label in labels for c in label.get_text()}, families[0])
    for family in _installed_families() if missing else ():
        if missing and (left := _lacking(missing, family)) != missing:
            families, missing = [*families, family], left
    spelled = {ord(c): f"[U+{ord(c):04X}]" for c in missing}
    texts = [label.get_text().translate(spelled) for label in labels]
    for label, text in zip(labels, texts, strict=True):
        label.set(text=text, parse_math=False, usetex=False, fontfamily=families)
    return texts


def _installed_families() -> list[str]:
    """Sans-serif first. Matplotlib's Last Resort, with a box for every character, comes last."""
    fonts = font_manager.fontManager.ttflist
    names = {font.name for font in fonts if (font.weight, font.style) == (400, "normal")}
    return sorted(names, key=lambda name: ("Last" in name, "Sans" not in name, len(name), name))


def _lacking(characters: set[str], family: str) -> set[str]:
    try:
        font = font_manager.get_font(
            font_manager.findfont(font_manager.FontProperties(family=[family]))
        )
    except (OSError, RuntimeError):  # a font that FreeType cannot scale, such as a colour emoji one
        return characters
    return {character for character in characters if not font.get_char_index(ord(character))}


def _draw_mark(ax: Axes, mark: Mark, unit: float, font_size: float, zorder: float) -> None:
    match mark:
        case Segments():
            _draw_segments(ax, mark, unit, zorder)
        case Curve() if mark.fill:
            shape = Polygon(np.column_stack([mark.x, mark.y]), alpha=mark.opacity, zorder=zorder)
            shape.set(facecolor=mark.fill, edgecolor=mark.colour, linewidth=unit * mark.width)
            ax.add_artist(shape)
        case Curve():
            style = _line_style(mark, unit * mark.width)
            ax.plot(mark.x, mark.y, alpha=mark.opacity, zorder=zorder, **style)
        case Dots():
            style = _dot_style(mark, 2 * unit * mark.radius)
            ax.plot(mark.x, mark.y, alpha=mark.opacity, zorder=zorder, **style)
        case Words():
            style = {"color": mark.colour, "fontsize": unit * font_size, "zorder": zorder}
            style |= {"va": "center_baseline", "rotation_mode": "anchor"}
            style |= {"bbox": _BACKING} if mark.halo else {}
            style |= {"fontweight": "bold"} if mark.bold else {}
            for x, y, text, rotation, alignment in mark.placed():
                _letter(ax.text(x, y, text, ha=alignment, rotation=rotation, **style))
        case Cells():
            _draw_cells(ax, mark)


def _draw_segments(ax: Axes, mark: Segments, unit: float, zorder: float) -> None:
    *points, widths, opacities = mark.columns
    if not len(widths):
        return
    along = np.linspace(0, 1, 17 if np.any(mark.bend) else 2)[:, None]
    bernstein = np.hstack([(1 - along) ** 2, 2 * along * (1 - along), along**2])
    shades = np.tile(colors.to_rgba(mark.colour), (len(widths), 1))
    shades[:, 3] = opacities
    lines = LineCollection(
        list(bernstein @ np.column_stack(points).reshape(-1, 3, 2)),
        colors=shades,
        linewidths=unit * widths,
        linestyles=[_DASHES if mark.dashed else "solid"],
        zorder=zorder,
    )
    ax.add_collection(lines, autolim=False)


def _draw_cells(ax: Axes, mark: Cells) -> None:
    stops = DIVERGING if mark.lowest else DIVERGING[len(DIVERGING) // 2 :]
    palette = colors.LinearSegmentedColormap.from_list("cells", stops, 255)
    image = ax.imshow(
        mark.values,
        cmap=palette.with_extremes(bad=PALE),
        vmin=mark.lowest,
        vmax=mark.limit,
        origin="upper",
        interpolation="nearest",
    )
    if mark.title:
        bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0.4, 0.03, 0.6)))
        _letter(bar.ax.set_ylabel(mark.title))


def _line_style(mark: Curve | Segments, width: float) -> dict[str, Any]:
    return {"color": mark.colour, "linewidth": width, "linestyle": _DASHES if mark.dashed else "-"}


def _dot_style(mark: Dots, diameter: float) -> dict[str, Any]:
    return {
        "linestyle": "none",
        "marker": "o",
        "markersize": diameter,
        "markeredgecolor": mark.colour,
        "markeredgewidth": 1.1 * mark.hollow,
        "markerfacecolor": "white" if mark.hollow else mark.colour,
    }


def _legend_shape(chart: Chart, room: float) -> tuple[int, int]:
    """The fewest rows that fit, and their columns."""
    widths = np.array([text_width(mark.label, 11) + 38 for mark in chart.legend])
    for columns in range(len(widths), 0, -1):
        if columns == 1 or sum(map(max, np.array_split(widths, columns))) <= room + 40:
            return -(-len(widths) // columns), columns
    return 0, 0


def _handle(mark: Segments | Curve | Dots, unit: float) -> Line2D:
    if isinstance(mark, Dots):
        return Line2D([], [], **_dot_style(mark, 6))
    width, opacity = legend_stroke(mark)
    return Line2D([], [], alpha=opacity, solid_capstyle="butt", **_line_style(mark, unit * width))


def _draw_legend(ax: Axes, chart: Chart, room: float, unit: float) -> None:
    handles = [_handle(mark, unit) for mark in chart.legend]
    legend = ax.legend(
        handles,
        ["label"] * len(handles),  # the real ones follow: a leading underscore would hide one
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=_legend_shape(chart, room)[1],
        frameon=False,
        fontsize=8.5,
        labelcolor=INK,
        borderaxespad=0.1,
        columnspacing=1.2,
        handletextpad=0.4,
    )
    for text, mark in zip(legend.get_texts(), chart.legend, strict=True):
        text.set_text(mark.label)
    _letter(*legend.get_texts())
