"""Keeping names and lines apart: each name takes a side of its node, and lines bend round it.

Points and half sizes are complex. Lines and boxes meet on a grid, and not pair by pair.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayes_egm.plots.chart import Curve, Mark, Segments

_CELL, _MARGIN, _ALONG = 2, 400, np.linspace(0, 1, 160)
_TURNS = -2j * np.exp(2j * np.pi * np.arange(32) / 32)
#: Points round a square, from the middle of its base.
_SIDES = _TURNS.real.clip(-1, 1) + 1j * _TURNS.imag.clip(-1, 1)
#: As shares of a line's length.
_BENDS = np.array([0, *np.outer([0.02, 0.04, 0.06, 0.09, 0.12, 0.15, 0.19], [1, -1]).ravel()])
#: Costs are in pixels of ink over a name. Each line is at first spread over all its bends, so that
#: the names avoid those lines which have no way round.
_TEMPERATURES = (40, 20, 10, 5, 3, 2, 1, 1e-3, 1e-3)
_BEND_COST, _DOT_COST, _FORBIDDEN = 50, 2, 1e5
#: A loop counts as this wide, since a name would hide it whole.
_LOOP_WIDTH = 15


class Links(Segments):
    """Lines between the centres of nodes, which may take any bend."""


def untangled(
    marks: Sequence[Mark], points: np.ndarray, radius: float, halves: np.ndarray
) -> tuple[list[Mark], np.ndarray]:
    """The marks with their links bent, and the (p, 2) centres of names of (p, 2) half sizes."""
    nodes, sizes, own = points @ [1, 1j], halves @ [1, 1j], np.eye(len(points), dtype=bool)
    places = nodes[:, None] + (radius + 1) * _SIDES / np.abs(_SIDES)
    places += halves[:, :1] * _SIDES.real + 1j * halves[:, 1:] * _SIDES.imag
    # A name must not seem to be another node's, and would rather be below its own.
    gaps = _gap(places[..., None] - nodes, sizes[:, None, None]) - radius + 99 * own[:, None]
    price = (4 * (14 - gaps).clip(0) + _FORBIDDEN * (gaps < 0)).sum(axis=2) + np.abs(_SIDES + 1j)
    grid = _Grid.around(points)
    dots = grid.painted(nodes, (radius + 5) * (1 + 1j))
    strokes = [_Strokes.of(mark, grid, dots, 1.5 * radius + 11) for mark in marks]
    chosen, obstacles = places[:, 0].copy(), 0 * dots
    for temperature in _TEMPERATURES:
        ink = sum((each.spread(obstacles, temperature) for each in strokes), 0 * dots)
        totals = grid.within(ink, places, sizes[:, None]) + price
        for node, options in enumerate(places):
            clashes = _gap(options[:, None] - chosen, sizes[node] + sizes + 3) == 0
            chosen[node] = options[np.argmin(totals[node] + _FORBIDDEN * (clashes @ ~own[node]))]
        obstacles = grid.painted(chosen, sizes)
    bent = [
        replace(mark, bend=each.lengths * _BENDS[each.costs(obstacles).argmin(axis=0)])
        if isinstance(mark, Links)
        else mark
        for mark, each in zip(marks, strokes, strict=True)
    ]
    return bent, np.column_stack([chosen.real, chosen.imag])


def _gap(offsets: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """From the edge of a box to points at these offsets from its centre."""
    across, up = np.abs(offsets.real) - halves.real, np.abs(offsets.imag) - halves.imag
    return np.hypot(across.clip(0), up.clip(0))


class _Grid(NamedTuple):
    """Square cells. Their values are flat arrays."""

    origin: complex
    shape: tuple[int, ...]

    @classmethod
    def around(cls, points: np.ndarray) -> "_Grid":
        shape = (np.ptp(points, axis=0) + _MARGIN) // _CELL
        return cls((points.min(axis=0) - _MARGIN / 2) @ [1, 1j], tuple(shape.astype(int)))

    def cells(self, points: np.ndarray) -> np.ndarray:
        steps = (points - self.origin) / _CELL
        x, y = steps.real.astype(int), steps.imag.astype(int)
        return np.asarray(np.ravel_multi_index((x, y), self.shape, "clip"))

    def painted(self, centres: np.ndarray, halves: np.ndarray | complex) -> np.ndarray:
        """How many of the boxes cover each cell."""
        steps = np.zeros(np.prod(self.shape))
        for sign, cells in self._corners(centres, halves):
            np.add.at(steps, cells, sign)
        return self._summed(steps)

    def within(self, values: np.ndarray, centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
        """The sum of the values over the cells that ``painted`` gives each box."""
        table, corners = self._summed(values), self._corners(centres - _CELL * (1 + 1j), halves)
        return np.sum([sign * table[cells] for sign, cells in corners], axis=0)

    def _corners(self, centres: np.ndarray, halves: np.ndarray | complex) -> list[tuple]:
        signed = ((1, halves), (1, -halves), (-1, np.conj(halves)), (-1, -np.conj(halves)))
        return [(sign, self.cells(centres + offset)) for sign, offset in signed]

    def _summed(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.shape).cumsum(axis=0).cumsum(axis=1).ravel()


class _Strokes(NamedTuple):
    """A mark's lines, by (bend, line, point along it). ``fixed`` costs hold without any names."""

    lengths: np.ndarray
    cells: np.ndarray
    ink: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(cls, mark: Mark, grid: _Grid, dots: np.ndarray, stub: float) -> "_Strokes":
        """Within ``stub`` of its ends, a line lies on its own dots."""
        if isinstance(mark, Curve):
            x, y = np.asarray(mark.x), np.asarray(mark.y)
            mark = Segments(x[:-1], y[:-1], x[1:], y[1:], width=_LOOP_WIDTH)
        assert isinstance(mark, Segments)
        *points, widths, opacities = mark.columns[..., None]
        start, control, end = np.array(points[::2]) + 1j * np.array(points[1::2])
        if isinstance(mark, Links):
            control = (start + end) / 2 + 2j * (end - start) * _BENDS[:, None, None]
        course = (1 - _ALONG) ** 2 * start + _ALONG**2 * end
        course = course + 2 * _ALONG * (1 - _ALONG) * np.array(control, ndmin=3)
        lengths, cells = np.abs(end - start), grid.cells(course)
        between = np.minimum(np.abs(course - start), np.abs(course - end)) > stub
        ink = np.broadcast_to(lengths / len(_ALONG) * (1 + widths * opacities), course.shape)
        fixed = _DOT_COST * (dots[cells] * between * ink).sum(axis=2)
        fixed += _BEND_COST * np.abs(_BENDS[: len(course), None])
        return cls(lengths[:, 0], cells, ink, fixed)

    def costs(self, obstacles: np.ndarray) -> np.ndarray:
        return self.fixed + (obstacles[self.cells] * self.ink).sum(axis=2)

    def spread(self, obstacles: np.ndarray, temperature: float) -> np.ndarray:
        """The ink in each cell, if each line takes its cheaper bends more often."""
        shares = softmax(-self.costs(obstacles) / temperature, axis=0)[..., None]
        return np.bincount(self.cells.ravel(), (shares * self.ink).ravel(), len(obstacles))
