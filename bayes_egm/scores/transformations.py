"""One-to-one maps φ of the data space, which say where a density is compared with itself."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from numpyro.distributions.transforms import Transform

from bayes_egm.errors import InputError
from bayes_egm.model import Array

#: The default moves, in units of a column's spread: one for local shape, one to reach other modes.
_DEFAULT_MOVES = (0.5, 2.0)


class Neighbours(NamedTuple):
    """Where m maps (index 0) and their inverses (index 1) send n rows of D values.

    Attributes:
        points: (2, m, n, D), with NaN where a map is not defined.
        log_jacobians: (2, m, n).
        returns: (2, m, n) whether the opposite map leads back to the row.
    """

    points: np.ndarray
    log_jacobians: np.ndarray
    returns: np.ndarray

    @classmethod
    def exact(cls, forward: Array, backward: Array, log_jacobian: Array = 0.0) -> "Neighbours":
        points = np.stack([forward, backward])
        logs = np.array([1, -1])[:, None, None] * np.ones(points.shape[:-1]) * log_jacobian
        return cls(points, logs, np.ones(logs.shape, bool))


class Transformation:
    """The base of ``Shift``, ``Scale``, ``Step``, ``Flip`` and ``Map``."""

    def neighbours(self, rows: np.ndarray) -> Neighbours:
        raise NotImplementedError

    def num_maps(self, num_columns: int) -> int:
        return 1


@dataclass(frozen=True, eq=False)
class _ByAmount(Transformation):
    by: ArrayLike

    def _check(self, valid: Callable[[np.ndarray], bool], identity: float, wanted: str) -> None:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self.by)):
            return  # a run also calls the model with plain values, and uses those
        try:
            by = np.asarray(self.by, float)
        except (TypeError, ValueError):
            by = np.array(np.nan)
        moves = by.size and (np.atleast_2d(by) != identity).any(axis=-1).all()
        if by.ndim > 2 or not (np.isfinite(by).all() and valid(by) and moves):
            raise InputError(
                f"{self} is no one-to-one map that moves the data. Give {wanted}: one number "
                "for each column in turn, one vector, or a matrix with a vector in each row."
            )

    def num_maps(self, num_columns: int) -> int:
        return num_columns if np.ndim(self.by) == 0 else len(np.atleast_2d(self.by))

    def _vectors(self, rows: np.ndarray, identity: float) -> np.ndarray:
        """(m, 1, D) the amount of each map in each column."""
        by, width = np.asarray(self.by, float), rows.shape[1]
        vectors = np.where(np.eye(width), by, identity) if by.ndim == 0 else np.atleast_2d(by)
        if vectors.shape[1] != width:
            name = type(self).__name__
            raise InputError(
                f"{name} has vectors of length {vectors.shape[1]}, but a row has length {width}. "
                f"Give one entry for each column; for several sizes, give a list of {name}s."
            )
        return vectors[:, None]


class Shift(_ByAmount):
    """x ↦ x + by. A number shifts each column in turn, a vector shifts the whole row, and a
    matrix holds several such vectors."""

    def __init__(self, by: ArrayLike) -> None:
        super().__init__(by)
        self._check(lambda by: True, 0, "finite shifts other than 0")

    def neighbours(self, rows: np.ndarray) -> Neighbours:
        vectors = self._vectors(rows, 0)
        return Neighbours.exact(rows + vectors, rows - vectors)


class Scale(_ByAmount):
    """x ↦ by · x, for positive data. ``by`` is a number, a vector or a matrix, as in ``Shift``."""

    def __init__(self, by: ArrayLike) -> None:
        super().__init__(by)
        self._check(lambda by: bool((by > 0).all()), 1, "positive factors other than 1")

    def neighbours(self, rows: np.ndarray) -> Neighbours:
        factors = self._vectors(rows, 1)
        return Neighbours.exact(rows * factors, rows / factors, np.log(factors).sum(axis=-1))


class Step(Shift):
    """A ``Shift`` by whole numbers, for counts and ordinal values."""

    def __init__(self, by: ArrayLike = 1) -> None:
        super().__init__(by)
        self._check(lambda by: bool((by % 1 == 0).all()), 0, "whole numbers other than 0")

    def neighbours(self, rows: np.ndarray) -> Neighbours:
        _require(rows % 1 == 0, rows, "Step needs whole numbers", "Use Shift")
        return super().neighbours(rows)


@dataclass(frozen=True)
class Flip(Transformation):
    """x_j ↦ 1 − x_j for each column in turn, for data coded 0 and 1."""

    def neighbours(self, rows: np.ndarray) -> Neighbours:
        _require(np.isin(rows, (0, 1)), rows, "Flip needs 0 and 1", "Recode the data, or use Step")
        flipped = np.abs(rows - np.eye(rows.shape[1])[:, None])
        return Neighbours.exact(flipped, flipped)

    def num_maps(self, num_columns: int) -> int:
        return num_columns


@dataclass(frozen=True, eq=False)
class Map(Transformation):
    """Any one-to-one map of a row. Its Jacobian comes from automatic differentiation.

    Attributes:
        forward: a JAX function of one row, as a vector; or a NumPyro transform.
        inverse: its inverse, which a NumPyro transform brings with it. Either function may
            return NaN where it is not defined.
        discrete: whether the data are discrete, so that there is no Jacobian.
    """

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array] | None = None
    _: KW_ONLY
    discrete: bool = False

    def __post_init__(self) -> None:
        if self.inverse is None and not isinstance(self.forward, Transform):
            raise InputError(
                "Map needs the inverse too. Write Map(forward, inverse), or pass a NumPyro "
                "transform."
            )

    def neighbours(self, rows: np.ndarray) -> Neighbours:
        forward, inverse = self.forward, self.inverse or self.forward.inv  # type: ignore[attr-defined]

        def visit(there: Callable, back: Callable, row: Array) -> tuple[Array, Array, Array]:
            image = jnp.asarray(there(row), row.dtype)
            if image.shape != row.shape:
                raise InputError(
                    f"The map turns a row of shape {row.shape} into one of shape {image.shape}. "
                    "Give a one-to-one map from the data space to itself."
                )
            log_jacobian = 0.0 if self.discrete else jnp.linalg.slogdet(jax.jacfwd(there)(row))[1]
            return image, log_jacobian, back(image)

        def both(row: Array) -> Array:
            return visit(forward, inverse, row), visit(inverse, forward, row)

        with jax.enable_x64():
            sides = jax.device_get(jax.jit(jax.vmap(both))(rows))
        points, logs, back = (np.stack(pair)[:, None] for pair in zip(*sides, strict=True))
        returns = np.isclose(back, rows, rtol=1e-6, atol=1e-6 * rows.std(axis=0) + 1e-12)
        return Neighbours(points, logs, returns.all(axis=-1))


def _require(valid: np.ndarray, rows: np.ndarray, need: str, remedy: str) -> None:
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise InputError(
            f"{need}, but column {column + 1} has {rows[row, column]:g} in data row {row + 1}. "
            f"{remedy}."
        )


def as_transformations(given: Any) -> tuple[Transformation, ...]:
    """Accept one transformation or a list of them, NumPyro's included."""
    items: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    items = [Map(item) if isinstance(item, Transform) else item for item in items]
    if not items or not all(isinstance(item, Transformation) for item in items):
        raise InputError(
            f"{given!r} is not a transformation. Give a Shift, Scale, Step, Flip, Map or NumPyro "
            "transform, or a list of them."
        )
    return tuple(items)


def spreads(rows: np.ndarray) -> np.ndarray:
    """(D,) how far each column varies with the others held fixed, unmoved by heavy tails."""
    deviation = rows.std(axis=0)
    lower, upper = np.quantile(rows, [0.25, 0.75], axis=0)
    spread = np.where(upper > lower, np.minimum(deviation, (upper - lower) / 1.349), deviation)
    if len(rows) > 2 * rows.shape[1] > 2 and deviation.all():
        correlation = np.corrcoef(rows.T) + 1e-6 * np.eye(rows.shape[1])
        spread = spread / np.sqrt(np.diag(np.linalg.inv(correlation)))
    return np.where(spread > 0, spread, 1.0)


def default_transformations(rows: np.ndarray, moved: Any = True) -> list[Transformation]:
    """Steps for columns of whole numbers, scalings for positive ones, and shifts for the rest.

    ``moved`` marks the columns that get any.
    """
    whole = (rows % 1 == 0).all(axis=0)
    positive = (rows > 0).all(axis=0) & ~whole
    spread = spreads(np.where(positive, np.log(np.where(positive, rows, 1)), rows))
    sizes = np.outer(_DEFAULT_MOVES, spread)
    # The shorter step is always 1, since longer ones alone never compare odd with even.
    sizes[:, whole] = [np.ones(whole.sum()), np.maximum(spread[whole].round(), 1)]
    columns = np.eye(rows.shape[1])
    return [
        Scale(np.exp(size * unit)) if positive[column] else Shift(size * unit)
        for column, unit in enumerate(columns)
        if np.broadcast_to(moved, len(columns))[column]
        for size in np.unique(sizes[:, column])
    ]
