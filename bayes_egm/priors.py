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

from collections.abc import Callable, Sequence
from numbers import Real
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.model import ISING, Array, EdgeSet, Family, StateSpace, Theta, allowed_pairs

__all__ = ["bayesian_lasso", "double_pareto", "from_edges", "laplace", "normal", "spike_and_slab"]

_MANY_ROWS = 5000
#: A usual size for edges. It shapes the latent variables, and has no effect on any prior.
_USUAL_SCALE = 0.2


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
    _note_density(name, jnp.log(shape / (2 * rate)) - (shape + 1) * jnp.abs(exponent))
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
    _note_density(name, -jnp.abs(edges) / scale - jnp.log(2 * scale))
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


class Slab(NamedTuple):
    """What ``spike_and_slab`` tells a run about itself, in the ``infer`` of its slab site.

    ``inclusion`` and ``scale`` may be latent. If the first is, it is ``{name}_inclusion_rate``.
    """

    name: str
    inclusion: Array
    scale: Array
    allowed: np.ndarray
    one_sided: bool


def spike_and_slab(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    inclusion: float | Sequence[float] = (1, 1),
    scale: ArrayLike = 0.5,
    node_scale: float = 10.0,
) -> Theta:
    """Each edge is Laplace(0, scale) with probability ``inclusion``, and otherwise exactly zero.

    A pair (a, b) gives the inclusion rate a Beta(a, b) prior. A false discovery rate holds only if
    the rate suits the graph, so by default it is learnt. The scale may be a latent variable of
    your own, but must not depend on the edges.
    """
    rate: Array
    if isinstance(inclusion, Real) and 0 < float(inclusion) < 1:
        rate = float(inclusion)
    elif isinstance(inclusion, Sequence) and np.shape(inclusion) == (2,) and min(inclusion) > 0:
        rate = numpyro.sample(f"{name}_inclusion_rate", dist.Beta(*map(float, inclusion)))
    else:
        raise InputError(
            f"inclusion is {inclusion!r}. Give a probability between 0 and 1, or the two positive "
            "shapes of a beta prior, as in --set inclusion=[1,1]."
        )
    allowed = allowed_pairs(mask, data.names)
    count = int(allowed.sum())
    included = numpyro.sample(
        f"{name}_included_base",
        dist.Bernoulli(rate).expand((count,)).to_event(1),
        infer={"indicator": True},
    )
    slab = numpyro.sample(
        f"{name}_edges_base",
        dist.Laplace(0.0, scale).expand((count,)).to_event(1),
        infer={"slab": Slab(name, rate, scale, allowed, family.negative_edges)},
    )
    if family.negative_edges:
        slab = jnp.where(slab < 0, slab, -slab)
    return from_edges(name, data, included * slab, family, mask=mask, node_scale=node_scale)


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
    weights, mean_scores = _score_weights(space), _score_moments(space, data)[0]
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

    Where the data say little about an edge, a latent scale can move only as fast as the edge
    does. So the latent edge is divided by a power of the scale: 1 with no information, and
    towards 0 with much (partial non-centring).
    """
    if family.negative_edges:
        return -_draw_edges(name, data, mask, dist.Exponential(1 / scale))
    if data.num_rows > _MANY_ROWS:
        return _draw_edges(name, data, mask, dist.Laplace(0.0, scale))
    spread = _score_moments(family.space(data.num_nodes), data)[1].sum(axis=1)
    information = 2.5 * data.num_rows * EdgeSet(len(spread)).pairs(np.outer(spread, spread))
    power = 1 / (1 + information[allowed_pairs(mask, data.names)] * _USUAL_SCALE**2)
    latent_scale = scale * jnp.exp(-power * jnp.log(scale / _USUAL_SCALE))
    smooth = _draw_edges(name, data, mask, dist.Logistic(0.0, latent_scale))
    return scale * _odd(lambda size: jax.nn.softplus(size) - np.log(2), smooth / latent_scale)


def _note_density(name: str, log_densities: Array) -> None:
    """The log prior of the edges themselves, which results store in place of the latents'."""
    numpyro.deterministic(f"{name}_edges_density_base", log_densities.sum())


def _odd(function: Callable[[Array], Array], value: Array) -> Array:
    """sign(x) f(|x|), with the right slope at x = 0."""
    sign = jnp.where(value < 0, -1, 1)
    return sign * function(sign * value)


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


def _score_moments(space: StateSpace, data: Table) -> tuple[np.ndarray, np.ndarray]:
    """(p, R) the mean and the variance of each score, roughly. A hidden unit counts as uniform."""
    means, variances = [], []
    for node, column in enumerate(data.values[:: 1 + data.num_rows // 10_000].T):
        inside = space.possible[node]
        support, seen = space.values[node, inside], column[~np.isnan(column)]
        seen = seen if seen.size else support
        scores = [np.interp(seen, support, score) for score in space.scores[node, inside].T]
        means.append(np.mean(scores, axis=1))
        variances.append(np.var(scores, axis=1))
    return np.array(means), np.array(variances)
