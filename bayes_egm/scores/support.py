"""Where a user's density lives, as far as its site and its data show, and its values there."""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from numpyro.distributions import constraints

from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.model import Array, spaced
from bayes_egm.scores.loss import RowDensity
from bayes_egm.scores.rules import RatioRule, Rule
from bayes_egm.scores.unnormalized import Layout, Unnormalized

#: Every call has this shape, so that one compiled program serves them all.
_THETAS_AT_ONCE, _POINTS_AT_ONCE = 8, 1024
#: The end of a scale is common, and the largest of some counts is not. An extreme value is taken
#: for a bound if at least this many rows, and this share of them, hold it.
_ROWS_AT_BOUND, _SHARE_AT_BOUND = 5, 0.02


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
        constraint: the support that the user stated, if any.
    """

    density: RowDensity
    names: tuple[str, ...]
    rows: np.ndarray
    free: np.ndarray
    discrete: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    constraint: constraints.Constraint | None

    @classmethod
    def of(
        cls, distribution: Unnormalized, rule: Rule, values: np.ndarray, names: tuple[str, ...]
    ) -> "Support":
        rows, stated = values.reshape(len(values), -1), distribution.stated_support
        layout = Layout.of(distribution.parameters)
        density = RowDensity(distribution.log_density, layout, values.shape[1:])
        free = np.ones(rows.shape[1], bool)
        if isinstance(rule, RatioRule) and distribution.transformations:
            steps = (one.neighbours(rows).points - rows for one in distribution.transformations)
            free = np.any([(np.abs(step) > 0).any(axis=(0, 1, 2)) for step in steps], axis=0)
        if stated is None:
            discrete = (rows % 1 == 0).all(axis=0)
            lower, upper = _bounds_from_data(rows, discrete)
        else:
            discrete = np.full(len(free), stated.is_discrete)
            lower, upper = (np.broadcast_to(end, rows.shape)[0] for end in _stated_bounds(stated))
        support = cls(density, names, rows, free, discrete, lower, upper, stated)
        if stated is None:  # a density of shares shows its upper bound by having no value past it
            beyond = np.where(np.eye(len(free)), 1.5, rows[0])
            start = np.asarray(distribution.flat_theta, float)[None]
            undefined = ~np.isfinite(support.log_densities(start, beyond)[0])
            upper[undefined & ~discrete & (rows < 1).all(axis=0)] = 1
        return support

    def log_densities(self, thetas: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(K, P) log F at (K, d) θ and (P, D) points: −∞ outside the support, +∞ on overflow."""
        found = np.empty((len(thetas), len(points)))
        with jax.enable_x64():
            for start in range(0, len(points), _POINTS_AT_ONCE):
                part = slice(start, start + _POINTS_AT_ONCE)
                padded, width = _padded(points[part], _POINTS_AT_ONCE), len(points[part])
                for first in range(0, len(thetas), _THETAS_AT_ONCE):
                    some = thetas[first : first + _THETAS_AT_ONCE].astype(float)
                    block = _table(self.density, _padded(some, _THETAS_AT_ONCE), padded)
                    found[first : first + len(some), part] = np.asarray(block)[: len(some), :width]
            if self.constraint is not None:
                inside = np.asarray(self.constraint(points)).reshape(len(points), -1).all(axis=1)
                found[:, ~inside] = -np.inf
        found[np.isnan(found)] = -np.inf
        return found

    def telling_rows(self, count: int) -> np.ndarray:
        """About ``count`` positions of rows: first those at the ends of the given columns."""
        given = self.rows[:, ~self.free]
        ends = np.column_stack([given.argmin(axis=0), given.argmax(axis=0)]).ravel()
        return np.array([*dict.fromkeys([*ends, *spaced(len(given), count)])][:count])

    def assumptions(self) -> list[str]:
        """What was read from the data, where it decides which values are summed and simulated."""
        guessed = self.free & self.discrete & (self.upper - self.lower > 1)
        if self.constraint is not None or not guessed.any():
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
