"""A prior on the clusters of nodes: Miller and Harrison's mixture of finite mixtures.

A run moves one vector of real numbers. So each node has a standard normal latent variable, and its
label is which of p equally likely intervals holds that. ``samplers.clusters`` moves nodes from one
interval to another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln as traced_gammaln
from scipy.special import gammaln, logsumexp, ndtri

from bayes_egm.errors import InputError, require_positive
from bayes_egm.model import Array, EdgeSet
from bayes_egm.priors.latents import note_density

_MOST_COMPONENTS = 100


@dataclass(frozen=True)
class Clustering:
    """The settings of ``block_model``. Labels are (p,) integers below p."""

    num_nodes: int
    within: tuple[float, ...]
    between: tuple[float, ...]
    components: float
    concentration: float

    @classmethod
    def of(
        cls,
        num_nodes: int,
        within: Sequence[float],
        between: Sequence[float],
        components: float,
        concentration: float,
    ) -> "Clustering":
        for name, shapes in (("within", within), ("between", between)):
            is_pair = isinstance(shapes, Sequence) and len(shapes) == 2
            if not (is_pair and all(isinstance(x, Real) and 0 < float(x) < np.inf for x in shapes)):
                raise InputError(
                    f"{name} is {shapes!r}. Give the two positive shapes of a beta prior, as in "
                    f"--set {name}=[1,1]."
                )
        require_positive("components", components)
        require_positive("concentration", concentration)
        if components > _MOST_COMPONENTS:
            raise InputError(f"components is {components}. Give at most {_MOST_COMPONENTS}.")
        if num_nodes < 3:
            raise InputError("A block model needs three or more nodes. Use `spike_and_slab`.")
        within, between = (tuple(map(float, shapes)) for shapes in (within, between))
        return cls(num_nodes, within, between, float(components), float(concentration))

    @property
    def words(self) -> str:
        within, between = (f"Beta({a:g}, {b:g})" for a, b in (self.within, self.between))
        return (
            "The nodes fell into clusters by a mixture of finite mixtures (Miller & Harrison, "
            f"2018), with a zero-truncated Poisson({self.components:g}) number of components and "
            f"symmetric Dirichlet({self.concentration:g}) shares. The probability of an edge had a "
            f"{within} prior within clusters, and a {between} prior between them."
        )

    @cached_property
    def log_components(self) -> np.ndarray:
        """The log prior of 1, 2, … components, as far as it can matter."""
        counts = np.arange(1, self.num_nodes + 3 * int(self.components) + 40)
        masses = counts * np.log(self.components) - gammaln(counts + 1)
        return masses - logsumexp(masses)

    @cached_property
    def log_weights(self) -> np.ndarray:
        """(p + 2,) log V(t), the factor in the probability of a partition into t clusters."""
        counts = np.arange(1, len(self.log_components) + 1)
        totals, clusters = self.concentration * counts, np.arange(self.num_nodes + 2)[:, None]
        terms = self.log_components + gammaln(totals) - gammaln(totals + self.num_nodes)
        falling = gammaln(counts + 1) - gammaln((counts - clusters).clip(min=0) + 1)
        return logsumexp(np.where(counts >= clusters, terms + falling, -np.inf), axis=1)

    @property
    def number_probabilities(self) -> np.ndarray:
        """(p,) the prior of 1 to p clusters, by a sum over partitions that grows node by node."""
        clusters = np.arange(1, self.num_nodes + 1)
        sums = np.where(clusters == 1, np.log(self.concentration), -np.inf)
        for placed in range(1, self.num_nodes):
            opens = np.append(-np.inf, sums[:-1]) + np.log(self.concentration)
            sums = np.logaddexp(sums + np.log(placed + self.concentration * clusters), opens)
        return np.exp(sums + self.log_weights[1:-1])

    def log_probability(self, sizes: Array) -> jax.Array:
        """Of a partition, from how many nodes have each label."""
        rising = traced_gammaln(sizes + self.concentration) - gammaln(self.concentration)
        return jnp.asarray(self.log_weights)[(sizes > 0).sum()] + rising.sum()

    def log_density(self, latent: Array) -> jax.Array:
        """Of (p,) latent variables. Each labelling of a partition is as likely as any other."""
        sizes, count = self.sizes(self.labels(latent)), self.num_nodes
        labellings = gammaln(count + 1) - traced_gammaln((sizes == 0).sum() + 1.0)
        within_intervals = dist.Normal().log_prob(latent).sum() + count * np.log(count)
        return self.log_probability(sizes) - labellings + within_intervals

    def labels(self, latent: Array) -> jax.Array:
        cuts = ndtri(np.arange(1, self.num_nodes) / self.num_nodes)
        return (latent[:, None] > cuts[None]).sum(axis=1)

    def latent(self, labels: Array, shares: Array = 0.5) -> jax.Array:
        """These ``shares`` of the way through each label's interval."""
        return jax.scipy.special.ndtri((labels + shares) / self.num_nodes)

    def sizes(self, labels: Array) -> jax.Array:
        return (labels[:, None] == np.arange(self.num_nodes)[None]).sum(axis=0)

    def draw_rates(self, name: str) -> jax.Array:
        """(pairs,) each one's inclusion probability."""
        labels = self.labels(numpyro.sample(f"{name}_clusters_base", _Latent(self)))
        sizes, (j, k) = self.sizes(labels), EdgeSet(self.num_nodes).ends
        note_density(f"{name}_clusters", self.log_probability(sizes))
        numpyro.deterministic(f"{name}_clusters", 1.0 * (sizes > 0).sum())
        with numpyro.plate("edge", len(j)):
            numpyro.deterministic(f"{name}_together", 1.0 * (labels[j] == labels[k]))
        within = numpyro.sample(f"{name}_within", dist.Beta(*self.within))
        between = numpyro.sample(f"{name}_between", dist.Beta(*self.between))
        return jnp.where(labels[j] == labels[k], within, between)


class _Latent(dist.Distribution):
    support = dist.constraints.real_vector
    pytree_aux_fields = ("clustering",)

    def __init__(self, clustering: Clustering) -> None:
        self.clustering = clustering
        super().__init__(event_shape=(clustering.num_nodes,))

    def log_prob(self, value: Array) -> jax.Array:  # type: ignore[override]
        return jnp.vectorize(self.clustering.log_density, signature="(p)->()")(value)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:  # type: ignore[override]
        own, count = self.clustering, self.clustering.num_nodes

        def one(uniforms: jax.Array) -> jax.Array:
            """Pólya's urn: a node copies an earlier one, or takes a component at random."""
            number = 1 + (np.exp(own.log_components).cumsum() < uniforms[0, 0]).sum()

            def place(node: Array, drawn: Array) -> Array:
                pick = uniforms[1, node] * (node + own.concentration * number)
                fresh = ((pick - node) / own.concentration).astype(int)
                return drawn.at[node].set(jnp.where(pick < node, drawn[pick.astype(int)], fresh))

            drawn = jax.lax.fori_loop(0, count, place, jnp.zeros(count, int))
            labels = jnp.argsort(uniforms[2])[(drawn[:, None] == drawn[None]).argmax(axis=1)]
            return own.latent(labels, uniforms[3].clip(0.001, 0.999))

        uniforms = jax.random.uniform(key, (int(np.prod(sample_shape)), 4, count))
        return jax.vmap(one)(uniforms).reshape(*sample_shape, count)
