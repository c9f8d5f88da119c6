"""Priors on the edges of one network."""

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
from bayes_egm.model import ISING, Array, EdgeSet, Family, Theta, allowed_pairs
from bayes_egm.priors.assembly import TermPrior, from_edges, score_moments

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
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ_jk ~ Laplace(0, 1/λ) with one λ for all edges, and λ² ~ Gamma(shape, rate)."""
    squared = numpyro.sample(f"{name}_lambda_base", dist.Gamma(shape, rate))
    penalty = numpyro.deterministic(f"{name}_lambda", jnp.sqrt(squared))
    return laplace(
        name,
        data,
        family,
        scale=1 / penalty,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )


def double_pareto(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    shape: float = 1.0,
    rate: float = 1.0,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ_jk ~ Laplace(0, 1/λ_jk) with its own λ_jk ~ Gamma(shape, rate).

    The λ_jk are integrated out, which leaves the generalised double Pareto density and halves
    the number of unknowns.
    """
    exponent = _laplace_edges(name, data, family, mask, 1 / shape)
    edges = rate * _odd(jnp.expm1, exponent)
    _note_density(name, jnp.log(shape / (2 * rate)) - (shape + 1) * jnp.abs(exponent))
    return from_edges(
        name,
        data,
        edges,
        family,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )


def laplace(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    scale: ArrayLike = 0.5,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ_jk ~ Laplace(0, scale). The scale may be a latent variable of your own."""
    edges = _laplace_edges(name, data, family, mask, scale)
    _note_density(name, -jnp.abs(edges) / scale - jnp.log(2 * scale))
    return from_edges(
        name,
        data,
        edges,
        family,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )


def normal(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    scale: ArrayLike = 1.0,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ_jk ~ Normal(0, scale)."""
    if family.negative_edges:
        edges = -_draw_edges(name, data, mask, dist.HalfNormal(scale))
    else:
        edges = _draw_edges(name, data, mask, dist.Normal(0.0, scale))
    return from_edges(
        name,
        data,
        edges,
        family,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )


class Slab(NamedTuple):
    """What ``spike_and_slab`` tells a run about itself, in the ``infer`` of its slab site.

    ``inclusion`` and ``scale`` may be latent. If the first is, it is ``{name}_inclusion_rate``.
    With ``groups``, the site holds each group's deviations in turn; of two, only the second's.
    """

    name: str
    inclusion: Array
    scale: Array
    allowed: np.ndarray
    one_sided: bool
    groups: tuple[str, ...] = ()
    shapes: tuple[float, ...] | None = None  # of the rate's beta prior


def spike_and_slab(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    inclusion: float | Sequence[float] = (1, 1),
    scale: ArrayLike = 0.5,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """Each edge is Laplace(0, scale) with probability ``inclusion``, and otherwise exactly zero.

    A pair (a, b) gives the inclusion rate a Beta(a, b) prior. A false discovery rate holds only if
    the rate suits the graph, so by default it is learnt. The scale may be a latent variable of
    your own, but must not depend on the edges.
    """
    allowed = allowed_pairs(mask, data.names)
    edges = selected(name, inclusion, scale, allowed, family.negative_edges)
    return from_edges(
        name,
        data,
        edges,
        family,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )


def selected(
    name: str,
    inclusion: float | Sequence[float],
    scale: Array,
    allowed: np.ndarray,
    one_sided: bool = False,
    groups: tuple[str, ...] = (),
) -> Array:
    """One value for each allowed entry, which is zero or Laplace(0, scale)."""
    rate: Array
    shapes = None
    if isinstance(inclusion, Real) and 0 < float(inclusion) < 1:
        rate = float(inclusion)
    elif isinstance(inclusion, Sequence) and np.shape(inclusion) == (2,) and min(inclusion) > 0:
        shapes = tuple(map(float, inclusion))
        rate = numpyro.sample(f"{name}_inclusion_rate", dist.Beta(*shapes))
    else:
        raise InputError(
            f"inclusion is {inclusion!r}. Give a probability between 0 and 1, or the two positive "
            "shapes of a beta prior, as in --set inclusion=[1,1]."
        )
    count = int(allowed.sum())
    included = numpyro.sample(
        f"{name}_included_base",
        dist.Bernoulli(rate).expand((count,)).to_event(1),
        infer={"indicator": True},
    )
    slab = numpyro.sample(
        f"{name}_edges_base",
        dist.Laplace(0.0, scale).expand((count,)).to_event(1),
        infer={"slab": Slab(name, rate, scale, allowed, one_sided, groups, shapes)},
    )
    return included * (jnp.where(slab < 0, slab, -slab) if one_sided else slab)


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
    spread = score_moments(family.space(data.num_nodes), data)[1].sum(axis=1)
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
