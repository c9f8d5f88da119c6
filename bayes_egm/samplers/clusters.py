"""The two ways in which a draw moves a block model's clusters and its two inclusion rates.

Given which edges are present, they have an exact Gibbs update. That alone can stick: a pair that
shares a cluster is more often present, and so holds the cluster together. So they are also proposed
with the indicators summed out, as if the edges had independent and fixed Bayes factors. The kernel
then redraws every edge under the proposal, and one test corrects both.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, logsumexp
from scipy.special import log_expit

from bayes_egm.binding.target import Target
from bayes_egm.model import Array, EdgeSet, pytree, static
from bayes_egm.priors.clusters import Clustering
from bayes_egm.samplers.partitions import Partitions, drawn

#: Splits or merges on either side of a sweep: given the indicators, and with them summed out.
_GIVEN_SPLITS, _SUMMED_SPLITS = 1, 3
#: A proposed rate lies in one of these cells of log odds.
_CELL = 0.35
_CENTRES = _CELL * np.arange(-20, 16)
_LARGEST_LOG_ODDS = 30


@pytree
class ClusterMoves:
    """``nodes`` (p,), ``rates`` (2,) and ``cells`` (p, p) index u, and ``edges`` (p, p) the
    kernel's edges. A pair that is fixed at zero has −1.
    """

    prior: Clustering = static()
    nodes: Array
    rates: Array
    cells: Array
    edges: Array

    @classmethod
    def all_of(cls, target: Target) -> tuple["ClusterMoves", ...]:
        found, start = [], 0
        for site, slab in target.slabs.items():
            firsts = target.indices(site)[slab.partition.members[:, 0]]
            if slab.clustering:
                places = np.full((2, len(slab.allowed)), -1)
                places[:, slab.allowed] = firsts, start + np.arange(len(firsts))
                nodes, *rates = (
                    target.indices(f"{slab.name}_{part}")
                    for part in ("clusters_base", "within", "between")
                )
                matrices = EdgeSet(len(nodes)).matrix(places, -1)
                found.append(cls(slab.clustering, nodes, np.concatenate(rates), *matrices))
            start += len(firsts)
        return tuple(found)

    @property
    def _shapes(self) -> np.ndarray:
        return np.array([self.prior.within, self.prior.between])

    def _placed(self, position: Array, labels: Array, log_odds: Array) -> jax.Array:
        return position.at[self.nodes].set(self.prior.latent(labels)).at[self.rates].set(log_odds)

    def given_edges(self, position: Array, key: jax.Array) -> jax.Array:
        """The nodes move with the rates integrated out, and those are drawn afterwards."""

        def shapes_of(sums: Array) -> Array:
            """(2, 2, k) of the two rates' beta posteriors."""
            return self._shapes[..., None] + jnp.stack([sums[:, 0], sums[:, 1] - sums[:, 0]], 1)

        def log_evidence(sums: Array) -> Array:
            shapes = shapes_of(sums)
            return gammaln(shapes).sum(axis=(0, 1)) - gammaln(shapes.sum(axis=1)).sum(axis=0)

        allowed, (first, second) = self.cells >= 0, jax.random.split(key)
        terms = jnp.stack([allowed & (position[self.cells] != 0), allowed]).astype(float)
        partitions = Partitions(self.prior, terms, log_evidence)
        labels = partitions.wander(self.prior.labels(position[self.nodes]), first, _GIVEN_SPLITS)
        gammas = jax.random.loggamma(second, shapes_of(partitions.sums(labels)[..., None])[..., 0])
        log_odds = (gammas[:, 0] - gammas[:, 1]).clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        return self._placed(position, labels, log_odds)

    def proposal(self, position: Array, factors: Array, key: jax.Array) -> tuple[Array, Array]:
        """u with new clusters and rates, and what that adds to the log of the acceptance ratio.

        ``factors`` are the log Bayes factors of the kernel's edges. The moves are reversible under
        the posterior that they imply, so the ratio of the proposals is that posterior's.
        """
        present, absent = log_expit(_CENTRES), log_expit(-_CENTRES)
        log_priors = self._shapes @ np.array([present, absent])
        factors = factors.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)[self.edges][None]
        by_rate = jnp.logaddexp(present[:, None, None] + factors, absent[:, None, None])
        terms = jnp.concatenate([jax.nn.sigmoid(factors), jnp.ones_like(factors), by_rate])
        partitions = Partitions(
            self.prior,
            terms * (self.edges >= 0)[None],
            lambda sums: logsumexp(sums[:, 2:] + log_priors[..., None], axis=1).sum(axis=0),
        )

        def log_weight(position: Array) -> Array:
            """The proposal's posterior. In place of the partition's prior it has the model's own
            density of the labels, since the two cancel in the ratio."""
            latent, cells = position[self.nodes], (position[self.rates] - _CENTRES[0]) / _CELL
            masses = partitions.sums(self.prior.labels(latent))[:, 2:] + log_priors
            own = abs(cells[:, None] - np.arange(len(_CENTRES))[None]) < 0.5
            return self.prior.log_density(latent) + jnp.where(own, masses, -np.inf).max(1).sum()

        first, second = jax.random.split(key)
        labels = partitions.wander(self.prior.labels(position[self.nodes]), first, _SUMMED_SPLITS)
        picks, shares = jax.random.uniform(second, (2, 2))
        cells = jax.vmap(drawn)(partitions.sums(labels)[:, 2:] + log_priors, picks)
        start = self._placed(position, labels, _CENTRES[0] + _CELL * (cells + shares - 0.5))
        old, new = jax.vmap(log_weight)(jnp.stack([position, start]))
        return start, old - new
