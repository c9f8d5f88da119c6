"""A rule applied to a data set: the term that stands in for the log-likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from numpyro.distributions import biject_to, constraints

from bayes_egm.errors import InputError
from bayes_egm.model import Array, Rows, StateSpace, pytree, static
from bayes_egm.scores.rules import RatioRule, Rule
from bayes_egm.scores.support import RowDensity
from bayes_egm.scores.transformations import (
    Neighbours,
    Transformation,
    default_transformations,
    spreads,
)
from bayes_egm.scores.unnormalized import Unnormalized

#: How many pairs of a row and its neighbour a rule that depends on them is checked on.
_NUM_CHECKED_PAIRS = 500
#: Neighbours are stored, and copied a few times over: this many values take about 3 GB.
_MOST_NEIGHBOUR_VALUES = 6e7


@pytree
class Loss:
    """``loss(theta)`` is −scale Σ_i counts_i M(x_i; theta), to be added to a log posterior.

    Attributes:
        rows: what ``of_rows`` needs of the data; each array has the n rows on its last axis.
        counts: (n,).
        scale: a rough learning rate, which gives about the curvature of a log-likelihood.
        of_rows: (theta, rows) ↦ (n,) the rule M.
    """

    rows: dict[str, Array]
    counts: Array
    scale: Array
    of_rows: Callable[[Array, dict[str, Array]], Array] = static()

    def row_losses(self, theta: Array) -> Array:
        """(n,) M(x_i; theta), as the rule defines it."""
        theta = jnp.asarray(theta)
        return self.of_rows(theta, jax.tree.map(lambda leaf: leaf.astype(theta.dtype), self.rows))

    def table(self, thetas: np.ndarray) -> np.ndarray:
        """(n, K) ``row_losses`` at (K, d) θ, in double precision."""
        with jax.enable_x64():
            return np.asarray(_table(self, thetas)).T

    def part(self, rows: slice) -> "Loss":
        kept = {name: leaf[..., rows] for name, leaf in self.rows.items()}
        return replace(self, rows=kept, counts=self.counts[rows])

    def has_run_away(self, theta: np.ndarray) -> bool:
        """Whether a rule with no lower bound gains from calling some row over n times as likely
        as a neighbour. No n rows can show that, so such a minimum is an accident of the sample."""
        bottomless = getattr(getattr(self.of_rows, "rule", None), "bottomless", False)
        return bottomless and not self.table(theta[None]).min() > -2 * np.sum(self.counts)

    def __call__(self, theta: Array) -> Array:
        losses = self.row_losses(theta)
        return -jnp.sum(losses * (self.scale * self.counts).astype(losses.dtype))


@jax.jit
def _table(loss: Loss, thetas: Array) -> Array:
    return jax.lax.map(loss.row_losses, thetas)


def _default_scale(slope: float, squared_moves: np.ndarray, num_columns: int) -> np.ndarray:
    """A move of a spreads gives the log rule about min(a² / 2, 1) of the curvature that the
    likelihood has along that column. Other rules are matched to it by their Φ′(1)."""
    return np.asarray(num_columns / np.minimum(squared_moves / 2, 1).sum() * 0.5 / slope)


def _some_pairs(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Map and row indices of a sample of the terms that are present."""
    pairs = np.random.default_rng(0).permutation(np.argwhere(inside))[:_NUM_CHECKED_PAIRS]
    return pairs[:, 0], pairs[:, 1]


@dataclass(frozen=True)
class _GraphLosses:
    rule: RatioRule
    space: StateSpace

    def __call__(self, theta: Array, rows: dict[str, Array]) -> Array:
        space = self.space
        nodes = theta[: space.num_node_terms].reshape(1, *space.node_shape, 1)
        fields = space.fields(theta, rows["scores"])[None]
        log_ratios = (nodes * rows["node_change"]).sum(axis=2)
        log_ratios += (fields * rows["score_change"]).sum(axis=2) + rows.get("base_change", 0.0)
        values = neighbours = None
        if self.rule.uses_rows:
            values = rows["values"]
            one_node = np.eye(space.num_nodes, dtype=bool)[None, ..., None]
            neighbours = jnp.where(one_node, rows["moved"][:, None], values[None, None])
        return self.rule.terms(log_ratios, rows.get("inside"), values, neighbours)


def graph_loss(rule: Rule, observations: Rows) -> Loss:
    """The loss of a family, as a function of its flat θ. A row costs p², whatever the support.

    Binary nodes are flipped. Other nodes step to the next value of their support, up and down.
    """
    space, codes = observations.space, observations.codes
    if space.kinds:
        raise InputError(
            f"{rule.name} compares a state with its neighbours, which the {space.name} family "
            "does not define. Use --likelihood auto."
        )
    if not isinstance(rule, RatioRule):
        raise InputError(
            f"{rule.name} needs continuous data, and the {space.name} family is discrete. "
            "Use ratio-log, or ratio-fisher, its discrete counterpart."
        )
    if observations.has_gaps:
        raise InputError(
            f"{rule.name} needs every node of a row, but {observations.incomplete().num_rows:,} of "
            f"{observations.num_rows:,} rows have missing values or hidden nodes. Drop the rows "
            "with missing values, or use the default likelihood, which sums over what was not "
            "observed."
        )
    flips = space.num_codes == 2
    targets = np.stack([1 - codes] if flips else [codes + 1, codes - 1])
    inside = (targets >= 0) & (targets < space.possible.sum(axis=1)[None, :, None])
    targets = np.where(inside, targets, codes)

    def change(table: np.ndarray) -> np.ndarray:
        return np.stack([space.look_up(table, to) - space.look_up(table, codes) for to in targets])

    rows = {
        "scores": space.look_up(space.scores, codes),
        "score_change": change(space.scores),
        "node_change": change(space.node_statistics),
    }
    if (base_change := change(space.log_base)).any():
        rows["base_change"] = base_change
    if not flips:
        rows["inside"] = inside
    values = space.look_up(space.values, codes)
    moved = values + change(space.values)
    if rule.uses_rows:
        rows |= {"values": values, "moved": moved}

    node, row = _some_pairs(inside[0])
    images = np.where(np.eye(space.num_nodes)[node], moved[0].T[row], values.T[row])
    slope = rule.checked_slope(values.T[row], images) * (2 if flips else 1)
    mean = np.average(codes, axis=1, weights=observations.counts)
    variance = np.average((codes - mean[:, None]) ** 2, axis=1, weights=observations.counts)
    scale = _default_scale(slope, 1 / np.maximum(variance, 0.25), space.num_nodes)
    return Loss(rows, observations.counts, scale, _GraphLosses(rule, space))


@dataclass(frozen=True)
class _RatioLosses:
    rule: RatioRule
    density: RowDensity

    def __call__(self, theta: Array, rows: dict[str, Array]) -> Array:
        values, neighbours = rows["values"], rows["neighbours"]
        at = jax.vmap(partial(self.density, theta), in_axes=-1)
        log_ratios = jax.vmap(jax.vmap(at))(neighbours) - at(values)[None, None]
        log_ratios += rows["log_jacobians"]
        return self.rule.terms(log_ratios, rows["inside"], values, neighbours)


@dataclass(frozen=True)
class _MatchingLosses:
    """Score matching in coordinates u that have no boundary, where x = biject_to(support)(u)."""

    density: RowDensity
    support: constraints.Constraint

    def __call__(self, theta: Array, rows: dict[str, Array]) -> Array:
        onto = biject_to(self.support)

        def log_density(u: Array) -> Array:
            return self.density(theta, onto(u)) + onto.log_abs_det_jacobian(u, onto(u)).sum()

        def loss(u: Array) -> Array:
            gradient, curvature = jax.linearize(jax.grad(log_density), u)
            laplacian = jnp.trace(jax.vmap(curvature)(jnp.eye(len(u), dtype=u.dtype)))
            return gradient @ gradient / 2 + laplacian

        return jax.vmap(loss, in_axes=-1)(rows["free"])


def density_loss(rule: Rule, distribution: Unnormalized, values: ArrayLike) -> Loss:
    """The loss of a user's density, as a function of its ``flat_theta``.

    Call it outside any trace. The parameters of ``distribution`` are starting values, at which
    the density is evaluated to learn which rows and neighbours lie in its support.
    """
    values = _checked_values(values)
    rows, density = values.reshape(len(values), -1), RowDensity.of(distribution, values)
    start = np.asarray(distribution.flat_theta, float)
    if (outside := np.flatnonzero(~np.isfinite(density.table(start[None], rows)))).size:
        raise InputError(
            f"Data row {outside[0] + 1}, {values[outside[0]].tolist()}, is outside the density's "
            f"support ({outside.size:,} of {len(rows):,} rows are): it breaks the stated support, "
            "or the log density is not finite there at the starting values. Correct or drop such "
            "rows, or change the density or its starting values."
        )
    if not isinstance(rule, RatioRule):
        return _matching_loss(density, rows)
    maps = distribution.transformations or default_transformations(rows)
    return ratio_loss(rule, density, start, rows, maps, density.constraint is None)


def ratio_loss(
    rule: RatioRule,
    density: RowDensity,
    start: np.ndarray,
    rows: np.ndarray,
    maps: Sequence[Transformation],
    guess_support: bool,
) -> Loss:
    """It leaves out the neighbours with no density at ``start``, and with ``guess_support`` also
    those outside the support that the (n, D) rows suggest."""
    num_maps = sum(one.num_maps(rows.shape[1]) for one in maps)
    if 2 * num_maps * rows.size > _MOST_NEIGHBOUR_VALUES:
        raise InputError(
            f"{len(rows):,} rows of {rows.shape[1]:,} columns under {num_maps:,} maps have too "
            "many neighbours to hold in memory. Use fewer rows, or give Shift a matrix with a "
            "few vectors that each move many columns."
        )
    parts = zip(*(one.neighbours(rows) for one in maps), strict=True)
    found = Neighbours(*(np.concatenate(part, axis=1) for part in parts))
    inside = np.isfinite(found.points).all(axis=-1)
    if guess_support:
        inside &= _plausible(rows, found.points)
    inside[inside] = np.isfinite(density.table(start[None], found.points[inside])[0])
    _check_maps(found, inside, rows, getattr(density.constraint, "is_discrete", False))
    inside &= np.isfinite(found.log_jacobians)
    # A term that is left out is evaluated at the row itself, so its gradient is 0 and not NaN.
    points = np.where(inside[..., None], found.points, rows)
    moves = (((points - rows) / spreads(rows)) ** 2).sum(axis=-1)
    if not moves.any():
        raise InputError(
            "No transformation moves any row to another point of the support, so there is nothing "
            "to compare. Use a smaller move, or a Map that keeps to the support; and check that "
            "the columns vary."
        )
    one, row = _some_pairs(inside[0] if inside[0].any() else inside[1])
    ends = (rows[row], points[0, one, row]) if inside[0].any() else (points[1, one, row], rows[row])
    own_inverse = (found.points[0] == found.points[1]).all(axis=(1, 2))
    typical = np.minimum(moves, 2).sum(axis=(0, 2)) / np.maximum(inside.sum(axis=(0, 2)), 1)
    typical = np.concatenate([typical, typical[own_inverse]])
    scale = _default_scale(rule.checked_slope(*ends), typical, rows.shape[1])
    data = {
        "values": rows.T,
        "neighbours": np.ascontiguousarray(points.swapaxes(-1, -2)),
        "log_jacobians": np.where(inside, found.log_jacobians, 0.0),
        "inside": inside,
    }
    return Loss(data, np.ones(len(rows)), scale, _RatioLosses(rule, density))


def _checked_values(values: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The data are not all numbers ({error}). Recode them.") from error
    if array.ndim not in (1, 2) or len(array) < 2 or not array.size:
        raise InputError(
            f"The data have shape {array.shape}. Give a vector or a table, with at least 2 rows."
        )
    if (wrong := np.argwhere(~np.isfinite(array))).size:
        raise InputError(
            f"Data row {wrong[0, 0] + 1} has a missing or an infinite value, and a scoring "
            "rule needs whole rows. Drop such rows."
        )
    return array


def _plausible(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether (..., D) points lie in the support that ``rows`` suggest.

    Too small a support only leaves terms out. Too large a one biases the estimate.
    """
    whole, least = (rows % 1 == 0).all(axis=0), rows.min(axis=0)
    lower = np.where(whole, least, np.where(least >= 0, 0, -np.inf))
    upper = np.where(whole, rows.max(axis=0), np.inf)
    return np.all((points >= lower) & (points <= upper), axis=-1)


def _check_maps(found: Neighbours, inside: np.ndarray, rows: np.ndarray, discrete: bool) -> None:
    if (wrong := np.argwhere(inside & ~found.returns)).size:
        side, one, row = wrong[0]
        there, back = ("map", "inverse") if side == 0 else ("inverse", "map")
        raise InputError(
            f"The map is not one-to-one, or its inverse is wrong: the {there} sends data row "
            f"{row + 1}, {rows[row].tolist()}, to {found.points[side, one, row].tolist()}, and the "
            f"{back} does not send that back. Correct the pair, or narrow the support to where "
            "the map is one-to-one."
        )
    if discrete and (np.abs(found.log_jacobians[inside]) > 1e-9).any():
        raise InputError(
            "The support is discrete, but a transformation has a Jacobian, which would bias the "
            "estimate. Use Step, Flip or Map(forward, inverse, discrete=True)."
        )


def _matching_loss(density: RowDensity, rows: np.ndarray) -> Loss:
    support = density.constraint
    if (rows % 1 == 0).all(axis=0).any() if support is None else support.is_discrete:
        raise InputError(
            "score-matching needs continuous data, and these have whole numbers. Use ratio-log; "
            "or, if they are rounded measurements, state a continuous support."
        )
    if support is None:
        nonnegative = (rows >= 0).all(axis=0)
        if nonnegative.any() and not nonnegative.all():
            raise InputError(
                f"Column {nonnegative.argmax() + 1} has no negative value but others have, and "
                "score-matching must know of any boundary. State the support, such as "
                "constraints.real, or use ratio-log."
            )
        support = constraints.positive if nonnegative.all() else constraints.real
    with jax.enable_x64():
        free = np.asarray(biject_to(support).inv(rows))
    if (edge := np.argwhere(~np.isfinite(free))).size:
        raise InputError(
            f"Data row {edge[0, 0] + 1} is on the boundary of the support, where score-matching "
            "is not defined. Use ratio-log."
        )
    scale = np.asarray(np.mean(spreads(free) ** 2))
    return Loss({"free": free.T}, np.ones(len(rows)), scale, _MatchingLosses(density, support))
