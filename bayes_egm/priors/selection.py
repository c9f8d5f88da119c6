"""Priors under which an edge may be exactly zero."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.model import ISING, Array, Family, Partition, Theta, namespace
from bayes_egm.priors.blocks import BlockSlab
from bayes_egm.priors.clusters import Clustering
from bayes_egm.priors.knowledge import Knowledge, NamedPairs, PerEdge
from bayes_egm.priors.pairs import is_table
from bayes_egm.terms.base import TermPrior, score_moments
from bayes_egm.terms.notes import inclusion_text, value_text

#: No inclusion probability is nearer to 0 or 1, so that a certain edge still has a Bayes factor.
LEAST_RATE = 1e-7
#: The slab's scale for binary nodes: the mean size of the clear edges in eight public data sets.
USUAL_SCALE = 0.75
_NOMINAL = "The edge of a nominal node was in or out as a whole, with a normal slab."


class Slab(NamedTuple):
    """What a prior that selects edges tells a run about itself, in the ``infer`` of its slab site.

    ``inclusion``, ``scale`` and ``one_sided`` are for all the allowed edges or for each, and the
    first two may be latent. With ``groups``, the site holds each group's deviations in turn; of
    two, only the second's.
    """

    name: str
    inclusion: Array
    scale: Array
    allowed: np.ndarray
    one_sided: bool | np.ndarray
    groups: tuple[str, ...] = ()
    shapes: tuple[float, ...] | None = None  # of the beta prior of ``{name}_inclusion_rate``
    blocks: Partition | None = None  # of the site's entries into edges, if some edge has several
    clustering: Clustering | None = None  # of the nodes, if it sets ``inclusion``

    @property
    def partition(self) -> Partition:
        return self.blocks or Partition((1,) * int(self.allowed.sum()))

    def log_density(self, values: Array) -> jax.Array:
        """The log prior of the site's values, with respect to length plus a point mass at zero."""
        if self.blocks:
            included = BlockSlab(self.blocks, self.scale).log_densities(values)
            values = values[self.blocks.members[:, 0]]
        else:
            included = -jnp.abs(values) / self.scale - jnp.log(2 * self.scale)
        included += jnp.log(self.inclusion) + np.log(2) * self.one_sided
        return jnp.where(values == 0, jnp.log1p(-self.inclusion), included).sum()


def spike_and_slab(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    zero: NamedPairs = None,
    positive: NamedPairs = None,
    negative: NamedPairs = None,
    inclusion: Sequence[float] | PerEdge = (1, 1),
    scale: PerEdge | None = None,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """Each edge is Laplace(0, scale) with probability ``inclusion``, and otherwise exactly zero.

    A pair (a, b) gives the inclusion rate a Beta(a, b) prior. A false discovery rate holds only if
    the rate suits the graph, so by default it is learnt, from the edges that have no probability
    of their own. An edge with a sign has that sign if it is present. The scale may be a latent
    variable of your own, but must not depend on the edges. The edge of a nominal node is in or out
    as a whole, and its slab is normal. The default scale is 0.75 for binary nodes, and is divided
    by four times the mean variance of scores that vary more. In a series, the effects of each node
    on the others are selected too.
    """
    known = Knowledge(name, data, family, mask, zero, positive, negative)
    if is_table(inclusion) and not (isinstance(inclusion, str) and "." not in inclusion):
        rate, chance = _own_rates(name, known, inclusion)
    else:
        rate, shapes = shared_rate(name, inclusion)
        chance = inclusion_text(shapes or rate)
    edges, slab = _selected_edges(name, known, rate, scale)
    theta = known.theta(edges, node_scale, effects, moderation, selected_lags)
    words = (
        f"a spike-and-slab prior (Mitchell & Beauchamp, 1988): it was present {chance}, and "
        f"otherwise exactly zero. {slab}"
    )
    return known.noted(theta, words, _NOMINAL)


def _own_rates(name: str, known: Knowledge, table: Any) -> tuple[Array, str]:
    marked, values, others = known.named("inclusion", table)
    if isinstance(values, np.ndarray):
        known.fix_at_zero(marked & known.allowed & (values == 0))
    marked, values = marked[known.allowed], values[known.allowed].clip(LEAST_RATE, 1 - LEAST_RATE)
    if marked.all():
        return values, f"with a prior probability of {value_text(values)}"
    others = (1, 1) if others is None else others
    shared = shared_rate(name, others)[0]
    return namespace(values, shared).where(marked, values, shared), inclusion_text(others)


def block_model(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    zero: NamedPairs = None,
    positive: NamedPairs = None,
    negative: NamedPairs = None,
    within: Sequence[float] = (1, 1),
    between: Sequence[float] = (1, 1),
    components: float = 1.0,
    concentration: float = 1.0,
    scale: PerEdge | None = None,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """``spike_and_slab``, with one inclusion rate within clusters of nodes and another between.

    The clusters and their number are unknown, under a mixture of finite mixtures.
    ``analysis.node_clusters`` gives what a run found.

    Args:
        within: the two shapes of the beta prior on the rate within clusters.
        between: the same between them.
        components: the number of components is Poisson with this rate, given that it is not 0.
            Those that hold a node are the clusters.
        concentration: of the symmetric Dirichlet prior on the components' shares of the nodes.
    """
    known = Knowledge(name, data, family, mask, zero, positive, negative)
    clustering = Clustering.of(data.num_nodes, within, between, components, concentration)
    rate = clustering.draw_rates(name)[known.allowed]
    edges, slab = _selected_edges(name, known, rate, scale, clustering)
    theta = known.theta(edges, node_scale, effects, moderation, selected_lags)
    words = (
        "a spike-and-slab prior under a stochastic block model (Geng et al., 2019). "
        f"{clustering.words} An absent edge was exactly zero. {slab}"
    )
    return known.noted(theta, words, _NOMINAL, "clusters_base", "within", "between")


def _selected_edges(
    name: str,
    known: Knowledge,
    rate: Array,
    scale: PerEdge | None,
    clustering: Clustering | None = None,
) -> tuple[Array, str]:
    """The cells of the allowed pairs, and the slab in words."""
    variances = score_moments(known.space, known.data)[1].sum(axis=1)
    usual, signs = USUAL_SCALE / max(1.0, 4 * variances.mean()), known.signs[known.allowed]
    scale = known.per_edge("scale", usual if scale is None else scale, usual)
    blocks = known.partition if (known.partition.sizes > 1).any() else None
    slab = Slab(name, rate, scale, known.allowed, signs != 0, blocks=blocks, clustering=clustering)
    words = f"A present edge had a Laplace prior with mean 0 and scale {value_text(scale)}"
    return selected(slab, signs[known.partition.block_of]), words


def selected_lags(
    name: str, crossed: np.ndarray, units: np.ndarray
) -> tuple[Array, list[str], str]:
    """A ``CrossedPrior``. Per sd of a binary source, an effect is on the scale of an edge."""
    rate = shared_rate(name, (1, 1))[0]
    words = (
        f"spike-and-slab priors: each was present {inclusion_text((1, 1))}, and then had a Laplace "
        f"prior with mean 0 and scale {value_text(USUAL_SCALE * units)} per sd of its source"
    )
    effects = selected(Slab(name, rate, USUAL_SCALE * units, crossed, False))
    return effects, ["edges_base", "inclusion_rate"], words


def shared_rate(name: str, inclusion: Any) -> tuple[Array, tuple[float, ...] | None]:
    """One inclusion probability, and the shapes of its beta prior if it is learnt."""
    if isinstance(inclusion, Real) and 0 < float(inclusion) < 1:
        return float(inclusion), None
    is_pair = isinstance(inclusion, Sequence) and len(inclusion) == 2
    if is_pair and all(isinstance(shape, Real) and float(shape) > 0 for shape in inclusion):
        shapes = tuple(map(float, inclusion))
        return numpyro.sample(f"{name}_inclusion_rate", dist.Beta(*shapes)), shapes
    raise InputError(
        f"inclusion is {inclusion!r}. Give a probability between 0 and 1, or the two positive "
        "shapes of a beta prior, as in --set inclusion=[1,1]."
    )


def selected(slab: Slab, signs: np.ndarray | None = None) -> Array:
    """One value for each allowed entry, which is zero or Laplace(0, scale), under any ``signs``."""
    count = int(slab.allowed.sum())
    included = numpyro.sample(
        f"{slab.name}_included_base",
        dist.Bernoulli(slab.inclusion).expand((count,)).to_event(1),
        infer={"indicator": True},
    )
    values = numpyro.sample(
        f"{slab.name}_edges_base",
        BlockSlab(slab.blocks, slab.scale)
        if slab.blocks
        else dist.Laplace(0.0, slab.scale).expand((count,)).to_event(1),
        infer={"slab": slab},
    )
    if signs is not None and signs.any():
        values = jnp.where(signs == 0, values, signs * jnp.where(values < 0, -values, values))
    return values * (jnp.asarray(included)[slab.blocks.block_of] if slab.blocks else included)
