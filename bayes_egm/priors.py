"""Priors on θ, as ordinary NumPyro code. Each returns a ``Theta``.

A prior called ``name`` records ``{name}_edges`` (the pairs j < k) and ``{name}_nodes``. Its
latent sites end in ``_base``, and results leave those out. Arguments that they share:

    data: the table that the model was given.
    family: the family of the observed site. Where it allows only θ_jk ≤ 0, the prior on each
        edge is cut at zero.
    mask: a symmetric 0/1 matrix, or a DataFrame labelled by column name. Edges where it is 0
        are fixed at zero.
    node_scale: node terms are Normal(0, node_scale).
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.families import ISING, Family, Theta
from bayes_egm.families.space import StateSpace
from bayes_egm.families.theta import Array, allowed_pairs

__all__ = ["bayesian_lasso", "double_pareto", "from_edges", "laplace", "normal"]

_MANY_ROWS = 5000


def bayesian_lasso(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    shape: float = 0.01,
    rate: float = 0.01,
    node_scale: float = 10.0,
) -> Theta:
    """θ_jk ~ Laplace(0, 1/λ) with one λ for all edges, and λ² ~ Gamma(shape, rate)."""
    squared = numpyro.sample(f"{name}_lambda_base", dist.Gamma(shape, rate))
    penalty = numpyro.deterministic(f"{name}_lambda", jnp.sqrt(squared))
    return laplace(name, data, family, scale=1 / penalty, mask=mask, node_scale=node_scale)


def double_pareto(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    shape: float = 1.0,
    rate: float = 1.0,
    node_scale: float = 10.0,
) -> Theta:
    """θ_jk ~ Laplace(0, 1/λ_jk) with its own λ_jk ~ Gamma(shape, rate).

    The λ_jk are integrated out, which leaves the generalised double Pareto density and halves
    the number of unknowns.
    """
    exponent = _laplace_edges(name, data, family, mask, 1 / shape)
    edges = rate * _odd(jnp.expm1, exponent)
    return from_edges(name, data, edges, family, mask=mask, node_scale=node_scale)


def laplace(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    scale: ArrayLike = 0.5,
    node_scale: float = 10.0,
) -> Theta:
    """θ_jk ~ Laplace(0, scale). The scale may be a latent variable of your own."""
    edges = _laplace_edges(name, data, family, mask, scale)
    return from_edges(name, data, edges, family, mask=mask, node_scale=node_scale)


def normal(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    scale: ArrayLike = 1.0,
    node_scale: float = 10.0,
) -> Theta:
    """θ_jk ~ Normal(0, scale)."""
    if family.negative_edges:
        edges = -_draw_edges(name, data, mask, dist.HalfNormal(scale))
    else:
        edges = _draw_edges(name, data, mask, dist.Normal(0.0, scale))
    return from_edges(name, data, edges, family, mask=mask, node_scale=node_scale)


def from_edges(
    name: str,
    data: Table,
    edges: Array,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    node_scale: float = 10.0,
) -> Theta:
    """θ from edges that you drew yourself, with a normal prior on the node terms.

    ``edges`` has one entry for each pair j < k that the mask allows, row by row.
    """
    allowed = allowed_pairs(mask, data.names)
    if jnp.shape(edges) != (allowed.sum(),):
        raise InputError(
            f"The edges of {name!r} have shape {jnp.shape(edges)}, but there are {allowed.sum()} "
            "free pairs. Give a vector with one entry for each."
        )
    pairs = _scatter(edges, allowed)
    space = family.space(data.num_nodes)
    free = space.free_nodes.ravel()

    # The latent variable is the node term plus the mean pull of the other nodes. Its prior
    # mean moves by as much, so the prior is unchanged, while the posterior is far less correlated.
    weights, mean_scores = _centring(space, data)
    pull = 2 * Theta(np.zeros(data.num_nodes), pairs).edges @ (mean_scores * space.signs)
    shift = (weights * pull[:, None, :]).sum(axis=-1).ravel()[np.flatnonzero(free)]
    centred = numpyro.sample(f"{name}_nodes_base", dist.Normal(shift, node_scale).to_event(1))
    nodes = _scatter(centred - shift, free)
    if space.node_shape[1] > 1:
        nodes = nodes.reshape(space.node_shape)
    return Theta(
        numpyro.deterministic(f"{name}_nodes", nodes),
        numpyro.deterministic(f"{name}_edges", pairs),
        name,
    )


def _draw_edges(name: str, data: Table, mask: ArrayLike | None, edge: dist.Distribution) -> Array:
    count = int(allowed_pairs(mask, data.names).sum())
    return numpyro.sample(f"{name}_edges_base", edge.expand((count,)).to_event(1))


def _laplace_edges(
    name: str, data: Table, family: Family, mask: ArrayLike | None, scale: Array
) -> Array:
    """Laplace(0, scale) edges, as a monotone function of logistic ones.

    The kink of the Laplace density forces short leapfrog steps. The logistic density has the
    same tails and no kink, and matching the two distribution functions keeps the prior exact.
    With many rows the kink is slight beside the likelihood, and the map would only bend it.
    """
    if family.negative_edges:
        return -_draw_edges(name, data, mask, dist.Exponential(1 / scale))
    if data.num_rows > _MANY_ROWS:
        return _draw_edges(name, data, mask, dist.Laplace(0.0, scale))
    smooth = _draw_edges(name, data, mask, dist.Logistic(0.0, scale))
    return scale * _odd(lambda size: jax.nn.softplus(size) - np.log(2), smooth / scale)


def _odd(function: Callable[[Array], Array], value: Array) -> Array:
    """sign(x) f(|x|), with the right slope at x = 0."""
    sign = jnp.where(value < 0, -1, 1)
    return sign * function(sign * value)


def _scatter(values: Array, where: np.ndarray) -> jax.Array:
    values = jnp.asarray(values)
    if where.all():
        return values
    return jnp.zeros(len(where), values.dtype).at[np.flatnonzero(where)].set(values)


def _centring(space: StateSpace, data: Table) -> tuple[np.ndarray, np.ndarray]:
    """(p, S, R) each score regressed on its node's statistics, and (p, R) the mean scores."""
    weights, means = [], []
    for node, column in enumerate(data.values[:: 1 + data.num_rows // 10_000].T):
        inside = space.possible[node]
        statistics, scores = space.node_statistics[node, inside], space.scores[node, inside]
        weights.append(np.linalg.lstsq(statistics - statistics.mean(axis=0), scores)[0])
        support, seen = space.values[node, inside], column[~np.isnan(column)]
        seen = seen if seen.size else support
        means.append([np.interp(seen, support, score).mean() for score in scores.T])
    return np.array(weights), np.array(means)
