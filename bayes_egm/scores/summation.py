"""Sums of a user's density over a grid, where its support is discrete or has one dimension."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from bayes_egm.errors import InputError
from bayes_egm.model import spaced
from bayes_egm.scores.support import Support, batches

MOST_CELLS = 2**18
UNSUMMED = "Its tails are too heavy, or its peaks too sharp, to be summed."
#: A cell at an open end of the grid may hold this much of the mass, and no cell of a continuous
#: column more than the second share. Otherwise the sum at that θ counts as failed.
_MOST_AT_EDGE, _MOST_IN_CELL = 1e-5, 0.05
_NEGLIGIBLE = 1e-9
#: Beyond the data, each cell is wider than the last by this share, out to 10¹² spreads.
_GROWTH, _REACH = 0.02, 28.0
_CELLS_OVER_DATA, _MOST_EXACT_RANGE = 512, 20_000
_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells of the free columns. The ``edges`` of a discrete column lie between whole numbers."""

    edges: tuple[np.ndarray, ...]
    discrete: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(own) - 1 for own in self.edges)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def corners(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(cells, columns) the lower edges, and the widths."""
        places = list(zip(self.edges, np.unravel_index(cells, self.shape), strict=True))
        lower = np.column_stack([own[at] for own, at in places])
        return lower, np.column_stack([own[at + 1] for own, at in places]) - lower

    @cached_property
    def centres(self) -> np.ndarray:
        lower, widths = self.corners(np.arange(self.size))
        return np.round(lower + widths / 2) if self.discrete else lower + widths / 2

    @cached_property
    def log_sizes(self) -> np.ndarray:
        return np.log(self.corners(np.arange(self.size))[1]).sum(axis=1)

    def within(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(cells, columns) a point drawn evenly from each."""
        lower, widths = self.corners(cells)
        offsets = widths * rng.random(widths.shape)
        return lower + (np.floor(offsets) + 0.5 if self.discrete else offsets)


def grid_for(support: Support, thetas: np.ndarray) -> Grid:
    """A grid that holds the mass at some proper (K, d) θ. The error says why there is none."""
    free = np.flatnonzero(support.free)
    if len(free) > 1 and not support.discrete[free].all():
        raise InputError(
            f"The density is over {len(free):,} columns, not all of them discrete, and only a "
            "discrete support or one of one dimension can be summed."
        )
    given = support.rows[support.telling_rows(1 if support.free.all() else 32)]
    if len(free) > 1:
        return _box(support, thetas[spaced(len(thetas), 8)], given[:8])
    edges = _line(support, int(free[0]))
    grid, most = Grid((edges,), bool(support.discrete[free[0]])), np.zeros(len(edges) - 1)
    some = thetas[spaced(len(thetas), 1000 // len(given))]
    for *_, masses, _ in sums(support, grid, some, given):
        most = np.fmax(most, np.fmax.reduce(masses, axis=(0, 1)))
    kept = np.flatnonzero(most >= _NEGLIGIBLE * most.max())
    return Grid((edges[max(kept[0] - 1, 0) : kept[-1] + 3],), grid.discrete)


def _line(support: Support, column: int) -> np.ndarray:
    """Edges that are fine among the data, and geometric in the tails and towards a bound."""
    x, lower, upper = support.rows[:, column], support.lower[column], support.upper[column]
    first, centre, third = np.quantile(x, [0.25, 0.5, 0.75])
    parts = [
        centre + (third - first or x.std() or 1) / 2 * np.sinh(np.arange(-_REACH, _REACH, _GROWTH)),
        x.min() + np.ptp(x) * np.linspace(-0.25, 1.25, 3 * _CELLS_OVER_DATA // 2),
        np.quantile(x, np.linspace(0, 1, _CELLS_OVER_DATA // 4)),
    ]
    if support.discrete[column]:
        span = min(int(np.ptp(x)) + 50, _MOST_EXACT_RANGE)
        parts.append(np.floor(centre) + np.arange(-2 * span, 2 * span))
        return np.unique(np.clip(np.floor(np.concatenate(parts)) + 0.5, lower - 0.5, upper + 0.5))
    for bound in filter(np.isfinite, (lower, upper)):
        gaps = (x.mean() - bound) * np.exp(-np.arange(0, 230, 2 * _GROWTH))
        parts.append(bound + gaps[np.abs(gaps) > 1e-14 * abs(bound)])
    edges = np.unique(np.concatenate(parts))
    return edges[(lower < edges) & (edges < upper)]


def _box(support: Support, thetas: np.ndarray, given: np.ndarray) -> Grid:
    """The data's ranges, widened until the faces that can be are empty."""
    rows, bounds = support.rows[:, support.free], _limits(support)
    ends = np.array([rows.min(axis=0) - 0.5, rows.max(axis=0) + 0.5])
    while math.prod((ends[1] - ends[0]).tolist()) <= MOST_CELLS:
        grid = Grid(tuple(np.arange(a, b + 1) for a, b in ends.T), True)
        heavy = np.zeros(ends.shape, bool)
        for *_, masses, _ in sums(support, grid, thetas, given):
            heavy |= (_open_faces(support, grid, masses) > _MOST_AT_EDGE / 20).any(axis=(2, 3))
        if not np.any(heavy):
            return grid
        ends = np.clip(ends + heavy * [[-1], [1]] * np.ceil((ends[1] - ends[0]) / 5), *bounds)
    raise InputError(f"The density's mass is spread over more than {MOST_CELLS:,} states.")


def _limits(support: Support) -> np.ndarray:
    """(2, free columns) the outermost edges that a grid can have."""
    half = 0.5 * support.discrete
    return np.array([support.lower - half, support.upper + half])[:, support.free]


def _open_faces(support: Support, grid: Grid, masses: np.ndarray) -> np.ndarray:
    """(2, free columns, K, P) the mass in the outermost cells, or 0 where they end at a bound."""
    cube, limits = masses.reshape(*masses.shape[:2], *grid.shape), _limits(support)
    faces = np.zeros((*limits.shape, *masses.shape[:2]))
    for column, edges in enumerate(grid.edges):
        for side in (0, -1):
            if edges[side] != limits[side, column]:
                face = cube.take(side, 2 + column)
                faces[side, column] = face.reshape(*masses.shape[:2], -1).sum(axis=2)
    return faces


def sums(
    support: Support, grid: Grid, thetas: np.ndarray, given: np.ndarray
) -> Iterator[tuple[slice, slice, np.ndarray, np.ndarray]]:
    """Blocks of the θ and of (P, D) rows whose other columns are given: their positions, the
    (K, P, cells) masses, and the (K, P) log constants, with NaN where the grid does not do."""
    width = max(1, min(len(given), _VALUES_AT_ONCE // 8 // grid.size))
    height = max(8, _VALUES_AT_ONCE // (width * grid.size))
    for patterns in batches(len(given), width):
        points = given[patterns, None].repeat(grid.size, axis=1)
        points[..., support.free] = grid.centres
        for draws in batches(len(thetas), height):
            logs = support.density.table(thetas[draws], points)
            logs = np.where(np.isfinite(logs), logs, -np.inf) + grid.log_sizes
            with np.errstate(invalid="ignore", divide="ignore"):
                log_z = logsumexp(logs, axis=-1)
                masses = np.exp(logs - log_z[..., None])
            good = _open_faces(support, grid, masses).max(axis=(0, 1)) <= _MOST_AT_EDGE
            good &= masses.max(axis=-1) <= (1.1 if grid.discrete else _MOST_IN_CELL)
            yield draws, patterns, masses, np.where(good, log_z, np.nan)
