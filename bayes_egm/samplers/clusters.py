"""Moves of a block model's clusters, given which edges are present.

The two inclusion rates are integrated out while the nodes move, and drawn afterwards. Nodes move
one at a time, and whole clusters split and merge by sequential allocation, since a single node
seldom gains by leaving a large cluster.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from bayes_egm.binding.target import Target
from bayes_egm.model import Array, EdgeSet, pytree, static
from bayes_egm.priors.clusters import Clustering

#: In each draw. A round is one split or merge, and then a sweep of the nodes.
_ROUNDS = 3
#: A split draws each node to its neighbours by log odds per edge from this range.
_WEAKEST_PULL, _STRONGEST_PULL = -1.0, 5.0
_LARGEST_LOG_ODDS = 30


@pytree
class ClusterMoves:
    """``nodes`` (p,), ``rates`` (2,) and ``edges`` (p, p) index u; −1 marks a pair fixed at zero.

    A ``graph`` is (2, p, p): which edges are present, and which are allowed. ``counts`` (2, ...)
    are the sums of those two over the pairs within clusters.
    """

    clustering: Clustering = static()
    nodes: Array
    rates: Array
    edges: Array

    @classmethod
    def all_of(cls, target: Target) -> tuple["ClusterMoves", ...]:
        found = []
        for site, slab in target.slabs.items():
            if slab.clustering:
                edges = np.full(len(slab.allowed), -1)
                edges[slab.allowed] = target.indices(site)[slab.partition.members[:, 0]]
                nodes, *rates = (
                    target.indices(f"{slab.name}_{part}")
                    for part in ("clusters_base", "within", "between")
                )
                matrix = EdgeSet(len(nodes)).matrix(edges, -1)
                found.append(cls(slab.clustering, nodes, np.concatenate(rates), matrix))
        return tuple(found)

    def __call__(self, position: Array, key: jax.Array) -> jax.Array:
        allowed = self.edges >= 0
        graph = jnp.stack([allowed & (position[self.edges] != 0), allowed]).astype(float)

        def one_round(labels: Array, key: jax.Array) -> tuple[Array, None]:
            first, second = jax.random.split(key)
            return self._sweep(graph, self._split_or_merge(graph, labels, first), second), None

        keys, labels = (
            jax.random.split(key, _ROUNDS + 1),
            self.clustering.labels(position[self.nodes]),
        )
        labels = jax.lax.scan(one_round, labels, keys[1:])[0]
        shapes = self._shapes(graph.sum(axis=(1, 2)) / 2, _counts(graph, labels)[:, None])[..., 0]
        gammas = jax.random.loggamma(keys[0], shapes)
        log_odds = (gammas[:, 0] - gammas[:, 1]).clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        return (
            position.at[self.nodes].set(self.clustering.latent(labels)).at[self.rates].set(log_odds)
        )

    def _shapes(self, totals: Array, counts: Array) -> jax.Array:
        """(2, 2, k) of the two rates' beta posteriors, for (2, k) counts."""
        both = jnp.stack([counts, totals[:, None] - counts])
        priors = np.array([self.clustering.within, self.clustering.between])[..., None]
        return priors + jnp.stack([both[:, 0], both[:, 1] - both[:, 0]], axis=1)

    def _log_evidence(self, totals: Array, counts: Array) -> jax.Array:
        """(k,) of the graph, up to a constant."""
        shapes = self._shapes(totals, counts)
        return gammaln(shapes).sum(axis=(0, 1)) - gammaln(shapes.sum(axis=1)).sum(axis=0)

    def _sweep(self, graph: Array, labels: Array, key: jax.Array) -> jax.Array:
        count, totals = self.clustering.num_nodes, graph.sum(axis=(1, 2)) / 2
        weights, concentration = self.clustering.log_weights, self.clustering.concentration
        openings = jnp.asarray(np.diff(weights) + np.log(concentration))

        def move(carry: tuple, inputs: tuple) -> tuple:
            (labels, sizes, counts), (node, noise) = carry, inputs
            links = jax.ops.segment_sum(graph[:, node].T, labels, count).T
            sizes = sizes.at[labels[node]].add(-1)
            choices = (counts - links[:, labels[node]])[:, None] + links
            # One empty label stands for a new cluster.
            new = jnp.where(
                np.arange(count) == sizes.argmin(), openings[(sizes > 0).sum()], -np.inf
            )
            prior = jnp.where(sizes > 0, jnp.log(sizes + concentration), new)
            label = (prior + self._log_evidence(totals, choices) + noise).argmax()
            return (labels.at[node].set(label), sizes.at[label].add(1), choices[:, label]), None

        start = labels, self.clustering.sizes(labels), _counts(graph, labels)
        inputs = np.arange(count), jax.random.gumbel(key, (count, count))
        return jax.lax.scan(move, start, inputs)[0][0]

    def _split_or_merge(self, graph: Array, labels: Array, key: jax.Array) -> jax.Array:
        """Two nodes at random: part their cluster between them, or join their clusters."""
        count, clustering = self.clustering.num_nodes, self.clustering
        shuffle, uniforms = jax.random.uniform(key, (2, count))
        order = jnp.argsort(shuffle)
        first, second = labels[order[0]], labels[order[1]]
        splits, inside = first == second, (labels == first) | (labels == second)
        present, allowed = graph @ inside @ inside
        pull = _WEAKEST_PULL + (_STRONGEST_PULL - _WEAKEST_PULL) * uniforms[0]
        affinity = pull * (graph[0] - graph[1] * present / allowed.clip(min=1))

        def allocate(sides: Array, inputs: tuple) -> tuple[Array, Array]:
            """``sides`` is 1 for the second node's, −1 for the first's, and 0 until allocated."""
            node, uniform = inputs
            sizes = [(sides == side).sum() + clustering.concentration for side in (1, -1)]
            log_odds = affinity[node] @ sides + jnp.log(sizes[0] / sizes[1])
            goes = jnp.where(splits, uniform < jax.nn.sigmoid(log_odds), labels[node] == second)
            side = jnp.where(goes, 1.0, -1.0) * inside[node]
            return sides.at[node].set(side), inside[node] * jax.nn.log_sigmoid(side * log_odds)

        anchors = jnp.zeros(count).at[order[:2]].set(np.array([-1.0, 1.0]))
        sides, log_chances = jax.lax.scan(allocate, anchors, (order[2:], uniforms[2:]))
        other = jnp.where(splits, clustering.sizes(labels).argmin(), first)
        both = labels, jnp.where(sides > 0, other, labels)
        counts = jnp.stack([_counts(graph, own) for own in both], axis=1)
        old, new = self._log_evidence(graph.sum(axis=(1, 2)) / 2, counts) + jnp.stack(
            [clustering.log_probability(clustering.sizes(own)) for own in both]
        )
        ratio = new - old + jnp.where(splits, -1, 1) * log_chances.sum()
        return jnp.where(jnp.log(uniforms[1]) < ratio, both[1], labels)


def _counts(graph: Array, labels: Array) -> jax.Array:
    return (graph * (labels[:, None] == labels[None])[None]).sum(axis=(1, 2)) / 2
