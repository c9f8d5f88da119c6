"""Where a user's density lives, as far as its site and its data show, and its values there."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.errors import InputError
from bayes_egm.model import Array, spaced
from bayes_egm.scores.rules import RatioRule, Rule
from bayes_egm.scores.unnormalized import ParameterShapes, Unnormalized

#: Calls are padded to this shape, so that one compiled program serves them all.
_THETAS_AT_ONCE, _POINTS_AT_ONCE = 8, 1024
#: The end of a scale is common, and the largest of some counts is not. An extreme value is taken
#: for a bound if at least this many rows, and this share of them, hold it.
_ROWS_AT_BOUND, _SHARE_AT_BOUND = 5, 0.02


@dataclass(frozen=True)
class RowDensity:
    """The user's function, taking a flat θ and a row as a vector, and any stated support."""

    log_density: Callable[[Any, Array], Array]
    shapes: ParameterShapes
    row_shape: tuple[int, ...]
    constraint: constraints.Constraint | None = field(compare=False)

    @classmethod
    def of(cls, distribution: Unnormalized, values: np.ndarray) -> "RowDensity":
        shapes = ParameterShapes.of(distribution.parameters)
        return cls(distribution.log_density, shapes, values.shape[1:], distribution.stated_support)

    def __call__(self, theta: Array, row: Array) -> Array:
        value = self.log_density(self.shapes.unflatten(theta), row.reshape(self.row_shape))
        if value is None or jnp.size(value) != 1:
            raise InputError(
                f"The log density returned {'None' if value is None else jnp.shape(value)} for a "
                f"row of shape {self.row_shape}. Return one number for one row: sum over columns."
            )
        return jnp.reshape(value, ())

    def table(self, thetas: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(K, ...) log F at (K, d) θ and (..., D) points: −∞ off the support, +∞ on overflow."""
        flat = points.reshape(-1, points.shape[-1])
        height = _THETAS_AT_ONCE if len(thetas) > 1 else 1
        found = np.empty((len(thetas), len(flat)))
        with jax.enable_x64():
            for part in batches(len(flat), _POINTS_AT_ONCE):
                padded = _padded(flat[part], _POINTS_AT_ONCE)
                for some in batches(len(thetas), height):
                    block = _table(self, _padded(thetas[some].astype(float), height), padded)
                    found[some, part] = np.asarray(block)[: len(thetas[some]), : len(flat[part])]
            if self.constraint is not None:
                inside = np.asarray(self.constraint(flat))
                found[:, ~inside.all(axis=tuple(range(1, inside.ndim)))] = -np.inf
        found[np.isnan(found)] = -np.inf
        return found.reshape(len(thetas), *points.shape[:-1])


def batches(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


@partial(jax.jit, static_argnums=0)
def _table(density: RowDensity, thetas: Array, points: Array) -> Array:
    return jax.lax.map(lambda theta: jax.vmap(partial(density, theta))(points), thetas)


def _padded(array: np.ndarray, length: int) -> np.ndarray:
    return np.pad(array, ((0, length - len(array)), (0, 0)), "edge")


@dataclass(frozen=True, eq=False)
class Support:
    """Each of the arrays but ``rows`` has an entry for each column.

    Attributes:
        rows: (n, D) the data.
        free: whether some move changes the column. The density is conditional on the others.
    """

    density: RowDensity
    names: tuple[str, ...]
    rows: np.ndarray
    free: np.ndarray
    discrete: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(
        cls, distribution: Unnormalized, rule: Rule, values: np.ndarray, names: tuple[str, ...]
    ) -> "Support":
        rows, stated = values.reshape(len(values), -1), distribution.stated_support
        density, free = RowDensity.of(distribution, values), np.ones(rows.shape[1], bool)
        if isinstance(rule, RatioRule) and distribution.transformations:
            steps = (one.neighbours(rows).points - rows for one in distribution.transformations)
            free = np.any([(np.abs(step) > 0).any(axis=(0, 1, 2)) for step in steps], axis=0)
        if stated is None:
            discrete = (rows % 1 == 0).all(axis=0)
            lower, upper = _bounds_from_data(rows, discrete)
            # A density of shares shows its upper bound by having no value past it.
            start, beyond = np.asarray(distribution.flat_theta), np.eye(len(free), dtype=bool)
            undefined = ~np.isfinite(density.table(start[None], np.where(beyond, 1.5, rows[0]))[0])
            upper[undefined & ~discrete & (rows < 1).all(axis=0)] = 1
        else:
            discrete = np.full(len(free), stated.is_discrete)
            lower, upper = (np.broadcast_to(end, rows.shape)[0] for end in _stated_bounds(stated))
        return cls(density, names, rows, free, discrete, lower, upper)

    def patterns(self, rows: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """One of some rows for each distinct set of given columns, and which one each row has."""
        given = np.where(self.free, 0, self.rows[rows])
        _, first, inverse = np.unique(given, axis=0, return_index=True, return_inverse=True)
        return self.rows[rows][first], inverse.ravel()

    def telling_rows(self, count: int) -> np.ndarray:
        """About ``count`` positions of rows: first those at the ends of the given columns."""
        given = self.rows[:, ~self.free]
        ends = np.column_stack([given.argmin(axis=0), given.argmax(axis=0)]).ravel()
        return np.array([*dict.fromkeys([*ends, *spaced(len(given), count)])][:count])

    def assumptions(self) -> list[str]:
        """What was read from the data, where it decides which values are summed and simulated."""
        guessed = self.free & self.discrete & (self.upper - self.lower > 1)
        if self.density.constraint is not None or not guessed.any():
            return []
        ranges = [
            f"{quoted(self.names[j])} from {number_text(self.lower[j])} to "
            + number_text(self.upper[j]).replace("inf", "infinity")
            for j in np.flatnonzero(guessed)
        ]
        return [
            f"The density states no support, so its checks take the whole numbers in "
            f"{listed(ranges)}. If that is wrong, give it `support=`."
        ]


def _stated_bounds(stated: constraints.Constraint) -> tuple[np.ndarray, np.ndarray]:
    while hasattr(stated, "base_constraint"):
        stated = stated.base_constraint
    lower, upper = (0, 1) if isinstance(stated, type(constraints.boolean)) else (-np.inf, np.inf)
    return (
        np.asarray(getattr(stated, "lower_bound", lower), float),
        np.asarray(getattr(stated, "upper_bound", upper), float),
    )


def _bounds_from_data(rows: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    least, most = rows.min(axis=0), rows.max(axis=0)
    enough = max(_ROWS_AT_BOUND, _SHARE_AT_BOUND * len(rows))
    two_valued = ((rows == least) | (rows == most)).all(axis=0)
    floor, ceiling = (
        whole & (two_valued | ((rows == end).sum(axis=0) >= enough)) for end in (least, most)
    )
    lower = np.where(floor, least, np.where(least >= 0, 0, -np.inf))
    return lower, np.where(ceiling, most, np.inf)
