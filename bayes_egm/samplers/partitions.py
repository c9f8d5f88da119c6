"""Two reversible moves over partitions of the nodes, for a posterior that is a sum over pairs.

Nodes move one at a time. Whole clusters split and merge by sequential allocation, since a single
node seldom gains by leaving a large cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.model import Array
from bayes_egm.priors.clusters import Clustering

#: A split draws each node to its neighbours by log odds per edge from this range.
_WEAKEST_PULL, _STRONGEST_PULL = -1.0, 5.0


@dataclass(frozen=True, eq=False)
class Partitions:
    """For use under a trace.

    Attributes:
        terms: (K, p, p) symmetric. The first says how far each edge is present, and the second
            whether it is allowed.
        log_evidence: (k,) of k partitions, from the (2, K, k) sums of the terms over the pairs
            within clusters and over those between.
    """

    prior: Clustering
    terms: Array
    log_evidence: Callable[[Array], Array]

    def sums(self, labels: Array) -> jax.Array:
        """(2, K) within clusters and between them."""
        same = labels[:, None] == labels[None]
        return jnp.tensordot(jnp.stack([same, ~same]) / 2, self.terms, ((1, 2), (1, 2)))

    def sweep(self, labels: Array, key: jax.Array) -> jax.Array:
        """Gibbs updates of the nodes, in a random order."""
        count, concentration = self.prior.num_nodes, self.prior.concentration
        openings = jnp.asarray(np.diff(self.prior.log_weights) + np.log(concentration))

        def move(carry: tuple, inputs: tuple) -> tuple:
            (labels, sizes, sums), (node, uniform) = carry, inputs
            links = self.terms[:, node] @ (labels[:, None] == np.arange(count)[None])
            links = links - links[:, labels[node], None]
            choices = sums[..., None] + jnp.stack([links, -links])
            sizes = sizes.at[labels[node]].add(-1)
            # One empty label stands for a new cluster.
            is_new = np.arange(count) == sizes.argmin()
            new = jnp.where(is_new, openings[(sizes > 0).sum()], -np.inf)
            prior = jnp.where(sizes > 0, jnp.log(sizes + concentration), new)
            label = drawn(prior + self.log_evidence(choices), uniform)
            return (labels.at[node].set(label), sizes.at[label].add(1), choices[..., label]), None

        shuffle, uniforms = jax.random.uniform(key, (2, count))
        start = labels, self.prior.sizes(labels), self.sums(labels)
        return jax.lax.scan(move, start, (jnp.argsort(shuffle), uniforms))[0][0]

    def split_or_merge(self, labels: Array, key: jax.Array) -> jax.Array:
        """Two nodes at random: part their cluster between them, or join their clusters."""
        shuffle, uniforms = jax.random.uniform(key, (2, self.prior.num_nodes))
        order = jnp.argsort(shuffle)
        first, second = labels[order[0]], labels[order[1]]
        splits, inside = first == second, (labels == first) | (labels == second)
        present, allowed = self.terms[:2] @ inside @ inside
        pull = _WEAKEST_PULL + (_STRONGEST_PULL - _WEAKEST_PULL) * uniforms[0]
        affinity = pull * (self.terms[0] - self.terms[1] * present / allowed.clip(min=1))

        def allocate(sides: Array, inputs: tuple) -> tuple[Array, Array]:
            """``sides`` is 1 for the second node's, −1 for the first's, and 0 until allocated."""
            node, uniform = inputs
            sizes = [(sides == side).sum() + self.prior.concentration for side in (1, -1)]
            log_odds = affinity[node] @ sides + jnp.log(sizes[0] / sizes[1])
            goes = jnp.where(splits, uniform < jax.nn.sigmoid(log_odds), labels[node] == second)
            side = jnp.where(goes, 1.0, -1.0) * inside[node]
            return sides.at[node].set(side), inside[node] * jax.nn.log_sigmoid(side * log_odds)

        anchors = jnp.zeros(len(labels)).at[order[:2]].set(np.array([-1.0, 1.0]))
        sides, log_chances = jax.lax.scan(allocate, anchors, (order[2:], uniforms[2:]))
        other = jnp.where(splits, self.prior.sizes(labels).argmin(), first)
        both = jnp.stack([labels, jnp.where(sides > 0, other, labels)])
        priors = jax.vmap(lambda own: self.prior.log_probability(self.prior.sizes(own)))(both)
        old, new = priors + self.log_evidence(jax.vmap(self.sums, out_axes=2)(both))
        ratio = new - old + jnp.where(splits, -1, 1) * log_chances.sum()
        return jnp.where(jnp.log(uniforms[1]) < ratio, both[1], labels)

    def wander(self, labels: Array, key: jax.Array, num_splits: int) -> jax.Array:
        """A sweep, with as many splits or merges before it as after, so that all is reversible."""

        def step(at: Array, labels: Array) -> Array:
            own = jax.random.fold_in(key, at)
            return jax.lax.cond(at == num_splits, self.sweep, self.split_or_merge, labels, own)

        return jax.lax.fori_loop(0, 2 * num_splits + 1, step, labels)


def drawn(log_masses: Array, uniform: Array) -> jax.Array:
    """An index, in proportion to the masses."""
    totals = jnp.exp(log_masses - log_masses.max()).cumsum()
    return (totals > uniform * totals[-1]).argmax()
