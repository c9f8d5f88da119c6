"""Latent variables for edges, in forms that sample well whether the data say much or little."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_egm.model import Array
from bayes_egm.priors.blocks import GroupLaplace
from bayes_egm.priors.knowledge import Knowledge
from bayes_egm.terms.base import score_moments

_MANY_ROWS = 5000
#: A usual size for edges. It shapes the latent variables, and has no effect on any prior.
_USUAL_SCALE = 0.2
#: Of the map from a standard logistic variable to a standard Laplace one.
_MEAN_SLOPE = 0.75


def normal_cells(name: str, known: Knowledge, location: Array, scale: Array) -> Array:
    """The cells of the allowed pairs."""
    cells = known.partition.block_of
    if known.family.negative_edges and _is_zero(location):
        return -draw_edges(name, len(cells), dist.HalfNormal(scale))
    signed = (known.signs != 0)[known.allowed]
    free = cells[~signed[cells]]
    edges: Array = np.zeros(0)
    if free.size or not signed.any():
        own = _at(scale, free)
        marked = (known.allowed & (known.signs == 0))[known.space.cell_set.edge_of]
        shear = _shear(known, marked, own)
        edges = draw_edges(name, len(free), dist.Normal(_at(location, free) + shear, own)) - shear
    if not signed.any():
        return edges
    bounded = _signed_edges(name, known, dist.Normal, location, scale)
    uncut = dist.Normal(_at(location, signed), _at(scale, signed))
    note_density(f"{name}_signed", uncut.log_prob(bounded))
    return merged(edges, bounded, signed[cells])


def lasso_cells(name: str, known: Knowledge, location: Array, scale: Array) -> Array:
    """The cells of the allowed pairs. A block is shrunk as a whole."""
    is_block, allowed = ~known.space.signed, known.allowed
    single = ~is_block[allowed]
    own, centre = _at(scale, single), _at(location, single)
    edges = laplace_edges(name, known, location, scale)
    note_densities(name, known, -jnp.abs(edges - centre) / own - jnp.log(2 * own))
    if single.all():
        return edges
    blocks, of_blocks = known.partition.select(~single), _at(scale, ~single)
    latent_scale = _latent_scale(known, allowed & is_block, of_blocks)
    latent = numpyro.sample(f"{name}_blocks_base", GroupLaplace(blocks, latent_scale))
    cells = latent * (of_blocks / latent_scale)[blocks.block_of]
    note_density(f"{name}_blocks", GroupLaplace(blocks, of_blocks).log_densities(cells))
    return merged(edges, cells, ~single[known.partition.block_of])


def laplace_edges(name: str, known: Knowledge, location: Array, scale: Array) -> Array:
    """The allowed edges of one cell, as a monotone function of logistic variables.

    The kink of the Laplace density forces short leapfrog steps. The logistic density has the
    same tails and no kink, and matching the two distribution functions keeps the prior exact.
    With many rows the kink is slight beside the likelihood, and the map would only bend it.
    """
    if known.family.negative_edges and _is_zero(location):
        return -draw_edges(name, int(known.allowed.sum()), dist.Exponential(1 / scale))
    single, signed = known.allowed & known.space.signed, known.allowed & (known.signs != 0)
    free = single & ~signed
    count, own = int(free.sum()), _at(scale, free[known.allowed])
    shear = _shear(known, free[known.space.cell_set.edge_of], 2**0.5 * own)
    edges: Array
    if signed.any() and not count:
        edges = np.zeros(0)
    elif known.data.num_rows > _MANY_ROWS:
        edges = draw_edges(name, count, dist.Laplace(shear, own)) - shear
    else:
        latent_scale = _latent_scale(known, free, own)
        shear = shear * latent_scale / (_MEAN_SLOPE * own) if known.traits else 0.0
        smooth = draw_edges(name, count, dist.Logistic(shear, latent_scale)) - shear
        edges = own * odd(lambda size: jax.nn.softplus(size) - np.log(2), smooth / latent_scale)
    if not _is_zero(location):
        edges = edges + _at(location, free[known.allowed])
    if not signed.any():
        return edges
    return merged(edges, _signed_edges(name, known, dist.Laplace, location, scale), signed[single])


def _shear(known: Knowledge, marked: np.ndarray, sd: Array) -> Array:
    """What the latent variables of the marked cells hold beyond the cells themselves.

    The data fix the sum of an edge and the traits' coupling, which puts the posterior on a curved
    ridge. Taking the coupling into the latent edge straightens that, as far as the data outweigh a
    prior with this ``sd``. The Jacobian is 1.
    """
    if not known.traits:
        return 0.0
    strength = information(known)[known.space.cell_set.edge_of][marked] * sd**2
    return known.space.through_traits(known.traits.weights)[marked] * strength / (1 + strength)


def _signed_edges(name: str, known: Knowledge, kind: type, location: Array, scale: Array) -> Array:
    """The edges with a fixed sign, whose prior is cut at zero.

    The latent variable is on a log scale within a standard error of zero, and linear beyond.
    """
    marked = known.allowed & (known.signs != 0)
    signs, (centre, own) = (
        known.signs[marked],
        (_at(x, marked[known.allowed]) for x in (location, scale)),
    )
    width = (information(known)[marked] + _USUAL_SCALE**-2) ** -0.5
    width = width * own / _latent_scale(known, marked, own)
    sizes = dist.TruncatedDistribution(kind(signs * centre / width, own / width), low=0.0)
    smooth = dist.TransformedDistribution(sizes, dist.transforms.SoftplusTransform().inv)
    size = jax.nn.softplus(numpyro.sample(f"{name}_signed_base", smooth.to_event(1)))
    return signs * width * size


def draw_edges(name: str, count: int, edge: dist.Distribution) -> Array:
    return numpyro.sample(f"{name}_edges_base", edge.expand((count,)).to_event(1))


def information(known: Knowledge) -> np.ndarray:
    """(pairs,) roughly the precision that the data alone give each edge."""
    space = known.space
    spread = score_moments(space, known.data)[1].sum(axis=1)[space.slots[:, 0]]
    return 2.5 * known.data.num_rows * space.edge_set.pairs(np.outer(spread, spread))


def _latent_scale(known: Knowledge, marked: np.ndarray, scale: Array) -> Array:
    """The scale of each marked edge's latent variable.

    Where the data say little about an edge, a latent scale can move only as fast as the edge
    does. So the latent edge is divided by a power of the scale: 1 with no information, and
    towards 0 with much (partial non-centring).
    """
    power = 1 / (1 + information(known)[marked] * _USUAL_SCALE**2)
    return scale * jnp.exp(-power * jnp.log(scale / _USUAL_SCALE))


def note_density(stem: str, log_densities: Array) -> None:
    """The log prior of the edges themselves, which results store in place of the latents'."""
    numpyro.deterministic(f"{stem}_density_base", log_densities.sum())


def note_densities(name: str, known: Knowledge, log_densities: Array) -> None:
    """``note_density`` for the sites behind ``laplace_edges``, before any cut at zero."""
    signed = (known.signs != 0)[known.allowed & known.space.signed]
    note_density(f"{name}_signed", log_densities[signed])
    note_density(f"{name}_edges", log_densities[~signed | known.family.negative_edges])


def odd(function: Callable[[Array], Array], value: Array) -> Array:
    """sign(x) f(|x|), with the right slope at x = 0."""
    sign = jnp.where(value < 0, -1, 1)
    return sign * function(sign * value)


def _is_zero(location: Array) -> bool:
    return not isinstance(location, jax.Array) and not np.any(location)


def _at(values: Array, where: np.ndarray) -> Array:
    return jnp.asarray(values)[where] if np.size(values) > 1 else values


def merged(first: Array, second: Array, of_second: np.ndarray) -> Array:
    return jnp.concatenate([first, second])[np.argsort(np.argsort(of_second, kind="stable"))]
