"""From edges to a whole θ: the node terms, and the terms that covariates bring."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from bayes_egm.data import Table
from bayes_egm.data.design import lag_name
from bayes_egm.errors import InputError
from bayes_egm.model import (
    ISING,
    Array,
    Family,
    StateSpace,
    Theta,
    allowed_pairs,
    as_theta,
    gaussian,
)
from bayes_egm.priors.series import subject_effects

#: A distribution for each entry, or a function from the shape to an array that it has drawn.
TermPrior: TypeAlias = dist.Distribution | Callable[[tuple[int, int]], Array] | None

#: For binary nodes, per standard deviation of a covariate: the sd of an effect's normal prior, and
#: the median of the scale that all of the moderation shares.
_EFFECT_SCALE, _USUAL_MODERATION = 2.5, 0.05


def from_edges(
    name: str,
    data: Table,
    edges: Array,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ from edges that you drew yourself, with a normal prior on the node terms.

    ``edges`` has one entry for each pair j < k that the mask allows, row by row. In a mixed family
    these are standardised weights, and the edge of a nominal node has one for each of its cells.
    """
    space = family.space(data.num_nodes)
    allowed = allowed_pairs(mask, data.names)[space.cell_set.edge_of]
    if jnp.shape(edges) != (allowed.sum(),):
        raise InputError(
            f"The edges of {name!r} have shape {jnp.shape(edges)}, but there are {allowed.sum()} "
            f"free {'cells' if space.has_blocks else 'pairs'}. Give a vector with one entry for "
            "each."
        )
    pairs = _scatter(edges, allowed)
    flat = jnp.concatenate([_node_terms(name, data, space, pairs, node_scale), pairs])
    for part, values in space.variables(flat).items():
        numpyro.deterministic(f"{name}_{part}", values)
    theta = replace(space.unflatten(flat), name=name)
    return with_covariates(
        name, data, theta, family, mask=mask, effects=effects, moderation=moderation
    )


def _node_terms(
    name: str, data: Table, space: StateSpace, pairs: Array, node_scale: float
) -> jax.Array:
    free, edges = space.free_nodes, space.cell_set.matrix(pairs)
    free[space.continuous, 1:] = False
    # The latent variable is the node term plus the mean pull of the other nodes. Its prior
    # mean moves by as much, so the prior is unchanged, while the posterior is far less correlated.
    shift: Array = np.zeros(free.sum())
    if not space.kinds:  # else the scores are centred
        pull = 2 * edges @ (score_moments(space, data)[0] * space.signs)
        shift = (
            (_score_weights(space) * pull[:, None, :]).sum(axis=-1).ravel()[np.flatnonzero(free)]
        )
    centred = numpyro.sample(f"{name}_nodes_base", dist.Normal(shift, node_scale).to_event(1))
    nodes = _scatter(centred - shift, free.ravel())
    if not space.continuous.any():
        return nodes
    own = space.by_score(space.continuous)
    wide = dist.Exponential(node_scale**-2).expand((int(own.sum()),)).to_event(1)
    precisions = _diagonal(-edges[own][:, own], numpyro.sample(f"{name}_precisions_base", wide))
    return nodes.at[np.flatnonzero(space.continuous) * space.node_shape[1] + 1].set(
        (1 - precisions) / 2
    )


def _diagonal(off_diagonal: Array, pivots: Array) -> jax.Array:
    """The diagonal that gives a symmetric matrix these pivots in its Cholesky factorisation.

    Positive pivots give just the positive definite matrices, whatever the edges are, and the map
    has a Jacobian of 1. A prior that is nearly flat in the pivots is so in the diagonal too.
    """
    places = np.arange(len(pivots))

    def eliminate(explained: Array, at: Array) -> tuple[jax.Array, None]:
        column = jnp.where(places > at, off_diagonal[at] - explained[at], 0)
        return explained + jnp.outer(column, column / pivots[at]), None

    return pivots + jax.lax.scan(eliminate, 0 * off_diagonal, places)[0].diagonal()


def with_covariates(
    name: str,
    data: Table,
    theta: Theta | Array,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ with the terms of the data's covariates, if they have any. The other priors call this.

    ``effects`` and ``moderation`` replace the default priors, and are per standard deviation of
    each covariate. Each is a NumPyro distribution, or a function that takes the shape, (terms,
    nodes) or (moderators, free pairs), and returns an array that it has drawn. An effect's prior
    is on its size where the other nodes are at their means.
    """
    theta, space = as_theta(theta), family.space(data.num_nodes).under(data.design)
    if (data.design.moderators or data.design.covariates) and not space.terms:
        raise InputError("A table with covariates needs `bayes_egm.sample` or `bayes_egm.bind`.")
    if not space.terms:
        return theta
    means, variances = (moment[:, 0] for moment in score_moments(space, data))
    if effects is None:
        scale = _EFFECT_SCALE * node_units(space, data)
        # A covariate can explain nearly all of a measurement or a count, which needs a long tail.
        effects = dist.StudentT(3.0, 0.0, scale) if space.kinds else dist.Normal(0.0, scale)
    parts = []
    if count := int(space.of_role("covariate").sum()):
        parts.append(_drawn(f"{name}_effects", effects, (count, space.num_scores)))
    if space.of_role("lag").any():
        parts.append(_temporal(name, data, space))
    if space.of_role("subject").any():
        parts.append(subject_effects(name, data.design, space, node_units(space, data)))
    slopes = jnp.concatenate(parts)
    changes: Array = np.zeros(0, slopes.dtype)
    if count := space.num_moderators:
        allowed = allowed_pairs(mask, data.names)[space.cell_set.edge_of]
        shape = count, int(allowed.sum())
        if moderation is None:
            units, spreads = (
                space.cell_set.pairs(np.outer(x, x))[allowed]
                for x in (node_units(space, data), variances)
            )
            changes = _shrunken(f"{name}_moderation", shape, units, 2.5 * data.num_rows * spreads)
        else:
            changes = _drawn(f"{name}_moderation", moderation, shape)
        changes = _scatter(changes.ravel(), np.tile(allowed, count)).reshape(count, -1)
        slopes = slopes.at[:count].add(-2 * space.cell_set.matrix(changes) @ (means * space.signs))
    flat = jnp.concatenate(
        [np.zeros(space.pairs.stop, slopes.dtype), changes.ravel(), slopes.ravel()]
    )
    typed = space.unflatten(flat)
    if count:
        numpyro.deterministic(f"{name}_moderation", typed.moderation)
    numpyro.deterministic(f"{name}_effects", typed.effects)
    return replace(
        theta, moderation=typed.moderation, effects=typed.effects, name=theta.name or name
    )


def _drawn(name: str, prior: TermPrior, shape: tuple[int, int]) -> jax.Array:
    if isinstance(prior, dist.Distribution):
        return jnp.asarray(numpyro.sample(f"{name}_base", prior.expand(shape).to_event(2)))
    values = prior(shape) if callable(prior) else None
    if values is None or jnp.shape(values) != shape:
        raise InputError(
            f"The prior of {name!r} must be a NumPyro distribution, or a function that takes the "
            f"shape {shape} and returns an array of that shape."
        )
    return jnp.asarray(values)


def _temporal(name: str, data: Table, space: StateSpace) -> jax.Array:
    """(lags, A) a wide prior for each node's effect on itself, and a shrinking one for the rest."""
    sources = [term.column for term in space.terms if term.role == "lag"]
    own = np.equal.outer(sources, [lag_name(data.names[node]) for node in space.owners])
    units, variances = node_units(space, data), score_moments(space, data)[1][:, 0]
    wide = dist.StudentT(3.0, 0.0, _EFFECT_SCALE * units[np.nonzero(own)[1]])
    inertia = _drawn(f"{name}_inertia", wide, (1, int(own.sum())))[0]
    others = np.nonzero(~own)[1]
    information = 0.6 * data.num_rows * variances[others]
    crossed = _shrunken(f"{name}_temporal", (1, len(others)), 2 * units[others], information)[0]
    return (_scatter(inertia, own.ravel()) + _scatter(crossed, ~own.ravel())).reshape(own.shape)


def _shrunken(
    name: str, shape: tuple[int, int], units: np.ndarray, information: np.ndarray
) -> jax.Array:
    """Logistic(0, scale × units) with one learnt scale, non-centred as far as the data are weak."""
    factor = numpyro.sample(f"{name}_scale_base", dist.LogNormal(0.0, 1.0))
    numpyro.deterministic(f"{name}_scale", _USUAL_MODERATION * factor)
    usual = np.broadcast_to(_USUAL_MODERATION * units, shape)
    # Most moderators move little, and the scale then settles well below its prior median.
    power = 1 / (1 + information * (usual / 3) ** 2)
    latent = _drawn(name, dist.Logistic(0.0, factor ** (1 - power)), shape)
    return usual * factor**power * latent


def node_units(space: StateSpace, data: Table) -> np.ndarray:
    """(A,) what a step in each node's score is worth, beside a binary node's: 1 / (2 sd), or 1."""
    return 0.5 / np.sqrt(score_moments(space, data)[1].sum(axis=1)).clip(min=0.5)


def _scatter(values: Array, where: np.ndarray) -> jax.Array:
    values = jnp.asarray(values)
    if where.all():
        return values
    return jnp.zeros(len(where), values.dtype).at[np.flatnonzero(where)].set(values)


def _score_weights(space: StateSpace) -> np.ndarray:
    """(p, S, R) each score regressed on its node's statistics."""
    weights = []
    for node, inside in enumerate(space.possible):
        statistics, scores = space.node_statistics[node, inside], space.scores[node, inside]
        weights.append(np.linalg.lstsq(statistics - statistics.mean(axis=0), scores)[0])
    return np.array(weights)


def score_moments(space: StateSpace, data: Table) -> tuple[np.ndarray, np.ndarray]:
    """(A, R) the mean and the variance of each score, roughly. A hidden unit counts as uniform."""
    if space.kinds:
        return np.zeros((space.num_scores, 1)), np.full((space.num_scores, 1), gaussian.SCORE**2)
    means, variances = [], []
    for node, column in enumerate(data.values[:: 1 + data.num_rows // 10_000].T):
        inside = space.possible[node]
        support, seen = space.values[node, inside], column[~np.isnan(column)]
        seen = seen if seen.size else support
        scores = [np.interp(seen, support, score) for score in space.scores[node, inside].T]
        means.append(np.mean(scores, axis=1))
        variances.append(np.var(scores, axis=1))
    return np.array(means), np.array(variances)
