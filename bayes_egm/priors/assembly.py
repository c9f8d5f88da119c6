"""From edges to a whole θ: the node terms, and the effects of the table's terms."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.model import ISING, Array, Family, StateSpace, Theta, allowed_pairs, as_theta
from bayes_egm.terms import moderators, thresholds
from bayes_egm.terms.base import Term, TermPrior, scatter, score_moments
from bayes_egm.terms.lags import CrossedPrior
from bayes_egm.terms.notes import note_part, value_text
from bayes_egm.terms.regressors import terms_of, under
from bayes_egm.terms.traits import Traits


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
    lags: CrossedPrior | None = None,
    traits: Traits | None = None,
) -> Theta:
    """θ from edges that you drew yourself, with a normal prior on the node terms.

    ``edges`` has one entry for each pair j < k that the mask allows, row by row. In a mixed family
    these are standardised weights, and the edge of a nominal node has one for each of its cells.
    ``lags`` and ``traits`` are for the shipped priors.
    """
    space = family.space(data.num_nodes)
    allowed = allowed_pairs(mask, data.names)[space.cell_set.edge_of]
    if jnp.shape(edges) != (allowed.sum(),):
        raise InputError(
            f"The edges of {name!r} have shape {jnp.shape(edges)}, but there are {allowed.sum()} "
            f"free {'cells' if space.has_blocks else 'pairs'}. Give a vector with one entry for "
            "each."
        )
    traits = traits or (Traits(name, data, space) if data.design.traits else None)
    flat = with_node_terms(name, [data], space, scatter(edges, allowed), node_scale, traits)
    theta = recorded(name, space, flat, traits)
    return with_covariates(
        name, data, theta, family, mask=mask, effects=effects, moderation=moderation, lags=lags
    )


def recorded(name: str, space: StateSpace, flat: Array, traits: Traits | None) -> Theta:
    for part, values in space.variables(flat).items():
        numpyro.deterministic(f"{name}_{part}", values)
    return replace(space.unflatten(flat), name=name, traits=traits and traits.record(name))


def with_node_terms(
    name: str,
    tables: Sequence[Table],
    space: StateSpace,
    pairs: Array,
    node_scale: float,
    traits: Traits | None,
) -> jax.Array:
    """The flat θ from (cells,) ``pairs``, or one for each table from (tables, cells).

    Its pairs leave out what the traits add, and its node terms allow for that.
    """
    free, batch = space.free_nodes, pairs.shape[:-1]
    whole = pairs + space.through_traits(traits.weights)[(None,) * len(batch)] if traits else pairs
    edges = space.cell_set.matrix(whole)
    free[space.continuous, 1:] = False
    # The latent variable is the node term plus the mean pull of the other nodes. Its prior
    # mean moves by as much, so the prior is unchanged, while the posterior is far less correlated.
    shift: Array = np.zeros((*batch, free.sum()))
    if not space.kinds:  # else the scores are centred
        means = np.array([score_moments(space, table)[0] * space.signs for table in tables])
        pull = 2 * edges @ means.reshape(*batch, *means.shape[1:])
        shift = jnp.einsum("psr,...pr->...ps", _score_weights(space), pull)[..., free]
    prior = dist.Normal(shift, node_scale).to_event()
    centred = numpyro.sample(f"{name}_nodes_base", prior, infer={"node_terms": True})
    words = f"Node terms had normal priors with mean 0 and sd {value_text(node_scale)}."
    note_part(name, [f"{name}_nodes_base"], words)
    nodes = scatter(centred - shift, free.ravel())
    if space.continuous.any():
        own, rate = space.by_score(space.continuous), node_scale**-2
        wide = dist.Exponential(rate).expand((*batch, int(own.sum()))).to_event()
        pivots = numpyro.sample(f"{name}_precisions_base", wide)
        words = (
            "The Cholesky pivots of the continuous variables' standardised precision matrix had "
            f"exponential priors with rate {value_text(rate)}."
        )
        note_part(name, [f"{name}_precisions_base"], words)
        diagonal = jax.vmap(_diagonal) if batch else _diagonal
        precisions = diagonal(-edges[..., own, :][..., own], pivots)
        places = np.flatnonzero(space.continuous) * space.node_shape[1] + 1
        nodes = nodes.at[..., places].set((1 - precisions) / 2)
    return jnp.concatenate([nodes, pairs], axis=-1)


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
    lags: CrossedPrior | None = None,
) -> Theta:
    """θ with the effects of the data's covariates and other terms. The other priors call this.

    ``effects`` and ``moderation`` replace the default priors, and are per standard deviation of
    each covariate. Each is a NumPyro distribution, or a function that takes the shape, (terms,
    nodes) or (moderators, free pairs), and returns an array that it has drawn. An effect's prior
    is on its size where the other nodes are at their means. ``lags`` is for the priors that select.
    """
    theta, design = as_theta(theta), data.design
    space = under(family.space(data.num_nodes), design)[0]
    if design.predictors + design.random_effects and not (design.regressors or design.levels):
        raise InputError("A table with covariates needs `bayes_egm.sample` or `bayes_egm.bind`.")
    if not (design.regressors or design.random_effects):
        return theta
    allowed = allowed_pairs(mask, data.names)[space.cell_set.edge_of]
    terms = terms_of(design, effects, lags, allowed)
    if design.regressors:
        theta = _with_effects(name, data, theta, space, terms, allowed, moderation)
    varying = tuple(own for term in terms for own in term.varying(name, data, space, theta))
    return replace(theta, varying=varying, name=theta.name or name)


def _with_effects(
    name: str,
    data: Table,
    theta: Theta,
    space: StateSpace,
    terms: list[Term],
    allowed: np.ndarray,
    moderation: TermPrior,
) -> Theta:
    design, parts = data.design, []
    for role, (term, *_) in itertools.groupby(terms, lambda term: term.role):
        if count := len(design.of_role(role)):
            parts.append(term.effects(name, data, space, (count, space.num_scores)))
    slopes = jnp.concatenate(parts)
    changes: Array = np.zeros(0, slopes.dtype)
    if count := space.num_edge_regressors:
        changes = moderators.moderation(name, data, space, allowed, moderation)
        means = score_moments(space, data)[0][:, 0] * space.signs
        slopes = slopes.at[:count].add(-2 * space.cell_set.matrix(changes) @ means)
    zeros = np.zeros(space.pairs.stop, slopes.dtype)
    shapes = thresholds.shapes(name, data, space) if space.units.shaped else zeros[:0]
    typed = space.unflatten(jnp.concatenate([x.ravel() for x in (zeros, changes, shapes, slopes)]))
    found = {part: getattr(typed, part) for part in ("moderation", "shapes", "effects")}
    for part, values in found.items():
        if values is not None:
            numpyro.deterministic(f"{name}_{part}", values)
    return replace(theta, **found)


def _score_weights(space: StateSpace) -> np.ndarray:
    """(p, S, R) each score regressed on its node's statistics."""
    weights = []
    for node, inside in enumerate(space.possible):
        statistics, scores = space.node_statistics[node, inside], space.scores[node, inside]
        weights.append(np.linalg.lstsq(statistics - statistics.mean(axis=0), scores)[0])
    return np.array(weights)
