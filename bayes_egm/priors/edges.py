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
from bayes_egm.model import ISING, Array, Family, Partition, Theta, allowed_pairs
from bayes_egm.priors.assembly import TermPrior, from_edges, score_moments
from bayes_egm.priors.blocks import BlockSlab, GroupLaplace
from bayes_egm.priors.notes import inclusion_text, note, value_text

_MANY_ROWS = 5000
#: A usual size for edges. It shapes the latent variables, and has no effect on any prior.
_USUAL_SCALE = 0.2
_GROUP_LASSO = "The edge of a nominal node was shrunk as a whole, by the group lasso."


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
    theta = laplace(
        name,
        data,
        family,
        scale=1 / penalty,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )
    words = (
        "a Bayesian lasso prior (Park & Casella, 2008): Laplace with mean 0 and one rate λ, where "
        f"λ² was gamma with shape {value_text(shape)} and rate {value_text(rate)}"
    )
    return _noted(theta, data, family, mask, words, _GROUP_LASSO, "lambda")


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
    if family.space(data.num_nodes).has_blocks:
        raise InputError(
            "The double Pareto prior has no form for the edges of a nominal column. Use "
            "`bayesian_lasso`, `laplace`, `normal` or `spike_and_slab`."
        )
    exponent = _laplace_edges(name, data, family, allowed_pairs(mask, data.names), 1 / shape)
    edges = rate * _odd(jnp.expm1, exponent)
    _note_density(f"{name}_edges", jnp.log(shape / (2 * rate)) - (shape + 1) * jnp.abs(exponent))
    theta = from_edges(
        name,
        data,
        edges,
        family,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )
    words = (
        "a generalised double Pareto prior (Armagan et al., 2013): Laplace with mean 0 and its "
        f"own rate, which was gamma with shape {value_text(shape)} and rate {value_text(rate)}"
    )
    return _noted(theta, data, family, mask, words)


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
    """θ_jk ~ Laplace(0, scale). The scale may be a latent variable of your own.

    The edge of a nominal node is shrunk as a whole, by the group lasso.
    """
    edges = _lasso_cells(name, data, family, allowed_pairs(mask, data.names), scale)
    theta = from_edges(
        name,
        data,
        edges,
        family,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )
    words = f"a Laplace prior with mean 0 and scale {value_text(scale)}"
    return _noted(theta, data, family, mask, words, _GROUP_LASSO)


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
    cells = _partition(data, family, allowed_pairs(mask, data.names)).block_of
    scale = jnp.asarray(scale)[cells] if np.size(scale) > 1 else scale
    if family.negative_edges:
        edges = -_draw_edges(name, len(cells), dist.HalfNormal(scale))
    else:
        edges = _draw_edges(name, len(cells), dist.Normal(0.0, scale))
    theta = from_edges(
        name,
        data,
        edges,
        family,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )
    words = f"a normal prior with mean 0 and sd {value_text(scale)}"
    return _noted(theta, data, family, mask, words, "For a nominal node, each cell had that prior.")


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
    blocks: Partition | None = None  # of the site's entries into edges, if some edge has several

    @property
    def partition(self) -> Partition:
        return self.blocks or Partition((1,) * int(self.allowed.sum()))

    def log_density(self, values: Array) -> jax.Array:
        """The log prior of the site's values, with respect to length plus a point mass at zero."""
        if self.blocks:
            included = BlockSlab(self.blocks, self.scale).log_densities(values)
            values = values[self.blocks.members[:, 0]]
        else:
            included = -jnp.abs(values) / self.scale - jnp.log((2 - self.one_sided) * self.scale)
        absent = jnp.log1p(-self.inclusion)
        return jnp.where(values == 0, absent, jnp.log(self.inclusion) + included).sum()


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
    your own, but must not depend on the edges. The edge of a nominal node is in or out as a whole,
    and its slab is normal.
    """
    allowed = allowed_pairs(mask, data.names)
    blocks = _partition(data, family, allowed)
    edges = selected(
        name,
        inclusion,
        scale,
        allowed,
        family.negative_edges,
        blocks=blocks if (blocks.sizes > 1).any() else None,
    )
    theta = from_edges(
        name,
        data,
        edges,
        family,
        mask=mask,
        node_scale=node_scale,
        effects=effects,
        moderation=moderation,
    )
    words = (
        "a spike-and-slab prior (Mitchell & Beauchamp, 1988): it was present "
        f"{inclusion_text(inclusion)}, and otherwise exactly zero. A present edge had a Laplace "
        f"prior with mean 0 and scale {value_text(scale)}"
    )
    nominal = "The edge of a nominal node was in or out as a whole, with a normal slab."
    return _noted(theta, data, family, mask, words, nominal)


def _noted(
    theta: Theta,
    data: Table,
    family: Family,
    mask: ArrayLike | None,
    prior: str,
    nominal: str = "",
    *latents: str,
) -> Theta:
    """θ, after a note that each edge had this ``prior``, whose further sites are ``latents``."""
    space, allowed = family.space(data.num_nodes), allowed_pairs(mask, data.names)
    words = f"Each {'standardised edge' if space.kinds else 'edge θ'} had {prior}."
    words += " That prior was cut to negative values." * family.negative_edges
    words += f" {nominal}" * space.has_blocks
    if not allowed.all():
        words += f" Of the {len(allowed):,} pairs, a mask fixed {(~allowed).sum():,} at zero."
    sites = [f"{theta.name}_{part}_base" for part in ("edges", "blocks", *latents)]
    note([theta], [*sites, f"{theta.name}_inclusion_rate"], words)
    return theta


def selected(
    name: str,
    inclusion: float | Sequence[float],
    scale: Array,
    allowed: np.ndarray,
    one_sided: bool = False,
    groups: tuple[str, ...] = (),
    blocks: Partition | None = None,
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
        BlockSlab(blocks, scale)
        if blocks
        else dist.Laplace(0.0, scale).expand((count,)).to_event(1),
        infer={"slab": Slab(name, rate, scale, allowed, one_sided, groups, shapes, blocks)},
    )
    included = jnp.asarray(included)[blocks.block_of] if blocks else included
    return included * (jnp.where(slab < 0, slab, -slab) if one_sided else slab)


def _partition(data: Table, family: Family, allowed: np.ndarray) -> Partition:
    return family.space(data.num_nodes).cell_set.partition.select(allowed)


def _draw_edges(name: str, count: int, edge: dist.Distribution) -> Array:
    return numpyro.sample(f"{name}_edges_base", edge.expand((count,)).to_event(1))


def _lasso_cells(
    name: str, data: Table, family: Family, allowed: np.ndarray, scale: Array
) -> Array:
    partition = family.space(data.num_nodes).cell_set.partition
    is_block = partition.sizes > 1
    own, of_blocks = (
        jnp.asarray(scale)[marked[allowed]] if np.size(scale) > 1 else scale
        for marked in (~is_block, is_block)
    )
    edges = _laplace_edges(name, data, family, allowed & ~is_block, own)
    _note_density(f"{name}_edges", -jnp.abs(edges) / own - jnp.log(2 * own))
    if not (blocks := partition.select(allowed & is_block)).lengths:
        return edges
    latent_scale = _latent_scale(data, family, allowed & is_block, of_blocks)
    latent = numpyro.sample(f"{name}_blocks_base", GroupLaplace(blocks, latent_scale))
    cells = latent * (of_blocks / latent_scale)[blocks.block_of]
    _note_density(f"{name}_blocks", GroupLaplace(blocks, of_blocks).log_densities(cells))
    in_block = is_block[allowed][partition.select(allowed).block_of]
    return jnp.concatenate([edges, cells])[np.argsort(np.argsort(in_block, kind="stable"))]


def _laplace_edges(
    name: str, data: Table, family: Family, allowed: np.ndarray, scale: Array
) -> Array:
    """Laplace(0, scale) edges, as a monotone function of logistic ones.

    The kink of the Laplace density forces short leapfrog steps. The logistic density has the
    same tails and no kink, and matching the two distribution functions keeps the prior exact.
    With many rows the kink is slight beside the likelihood, and the map would only bend it.
    """
    count = int(allowed.sum())
    if family.negative_edges:
        return -_draw_edges(name, count, dist.Exponential(1 / scale))
    if data.num_rows > _MANY_ROWS:
        return _draw_edges(name, count, dist.Laplace(0.0, scale))
    latent_scale = _latent_scale(data, family, allowed, scale)
    smooth = _draw_edges(name, count, dist.Logistic(0.0, latent_scale))
    return scale * _odd(lambda size: jax.nn.softplus(size) - np.log(2), smooth / latent_scale)


def _latent_scale(data: Table, family: Family, allowed: np.ndarray, scale: Array) -> Array:
    """The scale of each allowed edge's latent variable.

    Where the data say little about an edge, a latent scale can move only as fast as the edge
    does. So the latent edge is divided by a power of the scale: 1 with no information, and
    towards 0 with much (partial non-centring).
    """
    space = family.space(data.num_nodes)
    spread = score_moments(space, data)[1].sum(axis=1)[space.slots[:, 0]]
    information = 2.5 * data.num_rows * space.edge_set.pairs(np.outer(spread, spread))
    power = 1 / (1 + information[allowed] * _USUAL_SCALE**2)
    return scale * jnp.exp(-power * jnp.log(scale / _USUAL_SCALE))


def _note_density(stem: str, log_densities: Array) -> None:
    """The log prior of the edges themselves, which results store in place of the latents'."""
    numpyro.deterministic(f"{stem}_density_base", log_densities.sum())


def _odd(function: Callable[[Array], Array], value: Array) -> Array:
    """sign(x) f(|x|), with the right slope at x = 0."""
    sign = jnp.where(value < 0, -1, 1)
    return sign * function(sign * value)
